// What a direct solve is asked for, and how it ends for each member.
#pragma once

#include <vector>

#include "mpi/members.hpp"

namespace sheaf {

enum class Storage { automatic, dense, band, sparse };
enum class Factorization { lu, cholesky, qr };
enum class Ordering { minimum_degree, natural };

inline constexpr Index max_direct_rows = 32768;
inline constexpr Index max_dense_rows = 4096;
inline constexpr Index max_sparse_rows = 2048;

struct DirectSettings {
  /// QR is always dense. Cholesky in a band is the sparse one in natural order.
  Storage storage = Storage::automatic;
  Factorization factorization = Factorization::lu;
  /// Without it a member that needs pivoting fails.
  bool pivot = true;
  /// The rest apply to sparse members. Cholesky needs no equilibration, and gets none.
  bool equilibrate = true;
  Ordering ordering = Ordering::minimum_degree;

  bool operator==(const DirectSettings&) const = default;
};

/// Each has an entry for each of the rank's rows, or is empty. The entry at a member's k-th row names the row, or the
/// column, of that member that is eliminated k-th, numbered from the rank's first.
struct Permutations {
  std::vector<Index> rows;
  std::vector<Index> columns;
};

/// Each has an entry for each of the rank's rows, or is empty. What is factored is diag(rows) A diag(columns).
struct Scalings {
  std::vector<Scalar> rows;
  std::vector<Scalar> columns;
};

enum class DirectOutcome {
  factored,
  /// A pivot is zero or not finite; for QR, a column depends on the others.
  singular,
  /// Pivoting is off, and a pivot is zero, too small or not finite.
  bad_pivot,
  /// For Cholesky: not symmetric, not positive definite, or not finite.
  not_positive_definite,
};

struct DirectReport : Member {
  DirectOutcome outcome = DirectOutcome::factored;
  /// The step of the elimination that failed, from 0, or -1.
  Index failed_step = -1;
  /// That of its factors now.
  Storage storage = Storage::dense;
  /// Its sparse pivot order was unstable, so it was factored again with pivoting.
  bool redone = false;
};

/// Over all ranks, and the same on each.
struct DirectSummary {
  Offset members = 0;
  /// By the storage that the analysis chose.
  Offset dense = 0;
  Offset band = 0;
  Offset sparse = 0;
  Offset spanning = 0;
  Offset redone = 0;
  Offset failed = 0;
  /// The failed member with the lowest first row, and its number among all members in that order.
  DirectReport first_failed{{-1, 0}};
  Offset first_failed_index = -1;

  Offset& with(Storage storage) { return storage == Storage::dense ? dense : storage == Storage::band ? band : sparse; }
};

}  // namespace sheaf

// Factors a whole system, known on every rank, with its rows split over the ranks; and matrices to factor.
#pragma once

#include "solvers/direct_solver.hpp"
#include "tests/library/support.hpp"

namespace sheaf::test {

/// As a split seed: the last rank has every row, so no member spans ranks.
inline constexpr std::uint32_t on_last_rank = 0;

class Direct {
 public:
  explicit Direct(const DirectSettings& settings = {}, std::uint32_t split_seed = 1)
      : solver(device(), world(), settings), split_seed_(split_seed) {}

  DirectSummary factor(const Csr& matrix);
  /// The vectors and the reports are those of all ranks. Columns lie one after another.
  Values solve(const Values& b, bool transposed = false, int columns = 1);
  std::vector<DirectReport> reports() const;

  /// Factors, then solves with the matrix and its transpose. Checks the reports against a plain search for members,
  /// that failed members are NaN, and that the others pass LAPACK's test. Returns the failed members.
  std::vector<Index> check(const Csr& matrix);

  DirectSolver solver;

 private:
  std::uint32_t split_seed_;
  Index rows_ = 0;
  std::pair<Index, Index> own_;
};

/// LAPACK's test of a solution, |b - Ax| / (|A| |x| eps) in 1-norms, for each set of rows. It passes below 30.
Values residual_ratios(const CsrView& matrix, const Values& x, const Values& b,
                       const std::vector<std::vector<Index>>& members);
inline constexpr Scalar lapack_threshold = 30;
/// A sparse member keeps its order of elimination, which allows more growth than partial pivoting does.
constexpr Scalar threshold_for(Storage storage) { return lapack_threshold * (storage == Storage::sparse ? 2 : 1); }

/// Random in the band, with a diagonal no larger than the rest, so it needs pivoting. Well conditioned if `lower` and
/// `upper` are alike.
Csr band_matrix(Index rows, Index lower, Index upper, std::uint32_t seed);
inline Csr full_matrix(Index rows, std::uint32_t seed) { return band_matrix(rows, rows, rows, seed); }
Csr joined(const std::vector<Csr>& members);
Csr scaled(Csr matrix, Scalar factor);

inline constexpr std::array forced_storages{Storage::dense, Storage::band, Storage::sparse};
inline constexpr std::array all_storages{Storage::automatic, Storage::dense, Storage::band, Storage::sparse};
/// Each storage for LU and for Cholesky, and QR.
std::vector<DirectSettings> every_method();

}  // namespace sheaf::test

namespace sheaf {
/// Names test cases.
void PrintTo(const DirectSettings& settings, std::ostream* stream);
void PrintTo(Storage storage, std::ostream* stream);
}  // namespace sheaf

// What a dense benchmark or a tuning trial is to compute.
#pragma once

#include <string_view>

#include "kernels/dense/member/band.hpp"

namespace sheaf::bench {

struct NumberType {
  /// As in tuning tables.
  const char* name;
  /// As in BLAS.
  char letter;
  int bytes;
  bool is_complex;

  bool is_single() const { return bytes == (is_complex ? 8 : 4); }
  /// Throws Error if there is none.
  static NumberType called(std::string_view name);

  /// Returns function.operator()<T>() for the type that kernels use.
  template <class Function>
  auto visit(const Function& function) const {
    if (letter == 's') return function.template operator()<float>();
    if (letter == 'd') return function.template operator()<double>();
    if (letter == 'c') return function.template operator()<dense::Complex<float>>();
    return function.template operator()<dense::Complex<double>>();
  }
};

/// In the order of their names in task.cpp.
enum class Work {
  lu,
  lu_nopivot,
  solve,
  inverse,
  cholesky,
  qr,
  qr_solve,
  gemm,
  gemv,
  syrk,
  trsm,
  pack,
  unpack,
  band_factor,
  band_solve,
  band
};

enum class Columns { none, one, all };
enum class Factoring { never, beforehand, timed };

/// Every kind of work reads a matrix a. Some factor it, some read b or solve for it, and some write c.
struct WorkTraits {
  const char* name;
  Factoring factoring;
  Columns b;
  bool solves;
  Columns c;
  /// Real operations on a dense member, over size^3 and over size^2.
  double cubic_flops;
  double square_flops;
  /// The fewest entries read and written, over size^2.
  double square_entries;
};

/// Throws Error if there is none.
Work work_called(std::string_view name);

struct Task {
  Work work;
  NumberType type;
  Offset count;
  int size;
  dense::Bands bands = {};
  /// Makes the matrices diagonally dominant even where the work does not need that.
  bool dominant = false;

  const WorkTraits& traits() const;
  bool is_band() const { return work >= Work::band_factor; }
  bool has_pivots() const { return is_band() || work == Work::lu || work == Work::solve || work == Work::inverse; }
  int stored_rows() const { return is_band() ? bands.storage_rows() : size; }
  Offset member_entries() const { return Offset{stored_rows()} * size; }
  /// The count, of at most a million, that gives a about this many entries.
  Offset count_for(Offset entries) const;
  /// The least that the whole batch needs.
  double flops() const;
  double bytes() const;
};

/// Reads a whole number, or throws Error naming `what`.
int whole_number(std::string_view text, int least, int most, std::string_view what);
/// Removes the text up to the first `separator`, and that, and returns the text.
std::string take_until(std::string& text, char separator);

}  // namespace sheaf::bench

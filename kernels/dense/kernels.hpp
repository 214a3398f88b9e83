// The kernels behind the jobs of batched.hpp.
#pragma once

#include <algorithm>

#include "kernels/dense/job.hpp"
#include "kernels/dense/member.hpp"

namespace sheaf::dense {

/// The entries that a thread should have in each step.
inline constexpr int thread_share = 16;

SHEAF_INLINE Offset entries_of(const auto& matrix) { return Offset{matrix.rows} * matrix.columns; }

struct CopyKernel {
  static constexpr const char* name = "copy";
  static constexpr int operands = 1;
  Effort effort(const auto& m) const { return {m[0].rows, entries_of(m[0]) / thread_share}; }
  SHEAF_INLINE void operator()(const auto& /*workers*/, const auto& /*m*/, const Pivots& /*pivots*/) const {}
};

template <class T>
struct ProductKernel {
  static constexpr const char* name = "gemm";
  static constexpr int operands = 3;
  Blend<T> blend;
  Effort effort(const auto& m) const {
    if (m[2].columns == 1) return {0, m[2].rows, 1};
    return {std::max({m[2].rows, m[2].columns, m[0].columns}), divide_up<Offset>(entries_of(m[2]), thread_share)};
  }
  SHEAF_INLINE void operator()(const auto& workers, const auto& m, const Pivots& /*pivots*/) const {
    multiply(workers, blend, m[0], m[1], m[2]);
  }
};

template <class T>
struct SubstitutionKernel {
  static constexpr const char* name = "solve";
  static constexpr int few_columns = 4;
  static constexpr int operands = 2;
  Sweeps sweeps;
  /// What the right-hand side is multiplied by.
  T alpha = T(1);
  bool from_identity = false;
  Effort effort(const auto& m) const {
    if (m[1].columns <= few_columns) return {m[0].rows, m[1].rows - 1, 1};
    return {m[0].rows, std::max<Offset>(2 * m[1].columns - 1, entries_of(m[1]) / (2 * thread_share)), m[0].rows > 64,
            "trsm"};
  }
  template <class V>
  SHEAF_INLINE void operator()(const auto& workers, const std::array<MatrixView<V>, 2>& m, const Pivots& pivots) const {
    const MatrixView<V>& b = m[1];
    if (from_identity) set_identity(workers, b);
    if (magnitude(alpha) == 0) return assign(workers, b, [](int, int) { return spread<V>(0); });
    if (magnitude(alpha - T(1)) != 0) assign(workers, b, [&](int i, int j) { return spread<V>(alpha) * b(i, j); });
    substitute(workers, sweeps, m[0], pivots, b);
  }
};

struct LuKernel {
  static constexpr const char* name = "lu";
  static constexpr int operands = 1;
  Effort effort(const auto& m) const {
    return {std::max(m[0].rows, m[0].columns), entries_of(m[0]) / (2 * thread_share)};
  }
  SHEAF_INLINE auto operator()(const auto& workers, const auto& m, const Pivots& pivots) const {
    return factor_lu(workers, m[0], pivots);
  }
};

struct CholeskyKernel {
  static constexpr const char* name = "cholesky";
  static constexpr int operands = 1;
  Effort effort(const auto& m) const { return {m[0].rows, entries_of(m[0]) / (2 * thread_share)}; }
  SHEAF_INLINE auto operator()(const auto& workers, const auto& m, const Pivots& /*pivots*/) const {
    return factor_cholesky(workers, m[0]);
  }
};

struct QrKernel {
  static constexpr const char* name = "qr";
  static constexpr int operands = 2;
  Effort effort(const auto& m) const {
    return {std::max(m[0].rows, m[0].columns), m[0].rows > 128 ? entries_of(m[0]) : m[0].columns / 2};
  }
  SHEAF_INLINE auto operator()(const auto& workers, const auto& m, const Pivots& /*pivots*/) const {
    return factor_qr(workers, m[0], m[1]);
  }
};

struct QrSolveKernel {
  static constexpr const char* name = "qr_solve";
  static constexpr int operands = 3;
  Op op;
  Effort effort(const auto& m) const { return {m[0].rows, std::max(m[0].rows / 4, m[2].columns), 3}; }
  SHEAF_INLINE void operator()(const auto& workers, const auto& m, const Pivots& /*pivots*/) const {
    solve_qr(workers, m[0], m[1], m[2], op);
  }
};

/// Also solves, if the second operand has columns.
struct BandKernel {
  static constexpr const char* name = "band";
  static constexpr int operands = 2;
  Bands bands;
  Effort effort(const auto& /*m*/) const {
    return {bands.lower + bands.upper, Offset{bands.lower} * (bands.upper + 1) / 8};
  }
  SHEAF_INLINE auto operator()(const auto& workers, const auto& m, const Pivots& pivots) const {
    const auto status = factor_band(workers, bands, m[0], pivots);
    if (m[1].columns > 0) solve_band(workers, bands, m[0], pivots, m[1]);
    return status;
  }
};

struct BandSolveKernel {
  static constexpr const char* name = "band_solve";
  static constexpr int operands = 2;
  Bands bands;
  Op op;
  Effort effort(const auto& m) const {
    return {bands.lower + bands.upper, Offset{bands.lower + bands.upper} * m[1].columns, 1};
  }
  SHEAF_INLINE void operator()(const auto& workers, const auto& m, const Pivots& pivots) const {
    solve_band(workers, bands, m[0], pivots, m[1], op);
  }
};

}  // namespace sheaf::dense

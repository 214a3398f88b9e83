// Dense and band linear algebra on batches, in float, double and their complex types.
//
// Each function here describes a job, and throws Error if its sizes do not agree. run() queues one job, or a list of
// jobs of one kind that may differ in everything else. Operands may mix layouts, and `batch.with(op)` transposes one.
// Where a function takes an input and a result of one shape, they may be the same batch. `status` gets, for each
// member, 0 or the first step that failed, from 1.
#pragma once

#include <variant>

#include "kernels/dense/kernels.hpp"

namespace sheaf::dense {

template <class T>
using Source = std::type_identity_t<Batch<const T>>;
template <class T>
using Factor = std::type_identity_t<T>;

/// Packs, unpacks or transposes.
template <class T>
Job<CopyKernel, T> copy(const Source<T>& from, const Batch<T>& to) {
  return Job<CopyKernel, T>{{}, {turns(from, to)}}.checked();
}

/// c = alpha a b + beta c, in the given part of c.
template <class T>
Job<ProductKernel<T>, T> gemm(Factor<T> alpha, const Source<T>& a, const Source<T>& b, Factor<T> beta,
                              const Batch<T>& c, Triangle part = Triangle::both) {
  require(a.shape.rows == c.shape.rows && a.shape.columns == b.shape.rows && b.shape.columns == c.shape.columns,
          "the sizes of a product do not agree");
  const Blend<T> blend{alpha, beta, part};
  const bool keeps_c = blend.reads_c() || part != Triangle::both;
  return Job<ProductKernel<T>, T>{{blend}, {reads(a), reads(b), keeps_c ? turns(c, c) : writes(c)}}.checked();
}

/// y = alpha a x + beta y.
template <class T>
auto gemv(Factor<T> alpha, const Source<T>& a, const Source<T>& x, Factor<T> beta, const Batch<T>& y) {
  require(y.shape.columns == 1, "gemv takes vectors of one column");
  return gemm(alpha, a, x, beta, y);
}

/// One triangle of c = alpha a op(a) + beta c. Op::adjoint makes this BLAS's herk.
template <class T>
auto syrk(Factor<T> alpha, const Source<T>& a, Factor<T> beta, const Batch<T>& c, Triangle part,
          Op op = Op::transpose) {
  return gemm(alpha, a, a.with(op), beta, c, part);
}

template <class T>
Job<SubstitutionKernel<T>, T> substitution(const SubstitutionKernel<T>& kernel, const Source<T>& a,
                                           const Batch<const Index>& pivots, const Operand<T>& x) {
  require(a.shape.rows == a.shape.columns && a.shape.rows == x.to.shape.rows,
          "a solve needs a square matrix that fits its right-hand sides");
  require(!pivots.exists() || pivots.shape.rows == a.shape.rows, "a solve needs a pivot for each row");
  return Job<SubstitutionKernel<T>, T>{kernel, {reads(a), x}, reads(pivots)}.checked();
}

/// x = alpha op(a)^-1 b, or alpha b op(a)^-1 on the right. `triangle` is the one that `a` stores.
template <class T>
auto trsm(Side side, Triangle triangle, Op op, Diagonal diagonal, Factor<T> alpha, const Source<T>& a,
          const Source<T>& b, const Batch<T>& x) {
  require(triangle != Triangle::both, "trsm takes a lower or an upper triangle");
  const Op sideways = side == Side::left ? Op::none : Op::transpose;
  const bool is_lower = (triangle == Triangle::lower) == ((op == Op::none) == (side == Side::left));
  return substitution<T>({{is_lower ? Triangle::lower : Triangle::upper, diagonal, diagonal}, alpha},
                         a.with(op).with(sideways), {}, turns(b.with(sideways), x.with(sideways)));
}

/// Kernels hold row numbers in the members' own type.
template <class T>
void check_row_numbers(int rows) {
  require(sizeof(ElementOf<T>) == 8 || rows <= 1 << 24, "LU in single precision takes at most 2^24 rows");
}

/// Partial pivoting, unless `pivots` is empty; see member/pivots.hpp.
template <class T>
Job<LuKernel, T> lu_factor(const Source<T>& a, const Batch<T>& factors, const Batch<Index>& pivots, Index* status) {
  require(!pivots.exists() || pivots.shape.rows == std::min(a.shape.rows, a.shape.columns),
          "LU needs a pivot for each step");
  check_row_numbers<T>(a.shape.rows);
  return Job<LuKernel, T>{{}, {turns(a, factors)}, writes(pivots), status}.checked();
}

/// x = op(a)^-1 b.
template <class T>
auto lu_solve(const Source<T>& factors, const Batch<const Index>& pivots, const Source<T>& b, const Batch<T>& x,
              Op op = Op::none) {
  return substitution<T>({Sweeps::of_lu(op)}, factors.with(op), pivots, turns(b, x));
}

/// `inverse` must be apart from the factors.
template <class T>
auto lu_invert(const Source<T>& factors, const Batch<const Index>& pivots, const Batch<T>& inverse) {
  require(inverse.shape.rows == inverse.shape.columns, "an inverse is square");
  require(!inverse.exists() || turns(factors, inverse).moves(), "an inverse cannot overwrite its factors");
  return substitution<T>({Sweeps::of_lu(Op::none), T(1), true}, factors, pivots, writes(inverse));
}

/// Uses the lower triangle; pass transposes for the upper one.
template <class T>
Job<CholeskyKernel, T> cholesky_factor(const Source<T>& a, const Batch<T>& factor, Index* status) {
  require(a.shape.rows == a.shape.columns, "Cholesky needs a square matrix");
  return Job<CholeskyKernel, T>{{}, {turns(a, factor)}, {}, status}.checked();
}

template <class T>
auto cholesky_solve(const Source<T>& factor, const Source<T>& b, const Batch<T>& x) {
  return substitution<T>({Sweeps::of_cholesky()}, factor, {}, turns(b, x));
}

template <class T>
Job<QrKernel, T> qr_factor(const Source<T>& a, const Batch<T>& factors, const Batch<T>& tau, Index* status) {
  require(tau.shape.rows == std::min(a.shape.rows, a.shape.columns) && tau.shape.columns == 1,
          "QR needs a tau for each step");
  return Job<QrKernel, T>{{}, {turns(a, factors), writes(tau)}, {}, status}.checked();
}

/// Least squares, or with a transpose the shortest solution; see solve_qr() in member/qr.hpp.
template <class T>
Job<QrSolveKernel, T> qr_solve(const Source<T>& factors, const Source<T>& tau, const Source<T>& b, const Batch<T>& x,
                               Op op = Op::none) {
  require(factors.shape.rows >= factors.shape.columns,
          "a QR solve needs at least as many rows as columns; factor the transpose");
  require(tau.shape.rows == factors.shape.columns && b.shape.rows == factors.shape.rows,
          "the sizes of a QR solve do not agree");
  return Job<QrSolveKernel, T>{{op}, {reads(factors), reads(tau), turns(b, x)}}.checked();
}

template <class T>
void check_band(const Bands& bands, const MatrixView<const T>& a, const Batch<const Index>& pivots, int b_rows) {
  require(bands.lower >= 0 && bands.upper >= 0 && a.rows == 2 * Offset{bands.lower} + bands.upper + 1,
          "band storage needs 2 lower + upper + 1 rows");
  check_row_numbers<T>(a.columns);
  require(b_rows == a.columns && (!pivots.exists() || pivots.shape.rows == a.columns),
          "a band matrix needs a pivot and a row of the right-hand sides for each column");
}

/// Factors and solves in one step. Partial pivoting, unless `pivots` is empty; see member/band.hpp for the storage.
template <class T>
Job<BandKernel, T> band_factor_and_solve(const Bands& bands, const Source<T>& a, const Batch<T>& factors,
                                         const Batch<Index>& pivots, const Source<T>& b, const Batch<T>& x,
                                         Index* status) {
  check_band(bands, a.shape, pivots, b.shape.rows);
  return Job<BandKernel, T>{{bands}, {turns(a, factors), turns(b, x)}, writes(pivots), status}.checked();
}

template <class T>
auto band_factor(const Bands& bands, const Source<T>& a, const Batch<T>& factors, const Batch<Index>& pivots,
                 Index* status) {
  const Batch<T> none = strided<T>(nullptr, a.count, a.shape.columns, 0);
  return band_factor_and_solve(bands, a, factors, pivots, none, none, status);
}

template <class T>
Job<BandSolveKernel, T> band_solve(const Bands& bands, const Source<T>& factors, const Batch<const Index>& pivots,
                                   const Source<T>& b, const Batch<T>& x, Op op = Op::none) {
  check_band(bands, factors.shape, pivots, b.shape.rows);
  return Job<BandSolveKernel, T>{{bands, op}, {reads(factors), turns(b, x)}, reads(pivots)}.checked();
}

template <class T, class... Kernels>
using JobsOf = std::variant<std::span<const Job<Kernels, T>>...>;
template <class T>
using Jobs = JobsOf<T, CopyKernel, ProductKernel<T>, SubstitutionKernel<T>, LuKernel, CholeskyKernel, QrKernel,
                    QrSolveKernel, BandKernel, BandSolveKernel>;

/// `AnyJobs` is a JobsOf for which the library has compiled this.
template <class AnyJobs>
void run_jobs(Device& device, const AnyJobs& jobs);

/// Neither allocates on the device nor waits for it.
template <class Kernel, class T>
void run(Device& device, const Job<Kernel, T>& job) {
  run_jobs(device, Jobs<T>(std::span(&job, 1)));
}

/// Groups, in any order; none may write what another uses. A GPU runs similar ones in one launch, and the call then
/// waits while their list is copied.
template <class Kernel, class T>
void run(Device& device, const std::vector<Job<Kernel, T>>& groups) {
  run_jobs(device, Jobs<T>(std::span(groups)));
}

}  // namespace sheaf::dense

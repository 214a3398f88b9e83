#include "tests/dense/lapack.hpp"

#include <algorithm>
#include <stdexcept>

// Declares a routine's four forms, and a function that picks one. Fortran takes each string's length last.
#define SHEAF_LAPACK(name, ...)                                                                                       \
  extern "C" void s##name##_(__VA_ARGS__), d##name##_(__VA_ARGS__), c##name##_(__VA_ARGS__), z##name##_(__VA_ARGS__); \
  static auto name##_for(sheaf::test::Type type) {                                                                    \
    return std::array{s##name##_, d##name##_, c##name##_, z##name##_}.at(static_cast<int>(type));                     \
  }

using Size = const int&;
SHEAF_LAPACK(getrf, Size, Size, void*, Size, int*, int&)
SHEAF_LAPACK(getrs, const char*, Size, Size, void*, Size, const int*, void*, Size, int&, std::size_t)
SHEAF_LAPACK(gbtrf, Size, Size, Size, Size, void*, Size, int*, int&)
SHEAF_LAPACK(gbtrs, const char*, Size, Size, Size, Size, void*, Size, const int*, void*, Size, int&, std::size_t)
SHEAF_LAPACK(potrf, const char*, Size, void*, Size, int&, std::size_t)
SHEAF_LAPACK(geqrf, Size, Size, void*, Size, void*, void*, Size, int&)
SHEAF_LAPACK(gels, const char*, Size, Size, Size, void*, Size, void*, Size, void*, Size, int&, std::size_t)

namespace sheaf::test::lapack {
namespace {

/// A matrix as LAPACK holds it.
class Native {
 public:
  Native(Type type, const Matrix& a)
      : type_(type), rows_(a.rows), columns_(a.columns), bytes_((a.entries.size() + 1) * bytes_of(type)) {
    for (std::size_t k = 0; k < a.entries.size(); ++k) encode(type, a.entries[k], &bytes_[k * bytes_of(type)]);
  }
  void* data() { return bytes_.data(); }
  int leading() const { return std::max(rows_, 1); }
  Matrix matrix() const {
    return tabulate(rows_, columns_,
                    [&](int i, int j) { return decode(type_, &bytes_[(i + j * rows_) * bytes_of(type_)]); });
  }

 private:
  Type type_;
  int rows_;
  int columns_;
  std::vector<char> bytes_;
};

std::vector<Index> shifted(std::vector<Index> pivots, int by) {
  for (Index& pivot : pivots) pivot += by;
  return pivots;
}

const char* letter(Op op) { return op == Op::none ? "N" : op == Op::transpose ? "T" : "C"; }

template <class Call>
void succeed(const Call& call) {
  int info = 0;
  call(info);
  if (info != 0) throw std::runtime_error("LAPACK returned " + std::to_string(info));
}

}  // namespace

Lu getrf(Type type, const Matrix& a) {
  Native factors(type, a);
  std::vector<Index> pivots(std::min(a.rows, a.columns));
  succeed(
      [&](int& info) { getrf_for(type)(a.rows, a.columns, factors.data(), factors.leading(), pivots.data(), info); });
  return {factors.matrix(), shifted(pivots, -1)};
}

Matrix getrs(Type type, Op op, const Lu& lu, const Matrix& b) {
  Native factors(type, lu.factors);
  Native x(type, b);
  succeed([&](int& info) {
    getrs_for(type)(letter(op), b.rows, b.columns, factors.data(), factors.leading(), shifted(lu.pivots, 1).data(),
                    x.data(), x.leading(), info, 1);
  });
  return x.matrix();
}

Lu gbtrf(Type type, int lower, int upper, const Matrix& storage) {
  const int n = storage.columns;
  Native factors(type, storage);
  std::vector<Index> pivots(n);
  succeed([&](int& info) { gbtrf_for(type)(n, n, lower, upper, factors.data(), storage.rows, pivots.data(), info); });
  return {factors.matrix(), shifted(pivots, -1)};
}

Matrix gbtrs(Type type, int lower, int upper, Op op, const Lu& lu, const Matrix& b) {
  Native factors(type, lu.factors);
  Native x(type, b);
  succeed([&](int& info) {
    gbtrs_for(type)(letter(op), b.rows, lower, upper, b.columns, factors.data(), factors.leading(),
                    shifted(lu.pivots, 1).data(), x.data(), x.leading(), info, 1);
  });
  return x.matrix();
}

Matrix potrf(Type type, const Matrix& a) {
  Native factor(type, a);
  succeed([&](int& info) { potrf_for(type)("L", a.rows, factor.data(), factor.leading(), info, 1); });
  return only(Triangle::lower, factor.matrix());
}

Qr geqrf(Type type, const Matrix& a) {
  Native factors(type, a);
  Native tau(type, Matrix(std::min(a.rows, a.columns), 1));
  Native work(type, Matrix(a.columns + 1, 1));
  succeed([&](int& info) {
    geqrf_for(type)(a.rows, a.columns, factors.data(), factors.leading(), tau.data(), work.data(), work.leading(),
                    info);
  });
  return {factors.matrix(), tau.matrix()};
}

Matrix gels(Type type, const Matrix& a, const Matrix& b) {
  Native factors(type, a);
  Native x(type, b);
  Native work(type, Matrix(2 * b.rows + b.columns + 1, 1));
  succeed([&](int& info) {
    gels_for(type)("N", a.rows, a.columns, b.columns, factors.data(), factors.leading(), x.data(), x.leading(),
                   work.data(), work.leading(), info, 1);
  });
  return x.matrix();
}

}  // namespace sheaf::test::lapack

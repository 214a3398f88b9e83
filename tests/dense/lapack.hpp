// LAPACK, working in the precision of the type under test. Pivots count from 0.
#pragma once

#include "tests/dense/matrix.hpp"

namespace sheaf::test::lapack {

struct Lu {
  Matrix factors;
  std::vector<Index> pivots;
};
struct Qr {
  Matrix factors;
  Matrix tau;
};

Lu getrf(Type type, const Matrix& a);
Matrix getrs(Type type, Op op, const Lu& lu, const Matrix& b);
Lu gbtrf(Type type, int lower, int upper, const Matrix& storage);
Matrix gbtrs(Type type, int lower, int upper, Op op, const Lu& lu, const Matrix& b);
/// The lower factor.
Matrix potrf(Type type, const Matrix& a);
Qr geqrf(Type type, const Matrix& a);
/// `b` and the result have as many rows as the longer side of `a`.
Matrix gels(Type type, const Matrix& a, const Matrix& b);

}  // namespace sheaf::test::lapack

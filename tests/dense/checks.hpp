// Each check draws random members for its groups, runs them in one call, and compares with a reference.
#pragma once

#include <gtest/gtest.h>

#include "tests/dense/held.hpp"

namespace sheaf::test {

/// Each check uses the fields that its routine has.
struct Group {
  /// The matrix is rows x columns; in a product, the result is. Square routines use `rows`.
  int rows = 1;
  int columns = rows;
  /// The number of right-hand sides, or a product's inner size.
  int depth = 1;
  Offset count = 3;
  /// Of the inputs and of the results.
  Layout in = Layout::gapless;
  Layout out = in;
  /// Whether results overwrite inputs, which then have the results' layout.
  bool in_place = false;
  Op op = Op::none;
  Op second_op = Op::none;
  Wide alpha = 1;
  Wide beta = 0;
  Triangle part = Triangle::both;
  dense::Side side = dense::Side::left;
  dense::Diagonal diagonal = dense::Diagonal::stored;
  dense::Bands bands = {2, 1};
  bool pivots = true;
};
using Groups = std::vector<Group>;

std::string describe(Type type, const Group& group);

void check_copy(Type type, const Groups& groups);
/// Through gemv() where there is one column.
void check_gemm(Type type, const Groups& groups);
/// `second_op` chooses between syrk and herk.
void check_syrk(Type type, const Groups& groups);
/// Triangle::both stands for the lower one.
void check_trsm(Type type, const Groups& groups);
/// Also solves, where the matrix is square.
void check_lu(Type type, const Groups& groups);
void check_inverse(Type type, const Groups& groups);
/// Factors and solves.
void check_cholesky(Type type, const Groups& groups);
/// Also solves, where the matrix is not wide.
void check_qr(Type type, const Groups& groups);
/// In two steps and in one.
void check_band(Type type, const Groups& groups);

inline constexpr std::array all_checks{check_copy,    check_gemm,     check_syrk, check_trsm, check_lu,
                                       check_inverse, check_cholesky, check_qr,   check_band};

/// An input, and the result that may overwrite it.
class Turned {
 public:
  Turned() = default;
  Turned(Type type, const Group& group, int rows, int columns, Matrices contents);

  const Matrices& given() const { return given_; }
  template <class T>
  dense::Batch<T> from() const {
    return (in_place_ ? to_ : from_).as<T>();
  }
  template <class T>
  dense::Batch<T> to() const {
    return to_.as<T>();
  }
  /// Throws if an input that is apart has changed.
  Matrices read() const;

 private:
  bool in_place_ = false;
  Matrices given_;
  Held from_;
  Held to_;
};

/// NaN shows an entry that was read, and a number one that was written.
inline Wide filler(Offset member) { return member % 2 == 0 ? not_a_number : 7; }

/// Random right-hand sides.
Turned sides_for(Type type, const Group& group, int rows);

/// A test that runs in each type, with its own random numbers.
class InEachType : public testing::TestWithParam<Type> {
 protected:
  void SetUp() override { seed_entries(1); }
};

#define SHEAF_IN_EACH_TYPE(Suite) \
  using Suite = InEachType;       \
  INSTANTIATE_TEST_SUITE_P(, Suite, testing::ValuesIn(all_types), testing::PrintToStringParamName())

}  // namespace sheaf::test

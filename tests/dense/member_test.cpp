// Calls on one member from plain host code, with the standard library's types.
#include <gtest/gtest.h>

#include <complex>

#include "tests/dense/member_exercise.hpp"

namespace sheaf::test {
namespace {

template <class V>
void exercise_each_size() {
  using Exercise = MemberExercise<dense::Serial, V>;
  for (int n = 1; n <= 26; ++n) {
    std::vector<V> room(Exercise::room_for(n));
    std::vector<Index> pivots(n);
    const dense::Serial alone;
    EXPECT_EQ(Exercise(alone, n, n, room.data(), pivots.data()).run(), 0) << "size " << n;
  }
}

TEST(SerialCalls, TakeFloat) { exercise_each_size<float>(); }
TEST(SerialCalls, TakeStandardComplex) { exercise_each_size<std::complex<double>>(); }

}  // namespace
}  // namespace sheaf::test

#include <algorithm>
#include <complex>
#include <numeric>

#include "kernels/dense/complex_vector_kernels.hpp"
#include "tests/library/support.hpp"

namespace sheaf::test {
namespace {

class Vectors : public testing::TestWithParam<Index> {
 protected:
  const Index size = GetParam();
  const std::unique_ptr<VectorKernels> kernels = make_vector_kernels(device());
  const Values x = random_vector(size, 1);
  const Array<Scalar> device_x = on_device(x);
};

TEST_P(Vectors, CombineAndDotsMatchPlainLoopsForAnyCount) {
  for (const int count : {0, 1, 2, 7, 8, 9, 17}) {
    const Array<Scalar> result = on_device(x);
    std::vector<Array<Scalar>> arrays;
    std::vector<const Scalar*> others;
    std::vector<Term> terms{{-2, result.data()}};
    Values expected(size);
    Values expected_dots(count);
    for (Index i = 0; i < size; ++i) expected[i] = 0.25 - 2 * x[i];
    for (int k = 0; k < count; ++k) {
      const Values other = random_vector(size, 2 + k);
      others.push_back(arrays.emplace_back(on_device(other)).data());
      terms.push_back({k + 0.5, others.back()});
      for (Index i = 0; i < size; ++i) expected[i] += (k + 0.5) * other[i];
      expected_dots[k] = std::inner_product(x.begin(), x.end(), other.begin(), 0.0);
    }
    kernels->combine(size, result.data(), terms, 0.25);
    EXPECT_TRUE(are_close(result.to_host(), expected)) << count;
    Values dots(count, NAN);
    kernels->dots(size, device_x.data(), others, dots.data());
    EXPECT_TRUE(are_close(dots, expected_dots, 1e-12)) << count;
  }
}

TEST_P(Vectors, ComplexCombinationsMatchPlainLoops) {
  const Values own = random_vector(2 * size, 1);
  const Values other = random_vector(2 * size, 2);
  const Array<Scalar> device_other = on_device(other);
  for (const int count : {0, 1, 9}) {
    const Array<Scalar> result = on_device(own);
    auto* numbers = reinterpret_cast<ComplexScalar*>(result.data());
    std::vector<ComplexTerm> terms{{{-2, 0.5}, numbers}};
    terms.resize(1 + count, {{0.75, 3}, reinterpret_cast<const ComplexScalar*>(device_other.data())});
    make_complex_vector_kernels(device())->combine(size, numbers, terms, {0.25, -1});
    Values expected;
    for (std::size_t i = 0; i < own.size(); i += 2) {
      using Complex = std::complex<Scalar>;
      const Complex sum = Complex(0.25, -1) + Complex(-2, 0.5) * Complex(own[i], own[i + 1]) +
                          Scalar(count) * Complex(0.75, 3) * Complex(other[i], other[i + 1]);
      expected.insert(expected.end(), {sum.real(), sum.imag()});
    }
    EXPECT_TRUE(are_close(result.to_host(), expected)) << count;
  }
}

TEST_P(Vectors, AZeroCoefficientHidesNaN) {
  const Array<Scalar> result = on_device(Values(size, NAN));
  const std::vector<Term> terms{{0, result.data()}, {1, device_x.data()}};
  kernels->combine(size, result.data(), terms);
  EXPECT_EQ(result.to_host(), x);
}

TEST_P(Vectors, PointwiseOperationsMatchPlainLoops) {
  Values y = random_vector(size, 2);
  for (Index i = 0; i < size; i += 5) y[i] = 0;
  const Array<Scalar> device_y = on_device(y);
  const std::pair<Pointwise, Scalar (*)(Scalar, Scalar)> cases[] = {
      {Pointwise::multiply, [](Scalar a, Scalar b) { return a * b; }},
      {Pointwise::divide, [](Scalar a, Scalar b) { return b == 0 ? 0 : a / b; }},
      {Pointwise::divide_zero_by_zero_to_one, [](Scalar a, Scalar b) { return b == 0 ? Scalar(a == 0) : a / b; }},
      {Pointwise::maximum, [](Scalar a, Scalar b) { return std::fmax(a, b); }},
      {Pointwise::maximum_magnitude, [](Scalar a, Scalar b) { return std::fmax(std::fabs(a), std::fabs(b)); }},
      {Pointwise::minimum, [](Scalar a, Scalar b) { return std::fmin(a, b); }},
      {Pointwise::reciprocal, [](Scalar a, Scalar) { return 1 / a; }},
      {Pointwise::magnitude, [](Scalar a, Scalar) { return std::fabs(a); }},
      {Pointwise::root_of_magnitude, [](Scalar a, Scalar) { return std::sqrt(std::fabs(a)); }}};
  for (const auto& [operation, reference] : cases) {
    const Array<Scalar> result = on_device(Values(size, NAN));
    kernels->pointwise(operation, size, result.data(), device_x.data(), device_y.data());
    Values expected(size);
    std::ranges::transform(x, y, expected.begin(), reference);
    EXPECT_EQ(result.to_host(), expected) << static_cast<int>(operation);
  }
}

TEST_P(Vectors, ReductionsFindExtremesAndCarryNaN) {
  EXPECT_NEAR(kernels->reduce(Reduction::sum, size, device_x.data()), std::accumulate(x.begin(), x.end(), 0.0), 1e-10);
  EXPECT_EQ(kernels->find(size, device_x.data(), 7), -1);
  if (size == 0) return;
  const auto [lowest, highest] = std::ranges::minmax_element(x);
  EXPECT_EQ(kernels->reduce(Reduction::minimum, size, device_x.data()), *lowest);
  EXPECT_EQ(kernels->reduce(Reduction::maximum, size, device_x.data()), *highest);
  EXPECT_EQ(kernels->reduce(Reduction::maximum_magnitude, size, device_x.data()), std::max(-*lowest, *highest));
  EXPECT_EQ(kernels->find(size, device_x.data(), *highest), highest - x.begin());
  Values spoiled = x;
  spoiled[size / 2] = NAN;
  EXPECT_TRUE(std::isnan(kernels->reduce(Reduction::maximum_magnitude, size, on_device(spoiled).data())));
}

TEST_P(Vectors, ScatterUndoesGather) {
  std::vector<Index> order(size);
  std::iota(order.begin(), order.end(), 0);
  std::ranges::shuffle(order, std::mt19937(3));
  const Array<Index> indices(device(), "test", order);
  const Array<Scalar> gathered = on_device(Values(size));
  const Array<Scalar> back = on_device(Values(size));
  kernels->gather(size, gathered.data(), device_x.data(), indices.data());
  kernels->scatter(size, back.data(), gathered.data(), indices.data());
  kernels->swap(size, back.data(), gathered.data());
  EXPECT_EQ(gathered.to_host(), x);
  const Values moved = back.to_host();
  for (Index i = 0; i < size; ++i) ASSERT_EQ(moved[i], x[order[i]]);
}

INSTANTIATE_TEST_SUITE_P(Sizes, Vectors, testing::Values(0, 1, 31, 257, 40001));

TEST(Memory, IsCountedAndRunningOutNamesTheBytes) {
  const std::size_t before = device().allocated_bytes();
  {
    const Array<Scalar> array(device(), "test", 1000);
    EXPECT_EQ(device().allocated_bytes(), before + 8000);
  }
  const std::string message = error_of([] { Array<char>(device(), "test::huge", std::size_t{1} << 50); });
  EXPECT_TRUE(message.starts_with("test::huge needs 1125899906842624 bytes")) << message;
  EXPECT_EQ(device().allocated_bytes(), before);
}

}  // namespace
}  // namespace sheaf::test

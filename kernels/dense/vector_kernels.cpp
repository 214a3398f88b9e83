#include "kernels/dense/vector_kernels.hpp"

#include "kernels/backend/dispatch.hpp"
#include "kernels/backend/loops.hpp"

namespace sheaf {
namespace {

constexpr int fused = 8;
using One = std::array<Scalar, 1>;

template <int Count>
void combine_terms(Device& device, Index size, Scalar* result, const Term* first, Scalar constant) {
  std::array<Term, Count> terms;
  std::copy_n(first, Count, terms.begin());
  backend::for_each(
      device, "sheaf::vector::combine", size, SHEAF_LAMBDA(Offset i) {
        Scalar sum = constant;
        SHEAF_UNROLL
        for (int k = 0; k < Count; ++k) sum += terms[k].coefficient * terms[k].vector[i];
        result[i] = sum;
      });
}

template <int Count>
void dot_products(backend::Reducer& reducer, Index size, const Scalar* x, const Scalar* const* first, Scalar* results) {
  std::array<const Scalar*, Count> others;
  std::copy_n(first, Count, others.begin());
  const auto sums = reducer.reduce<Count, Sum>(
      "sheaf::vector::dots", size, SHEAF_LAMBDA(Offset i) {
        std::array<Scalar, Count> products;
        SHEAF_UNROLL
        for (int k = 0; k < Count; ++k) products[k] = x[i] * others[k][i];
        return products;
      });
  std::copy(sums.begin(), sums.end(), results);
}

class Kernels final : public VectorKernels {
 public:
  explicit Kernels(Device& device) : device_(device.shared_from_this()), reducer_(device) {}

  void combine(Index size, Scalar* result, std::span<const Term> terms, Scalar constant) override {
    std::array<Term, fused> pass;
    int count = 0;
    const auto flush = [&] {
      with_constant<1, fused>(
          count, [&]<int Count>() { combine_terms<Count>(*device_, size, result, pass.data(), constant); });
      pass[0] = {1, result};
      count = 1;
      constant = 0;
    };
    for (const Term& term : terms) {
      if (term.coefficient == 0) continue;
      if (count == fused) flush();
      pass[count++] = term;
    }
    if (count > 0) return flush();
    backend::for_each(
        *device_, "sheaf::vector::fill", size, SHEAF_LAMBDA(Offset i) { result[i] = constant; });
  }

  void pointwise(Pointwise operation, Index size, Scalar* result, const Scalar* x, const Scalar* y) override {
    const auto each = [&](auto body) { backend::for_each(*device_, "sheaf::vector::pointwise", size, body); };
    switch (operation) {
      case Pointwise::multiply:
        return each(SHEAF_LAMBDA(Offset i) { result[i] = x[i] * y[i]; });
      case Pointwise::divide:
        return each(SHEAF_LAMBDA(Offset i) { result[i] = y[i] != 0 ? x[i] / y[i] : 0; });
      case Pointwise::divide_zero_by_zero_to_one:
        return each(SHEAF_LAMBDA(Offset i) { result[i] = y[i] != 0 ? x[i] / y[i] : x[i] == 0 ? 1 : 0; });
      case Pointwise::maximum:
        return each(SHEAF_LAMBDA(Offset i) { result[i] = std::max(x[i], y[i]); });
      case Pointwise::maximum_magnitude:
        return each(SHEAF_LAMBDA(Offset i) { result[i] = std::max(std::fabs(x[i]), std::fabs(y[i])); });
      case Pointwise::minimum:
        return each(SHEAF_LAMBDA(Offset i) { result[i] = x[i] < y[i] ? x[i] : y[i]; });
      case Pointwise::reciprocal:
        return each(SHEAF_LAMBDA(Offset i) { result[i] = x[i] != 0 ? 1 / x[i] : 0; });
      case Pointwise::magnitude:
        return each(SHEAF_LAMBDA(Offset i) { result[i] = std::fabs(x[i]); });
      case Pointwise::root_of_magnitude:
        return each(SHEAF_LAMBDA(Offset i) { result[i] = std::sqrt(std::fabs(x[i])); });
    }
  }

  void swap(Index size, Scalar* x, Scalar* y) override {
    backend::for_each(
        *device_, "sheaf::vector::swap", size, SHEAF_LAMBDA(Offset i) {
          const Scalar kept = x[i];
          x[i] = y[i];
          y[i] = kept;
        });
  }

  void dots(Index size, const Scalar* x, std::span<const Scalar* const> others, Scalar* results) override {
    for (std::size_t first = 0; first < others.size(); first += fused) {
      const int count = static_cast<int>(std::min<std::size_t>(fused, others.size() - first));
      with_constant<1, fused>(
          count, [&]<int Count>() { dot_products<Count>(reducer_, size, x, &others[first], results + first); });
    }
  }

  Scalar reduce(Reduction operation, Index size, const Scalar* x, const Scalar* y) override {
    const char* label = "sheaf::vector::reduce";
    const auto sum = [&](auto body) { return reducer_.reduce<1, Sum>(label, size, body)[0]; };
    const auto maximum = [&](auto body) { return reducer_.reduce<1, Maximum>(label, size, body)[0]; };
    switch (operation) {
      case Reduction::sum:
        return sum(SHEAF_LAMBDA(Offset i) { return One{x[i]}; });
      case Reduction::sum_of_magnitudes:
        return sum(SHEAF_LAMBDA(Offset i) { return One{std::fabs(x[i])}; });
      case Reduction::maximum:
        return maximum(SHEAF_LAMBDA(Offset i) { return One{x[i]}; });
      case Reduction::minimum:
        return -maximum(SHEAF_LAMBDA(Offset i) { return One{-x[i]}; });
      case Reduction::maximum_magnitude:
        return Maximum::combine(0, maximum(SHEAF_LAMBDA(Offset i) { return One{std::fabs(x[i])}; }));
      case Reduction::maximum_ratio:
        return Maximum::combine(
            0, maximum(SHEAF_LAMBDA(Offset i) { return One{std::fabs(y[i] != 0 ? x[i] / y[i] : x[i])}; }));
    }
    return 0;
  }

  Index find(Index size, const Scalar* x, Scalar value) override {
    const Scalar from_end = reducer_.reduce<1, Maximum>(
        "sheaf::vector::find", size, SHEAF_LAMBDA(Offset i) { return One{x[i] == value ? Scalar(size - i) : 0}; })[0];
    return from_end > 0 ? size - static_cast<Index>(from_end) : -1;
  }

  void gather(Index size, Scalar* result, const Scalar* x, const Index* indices) override {
    backend::for_each(
        *device_, "sheaf::vector::gather", size, SHEAF_LAMBDA(Offset i) { result[i] = x[indices[i]]; });
  }

  void scatter(Index size, Scalar* result, const Scalar* x, const Index* indices) override {
    backend::for_each(
        *device_, "sheaf::vector::scatter", size, SHEAF_LAMBDA(Offset i) { result[indices[i]] = x[i]; });
  }

 private:
  std::shared_ptr<Device> device_;
  backend::Reducer reducer_;
};

}  // namespace

std::unique_ptr<VectorKernels> make_vector_kernels(Backend /*tag*/, Device& device) {
  return std::make_unique<Kernels>(device);
}

#ifndef SHEAF_FOR_GPU
std::unique_ptr<VectorKernels> make_vector_kernels(Device& device) {
  return on_backend(device, [&](auto backend) { return make_vector_kernels(backend, device); });
}
#endif

}  // namespace sheaf

#include "kernels/dense/vector_kernels.hpp"

#include <bit>

#include "kernels/backend/dispatch.hpp"
#include "kernels/backend/loops.hpp"
#include "kernels/dense/complex_vector_kernels.hpp"

namespace sheaf {
namespace {

using dense::real_part;

constexpr int fused = 8;
using One = std::array<Scalar, 1>;

template <class Number>
constexpr int width_of = dense::is_complex<Number> ? 2 : 1;

SHEAF_INLINE One parts_of(Scalar value) { return {value}; }
SHEAF_INLINE std::array<Scalar, 2> parts_of(ComplexScalar value) { return {value.re, value.im}; }

SHEAF_INLINE bool is_zero(Scalar value) { return value == 0; }
SHEAF_INLINE bool is_zero(ComplexScalar value) { return dense::magnitude(value) == 0; }

SHEAF_INLINE Scalar modulus(Scalar value) { return std::fabs(value); }
SHEAF_INLINE Scalar modulus(ComplexScalar value) {
  // The squares must neither overflow nor vanish.
  const Scalar size = dense::magnitude(value);
  const Scalar scale = size > 0x1p500 ? 0x1p-600 : size < 0x1p-500 ? 0x1p600 : 1;
  const Scalar back = size > 0x1p500 ? 0x1p600 : size < 0x1p-500 ? 0x1p-600 : 1;
  const ComplexScalar near_one = dense::scaled(value, scale);
  return back * std::sqrt(near_one.re * near_one.re + near_one.im * near_one.im);
}

SHEAF_INLINE Scalar divide(Scalar x, Scalar y) { return x / y; }
/// Smith's method, which forms no squares.
SHEAF_INLINE ComplexScalar divide(ComplexScalar x, ComplexScalar y) {
  const bool turned = std::fabs(y.im) > std::fabs(y.re);
  const ComplexScalar top{turned ? x.im : x.re, turned ? -x.re : x.im};
  const ComplexScalar bottom{turned ? y.im : y.re, turned ? -y.re : y.im};
  const Scalar ratio = bottom.im / bottom.re;
  const Scalar size = bottom.re + bottom.im * ratio;
  return {(top.re + top.im * ratio) / size, (top.im - top.re * ratio) / size};
}

/// Stores part by part, since compilers do not put copies of whole structures into SIMD lanes.
SHEAF_INLINE void store(Scalar& to, Scalar value) { to = value; }
SHEAF_INLINE void store(ComplexScalar& to, const ComplexScalar& value) {
  to.re = value.re;
  to.im = value.im;
}

template <int Count, class Number, class AnyTerm>
struct Combine {
  std::array<AnyTerm, Count> terms;
  Number* result;
  Number constant;

  SHEAF_INLINE void operator()(Offset i) const {
    Number sum = constant;
    SHEAF_UNROLL
    for (int k = 0; k < Count; ++k) sum = sum + terms[k].coefficient * terms[k].vector[i];
    store(result[i], sum);
  }
};

#ifndef SHEAF_FOR_GPU
/// Keeps the parts of each number side by side, so that a term takes one shuffle. Compilers separate them, at half the
/// speed.
template <int Count>
void combine_in_packs(const Combine<Count, ComplexScalar, ComplexTerm> body, Offset begin, Offset end) {
  const auto pairs_of = [](Scalar even, Scalar odd) {
    return Pack([&](auto lane) { return lane % 2 == 0 ? even : odd; });
  };
  const Pack constant = pairs_of(body.constant.re, body.constant.im);
  std::array<Pack, Count> reals;
  std::array<Pack, Count> imaginaries;
  std::array<const ComplexScalar*, Count> vectors;
  SHEAF_UNROLL
  for (int k = 0; k < Count; ++k) {
    reals[k] = body.terms[k].coefficient.re;
    imaginaries[k] = pairs_of(-body.terms[k].coefficient.im, body.terms[k].coefficient.im);
    vectors[k] = body.terms[k].vector;
  }
  constexpr int numbers = pack_lanes / 2;
  const Offset packed_end = numbers > 0 ? end - numbers + 1 : 0;
  Offset i = begin;
  SHEAF_UNROLL_BY(2)
  for (; i < packed_end; i += numbers) {
    Pack sum = constant;
    SHEAF_UNROLL
    for (int k = 0; k < Count; ++k) {
      const Pack own = load_pack(&vectors[k][i].re);
      sum += reals[k] * own;
      sum += imaginaries[k] * Pack([&](auto lane) { return own[lane ^ 1]; });
    }
    store_pack(&body.result[i].re, sum);
  }
  for (; i < end; ++i) body(i);
}
#endif

template <int Count, class Number, class AnyTerm>
void combine_terms(Device& device, Index size, Number* result, const AnyTerm* first, Number constant) {
  constexpr const char* label = "sheaf::vector::combine";
  Combine<Count, Number, AnyTerm> body{{}, result, constant};
  std::copy_n(first, Count, body.terms.begin());
#ifndef SHEAF_FOR_GPU
  if constexpr (dense::is_complex<Number>) {
    for_each_range(label, size, cpu::loop_grain, [&](Offset begin, Offset end) { combine_in_packs(body, begin, end); });
  } else
#endif
  {
    backend::for_each(device, label, size, body);
  }
}

template <int Count, bool Conjugated, class Number, int Width = width_of<Number>>
void dot_products(backend::Reducer& reducer, Index size, const Number* x, const Number* const* first, Number* results) {
  std::array<const Number*, Count> others;
  std::copy_n(first, Count, others.begin());
  const auto sums = reducer.reduce<Count * Width, Sum>(
      "sheaf::vector::dots", size, SHEAF_LAMBDA(Offset i) {
        std::array<Scalar, std::size_t{Count} * Width> products;
        SHEAF_UNROLL
        for (int k = 0; k < Count; ++k) {
          const auto product = parts_of(x[i] * (Conjugated ? dense::conjugate(others[k][i]) : others[k][i]));
          SHEAF_UNROLL
          for (int part = 0; part < Width; ++part) products[k * Width + part] = product[part];
        }
        return products;
      });
  std::copy(sums.begin(), sums.end(), reinterpret_cast<Scalar*>(results));
}

/// What the two interfaces have in common.
template <class Interface, class Number, class AnyTerm>
class Arithmetic : public Interface {
 public:
  explicit Arithmetic(Device& device) : device_(device.shared_from_this()), reducer_(device) {}

  void combine(Index size, Number* result, std::span<const AnyTerm> terms, Number constant) override {
    std::array<AnyTerm, fused> pass;
    int count = 0;
    const auto flush = [&] {
      with_constant<1, fused>(
          count, [&]<int Count>() { combine_terms<Count>(*device_, size, result, pass.data(), constant); });
      pass[0] = {1, result};
      count = 1;
      constant = 0;
    };
    for (const AnyTerm& term : terms) {
      if (is_zero(term.coefficient)) continue;
      if (count == fused) flush();
      pass[count++] = term;
    }
    if (count > 0) return flush();
    backend::for_each(
        *device_, "sheaf::vector::fill", size, SHEAF_LAMBDA(Offset i) { store(result[i], constant); });
  }

  void pointwise(Pointwise operation, Index size, Number* result, const Number* x, const Number* y) override {
    const auto each = [&](auto body) { backend::for_each(*device_, "sheaf::vector::pointwise", size, body); };
    switch (operation) {
      case Pointwise::multiply:
        return each(SHEAF_LAMBDA(Offset i) { store(result[i], x[i] * y[i]); });
      case Pointwise::divide:
        return each(SHEAF_LAMBDA(Offset i) { store(result[i], is_zero(y[i]) ? Number(0) : divide(x[i], y[i])); });
      case Pointwise::divide_zero_by_zero_to_one:
        return each(SHEAF_LAMBDA(Offset i) {
          store(result[i], is_zero(y[i]) ? Number(is_zero(x[i]) ? 1 : 0) : divide(x[i], y[i]));
        });
      case Pointwise::maximum:
        return each(SHEAF_LAMBDA(Offset i) { store(result[i], std::max(real_part(x[i]), real_part(y[i]))); });
      case Pointwise::maximum_magnitude:
        return each(SHEAF_LAMBDA(Offset i) { store(result[i], std::max(modulus(x[i]), modulus(y[i]))); });
      case Pointwise::minimum:
        return each(SHEAF_LAMBDA(Offset i) {
          store(result[i], real_part(x[i]) < real_part(y[i]) ? real_part(x[i]) : real_part(y[i]));
        });
      case Pointwise::reciprocal:
        return each(SHEAF_LAMBDA(Offset i) { store(result[i], is_zero(x[i]) ? Number(0) : divide(Number(1), x[i])); });
      case Pointwise::magnitude:
        return each(SHEAF_LAMBDA(Offset i) { store(result[i], modulus(x[i])); });
      case Pointwise::root_of_magnitude:
        return each(SHEAF_LAMBDA(Offset i) { store(result[i], std::sqrt(modulus(x[i]))); });
    }
  }

  void dots(Index size, const Number* x, std::span<const Number* const> others, Number* results) override {
    all_dots<true>(size, x, others, results);
  }

  Number reduce(Reduction operation, Index size, const Number* x, const Number* y) override {
    const char* label = "sheaf::vector::reduce";
    const auto maximum = [&](auto body) { return reducer_.template reduce<1, Maximum>(label, size, body)[0]; };
    switch (operation) {
      case Reduction::sum:
        return std::bit_cast<Number>(reducer_.template reduce<width_of<Number>, Sum>(
            label, size, SHEAF_LAMBDA(Offset i) { return parts_of(x[i]); }));
      case Reduction::sum_of_magnitudes:
        return reducer_.template reduce<1, Sum>(
            label, size, SHEAF_LAMBDA(Offset i) { return One{modulus(x[i])}; })[0];
      case Reduction::maximum:
        return maximum(SHEAF_LAMBDA(Offset i) { return One{real_part(x[i])}; });
      case Reduction::minimum:
        return -maximum(SHEAF_LAMBDA(Offset i) { return One{-real_part(x[i])}; });
      case Reduction::maximum_magnitude:
        return Maximum::combine(0, maximum(SHEAF_LAMBDA(Offset i) { return One{modulus(x[i])}; }));
      case Reduction::maximum_ratio:
        return Maximum::combine(
            0, maximum(SHEAF_LAMBDA(Offset i) { return One{modulus(is_zero(y[i]) ? x[i] : divide(x[i], y[i]))}; }));
    }
    return 0;
  }

  Index find(Index size, const Number* x, Scalar value) override {
    const Scalar from_end = reducer_.template reduce<1, Maximum>(
        "sheaf::vector::find", size,
        SHEAF_LAMBDA(Offset i) { return One{real_part(x[i]) == value ? Scalar(size - i) : 0}; })[0];
    return from_end > 0 ? size - static_cast<Index>(from_end) : -1;
  }

 protected:
  template <bool Conjugated>
  void all_dots(Index size, const Number* x, std::span<const Number* const> others, Number* results) {
    constexpr int most = fused / width_of<Number>;
    for (std::size_t first = 0; first < others.size(); first += most) {
      const int count = static_cast<int>(std::min<std::size_t>(most, others.size() - first));
      with_constant<1, most>(count, [&]<int Count>() {
        dot_products<Count, Conjugated>(reducer_, size, x, &others[first], results + first);
      });
    }
  }

  Device& device() const { return *device_; }

 private:
  std::shared_ptr<Device> device_;
  backend::Reducer reducer_;
};

class RealKernels final : public Arithmetic<VectorKernels, Scalar, Term> {
 public:
  using Arithmetic::Arithmetic;

  void swap(Index size, Scalar* x, Scalar* y) override {
    backend::for_each(
        device(), "sheaf::vector::swap", size, SHEAF_LAMBDA(Offset i) {
          const Scalar kept = x[i];
          x[i] = y[i];
          y[i] = kept;
        });
  }

  void gather(Index size, Scalar* result, const Scalar* x, const Index* indices) override {
    backend::for_each(
        device(), "sheaf::vector::gather", size, SHEAF_LAMBDA(Offset i) { result[i] = x[indices[i]]; });
  }

  void scatter(Index size, Scalar* result, const Scalar* x, const Index* indices) override {
    backend::for_each(
        device(), "sheaf::vector::scatter", size, SHEAF_LAMBDA(Offset i) { result[indices[i]] = x[i]; });
  }
};

class ComplexKernels final : public Arithmetic<ComplexVectorKernels, ComplexScalar, ComplexTerm> {
 public:
  using Arithmetic::Arithmetic;

  void conjugate(Index size, ComplexScalar* result, const ComplexScalar* x) override {
    backend::for_each(
        device(), "sheaf::vector::conjugate", size,
        SHEAF_LAMBDA(Offset i) { store(result[i], dense::conjugate(x[i])); });
  }

  void plain_dots(Index size, const ComplexScalar* x, std::span<const ComplexScalar* const> others,
                  ComplexScalar* results) override {
    all_dots<false>(size, x, others, results);
  }
};

}  // namespace

std::unique_ptr<VectorKernels> make_vector_kernels(Backend /*tag*/, Device& device) {
  return std::make_unique<RealKernels>(device);
}

std::unique_ptr<ComplexVectorKernels> make_complex_vector_kernels(Backend /*tag*/, Device& device) {
  return std::make_unique<ComplexKernels>(device);
}

#ifndef SHEAF_FOR_GPU
std::unique_ptr<VectorKernels> make_vector_kernels(Device& device) {
  return on_backend(device, [&](auto backend) { return make_vector_kernels(backend, device); });
}

std::unique_ptr<ComplexVectorKernels> make_complex_vector_kernels(Device& device) {
  return on_backend(device, [&](auto backend) { return make_complex_vector_kernels(backend, device); });
}
#endif

}  // namespace sheaf

// PETSc's vector operations, passed to the device kernels.
#include <algorithm>
#include <array>
#include <cmath>
#include <ranges>

#include "kernels/backend/error.hpp"
#include "mpi/deferred_error.hpp"
#include "plugin/complex_numbers.hpp"
#include "plugin/handles.hpp"
#include "plugin/operands.hpp"
#include "plugin/runtime.hpp"
#include "plugin/types.hpp"

namespace sheaf::plugin {
namespace {

constexpr Pointwise division = zero_by_zero_is_one ? Pointwise::divide_zero_by_zero_to_one : Pointwise::divide;

using Number = std::conditional_t<is_complex, ComplexScalar, Scalar>;

Number* numbers(Scalar* reals) { return reinterpret_cast<Number*>(reals); }
const Number* numbers(const Scalar* reals) { return reinterpret_cast<const Number*>(reals); }

/// Those for Numbers.
template <bool Complex = is_complex>
auto& kernels() {
  if constexpr (Complex) {
    return complex_kernels();
  } else {
    return vector_kernels();
  }
}

Index size_of(Vec vector) { return real_size(vector->map) / scalar_width; }

struct Summand {
  PetscScalar coefficient;
  Vec vector;
};

template <class T>
void reduce_over_ranks(Vec vector, T* values, Index count, MPI_Op operation) {
  if (vector->map->size == 1) return;
  MPI_Datatype type = std::is_same_v<T, PetscInt> ? MPIU_INT : MPIU_REAL;
  if (MPI_Allreduce(MPI_IN_PLACE, values, count, type, operation, as_object(vector)->comm) != MPI_SUCCESS) {
    throw Error(Error::Cause::device, "MPI_Allreduce failed");
  }
}

/// Reduces what `work` leaves in `values`: sums, or one extreme. A rank where it throws gives an infinite value, so
/// that the ranks need to agree only about such results.
template <bool Global, class Work>
void reduce_results(Vec vector, Scalar* values, Index count, MPI_Op operation, const Work& work) {
  if (!Global || vector->map->size == 1 || count == 0) return work();
  DeferredError error;
  bool is_done = false;
  error.attempt([&] {
    work();
    is_done = true;
  });
  const Scalar winner = std::numeric_limits<Scalar>::infinity() * (operation == MPI_MIN ? -1 : 1);
  if (!is_done) values[0] = winner;
  Scalar alarm = 0;
  if (operation == MPI_SUM) {
    reduce_over_ranks(vector, values, count, operation);
    alarm = values[0];
  } else {
    // MPI may lose a NaN among extremes, on some ranks or all, so that and the alarm travel apart.
    std::array<Scalar, 3> all{values[0], is_done ? 0 : winner, std::isnan(values[0]) ? winner : 0};
    reduce_over_ranks(vector, all.data(), 3, operation);
    values[0] = all[2] == 0 ? all[0] : std::numeric_limits<Scalar>::quiet_NaN();
    alarm = all[1];
  }
  if (!std::isfinite(alarm)) error.raise(ranks_of(as_object(vector)));
}

void log_flops(Vec vector, double each) { check(PetscLogFlops(each * scalar_width * double(vector->map->n))); }

/// result = first + the sum of coefficients[k] vectors[k] + constant
PetscErrorCode combine(Vec result, std::initializer_list<Summand> first, PetscScalar constant = 0, PetscInt count = 0,
                       const PetscScalar* coefficients = nullptr, Vec* vectors = nullptr) {
  return guarded("VecCombine_Sheaf", [&] {
    Operands operands;
    std::pmr::vector<Term> terms(operands.arena());
    std::pmr::vector<ComplexTerm> complex_terms(operands.arena());
    terms.reserve(first.size() + count);
    if (is_complex) complex_terms.reserve(terms.capacity());
    // Real coefficients act on real and imaginary parts alike.
    bool is_real = !is_complex || constant == 0.0;
    const auto add = [&](PetscScalar coefficient, Vec vector) {
      if (coefficient == 0.0) return;
      const Scalar* values = operands.read(vector);
      terms.push_back({PetscRealPart(coefficient), values});
      if constexpr (is_complex) {
        complex_terms.push_back({as_complex(coefficient), reinterpret_cast<const ComplexScalar*>(values)});
        is_real &= PetscImaginaryPart(coefficient) == 0;
      }
    };
    for (const Summand& summand : first) add(summand.coefficient, summand.vector);
    for (PetscInt k = 0; k < count; ++k) add(coefficients[k], vectors[k]);
    VectorMirror* mirror = VectorMirror::of(result);
    if (terms.empty() && constant == 0.0 && mirror != nullptr && mirror->try_zero()) return;
    Scalar* sums = operands.overwrite(result);
    if (is_real) {
      vector_kernels().combine(real_size(result->map), sums, terms, PetscRealPart(constant));
    } else {
      complex_kernels().combine(size_of(result), reinterpret_cast<ComplexScalar*>(sums), complex_terms,
                                as_complex(constant));
    }
    operands.commit();
    log_flops(result, 2.0 * double(std::max<std::size_t>(terms.size(), 1) - 1));
  });
}

template <Pointwise Operation>
PetscErrorCode binary(Vec result, Vec x, Vec y) {
  return guarded("VecPointwise_Sheaf", [&] {
    Operands operands;
    const Number* left = numbers(operands.read(x));
    const Number* right = numbers(operands.read(y));
    kernels().pointwise(Operation, size_of(x), numbers(operands.overwrite(result)), left, right);
    operands.commit();
    log_flops(x, 1);
  });
}

template <Pointwise Operation>
PetscErrorCode unary(Vec x) {
  return binary<Operation>(x, x, x);
}

PetscErrorCode VecSwap_Sheaf(Vec x, Vec y) {
  return guarded(__func__, [&] {
    Operands operands;
    vector_kernels().swap(real_size(x->map), operands.update(x), operands.update(y));
    operands.commit();
  });
}

PetscErrorCode VecConjugate_Sheaf(Vec x) {
  return guarded(__func__, [&] {
    Operands operands;
    auto* values = reinterpret_cast<ComplexScalar*>(operands.update(x));
    complex_kernels().conjugate(size_of(x), values, values);
    operands.commit();
  });
}

template <bool Global, bool Conjugated = true>
PetscErrorCode dots(Vec x, PetscInt count, const Vec* others, PetscScalar* results) {
  return guarded("VecMDot_Sheaf", [&] {
    Scalar* sums = as_reals(results);
    reduce_results<Global>(x, sums, narrow(count * scalar_width, "inner products"), MPI_SUM, [&] {
      Operands operands;
      std::pmr::vector<const Number*> pointers(count, operands.arena());
      for (PetscInt k = 0; k < count; ++k) pointers[k] = numbers(operands.read(others[k]));
      if constexpr (Conjugated) {
        kernels().dots(size_of(x), numbers(operands.read(x)), pointers, numbers(sums));
      } else {
        kernels<!Conjugated>().plain_dots(size_of(x), numbers(operands.read(x)), pointers, numbers(sums));
      }
      log_flops(x, 2.0 * count);
    });
  });
}

template <bool Global, bool Conjugated = true>
PetscErrorCode dot(Vec x, Vec y, PetscScalar* result) {
  return dots<Global, Conjugated>(x, 1, &y, result);
}

PetscErrorCode VecDotNorm2_Sheaf(Vec s, Vec t, PetscScalar* product, PetscScalar* squared_norm) {
  const std::array others{s, t};
  std::array<PetscScalar, 2> results{};
  const PetscErrorCode code = dots<true>(t, 2, others.data(), results.data());
  *product = PetscConj(results[0]);
  *squared_norm = results[1];
  return code;
}

Number reduce_numbers(Reduction operation, Vec x, Vec y = nullptr) {
  Operands operands;
  log_flops(x, 1);
  return kernels().reduce(operation, size_of(x), numbers(operands.read(x)),
                          y != nullptr ? numbers(operands.read(y)) : nullptr);
}

Scalar reduce(Reduction operation, Vec x, Vec y = nullptr) { return dense::real_part(reduce_numbers(operation, x, y)); }

Scalar sum_of_squares(Vec x) {
  Operands operands;
  const Scalar* values = operands.read(x);
  Scalar sum = 0;
  vector_kernels().dots(real_size(x->map), values, {&values, 1}, &sum);
  log_flops(x, 2);
  return sum;
}

template <bool Global>
PetscErrorCode norm(Vec x, NormType type, PetscReal* result) {
  return guarded("VecNorm_Sheaf", [&] {
    const bool has_two_norm = type != NORM_1 && type != NORM_INFINITY;
    const int last = type == NORM_1_AND_2 ? 1 : 0;
    reduce_results<Global>(x, result, last + 1, type == NORM_INFINITY ? MPI_MAX : MPI_SUM, [&] {
      if (type == NORM_INFINITY) result[0] = reduce(Reduction::maximum_magnitude, x);
      if (type == NORM_1 || type == NORM_1_AND_2) result[0] = reduce(Reduction::sum_of_magnitudes, x);
      if (has_two_norm) result[last] = sum_of_squares(x);
    });
    if (has_two_norm) result[last] = std::sqrt(result[last]);
  });
}

template <Reduction Operation>
PetscErrorCode extreme(Vec x, PetscInt* index, PetscReal* result) {
  return guarded("VecExtreme_Sheaf", [&] {
    constexpr bool highest = Operation == Reduction::maximum;
    const Index size = size_of(x);
    Scalar own = 0;
    reduce_results<true>(x, result, 1, highest ? MPI_MAX : MPI_MIN, [&] {
      own = size > 0 ? reduce(Operation, x) : highest ? PETSC_MIN_REAL : PETSC_MAX_REAL;
      if (std::isnan(own)) {
        // PETSc passes over any NaN but a first one, as these do.
        const auto host =
            std::span(numbers(VectorMirror::of(x)->on_host()), size) | std::views::transform(dense::real_part<Number>);
        own = highest ? *std::ranges::max_element(host) : *std::ranges::min_element(host);
      }
      *result = own;
    });
    if (index == nullptr) return;
    Operands operands;
    const Index place = std::isnan(own) ? 0 : kernels().find(size, numbers(operands.read(x)), *result);
    *index = place < 0 ? x->map->N : x->map->rstart + place;
    reduce_over_ranks(x, index, 1, MPI_MIN);
    if (*index == x->map->N) *index = -1;
  });
}

PetscErrorCode VecMaxPointwiseDivide_Sheaf(Vec x, Vec y, PetscReal* result) {
  return guarded(__func__, [&] {
    reduce_results<true>(x, result, 1, MPI_MAX, [&] { *result = reduce(Reduction::maximum_ratio, x, y); });
  });
}

}  // namespace

void set_vector_arithmetic(_VecOps& operations) {
  operations.set = [](Vec x, PetscScalar value) { return combine(x, {}, value); };
  operations.shift = [](Vec x, PetscScalar shift) { return combine(x, {{1, x}}, shift); };
  operations.scale = [](Vec x, PetscScalar a) { return combine(x, {{a, x}}); };
  operations.copy = [](Vec x, Vec y) { return combine(y, {{1, x}}); };
  operations.axpy = [](Vec y, PetscScalar a, Vec x) { return combine(y, {{1, y}, {a, x}}); };
  operations.aypx = [](Vec y, PetscScalar a, Vec x) { return combine(y, {{1, x}, {a, y}}); };
  operations.axpby = [](Vec y, PetscScalar a, PetscScalar b, Vec x) { return combine(y, {{b, y}, {a, x}}); };
  operations.waxpy = [](Vec w, PetscScalar a, Vec x, Vec y) { return combine(w, {{1, y}, {a, x}}); };
  operations.axpbypcz = [](Vec z, PetscScalar a, PetscScalar b, PetscScalar c, Vec x, Vec y) {
    return combine(z, {{a, x}, {b, y}, {c, z}});
  };
  operations.maxpy = [](Vec y, PetscInt count, const PetscScalar* a, Vec* x) {
    return combine(y, {{1, y}}, 0, count, a, x);
  };
  set_maxpby(operations, [](Vec y, PetscInt count, const PetscScalar* a, PetscScalar b, Vec* x) {
    return combine(y, {{b, y}}, 0, count, a, x);
  });
  operations.swap = VecSwap_Sheaf;
  if (is_complex) operations.conjugate = VecConjugate_Sheaf;

  operations.pointwisemult = binary<Pointwise::multiply>;
  operations.pointwisedivide = binary<division>;
  operations.pointwisemax = binary<Pointwise::maximum>;
  operations.pointwisemaxabs = binary<Pointwise::maximum_magnitude>;
  operations.pointwisemin = binary<Pointwise::minimum>;
  operations.reciprocal = unary<Pointwise::reciprocal>;
  operations.abs = unary<Pointwise::magnitude>;
  operations.sqrt = unary<Pointwise::root_of_magnitude>;

  operations.dot = dot<true>;
  operations.dot_local = dot<false>;
  operations.mdot = dots<true>;
  operations.mdot_local = dots<false>;
  operations.tdot = dot<true, !is_complex>;
  operations.tdot_local = dot<false, !is_complex>;
  operations.mtdot = dots<true, !is_complex>;
  operations.mtdot_local = dots<false, !is_complex>;
  operations.dotnorm2 = VecDotNorm2_Sheaf;
  operations.norm = norm<true>;
  operations.norm_local = norm<false>;
  operations.max = extreme<Reduction::maximum>;
  operations.min = extreme<Reduction::minimum>;
  operations.maxpointwisedivide = VecMaxPointwiseDivide_Sheaf;
  // VecSum() adds the ranks' parts itself.
  operations.sum = [](Vec x, PetscScalar* sum) {
    return guarded("VecSum_Sheaf", [&] {
      const Number own = reduce_numbers(Reduction::sum, x);
      std::copy_n(reinterpret_cast<const Scalar*>(&own), scalar_width, as_reals(sum));
    });
  };
}

}  // namespace sheaf::plugin

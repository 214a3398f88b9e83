// PETSc's vector operations, passed to the device kernels.
#include <algorithm>
#include <array>
#include <cmath>

#include "kernels/backend/error.hpp"
#include "plugin/handles.hpp"
#include "plugin/operands.hpp"
#include "plugin/runtime.hpp"
#include "plugin/types.hpp"

namespace sheaf::plugin {
namespace {

constexpr Pointwise division = zero_by_zero_is_one ? Pointwise::divide_zero_by_zero_to_one : Pointwise::divide;

struct Summand {
  PetscScalar coefficient;
  Vec vector;
};

template <class T>
void reduce_over_ranks(Vec vector, T* values, int count, MPI_Op operation) {
  if (vector->map->size == 1) return;
  MPI_Datatype type = std::is_same_v<T, PetscInt> ? MPIU_INT : MPIU_REAL;
  if (MPI_Allreduce(MPI_IN_PLACE, values, count, type, operation, as_object(vector)->comm) != MPI_SUCCESS) {
    throw Error(Error::Cause::device, "MPI_Allreduce failed");
  }
}

void log_flops(Vec vector, double each) { check(PetscLogFlops(each * vector->map->n)); }

/// result = first + the sum of coefficients[k] vectors[k] + constant
PetscErrorCode combine(Vec result, std::initializer_list<Summand> first, PetscScalar constant = 0, PetscInt count = 0,
                       const PetscScalar* coefficients = nullptr, Vec* vectors = nullptr) {
  return guarded("VecCombine_Sheaf", [&] {
    Operands operands;
    std::pmr::vector<Term> terms(operands.arena());
    terms.reserve(first.size() + count);
    const auto add = [&](PetscScalar coefficient, Vec vector) {
      if (coefficient != 0) terms.push_back({coefficient, operands.read(vector)});
    };
    for (const Summand& summand : first) add(summand.coefficient, summand.vector);
    for (PetscInt k = 0; k < count; ++k) add(coefficients[k], vectors[k]);
    VectorMirror* mirror = VectorMirror::of(result);
    if (terms.empty() && constant == 0 && mirror != nullptr && mirror->try_zero()) return;
    vector_kernels().combine(result->map->n, operands.overwrite(result), terms, constant);
    operands.commit();
    log_flops(result, 2.0 * double(std::max<std::size_t>(terms.size(), 1) - 1));
  });
}

template <Pointwise Operation>
PetscErrorCode binary(Vec result, Vec x, Vec y) {
  return guarded("VecPointwise_Sheaf", [&] {
    Operands operands;
    const Scalar* left = operands.read(x);
    const Scalar* right = operands.read(y);
    vector_kernels().pointwise(Operation, x->map->n, operands.overwrite(result), left, right);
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
    vector_kernels().swap(x->map->n, operands.update(x), operands.update(y));
    operands.commit();
  });
}

template <bool Global>
PetscErrorCode dots(Vec x, PetscInt count, const Vec* others, PetscScalar* results) {
  return guarded("VecMDot_Sheaf", [&] {
    Operands operands;
    std::pmr::vector<const Scalar*> pointers(count, operands.arena());
    for (PetscInt k = 0; k < count; ++k) pointers[k] = operands.read(others[k]);
    vector_kernels().dots(x->map->n, operands.read(x), pointers, results);
    log_flops(x, 2.0 * count);
    if (Global) reduce_over_ranks(x, results, count, MPIU_SUM);
  });
}

template <bool Global>
PetscErrorCode dot(Vec x, Vec y, PetscScalar* result) {
  return dots<Global>(x, 1, &y, result);
}

PetscErrorCode VecDotNorm2_Sheaf(Vec s, Vec t, PetscScalar* product, PetscScalar* squared_norm) {
  const std::array others{s, t};
  std::array<PetscScalar, 2> results{};
  const PetscErrorCode code = dots<true>(t, 2, others.data(), results.data());
  *product = results[0];
  *squared_norm = results[1];
  return code;
}

Scalar reduce(Reduction operation, Vec x, Vec y = nullptr) {
  Operands operands;
  log_flops(x, 1);
  return vector_kernels().reduce(operation, x->map->n, operands.read(x), y != nullptr ? operands.read(y) : nullptr);
}

template <bool Global>
PetscErrorCode norm(Vec x, NormType type, PetscReal* result) {
  return guarded("VecNorm_Sheaf", [&] {
    const bool has_two_norm = type != NORM_1 && type != NORM_INFINITY;
    const int last = type == NORM_1_AND_2 ? 1 : 0;
    if (type == NORM_INFINITY) result[0] = reduce(Reduction::maximum_magnitude, x);
    if (type == NORM_1 || type == NORM_1_AND_2) result[0] = reduce(Reduction::sum_of_magnitudes, x);
    if (has_two_norm) check(dot<false>(x, x, result + last));
    if (Global) reduce_over_ranks(x, result, last + 1, type == NORM_INFINITY ? MPIU_MAX : MPIU_SUM);
    if (has_two_norm) result[last] = std::sqrt(result[last]);
  });
}

template <Reduction Operation>
PetscErrorCode extreme(Vec x, PetscInt* index, PetscReal* result) {
  return guarded("VecExtreme_Sheaf", [&] {
    constexpr bool highest = Operation == Reduction::maximum;
    const Index size = x->map->n;
    Scalar own = size > 0 ? reduce(Operation, x) : highest ? PETSC_MIN_REAL : PETSC_MAX_REAL;
    if (std::isnan(own)) {
      // PETSc passes over any NaN but a first one, as these do.
      const Scalar* host = VectorMirror::of(x)->on_host();
      own = highest ? *std::max_element(host, host + size) : *std::min_element(host, host + size);
    }
    *result = own;
    reduce_over_ranks(x, result, 1, highest ? MPIU_MAX : MPIU_MIN);
    if (index == nullptr) return;
    Operands operands;
    const Index place = std::isnan(own) ? 0 : vector_kernels().find(size, operands.read(x), *result);
    *index = place < 0 ? x->map->N : x->map->rstart + place;
    reduce_over_ranks(x, index, 1, MPI_MIN);
    if (*index == x->map->N) *index = -1;
  });
}

PetscErrorCode VecMaxPointwiseDivide_Sheaf(Vec x, Vec y, PetscReal* result) {
  return guarded(__func__, [&] {
    *result = reduce(Reduction::maximum_ratio, x, y);
    reduce_over_ranks(x, result, 1, MPIU_MAX);
  });
}

}  // namespace

void set_vector_arithmetic(_VecOps& operations) {
  using Number = PetscScalar;
  operations.set = [](Vec x, Number value) { return combine(x, {}, value); };
  operations.shift = [](Vec x, Number shift) { return combine(x, {{1, x}}, shift); };
  operations.scale = [](Vec x, Number a) { return combine(x, {{a, x}}); };
  operations.copy = [](Vec x, Vec y) { return combine(y, {{1, x}}); };
  operations.axpy = [](Vec y, Number a, Vec x) { return combine(y, {{1, y}, {a, x}}); };
  operations.aypx = [](Vec y, Number a, Vec x) { return combine(y, {{1, x}, {a, y}}); };
  operations.axpby = [](Vec y, Number a, Number b, Vec x) { return combine(y, {{b, y}, {a, x}}); };
  operations.waxpy = [](Vec w, Number a, Vec x, Vec y) { return combine(w, {{1, y}, {a, x}}); };
  operations.axpbypcz = [](Vec z, Number a, Number b, Number c, Vec x, Vec y) {
    return combine(z, {{a, x}, {b, y}, {c, z}});
  };
  operations.maxpy = [](Vec y, PetscInt count, const Number* a, Vec* x) {
    return combine(y, {{1, y}}, 0, count, a, x);
  };
  set_maxpby(operations, [](Vec y, PetscInt count, const Number* a, Number b, Vec* x) {
    return combine(y, {{b, y}}, 0, count, a, x);
  });
  operations.swap = VecSwap_Sheaf;

  operations.pointwisemult = binary<Pointwise::multiply>;
  operations.pointwisedivide = binary<division>;
  operations.pointwisemax = binary<Pointwise::maximum>;
  operations.pointwisemaxabs = binary<Pointwise::maximum_magnitude>;
  operations.pointwisemin = binary<Pointwise::minimum>;
  operations.reciprocal = unary<Pointwise::reciprocal>;
  operations.abs = unary<Pointwise::magnitude>;
  operations.sqrt = unary<Pointwise::root_of_magnitude>;

  operations.dot = operations.tdot = dot<true>;
  operations.dot_local = operations.tdot_local = dot<false>;
  operations.mdot = operations.mtdot = dots<true>;
  operations.mdot_local = operations.mtdot_local = dots<false>;
  operations.dotnorm2 = VecDotNorm2_Sheaf;
  operations.norm = norm<true>;
  operations.norm_local = norm<false>;
  operations.max = extreme<Reduction::maximum>;
  operations.min = extreme<Reduction::minimum>;
  operations.maxpointwisedivide = VecMaxPointwiseDivide_Sheaf;
  // VecSum() adds the ranks' parts itself.
  operations.sum = [](Vec x, Number* sum) {
    return guarded("VecSum_Sheaf", [&] { *sum = reduce(Reduction::sum, x); });
  };
}

}  // namespace sheaf::plugin

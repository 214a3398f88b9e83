// What the kernels of formats and of forms share. For each back end.
#pragma once

#include "kernels/backend/error.hpp"
#include "kernels/blas/recipe.hpp"
#include "kernels/sparse/entry_loop.hpp"
#include "kernels/sparse/transpose_plan.hpp"

namespace sheaf::blas {
// Each back end has its own.
namespace {  // NOLINT(google-build-namespaces, cert-dcl59-cpp)

using backend::for_each_entry;
using backend::for_each_task;

/// Reaches real and complex values alike, so that one kernel serves both.
struct Numbers {
  int parts;

  SHEAF_INLINE Number get(const Scalar* values, Offset k) const {
    return parts == 1 ? Number(values[k]) : Number(values[2 * k], values[2 * k + 1]);
  }
  SHEAF_INLINE void put(Scalar* values, Offset k, const Number& value) const {
    values[parts * k] = value.re;
    if (parts == 2) values[2 * k + 1] = value.im;
  }
};

inline Array<Index> indices(Device& device, Offset count) {
  return {device, "sheaf::blas::indices", std::size_t(count)};
}

template <class Test>
struct LowerToFirst {
  Index* first;
  Test test;
  SHEAF_TEAM_INLINE void operator()(Offset i) const {
    if (test(Index(i)) && i < load_published(first)) lower_atomically(first, Index(i));
  }
};

/// The first i below `count` for which test(i) holds, or -1. All are tested.
template <class Test>
Index find_first(Device& device, const char* label, Index count, Test test) {
  const Array<Index> answer(device, "sheaf::blas::first", std::vector<Index>{count});
  for_each_task(device, label, count, LowerToFirst<Test>{answer.data(), test});
  const Index found = answer.to_host()[0];
  return found < count ? found : -1;
}

inline Index first_without_diagonal(Device& device, DeviceCsrView matrix) {
  return find_first(
      device, "sheaf::blas::check_diagonal", std::min(matrix.rows, matrix.columns),
      SHEAF_LAMBDA(Index row) { return matrix.find(row, row) < 0; });
}

}  // namespace
}  // namespace sheaf::blas

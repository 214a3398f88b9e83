// From a Scheme at run time to its method's steps.
#pragma once

#include "solvers/krylov/bicgstab.hpp"
#include "solvers/krylov/cg.hpp"
#include "solvers/krylov/gmres.hpp"
#include "solvers/krylov/idr.hpp"

namespace sheaf::krylov {

/// The largest s whose vectors and scalars fit in registers beside a matrix.
inline constexpr int few_shadows = 4;

/// Calls `function` with the method. Each capacity of IDR is compiled apart, so a space that gains little from a small
/// one names max_shadows.
template <int SmallCapacity = few_shadows, class Function>
auto with_method(const Scheme& scheme, const Function& function) {
  if (scheme.method == Method::cg) return function(Cg{});
  if (scheme.method == Method::bicgstab) return function(Bicgstab{});
  if (scheme.method == Method::gmres) return function(Gmres{{}, scheme.restart});
  if (scheme.shadows <= SmallCapacity) return function(Idr<SmallCapacity>{{}, scheme.shadows});
  return function(Idr<max_shadows>{{}, scheme.shadows});
}

}  // namespace sheaf::krylov

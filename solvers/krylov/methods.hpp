// From a Method at run time to its steps.
#pragma once

#include "solvers/krylov/bicgstab.hpp"
#include "solvers/krylov/cg.hpp"

namespace sheaf::krylov {

/// Calls `function` with an object of the method's type.
template <class Function>
auto with_method(Method method, const Function& function) {
  return method == Method::cg ? function(Cg{}) : function(Bicgstab{});
}

}  // namespace sheaf::krylov

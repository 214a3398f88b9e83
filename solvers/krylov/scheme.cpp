#include "solvers/krylov/scheme.hpp"

#include "kernels/backend/error.hpp"
#include "solvers/block_rows.hpp"
#include "solvers/direct/settings.hpp"

namespace sheaf {
namespace {

void check_range(const std::string& name, Offset value, Offset least, Offset most) {
  if (value >= least && value <= most) return;
  reject(name + " is " + std::to_string(value) + ", but must be from " + std::to_string(least) + " to " +
         std::to_string(most));
}

}  // namespace

void check_options(const KrylovOptions& options) {
  check_range("the restart length of GMRES", options.restart, 1, max_restart);
  check_range("the number of shadow vectors of IDR", options.shadows, 1, max_shadows);
  check_range("the block size of block Jacobi", options.block_size, 1, max_jacobi_block);
  check_range("the row limit of the LU fallback", options.fallback_rows, 0, max_direct_rows);
  check_relaxation(1, options.omega, "SOR");
}

Scheme make_scheme(const KrylovOptions& options, Method method, Preconditioner preconditioner) {
  check_options(options);
  const bool is_diagonal = preconditioner == Preconditioner::external_coupling ||
                           (preconditioner == Preconditioner::block_jacobi && options.block_size == 1);
  Scheme scheme;
  scheme.method = method;
  scheme.preconditioner = is_diagonal ? Preconditioner::jacobi : preconditioner;
  scheme.equilibrate = options.equilibrate;
  scheme.many_columns = options.many_columns && preconditioner != Preconditioner::external;
  if (method == Method::gmres) scheme.restart = options.restart;
  if (method == Method::idr) scheme.shadows = options.shadows;
  if (preconditioner == Preconditioner::block_jacobi) scheme.block_size = options.block_size;
  if (preconditioner == Preconditioner::sor) {
    scheme.omega = options.omega;
    scheme.sweep = options.sweep;
  }
  return scheme;
}

}  // namespace sheaf

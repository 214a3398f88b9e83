// Solves members that are too large for the batch solver, span ranks, or need a preconditioner from outside.
// They iterate together across the whole device, each with its own scalars.
#pragma once

#include <functional>

#include "kernels/sparse/slice_product.hpp"
#include "mpi/communicator.hpp"
#include "solvers/krylov/settings.hpp"

namespace sheaf {

/// Computes `to` from `from`, both device pointers to this rank's rows. Collective.
using LinearMap = std::function<void(const Scalar* from, Scalar* to)>;
/// Told of each iteration, from 0, and the largest member's residual, with x up to date. Give it on all ranks or none.
using Observer = std::function<void(int iteration, Scalar residual_norm)>;

/// A member's consecutive rows, which may be none, and its place among the results.
struct WideMember {
  Index first_row;
  Index end_row;
  Index result;
};

struct WideLayout {
  Index rows = 0;
  /// They cover the rows. The first `spanning` are the same members on every rank.
  std::vector<WideMember> members;
  Index spanning = 0;
  /// Whether ranks must take their steps together. The same on all of them, as is `single`.
  bool coupled = false;
  /// Whether there is one member on all ranks together.
  bool single = false;
};

struct WideOperators {
  std::function<void(const Product&)> multiply;
  /// As DistributedMatrix::dot_parts().
  Index dot_parts = 0;
  /// As DistributedMatrix::is_recordable().
  bool recordable = false;
  /// A diagonal preconditioner on the device, or null.
  const Scalar* weights = nullptr;
};

class WideSolver {
 public:
  virtual ~WideSolver() = default;
  /// Call again whenever what they refer to has changed.
  virtual void set_operators(WideOperators operators) = 0;
  /// A `preconditioner`, if given, takes the place of the weights.
  virtual void solve(const KrylovSettings& settings, const Scalar* b, Scalar* x, MemberResult* results,
                     const LinearMap& preconditioner, const Observer& observer) = 0;
  virtual std::size_t device_bytes() const = 0;
};

std::unique_ptr<WideSolver> make_wide_solver(Cpu, Device& device, Communicator ranks, Method method, WideLayout layout);
std::unique_ptr<WideSolver> make_wide_solver(Gpu, Device& device, Communicator ranks, Method method, WideLayout layout);

}  // namespace sheaf

// Solves small members that lie on one rank, each from start to finish where it sits: in cache or in registers.
#pragma once

#include "kernels/backend/device.hpp"
#include "solvers/member_patterns.hpp"

namespace sheaf {

class BatchSolver {
 public:
  virtual ~BatchSolver() = default;

  /// `matrix` must have the pattern given at construction.
  virtual void set_values(const CsrView& matrix, bool jacobi) = 0;
  /// Queues the solves. Touches only its own members' rows of x and their entries of `results`.
  virtual void solve(Method method, const KrylovSettings& settings, const Scalar* b, Scalar* x,
                     MemberResult* results) = 0;
  virtual std::size_t device_bytes() const = 0;

  /// The members that it has taken on; the others are too large for it.
  const std::vector<Index>& taken() const { return taken_; }

 protected:
  std::vector<Index> taken_;
};

/// `members` must outlive the solver.
std::unique_ptr<BatchSolver> make_batch_solver(Cpu, Device& device, const Members& members, const CsrView& matrix);
std::unique_ptr<BatchSolver> make_batch_solver(Gpu, Device& device, const Members& members, const CsrView& matrix);

}  // namespace sheaf

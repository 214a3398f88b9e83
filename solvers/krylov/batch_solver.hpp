// Solves small members that lie on one rank, each from start to finish where it sits: in cache or in registers.
#pragma once

#include "solvers/krylov/packed_factors.hpp"

namespace sheaf {

class BatchSolver {
 public:
  virtual ~BatchSolver() = default;

  /// Takes a CsrView, or a batch's values, as PackedValues::assign(), and makes the preconditioners.
  void set_values(const auto& values) {
    values_.assign(values, scheme_.preconditioner == Preconditioner::jacobi);
    factors_.refresh(values_);
  }
  const PackedValues& values() const { return values_; }
  /// Queues the solves. Touches only its own members' rows of x and their results.
  virtual void solve(const SolveTask& task) = 0;
  /// Takes the results of a solve, and the range of their iterations. Members that were slow probably will be again, so
  /// now and then it orders them anew. That changes no result.
  void learn_from(const MemberResult* results, int fewest, int most) {
    constexpr int solves_between_sorts = 8;
    if (most > uneven_ratio() * (fewest + 1) && uneven_solves_++ % solves_between_sorts == 0) sort_by_work(results);
  }
  virtual std::size_t device_bytes() const = 0;

  /// The members that it has taken on; the others are too large for it.
  const std::vector<Index>& taken() const { return taken_; }

 protected:
  BatchSolver(Device& device, const Scheme& scheme, const Members& members, std::vector<PatternGroup> groups)
      : scheme_(scheme), groups_(std::move(groups)), values_(device, members), factors_(device, scheme) {}

  /// The ratio of iterations from which an order repays its cost.
  virtual int uneven_ratio() const = 0;
  virtual void sort_by_work(const MemberResult* results) = 0;

  /// Returns where its values and factors will be. Call allocate() after the last.
  krylov::FactorRun place(Placement placement, krylov::SweepShape sweeps) {
    const krylov::FactorRun run = factors_.add(placement, values_.size(), sweeps);
    values_.add(std::move(placement));
    return run;
  }
  void allocate() {
    values_.allocate();
    factors_.allocate();
  }

  Scheme scheme_;
  std::vector<PatternGroup> groups_;
  PackedValues values_;
  PackedFactors factors_;
  std::vector<Index> taken_;
  Offset uneven_solves_ = 0;
};

/// Groups the members that have at most so many rows. It may leave out those with more entries, too.
using FindPatterns = std::function<std::vector<PatternGroup>(Index max_rows, Index max_entries)>;

/// `members` must outlive the solver.
std::unique_ptr<BatchSolver> make_batch_solver(Cpu, Device& device, const Scheme& scheme, const Members& members,
                                               const FindPatterns& find);
std::unique_ptr<BatchSolver> make_batch_solver(Gpu, Device& device, const Scheme& scheme, const Members& members,
                                               const FindPatterns& find);

}  // namespace sheaf

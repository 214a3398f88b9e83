// Solves again, by pivoted LU, the members on which a Krylov method broke down or stalled. The factors precondition a
// few iterations of GMRES, so the answer is refined, and is judged on its true residual as any other.
#pragma once

#include <optional>

#include "solvers/krylov/member_rows.hpp"
#include "solvers/krylov/supervision.hpp"

namespace sheaf {

/// Whether the member was stopped before the iteration limit, so that LU might take it over.
inline bool was_cut_short(const MemberResult& result, const KrylovSettings& settings) {
  return result.outcome == Outcome::iteration_limit && result.iterations < settings.max_iterations;
}

/// Serves one pattern. Factors are kept until the values or the set of failed members change.
class Fallback {
 public:
  /// `members` must outlive it. Larger ones than `max_rows` are left alone.
  Fallback(Device& device, Communicator ranks, bool gpu_aware_mpi, const Members& members, Index max_rows);
  ~Fallback();

  /// As MemberRows::set_values().
  void set_values(const auto&... source) {
    forget_factors();
    rows_.set_values(source...);
  }
  Index max_rows() const { return rows_.max_rows(); }

  /// Follows the solve of `task`, and changes x and the result of each member that LU solves. The others keep theirs.
  /// Returns, for each result that LU has replaced, the method's outcome, which is Outcome::stagnated if it was cut
  /// short. It starts from `guesses`, whose columns are as far apart as they are long, or else from
  /// zero. Collective.
  std::vector<std::optional<Outcome>> solve(const SolveTask& task, const Scalar* guesses, Supervision& supervision);
  std::size_t device_bytes() const;

 private:
  class Lot;
  struct Rescue;
  /// Failed members, either all on this rank alone or all across ranks, and those of their lots that are kept.
  struct Factored {
    std::vector<Index> members;
    std::vector<std::unique_ptr<Lot>> lots;
  };

  void forget_factors();
  void solve(const Communicator& ranks, std::span<const Index> failed, Factored& factored, Rescue& rescue);
  /// Null if the members are too large for a direct solve, or for the memory left.
  std::unique_ptr<Lot> make_lot(const Communicator& ranks, std::span<const Index> chosen) const;

  Device& device_;
  Communicator ranks_;
  bool gpu_aware_mpi_;
  const Members& members_;
  MemberRows rows_;
  Factored own_;
  Factored spanning_;
};

}  // namespace sheaf

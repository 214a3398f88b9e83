#include "solvers/krylov/progress_review.hpp"

#include <algorithm>

namespace sheaf::krylov {
namespace {

void carry_out(const MemberNews& news, Progress<Scalar>& state) {
  const bool converged = news.verdict == Verdict::converged;
  if (!news.progress.is_verified) {
    if (converged) return state.stop(true, Outcome::stagnated);
    state.phase = verifying;
  } else {
    if (state.has(Outcome::not_finite) || is_converged(static_cast<Outcome>(state.outcome))) return;
    state.phase = done;
  }
  state.set_outcome(true, converged ? Outcome::converged_relative : Outcome::diverged);
}

}  // namespace

bool ProgressReview::review(Moment moment, std::span<Progress<Scalar>> states) {
  const bool is_verified = moment != Moment::iterated;
  std::vector<MemberNews> news;
  std::vector<std::size_t> whose;
  for (std::size_t m = 0; m < states.size(); ++m) {
    const Progress<Scalar>& state = states[m];
    if (moment == Moment::begun) right_hand_sides_[m] = residual_norm(state);
    const bool has_news =
        is_verified ? last_[m].phase != done && state.phase != verifying : state.iterations != last_[m].iterations;
    if (!has_news) continue;
    news.push_back({members_[m].result, {state.iterations, residual_norm(state), right_hand_sides_[m], is_verified}});
    whose.push_back(m);
  }
  supervisor_(news);
  bool changed = false;
  for (std::size_t k = 0; k < news.size(); ++k) {
    if (news[k].verdict == Verdict::proceed) continue;
    carry_out(news[k], states[whose[k]]);
    changed = true;
  }
  std::ranges::copy(states, last_.begin());
  return changed;
}

}  // namespace sheaf::krylov

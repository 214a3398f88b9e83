#include "benchmarks/dense/trial.hpp"

#include <algorithm>
#include <chrono>

namespace sheaf::bench {
namespace {

double now() { return std::chrono::duration<double>(std::chrono::steady_clock::now().time_since_epoch()).count(); }

}  // namespace

Trial::Trial(std::span<const Problem> problems, Call call) : problems_(problems), call_(std::move(call)) {
  const WorkTraits& traits = problems[0].task.traits();
  restores_ = call_.in_place && (traits.solves || traits.factoring == Factoring::timed);
  reset();
}

void Trial::reset() const {
  for (const Problem& problem : problems_) problem.reset();
  if (problems_[0].task.traits().factoring == Factoring::beforehand) call_.prepare();
}

double Trial::sample(int calls) const {
  for (const Problem& problem : problems_) {
    if (restores_) problem.restore();
  }
  Device& device = problems_[0].device;
  device.fence();
  const double start = now();
  for (int call = 0; call < calls; ++call) call_.run();
  device.fence();
  return (now() - start) / calls;
}

double Trial::seconds(double budget, double hopeless) const {
  constexpr double sample_seconds = 0.0005;
  constexpr double slow_seconds = 0.05;
  constexpr std::size_t most_samples = 1001;
  const double warm_up = sample(1);
  // A first call may also load its kernel.
  if (warm_up > hopeless + slow_seconds) return warm_up;
  const double end = now() + budget;
  std::vector<double> samples{sample(1)};
  if (samples[0] > std::min(slow_seconds, hopeless)) return std::min(samples[0], warm_up);
  const int calls = restores_ ? 1 : static_cast<int>(std::clamp(sample_seconds / samples[0], 1.0, 1000.0));
  while (samples.size() < 3 || (now() < end && samples.size() < most_samples)) samples.push_back(sample(calls));
  std::ranges::sort(samples);
  return samples[(samples.size() - 1) / 2];
}

double Trial::error_ratio() const {
  double worst = 0;
  for (const Problem& problem : problems_) worst = std::max(worst, bench::error_ratio(problem, call_.first_pivot));
  return worst;
}

}  // namespace sheaf::bench

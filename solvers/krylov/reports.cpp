#include "solvers/krylov/reports.hpp"

#include <algorithm>
#include <bit>
#include <limits>
#include <numeric>
#include <tuple>

#include "mpi/fold.hpp"

namespace sheaf {
namespace {

Words as_words(std::span<const NamedMember> own) {
  Words flat;
  for (const NamedMember& named : own) {
    flat.insert(flat.end(), {named.first_row, named.rows, std::bit_cast<Offset>(named.residual_norm), named.iterations,
                             Offset(named.outcome), named.fell_back_from ? Offset(*named.fell_back_from) : -1,
                             named.index, named.column});
  }
  return flat;
}

std::vector<NamedMember> from_words(const Words& flat) {
  constexpr int words = 8;
  std::vector<NamedMember> all;
  for (auto at = flat.begin(); at != flat.end(); at += words) {
    MemberReport report{{at[0], at[1]}, {std::bit_cast<Scalar>(at[2]), int(at[3]), Outcome(at[4])}};
    if (at[5] >= 0) report.fell_back_from = Outcome(at[5]);
    all.push_back({report, at[6], int(at[7])});
  }
  return all;
}

/// The `count` members of all ranks that have the lowest `badness`, in that order; ties go by row and then by column.
template <class Badness>
std::vector<NamedMember> name_lowest(const Communicator& ranks, std::span<const MemberReport> reports, int columns,
                                     int count, const Badness& badness) {
  const auto keep_lowest = [&](auto& list, const auto& key) {
    const auto end = list.begin() + std::clamp<Offset>(count, 0, std::ssize(list));
    std::ranges::partial_sort(list, end, {}, key);
    list.erase(end, list.end());
  };
  const Offset members = std::ssize(reports) / std::max(columns, 1);
  const Offset earlier = ranks.sum_before(members);
  std::vector<Offset> places(reports.size());
  std::iota(places.begin(), places.end(), 0);
  keep_lowest(places,
              [&](Offset place) { return std::tuple(badness(reports[place]), reports[place].first_row, place); });
  std::vector<NamedMember> named;
  for (const Offset place : places) named.push_back({reports[place], earlier + place % members, int(place / members)});
  return from_words(fold(ranks, as_words(named), [&](Words lower, const Words& upper, const Pairing& /*pairing*/) {
    lower.insert(lower.end(), upper.begin(), upper.end());
    std::vector<NamedMember> both = from_words(lower);
    keep_lowest(both, [&](const NamedMember& one) { return std::tuple(badness(one), one.first_row, one.column); });
    return as_words(both);
  }));
}

}  // namespace

Census take_census(const Communicator& ranks, std::span<const MemberReport> reports, int columns, int worst) {
  Census census;
  std::array<Offset, 2> sums{};
  auto& [iterations, fell_back] = sums;
  std::array<Offset, 2> most{0, -std::numeric_limits<int>::max()};
  for (const MemberReport& report : reports) {
    ++census.by_outcome[static_cast<int>(report.outcome)];
    iterations += report.iterations;
    fell_back += report.fell_back_from.has_value();
    most = {std::max<Offset>(most[0], report.iterations), std::max<Offset>(most[1], -report.iterations)};
  }
  ranks.sum(census.by_outcome);
  ranks.sum(sums);
  ranks.maximum(most);
  const Offset count = std::accumulate(census.by_outcome.begin(), census.by_outcome.end(), Offset{0});
  if (count == 0) return census;
  census.fell_back = fell_back;
  census.most_iterations = static_cast<int>(most[0]);
  census.fewest_iterations = static_cast<int>(-most[1]);
  census.mean_iterations = double(iterations) / double(count);
  census.worst = name_lowest(ranks, reports, columns, worst, [](const MemberReport& report) {
    return std::tuple(is_converged(report.outcome), !report.fell_back_from, -report.iterations);
  });
  return census;
}

void count_failures(const Communicator& ranks, std::span<const MemberReport> reports, int columns,
                    SolveSummary& summary) {
  const auto converged = [](const MemberReport& report) { return is_converged(report.outcome); };
  std::array<Offset, 2> counts{
      std::ssize(reports) - std::ranges::count_if(reports, converged),
      std::ranges::count_if(reports, [](const MemberReport& report) { return report.fell_back_from.has_value(); })};
  ranks.sum(counts);
  summary.failed_members = counts[0];
  summary.fell_back = counts[1];
  if (summary.failed_members == 0) return;
  const NamedMember first = name_lowest(ranks, reports, columns, 1, converged).front();
  summary.outcome = first.outcome;
  summary.first_failed = {first.first_row, first.rows};
  summary.first_failed_index = first.index;
  summary.first_failed_column = first.column;
}

}  // namespace sheaf

#include "mpi/members.hpp"

#include <algorithm>
#include <array>
#include <limits>
#include <numeric>

#include "kernels/backend/error.hpp"
#include "kernels/graph/components.hpp"
#include "mpi/components.hpp"
#include "mpi/halo_pattern.hpp"
#include "mpi/spanning_sums.hpp"

namespace sheaf {
namespace {

Index component_at(const Components& components, Offset lowest_row) {
  const auto starts = std::span(components.starts).first(components.count());
  return static_cast<Index>(
      std::ranges::lower_bound(starts, lowest_row, {}, [&](Index start) { return components.rows[start]; }) -
      starts.begin());
}

/// This rank's components that are coupled with another rank's, named by their lowest global rows.
std::vector<JoinedPart> join_components(const Communicator& ranks, const RowBlockView& block, HaloPattern& halo,
                                        const Components& components) {
  const bool is_linked = halo.ghost_count() > 0 || !halo.exports().empty();
  const std::vector<Index> lowest = is_linked ? components.lowest_rows() : std::vector<Index>{};
  const std::vector<Offset> of_ghosts =
      halo.labels_of_ghosts([&](Index row) { return halo.first_owned() + lowest[row]; });

  std::vector<Link> links;
  for (Index row = 0; is_linked && row < block.remote.rows; ++row) {
    for (const Index ghost : block.remote.columns_of(row)) {
      const Link link{halo.first_owned() + lowest[row], of_ghosts[ghost]};
      if (links.empty() || links.back() != link) links.push_back(link);
    }
  }
  return join_parts(ranks, block.owned.rows, std::move(links), [&](Offset part) {
    return std::ssize(components.rows_of(component_at(components, part - halo.first_owned())));
  });
}

/// The members that these parts belong to, in order; or, if there is only one on all ranks, that one.
std::vector<Member> list_spanning(const Communicator& ranks, std::span<const JoinedPart> parts, bool& are_several) {
  std::vector<Member> list;
  for (const JoinedPart& part : parts) list.push_back({part.lowest, part.weight});
  std::ranges::sort(list, {}, &Member::first_row);
  list.erase(std::ranges::unique(list, {}, &Member::first_row).begin(), list.end());
  constexpr Offset none = std::numeric_limits<Offset>::min();
  std::array most{none, none, none};
  if (!list.empty()) most = {-list.front().first_row, list.back().first_row, list.back().rows};
  ranks.maximum(most);
  are_several = most[0] != none && -most[0] != most[1];
  if (most[0] != none && !are_several) list = {{most[1], most[2]}};
  return list;
}

/// Lists the rows of the members, whose spanning ones `member_of` gives for some components; the others have -1.
void list_rows(Components components, std::vector<Index> member_of, Members& members) {
  if (members.spanning == 0) {
    members.starts = std::move(components.starts);
    members.rows = std::move(components.rows);
    members.models = std::move(components.models);
    return;
  }
  members.starts.assign(members.spanning + 1, 0);
  members.models.assign(members.spanning, -1);
  for (Index component = 0; component < components.count(); ++component) {
    if (member_of[component] < 0) {
      const Index model = components.models[component] < 0 ? -1 : member_of[components.models[component]];
      members.models.push_back(model < members.spanning ? -1 : model);
      member_of[component] = static_cast<Index>(members.starts.size()) - 1;
      members.starts.push_back(0);
    }
    members.starts[member_of[component] + 1] += static_cast<Index>(components.rows_of(component).size());
  }
  std::partial_sum(members.starts.begin(), members.starts.end(), members.starts.begin());
  members.rows.resize(components.rows.size());
  std::vector<Index> next = members.starts;
  for (Index component = 0; component < components.count(); ++component) {
    for (const Index row : components.rows_of(component)) members.rows[next[member_of[component]]++] = row;
  }
  // A member may be several components here, joined through other ranks.
  for (Index member = 0; member < members.spanning; ++member) {
    const auto rows = std::span(members.rows).subspan(members.starts[member], members.rows_of(member).size());
    if (!std::ranges::is_sorted(rows)) std::ranges::stable_sort(rows);
  }
}

}  // namespace

Offset Members::all_spanning() const { return sums ? sums->count() : spanning; }

void Members::sum_spanning(const Communicator& ranks, std::span<Scalar> values) const {
  if (all_spanning() == 0) return;
  ranks.agree();
  sums ? sums->add(values, 1) : ranks.sum(values);
}

Members consecutive_members(std::span<const Index> sizes, Offset first_row) {
  Members members;
  members.first_row = first_row;
  for (const Index size : sizes) {
    if (size == 0) continue;
    members.list.push_back({first_row + members.starts.back(), size});
    members.starts.push_back(members.starts.back() + size);
  }
  members.rows.resize(members.starts.back());
  std::iota(members.rows.begin(), members.rows.end(), 0);
  return members;
}

Members find_members(const Communicator& ranks, const RowBlockView& block) {
  Members members;
  ranks.together([&] {
    HaloPattern halo(ranks, block.owned.rows, block.ghosts);
    Components components = connected_components(block.owned);
    const std::vector<JoinedPart> parts = join_components(ranks, block, halo, components);
    bool are_several = false;
    members.first_row = halo.first_owned();
    members.list = list_spanning(ranks, parts, are_several);
    members.spanning = members.count();

    std::vector<Index> member_of(members.spanning == 0 ? 0 : components.count(), -1);
    for (const JoinedPart& part : parts) {
      member_of[component_at(components, part.part - members.first_row)] = static_cast<Index>(
          std::ranges::lower_bound(members.list, part.lowest, {}, &Member::first_row) - members.list.begin());
    }
    list_rows(std::move(components), std::move(member_of), members);
    members.list.resize(members.starts.size() - 1);
    for (Index member = members.spanning; member < members.count(); ++member) {
      const auto own = members.rows_of(member);
      members.list[member] = {members.first_row + own.front(), std::ssize(own)};
    }
    if (are_several) members.sums = std::make_shared<SpanningSums>(ranks, members);
  });
  return members;
}

}  // namespace sheaf

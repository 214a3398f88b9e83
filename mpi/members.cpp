#include "mpi/members.hpp"

#include <algorithm>
#include <array>
#include <numeric>

#include "kernels/backend/error.hpp"
#include "kernels/graph/components.hpp"
#include "kernels/graph/sorted.hpp"
#include "mpi/halo_pattern.hpp"

namespace sheaf {
namespace {

/// Every rank's couplings between one of its components and another rank's, as pairs of their lowest global rows.
std::vector<Offset> gather_links(const Communicator& ranks, const RowBlockView& block, HaloPattern& halo,
                                 const Components& components) {
  const bool is_linked = halo.ghost_count() > 0 || !halo.exports().empty();
  const std::vector<Index> lowest = is_linked ? components.lowest_rows() : std::vector<Index>{};
  const std::vector<Offset> of_ghosts =
      halo.labels_of_ghosts([&](Index row) { return halo.first_owned() + lowest[row]; });

  std::vector<std::array<Offset, 2>> links;
  for (Index row = 0; is_linked && row < block.remote.rows; ++row) {
    for (const Index ghost : block.remote.columns_of(row)) {
      const std::array<Offset, 2> link{halo.first_owned() + lowest[row], of_ghosts[ghost]};
      if (links.empty() || links.back() != link) links.push_back(link);
    }
  }
  sort_unique(links);
  std::vector<Offset> flat;
  for (const auto& link : links) flat.insert(flat.end(), link.begin(), link.end());
  return ranks.gather(flat);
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

// Each rank finds the components of its own rows. The graph of links between those is small, so every rank joins
// all of it, which takes one round of messages however far a member winds.
Members find_members(const Communicator& ranks, const RowBlockView& block) {
  const Index rows = block.owned.rows;
  HaloPattern halo(ranks, rows, block.ghosts);
  Components components = connected_components(block.owned);
  const std::vector<Offset> links = gather_links(ranks, block, halo, components);

  std::vector<Offset> parts = links;
  sort_unique(parts);
  const auto part_of = [&](Offset row) {
    return static_cast<Index>(std::ranges::lower_bound(parts, row) - parts.begin());
  };
  DisjointSets sets(static_cast<Index>(parts.size()));
  for (std::size_t k = 0; k < links.size(); k += 2) sets.join(part_of(links[k]), part_of(links[k + 1]));

  Members members;
  members.first_row = halo.first_owned();
  std::vector<Index> member_of_component(parts.empty() ? 0 : components.count(), -1);
  std::vector<Index> member_of_part(parts.size());
  for (Index part = 0, component = 0; part < std::ssize(parts); ++part) {
    const Index first = sets.lowest(part);
    member_of_part[part] = first == part ? members.spanning++ : member_of_part[first];
    if (first == part) members.list.push_back({parts[part], 0});
    const Offset row = parts[part] - members.first_row;
    if (row < 0 || row >= rows) continue;
    while (components.rows_of(component).front() != row) ++component;
    member_of_component[component] = member_of_part[part];
  }
  list_rows(std::move(components), std::move(member_of_component), members);

  std::vector<Offset> sizes(members.spanning);
  for (Index member = 0; member < members.spanning; ++member) sizes[member] = std::ssize(members.rows_of(member));
  ranks.sum(sizes);
  members.list.resize(members.starts.size() - 1);
  for (Index member = 0; member < members.count(); ++member) {
    const auto own = members.rows_of(member);
    if (member < members.spanning) {
      members.list[member].rows = sizes[member];
    } else {
      members.list[member] = {members.first_row + own.front(), std::ssize(own)};
    }
  }
  return members;
}

}  // namespace sheaf

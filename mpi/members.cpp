#include "mpi/members.hpp"

#include <algorithm>
#include <array>
#include <numeric>

#include "kernels/backend/error.hpp"
#include "kernels/graph/components.hpp"
#include "mpi/halo_pattern.hpp"

namespace sheaf {
namespace {

template <class T>
void sort_unique(std::vector<T>& values) {
  std::ranges::sort(values);
  values.erase(std::unique(values.begin(), values.end()), values.end());
}

/// Every rank's couplings between one of its components and another rank's, as pairs of their lowest global rows.
std::vector<Offset> gather_links(const Communicator& ranks, const RowBlockView& block, HaloPattern& halo,
                                 const std::vector<Index>& lowest) {
  const std::vector<Offset> of_ghosts =
      halo.labels_of_ghosts([&](Index row) { return halo.first_owned() + lowest[row]; });

  std::vector<std::array<Offset, 2>> links;
  for (Index row = 0; row < block.remote.rows; ++row) {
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
  const std::vector<Index> lowest = connected_components(block.owned);
  const std::vector<Offset> links = gather_links(ranks, block, halo, lowest);

  std::vector<Offset> parts = links;
  sort_unique(parts);
  const auto part_of = [&](Offset row) {
    return static_cast<Index>(std::ranges::lower_bound(parts, row) - parts.begin());
  };
  DisjointSets sets(static_cast<Index>(parts.size()));
  for (std::size_t k = 0; k < links.size(); k += 2) sets.join(part_of(links[k]), part_of(links[k + 1]));

  Members members;
  members.first_row = halo.first_owned();
  std::vector<Index> member_of_row(rows, -1);
  std::vector<Index> member_of_part(parts.size());
  for (Index part = 0; part < std::ssize(parts); ++part) {
    const Index first = sets.lowest(part);
    member_of_part[part] = first == part ? members.spanning++ : member_of_part[first];
    if (first == part) members.list.push_back({parts[part], 0});
    const Offset row = parts[part] - members.first_row;
    if (row >= 0 && row < rows) member_of_row[row] = member_of_part[part];
  }
  for (Index row = 0; row < rows; ++row) {
    if (lowest[row] == row && member_of_row[row] < 0) {
      member_of_row[row] = members.count();
      members.list.push_back({members.first_row + row, 0});
    }
    member_of_row[row] = member_of_row[lowest[row]];
    ++members.list[member_of_row[row]].rows;
  }

  for (const Member& member : members.list) members.starts.push_back(members.starts.back() + Index(member.rows));
  members.rows.resize(rows);
  std::vector<Index> next = members.starts;
  for (Index row = 0; row < rows; ++row) members.rows[next[member_of_row[row]]++] = row;

  std::vector<Offset> sizes(members.spanning);
  for (Index member = 0; member < members.spanning; ++member) sizes[member] = members.list[member].rows;
  ranks.sum(sizes);
  for (Index member = 0; member < members.spanning; ++member) members.list[member].rows = sizes[member];
  return members;
}

}  // namespace sheaf

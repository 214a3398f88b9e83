#include "solvers/krylov/lone_member.hpp"

#include "kernels/backend/dispatch.hpp"
#include "kernels/graph/colouring_kernels.hpp"
#include "kernels/graph/components.hpp"
#include "mpi/exchange.hpp"

namespace sheaf {

bool is_lone_member(Device& device, const Communicator& ranks, const DeviceRowBlockView& block) {
  const Ownership rows(ranks, block.owned.rows);
  bool is_whole = true;
  ranks.together([&] {
    if (block.owned.rows == 0) return;
    is_whole = on_backend(device, [&](auto tag) { return is_connected(tag, device, block.owned); });
  });
  if (ranks.any(!is_whole)) return false;

  std::vector<Offset> links;
  for (const Offset ghost : block.ghosts) {
    // Whoever takes the matrix says what is wrong with a ghost that is out of range.
    const int owner = std::clamp(rows.owner(ghost), 0, ranks.size() - 1);
    if (links.empty() || links.back() != owner) links.insert(links.end(), {ranks.rank(), owner});
  }
  links = ranks.gather(links);
  DisjointSets sets(ranks.size());
  for (std::size_t k = 0; k < links.size(); k += 2) sets.join(Index(links[k]), Index(links[k + 1]));
  int members = 0;
  for (int rank = 0; rank < ranks.size(); ++rank) {
    members += rows.first(rank + 1) > rows.first(rank) && sets.lowest(rank) == rank ? 1 : 0;
  }
  return members == 1;
}

}  // namespace sheaf

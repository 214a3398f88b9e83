#include "solvers/krylov/lone_member.hpp"

#include "kernels/backend/dispatch.hpp"
#include "kernels/graph/colouring_kernels.hpp"
#include "mpi/components.hpp"
#include "mpi/exchange.hpp"

namespace sheaf {

bool is_lone_member(Device& device, const Communicator& ranks, const DeviceRowBlockView& block) {
  bool is_whole = true;
  ranks.together([&] {
    if (block.owned.rows == 0) return;
    is_whole = on_backend(device, [&](auto tag) { return is_connected(tag, device, block.owned); });
  });
  if (ranks.any(!is_whole)) return false;

  const Ownership rows(ranks, block.owned.rows, block.ghosts);
  std::vector<Link> links;
  for (const Offset ghost : block.ghosts) {
    // Whoever takes the matrix says what is wrong with a ghost that is out of range.
    if (ghost < 0 || ghost >= rows.total() || rows.own().holds(ghost)) continue;
    if (links.empty() || links.back().to != rows.owner(ghost)) links.push_back({ranks.rank(), rows.owner(ghost)});
  }
  const std::vector<JoinedPart> joined = join_parts(ranks, 1, std::move(links), [](Offset /*rank*/) { return 0; });
  Offset members = block.owned.rows > 0 && (joined.empty() || joined[0].lowest == ranks.rank()) ? 1 : 0;
  ranks.sum({&members, 1});
  return members == 1;
}

}  // namespace sheaf

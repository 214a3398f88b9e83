#include "solvers/krylov/job_order.hpp"

#include "kernels/backend/loops.hpp"

namespace sheaf {

// Each window of members is sorted by counting, and the windows then take turns to give their slowest.
void order_jobs(Device& device, const TeamMember* members, Index count, int together, const MemberResult* results,
                Index* iterations, Index* order) {
  constexpr Index window = 256;
  const Index windows = count / window;
  const Index rest = count % window;
  gpu::for_each(
      device, "sheaf::batch::iterations", count,
      SHEAF_LAMBDA(Offset k) { iterations[k] = results[members[k].member].iterations; });
  gpu::for_each(
      device, "sheaf::batch::order", count, SHEAF_LAMBDA(Offset item) {
        const auto k = static_cast<Index>(item);
        const Index first = k - k % window;
        const Index size = k < windows * window ? window : rest;
        const Index own = iterations[k];
        Index slower = 0;
        for (Index other = first; other < first + size; ++other) slower += iterations[other] + (other < k) > own;
        // The last, short window has a share in as many turns as it can fill; what is left of it comes at the end.
        const Index turn = slower / together;
        const Index full_turns = rest / together;
        const Index before = turn * windows + (turn < full_turns ? turn : full_turns) + k / window;
        order[size == rest && turn == full_turns ? first + slower : before * together + slower % together] = k;
      });
}

}  // namespace sheaf

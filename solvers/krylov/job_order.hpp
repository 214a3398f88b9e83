// Orders a launch's members by the iterations of their last solve. The slowest then start first, so that the device
// does not end by waiting for a few; and those that take steps together are alike, so that few lanes idle.
#pragma once

#include "solvers/krylov/team_launch.hpp"

namespace sheaf {

/// Queues the writing of `order`, a permutation of `count` members, of which `together` neighbours should be alike.
/// `iterations` is room for as many numbers.
void order_jobs(Device& device, const TeamMember* members, Index count, int together, const MemberResult* results,
                Index* iterations, Index* order);

}  // namespace sheaf

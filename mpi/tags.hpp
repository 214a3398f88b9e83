// The tags of all messages on a Communicator. Each kind has its own, since several may be under way at once.
#pragma once

namespace sheaf::tags {

inline constexpr int halo = 0;
inline constexpr int message_length = 1;
inline constexpr int message_content = 2;
inline constexpr int range = 3;
inline constexpr int spanning_sums = 4;

}  // namespace sheaf::tags

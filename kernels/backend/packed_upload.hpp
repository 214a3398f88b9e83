// Fills a device array with values that the host rearranges, without a second whole copy on either side.
#pragma once

#include <algorithm>

#include "kernels/backend/array.hpp"
#include "kernels/backend/host_threads.hpp"

namespace sheaf {

/// Item i of `count` covers target[start(i)] to target[start(i + 1)]. Calls pack(i, memory) to write each item into
/// zeroed host memory, on several threads. The copy has finished on return.
template <class Start, class PackItem>
void upload_packed(Device& device, const char* label, Scalar* target, Offset count, Start start, PackItem pack) {
  if (count == 0) return;
  const Offset total = start(count) - start(0);
  const auto pack_items = [&](Offset first, Offset last, Scalar* memory) {
    constexpr Offset scalars_per_task = 32768;
    const Offset grain = std::max<Offset>(1, scalars_per_task * count / std::max<Offset>(1, total));
    for_each_range(label, last - first, grain, [&](Offset begin, Offset end) {
      for (Offset i = first + begin; i < first + end; ++i) {
        Scalar* item = memory + (start(i) - start(first));
        std::fill_n(item, start(i + 1) - start(i), Scalar{0});
        pack(i, item);
      }
    });
  };
  if (!device.is_gpu()) return pack_items(0, count, target + start(0));

  // One half of the staging area is packed, in cache, while the other is copied.
  Offset half = std::min<Offset>(total, (Offset{1} << 17) * host_thread_count());
  for (Offset i = 0; i < count; ++i) half = std::max<Offset>(half, start(i + 1) - start(i));
  Scalar* staging = static_cast<Scalar*>(device.staging(2 * half * sizeof(Scalar)));
  for (Offset first = 0, last = 0, turn = 0; first < count; first = last, turn ^= 1) {
    while (last < count && start(last + 1) - start(first) <= half) ++last;
    pack_items(first, last, staging + turn * half);
    device.fence();
    device.copy(target + start(first), staging + turn * half, (start(last) - start(first)) * sizeof(Scalar));
  }
  device.fence();
}

}  // namespace sheaf

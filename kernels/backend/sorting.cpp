// CUB's algorithms on a GPU, and the standard library's in host memory, which the emulator's is too.
#include "kernels/backend/sorting.hpp"

#include <algorithm>
#include <bit>
#include <numeric>

#include "kernels/backend/error.hpp"
#include "kernels/backend/loops.hpp"

#if defined(SHEAF_GPU_CUDA) || defined(SHEAF_GPU_KOKKOS)
#include <cub/device/device_radix_sort.cuh>
#include <cub/device/device_reduce.cuh>
#include <cub/device/device_scan.cuh>

namespace sheaf {
namespace {

/// Calls algorithm(workspace, bytes, stream) once to learn the bytes, and once to run.
template <class Algorithm>
void run_cub(Device& device, const Algorithm& algorithm) {
  const cudaStream_t stream = gpu::cuda_stream(device);
  std::size_t bytes = 0;
  gpu::check_cuda(algorithm(nullptr, bytes, stream), "sorting");
  const Array<char> workspace(device, "sheaf::sorting::workspace", bytes + 1);
  gpu::check_cuda(algorithm(workspace.data(), bytes, stream), "sorting");
}

}  // namespace

Index count_to_starts(Gpu /*tag*/, Device& device, Index* counts, Index count, const char* what) {
  const Array<Offset> total(device, "sheaf::sorting::total", 1);
  run_cub(device, [&](void* workspace, std::size_t& bytes, cudaStream_t stream) {
    return cub::DeviceReduce::Sum(workspace, bytes, counts, total.data(), count, stream);
  });
  run_cub(device, [&](void* workspace, std::size_t& bytes, cudaStream_t stream) {
    return cub::DeviceScan::ExclusiveSum(workspace, bytes, counts, counts, Offset{count} + 1, stream);
  });
  return narrow(total.to_host()[0], what);
}

Index largest_key(Gpu /*tag*/, Device& device, const Index* keys, Index count) {
  const Array<Index> largest(device, "sheaf::sorting::largest", 1);
  run_cub(device, [&](void* workspace, std::size_t& bytes, cudaStream_t stream) {
    return cub::DeviceReduce::Max(workspace, bytes, keys, largest.data(), count, stream);
  });
  return std::max(-1, largest.to_host()[0]);
}

KeyGroups group_by_key(Gpu /*tag*/, Device& device, const Index* keys, Index count, Index key_count) {
  KeyGroups groups{{device, "sheaf::sorting::items", std::size_t(count)},
                   {device, "sheaf::sorting::starts", std::size_t(key_count) + 1}};
  const Array<Index> both(device, "sheaf::sorting::keys", 2 * std::size_t(count));
  Index* const numbers = both.data();
  Index* const sorted = numbers + count;
  Index* const starts = groups.starts.data();
  gpu::for_each(
      device, "sheaf::sorting::number", count, SHEAF_LAMBDA(Offset i) { numbers[i] = Index(i); });
  run_cub(device, [&](void* workspace, std::size_t& bytes, cudaStream_t stream) {
    return cub::DeviceRadixSort::SortPairs(workspace, bytes, keys, sorted, numbers, groups.items.data(), count, 0,
                                           std::bit_width(unsigned(key_count - 1) | 1), stream);
  });
  gpu::for_each(
      device, "sheaf::sorting::starts", Offset{key_count} + 1,
      SHEAF_LAMBDA(Offset key) { starts[key] = count_below(sorted, count, Index(key)); });
  return groups;
}

}  // namespace sheaf
#else
namespace sheaf {

Index count_to_starts(Backend /*tag*/, Device& /*device*/, Index* counts, Index count, const char* what) {
  const Index total = narrow(std::accumulate(counts, counts + count, Offset{0}), what);
  std::exclusive_scan(counts, counts + count, counts, 0);
  return counts[count] = total;
}

Index largest_key(Backend /*tag*/, Device& /*device*/, const Index* keys, Index count) {
  return count == 0 ? -1 : *std::max_element(keys, keys + count);
}

KeyGroups group_by_key(Backend /*tag*/, Device& device, const Index* keys, Index count, Index key_count) {
  KeyGroups groups{{device, "sheaf::sorting::items", std::size_t(count)},
                   {device, "sheaf::sorting::starts", std::size_t(key_count) + 1}};
  Index* const starts = groups.starts.data();
  std::fill_n(starts, groups.starts.size(), 0);
  for (Index i = 0; i < count; ++i) ++starts[keys[i]];
  std::partial_sum(starts, starts + groups.starts.size(), starts);
  for (Index i = count - 1; i >= 0; --i) groups.items.data()[--starts[keys[i]]] = i;
  return groups;
}

}  // namespace sheaf
#endif

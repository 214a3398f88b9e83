#include "kernels/lines/line_factors.hpp"

#include "kernels/backend/dispatch.hpp"

namespace sheaf {

std::unique_ptr<LineFactors> make_line_factors(Device& device, int block_size, Segments segments, LineOrder order) {
  return on_backend(device,
                    [&](auto tag) { return make_line_factors(tag, device, block_size, std::move(segments), order); });
}

Index part_length(const Device& device, int block_size, std::span<const Index> lengths) {
  return on_backend(device, [&](auto tag) { return part_length(tag, device, block_size, lengths); });
}

}  // namespace sheaf

// Compiled for each back end.
#include "kernels/sparse/subset.hpp"

#include <cstring>

#include "kernels/backend/array_loops.hpp"
#include "kernels/backend/atomics.hpp"
#include "kernels/backend/sorting.hpp"

namespace sheaf {
namespace {

constexpr int word_bits = 32;
static_assert(std::endian::native == std::endian::little);

}  // namespace

Array<Flag> make_flags(Backend /*tag*/, Device& device, Index bound) {
  Array<Flag> flags(device, "sheaf::subset::flags", std::size_t(bound / word_bits + 1) * word_bits);
  backend::fill(device, "sheaf::subset::clear", Offset(flags.size() / 8),
                reinterpret_cast<std::uint64_t*>(flags.data()), 0);
  return flags;
}

Subset flagged(Backend /*tag*/, Device& device, const Array<Flag>& flags) {
  const std::size_t words = flags.size() / word_bits;
  Subset subset{0, {device, "sheaf::subset::bits", words}, {device, "sheaf::subset::counts", words + 1}};
  const Flag* const all = flags.data();
  std::uint32_t* const bits = subset.bits.data();
  Index* const counts = subset.counts.data();
  backend::for_each_task(
      device, "sheaf::subset::pack", Offset(words), SHEAF_LAMBDA(Offset i) {
        std::uint32_t word = 0;
        for (int first = 0; first < word_bits; first += 8) {
          std::uint64_t eight = 0;
          std::memcpy(&eight, __builtin_assume_aligned(all + i * word_bits + first, 8), 8);
          // The product has each byte's lowest bit in its top byte.
          word |= static_cast<std::uint32_t>(eight * 0x0102040810204080 >> 56) << first;
        }
        bits[i] = word;
        counts[i] = bit_count(word);
      });
  subset.size = count_to_starts(Backend{}, device, counts, static_cast<Index>(words), "members");
  return subset;
}

Array<Index> members(Backend /*tag*/, Device& device, const Subset& subset) {
  Array<Index> list(device, "sheaf::subset::members", subset.size);
  Index* const items = list.data();
  const Subset::View view = subset.view();
  backend::for_each_task(
      device, "sheaf::subset::members", Offset(subset.bits.size()), SHEAF_LAMBDA(Offset i) {
        Index number = view.counts[i];
        for (std::uint32_t word = view.bits[i]; word != 0; word &= word - 1)
          items[number++] = static_cast<Index>(i * word_bits) + lowest_bit(word);
      });
  return list;
}

}  // namespace sheaf

// Where the keys of one row, which are columns or words of them, lie in an accumulator: directly, or by hashing.
#pragma once

#include <bit>

#include "kernels/product/cpu_workspace.hpp"

namespace sheaf::product {

/// What is known of the keys of every row.
struct KeyBounds {
  /// All are less than this.
  Index limit = 0;
  /// The greatest less the least, plus one.
  Index span = 0;
  Index count = 0;
};

/// What decides between a dense accumulator and a hashed one.
struct Thrift {
  /// Clearing a dense one with more places than this would outweigh the product. With 0, the smaller is taken.
  Offset most_dense_places = 0;
};

struct TableShape {
  Offset places = 0;
  bool is_hashed = false;
  /// Of a key's bits, those that give its place if it is not hashed.
  Index mask = -1;

  TableShape() = default;
  TableShape(const KeyBounds& keys, std::size_t place_bytes, Thrift thrift) {
    const auto power_above = [](Offset count) { return static_cast<Offset>(std::bit_ceil(std::uint64_t(count) | 8)); };
    // Keys that lie close together cannot collide in a window that wraps around.
    const Offset window = power_above(keys.span);
    const Offset dense = std::min<Offset>(window, keys.limit);
    const Offset hashed = power_above(Offset{keys.count} * 2);
    is_hashed =
        dense > thrift.most_dense_places && hashed * (place_bytes + sizeof(std::uint64_t)) < dense * place_bytes;
    places = is_hashed ? hashed : dense;
    if (window < keys.limit) mask = static_cast<Index>(window - 1);
  }
};

struct DensePlaces {
  Index mask;

  void start_row() {}
  std::size_t claim(Index key) const { return static_cast<std::uint32_t>(key & mask); }
  std::size_t find(Index key) const { return claim(key); }
};

/// Open addressing. A tag holds a key and the number of its row, so that nothing is cleared between rows.
class HashedPlaces {
 public:
  HashedPlaces(Carver& carver, Offset places)
      : tags_(carver.take_zeros<std::uint64_t>(places)),
        last_(places - 1),
        shift_(64 - std::countr_zero(std::uint64_t(places))) {}

  void start_row() {
    row_ += one_row;
    if (row_ != 0) return;
    std::fill_n(tags_, last_ + 1, 0);
    row_ = one_row;
  }
  std::size_t claim(Index key) const {
    const std::size_t place = find(key);
    tags_[place] = row_ + key;
    return place;
  }
  /// If the key has no place, one that no key has.
  std::size_t find(Index key) const {
    std::size_t place = key * 0x9e3779b97f4a7c15ULL >> shift_;
    while (tags_[place] != row_ + key && tags_[place] >= row_) place = (place + 1) & last_;
    return place;
  }

 private:
  static constexpr std::uint64_t one_row = std::uint64_t{1} << 31;
  std::uint64_t* tags_;
  std::size_t last_;
  int shift_;
  std::uint64_t row_ = one_row;
};

class Places {
 public:
  Places(Carver& carver, const TableShape& shape)
      : is_hashed_(shape.is_hashed), dense_{shape.mask}, hashed_(carver, shape.is_hashed ? shape.places : 0) {}

  bool is_hashed() const { return is_hashed_; }
  /// Calls function(places) with the kind in use.
  template <class Function>
  SHEAF_INLINE auto visit(const Function& function) {
    if (is_hashed_) return function(hashed_);
    DensePlaces dense = dense_;
    return function(dense);
  }

 private:
  bool is_hashed_;
  DensePlaces dense_;
  HashedPlaces hashed_;
};

}  // namespace sheaf::product

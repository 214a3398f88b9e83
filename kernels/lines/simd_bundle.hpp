// Packs of the scalar lines of a grid, which are swept together.
//
// Such a pack uses part of a cache line at each step across the grid, and its residual reads more streams than the
// prefetchers follow. So a bundle's residual is found in the order of the vectors, solved for in a buffer that stays in
// cache, and written back in the same order. Larger blocks, and solves without a residual, are quicker in place.
#pragma once

#include "kernels/lines/simd_pack.hpp"

namespace sheaf::simd_lines {

/// Full packs of scalar lines of one length, whose rows are evenly spaced, both along the lines and from each to the
/// next.
class Bundle {
 public:
  /// Takes the first few packs. If they are not of that kind, it stands for the first alone.
  Bundle(std::span<const LinePack> packs, int size);

  std::span<const LinePack> packs() const { return packs_; }
  /// Of the lines in the buffer, or 0 if it has none.
  Index length() const { return length_; }
  /// The aligned `work` that any kernel needs for any of its packs.
  Offset work_scalars() const;

  /// `places` is from buffer_places(), for at least length().
  void update(const LineUpdate& update, std::span<const Index> places, Scalar* work) const;
  void add_rows_as_visited(std::vector<Index>& rows) const;

 private:
  /// Whether neighbours in the vectors are on different lines.
  bool runs_across() const { return std::abs(line_step_) < std::abs(row_step_); }
  /// The rows of a pack in the buffer. The padding spreads packs over the sets of the cache.
  Offset pack_step() const { return Offset{length_} * pack_lanes + cache_line_scalars; }
  Offset buffer_scalars() const { return length_ > 0 ? std::ssize(packs_) * pack_step() : 0; }
  bool continues_with(const LinePack& pack, Offset first_line) const;
  /// Calls visit(row, its place in the buffer), and ask(row) for some that will soon be visited.
  template <class Ask, class Visit>
  void for_each_row(const Ask& ask, const Visit& visit) const;

  std::span<const LinePack> packs_;
  int size_;
  Index length_ = 0;
  Offset first_row_ = 0;
  Offset line_step_ = 0;
  Offset row_step_ = 0;
};

/// For each lane in turn, where the rows of a line of this length are in a pack's part of a buffer.
std::vector<Index> buffer_places(Index length);

}  // namespace sheaf::simd_lines

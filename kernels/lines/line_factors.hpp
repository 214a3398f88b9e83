// Factors of block-tridiagonal systems that lie on one rank and have two ends. Each back end has its own layout.
#pragma once

#include <memory>
#include <optional>
#include <span>
#include <vector>

#include "kernels/backend/device.hpp"
#include "kernels/lines/line_blocks.hpp"

namespace sheaf {

/// Lists of block rows. None is empty, and no row is in two.
struct Segments {
  std::vector<Index> rows;
  std::vector<Index> starts{0};
  /// Consecutive segments form groups, which are solved separately. A group may be empty.
  std::vector<Index> group_starts{0};

  Index count() const { return static_cast<Index>(starts.size()) - 1; }
  Index length(Index segment) const { return starts[segment + 1] - starts[segment]; }
  Index groups() const { return static_cast<Index>(group_starts.size()) - 1; }
  void end_segment() { starts.push_back(static_cast<Index>(rows.size())); }
  void end_group() { group_starts.push_back(count()); }
};

/// Why elimination stopped at a block row.
enum class BlockFault : unsigned char {
  none,
  /// What is left of its diagonal block is singular to working precision, or not finite.
  singular,
  /// The rows before it made its block grow beyond growth_limit(). It needs another order, or pivoting between blocks.
  unstable,
};

struct SegmentFault {
  Index segment;
  Index block_row;
  BlockFault fault;
};

enum class LineOrder {
  /// A back end may eliminate from both ends at once.
  fastest,
  /// From the first row to the last.
  listed,
};

/// How much larger than the given entries of its row a diagonal entry may become. The listed order is the last resort,
/// and may lose half the digits. The fastest gives way to it long before, since the growth may be of its own making.
constexpr Scalar growth_limit(LineOrder order) { return order == LineOrder::listed ? 0x1p26 : 0x1p10; }

class LineFactors {
 public:
  virtual ~LineFactors() = default;

  /// Factors every segment, and waits. Returns the first fault of each that has one, by segment. Such a segment's
  /// solutions are meaningless, and the others are unharmed. The source is not needed afterwards.
  virtual std::vector<SegmentFault> factor(const LineSource& source) = 0;
  /// Queues the update of a group's rows, and leaves the other rows of x alone.
  virtual void solve(Index group, const LineUpdate& update) = 0;
  /// Queues the four corner blocks of the inverse of each segment of a group. For its segment s, the column-major block
  /// in the first (0) or last (1) block row i and column j is block 4 s + 2 i + j of the device array.
  virtual void corners(Index group, Scalar* blocks) = 0;

  /// The block rows in about the order in which solves read them, which is the best order to store R in.
  virtual std::vector<Index> visiting_order() const = 0;
  virtual std::size_t factor_bytes() const = 0;
  virtual std::size_t device_bytes() const = 0;
};

std::unique_ptr<LineFactors> make_line_factors(Device& device, int block_size, Segments segments, LineOrder order);
std::unique_ptr<LineFactors> make_line_factors(Cpu, Device& device, int block_size, Segments segments, LineOrder order);
std::unique_ptr<LineFactors> make_line_factors(Gpu, Device& device, int block_size, Segments segments, LineOrder order);

/// For lines of these lengths that are solved together: the length of the parts to split them into so as to fill the
/// device, or 0 to leave them whole. Only lines of at least four parts gain.
Index part_length(const Device& device, int block_size, std::span<const Index> lengths);
Index part_length(Cpu, const Device& device, int block_size, std::span<const Index> lengths);
Index part_length(Gpu, const Device& device, int block_size, std::span<const Index> lengths);

}  // namespace sheaf

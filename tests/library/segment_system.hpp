// Block-tridiagonal systems for the tests of LineFactors.
#pragma once

#include <numeric>

#include "kernels/lines/line_factors.hpp"
#include "tests/library/support.hpp"

namespace sheaf::test::segment_systems {

using Lengths = std::vector<std::vector<Index>>;
using Block = dense::MatrixView<Scalar>;

inline constexpr Scalar not_a_number = std::numeric_limits<Scalar>::quiet_NaN();
inline constexpr std::array bands{Band::lower, Band::diagonal, Band::upper};
inline constexpr std::array orders{LineOrder::fastest, LineOrder::listed};

/// Well-conditioned segments, with the lengths given for each group. Two more block rows are on none, and every block
/// that must not be used holds NaN.
struct System {
  int size;
  Index block_rows = 2;
  Segments segments;
  std::array<Values, 3> blocks;

  /// `numbers` may give the segments' rows, as a permutation.
  System(int block_size, const Lengths& groups, bool shuffled = true, std::span<const Index> numbers = {})
      : size(block_size) {
    for (const std::vector<Index>& lengths : groups) block_rows += std::reduce(lengths.begin(), lengths.end());
    std::mt19937 random(size);
    std::vector<Index> rows(block_rows);
    std::iota(rows.begin(), rows.end(), 0);
    if (shuffled) std::ranges::shuffle(rows, random);
    std::ranges::copy(numbers, rows.begin());
    for (const std::vector<Index>& lengths : groups) {
      for (const Index length : lengths) {
        for (Index k = 0; k < length; ++k) segments.rows.push_back(rows[segments.rows.size()]);
        segments.end_segment();
      }
      segments.end_group();
    }
    blocks.fill(Values(std::size_t(block_rows) * size * size, not_a_number));
    std::uniform_real_distribution<Scalar> entry(-1, 1);
    each_entry([&](Index, Index, Scalar& value) { value = entry(random); });
    // Two blocks in three have their large entries off the diagonal, and a zero on it, so they need pivoting.
    std::vector<int> large(size);
    for (const Index row : segments.rows) {
      std::iota(large.begin(), large.end(), 0);
      if (row % 3 != 0) std::ranges::shuffle(large, random);
      const Block diagonal = block(Band::diagonal, row);
      diagonal(0, 0) = 0;
      for (int i = 0; i < size; ++i) diagonal(i, large[i]) += size + 3;
    }
  }

  Index unknowns() const { return block_rows * size; }
  Index row(Index segment, Index k) const { return segments.rows[segments.starts[segment] + k]; }
  Block block(Band band, Index row) {
    return {&blocks[static_cast<int>(band)][std::size_t(row) * size * size], size, size};
  }

  /// Calls body(band, k, the k of its columns) for the blocks of a segment's rows k.
  void each_block(Index segment, const std::function<void(Band, Index, Index)>& body) const {
    for (Index k = 0; k < segments.length(segment); ++k) {
      for (const Band band : bands) {
        const Index other = k + static_cast<int>(band) - 1;
        if (other >= 0 && other < segments.length(segment)) body(band, k, other);
      }
    }
  }

  /// Calls body(row, column, value).
  void each_entry(const std::function<void(Index, Index, Scalar&)>& body) {
    for (Index segment = 0; segment < segments.count(); ++segment) {
      each_block(segment, [&](Band band, Index k, Index other) {
        const Block values = block(band, row(segment, k));
        for (int i = 0; i < size; ++i) {
          for (int j = 0; j < size; ++j) body(row(segment, k) * size + i, row(segment, other) * size + j, values(i, j));
        }
      });
    }
  }

  Values times(const Values& x, bool transposed = false) {
    std::vector<long double> sums(x.size());
    each_entry([&](Index i, Index j, Scalar& value) {
      sums[transposed ? j : i] += static_cast<long double>(value) * x[transposed ? i : j];
    });
    return {sums.begin(), sums.end()};
  }

  /// The unknowns of the segments from `first` up to `end`.
  std::vector<Index> unknowns_of(Index first, Index end) const {
    std::vector<Index> list;
    for (Index k = segments.starts[first]; k < segments.starts[end]; ++k) {
      for (int i = 0; i < size; ++i) list.push_back(segments.rows[k] * size + i);
    }
    return list;
  }
  std::vector<Index> unknowns_of(Index group) const {
    return unknowns_of(segments.group_starts[group], segments.group_starts[group + 1]);
  }

  std::unique_ptr<LineFactors> make(LineOrder order = LineOrder::fastest) const {
    return make_line_factors(device(), size, segments, order);
  }

  /// The source is spoilt afterwards.
  std::vector<SegmentFault> factor(LineFactors& factors) const {
    std::array source{on_device(blocks[0]), on_device(blocks[1]), on_device(blocks[2])};
    std::vector<SegmentFault> faults = factors.factor({{source[0].data(), source[1].data(), source[2].data()}});
    for (Array<Scalar>& band : source) band.upload(Values(band.size(), not_a_number).data());
    return faults;
  }

  std::unique_ptr<LineFactors> factored(LineOrder order = LineOrder::fastest) const {
    std::unique_ptr<LineFactors> factors = make(order);
    EXPECT_EQ(factor(*factors).size(), 0U);
    return factors;
  }

  /// In place, for every group.
  Values solve(LineFactors& factors, const Values& b, bool transposed = false) const {
    const Array<Scalar> x = on_device(b);
    for (Index group = 0; group < segments.groups(); ++group)
      factors.solve(group, {.b = x.data(), .x = x.data(), .transposed = transposed});
    return x.to_host();
  }

  Values random_solution() const {
    const Values all = random_vector(unknowns(), 1);
    Values solution(all.size());
    for (const Index i : unknowns_of(0, segments.count())) solution[i] = all[i];
    return solution;
  }
};

}  // namespace sheaf::test::segment_systems

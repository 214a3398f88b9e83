// How a crew sums the products of one row, or of a stretch of it. It keeps the columns in scratch, and finds each
// product's place among them. Each strand has sums of its own, so nothing is added atomically and the results repeat.
#pragma once

#include "kernels/product/engine.hpp"
#include "kernels/product/team_crew.hpp"

namespace sheaf::product {

/// A row of a left factor, in scratch or not.
struct LeftEntries {
  const Index* columns;
  const Scalar* values;
  Index entries;
  /// The crew takes `count` of them: from `first` on, or those that `chosen` lists from there on.
  Index count = entries;
  Index first = 0;
  const Index* chosen = nullptr;
  /// As a Blocks has them.
  const Index* places = nullptr;
  /// If set, where each entry's row of the right factor starts to reach the sums, and after all those where it ends.
  const Index* reaches = nullptr;

  SHEAF_INLINE Scalar value(Index k) const { return values[places != nullptr ? places[k] : k]; }
  SHEAF_INLINE Index entry(Index i) const { return chosen != nullptr ? chosen[first + i] : first + i; }
};

/// How a crew multiplies by one right factor.
struct Stage {
  Blocks right;
  CrewShape shape;
  /// Scalars for each strand. It is odd, which spreads crews and strands over the banks of scratch.
  int capacity;
  bool is_masked = false;
  bool is_cut = false;
  /// The room for columns, where they may be held as cells.
  int cells = 0;

  SHEAF_INLINE int scalars() const { return shape.strands() * capacity; }
};

/// Some consecutive entries of a row of a result.
class Sums {
 public:
  /// A cell has a bit for each of so many consecutive columns, and above those the place of its first.
  static constexpr int cell_columns = 16;

  /// Each strand's values are one scalar row after another, `scalars` in all. They start at 0. With `cells` to spare,
  /// the crew must have all the lanes.
  SHEAF_TEAM_INLINE Sums(const Crew& crew, const Stage& stage, InScratch<Index> columns, InScratch<Scalar> values,
                         const Index* pattern, Index entries, int scalars, bool is_cut = false, int cells = 0)
      : crew(crew),
        stage(stage),
        columns(columns),
        values(values),
        entries(entries),
        own(values.after((crew.lane >> lowest_bit(unsigned(stage.shape.strand_lanes))) * stage.capacity)) {
    const int strand_lanes = stage.shape.strand_lanes;
    if (is_cut) {
      least_ = pattern[0];
      most_ = pattern[entries - 1];
    }
    has_cells = cells > 0 && (most_ - least_) / cell_columns < cells;
    if (has_cells) {
      fill_cells(pattern);
    } else {
      SHEAF_UNROLL_BY(2)
      for (int i = crew.lane; i < entries; i += crew.lanes) columns(crew, i) = pattern[i];
    }
    SHEAF_UNROLL_BY(1)
    for (int i = crew.lane & (strand_lanes - 1); i < scalars; i += strand_lanes) own(crew, i) = 0;
    crew.team.lane_barrier();
    if (entries == 0) return;
    const int quarter = (entries - entries / 2) / 2;
    middle_ = columns(crew, entries / 2);
    lower_ = columns(crew, quarter);
    upper_ = columns(crew, entries / 2 + quarter);
  }

  SHEAF_TEAM_INLINE Scalar total(int i) const {
    Scalar sum = values(crew, i);
    const int end = stage.scalars();
    SHEAF_UNROLL_BY(1)
    for (i += stage.capacity; i < end; i += stage.capacity) sum += values(crew, i);
    return sum;
  }

  struct Range {
    Index start;
    Index length;
  };
  /// The entries of a row of the right factor that may reach the sums.
  SHEAF_TEAM_INLINE Range reach(Index row, bool is_cut) const {
    const Range range{stage.right.row_starts[row], stage.right.length(row)};
    if (!is_cut) return range;
    const Index bounds[2] = {least_, most_ + 1};
    Index ends[2] = {range.start, range.start};
    for (auto left = static_cast<unsigned>(range.length); left > 0; left /= 2) {
      const auto half = static_cast<Index>(left / 2);
      SHEAF_UNROLL
      for (int i = 0; i < 2; ++i)
        ends[i] += stage.right.column_indices[ends[i] + half] < bounds[i] ? Index(left) - half : 0;
    }
    return {ends[0], ends[1] - ends[0]};
  }

  /// For each of `wanted`, the last column that is no larger. Two steps in registers cost two more of those.
  template <bool TwoInRegisters, int Count>
  SHEAF_TEAM_INLINE void locate(const Index (&wanted)[Count], InScratch<Index> (&found)[Count]) const {
    auto left = static_cast<unsigned>(entries - entries / 2);
    SHEAF_UNROLL
    for (int i = 0; i < Count; ++i) {
      const bool is_upper = middle_ <= wanted[i];
      found[i] = is_upper ? columns.after(entries / 2) : columns;
      if (TwoInRegisters && (is_upper ? upper_ : lower_) <= wanted[i]) found[i] = found[i].after(int(left / 2));
    }
    if (TwoInRegisters) left -= left / 2;
    SHEAF_UNROLL_BY(1)
    for (; left > 1; left -= left / 2) {
      Index middles[Count];
      SHEAF_UNROLL
      for (int i = 0; i < Count; ++i) middles[i] = found[i](crew, int(left / 2));
      SHEAF_UNROLL
      for (int i = 0; i < Count; ++i) found[i] = middles[i] <= wanted[i] ? found[i].after(int(left / 2)) : found[i];
    }
  }

  /// With cells, finds a column. Returns whether the sums have it.
  SHEAF_TEAM_INLINE bool look_up(Index wanted, InScratch<Index>& found) const {
    const auto within = static_cast<unsigned>(wanted - least_);
    const unsigned cell = within <= unsigned(most_ - least_) ? columns(crew, int(within / cell_columns)) : 0;
    const unsigned bit = 1U << within % cell_columns;
    found = columns.after(int(cell >> cell_columns) + bit_count(cell & (bit - 1)));
    return (cell & bit) != 0;
  }

  const Crew& crew;
  const Stage& stage;
  const InScratch<Index> columns;
  const InScratch<Scalar> values;
  const Index entries;
  /// This lane's strand's values.
  const InScratch<Scalar> own;
  bool has_cells;

 private:
  SHEAF_TEAM_INLINE void fill_cells(const Index* pattern) const {
    const InScratch<unsigned> cells{columns.byte};
    SHEAF_UNROLL_BY(1)
    for (int i = crew.lane; i <= (most_ - least_) / cell_columns; i += crew.lanes) cells(crew, i) = 0;
    crew.team.lane_barrier();
    SHEAF_UNROLL_BY(4)
    for (int i = crew.lane; i < entries; i += crew.lanes) {
      const auto within = static_cast<unsigned>(pattern[i] - least_);
      const bool is_first = unsigned(pattern[greater(i - 1, 0)] - least_) / cell_columns != within / cell_columns;
      set_bits_atomically(cells(crew, int(within / cell_columns)),
                          1U << within % cell_columns | (is_first ? unsigned(i) << cell_columns : 0));
    }
  }

  /// Of the columns, if the row is cut.
  Index least_ = 0;
  Index most_ = 0;
  /// The columns that every search tries first.
  Index middle_ = 0;
  Index lower_ = 0;
  Index upper_ = 0;
};

struct alignas(16) ScalarLead {
  Index start;
  Index length;
  Scalar factor;
};

/// Only if it Filters may the stage be masked or cut.
template <bool Filters>
SHEAF_TEAM_INLINE void add_scalars(const Sums& sums, const LeftEntries& left, InScratch<ScalarLead> leads) {
  constexpr int steps = 4;
  const Crew& crew = sums.crew;
  const Stage& stage = sums.stage;
  const int to_sum = gpu::in_register(sums.own.byte - 2 * sums.columns.byte);
  const auto lead_of = [&](Index i) {
    const Index k = left.entry(i);
    if (Filters && left.reaches != nullptr)
      return ScalarLead{left.reaches[k], left.reaches[left.entries + k] - left.reaches[k], left.value(k)};
    const auto range = sums.reach(left.columns[k], Filters && stage.is_cut);
    return ScalarLead{range.start, range.length, left.value(k)};
  };
  const Index entries = sums.entries > 0 ? left.count : 0;
  walk_products<steps>(crew, stage.shape.strand_lanes, entries, leads, lead_of, [&](const auto& items) {
    Index columns[steps];
    Scalar values[steps];
    SHEAF_UNROLL
    for (int i = 0; i < steps; ++i) {
      // An idle lane reads the lead's first entry, which costs less than a branch.
      const Index k = items[i].lead.start + (items[i].is_live() ? items[i].offset : 0);
      columns[i] = stage.right.column_indices[k];
      values[i] = stage.right.values[k];
    }
    InScratch<Index> places[steps];
    bool counts[steps];
    SHEAF_UNROLL
    for (int i = 0; i < steps; ++i) counts[i] = items[i].is_live();
    if (Filters && sums.has_cells) {
      SHEAF_UNROLL
      for (int i = 0; i < steps; ++i) counts[i] = sums.look_up(columns[i], places[i]) && counts[i];
    } else {
      sums.locate<!Filters>(columns, places);
      if (Filters && stage.is_masked && sums.entries > 0) {
        SHEAF_UNROLL
        for (int i = 0; i < steps; ++i) counts[i] = counts[i] && places[i](crew) == columns[i];
      }
    }
    SHEAF_UNROLL
    for (int i = 0; i < steps; ++i) {
      if (counts[i]) InScratch<Scalar>{2 * places[i].byte + to_sum}(crew) += items[i].lead.factor * values[i];
      crew.team.lane_barrier();
    }
    return true;
  });
}

/// Its items are the scalar columns of the blocks that it leads to.
struct BlockLead {
  Index start;
  Index length;
  Index first_value;
  Index stride;
  Index left_entry;
};

template <bool IsCut>
SHEAF_TEAM_INLINE void add_blocks(const Sums& sums, const LeftEntries& left, int height, InScratch<BlockLead> leads) {
  const Crew& crew = sums.crew;
  const Stage& stage = sums.stage;
  const Blocks& right = stage.right;
  const auto lead_of = [&](Index number) {
    const Index k = left.entry(number);
    const Index row = left.columns[k];
    const auto range = sums.reach(row, IsCut);
    const auto first_value = Index(right.first_value(row)) + (range.start - right.row_starts[row]) * right.width;
    if (range.length > 0) {
      for (int i = 0; i < height; ++i) gpu::prefetch(left.values + (i * left.entries + k) * right.height);
    }
    return BlockLead{range.start, range.length * right.width, first_value, Index(right.stride(row)), k};
  };
  const Index entries = sums.entries > 0 ? left.count : 0;
  const int sum_stride = gpu::in_register(sums.entries * right.width);
  const int left_stride = gpu::in_register(left.entries * right.height);
  const std::uint64_t reciprocal = gpu::in_register((std::uint64_t{1} << 34) / right.width + 1);
  walk_products<1>(crew, stage.shape.strand_lanes, entries, leads, lead_of, [&](const auto& items) {
    const BlockLead& lead = items[0].lead;
    const Index offset = items[0].offset;
    if (items[0].is_live()) {
      const auto block = static_cast<Index>(unsigned(offset) * reciprocal >> 34);
      const Index columns[1] = {right.column_indices[lead.start + block]};
      with_constant<1, max_block_size>(right.height, [&]<int Depth>() {
        Scalar values[Depth];
        SHEAF_UNROLL
        for (int k = 0; k < Depth; ++k) values[k] = right.values[lead.first_value + k * lead.stride + offset];
        const Scalar* factors = left.values + lead.left_entry * Depth;
        Scalar terms[max_block_size] = {};
        with_constant<1, 2>(divide_up(height, 3), [&]<int Thirds>() {
          // Rows past the last repeat it, so that no branch comes between the loads.
          SHEAF_UNROLL
          for (int i = 0; i < 3 * Thirds; ++i) {
            SHEAF_UNROLL
            for (int k = 0; k < Depth; ++k) terms[i] += factors[k] * values[k];
            factors += i + 1 < height ? left_stride : 0;
          }
        });
        InScratch<Index> places[1];
        sums.locate<false>(columns, places);
        if (stage.is_masked && places[0](crew) != columns[0]) return;
        const int place = (places[0].byte - sums.columns.byte) >> 2;
        InScratch<Scalar> sum = sums.own.after((place - block) * right.width + offset);
        SHEAF_UNROLL
        for (int i = 0; i < max_block_size; ++i) {
          if (i < height) sum(crew, i * sum_stride) += terms[i];
        }
      });
    }
    crew.team.lane_barrier();
    return true;
  });
}

}  // namespace sheaf::product

// A crew keeps its row's columns in scratch, and finds each product's place among them by bisection. Each strand has
// sums of its own, so nothing is added atomically and the results repeat.
#include "kernels/product/team_values.hpp"

#include "kernels/product/team_crew.hpp"

namespace sheaf::product {
namespace {

/// A row of a left factor, in scratch or not.
struct LeftRow {
  const Index* columns;
  const Scalar* values;
  Index entries;
};

/// How a crew multiplies by one right factor.
struct Stage {
  Blocks right;
  CrewShape shape;
  /// Scalars for each strand. It is odd, which spreads crews and strands over the banks of scratch.
  int capacity;
  bool is_masked = false;
  bool is_cut = false;

  SHEAF_INLINE int scalars() const { return shape.strands() * capacity; }
};

/// Some consecutive entries of a row of a result.
class Sums {
 public:
  /// Each strand's values are one scalar row after another, `scalars` in all. They start at 0.
  SHEAF_TEAM_INLINE Sums(const Crew& crew, const Stage& stage, InScratch<Index> columns, InScratch<Scalar> values,
                         const Index* pattern, Index entries, int scalars)
      : crew(crew),
        stage(stage),
        columns(columns),
        values(values),
        entries(entries),
        own(values.after((crew.lane >> lowest_bit(unsigned(stage.shape.strand_lanes))) * stage.capacity)) {
    const int strand_lanes = stage.shape.strand_lanes;
    SHEAF_UNROLL_BY(2)
    for (int i = crew.lane; i < entries; i += crew.lanes) columns(crew, i) = pattern[i];
    SHEAF_UNROLL_BY(1)
    for (int i = crew.lane & (strand_lanes - 1); i < scalars; i += strand_lanes) own(crew, i) = 0;
    crew.team.lane_barrier();
    if (entries > 0) middle_ = columns(crew, entries / 2);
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
    const Index bounds[2] = {columns(crew), columns(crew, entries - 1) + 1};
    Index ends[2] = {range.start, range.start};
    for (auto left = static_cast<unsigned>(range.length); left > 0; left /= 2) {
      const auto half = static_cast<Index>(left / 2);
      SHEAF_UNROLL
      for (int i = 0; i < 2; ++i)
        ends[i] += stage.right.column_indices[ends[i] + half] < bounds[i] ? Index(left) - half : 0;
    }
    return {ends[0], ends[1] - ends[0]};
  }

  /// For each of `wanted`, the last column that is no larger.
  template <int Count>
  SHEAF_TEAM_INLINE void locate(const Index (&wanted)[Count], InScratch<Index> (&found)[Count]) const {
    SHEAF_UNROLL
    for (int i = 0; i < Count; ++i) found[i] = middle_ <= wanted[i] ? columns.after(entries / 2) : columns;
    SHEAF_UNROLL_BY(1)
    for (auto left = static_cast<unsigned>(entries - entries / 2); left > 1; left -= left / 2) {
      Index middles[Count];
      SHEAF_UNROLL
      for (int i = 0; i < Count; ++i) middles[i] = found[i](crew, int(left / 2));
      SHEAF_UNROLL
      for (int i = 0; i < Count; ++i) found[i] = middles[i] <= wanted[i] ? found[i].after(int(left / 2)) : found[i];
    }
  }

  const Crew& crew;
  const Stage& stage;
  const InScratch<Index> columns;
  const InScratch<Scalar> values;
  const Index entries;
  /// This lane's strand's values.
  const InScratch<Scalar> own;

 private:
  /// The column that every search tries first.
  Index middle_ = 0;
};

struct alignas(16) ScalarLead {
  Index start;
  Index length;
  Scalar factor;
};

/// Only if it Filters may the stage be masked or cut.
template <bool Filters>
SHEAF_TEAM_INLINE void add_scalars(const Sums& sums, const LeftRow& left, InScratch<ScalarLead> leads) {
  constexpr int steps = 4;
  const Crew& crew = sums.crew;
  const Stage& stage = sums.stage;
  const int to_sum = gpu::in_register(sums.own.byte - 2 * sums.columns.byte);
  const auto lead_of = [&](Index k) {
    const auto range = sums.reach(left.columns[k], Filters && stage.is_cut);
    return ScalarLead{range.start, range.length, left.values[k]};
  };
  const Index entries = sums.entries > 0 ? left.entries : 0;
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
    sums.locate(columns, places);
    bool counts[steps];
    SHEAF_UNROLL
    for (int i = 0; i < steps; ++i) counts[i] = items[i].is_live();
    if (Filters && stage.is_masked && sums.entries > 0) {
      SHEAF_UNROLL
      for (int i = 0; i < steps; ++i) counts[i] = counts[i] && places[i](crew) == columns[i];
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

SHEAF_TEAM_INLINE void add_blocks(const Sums& sums, const LeftRow& left, int height, InScratch<BlockLead> leads) {
  const Crew& crew = sums.crew;
  const Stage& stage = sums.stage;
  const Blocks& right = stage.right;
  const auto lead_of = [&](Index k) {
    const Index row = left.columns[k];
    const auto range = sums.reach(row, stage.is_cut);
    const auto first_value = Index(right.first_value(row)) + (range.start - right.row_starts[row]) * right.width;
    if (range.length > 0) {
      for (int i = 0; i < height; ++i) gpu::prefetch(left.values + (i * left.entries + k) * right.height);
    }
    return BlockLead{range.start, range.length * right.width, first_value, Index(right.stride(row)), k};
  };
  const Index entries = sums.entries > 0 ? left.entries : 0;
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
        sums.locate(columns, places);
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

/// What the crews of a launch share.
struct Rows {
  Index count;
  const Stretch* stretches;
  Blocks left;
  ValueOutput output;

  SHEAF_TEAM_INLINE Stretch stretch_of(const Crew& crew) const {
    if (crew.number() >= count) return {0, -1};
    return stretches != nullptr ? stretches[crew.number()] : Stretch{Index(crew.number()), 0};
  }
  SHEAF_TEAM_INLINE LeftRow left_row(Index row, int area = 1) const {
    return {left.column_indices + left.row_starts[row], left.values + left.row_starts[row] * area, left.length(row)};
  }
};

SHEAF_INLINE Index entries_in(const DeviceCsrView& pattern, Stretch stretch, Index most) {
  const Index left = stretch.first < 0 ? 0 : pattern.length(stretch.row) - stretch.first;
  return left < most ? left : most;
}

/// An odd multiple of 16 bytes, so that crews use different banks.
int spread(int bytes) { return round_up(bytes, 16) | 16; }

enum class Form { scalars, filtered_scalars, blocks };

template <Form Kind>
struct SumProducts {
  static constexpr bool has_blocks = Kind == Form::blocks;
  using Lead = std::conditional_t<has_blocks, BlockLead, ScalarLead>;
  Rows rows;
  Stage stage;
  Index longest;
  int crew_bytes = spread(stage.shape.leads() * int{sizeof(Lead)} + 8 * stage.scalars() + 4 * longest);

  SHEAF_TEAM_INLINE void operator()(const gpu::Team& team) const {
    const Crew crew(team, stage.shape.lanes);
    const Blocks& result = rows.output.pattern;
    const Stretch stretch = rows.stretch_of(crew);
    const InScratch<Lead> leads{gpu::in_register(crew.index() * crew_bytes)};
    const auto values = leads.template after<Scalar>(stage.shape.leads());
    const int height = has_blocks ? result.height : 1;
    const int width = has_blocks ? result.width : 1;
    const Index first = result.row_starts[stretch.row];
    const Index entries = entries_in(result, stretch, longest);
    const int length = entries * width;
    const Sums sums(crew, stage, values.template after<Index>(stage.scalars()), values,
                    result.column_indices + first + stretch.first, entries, height * length);
    if constexpr (has_blocks) {
      add_blocks(sums, rows.left_row(stretch.row, height * stage.right.height), height, leads);
    } else {
      add_scalars<Kind == Form::filtered_scalars>(sums, rows.left_row(stretch.row), leads);
    }
    Index to = first * height * width + stretch.first * width;
    for (int i = 0; i < height; ++i, to += Index(result.stride(stretch.row))) {
      SHEAF_UNROLL_BY(1)
      for (int j = crew.lane; j < length; j += crew.lanes) rows.output.values[to + j] = sums.total(i * length + j);
    }
  }
};

/// The second stage's scratch lies over that of all but the first strand of the first.
struct SumFusedProducts {
  Rows rows;
  DeviceCsrView inner;
  Stage first;
  Stage second;
  int crew_bytes = spread(first.shape.leads() * int{sizeof(ScalarLead)} + 4 * (first.capacity + 1) +
                          std::max(8 * first.scalars(), 8 * (first.capacity + second.scalars()) + 4 * second.capacity));

  SHEAF_TEAM_INLINE void operator()(const gpu::Team& team) const {
    const Crew crew(team, first.shape.lanes);
    const Stretch stretch = rows.stretch_of(crew);
    const Index row = stretch.row;
    const InScratch<ScalarLead> leads{gpu::in_register(crew.index() * crew_bytes)};
    const auto columns = leads.after<Index>(first.shape.leads());
    const Index entries = entries_in(inner, stretch, most_sums);
    const Sums middle(crew, first, columns, columns.after<Scalar>(first.capacity + 1),
                      inner.column_indices + inner.row_starts[row], entries, entries);
    add_scalars<false>(middle, rows.left_row(row), leads);
    if (first.shape.strands() > 1) {
      SHEAF_UNROLL_BY(1)
      for (int i = crew.lane; i < entries; i += crew.lanes) middle.values(crew, i) = middle.total(i);
      team.lane_barrier();
    }

    const Blocks& result = rows.output.pattern;
    const auto values = middle.values.after(first.capacity);
    const Index start = result.row_starts[row];
    const Index length = entries_in(result, stretch, most_sums);
    const Sums sums(crew, second, values.after<Index>(second.scalars()), values, result.column_indices + start, length,
                    length);
    add_scalars<false>(sums, {&columns(crew), &middle.values(crew), entries}, leads);
    SHEAF_UNROLL_BY(1)
    for (int i = crew.lane; i < length; i += crew.lanes) rows.output.values[start + i] = sums.total(i);
  }
};

/// The strands are as wide as the right factor's rows, or wider if their sums would take too much scratch.
Stage stage_for(const Blocks& right, int scalars) {
  constexpr int most_strand_sums = 1024;  // For all the strands of one group of lanes.
  const int needed = static_cast<int>(std::bit_ceil(unsigned(divide_up(scalars * gpu::lanes, most_strand_sums))));
  const int suited = strand_lanes_for(1.0 * right.entries * right.width / right.rows);
  const int strand_lanes = std::min(std::max(needed, suited), gpu::lanes);
  return {right, {std::max(4, strand_lanes), strand_lanes}, scalars | 1};
}

/// More strands pay if each still has `fair_walk` entries of the left factor, or if the device would otherwise idle.
int lanes_for(const Device& device, const Bin& bin, CrewShape shape, int fair_walk) {
  const Offset resident = Offset{device.properties().processors} * 1024;
  const Index walk = bin.left_entries / bin.count;
  while (shape.lanes < gpu::lanes &&
         walk >= 2 * shape.strands() * (Offset{bin.count} * shape.lanes < resident ? 2 : fair_walk))
    shape.lanes *= 2;
  return shape.lanes;
}

template <int MinTeams, class Kernel>
void launch(Device& device, const char* label, const Kernel& kernel, int lanes) {
  gpu::launch_teams<256, MinTeams>(device, label, teams_for(device, kernel.rows.count, lanes, kernel.crew_bytes),
                                   kernel);
}

}  // namespace

void sum_products(Device& device, const RowBins& bins, const Blocks& left, const Blocks& right,
                  const ValueOutput& output) {
  for (const Bin& bin : bins.bins()) {
    Stage stage = stage_for(right, bin.longest_result * left.height * right.width);
    const int lanes = stage.shape.lanes = lanes_for(device, bin, stage.shape, 24);
    stage.is_masked = output.is_masked;
    stage.is_cut = bin.is_cut;
    const Rows rows{bin.count, bin.stretches, left, output};
    const Index longest = bin.longest_result;
    if (left.height * right.height * right.width > 1) {
      launch<3>(device, "sheaf::product::sum_blocks", SumProducts<Form::blocks>{rows, stage, longest}, lanes);
    } else if (stage.is_masked || stage.is_cut) {
      launch<4>(device, "sheaf::product::sum_filtered", SumProducts<Form::filtered_scalars>{rows, stage, longest},
                lanes);
    } else {
      launch<4>(device, "sheaf::product::sum_scalars", SumProducts<Form::scalars>{rows, stage, longest}, lanes);
    }
  }
}

void sum_fused_products(Device& device, const RowBins& bins, const Blocks& left, const Blocks& middle,
                        const DeviceCsrView& inner, const Blocks& right, const ValueOutput& output) {
  for (const Bin& bin : bins.bins()) {
    Stage first = stage_for(middle, bin.longest_inner);
    Stage second = stage_for(right, bin.longest_result);
    const int lanes = std::max(lanes_for(device, bin, first.shape, 8), second.shape.lanes);
    first.shape.lanes = second.shape.lanes = lanes;
    const SumFusedProducts kernel{{bin.count, bin.stretches, left, output}, inner, first, second};
    launch<4>(device, "sheaf::product::sum_fused", kernel, lanes);
  }
}

}  // namespace sheaf::product

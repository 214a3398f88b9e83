// A crew keeps its row's columns in scratch, and finds each product's place among them by bisection. Each strand has
// sums of its own, so nothing is added atomically and the results repeat.
#include "kernels/product/team_values.hpp"

#include "kernels/product/knob.hpp"
#include "kernels/product/team_crew.hpp"

namespace sheaf::product {
namespace {

/// A row of a left factor, in scratch or not.
struct LeftRow {
  const Index* columns;
  const Scalar* values;
  Index entries;
};

/// Some consecutive entries of a row of a result, in scratch.
struct Sums {
  Index* columns;
  /// For each strand, `capacity` scalars: one scalar row after another.
  Scalar* values;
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

  SHEAF_INLINE int sum_bytes() const { return shape.strands() * capacity * int{sizeof(Scalar)}; }
  SHEAF_TEAM_INLINE Scalar* own_sums(const Crew& crew, const Sums& sums) const {
    return sums.values + (crew.lane >> lowest_bit(unsigned(shape.strand_lanes))) * capacity;
  }

  SHEAF_TEAM_INLINE void start(const Crew& crew, const Sums& sums, const Index* columns, int scalars) const {
    for (int i = crew.lane; i < sums.entries; i += crew.lanes) sums.columns[i] = columns[i];
    Scalar* const own = own_sums(crew, sums);
    for (int i = crew.lane & (shape.strand_lanes - 1); i < scalars; i += shape.strand_lanes) own[i] = 0;
    crew.team.lane_barrier();
  }

  SHEAF_TEAM_INLINE Scalar total(const Sums& sums, int i) const {
    Scalar sum = sums.values[i];
    for (int strand = 1; strand < shape.strands(); ++strand) sum += sums.values[strand * capacity + i];
    return sum;
  }

  struct Range {
    Index start;
    Index length;
  };
  /// The entries of a row of the right factor that may reach the sums.
  SHEAF_TEAM_INLINE Range reach(Index row, const Sums& sums) const {
    Range range{right.row_starts[row], right.length(row)};
    if (!is_cut) return range;
    const Index bounds[2] = {sums.columns[0], sums.columns[sums.entries - 1] + 1};
    const Index* const columns = right.column_indices + range.start;
    Index below[2] = {};
    for (Index left = range.length; left > 0; left /= 2) {
      SHEAF_UNROLL
      for (int i = 0; i < 2; ++i) below[i] += columns[below[i] + left / 2] < bounds[i] ? left - left / 2 : 0;
    }
    return {range.start + below[0], below[1] - below[0]};
  }

  /// For each column, the last place whose own is no larger.
  template <int Count>
  SHEAF_TEAM_INLINE static void locate(const Sums& sums, const Index (&columns)[Count], int (&places)[Count]) {
    const Index* found[Count];
    SHEAF_UNROLL
    for (const Index*& place : found) place = sums.columns;
    for (int left = sums.entries; left > 1; left -= left / 2) {
      SHEAF_UNROLL
      for (int i = 0; i < Count; ++i) found[i] += found[i][left / 2] <= columns[i] ? left / 2 : 0;
    }
    SHEAF_UNROLL
    for (int i = 0; i < Count; ++i) places[i] = static_cast<int>(found[i] - sums.columns);
  }
};

struct alignas(16) ScalarLead {
  Index start;
  Index length;
  Scalar factor;
};

SHEAF_TEAM_INLINE void add_scalars(const Crew& crew, const Stage& stage, const LeftRow& left, const Sums& sums,
                                   ScalarLead* leads) {
  constexpr int steps = 4;
  Scalar* const own = stage.own_sums(crew, sums);
  const auto lead_of = [&](Index k) {
    const auto range = stage.reach(left.columns[k], sums);
    return ScalarLead{range.start, range.length, left.values[k]};
  };
  const Index entries = sums.entries > 0 ? left.entries : 0;
  walk_products<steps>(crew, stage.shape.strand_lanes, entries, leads, lead_of, [&](const auto& items) {
    Index columns[steps];
    Scalar values[steps];
    SHEAF_UNROLL
    for (int i = 0; i < steps; ++i) {
      const Index k = items[i].lead.start + items[i].offset;
      columns[i] = items[i].is_live() ? stage.right.column_indices[k] : -1;
      values[i] = items[i].is_live() ? stage.right.values[k] : 0;
    }
    int places[steps];
    Stage::locate(sums, columns, places);
    SHEAF_UNROLL
    for (int i = 0; i < steps; ++i) {
      if (columns[i] >= 0 && (!stage.is_masked || sums.columns[places[i]] == columns[i]))
        own[places[i]] += items[i].lead.factor * values[i];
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

SHEAF_TEAM_INLINE void add_blocks(const Crew& crew, const Stage& stage, const LeftRow& left, int height,
                                  const Sums& sums, BlockLead* leads) {
  const Blocks& right = stage.right;
  Scalar* const own = stage.own_sums(crew, sums);
  const auto lead_of = [&](Index k) {
    const Index row = left.columns[k];
    const auto range = stage.reach(row, sums);
    const auto first_value = Index(right.first_value(row)) + (range.start - right.row_starts[row]) * right.width;
    return BlockLead{range.start, range.length * right.width, first_value, Index(right.stride(row)), k};
  };
  const Index entries = sums.entries > 0 ? left.entries : 0;
  walk_products<1>(crew, stage.shape.strand_lanes, entries, leads, lead_of, [&](const auto& items) {
    const auto& [lead, offset] = items[0];
    if (items[0].is_live()) {
      const auto block = static_cast<Index>(unsigned(offset) / unsigned(right.width));
      const Index columns[1] = {right.column_indices[lead.start + block]};
      with_constant<1, max_block_size>(right.height, [&]<int Depth>() {
        Scalar values[Depth];
        SHEAF_UNROLL
        for (int k = 0; k < Depth; ++k) values[k] = right.values[lead.first_value + k * lead.stride + offset];
        Scalar terms[max_block_size] = {};
        SHEAF_UNROLL
        for (int i = 0; i < max_block_size; ++i) {
          if (i >= height) break;
          const Scalar* const factors = left.values + (i * left.entries + lead.left_entry) * Depth;
          SHEAF_UNROLL
          for (int k = 0; k < Depth; ++k) terms[i] += factors[k] * values[k];
        }
        int places[1];
        Stage::locate(sums, columns, places);
        if (stage.is_masked && sums.columns[places[0]] != columns[0]) return;
        Scalar* const sum = own + (places[0] - block) * right.width + offset;
        SHEAF_UNROLL
        for (int i = 0; i < max_block_size; ++i) {
          if (i < height) sum[i * sums.entries * right.width] += terms[i];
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
  SHEAF_TEAM_INLINE LeftRow left_row(Index row) const {
    return {left.column_indices + left.row_starts[row], left.values + left.first_value(row), left.length(row)};
  }
};

SHEAF_INLINE Index entries_in(const DeviceCsrView& pattern, Stretch stretch, Index most) {
  const Index left = stretch.first < 0 ? 0 : pattern.length(stretch.row) - stretch.first;
  return left < most ? left : most;
}

template <bool HasBlocks>
struct SumProducts {
  using Lead = std::conditional_t<HasBlocks, BlockLead, ScalarLead>;
  Rows rows;
  Stage stage;
  Index longest;

  SHEAF_INLINE int lead_bytes() const { return stage.shape.batch() * int{sizeof(Lead)}; }
  SHEAF_INLINE int crew_bytes() const { return round_up(lead_bytes() + stage.sum_bytes() + 4 * longest, 16) | 16; }

  SHEAF_TEAM_INLINE void operator()(const gpu::Team& team) const {
    const Crew crew(team, stage.shape.lanes);
    const Blocks& result = rows.output.pattern;
    const Stretch stretch = rows.stretch_of(crew);
    char* const scratch = crew.scratch(crew_bytes());
    const Sums sums{reinterpret_cast<Index*>(scratch + lead_bytes() + stage.sum_bytes()),
                    reinterpret_cast<Scalar*>(scratch + lead_bytes()), entries_in(result, stretch, longest)};
    const int height = HasBlocks ? result.height : 1;
    const int width = HasBlocks ? result.width : 1;
    const int length = sums.entries * width;
    stage.start(crew, sums, result.column_indices + result.row_starts[stretch.row] + stretch.first, height * length);
    if constexpr (HasBlocks) {
      add_blocks(crew, stage, rows.left_row(stretch.row), height, sums, reinterpret_cast<Lead*>(scratch));
    } else {
      add_scalars(crew, stage, rows.left_row(stretch.row), sums, reinterpret_cast<Lead*>(scratch));
    }
    Scalar* values = rows.output.values + result.first_value(stretch.row) + stretch.first * width;
    for (int i = 0; i < height; ++i, values += result.stride(stretch.row)) {
      for (int j = crew.lane; j < length; j += crew.lanes) values[j] = stage.total(sums, i * length + j);
    }
  }
};

/// The second stage's scratch lies over that of all but the first strand of the first.
struct SumFusedProducts {
  Rows rows;
  DeviceCsrView inner;
  Stage first;
  Stage second;

  SHEAF_INLINE int head_bytes() const { return round_up(first.shape.batch() * 16 + 4 * first.capacity, 8); }
  SHEAF_INLINE int crew_bytes() const {
    const int later = 8 * first.capacity + second.sum_bytes() + 4 * second.capacity;
    return round_up(head_bytes() + (later > first.sum_bytes() ? later : first.sum_bytes()), 16) | 16;
  }

  SHEAF_TEAM_INLINE void operator()(const gpu::Team& team) const {
    const Crew crew(team, first.shape.lanes);
    const Stretch stretch = rows.stretch_of(crew);
    const Index row = stretch.row;
    char* const scratch = crew.scratch(crew_bytes());
    auto* const leads = reinterpret_cast<ScalarLead*>(scratch);
    const Sums middle{reinterpret_cast<Index*>(leads + first.shape.batch()),
                      reinterpret_cast<Scalar*>(scratch + head_bytes()), entries_in(inner, stretch, most_sums)};
    first.start(crew, middle, inner.column_indices + inner.row_starts[row], middle.entries);
    add_scalars(crew, first, rows.left_row(row), middle, leads);
    if (first.shape.strands() > 1) {
      for (int i = crew.lane; i < middle.entries; i += crew.lanes) middle.values[i] = first.total(middle, i);
      team.lane_barrier();
    }

    const Blocks& result = rows.output.pattern;
    Scalar* const values = middle.values + first.capacity;
    const Sums sums{reinterpret_cast<Index*>(values + second.shape.strands() * second.capacity), values,
                    entries_in(result, stretch, most_sums)};
    second.start(crew, sums, result.column_indices + result.row_starts[row], sums.entries);
    add_scalars(crew, second, {middle.columns, middle.values, middle.entries}, sums, leads);
    for (int i = crew.lane; i < sums.entries; i += crew.lanes)
      rows.output.values[result.row_starts[row] + i] = second.total(sums, i);
  }
};

/// The strands are as wide as the right factor's rows, or wider if their sums would take too much scratch.
Stage stage_for(const Blocks& right, int scalars) {
  const int needed = static_cast<int>(std::bit_ceil(unsigned(divide_up(scalars * gpu::lanes, knob("sums", 1024)))));
  const int suited = strand_lanes_for(0.1 * knob("ng", 10) * right.entries * right.width / right.rows);
  const int strand_lanes = std::min(std::max(needed, suited), gpu::lanes);
  return {right, {std::max(4, strand_lanes), strand_lanes}, scalars | 1};
}

/// More strands pay if each still has a fair walk, or if the device would otherwise idle.
int lanes_for(const Device& device, const Bin& bin, CrewShape shape) {
  const Offset resident = Offset{device.properties().processors} * 1024;
  const Index walk = bin.left_entries / bin.count;
  while (shape.lanes < gpu::lanes &&
         walk >= 2 * shape.strands() * (Offset{bin.count} * shape.lanes < resident ? 2 : knob("walk", 8)))
    shape.lanes *= 2;
  return shape.lanes;
}

template <int MinTeams, class Kernel>
void launch(Device& device, const char* label, const Kernel& kernel, int lanes) {
  gpu::launch_teams<256, MinTeams>(device, label, teams_for(device, kernel.rows.count, lanes, kernel.crew_bytes()),
                                   kernel);
}

}  // namespace

void sum_products(Device& device, const RowBins& bins, const Blocks& left, const Blocks& right,
                  const ValueOutput& output) {
  for (const Bin& bin : bins.bins()) {
    Stage stage = stage_for(right, bin.longest_result * left.height * right.width);
    stage.shape.lanes = lanes_for(device, bin, stage.shape);
    stage.is_masked = output.is_masked;
    stage.is_cut = bin.is_cut;
    const Rows rows{bin.count, bin.stretches, left, output};
    if (left.height * right.height * right.width > 1) {
      launch<3>(device, "sheaf::product::sum_blocks", SumProducts<true>{rows, stage, bin.longest_result},
                stage.shape.lanes);
    } else {
      launch<5>(device, "sheaf::product::sum_scalars", SumProducts<false>{rows, stage, bin.longest_result},
                stage.shape.lanes);
    }
  }
}

void sum_fused_products(Device& device, const RowBins& bins, const Blocks& left, const Blocks& middle,
                        const DeviceCsrView& inner, const Blocks& right, const ValueOutput& output) {
  for (const Bin& bin : bins.bins()) {
    Stage first = stage_for(middle, bin.longest_inner);
    Stage second = stage_for(right, bin.longest_result);
    const int lanes = std::max(lanes_for(device, bin, first.shape), second.shape.lanes);
    first.shape.lanes = second.shape.lanes = lanes;
    second.is_masked = output.is_masked;
    launch<4>(device, "sheaf::product::sum_fused",
              SumFusedProducts{{bin.count, bin.stretches, left, output}, inner, first, second}, lanes);
  }
}

}  // namespace sheaf::product

#include "kernels/product/team_values.hpp"

#include "kernels/product/team_sums.hpp"

namespace sheaf::product {
namespace {

/// What the crews of a launch share.
struct BinRows {
  Index count;
  const Index* listed;
  Blocks left;
  Blocks result;
  Scalar* values;

  SHEAF_TEAM_INLINE bool has_work(const Crew& crew) const { return crew.number() < count; }
  /// 0 for a crew without work.
  SHEAF_TEAM_INLINE Index row_of(const Crew& crew) const {
    return !has_work(crew) ? 0 : listed != nullptr ? listed[crew.number()] : Index(crew.number());
  }
  SHEAF_TEAM_INLINE LeftEntries left_row(Index row, int area = 1) const {
    const Index first = left.row_starts[row];
    LeftEntries own{left.column_indices + first, left.values, left.length(row)};
    if (left.places != nullptr) {
      own.places = left.places + first;
    } else {
      own.values += first * area;
    }
    return own;
  }
};

/// An odd multiple of 16 bytes, so that crews use different banks.
int spread(int bytes) { return round_up(bytes, 16) | 16; }

/// The arrays of a Bin of portions.
struct Portions {
  const Portion* portions;
  const Index* leads;
  const Index* reaches;
  Scalar* partial_sums;
  Index* arrivals;
};

enum class Form { scalars, filtered_scalars, blocks, cut_blocks };

template <Form Kind>
struct SumProducts {
  static constexpr bool has_blocks = Kind == Form::blocks || Kind == Form::cut_blocks;
  using Lead = std::conditional_t<has_blocks, BlockLead, ScalarLead>;
  BinRows rows;
  Portions cut;
  Stage stage;
  Index longest;
  int crew_bytes =
      spread(stage.shape.leads() * int{sizeof(Lead)} + 8 * stage.scalars() + 4 * std::max(longest, stage.cells));

  SHEAF_TEAM_INLINE bool is_cut() const {
    return Kind == Form::cut_blocks || (Kind == Form::filtered_scalars && stage.is_cut);
  }

  /// The last part of a stretch to finish adds up all, in their order. Returns whether this is the one.
  SHEAF_TEAM_INLINE bool join_parts(const Sums& sums, const Portion& portion, int scalars, int area) const {
    const Crew& crew = sums.crew;
    const Offset first = crew.number() - portion.part;
    const int stride = longest * area;
    Scalar* const parts = cut.partial_sums + first * stride;
    SHEAF_UNROLL_BY(1)
    for (int i = crew.lane; i < scalars; i += crew.lanes) parts[portion.part * stride + i] = sums.total(i);
    if (!crew.team.any_lane(gpu::arrives_last(cut.arrivals + first, portion.parts * gpu::lanes))) return false;
    crew.team.lane_barrier();
    SHEAF_UNROLL_BY(1)
    for (int i = crew.lane; i < scalars; i += crew.lanes) {
      Scalar sum = 0;
      SHEAF_UNROLL_BY(8)
      for (int part = 0; part < portion.parts; ++part) sum += gpu::load_fresh(parts + part * stride + i);
      sums.values(crew, i) = sum;
    }
    crew.team.lane_barrier();
    return true;
  }

  SHEAF_TEAM_INLINE void operator()(const gpu::Team& team) const {
    const Crew crew(team, stage.shape.lanes);
    if (is_cut() && !rows.has_work(crew)) return;
    const Blocks& result = rows.result;
    const int height = has_blocks ? result.height : 1;
    const int width = has_blocks ? result.width : 1;
    const Index row = is_cut() ? cut.portions[crew.number()].row : rows.row_of(crew);
    LeftEntries left = rows.left_row(row, has_blocks ? height * stage.right.height : 1);
    Index skipped = 0;
    if (is_cut()) {
      const Portion& portion = cut.portions[crew.number()];
      skipped = portion.first;
      left.count = portion.end - portion.begin;
      left.first = portion.begin;
      left.chosen = cut.leads;
      if (cut.reaches != nullptr) left.reaches = cut.reaches + portion.reaches;
    }
    const InScratch<Lead> leads{gpu::in_register(crew.index() * crew_bytes)};
    const auto values = leads.template after<Scalar>(stage.shape.leads());
    const Index first = result.row_starts[row];
    const Index entries = rows.has_work(crew) ? lesser(result.length(row) - skipped, longest) : 0;
    const int length = entries * width;
    const Sums sums(crew, stage, values.template after<Index>(stage.scalars()), values,
                    result.column_indices + first + skipped, entries, height * length, is_cut(),
                    Kind == Form::filtered_scalars ? stage.cells : 0);
    Index to = first * height * width + skipped * width;
    if constexpr (has_blocks) {
      add_blocks<Kind == Form::cut_blocks>(sums, left, height, leads);
    } else {
      add_scalars<Kind == Form::filtered_scalars>(sums, left, leads);
    }
    const Portion portion = is_cut() ? cut.portions[crew.number()] : Portion{};
    const bool is_parted = portion.parts > 1;
    if (is_parted && !join_parts(sums, portion, height * length, height * width)) return;
    for (int i = 0; i < height; ++i, to += Index(result.stride(row))) {
      SHEAF_UNROLL_BY(1)
      for (int j = crew.lane; j < length; j += crew.lanes) {
        const Scalar sum = is_parted ? values(crew, i * length + j) : sums.total(i * length + j);
        rows.values[to + j] = portion.adds ? rows.values[to + j] + sum : sum;
      }
    }
  }
};

/// The second stage's scratch lies over that of all but the first strand of the first.
struct SumFusedProducts {
  BinRows rows;
  DeviceCsrView inner;
  Stage first;
  Stage second;
  int crew_bytes = spread(first.shape.leads() * int{sizeof(ScalarLead)} + 4 * (first.capacity + 1) +
                          std::max(8 * first.scalars(), 8 * (first.capacity + second.scalars()) + 4 * second.capacity));

  SHEAF_TEAM_INLINE void operator()(const gpu::Team& team) const {
    const Crew crew(team, first.shape.lanes);
    const Index row = rows.row_of(crew);
    const InScratch<ScalarLead> leads{gpu::in_register(crew.index() * crew_bytes)};
    const auto columns = leads.after<Index>(first.shape.leads());
    const Index entries = rows.has_work(crew) ? inner.length(row) : 0;
    const Sums middle(crew, first, columns, columns.after<Scalar>(first.capacity + 1),
                      inner.column_indices + inner.row_starts[row], entries, entries);
    add_scalars<false>(middle, rows.left_row(row), leads);
    if (first.shape.strands() > 1) {
      SHEAF_UNROLL_BY(1)
      for (int i = crew.lane; i < entries; i += crew.lanes) middle.values(crew, i) = middle.total(i);
      team.lane_barrier();
    }

    const Blocks& result = rows.result;
    const auto values = middle.values.after(first.capacity);
    const Index start = result.row_starts[row];
    const Index length = rows.has_work(crew) ? result.length(row) : 0;
    const Sums sums(crew, second, values.after<Index>(second.scalars()), values, result.column_indices + start, length,
                    length);
    add_scalars<false>(sums, {&columns(crew), &middle.values(crew), entries}, leads);
    SHEAF_UNROLL_BY(1)
    for (int i = crew.lane; i < length; i += crew.lanes) rows.values[start + i] = sums.total(i);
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

/// More strands pay if each still has `least_walk` entries of the left factor, or if the device would otherwise idle.
int lanes_for(const Device& device, const Bin& bin, CrewShape shape, int least_walk) {
  const Offset resident = Offset{device.properties().processors} * 1024;
  const Index walk = bin.left_entries / bin.count;
  while (shape.lanes < gpu::lanes &&
         walk >= 2 * shape.strands() * (Offset{bin.count} * shape.lanes < resident ? 2 : least_walk))
    shape.lanes *= 2;
  return shape.lanes;
}

template <int MinTeams, class Kernel>
void launch(Device& device, const char* label, const Kernel& kernel, int lanes) {
  gpu::launch_teams<256, MinTeams>(device, label, teams_for(device, kernel.rows.count, lanes, kernel.crew_bytes),
                                   kernel);
}

}  // namespace

void sum_products(Device& device, const Bin& bin, const Operands& operands, Scalar* values, bool is_masked) {
  const auto& [left, right, result] = operands;
  const Index longest = bin.longest_result;
  Stage stage = stage_for(right, longest * left.height * right.width);
  stage.is_masked = is_masked;
  stage.is_cut = bin.portions.size() > 0;
  if (bin.count == 0) return;
  stage.shape.lanes = stage.is_cut ? gpu::lanes : lanes_for(device, bin, stage.shape, 24);
  const BinRows rows{bin.count, bin.rows, left, result, values};
  const Portions cut{bin.portions.data(), bin.leads.data(), bin.reaches.data(), bin.partial_sums.data(),
                     bin.arrivals.data()};
  const int lanes = stage.shape.lanes;
  const bool has_blocks = left.height * right.height * right.width > 1;
  if (has_blocks && stage.is_cut) {
    launch<3>(device, "sheaf::product::sum_cut_blocks", SumProducts<Form::cut_blocks>{rows, cut, stage, longest},
              lanes);
  } else if (has_blocks) {
    launch<3>(device, "sheaf::product::sum_blocks", SumProducts<Form::blocks>{rows, cut, stage, longest}, lanes);
  } else if (stage.is_masked || stage.is_cut) {
    if (stage.is_cut) stage.cells = std::max(longest, 256);
    launch<4>(device, "sheaf::product::sum_filtered", SumProducts<Form::filtered_scalars>{rows, cut, stage, longest},
              lanes);
  } else {
    launch<4>(device, "sheaf::product::sum_scalars", SumProducts<Form::scalars>{rows, cut, stage, longest}, lanes);
  }
}

void sum_fused_products(Device& device, const Bin& bin, const Operands& operands, const Blocks& middle,
                        const DeviceCsrView& inner, Scalar* values) {
  Stage first = stage_for(middle, bin.longest_inner);
  Stage second = stage_for(operands.right, bin.longest_result);
  const int lanes = std::max(lanes_for(device, bin, first.shape, 8), second.shape.lanes);
  first.shape.lanes = second.shape.lanes = lanes;
  const BinRows rows{bin.count, bin.rows, operands.left, operands.result, values};
  launch<4>(device, "sheaf::product::sum_fused", SumFusedProducts{rows, inner, first, second}, lanes);
}

}  // namespace sheaf::product

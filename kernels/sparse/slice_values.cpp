// Moves a matrix's values into its slices. Each lane finds its entries from the row starts, so no map is kept.
#include "kernels/sparse/slice_crew.hpp"
#include "kernels/sparse/slice_product.hpp"

namespace sheaf {
namespace {

/// If Plain, there are no scales, and values keep their precision. If Complex, it moves one part of each.
template <int Block, bool Plain, bool Complex = false>
struct PackSlice {
  using Crew = backend::SliceCrew;
  static constexpr int height = Crew::height;

  SliceView layout;
  SourceRows rows;
  Scales scales;
  SliceValues into;
  int part = 0;

  SHEAF_TEAM_INLINE Scalar value(Offset k) const { return rows.values[Complex ? 2 * k + part : k]; }
  SHEAF_TEAM_INLINE bool takes(Index row) const { return row < 0 || (row >= rows.first_row && row < rows.end_row); }

  SHEAF_TEAM_INLINE static Scalar factor(const Scalar* factors, Index at) {
    return !Plain && factors != nullptr ? factors[at] : 1;
  }

  SHEAF_TEAM_INLINE void store(Offset place, Scalar number) const {
    if (!Plain && into.single != nullptr) {
      into.single[place] = static_cast<float>(number);
    } else {
      into.full[Complex ? complex_place(Backend{}, place, part) : place] = number;
    }
  }

  SHEAF_TEAM_INLINE void pack_blocks(const Slice& slice, Index row, Offset place) const {
    if (!takes(row * Block)) return;
    const Offset end = place + Offset{slice.steps} * Block * Block * height;
    Scalar entries[Block * Block] = {};
    const auto store_block = [&](Index column) {
      if (scales.rows != nullptr || scales.columns != nullptr) {
        SHEAF_UNROLL
        for (int e = 0; e < Block * Block; ++e) {
          entries[e] *=
              factor(scales.rows, row * Block + e / Block) * factor(scales.columns, column * Block + e % Block);
        }
      }
      SHEAF_UNROLL
      for (int e = 0; e < Block * Block; ++e, place += height) store(place, std::exchange(entries[e], 0));
    };
    if (row >= 0) {
      merge_block_row<Block>(
          rows.row_starts, rows.column_indices, rows.first_entry, row,
          [&](int i, int j, Index k) { entries[i * Block + j] += value(k); }, store_block);
    }
    for (; place < end; place += height) store(place, 0);
  }

  SHEAF_TEAM_INLINE void pack_entries(const Slice& slice, int lane, const LaneEntries& own, Offset place) const {
    if (!takes(own.row)) return;
    const int steps =
        slice.kind < SliceKind::whole_row ? slice.steps : (slice.steps * value_unit - lane + height - 1) / height;
    const Index count = own.count();
    const Index first = own.first - rows.first_entry;
    const bool is_diagonals = slice.kind == SliceKind::diagonals;
    const bool has_gaps = is_diagonals && count < steps;
    const bool scales_columns = !Plain && scales.columns != nullptr;
    const auto diagonal = [&](Index step) { return own.row + layout.table[slice.first_index + step]; };
    const Scalar row_factor = count > 0 ? factor(scales.rows, own.row) : 1;
    if (Crew::own_lanes > 1 && !has_gaps) {
      const auto copy = [&](const auto& factor_at) {
        SHEAF_UNROLL_BY(2)
        for (Offset step = 0, k = first; step < count; ++step, k += own.stride) {
          store(place + step * height, Plain ? value(k) : value(k) * factor_at(k));
        }
      };
      scales_columns ? copy([&](Offset k) { return row_factor * scales.columns[rows.column_indices[k]]; })
                     : copy([&](Offset /*k*/) { return row_factor; });
      for (Offset step = count; step < steps; ++step) store(place + step * height, 0);
      return;
    }
    // A GPU issues a batch's loads together.
    constexpr int batch = Crew::own_lanes == 1 ? 8 : 1;
    for (Index step = 0, taken = 0; step < steps; step += batch) {
      Index entries[batch];
      Index columns[batch] = {};
      Scalar numbers[batch];
      SHEAF_UNROLL
      for (int k = 0; k < batch; ++k) {
        const bool is_stored = taken < count && (!has_gaps || rows.column_indices[first + taken] == diagonal(step + k));
        entries[k] = is_stored ? first + taken++ * own.stride : -1;
      }
      SHEAF_UNROLL
      for (int k = 0; k < batch; ++k) numbers[k] = entries[k] >= 0 ? value(entries[k]) : 0;
      if (scales_columns) {
        SHEAF_UNROLL
        for (int k = 0; k < batch; ++k) {
          const Index* from = is_diagonals ? layout.table + slice.first_index : rows.column_indices;
          columns[k] = entries[k] >= 0 ? from[is_diagonals ? step + k : entries[k]] : 0;
        }
      }
      SHEAF_UNROLL
      for (int k = 0; !Plain && k < batch; ++k) {
        const bool has_factor = scales_columns && entries[k] >= 0;
        numbers[k] *= row_factor * (has_factor ? scales.columns[columns[k] + (is_diagonals ? own.row : 0)] : 1);
      }
      SHEAF_UNROLL
      for (int k = 0; k < batch; ++k) {
        if (step + k < steps) store(place + (step + k) * height, numbers[k]);
      }
    }
  }

  /// For one thread with all the lanes: packs a slice step by step if it has no padding.
  SHEAF_TEAM_INLINE bool try_whole_steps(const Slice& slice, Index index) const {
    if (Offset{index + 1} * height > layout.lane_rows) return false;
    Index firsts[Crew::own_lanes];
    Scalar row_factors[Crew::own_lanes];
    for (int lane = 0; lane < Crew::own_lanes; ++lane) {
      const Index row = layout.row_at(index * height + lane);
      if (!takes(row) || rows.row_starts[row + 1] - rows.row_starts[row] != slice.steps) return false;
      firsts[lane] = rows.row_starts[row] - rows.first_entry;
      row_factors[lane] = factor(scales.rows, row);
    }
    for (Index step = 0; step < slice.steps; ++step) {
      Scalar numbers[Crew::own_lanes];
      SHEAF_UNROLL
      for (int lane = 0; lane < Crew::own_lanes; ++lane) {
        const Index k = firsts[lane] + step;
        numbers[lane] = value(k);
        if (!Plain)
          numbers[lane] *= row_factors[lane] * (scales.columns != nullptr ? scales.columns[rows.column_indices[k]] : 1);
      }
      SHEAF_UNROLL
      for (int lane = 0; lane < Crew::own_lanes; ++lane)
        store((Offset{slice.first_value} + step) * height + lane, numbers[lane]);
    }
    return true;
  }

  SHEAF_TEAM_INLINE void operator()(const Crew& crew, Index index) const {
    const Slice slice = layout.slices[index];
    if (Block == 1 && Crew::own_lanes > 1 && try_whole_steps(slice, index)) return;
    for (int own = 0; own < Crew::own_lanes; ++own) {
      const int lane = crew.lane(own);
      const Offset place = Offset{slice.first_value} * value_unit + lane;
      if constexpr (Block > 1) {
        pack_blocks(slice, layout.row_in_lane(Offset{index} * height + lane), place);
      } else {
        pack_entries(slice, lane, entries_of_lane<height>(layout, rows.row_starts, index, lane), place);
      }
    }
  }
};

struct PackBothParts {
  PackSlice<1, true, true> one;

  SHEAF_TEAM_INLINE void operator()(const backend::SliceCrew& crew, Index index) const {
    for (auto each = one; each.part < 2; ++each.part) each(crew, index);
  }
};

template <int Block, bool Plain>
void pack(Device& device, const PackSlice<Block, Plain>& body) {
  backend::for_each_slice(device, "sheaf::spmv::pack", body.layout.slice_count, body);
}

}  // namespace

void pack_slices(Backend /*tag*/, Device& device, const SliceView& layout, const SourceRows& rows, Scales scales,
                 SliceValues into) {
  if (layout.block_size == 1 && scales.rows == nullptr && scales.columns == nullptr && into.single == nullptr) {
    return pack(device, PackSlice<1, true>{layout, rows, scales, into});
  }
  with_constant<1, max_block_size>(layout.block_size, [&]<int Block>() {
    pack(device, PackSlice<Block, false>{layout, rows, scales, into});
  });
}

void pack_complex_slices(Backend /*tag*/, Device& device, const SliceView& layout, const SourceRows& rows,
                         Scalar* into) {
  backend::for_each_slice(device, "sheaf::spmv::pack", layout.slice_count, PackBothParts{{layout, rows, {}, {into}}});
}

}  // namespace sheaf

// The product in its many-thread shape: a slice is a group of lanes.
#include "kernels/backend/gpu_loops.hpp"
#include "kernels/sparse/slice_product.hpp"

namespace sheaf {
namespace {

using gpu::lanes;

template <int Block>
struct MultiplySlices {
  SliceView matrix;
  Product product;

  /// Steps whose loads are all issued before any is used.
  static constexpr int batch = Block == 1 ? 8 : Block == 2 ? 2 : 1;
  using Sums = std::array<Scalar, Block>;

  template <class Column, class Decode = std::identity>
  SHEAF_TEAM_INLINE Sums sum_steps(const Scalar* values, int steps, const Column& column,
                                   const Decode& decode = {}) const {
    Sums sums{};
    for (int first = 0; first < steps; first += batch, values += batch * Block * Block * lanes) {
      Index columns[batch];
      Scalar entries[batch][Block * Block];
      Scalar x[batch][Block];
      SHEAF_UNROLL
      for (int k = 0; k < batch; ++k) {
        const bool within = first + k < steps;
        columns[k] = within ? column(first + k) : 0;
        SHEAF_UNROLL
        for (int e = 0; e < Block * Block; ++e) {
          entries[k][e] = within ? gpu::load_once(values + (k * Block * Block + e) * lanes) : 0;
        }
      }
      SHEAF_UNROLL
      for (int k = 0; k < batch; ++k) {
        SHEAF_UNROLL
        for (int j = 0; j < Block; ++j) x[k][j] = first + k < steps ? product.x[decode(columns[k]) * Block + j] : 0;
      }
      SHEAF_UNROLL
      for (int k = 0; k < batch; ++k) {
        SHEAF_UNROLL
        for (int e = 0; e < Block * Block; ++e) {
          sums[e / Block] += entries[k][e] * (entries[k][e] != 0 ? x[k][e % Block] : 0);
        }
      }
    }
    return sums;
  }

  SHEAF_TEAM_INLINE Sums multiply(const Slice& slice, int lane) const {
    const Scalar* values = matrix.values + Offset{slice.first_value} * lanes + lane;
    if (Block == 1 && slice.kind == SliceKind::diagonals) {
      const Index* offsets = matrix.table + slice.first_index;
      return sum_steps(values, slice.steps, [&](int step) { return slice.base + lane + offsets[step]; });
    }
    if (slice.kind == SliceKind::short_columns) {
      const std::uint16_t* indices = matrix.short_indices + slice.first_index + lane;
      return sum_steps(values, slice.steps,
                       [&](int step) { return slice.base + gpu::load_once(indices + step * lanes); });
    }
    if (slice.kind == SliceKind::windows) {
      const std::uint16_t* codes = matrix.short_indices + slice.first_index + lane;
      const Index* bases = matrix.table + slice.base;
      return sum_steps(
          values, slice.steps, [&](int step) { return Index{gpu::load_once(codes + step * lanes)}; },
          [&](Index code) { return bases[code >> window_bits] + (code & ((1 << window_bits) - 1)); });
    }
    const Index* indices = matrix.indices + slice.first_index + lane;
    return sum_steps(values, slice.steps, [&](int step) { return gpu::load_once(indices + step * lanes); });
  }

  SHEAF_TEAM_INLINE void operator()(const gpu::Team& team) const {
    if (product.is_skipped()) return;
    const int lane = team.rank() % lanes;
    std::array<Scalar, 2> dots{};
    for (Index index = team.index() * gpu::loop_groups + team.rank() / lanes; index < matrix.slice_count;
         index += team.count() * gpu::loop_groups) {
      const Slice slice = matrix.slices[index];
      Sums sums = multiply(slice, lane);
      if (Block == 1 && slice.kind >= SliceKind::whole_row) {
        gpu::combine_lanes<lanes>(team, sums);
        if (lane == 0 && slice.kind == SliceKind::whole_row) finish_row(product, slice.base, sums[0], dots);
        if (lane == 0 && slice.kind == SliceKind::row_piece) matrix.piece_sums[slice.base] = sums[0];
        continue;
      }
      const Offset place = Offset{index} * lanes + lane;
      const Offset row = matrix.lane_rows != nullptr ? gpu::load_once(matrix.lane_rows + place) : place;
      if (row < 0 || row >= matrix.block_rows) continue;
      SHEAF_UNROLL
      for (int i = 0; i < Block; ++i) finish_row(product, row * Block + i, sums[i], dots);
    }
    if (product.dot_with == nullptr) return;
    gpu::combine_team<gpu::loop_threads>(team, dots, team.scratch());
    if (team.rank() != 0) return;
    product.dots[2 * team.index()] = dots[0];
    product.dots[2 * team.index() + 1] = dots[1];
  }
};

}  // namespace

void multiply_slices(Gpu /*tag*/, Device& device, const SliceView& matrix, Product product) {
  gpu::for_each(
      device, "sheaf::spmv::reorder", matrix.ordered_columns,
      SHEAF_LAMBDA(Offset column) { reorder_x(matrix, product.x, column); });
  if (matrix.ordered_columns > 0) product.x = matrix.ordered_x;
  // Dots need few partial sums; a plain product balances best with a group for each slice.
  const Index teams = product.dot_with != nullptr ? matrix.parts : divide_up(matrix.slice_count, gpu::loop_groups);
  with_constant<1, max_block_size>(matrix.block_size, [&]<int Block>() {
    gpu::launch_teams<gpu::loop_threads, (Block <= 3 ? 4 : 2)>(
        device, "sheaf::spmv::execute", {teams, gpu::loop_threads, 2 * sizeof(Scalar) * gpu::loop_groups},
        MultiplySlices<Block>{matrix, product});
  });
  gpu::for_each(
      device, "sheaf::spmv::split_rows", matrix.split_row_count,
      SHEAF_LAMBDA(Offset index) { finish_split_row(matrix, product, index); });
}

}  // namespace sheaf

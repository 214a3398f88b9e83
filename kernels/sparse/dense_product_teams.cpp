// Sparse times dense in its many-thread shape. Lanes form tiles: across, they take columns of X that are side by side,
// and down, they take a row's entries in turn. A short row has a tile, and a longer one has all the lanes of a group.
// The longest are first summed in runs of entries, so that the time does not depend on how rows share them.
#include <bit>

#include "kernels/backend/bits.hpp"
#include "kernels/backend/early_launch.hpp"
#include "kernels/backend/gpu_loops.hpp"
#include "kernels/sparse/dense_product.hpp"

namespace sheaf {
namespace {

using gpu::lanes;

constexpr int team_threads = 128;
constexpr int team_groups = team_threads / lanes;
constexpr Index run_length = dense_run_length;

/// Each lane has Count columns, a tile's width apart.
template <int Count>
struct Tiles {
  using Sums = std::array<Scalar, Count>;
  DeviceCsrView matrix;
  StridedProduct product;
  int width_bits;
  /// Each has the columns of one tile.
  Index panels;
  /// For each run and column, the sum of a long row that has the run's first entry, and of one that starts later.
  Scalar* run_sums;

  SHEAF_TEAM_INLINE Index first_column(const gpu::Team& team) const {
    return (team.index() % panels * Count << width_bits) + (team.rank() & ((1 << width_bits) - 1));
  }
  SHEAF_TEAM_INLINE Index group(const gpu::Team& team) const {
    return team.index() / panels * team_groups + team.rank() / lanes;
  }
  SHEAF_TEAM_INLINE Scalar* sums_of_run(Index run, bool starts_later) const {
    return run_sums + (Offset{run} * 2 + starts_later) * product.columns;
  }

  template <class Visit>
  SHEAF_TEAM_INLINE void for_each_column(Index first, const Visit& visit) const {
    SHEAF_UNROLL
    for (int k = 0; k < Count; ++k) {
      if (first + (k << width_bits) < product.columns) visit(k, first + (k << width_bits));
    }
  }

  /// Adds up the lanes down each tile, which has 2 to the power of `depth_bits` of them.
  SHEAF_TEAM_INLINE void combine(const gpu::Team& team, Sums& sums, int depth_bits) const {
    for (int bit = width_bits; bit < width_bits + depth_bits; ++bit) {
      SHEAF_UNROLL
      for (Scalar& sum : sums) sum += team.shuffle_xor(sum, 1 << bit);
    }
  }

  SHEAF_TEAM_INLINE Sums sum_entries(const gpu::Team& team, Index first, Index count, int depth_bits) const {
    constexpr int batch = Count <= 2 ? 4 : 2;
    const Index own_column = first_column(team);
    const Scalar* const own_x = product.x.data + own_column * product.x.column_step;
    const Offset x_step = product.x.column_step << width_bits;
    const int depth = 1 << depth_bits;
    Sums sums{};
    SHEAF_UNROLL_BY(1)
    for (Index k = team.rank() >> width_bits & (depth - 1); k < count; k += batch * depth) {
      Index rows[batch];
      Scalar values[batch];
      Sums x[batch] = {};
      SHEAF_UNROLL
      for (int b = 0; b < batch; ++b) {
        const bool within = k + b * depth < count;
        rows[b] = within ? matrix.column_indices[first + k + b * depth] : 0;
        values[b] = within ? matrix.values[first + k + b * depth] : 0;
      }
      SHEAF_UNROLL
      for (int b = 0; b < batch; ++b) {
        const Scalar* from = own_x + rows[b] * product.x.row_step;
        if (k + b * depth < count)
          for_each_column(own_column, [&](int c, Index /*column*/) { x[b][c] = from[c * x_step]; });
      }
      SHEAF_UNROLL
      for (int b = 0; b < batch; ++b) {
        SHEAF_UNROLL
        for (int c = 0; c < Count; ++c) sums[c] += values[b] * x[b][c];
      }
    }
    combine(team, sums, depth_bits);
    return sums;
  }

  SHEAF_TEAM_INLINE int full_depth_bits() const { return lowest_bit(unsigned{lanes}) - width_bits; }
};

template <int Count>
struct SumRuns : Tiles<Count> {
  Index groups;
  Index runs;

  /// Two lanes look at each run's ends, and then all sum the long rows that they have found.
  SHEAF_TEAM_INLINE void operator()(const gpu::Team& team) const {
    gpu::admit_next_launch();
    const DeviceCsrView& matrix = this->matrix;
    const int lane = team.rank() % lanes;
    const Offset run = this->group(team) + Offset{lane / 2} * groups;
    // The run, whether the row starts after it does, and the row's first entry in it and their number.
    std::array<Index, 4> found{static_cast<Index>(run), lane % 2, 0, 0};
    if (this->group(team) < groups && run < runs) {
      const auto begin = static_cast<Index>(run * run_length);
      const Index end = begin + std::min(Index{run_length}, matrix.entries - begin);
      const Index row = count_below(matrix.row_starts + 1, matrix.rows - 1, lane % 2 == 0 ? begin + 1 : end);
      found[2] = std::max(begin, matrix.row_starts[row]);
      if (matrix.length(row) > run_length && (lane % 2 == 0 || found[2] > begin)) {
        found[3] = std::min(end, matrix.row_starts[row + 1]) - found[2];
      }
    }
    for (auto left = team.lanes_where(found[3] > 0); left != 0; left &= left - 1) {
      const std::array<Index, 4> part = team.shuffle(found, lowest_bit(left), lanes);
      const auto sums = this->sum_entries(team, part[2], part[3], this->full_depth_bits());
      Scalar* const into = this->sums_of_run(part[0], part[1] != 0);
      if (lane >> this->width_bits != 0) continue;
      this->for_each_column(this->first_column(team), [&](int c, Index column) { into[column] = sums[c]; });
    }
  }
};

template <int Count>
struct SumRows : Tiles<Count> {
  using typename Tiles<Count>::Sums;
  int depth_bits;
  Index longest_in_tile;

  SHEAF_TEAM_INLINE Sums add_runs(const gpu::Team& team, Index first, Index count) const {
    gpu::await_earlier_launches();
    Sums sums{};
    const Index last = (first + count - 1) / run_length;
    for (Index run = first / run_length + (team.rank() % lanes >> this->width_bits); run <= last;
         run += lanes >> this->width_bits) {
      const Scalar* from = this->sums_of_run(run, run * run_length < first);
      this->for_each_column(this->first_column(team), [&](int c, Index column) { sums[c] += from[column]; });
    }
    this->combine(team, sums, this->full_depth_bits());
    return sums;
  }

  SHEAF_TEAM_INLINE void store(const gpu::Team& team, Offset row, const Sums& sums) const {
    this->for_each_column(this->first_column(team),
                          [&](int c, Index column) { this->product.store(row, column, sums[c]); });
  }

  SHEAF_TEAM_INLINE void operator()(const gpu::Team& team) const {
    const int lane = team.rank() % lanes;
    const int tile_bits = this->width_bits + depth_bits;
    const Offset first_row = Offset{this->group(team)} * (lanes >> tile_bits);
    const Offset row = first_row + (lane >> tile_bits);
    const bool has_row = row < this->matrix.rows;
    const Index first = has_row ? this->matrix.row_starts[row] : 0;
    const Index count = has_row ? this->matrix.row_starts[row + 1] - first : 0;
    const bool is_short = count <= longest_in_tile;
    const int in_tile = lane & ((1 << tile_bits) - 1);
    const Sums own = this->sum_entries(team, first, is_short ? count : 0, depth_bits);
    if (has_row && is_short && in_tile >> this->width_bits == 0 && (count > 0 || this->product.beta != 1))
      store(team, row, own);
    for (auto left = team.lanes_where(!is_short && in_tile == 0); left != 0; left &= left - 1) {
      const int leader = lowest_bit(left);
      const std::array<Index, 2> part = team.shuffle(std::array{first, count}, leader, lanes);
      const Sums sums = part[1] > run_length ? add_runs(team, part[0], part[1])
                                             : this->sum_entries(team, part[0], part[1], this->full_depth_bits());
      if (lane >> this->width_bits == 0) store(team, first_row + (leader >> tile_bits), sums);
    }
    // The launch starts while the runs are being summed, and must not end before they are.
    if (team.index() == team.count() - 1) gpu::await_earlier_launches();
  }
};

int bits_for(Offset count) { return std::bit_width(std::uint64_t(std::max<Offset>(count, 1) - 1)); }

}  // namespace

void multiply_dense(Gpu /*tag*/, Device& device, const DeviceCsrView& matrix, const StridedProduct& product,
                    Scalar* run_sums) {
  const int lane_bits = bits_for(lanes);
  const int column_bits = bits_for(product.columns);
  const bool adjacent = product.x.column_step == 1;
  const int count_bits = std::min(column_bits, !adjacent || column_bits > 5 ? 3 : column_bits > 3 ? 2 : 1);
  const int width_bits = adjacent ? std::min(column_bits - count_bits, lane_bits) : 0;
  const Index panels = divide_up(product.columns, 1 << (width_bits + count_bits));

  // A lane takes a few entries of a usual row, or fewer if the device would otherwise be idle.
  const Offset mean = divide_up(matrix.entries, matrix.rows);
  const Offset resident_groups = Offset{device.properties().processors} * 2048 / lanes;
  int depth_bits = bits_for(divide_up<Offset>(mean, width_bits > 1 ? 64 : column_bits > 0 ? 16 : 8));
  const Offset tile_lanes = Offset{matrix.rows} * panels << width_bits;
  while (2 << depth_bits < mean && tile_lanes << depth_bits < resident_groups * lanes / 2) ++depth_bits;
  depth_bits = std::min(depth_bits, lane_bits - width_bits);
  const int tile_bits = width_bits + depth_bits;
  const auto longest_in_tile = static_cast<Index>(
      tile_bits == lane_bits ? run_length : std::min<Offset>(std::max<Offset>(2 * mean, 8 << depth_bits), run_length));

  const Index runs = run_sums != nullptr ? divide_up(matrix.entries, run_length) : 0;
  const auto run_groups =
      static_cast<Index>(std::max<Offset>(std::min<Offset>(runs, resident_groups), divide_up(runs, lanes / 2)));
  const Index row_groups = divide_up(matrix.rows, lanes >> tile_bits);
  const auto shape = [&](Index groups) {
    return gpu::TeamShape{Offset{divide_up(groups, team_groups)} * panels, team_threads};
  };
  with_constant<0, 3>(count_bits, [&]<int CountBits>() {
    constexpr int count = 1 << CountBits;
    constexpr int teams = count == 1 ? 12 : count == 2 ? 10 : count == 4 ? 9 : 6;
    const Tiles<count> tiles{matrix, product, width_bits, panels, run_sums};
    gpu::LaunchChain chain(device);
    chain.launch<team_threads, teams>("sheaf::spmm::runs", shape(run_groups), SumRuns<count>{tiles, run_groups, runs});
    chain.launch<team_threads, teams>("sheaf::spmm::execute", shape(row_groups),
                                      SumRows<count>{tiles, depth_bits, longest_in_tile});
  });
}

void copy_to_rows(Gpu /*tag*/, Device& device, Strided<const Scalar> x, Index rows, Index columns, Scalar* copy) {
  const int bits = bits_for(columns);
  constexpr int batch = 4;
  const Index stride = divide_up(rows, batch);
  gpu::for_each(
      device, "sheaf::spmm::transpose", Offset{stride} << bits, SHEAF_LAMBDA(Offset item) {
        const Offset column = item & ((1 << bits) - 1);
        const Offset row = item >> bits;
        if (column >= columns) return;
        Scalar values[batch];
        for (int k = 0; k < batch; ++k) values[k] = row + k * stride < rows ? x(row + k * stride, column) : 0;
        for (int k = 0; k < batch; ++k) {
          if (row + k * stride < rows) copy[(row + k * stride) * columns + column] = values[k];
        }
      });
}

}  // namespace sheaf

// The product in its many-thread shape: a slice is a group of lanes.
#include "kernels/backend/atomics.hpp"
#include "kernels/backend/early_launch.hpp"
#include "kernels/backend/gpu_loops.hpp"
#include "kernels/sparse/slice_product.hpp"

namespace sheaf {
namespace {

using gpu::lanes;

/// A split row is added up by whichever of its pieces ends last, or else by a second kernel. The first saves a launch,
/// but each piece's fence empties its processor's cache.
bool last_piece_adds(const SlicedMatrix& matrix) { return matrix.piece_count > 0 && matrix.piece_count <= 512; }

/// For one group of lanes. The order of the sum is fixed.
SHEAF_TEAM_INLINE void add_pieces(const gpu::Team& team, const SlicedMatrix& matrix, const Product& product,
                                  Index index, Offset width) {
  const int lane = team.rank() % lanes;
  const Index end = matrix.piece_starts[index + 1];
  for (int i = 0; i < width; ++i) {
    Scalar sum = 0;
    for (Index k = matrix.piece_starts[index] + lane; k < end; k += lanes) {
      sum += gpu::load_fresh(matrix.piece_sums + k * width + i);
    }
    sum = team.sum_lanes<lanes>(sum);
    std::array<Scalar, 2> unused{};
    if (lane == 0) finish_row<false>(matrix, product, matrix.row_at(matrix.lane_rows + index) * width + i, sum, unused);
  }
}

/// Each costs registers, so a kernel has at most one. A bare kernel also lacks the weights, and rows spread over lanes.
/// So does one that holds the start of x in scratch.
enum class Extra { bare, holding_x, none, dots, adding_pieces };

bool is_bare(const SlicedMatrix& matrix, const Product& product) {
  return matrix.spread_bits == 0 && product.alpha == 1 && product.addend == nullptr && product.second == nullptr &&
         product.scale == nullptr;
}

constexpr int holding_groups = 1024 / lanes;

template <class Value, int Block, Extra With, bool Complex = false>
struct MultiplySlices {
  SlicedMatrix matrix;
  const Value* all_values;
  Product product;
  Index held_columns = 0;

  static constexpr bool is_plain = With == Extra::bare || With == Extra::holding_x;
  /// Single precision serves multigrid, whose products are chained, short and seldom plain.
  static constexpr bool is_single = std::is_same_v<Value, float>;
  /// Steps whose loads are all issued before any is used.
  static constexpr int batch = Complex ? 4 : Block == 1 ? 8 : Block == 2 || is_single ? 2 : 1;
  static constexpr int parts = Complex ? 2 : 1;
  /// A lane's share of y, and of each step.
  static constexpr int width = Block * parts;
  static constexpr int step_values = Block * width;
  using Sums = std::array<Scalar, width>;

  SHEAF_TEAM_INLINE const Value* value_at(Offset place) const {
    return all_values + (Complex ? complex_place(Gpu{}, place, 0) : place);
  }

  SHEAF_TEAM_INLINE Scalar x_at(const gpu::Team& team, Index column) const {
    return With == Extra::holding_x && column < held_columns ? team.scratch()[column] : product.x[column];
  }

  template <class Column, class Decode = std::identity>
  SHEAF_TEAM_INLINE Sums sum_steps(const gpu::Team& team, const Value* values, int steps, const Column& column,
                                   const Decode& decode = {}) const {
    Sums sums{};
    for (int first = 0; first < steps; first += batch, values += batch * step_values * lanes) {
      Index columns[batch];
      Value entries[batch][step_values];
      Scalar x[batch][width];
      SHEAF_UNROLL
      for (int k = 0; k < batch; ++k) {
        const bool within = first + k < steps;
        columns[k] = within ? column(first + k) : 0;
        SHEAF_UNROLL
        for (int e = 0; e < step_values; ++e) {
          const int place = k * step_values * lanes + e * (Complex ? value_unit : lanes);
          entries[k][e] = within ? gpu::load_once(values + place) : 0;
        }
      }
      SHEAF_UNROLL
      for (int k = 0; k < batch; ++k) {
        SHEAF_UNROLL
        for (int j = 0; j < width; ++j) x[k][j] = first + k < steps ? x_at(team, decode(columns[k]) * width + j) : 0;
      }
      SHEAF_UNROLL
      for (int k = 0; k < batch; ++k) {
        SHEAF_UNROLL
        for (int e = 0; e < width * width; ++e) {
          Value entry = entries[k][Complex ? (e == 1 || e == 2) : e];
          if (Complex && e == (product.conjugated ? 2 : 1)) entry = -entry;
          sums[e / width] += entry * (entry != 0 ? x[k][e % width] : 0);
        }
      }
    }
    return sums;
  }

  SHEAF_TEAM_INLINE Sums multiply(const gpu::Team& team, const Slice& slice, int lane) const {
    const Value* values = value_at(Offset{slice.first_value} * value_unit + lane);
    if (Block == 1 && slice.kind == SliceKind::diagonals) {
      const Index* offsets = matrix.table + slice.first_index;
      return sum_steps(team, values, slice.steps, [&](int step) { return slice.base + lane + offsets[step]; });
    }
    if (slice.kind == SliceKind::short_columns) {
      const std::uint16_t* indices = matrix.short_indices + slice.first_index + lane;
      return sum_steps(team, values, slice.steps,
                       [&](int step) { return slice.base + gpu::load_once(indices + step * lanes); });
    }
    if (slice.kind == SliceKind::windows) {
      const std::uint16_t* codes = matrix.short_indices + slice.first_index + lane;
      const Index* bases = matrix.table + slice.base;
      return sum_steps(
          team, values, slice.steps, [&](int step) { return Index{gpu::load_once(codes + step * lanes)}; },
          [&](Index code) { return bases[code >> window_bits] + (code & ((1 << window_bits) - 1)); });
    }
    const Index* indices = matrix.indices + slice.first_index + lane;
    const int steps =
        slice.kind == SliceKind::columns ? slice.steps : (slice.steps * value_unit - lane + lanes - 1) / lanes;
    return sum_steps(team, values, steps, [&](int step) { return gpu::load_once(indices + step * lanes); });
  }

  /// Starts the slice's later batches on their way, since each would otherwise wait for memory in turn. Where x is so
  /// scattered that it needs 32-bit columns, the cache is better spent on x.
  SHEAF_TEAM_INLINE void prefetch(const Slice& slice, int lane) const {
    if (Block > 1 || (slice.kind != SliceKind::short_columns && slice.kind != SliceKind::windows)) return;
    const auto fetch = [&](const auto* data, int per_step) {
      constexpr int per_line = 128 / sizeof *data;
      for (int k = batch * per_step + lane * per_line; k < slice.steps * per_step; k += lanes * per_line)
        gpu::prefetch(data + k);
    };
    fetch(value_at(Offset{slice.first_value} * value_unit), parts * lanes);
    fetch(matrix.short_indices + slice.first_index, lanes);
  }

  SHEAF_TEAM_INLINE void finish_piece(const gpu::Team& team, Index piece, const Sums& sums) const {
    const bool leads = team.rank() % lanes == 0;
    SHEAF_UNROLL
    for (int i = 0; i < parts && leads; ++i) matrix.piece_sums[piece * parts + i] = sums[i];
    if (With != Extra::adding_pieces) return;
    const Index owner = matrix.piece_owners[piece];
    const Index pieces = matrix.piece_starts[owner + 1] - matrix.piece_starts[owner];
    if (!team.any_lane(leads && gpu::arrives_last(matrix.arrivals + owner, pieces))) return;
    team.lane_barrier();
    add_pieces(team, matrix, product, owner, parts);
  }

  SHEAF_TEAM_INLINE void run_slice(const gpu::Team& team, Index index, std::array<Scalar, 2>& dots) const {
    const int lane = team.rank() % lanes;
    const Slice slice = matrix.slices[index];
    const bool is_one_row = Block == 1 && slice.kind >= SliceKind::whole_row;
    const int spread = Block == 1 && !is_plain ? 1 << matrix.spread_bits : 1;
    Index row = (lane & (spread - 1)) == 0 ? matrix.row_in_lane(Offset{index} * lanes + lane) : -1;
    if (is_one_row) row = lane == 0 && slice.kind == SliceKind::whole_row ? slice.base : -1;
    prefetch(slice, lane);
    constexpr bool loads_terms_first = is_single && Block == 1;
    RowTerms<Scalar> terms;
    if constexpr (is_single) {
      gpu::await_earlier_launches();
      if (product.is_skipped()) return;
      if (loads_terms_first && row >= 0) terms = terms_of_row(product, row);
    }
    Sums sums = multiply(team, slice, lane);
    if (is_one_row) {
      gpu::combine_lanes<lanes>(team, sums);
      if (With != Extra::dots && slice.kind == SliceKind::row_piece) finish_piece(team, slice.base, sums);
    } else {
      for (int distance = 1; distance < spread; distance *= 2) {
        SHEAF_UNROLL
        for (int i = 0; i < parts; ++i) sums[i] += team.shuffle_xor(sums[i], distance);
      }
    }
    if (row < 0) return;
    SHEAF_UNROLL
    for (int i = 0; i < width && !is_plain; ++i) {
      if (!loads_terms_first) terms = terms_of_row(product, Offset{row} * width + i);
      sums[i] = terms.result(matrix, product, sums[i]);
    }
    SHEAF_UNROLL
    for (int i = 0; i < width; ++i) store_row<With == Extra::dots>(product, Offset{row} * width + i, sums[i], dots);
  }

  /// A team has a processor to itself, and an even share of the slices, which its groups take as they come free. Long
  /// rows come last in the matrix, and so first here.
  SHEAF_TEAM_INLINE void run_share(const gpu::Team& team) const {
    Index* const next_turn = reinterpret_cast<Index*>(team.scratch() + held_columns);
    for (Index k = team.rank(); k < held_columns; k += team.size()) team.scratch()[k] = product.x[k];
    if (team.rank() == 0) *next_turn = holding_groups;
    team.barrier();
    std::array<Scalar, 2> unused{};
    for (Index index = team.index() * holding_groups + team.rank() / lanes; index < matrix.slice_count;) {
      const Index own = team.rank() % lanes == 0 ? add_atomically(next_turn, 1) : 0;
      run_slice(team, matrix.slice_count - 1 - index, unused);
      const Index turn = team.shuffle(own, 0, lanes);
      index = (turn / holding_groups * team.count() + team.index()) * holding_groups + turn % holding_groups;
    }
  }

  /// A plain product balances best with a group for each slice; dots need few teams, to leave few partial sums.
  SHEAF_TEAM_INLINE void operator()(const gpu::Team& team) const {
    if (is_single) gpu::admit_next_launch();
    if (!is_single && product.is_skipped()) return;
    const int groups = team.size() / lanes;
    Index index = team.index() * groups + team.rank() / lanes;
    std::array<Scalar, 2> dots{};
    if constexpr (With == Extra::dots) {
      for (; index < matrix.slice_count; index += team.count() * groups) run_slice(team, index, dots);
      gpu::combine_team<gpu::loop_threads>(team, dots, team.scratch());
      if (team.rank() != 0) return;
      product.dots[2 * team.index()] = dots[0];
      product.dots[2 * team.index() + 1] = dots[1];
    } else if constexpr (With == Extra::holding_x) {
      run_share(team);
    } else if (index < matrix.slice_count) {
      run_slice(team, index, dots);
    }
  }
};

constexpr const char* label = "sheaf::spmv::execute";
/// Small teams leave fewer lanes idle as they end.
constexpr int small_team = 128;

gpu::TeamShape group_for_each_slice(const SlicedMatrix& matrix, int threads = small_team) {
  return {divide_up(matrix.slice_count, threads / lanes), threads};
}

template <int Block>
void launch_single(Device& device, const SlicedMatrix& matrix, const Product& product) {
  gpu::LaunchChain chain(device, product.follows_product);
  if (last_piece_adds(matrix)) {
    return chain.launch<small_team, 8>(
        label, group_for_each_slice(matrix),
        MultiplySlices<float, 1, Extra::adding_pieces>{matrix, matrix.values.single, product});
  }
  chain.launch<small_team, 8>(label, group_for_each_slice(matrix),
                              MultiplySlices<float, Block, Extra::none>{matrix, matrix.values.single, product});
}

template <int Block>
void launch_full(Device& device, const SlicedMatrix& matrix, const Product& product) {
  if (product.dot_with != nullptr && matrix.split_rows == 0) {
    return gpu::launch_teams<gpu::loop_threads, (Block <= 3 ? 4 : 2)>(
        device, label, {matrix.parts, gpu::loop_threads, 2 * sizeof(Scalar) * gpu::loop_groups},
        MultiplySlices<Scalar, Block, Extra::dots>{matrix, matrix.values.full, product});
  }
  // A power-law matrix is bound by cache hits on x, and measures faster with large teams.
  constexpr int large_team = Block == 1 ? 1024 : small_team;
  if (last_piece_adds(matrix)) {
    return gpu::launch_teams<small_team, 8>(
        device, label, group_for_each_slice(matrix),
        MultiplySlices<Scalar, 1, Extra::adding_pieces>{matrix, matrix.values.full, product});
  }
  const bool has_many_waves = matrix.slice_count > 1024 * device.properties().processors;
  const bool is_large_power_law = matrix.ordered_columns > 0 && matrix.split_rows > 0 && has_many_waves;
  if (Block == 1 && is_bare(matrix, product) && is_large_power_law) {
    // The most used columns come first. Scratch is taken from the cache, which must keep some.
    const Index held =
        lesser(Index(device.properties().scratch_bytes * 7 / 10 / sizeof(Scalar)), matrix.ordered_columns);
    return gpu::launch_teams<holding_groups * lanes>(
        device, label, {device.properties().processors, holding_groups * lanes, (held + 1) * sizeof(Scalar)},
        MultiplySlices<Scalar, 1, Extra::holding_x>{matrix, matrix.values.full, product, held});
  }
  if (Block == 1 && is_bare(matrix, product)) {
    return gpu::launch_teams<1024>(device, label, group_for_each_slice(matrix),
                                   MultiplySlices<Scalar, 1, Extra::bare>{matrix, matrix.values.full, product});
  }
  gpu::launch_teams<large_team>(device, label,
                                group_for_each_slice(matrix, is_large_power_law ? large_team : small_team),
                                MultiplySlices<Scalar, Block, Extra::none>{matrix, matrix.values.full, product});
}

template <Extra With>
void launch_complex(Device& device, const SlicedMatrix& matrix, const Product& product) {
  gpu::launch_teams<small_team, 8>(device, label, group_for_each_slice(matrix),
                                   MultiplySlices<Scalar, 1, With, true>{matrix, matrix.values.full, product});
}

}  // namespace

void multiply_slices(Gpu /*tag*/, Device& device, const SlicedMatrix& matrix, Product product) {
  gpu::for_each(
      device, "sheaf::spmv::reorder", matrix.ordered_columns,
      SHEAF_LAMBDA(Offset column) { reorder_x(matrix, product.x, column); });
  if (matrix.ordered_columns > 0) product.x = matrix.ordered_x;
  if (matrix.is_complex) {
    (last_piece_adds(matrix) ? launch_complex<Extra::adding_pieces> : launch_complex<Extra::none>)(device, matrix,
                                                                                                   product);
  } else if (matrix.values.single != nullptr) {
    with_constant<1, max_single_block_size>(matrix.block_size,
                                            [&]<int Block>() { launch_single<Block>(device, matrix, product); });
  } else {
    with_constant<1, max_block_size>(matrix.block_size,
                                     [&]<int Block>() { launch_full<Block>(device, matrix, product); });
  }
  if (last_piece_adds(matrix)) return;
  gpu::launch_teams<gpu::loop_threads>(
      device, "sheaf::spmv::split_rows", {divide_up(matrix.split_rows, gpu::loop_groups), gpu::loop_threads},
      SHEAF_LAMBDA(const gpu::Team& team) {
        const Index index = team.index() * gpu::loop_groups + team.rank() / lanes;
        if (index < matrix.split_rows && !product.is_skipped()) {
          add_pieces(team, matrix, product, index, matrix.is_complex ? 2 : 1);
        }
      });
}

}  // namespace sheaf

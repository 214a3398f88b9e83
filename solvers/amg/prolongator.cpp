#include "solvers/amg/prolongator.hpp"

#include "kernels/backend/error.hpp"
#include "solvers/amg/crew_loop.hpp"
#include "solvers/amg/tally.hpp"

namespace sheaf::amg {
namespace {

using backend::Crew;
using backend::only_if;

/// Each node's parents, ascending, at a distance of `nodes` from one to the next; and how many are in each part.
struct ParentLists {
  Index nodes;
  Index* parents;
  Index* owned_counts;
  /// Null without ghosts.
  Index* remote_counts;
};

void choose_parents(Device& device, const StrengthGraph& graph, const Index* aggregates, Index owned_aggregates,
                    int most_parents, ParentLists lists) {
  backend::for_each_task(
      device, "sheaf::amg::choose_parents", lists.nodes, SHEAF_LAMBDA(Offset item) {
        const auto node = static_cast<Index>(item);
        const Index own = aggregates[node];
        Index chosen[max_parents];
        int count = 0;
        if (own >= 0) {
          const Scalar scale = graph.scales[node];
          const auto is_parent = [&](const Entry& entry) -> bool {
            const Index aggregate = aggregates[entry.column];
            return graph.is_strong(entry.value * scale) & (aggregate >= 0) & (aggregate != own);
          };
          Tally<Index> tally;
          walk_where(graph.weights, node, is_parent, [&](const Entry& entry) {
            tally.add(aggregates[entry.column], static_cast<float>(entry.value * scale));
          });
          chosen[count++] = own;
          while (tally.count > 0 && count < most_parents) {
            const int best = tally.largest();
            int at = count++;
            for (; at > 0 && chosen[at - 1] > tally.names[best]; --at) chosen[at] = chosen[at - 1];
            chosen[at] = tally.names[best];
            tally.remove(best);
          }
        }
        int owned = 0;
        for (int i = 0; i < count; ++i) {
          lists.parents[Offset{i} * lists.nodes + node] = chosen[i];
          owned += chosen[i] < owned_aggregates;
        }
        lists.owned_counts[node] = owned;
        if (lists.remote_counts != nullptr) lists.remote_counts[node] = count - owned;
      });
}

/// The part whose `starts` are given, and whose parents are from `first_parent` on and follow those of `before`.
DeviceCsr expand_part(Device& device, ParentLists lists, Index* starts, const Index* before, Index first_parent,
                      Index parent_count, int height, int width) {
  const Index blocks = count_to_starts(Backend{}, device, starts, lists.nodes, "entries of a prolongator");
  const Index entries = narrow(Offset{blocks} * height * width, "entries of a prolongator");
  const Index rows = lists.nodes * height;
  Array<Index> row_start_array(device, "sheaf::amg::prolongator_starts", std::size_t(rows) + 1);
  Array<Index> column_array(device, "sheaf::amg::prolongator_columns", entries);
  Index* const row_starts = row_start_array.data();
  Index* const columns = column_array.data();
  backend::for_each_task(
      device, "sheaf::amg::list_parents", Offset{lists.nodes} + 1, SHEAF_LAMBDA(Offset node) {
        Index at = starts[node] * height * width;
        row_starts[node * height] = at;
        if (node == lists.nodes) return;
        const Index skipped = before == nullptr ? 0 : before[node + 1] - before[node];
        const Index count = starts[node + 1] - starts[node];
        for (int i = 0; i < height; ++i) {
          row_starts[node * height + i] = at;
          for (Index place = skipped; place < skipped + count; ++place) {
            const Index first = (lists.parents[Offset{place} * lists.nodes + node] - first_parent) * width;
            for (int c = 0; c < width; ++c) columns[at++] = first + c;
          }
        }
      });
  return {narrow(Offset{parent_count} * width, "rows of a coarse level"), std::move(row_start_array),
          std::move(column_array)};
}

/// The prolongator's arrays. A row's slots are its blocks in the owned part, and then in the remote one.
struct Slots {
  SplitRows pattern;
  Scalar* owned_values;
  Scalar* remote_values;
  int width;

  struct Row {
    Index owned_first;
    Index remote_first;
    int owned_count;
    int count;
  };

  SHEAF_INLINE Row open(Index row) const {
    const bool has_remote = pattern.remote.entries > 0;
    const int owned = pattern.owned.length(row) / width;
    return {pattern.owned.row_starts[row], has_remote ? pattern.remote.row_starts[row] : 0, owned,
            owned + (has_remote ? pattern.remote.length(row) / width : 0)};
  }
  /// The first column, with ghosts, or one that no aggregate has if the row has no such slot.
  SHEAF_INLINE Index column(const Row& row, int slot) const {
    if (slot < row.owned_count) return pattern.owned.column_indices[row.owned_first + slot * width];
    if (slot >= row.count) return std::numeric_limits<Index>::min();
    return pattern.owned.columns + pattern.remote.column_indices[row.remote_first + (slot - row.owned_count) * width];
  }
  SHEAF_INLINE Scalar* values(const Row& row, int slot) const {
    return slot < row.owned_count ? owned_values + row.owned_first + slot * width
                                  : remote_values + row.remote_first + (slot - row.owned_count) * width;
  }
};

void smooth_shape(Device& device, const Smoothing& smoothing, const Slots& given) {
  constexpr Scalar largest_gain = 1.75;
  backend::for_each_crew(
      device, "sheaf::amg::smooth_shape", smoothing.matrix, SHEAF_LAMBDA(Index row, const Crew& crew) {
        const Slots slots{given.pattern, given.owned_values, given.remote_values, 1};
        const Slots::Row place = slots.open(row);
        Index parents[max_parents];
        Scalar sums[max_parents];
        SHEAF_UNROLL
        for (int slot = 0; slot < max_parents; ++slot) {
          parents[slot] = slots.column(place, slot);
          sums[slot] = 0;
        }
        const Scalar* const shape = smoothing.shape;
        Scalar total = 0;
        walk(smoothing.matrix, row, crew, [&](const Entry& entry) {
          const Index aggregate = smoothing.aggregates[entry.column];
          const Scalar value = shape != nullptr ? entry.value * shape[entry.column] : entry.value;
          total += only_if(aggregate >= 0, value);
          SHEAF_UNROLL
          for (int slot = 0; slot < max_parents; ++slot) sums[slot] += only_if(parents[slot] == aggregate, value);
        });
        const Index own = smoothing.aggregates[row];
        total = crew.combine(total, Add{});
        Scalar kept = 0;
        Scalar outside = total;
        SHEAF_UNROLL
        for (int slot = 0; slot < max_parents; ++slot) {
          sums[slot] = crew.combine(sums[slot], Add{});
          kept += only_if(parents[slot] != own, sums[slot]);
          outside -= only_if(parents[slot] == own, sums[slot]);
        }
        // The other parents make up for those that are dropped, or the row would be smoothed too little.
        const Scalar ratio = Larger{}(outside / kept, 1);
        const Scalar gain = ratio < largest_gain ? ratio : largest_gain;
        const Scalar factor = -smoothing.damping * smoothing.inverse_diagonal[row];
        const Scalar of_own = (shape != nullptr ? shape[row] : 1) + factor * (total - gain * kept);
        SHEAF_UNROLL
        for (int slot = 0; slot < max_parents; ++slot) {
          if (slot >= place.count || !crew.leads()) continue;
          *slots.values(place, slot) =
              only_if(parents[slot] == own, of_own) + only_if(parents[slot] != own, factor * gain * sums[slot]);
        }
      });
}

/// A thread smooths `Chunk` candidates in one row.
template <int Chunk>
void smooth_candidates(Device& device, const Smoothing& smoothing, const Slots& slots) {
  const int count = smoothing.candidates.count;
  const int chunks = count / Chunk;
  backend::for_each_task(
      device, "sheaf::amg::smooth_candidates", Offset{smoothing.matrix.owned.rows} * chunks, SHEAF_LAMBDA(Offset item) {
        const auto row = static_cast<Index>(item / chunks);
        const auto first = static_cast<int>(item - Offset{row} * chunks) * Chunk;
        const Slots::Row place = slots.open(row);
        if (place.count == 0) return;
        const int height = smoothing.block_size;
        if (is_isolated(smoothing.matrix, row)) {
          for (int i = 0; i < place.count * Chunk; ++i) slots.values(place, i / Chunk)[first + i % Chunk] = 0;
          return;
        }
        const Index own = smoothing.aggregates[row / height];
        Index columns[max_parents];
        int own_slot = 0;
        SHEAF_UNROLL
        for (int slot = 0; slot < max_parents; ++slot) {
          columns[slot] = slots.column(place, slot);
          own_slot = columns[slot] == own * count ? slot : own_slot;
        }
        // The last sums are those of nodes that are left out.
        Scalar sums[max_parents + 1][Chunk] = {};
        Scalar run[Chunk] = {};
        int run_slot = max_parents;
        Index run_end = 0;
        const auto end_run = [&] {
          for (int c = 0; c < Chunk; ++c) {
            sums[run_slot][c] += run[c];
            run[c] = 0;
          }
        };
        const Scalar* const candidates = smoothing.candidates.values + first;
        walk(smoothing.matrix, row, Alone{}, [&](const Entry& entry) {
          if (entry.column >= run_end) {
            end_run();
            const Index node = entry.column / height;
            const Index aggregate = smoothing.aggregates[node];
            run_end = (node + 1) * height;
            run_slot = aggregate < 0 ? max_parents : own_slot;
            SHEAF_UNROLL
            for (int slot = 0; slot < max_parents; ++slot)
              run_slot = columns[slot] == aggregate * count ? slot : run_slot;
          }
          for (int c = 0; c < Chunk; ++c) run[c] += entry.value * candidates[Offset{entry.column} * count + c];
        });
        end_run();
        const Scalar factor = -smoothing.damping * smoothing.inverse_diagonal[row];
        for (int slot = 0; slot < place.count; ++slot) {
          Scalar* const values = slots.values(place, slot) + first;
          for (int c = 0; c < Chunk; ++c)
            values[c] = factor * sums[slot][c] + (slot == own_slot ? candidates[Offset{row} * count + c] : 0);
        }
      });
}

/// Multiplies each block by the inverse of its aggregate's triangle, leaving 0 for dependent candidates.
void divide_by_triangles(Device& device, const DeviceCsrView& part, Scalar* values, const Scalar* triangles,
                         int count) {
  backend::for_each_task(
      device, "sheaf::amg::orthogonalize", part.entries / count, SHEAF_LAMBDA(Offset piece) {
        Scalar* const row = values + piece * count;
        const Scalar* const triangle = triangles + Offset{part.column_indices[piece * count]} * count;
        for (int c = 0; c < count; ++c) {
          Scalar value = row[c];
          for (int i = 0; i < c; ++i) value -= row[i] * triangle[i * count + c];
          const Scalar pivot = triangle[c * count + c];
          row[c] = pivot != 0 ? value / pivot : 0;
        }
      });
}

}  // namespace

template <class Tag>
DeviceRowBlock Prolongator<Tag>::structure(Device& device, const StrengthGraph& graph, const Aggregates& aggregates,
                                           int most_parents, int height, int width) {
  const Index nodes = graph.weights.owned.rows;
  const auto ghosts = static_cast<Index>(aggregates.ghosts.size());
  const Array<Index> parents(device, "sheaf::amg::parents", std::size_t(nodes) * most_parents);
  const Array<Index> owned(device, "sheaf::amg::parent_counts", std::size_t(nodes) + 1);
  const Array<Index> remote(device, "sheaf::amg::parent_counts", ghosts > 0 ? std::size_t(nodes) + 1 : 0);
  const ParentLists lists{nodes, parents.data(), owned.data(), remote.data()};
  choose_parents(device, graph, aggregates.of_node.data(), aggregates.owned, most_parents, lists);
  DeviceRowBlock result;
  result.owned = expand_part(device, lists, owned.data(), nullptr, 0, aggregates.owned, height, width);
  if (ghosts > 0)
    result.remote = expand_part(device, lists, remote.data(), owned.data(), aggregates.owned, ghosts, height, width);
  return result;
}

template <class Tag>
void Prolongator<Tag>::values(Device& device, const Smoothing& smoothing, const DeviceRowBlock& pattern, Scalar* owned,
                              Scalar* remote) {
  const int count = smoothing.candidates.count;
  const Slots slots{{pattern.owned, pattern.remote}, owned, remote, count};
  // A rank without rows has no candidates either.
  if (smoothing.candidates.values == nullptr) return smooth_shape(device, smoothing, slots);
  constexpr int chunk = std::is_same_v<Tag, Gpu> ? 3 : 6;
  if (count % chunk == 0) {
    smooth_candidates<chunk>(device, smoothing, slots);
  } else if (count % 3 == 0) {
    smooth_candidates<3>(device, smoothing, slots);
  } else {
    smooth_candidates<1>(device, smoothing, slots);
  }
  divide_by_triangles(device, slots.pattern.owned, slots.owned_values, smoothing.triangles, count);
  divide_by_triangles(device, slots.pattern.remote, slots.remote_values,
                      smoothing.triangles + Offset{slots.pattern.owned.columns} * count, count);
}

template struct Prolongator<Backend>;

}  // namespace sheaf::amg

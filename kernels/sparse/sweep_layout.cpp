#include "kernels/sparse/sweep_layout.hpp"

#include "kernels/backend/atomics.hpp"
#include "kernels/backend/error.hpp"
#include "kernels/sparse/row_order.hpp"
#include "kernels/sparse/sweep_shapes.hpp"
#include "kernels/sparse/sweep_slots.hpp"

namespace sheaf {
namespace {

/// On a GPU a longer row is worth a team.
constexpr Index longest_for_lanes = std::is_same_v<Backend, Gpu> ? 2048 : std::numeric_limits<Index>::max();
constexpr int max_diagonals = 64;

/// A colour's rows are in this order.
enum RowClass { in_lane, across_lanes, across_team, row_classes };

/// Where each class of each colour starts.
struct Buckets {
  const Index* positions;
  const Index* slices;
  Index count;
};

/// For each slice of each triangle: first chooses its kind and counts, and then, given the places, describes it.
struct ShapeSlice {
  RowNeighbours neighbours;
  Buckets buckets;
  Index slice_count;
  int block;
  const Index* row_at;
  const RowShape* shapes;
  SweepSlice* slices;
  Index* unit_starts;
  Index* index_starts;
  /// Null while counting.
  Index* indices = nullptr;

  /// Lists the first lane's column on each diagonal that has entries, or returns -1 if there are more than `limit`.
  SHEAF_INLINE int list_diagonals(const SweepSlice& slice, bool upper, int limit, Index* list) const {
    int count = 0;
    std::uint64_t recent[2] = {0, 0};
    for (int lane = 0; lane < static_cast<int>(slice.rows) && count >= 0; ++lane) {
      const Index own = slice.first + lane;
      const std::uint64_t hash = shapes[row_at[own]].hash;
      if (hash == recent[0] || hash == recent[1]) continue;
      recent[1] = recent[0];
      recent[0] = hash;
      neighbours.for_each(row_at[own], [&](Index position) {
        if ((position > own) != upper) return true;
        const Index at = count_below(list, count, position - lane);
        if (at < count && list[at] == position - lane) return true;
        if (count == limit) {
          count = -1;
          return false;
        }
        for (int k = count++; k > at; --k) list[k] = list[k - 1];
        list[at] = position - lane;
        return true;
      });
    }
    return count;
  }

  SHEAF_INLINE void choose(Offset item, bool upper) const {
    const auto number = static_cast<Index>(upper ? item - slice_count : item);
    const Index bucket = count_below(buckets.slices, buckets.count, number + 1) - 1;
    const bool is_long = bucket % row_classes != in_lane;
    SweepSlice slice{};
    slice.first = buckets.positions[bucket] + (number - buckets.slices[bucket]) * (is_long ? 1 : sweep_height);
    const Index rows = is_long ? 1 : std::min(buckets.positions[bucket + 1] - slice.first, Index{sweep_height});
    slice.rows = is_long ? 0 : rows;
    Index steps = 0;
    for (int lane = 0; lane < rows; ++lane) steps = std::max(steps, shapes[row_at[slice.first + lane]].lengths[upper]);
    if (is_long) {
      // Blocks need whole steps.
      steps = round_up(steps, Index{block == 1 ? value_unit : sweep_height}) / value_unit;
    } else {
      // Diagonals may add steps, as long as they save bytes.
      Index list[max_diagonals];
      const int limit = std::min(steps + steps / (2 * block * block), Index{max_diagonals});
      const int diagonals = steps <= limit ? list_diagonals(slice, upper, limit, list) : -1;
      slice.is_diagonal = diagonals >= 0;
      steps = std::max(steps, diagonals);
    }
    slice.steps = steps;
    unit_starts[item] = is_long ? steps : steps * (sweep_height / value_unit);
    index_starts[item] = slice.is_diagonal ? steps : unit_starts[item] * value_unit;
    slices[item] = slice;
  }

  SHEAF_INLINE void operator()(Offset item) const {
    const bool upper = item >= slice_count;
    if (indices == nullptr) return choose(item, upper);
    SweepSlice& slice = slices[item];
    slice.first_unit = unit_starts[item];
    slice.first_index = index_starts[item];
    if (slice.is_diagonal) list_diagonals(slice, upper, slice.steps, indices + slice.first_index);
  }
};

/// For each lane of each slice of each triangle.
struct ListColumns {
  RowNeighbours neighbours;
  SweepView view;
  const RowShape* shapes;
  Index* indices;

  SHEAF_INLINE void operator()(Offset item) const {
    const SweepSlots slots{view.slices[item / sweep_height], static_cast<int>(item % sweep_height)};
    if (slots.slice.is_diagonal) return;
    const bool upper = item / sweep_height >= view.slice_count;
    const Index own = slots.position();
    const Index row = view.row_at[own];
    Index* const columns = indices + slots.slice.first_index;
    const bool is_long = slots.slice.rows == 0;
    if (is_long || slots.has_row()) {
      const RowShare entries(neighbours.pattern, row, slots.slice, slots.lane, sweep_height);
      Index k = neighbours.count_before(row, entries.begin)[upper];
      neighbours.for_each(row, entries.begin, entries.end, [&](Index position) {
        if ((position > own) == upper) columns[slots.place(k++)] = position;
        return true;
      });
    }
    if (is_long && !slots.has_row()) return;
    for (Index k = slots.has_row() ? shapes[row].lengths[upper] : 0; k < slots.count(); ++k) {
      columns[slots.place(k)] = slots.slice.first;
    }
  }
};

template <class T>
Array<T> array(Device& device, const char* label, Offset size) {
  return {device, label, static_cast<std::size_t>(size)};
}

/// The rows by colour and class.
KeyGroups group_rows(Device& device, const SweepPattern& given) {
  const DeviceCsrView pattern = given.pattern;
  const Index* const colours = given.colours;
  const int group = given.diagonal_block / given.block;
  const auto key_array = array<Index>(device, "sheaf::sweep::keys", pattern.rows);
  Index* const keys = key_array.data();
  const Array<Index> size_array(device, "sheaf::sweep::colour_sizes", std::vector<Index>(given.colour_count));
  Index* const sizes = size_array.data();
  const auto longest =
      static_cast<Index>(std::clamp<Offset>(Offset{pattern.entries} * 5 / 2 / pattern.rows, 32, longest_in_lane));
  // Only whether a colour fills a slice matters, which spares nearly all the atomics.
  backend::for_each_task(
      device, "sheaf::sweep::count_colours", pattern.rows / group, SHEAF_LAMBDA(Offset block) {
        if (load_published(sizes + colours[block]) < sweep_height) add_atomically(sizes + colours[block], Index{group});
      });
  backend::for_each_task(
      device, "sheaf::sweep::classify", pattern.rows, SHEAF_LAMBDA(Offset item) {
        const auto row = static_cast<Index>(item);
        const Index colour = colours[group == 1 ? row : row / group];
        const Index length = pattern.length(row);
        const bool is_long = length > longest || (sizes[colour] < sweep_height && length > 2 * sizes[colour]);
        keys[row] = colour * row_classes + (length > longest_for_lanes ? across_team
                                            : is_long                  ? across_lanes
                                                                       : in_lane);
      });
  return group_by_key(Backend{}, device, keys, pattern.rows,
                      narrow(Offset{given.colour_count} * row_classes, "colours"));
}

/// Within windows of each bucket, puts rows with triangles of like lengths together.
Array<Index> sort_windows(Device& device, const Index* row_at, Index rows, Buckets buckets, const RowShape* shapes,
                          Index window) {
  constexpr Index lengths = longest_in_lane + 1;
  auto result = array<Index>(device, "sheaf::sweep::rows", rows);
  Index* const keys = result.data();
  backend::for_each_task(
      device, "sheaf::sweep::length_keys", rows, SHEAF_LAMBDA(Offset position) {
        const RowShape shape = shapes[row_at[position]];
        const Index lower = shape.lengths[0] % lengths;
        const Index upper = shape.lengths[1] % lengths;
        // Up and down in turn, so that a slice with two lower lengths has like upper ones.
        keys[position] = lower * lengths + (lower % 2 == 0 ? upper : lengths - 1 - upper);
      });
  const KeyGroups by_length = group_by_key(Backend{}, device, keys, rows, lengths * lengths);
  const Index* const first_order = by_length.items.data();
  backend::for_each_task(
      device, "sheaf::sweep::window_keys", rows, SHEAF_LAMBDA(Offset k) {
        const Index position = first_order[k];
        const Index bucket = count_below(buckets.positions, buckets.count, position + 1) - 1;
        keys[k] = bucket + position / window;
      });
  const KeyGroups by_window = group_by_key(Backend{}, device, keys, rows, buckets.count + rows / window + 1);
  const Index* const second_order = by_window.items.data();
  backend::for_each(
      device, "sheaf::sweep::sort", rows, SHEAF_LAMBDA(Offset k) { keys[k] = row_at[first_order[second_order[k]]]; });
  return result;
}

Index find_pairs(Device& device, const SweepLayout& layout, Index rows) {
  const Index half = divide_up(rows, 2);
  if (!device.is_gpu() || layout.colour_count() != 2 || layout.colours[1].first_position != half) return 0;
  const Array<Index> answer(device, "sheaf::sweep::paired", std::vector<Index>{half});
  Index* const paired = answer.data();
  const Index* const row_at = layout.row_at.data();
  backend::for_each_task(
      device, "sheaf::sweep::find_pairs", rows, SHEAF_LAMBDA(Offset k) {
        if (row_at[k] / 2 != (k < half ? k : k - half)) publish(paired, 0);
      });
  return answer.to_host()[0];
}

/// Sets the layout's colours, and returns where each bucket's slices start.
std::vector<Index> count_slices(const std::vector<Index>& positions, SweepLayout& layout) {
  std::vector<Index> starts{0};
  for (std::size_t bucket = 0; bucket < positions.size(); ++bucket) {
    if (bucket % row_classes == in_lane) layout.colours.push_back({positions[bucket], starts.back(), 0});
    if (bucket + 1 == positions.size()) break;
    const Index rows = positions[bucket + 1] - positions[bucket];
    if (bucket % row_classes == across_team) layout.colours.back().team_rows = rows;
    starts.push_back(starts.back() + (bucket % row_classes == in_lane ? divide_up(rows, sweep_height) : rows));
  }
  return starts;
}

void describe_colours(Device& device, const Index* unit_starts, SweepLayout& layout) {
  std::vector<Index> first_slices;
  for (const SweepColour& colour : layout.colours) first_slices.push_back(colour.first_slice);
  layout.colour_slices = {device, "sheaf::sweep::colours", first_slices};
  const Array<TriangleLengths> first_units(device, "sheaf::sweep::colour_units", first_slices.size());
  const Index* const slices = layout.colour_slices.data();
  const Index slice_count = first_slices.back();
  TriangleLengths* const units = first_units.data();
  backend::for_each(
      device, "sheaf::sweep::colour_units", std::ssize(first_slices), SHEAF_LAMBDA(Offset colour) {
        units[colour][0] = unit_starts[slices[colour]];
        units[colour][1] = unit_starts[slice_count + slices[colour]];
      });
  for (std::size_t colour = 0; const TriangleLengths& found : first_units.to_host())
    layout.colours[colour++].first_units = found;
}

}  // namespace

SweepLayout lay_out_sweeps(Backend tag, Device& device, const SweepPattern& given) {
  const Index rows = given.pattern.rows;
  SweepLayout layout;
  KeyGroups groups = group_rows(device, given);
  const std::vector<Index> slice_starts = count_slices(groups.starts.to_host(), layout);
  const Array<Index> bucket_slices(device, "sheaf::sweep::buckets", slice_starts);
  const Buckets buckets{groups.starts.data(), bucket_slices.data(), given.colour_count * row_classes};
  const Index both = narrow(Offset{2} * slice_starts.back(), "slices");
  layout.slices = array<SweepSlice>(device, "sheaf::sweep::slices", both);
  layout.position_of = array<Index>(device, "sheaf::sweep::positions", rows);
  layout.row_at = std::move(groups.items);
  const auto shapes = array<RowShape>(device, "sheaf::sweep::shapes", rows);
  const auto unit_starts = array<Index>(device, "sheaf::sweep::unit_starts", both + 1);
  const auto index_starts = array<Index>(device, "sheaf::sweep::index_starts", both + 1);
  const auto chunks =
      array<TriangleLengths>(device, "sheaf::sweep::chunks", given.pattern.entries / RowNeighbours::chunk);
  const RowNeighbours neighbours{given.pattern, given.diagonal_block / given.block, layout.position_of.data(),
                                 chunks.data()};
  ShapeSlice shape{neighbours,
                   buckets,
                   both / 2,
                   given.block,
                   nullptr,
                   shapes.data(),
                   layout.slices.data(),
                   unit_starts.data(),
                   index_starts.data()};

  // Sorting rows by length saves padding, but breaks diagonals and scatters the vectors. So it is tried last, and in
  // small windows first.
  const Offset value_bytes = sizeof(Scalar) * given.block * given.block;
  const Offset tight_bytes = Offset{given.pattern.entries - rows} * (value_bytes + Offset{sizeof(Index)});
  Index units = 0;
  Index indices = 0;
  for (const Index window : {0, 64 * sweep_height, 1024 * sweep_height}) {
    if (window > 0) layout.row_at = sort_windows(device, shape.row_at, rows, buckets, shapes.data(), window);
    shape.row_at = layout.row_at.data();
    backend::invert_order(device, "sheaf::sweep::positions", rows, layout.position_of.data(), shape.row_at);
    backend::for_each_task(device, "sheaf::sweep::measure_chunks", Offset(chunks.size()), MeasureChunk{neighbours});
    backend::for_each_task(device, "sheaf::sweep::measure", rows, MeasureRow{neighbours, shapes.data()});
    backend::for_each_task(device, "sheaf::sweep::choose", both, shape);
    if (given.pattern.entries >> 23 >= value_unit && largest_key(tag, device, shape.unit_starts, both) >> 24 > 0) {
      throw Error(Error::Cause::unsupported, "a row is too long for sweeps");
    }
    units = count_to_starts(tag, device, shape.unit_starts, both, "values of sweeps");
    indices = count_to_starts(tag, device, shape.index_starts, both, "indices of sweeps");
    const Offset bytes = Offset{units} * value_unit * value_bytes + Offset{indices} * Offset{sizeof(Index)};
    if (bytes <= tight_bytes + tight_bytes / 10 || window >= rows) break;
  }

  describe_colours(device, shape.unit_starts, layout);
  layout.indices = array<Index>(device, "sheaf::sweep::indices", Offset{indices} + 1);
  layout.values = array<Scalar>(device, "sheaf::sweep::values", Offset{units} * value_unit * given.block * given.block);
  const Offset diagonal_size = Offset{rows} * given.block * given.diagonal_block;
  layout.diagonal = array<Scalar>(device, "sheaf::sweep::diagonal", diagonal_size);
  layout.inverses = array<Scalar>(device, "sheaf::sweep::inverses", given.diagonal_block > 1 ? diagonal_size : 0);
  layout.view = {.rows = rows,
                 .block = given.block,
                 .diagonal_block = given.diagonal_block,
                 .height = sweep_height,
                 .slices = layout.slices.data(),
                 .slice_count = both / 2,
                 .colour_slices = layout.colour_slices.data(),
                 .row_at = layout.row_at.data(),
                 .position_of = layout.position_of.data(),
                 .indices = layout.indices.data(),
                 .values = layout.values.data(),
                 .diagonal = layout.diagonal.data(),
                 .inverses = layout.inverses.data(),
                 .paired = neighbours.group == 1 ? find_pairs(device, layout, rows) : 0};
  shape.indices = layout.indices.data();
  backend::for_each_task(device, "sheaf::sweep::describe", both, shape);
  backend::for_each_task(device, "sheaf::sweep::list_columns", Offset{both} * sweep_height,
                         ListColumns{neighbours, layout.view, shapes.data(), shape.indices});
  backend::fill(device, "sheaf::sweep::clear", Offset(layout.values.size()), layout.values.data(), 0);
  return layout;
}

}  // namespace sheaf

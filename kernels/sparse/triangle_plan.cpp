#include "kernels/sparse/triangle_plan.hpp"

#include "kernels/backend/atomics.hpp"
#include "kernels/backend/error.hpp"
#include "kernels/sparse/lowest_row.hpp"

namespace sheaf {
namespace {

constexpr bool needs_places = std::is_same_v<Backend, Gpu>;

}  // namespace

TrianglePlan plan_triangle(Backend tag, Device& device, const DeviceCsrView& pattern, TriangleSettings settings,
                           Array<Index> order, const Index* vector_rows) {
  const std::size_t rows = pattern.rows;
  const bool is_unit = settings.diagonal == dense::Diagonal::unit;
  TrianglePlan plan;
  plan.matrix_rows = std::move(order);
  plan.vector_rows = {device, "sheaf::triangle::vector_rows", vector_rows != nullptr ? rows : 0};
  plan.starts = {device, "sheaf::triangle::starts", rows + 1};
  plan.weights = {device, "sheaf::triangle::weights", is_unit ? 0 : rows};
  TriangleView view{pattern.rows,
                    settings.side == dense::Triangle::lower,
                    plan.matrix_rows.data(),
                    vector_rows != nullptr ? plan.vector_rows.data() : plan.matrix_rows.data(),
                    plan.starts.data(),
                    nullptr,
                    nullptr,
                    plan.weights.data()};

  const Array<Index> place_of_row(device, "sheaf::triangle::places", needs_places ? rows : 0);
  const LowestRow without_diagonal(device);
  Array<bool> lacks_diagonal(device, "sheaf::triangle::lacks_diagonal", is_unit ? 0 : rows);
  bool* const lacks = lacks_diagonal.data();
  const DeviceCsrView matrix = pattern;
  Index* const places = place_of_row.data();
  Index* const counts = plan.starts.data();
  Index* const renamed = plan.vector_rows.data();
  unsigned* const lowest = without_diagonal.data();
  backend::for_each_task(
      device, "sheaf::triangle::count", view.rows, SHEAF_LAMBDA(Offset place) {
        const Index row = view.matrix_row(Index(place));
        counts[place] = count_on_side(matrix, view.is_lower, row);
        if (places != nullptr) places[row] = Index(place);
        if (renamed != nullptr) renamed[place] = vector_rows[row];
        if (is_unit) return;
        lacks[place] = matrix.find(row, row) < 0;
        if (lacks[place]) lower_atomically<unsigned>(lowest, row);
      });
  const std::size_t entries = count_to_starts(tag, device, counts, view.rows, "entries of a triangle");
  plan.needs = {device, "sheaf::triangle::needs", entries};
  plan.values = {device, "sheaf::triangle::values", entries};
  view.needs = plan.needs.data();
  view.values = plan.values.data();
  const Index* const names = needs_places ? places : vector_rows;
  backend::for_each_task(
      device, "sheaf::triangle::needs", view.rows, SHEAF_LAMBDA(Offset place) {
        const Index first = view.starts[place];
        const SideEntries side = view.side(matrix, Index(place));
        for (Index k = 0; k < side.count; ++k) {
          const Index column = matrix.column_indices[side[k]];
          view.needs[first + k] = names != nullptr ? names[column] : column;
        }
      });
  if (without_diagonal.get() >= 0) plan.lacks_diagonal = std::move(lacks_diagonal);
  plan.view = view;
  return plan;
}

Index fill_triangle(Backend /*tag*/, Device& device, const TrianglePlan& plan, const DeviceCsrView& matrix) {
  const LowestRow unusable(device);
  unsigned* const lowest = unusable.data();
  const TriangleView view = plan.view;
  const DeviceCsrView given = matrix;
  const bool* const lacks = plan.lacks_diagonal.data();
  // A GPU's threads share long rows, so that their accesses are adjacent.
  const int bits = needs_places && plan.values.size() > std::size_t{4} * view.rows ? 3 : 0;
  backend::for_each_task(
      device, "sheaf::triangle::values", Offset{view.rows} << bits, SHEAF_LAMBDA(Offset item) {
        const Offset place = item >> bits;
        const auto sharer = static_cast<Index>(item - (place << bits));
        const Index first = view.starts[place];
        const SideEntries side = view.side(given, Index(place));
        Scalar weight = 1;
        if (view.weights != nullptr) {
          const Scalar diagonal = lacks != nullptr && lacks[place] ? 0 : given.values[side[side.count]];
          weight = 1 / diagonal;
          if (sharer == 0) view.weights[place] = weight;
          if (!is_finite(weight) || !is_finite(diagonal))
            lower_atomically<unsigned>(lowest, view.matrix_row(Index(place)));
        }
        for (Index k = sharer; k < side.count; k += 1 << bits) view.values[first + k] = weight * given.values[side[k]];
      });
  return unusable.get();
}

PlacedTranspose transpose_triangle(Backend tag, Device& device, const TrianglePlan& plan) {
  const TriangleView view = plan.view;
  const std::size_t rows = view.rows;
  Array<Index> vector_rows(device, "sheaf::triangle::vector_rows", rows);
  const Array<Index> place_of_row(device, "sheaf::triangle::places", needs_places ? 0 : rows);
  Index* const renamed = vector_rows.data();
  Index* const places = place_of_row.data();
  backend::for_each_task(
      device, "sheaf::triangle::places", view.rows, SHEAF_LAMBDA(Offset place) {
        renamed[place] = view.vector_row(Index(place));
        if (places != nullptr) places[renamed[place]] = Index(place);
      });

  const Index entries = narrow(plan.needs.size() + rows, "entries of a triangle");
  const Array<Index> all_starts(device, "sheaf::triangle::starts", rows + 1);
  const Array<Index> all_columns(device, "sheaf::triangle::needs", entries);
  const Array<Scalar> all_values(device, "sheaf::triangle::values", entries);
  Index* const starts = all_starts.data();
  Index* const columns = all_columns.data();
  Scalar* const values = all_values.data();
  backend::for_each_task(
      device, "sheaf::triangle::unpack", view.rows + Offset{1}, SHEAF_LAMBDA(Offset place) {
        Index to = starts[place] = view.starts[place] + Index(place);
        if (place == view.rows) return;
        const Scalar diagonal = view.weights != nullptr ? 1 / view.weights[place] : 1;
        for (Index k = view.starts[place]; k < view.starts[place + 1]; ++k, ++to) {
          columns[to] = places != nullptr ? places[view.needs[k]] : view.needs[k];
          values[to] = diagonal * view.values[k];
        }
        columns[to] = Index(place);
        values[to] = diagonal;
      });
  return {transpose(tag, device, {view.rows, view.rows, entries, starts, columns, values}), std::move(vector_rows)};
}

}  // namespace sheaf

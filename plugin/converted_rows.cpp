#include "plugin/converted_rows.hpp"

#include <algorithm>
#include <array>

#include "plugin/handles.hpp"

namespace sheaf::plugin {
namespace {

/// PETSc's count of patterns can repeat, so this also has the sizes and the address of the arrays.
using PatternKey = std::array<std::int64_t, 6>;

struct Converted {
  PatternKey key{};
  Csr narrowed;
  Csr real;
};

Converted& converted_of(Mat part) { return attached<Converted>(as_object(part), "SheafConvertedRows"); }

}  // namespace

CsrView stored_rows(Mat part, const PetscRows& rows) {
  real_size(part->rmap);
  real_size(part->cmap);
  const Index entries = narrow(rows.rows == 0 ? 0 : rows.row_starts[rows.rows], "entries");
  CsrView view{static_cast<Index>(rows.rows), static_cast<Index>(rows.columns),
               reinterpret_cast<const Index*>(rows.row_starts), reinterpret_cast<const Index*>(rows.column_indices),
               as_reals(rows.values)};
  if (!has_wide_indices && !is_complex) return view;

  Converted& kept = converted_of(part);
  const PatternKey key{as_object(part)->id,
                       part->nonzerostate,
                       rows.rows,
                       rows.columns,
                       entries,
                       reinterpret_cast<std::intptr_t>(rows.column_indices)};
  if (key != kept.key) {
    kept = {};
    // No index exceeds the sizes that have been checked.
    if (has_wide_indices && rows.rows > 0) {
      kept.narrowed.row_starts.assign(rows.row_starts, rows.row_starts + rows.rows + 1);
      kept.narrowed.column_indices.assign(rows.column_indices, rows.column_indices + entries);
    }
    kept.key = key;
  }
  if (has_wide_indices) {
    view.row_starts = kept.narrowed.row_starts.data();
    view.column_indices = kept.narrowed.column_indices.data();
  }
  return view;
}

CsrView real_rows(Mat part, const CsrView& stored) {
  Csr& real = converted_of(part).real;
  const Index entries = narrow(Offset{4} * stored.entries(), "entries of a complex matrix's real form");
  const auto place = [&](Index row, Index k, int i, int j) { return 2 * (stored.row_starts[row + i] + k) + j; };
  if (real.rows() != 2 * stored.rows || real.columns != 2 * stored.columns) {
    Csr made{2 * stored.columns, std::vector<Index>(2 * std::size_t(stored.rows) + 1, entries),
             std::vector<Index>(entries), std::vector<Scalar>(entries)};
    for (Index row = 0; row < stored.rows; ++row) {
      for (int i = 0; i < 2; ++i) {
        made.row_starts[2 * row + i] = place(row, stored.row_starts[row], i, 0);
        for (Index k = stored.row_starts[row]; k < stored.row_starts[row + 1]; ++k) {
          for (int j = 0; j < 2; ++j) made.column_indices[place(row, k, i, j)] = 2 * stored.column_indices[k] + j;
        }
      }
    }
    real = std::move(made);
  }
  for (Index row = 0; row < stored.rows && stored.values != nullptr; ++row) {
    for (Index k = stored.row_starts[row]; k < stored.row_starts[row + 1]; ++k) {
      for_each_real(as_petsc(stored.values)[k],
                    [&](int i, int j, Scalar value) { real.values[place(row, k, i, j)] = value; });
    }
  }
  return real;
}

CsrView real_tiles(Mat part, const CsrView& stored, int stored_tile) {
  std::vector<Scalar>& values = converted_of(part).real.values;
  const Offset height = stored_tile;
  const Offset columns = stored.entries() * height;
  values.resize(4 * columns * height);
  for (Offset column = 0; column < columns; ++column) {
    for (Offset row = 0; row < height; ++row) {
      for_each_real(as_petsc(stored.values)[column * height + row],
                    [&](int i, int j, Scalar value) { values[(2 * column + j) * 2 * height + 2 * row + i] = value; });
    }
  }
  CsrView view = stored;
  view.values = values.data();
  return view;
}

}  // namespace sheaf::plugin

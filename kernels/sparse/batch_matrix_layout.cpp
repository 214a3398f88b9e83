#include "kernels/sparse/batch_matrix_layout.hpp"

#include <map>
#include <numeric>
#include <tuple>

#include "kernels/backend/error.hpp"
#include "kernels/sparse/csr.hpp"

namespace sheaf {
namespace {

using std::to_string;

void check_pattern(const BatchGroup& group) {
  if (std::ssize(group.row_starts) != Offset{group.rows} + 1) {
    reject(to_string(group.rows) + " rows need one more row start, not " + to_string(group.row_starts.size()));
  }
  const CsrView pattern{group.rows, group.rows, group.row_starts.data(), group.columns.data()};
  check_row_starts(pattern);
  if (pattern.entries() != std::ssize(group.columns)) {
    reject("its row starts end at " + to_string(pattern.entries()) + ", but it has " + to_string(group.columns.size()) +
           " columns");
  }
  check_columns(pattern);
  std::vector<Index> last_row(group.rows, -1);
  group.for_each_entry([&](Index row, Index column, Offset /*place*/) {
    if (std::exchange(last_row[column], row) == row) {
      reject("row " + to_string(row) + " repeats column " + to_string(column));
    }
  });
}

void check_group(const BatchGroup& group) {
  if (group.count < 0) reject("it cannot have " + to_string(group.count) + " members");
  if (group.rows < 1) reject("a member cannot have " + to_string(group.rows) + " rows");
  if (group.form == BatchGroup::Form::band && (group.lower < 0 || group.upper < 0)) {
    reject("bandwidths cannot be negative, but are " + to_string(group.lower) + " and " + to_string(group.upper));
  }
  if (group.form == BatchGroup::Form::csr) check_pattern(group);
  narrow(group.values_per_member(), "values of a member");
}

}  // namespace

void check_groups(std::span<const BatchGroup> groups) {
  Offset rows = 0;
  for (const BatchGroup& group : groups) {
    try {
      check_group(group);
      rows = narrow(rows + Offset{group.count} * group.rows, "rows");
    } catch (const Error& error) {
      throw Error(error.cause(), "group " + to_string(&group - groups.data()) + " of the batch: " + error.what());
    }
  }
}

Index entries_per_member(const BatchGroup& group) {
  const MemberShape shape = shape_of(group);
  Index entries = 0;
  for (Index i = 0; i < group.rows; ++i) entries += shape.row(i).count;
  return entries;
}

std::vector<Index> first_of_same_shape(std::span<const BatchGroup> groups) {
  const auto key = [](const BatchGroup* of) {
    return std::tie(of->form, of->rows, of->lower, of->upper, of->row_starts, of->columns);
  };
  const auto less = [&](const BatchGroup* a, const BatchGroup* b) { return key(a) < key(b); };
  std::map<const BatchGroup*, Index, decltype(less)> seen(less);
  std::vector<Index> first;
  for (const BatchGroup& group : groups) first.push_back(seen.emplace(&group, Index(first.size())).first->second);
  return first;
}

MemberShape shape_of(const BatchGroup& group) {
  const Index rows = group.rows;
  if (group.form == BatchGroup::Form::dense) return {rows, rows - 1, rows - 1, 0, 1, rows};
  if (group.form == BatchGroup::Form::band) {
    return {rows, group.lower, group.upper, group.upper, 1, group.lower + group.upper};
  }
  return {.rows = rows, .starts = group.row_starts.data(), .columns = group.columns.data()};
}

MemberShape transposed_shape_of(const BatchGroup& group, std::vector<Index>& tables) {
  MemberShape shape = shape_of(group);
  std::swap(shape.lower, shape.upper);
  std::swap(shape.row_step, shape.column_step);
  if (group.form != BatchGroup::Form::csr) return shape;

  tables.assign(group.row_starts.size() + 2 * group.columns.size(), 0);
  Index* starts = tables.data();
  Index* columns = starts + group.row_starts.size();
  Index* places = columns + group.columns.size();
  for (const Index column : group.columns) ++starts[column + 1];
  std::partial_sum(starts, columns, starts);
  std::vector<Index> next(starts, columns);
  group.for_each_entry([&](Index row, Index column, Offset place) {
    columns[next[column]] = row;
    places[next[column]++] = static_cast<Index>(place);
  });
  return {.rows = group.rows, .starts = starts, .columns = columns, .places = places};
}

RangeTable::RangeTable(Device& device, const char* label, const std::vector<Offset>& starts)
    : items_(starts.back()), starts_(device, label, starts) {
  std::vector<Index> hints(divide_up(items_, items_per_hint) + 1);
  Index range = 0;
  for (Offset k = 0; k < std::ssize(hints); ++k) {
    while (range + 2 < std::ssize(starts) && starts[range + 1] <= k * items_per_hint) ++range;
    hints[k] = range;
  }
  hints_ = {device, label, hints};
}

}  // namespace sheaf

#include "kernels/backend/bit_lanes.hpp"
#include "kernels/product/cpu_sums.hpp"

namespace sheaf::product {
namespace {

/// The left factor's entries from `first` to `end`. Those up to `known` may be read, to fetch their rows early.
struct LeftRow {
  const Index* columns;
  const Scalar* values;
  Offset first;
  Offset end;
  Offset known;
};

template <class Item>
SHEAF_INLINE void fetch_ahead(const LeftRow& left, Offset p, const DeviceCsrView& right, const Index* starts,
                              const Item* items) {
  constexpr Offset distance = 6;
  if (p + 2 * distance >= left.known) return;
  __builtin_prefetch(right.row_starts + left.columns[p + 2 * distance]);
  const Index row = left.columns[p + distance];
  __builtin_prefetch(items + starts[row]);
  __builtin_prefetch(right.values + right.row_starts[row]);
  __builtin_prefetch(right.values + right.row_starts[row] + 8);
}

/// sum_of(column) gives a reference.
template <class SumOf>
SHEAF_INLINE void add_row(Scalar factor, const DeviceCsrView& right, Offset q, Offset end, const SumOf& sum_of) {
  SHEAF_UNROLL_BY(4)
  for (; q < end; ++q) sum_of(right.column_indices[q]) += factor * right.values[q];
}

template <class SumOf>
SHEAF_INLINE void add_rows(const LeftRow& left, const DeviceCsrView& right, const SumOf& sum_of) {
  for (Offset p = left.first; p < left.end; ++p) {
    fetch_ahead(left, p, right, right.row_starts, right.column_indices);
    const Index row = left.columns[p];
    add_row(left.values[p], right, right.row_starts[row], right.row_starts[row + 1], sum_of);
  }
}

SHEAF_INLINE void add_octets(const LeftRow& left, const DeviceCsrView& right, const Index* starts, const Octet* octets,
                             DensePlaces table, Scalar* sums) {
  for (Offset p = left.first; p < left.end; ++p) {
    fetch_ahead(left, p, right, starts, octets);
    const Index row = left.columns[p];
    const Scalar factor = left.values[p];
    const Scalar* values = right.values + right.row_starts[row];
    for (const Octet octet : std::span(octets + starts[row], octets + starts[row + 1])) {
      SpreadSums::add(octet.bits(), factor, values, sums + table.find(octet.first_column()));
      values += std::popcount(octet.bits());
    }
  }
}

/// The first of some ascending columns that is at least `column`, or their end. It has no branch to mispredict.
SHEAF_INLINE const Index* first_from(const Index* columns, Offset count, Index column) {
  for (; count > 1; count -= count / 2) columns += columns[count / 2 - 1] < column ? count / 2 : 0;
  return columns + (count > 0 && *columns < column ? 1 : 0);
}

/// Of a long row, reads only the stretch that the mask's row spans, or only the columns that it names.
template <class SumOf>
SHEAF_INLINE void add_masked_rows(const LeftRow& left, const DeviceCsrView& right, std::span<const Index> mask,
                                  const SumOf& sum_of) {
  constexpr Offset longest_read_whole = 32;
  constexpr Offset cost_of_a_search = 16;
  const Index* const columns = right.column_indices;
  for (Offset p = left.first; p < left.end; ++p) {
    fetch_ahead(left, p, right, right.row_starts, columns);
    Offset first = right.row_starts[left.columns[p]];
    Offset end = right.row_starts[left.columns[p] + 1];
    if (end - first > longest_read_whole) {
      if (columns[first] < mask.front()) first = first_from(columns + first, end - first, mask.front()) - columns;
      if (columns[end - 1] > mask.back()) end = first_from(columns + first, end - first, mask.back() + 1) - columns;
    }
    if (end - first <= cost_of_a_search * std::ssize(mask)) {
      add_row(left.values[p], right, first, end, sum_of);
      continue;
    }
    for (const Index column : mask) {
      const Offset q = first_from(columns + first, end - first, column) - columns;
      if (q < end && columns[q] == column) sum_of(column) += left.values[p] * right.values[q];
    }
  }
}

/// Calls add(left row, result's columns) for each row that has columns, and moves the sums to the result.
template <class Table, class Add>
[[gnu::noinline]] void for_each_row(Index count, Offset known, const Rows<const Scalar> left, const Rows<Scalar> result,
                                    Table& table, Scalar* sums, const Add add) {
  for (Index row = 0; row < count; ++row) {
    const std::span columns(result.columns + result.starts[row], result.columns + result.starts[row + 1]);
    if (columns.empty()) continue;
    table.start_row();
    add(LeftRow{left.columns, left.values, left.starts[row], left.starts[row + 1], known}, columns);
    Scalar* value = result.values + result.starts[row];
    for (const Index column : columns) *value++ = std::exchange(sums[table.find(column)], 0);
  }
}

}  // namespace

ScalarSums::ScalarSums(Carver& carver, const Shape& shape)
    : places_(carver, shape.table),
      sums_(carver.take_zeros<Scalar>(round_up<Offset>(shape.table.places, Octet::size))),
      is_masked_(shape.is_masked),
      fetches_ahead_(shape.fetches_ahead) {}

void ScalarSums::multiply(Index count, Rows<const Scalar> left, const DeviceCsrView& right,
                          const CompressedRows<Octet>& octets, Rows<Scalar> result) {
  const Offset known = fetches_ahead_ ? left.starts[count] : 0;
  places_.visit([&]<class Table>(Table& table) {
    using Columns = std::span<const Index>;
    Scalar* const sums = sums_;
    const auto run = [&](auto add) { for_each_row(count, known, left, result, table, sums, add); };
    if (is_masked_) {
      // Products outside the mask go to sums that are never read, which is quicker than testing for them.
      return run([=, &table](const LeftRow& row, Columns mask) {
        for (const Index column : mask) sums[table.claim(column)] = 0;
        add_masked_rows(row, right, mask, [=](Index column) -> Scalar& { return sums[table.find(column)]; });
      });
    }
    if constexpr (std::is_same_v<Table, DensePlaces>) {
      if (!octets.is_empty()) {
        return run([=, starts = octets.starts.data(), items = octets.items.data()](const LeftRow& row, Columns) {
          add_octets(row, right, starts, items, table, sums);
        });
      }
    }
    run([=, &table](const LeftRow& row, Columns) {
      add_rows(row, right, [=](Index column) -> Scalar& { return sums[table.claim(column)]; });
    });
  });
}

}  // namespace sheaf::product

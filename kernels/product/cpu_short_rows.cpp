#include "kernels/product/cpu_short_rows.hpp"

#include "kernels/backend/bit_lanes.hpp"
#include "kernels/product/cpu_ranks.hpp"

namespace sheaf::product {
namespace {

using Mask = std::uint64_t;
constexpr int most_registers = sizeof(Mask);
constexpr Index most_columns = most_registers * spread_lanes;

/// Which is also the number of bytes in each of its masks.
SHEAF_INLINE Index registers_for(Index length) { return (length + spread_lanes - 1) >> 3; }

std::size_t marks_for(Chain factors) { return round_up<std::size_t>(factors[1].columns, 64); }

/// Consecutive rows that reach at most most_columns between them, so that a set of their columns is one Mask. Its loops
/// run over all their products at once, since the end of each short loop would be mispredicted.
class Batch {
 public:
  /// Takes the rows from `first`, before `end`, that fit. `marks` are all 0 before and after.
  Batch(const DeviceCsrView& left, const DeviceCsrView& right, double right_length, Index first, Index end,
        std::uint8_t* marks) {
    const Index* const starts = left.row_starts;
    const std::span rows(left.column_indices + starts[first], std::min(starts[end] - starts[first], most_entries));
    Offset entries = right_length < 4.5 ? join<8>(right, rows)
                     : right_length < 9 ? join<16>(right, rows)
                                        : join<32>(right, rows);
    const Offset joined = ends_[entries];
    Index distinct = 0;
    for (Offset k = 0; k < joined; ++k) distinct += 1 - (is_seen_[k] = std::exchange(marks[products_[k]], 1));
    if (distinct > most_columns) entries = entries_before_too_many();
    for (end_ = end; starts[end_] - starts[first] > entries;) --end_;
    entries_ = starts[end_] - starts[first];

    const Offset products = ends_[entries_];
    for (Offset k = products; k < joined; ++k) marks[products_[k]] = 0;
    std::array<Index, most_columns + keys_copied_at_once> columns;
    columns_ = static_cast<Index>(copy_unflagged(products_.data(), is_seen_.data(), products, columns.data()) -
                                  columns.data());
    rank(columns.data(), columns_, [&](Index at, Index column) { marks[column] = static_cast<std::uint8_t>(at); });
    Mask sum = sums_[0] = 0;
    SHEAF_UNROLL_BY(4)
    for (Offset k = 0; k < products; ++k) sums_[k + 1] = sum += Mask{1} << marks[products_[k]];
    for (const Index column : std::span(columns.data(), columns_)) marks[column] = 0;
  }

  Index end() const { return end_; }
  Index entries() const { return entries_; }
  Index columns() const { return columns_; }
  /// Of the right factor's row that an entry picks.
  Mask columns_of(Offset entry) const { return sums_[ends_[entry + 1]] - sums_[ends_[entry]]; }

 private:
  static constexpr Index most_entries = 1024;
  static constexpr Index most_products = 4096;

  /// Returns how many of the rows fit.
  template <int AtOnce>
  Offset join(const DeviceCsrView right, std::span<const Index> rows) {
    Offset count = ends_[0] = 0;
    Offset taken = 0;
    for (const Index row : rows) {
      if (constexpr Offset ahead = 24; AtOnce > 8 && taken + ahead < std::ssize(rows))
        __builtin_prefetch(right.column_indices + right.row_starts[rows[taken + ahead]] + AtOnce / 2);
      const Offset first = right.row_starts[row];
      const Offset length = right.row_starts[row + 1] - first;
      if (count + length > most_products) break;
      if (length <= AtOnce && first + AtOnce <= right.entries) [[likely]] {
        std::memcpy(&products_[count], right.column_indices + first, AtOnce * sizeof(Index));
      } else {
        std::copy_n(right.column_indices + first, length, &products_[count]);
      }
      count += length;
      ends_[++taken] = static_cast<Index>(count);
    }
    return taken;
  }

  Offset entries_before_too_many() const {
    Index product = 0;
    for (Index distinct = 0; (distinct += 1 - is_seen_[product]) <= most_columns;) ++product;
    Offset entries = 0;
    while (ends_[entries + 1] <= product) ++entries;
    return entries;
  }

  Index end_;
  Index entries_;
  Index columns_;
  /// The column of each product, and whether an earlier one has it.
  std::array<Index, most_products + 32> products_;
  std::array<std::uint8_t, most_products + keys_copied_at_once> is_seen_;
  /// Where the products of each of the left factor's entries start, and their end.
  std::array<Index, most_entries + 1> ends_;
  /// Of the bits of the products before each. It may wrap around.
  std::array<Mask, most_products + 1> sums_;
};

}  // namespace

bool ShortRows::can_plan(const Schedule& schedule, Chain factors, std::size_t planners, std::size_t allowance) {
  return spreads_in_simd && factors[1].columns <= 8 * schedule.thrift.most_dense_places &&
         schedule.samples[0].entries <= most_columns &&
         planners * marks_for(factors) + factors[0].rows * sizeof(Index) + factors[0].entries <= allowance / 2;
}

Index ShortRows::longest_that_pays(const Schedule& schedule) {
  // A row summed in memory also pays for a mispredicted branch at the end of each row of the right factor.
  return spread_lanes *
         static_cast<Index>(std::min<double>((schedule.samples[0].entries + 8) / (spread_cost + 1), most_registers));
}

ShortRows::ShortRows(const Schedule& schedule, Chain factors, std::size_t planners, std::size_t allowance)
    : pieces_(schedule.pieces),
      right_length_(schedule.samples[0].entries),
      marks_of_each_(marks_for(factors)),
      marks_(schedule.device, "sheaf::product::marks", planners * marks_of_each_),
      starts_(schedule.device, "sheaf::product::mask_starts", factors[0].rows),
      masks_(schedule.device, pieces_.count(), factors[0].entries / 4 / planners + 2048,
             allowance - marks_.bytes() - starts_.bytes()) {
  std::fill_n(marks_.data(), marks_.size(), 0);
}

ShortRows::Planner ShortRows::planner(std::size_t number) const {
  Planner planner;
  planner.marks = marks_.data() + number * marks_of_each_;
  return planner;
}

Index ShortRows::plan(Planner& planner, Chain factors, Index first, Index end, Index* lengths) {
  const DeviceCsrView left = factors[0];
  Index* const starts = starts_.data();
  for (Index row = first; row < end;) {
    const Index tried = std::min(planner.batch_rows, end - row);
    const Batch batch(left, factors[1], right_length_, row, row + tried, planner.marks);
    const Index taken = batch.end() - row;
    // Aims a little short of the most columns, since what is cut off is wasted.
    if (taken < tried || tried == planner.batch_rows) {
      const Index fitting = (taken * (most_columns - 10) + taken / 2) / std::max(batch.columns(), 16);
      planner.batch_rows = std::clamp(taken < tried ? std::min(fitting, taken) : fitting, 1, 128);
    }
    if (taken == 0) {
      starts[row] = -1;
      is_complete_.store(false, std::memory_order_relaxed);
      return row;
    }
    const bool is_kept = masks_.has_room(planner.cursor, Offset{batch.entries() + 1} * most_registers);
    const std::uint8_t* const origin = planner.cursor.start;
    std::uint8_t* next = planner.cursor.next;
    for (Offset entry = 0; row < batch.end(); ++row) {
      const Offset stop = entry + left.length(row);
      Mask all = 0;
      for (Offset k = entry; k < stop; ++k) all |= batch.columns_of(k);
      const Index size = registers_for(lengths[row] = std::popcount(all));
      starts[row] = static_cast<Index>(next - origin);
      for (; is_kept && entry < stop; ++entry, next += size) {
        const Mask mask = extract_bits(batch.columns_of(entry), all);
        std::memcpy(next, &mask, sizeof mask);
      }
      entry = stop;
    }
    planner.cursor.next = next;
  }
  return end;
}

void ShortRows::repeat(Index first, Index end, Index period) {
  for (Index row = first; row < end; ++row) starts_.data()[row] = starts_.data()[row - period];
}

bool ShortRows::close(Planner& planner, const Piece& piece) {
  if (masks_.close(planner.cursor, piece)) return true;
  std::fill(starts_.data() + piece.first, starts_.data() + piece.end, -1);
  return is_complete_ = false;
}

template <class Spread, class Item, class Add>
Index ShortRows::spread(Chain factors, const Index* row_starts, Index first, Index end, const Item* from, Item* into,
                        Add add) const {
  const DeviceCsrView left = factors[0];
  const Index* const right_starts = factors[1].row_starts;
  const Index* const starts = starts_.data();
  const Item* reached = from;
  for (Index row = first; row < end;) {
    const Piece piece = pieces_[row / pieces_.rows_in_each];
    const std::uint8_t* const of_piece = masks_[piece].data();
    for (const Index stop = std::min(end, piece.end); row < stop; ++row) {
      if (starts[row] < 0) return row;
      const Index length = row_starts[row + 1] - row_starts[row];
      with_constant<1, most_registers>(
          registers_for(length), [&]<int Count>() __attribute__((always_inline)) {
            std::array<Spread, Count> registers;
            const std::uint8_t* masks = of_piece + starts[row];
            const Item* items = from;
            for (Offset p = left.row_starts[row], last = left.row_starts[row + 1]; p < last; ++p) {
              items = from + right_starts[left.column_indices[p]];
              SHEAF_UNROLL
              for (Spread& lanes : registers) {
                add(lanes, *masks, p, items);
                items += std::popcount(*masks++);
              }
            }
            // In a banded product, each row ends near where the one before did, and what follows is new.
            if (std::abs(items - std::exchange(reached, items)) < 1 << 16) __builtin_prefetch(items + 128);
            SHEAF_UNROLL
            for (int i = 0; i < Count; ++i)
              registers[i].store(into + row_starts[row] + i * spread_lanes,
                                 i + 1 < Count ? spread_lanes : length - i * spread_lanes);
          });
    }
  }
  return end;
}

Index ShortRows::list_columns(Chain factors, const Index* row_starts, Index first, Index end, Index* columns) const {
  return spread<SpreadIndices>(
      factors, row_starts, first, end, factors[1].column_indices, columns,
      [](SpreadIndices& lanes, std::uint8_t mask, Offset /*entry*/, const Index* from) { lanes.set(mask, from); });
}

Index ShortRows::multiply(Chain factors, const Index* row_starts, Index first, Index end, Scalar* values) const {
  return spread<SpreadSums>(factors, row_starts, first, end, factors[1].values, values,
                            [left = factors[0].values](SpreadSums& sums, std::uint8_t mask, Offset entry,
                                                       const Scalar* from) { sums.add(mask, left[entry], from); });
}

}  // namespace sheaf::product

#include "kernels/sparse/slice_layout.hpp"

#include <algorithm>
#include <array>
#include <limits>
#include <map>
#include <numeric>
#include <optional>

#include "kernels/backend/error.hpp"
#include "kernels/graph/locality.hpp"

namespace sheaf {
namespace {

constexpr int max_steps = 1024;
constexpr Index window_mask = (1 << window_bits) - 1;

/// Merges the rows of a block row. Calls block(column) for each block that has an entry, and then entry(i, j, k) for
/// each entry k in it.
template <int Size, class Block, class Entry>
void for_each_block(const CsrView& matrix, Index block_row, const Block& block, const Entry& entry) {
  constexpr Index none = std::numeric_limits<Index>::max();
  const Index* starts = matrix.row_starts + Offset{block_row} * Size;
  std::array<Index, Size> next;
  std::copy_n(starts, Size, next.begin());
  const auto head = [&](int i) { return next[i] < starts[i + 1] ? matrix.column_indices[next[i]] : none; };
  while (true) {
    Index lowest = none;
    for (int i = 0; i < Size; ++i) lowest = std::min(lowest, head(i));
    if (lowest == none) return;
    block(lowest / Size);
    const Index first = lowest / Size * Size;
    for (int i = 0; i < Size; ++i) {
      for (unsigned j = 0; (j = head(i) - first) < Size; ++next[i]) entry(i, j, next[i]);
    }
  }
}

/// The pattern of aligned blocks of this size, if they are nearly full and no row has over `limit` of them.
template <int Size>
std::optional<Csr> find_blocks(const CsrView& matrix, Index limit) {
  constexpr double most_fill = 1.2;
  if (matrix.entries() == 0 || matrix.rows % Size != 0 || matrix.columns % Size != 0) return {};
  Csr blocks{.columns = matrix.columns / Size, .column_indices = {}, .values = {}};
  for (Index row = 0; row < matrix.rows / Size; ++row) {
    for_each_block<Size>(
        matrix, row, [&](Index column) { blocks.column_indices.push_back(column); }, [](int, unsigned, Index) {});
    blocks.end_row();
    // The slack, which shrinks to nothing, lets most patterns fail early.
    const Index seen = matrix.row_starts[Offset{row + 1} * Size];
    const double allowed = most_fill * seen + 0.02 * (matrix.entries() - seen);
    if (CsrView(blocks).length(row) > limit || double(blocks.column_indices.size()) * Size * Size > allowed) return {};
  }
  return blocks;
}

class Inspector {
 public:
  Inspector(const CsrView& matrix, const SliceOptions& options) : matrix_(matrix), options_(options) {
    const Offset mean = matrix.entries() / std::max(1, matrix.rows);
    const bool few_rows = matrix.rows < options.concurrency / 8;
    // A small product takes as long as its longest slice, so its slices are kept short.
    const bool is_small = matrix.entries() < 64 * options.concurrency;
    longest_in_lane_ =
        few_rows ? options.height : static_cast<Index>(std::clamp<Offset>(2 * mean, is_small ? 32 : 64, max_steps));
    piece_length_ = is_small ? 256 : 1024;
    // Whole steps load fastest, but would pad a small product's shorter rows too much.
    row_multiple_ = is_small || few_rows ? value_unit : options.height;
    if (options.skip_empty_rows || matrix.rows < options.concurrency / 2) return;
    for (block_ = max_block_size; block_ > 1; --block_) {
      with_constant<2, max_block_size>(block_,
                                       [&]<int Size>() { blocks_ = find_blocks<Size>(matrix, longest_in_lane_); });
      if (blocks_) break;
    }
    if (blocks_) matrix_ = *blocks_;
  }

  Inspection run() {
    LocalityOrder order = block_ == 1 ? order_for_locality(matrix_) : LocalityOrder{};
    std::vector<Index> renumbered;
    if (!order.columns.empty()) {
      renumbered = renumber_columns(matrix_, order.columns);
      matrix_.column_indices = renumbered.data();
      matrix_.columns = static_cast<Index>(order.columns.size());
      is_renumbered_ = true;
    }
    Inspection result = arrange(order.rows);
    result.indices.column_order = std::move(order.columns);
    return result;
  }

 private:
  Inspection arrange(const std::vector<Index>& row_order) {
    std::vector<Index> rows;
    rows.reserve(matrix_.rows);
    Offset steps = 0;
    for (Index k = 0; k < matrix_.rows; ++k) {
      const Index row = row_order.empty() ? k : row_order[k];
      if (length(row) > longest_in_lane_) {
        long_rows_.push_back(row);
      } else if (length(row) > 0 || !options_.skip_empty_rows) {
        rows.push_back(row);
        steps += length(row);
      }
    }
    const auto padding_within = [&](double share) { return double(padded_steps(rows)) <= (1 + share) * double(steps); };
    constexpr double small_share = 0.04;
    // Sorting rows by length removes padding but breaks diagonals, which need no indices; so they may pad more.
    if (!padding_within(small_share) && padding_within(0.25) && block_ == 1) {
      Inspection unsorted = lay_out(rows);
      if (Offset(unsorted.indices.indices.size() + unsorted.indices.short_indices.size()) < steps / 4) return unsorted;
    }
    // The smallest window that will do keeps the most locality in x and y.
    for (Offset window = 8 * Offset{options_.height}; !padding_within(small_share); window *= 4) {
      for (Offset first = 0; first < std::ssize(rows); first += window) {
        std::stable_sort(rows.begin() + first, rows.begin() + std::min(first + window, Offset(rows.size())),
                         [&](Index a, Index b) { return length(a) > length(b); });
      }
      if (window >= std::ssize(rows)) break;
    }
    return lay_out(rows);
  }

  Index length(Index block_row) const { return matrix_.length(block_row); }
  Index column(Index block_row, Index step) const { return matrix_.columns_of(block_row)[step]; }
  std::span<const Index> slice_of(const std::vector<Index>& rows, std::size_t first) const {
    return std::span(rows).subspan(first, std::min<std::size_t>(options_.height, rows.size() - first));
  }
  Index longest(std::span<const Index> rows) const {
    Index most = 0;
    for (const Index row : rows) most = std::max(most, length(row));
    return most;
  }
  Offset padded_steps(const std::vector<Index>& rows) const {
    Offset total = 0;
    for (std::size_t first = 0; first < rows.size(); first += options_.height) {
      const auto slice = slice_of(rows, first);
      total += longest(slice) * std::ssize(slice);
    }
    return total;
  }

  Inspection lay_out(const std::vector<Index>& rows) {
    result_ = {};
    known_diagonals_.clear();
    SliceLayout& layout = result_.layout;
    layout.height = options_.height;
    layout.block_size = block_;
    layout.block_rows = matrix_.rows;
    if (std::ssize(rows) != layout.block_rows || !std::ranges::is_sorted(rows)) {
      layout.lane_rows = rows;
      layout.lane_rows.resize(round_up<std::size_t>(rows.size(), layout.height), -1);
    }
    for (std::size_t first = 0; first < rows.size(); first += layout.height) {
      const auto slice = slice_of(rows, first);
      if (!try_diagonals(slice)) add_columns(slice);
    }
    layout.lane_slices = static_cast<Index>(layout.slices.size());
    for (const Index row : long_rows_) add_long_row(row);
    return std::move(result_);
  }

  void add_slice(SliceKind kind, std::size_t first_index, Index base, Index steps) {
    SliceLayout& layout = result_.layout;
    if (!std::in_range<std::uint32_t>(first_index)) {
      throw Error(Error::Cause::unsupported, "the padded matrix on one rank exceeds 32-bit indices");
    }
    layout.slices.push_back({static_cast<std::uint32_t>(layout.value_count / value_unit),
                             static_cast<std::uint32_t>(first_index), base, static_cast<std::uint16_t>(steps), kind});
    layout.value_count += Offset{steps} * (kind >= SliceKind::whole_row ? value_unit : layout.height * block_ * block_);
  }

  bool try_diagonals(std::span<const Index> rows) {
    // Values are matched to diagonals by the caller's column numbers.
    if (block_ != 1 || is_renumbered_) return false;
    const Index steps = longest(rows);
    offsets_.clear();
    for (std::size_t lane = 0; lane < rows.size(); ++lane) {
      const Index row = rows[lane];
      if (row != rows[0] + Index(lane)) return false;
      std::size_t place = 0;
      for (const Index index : matrix_.columns_of(row)) {
        const Index offset = index - row;
        if (place > 0 && offsets_[place - 1] >= offset) return false;
        while (place < offsets_.size() && offsets_[place] < offset) ++place;
        if (place == offsets_.size() || offsets_[place] != offset) {
          if (std::ssize(offsets_) >= steps + steps / 4) return false;
          offsets_.insert(offsets_.begin() + Offset(place), offset);
        }
        ++place;
      }
    }
    // Every lane loads x at every step, whether it has an entry there or not.
    if (offsets_.empty() || rows[0] + offsets_.front() < 0 ||
        Offset{rows[0]} + offsets_.back() + options_.height > matrix_.columns) {
      return false;
    }
    std::vector<Index>& diagonals = result_.layout.table;
    const auto [known, is_new] = known_diagonals_.try_emplace(offsets_, diagonals.size());
    if (is_new) diagonals.insert(diagonals.end(), offsets_.begin(), offsets_.end());
    add_slice(SliceKind::diagonals, known->second, rows[0], static_cast<Index>(offsets_.size()));
    return true;
  }

  void add_columns(std::span<const Index> rows) {
    const Index steps = longest(rows);
    Index lowest = matrix_.columns;
    Index highest = 0;
    for (const Index row : rows) {
      for (Index step = 0; step < length(row); ++step) {
        lowest = std::min(lowest, column(row, step));
        highest = std::max(highest, column(row, step));
      }
    }
    const auto write = [&](SliceKind kind, auto& indices, Index base, const auto& encode) {
      const std::size_t first = indices.size();
      add_slice(kind, first, base, steps);
      indices.resize(first + std::size_t(steps) * options_.height);
      for (std::size_t lane = 0; lane < rows.size(); ++lane) {
        for (Index step = 0; step < length(rows[lane]); ++step) {
          indices[first + std::size_t(step) * options_.height + lane] = encode(column(rows[lane], step));
        }
      }
    };
    if (highest - lowest <= std::numeric_limits<std::uint16_t>::max()) {
      write(SliceKind::short_columns, result_.indices.short_indices, steps == 0 ? 0 : lowest,
            [&](Index index) { return index - lowest; });
    } else if (options_.windows && find_windows(rows)) {
      std::vector<Index>& table = result_.layout.table;
      write(SliceKind::windows, result_.indices.short_indices, static_cast<Index>(table.size()), [&](Index index) {
        const auto window = std::ranges::find(windows_, index & ~window_mask);
        return (window - windows_.begin()) << window_bits | (index & window_mask);
      });
      table.insert(table.end(), windows_.begin(), windows_.end());
    } else {
      write(SliceKind::columns, result_.indices.indices, 0, [](Index index) { return index; });
    }
  }

  /// Lists the aligned windows that hold the rows' columns, if they are few enough.
  bool find_windows(std::span<const Index> rows) {
    windows_.clear();
    for (const Index row : rows) {
      for (Index step = 0; step < length(row); ++step) {
        const Index base = column(row, step) & ~window_mask;
        if (std::ranges::find(windows_, base) != windows_.end()) continue;
        if (windows_.size() == 1 << (16 - window_bits)) return false;
        windows_.push_back(base);
      }
    }
    return true;
  }

  void add_long_row(Index row) {
    SliceLayout& layout = result_.layout;
    std::vector<Index>& indices = result_.indices.indices;
    const Index pieces = divide_up(length(row), piece_length_);
    if (pieces > 1) layout.split_rows.push_back({row, static_cast<Index>(layout.piece_owners.size()), pieces});
    for (Index piece = 0; piece < pieces; ++piece) {
      const Index first = matrix_.row_starts[row] + piece * piece_length_;
      const Index count = std::min(piece_length_, matrix_.row_starts[row + 1] - first);
      add_slice(pieces > 1 ? SliceKind::row_piece : SliceKind::whole_row, indices.size(),
                pieces > 1 ? static_cast<Index>(layout.piece_owners.size()) : row,
                round_up(count, row_multiple_) / value_unit);
      if (pieces > 1) layout.piece_owners.push_back(static_cast<Index>(layout.split_rows.size()) - 1);
      layout.row_entries.emplace_back(first, first + count);
      indices.insert(indices.end(), matrix_.column_indices + first, matrix_.column_indices + first + count);
      indices.resize(indices.size() + round_up(count, row_multiple_) - count);
    }
  }

  /// The pattern of the blocks, if there are any.
  CsrView matrix_;
  std::optional<Csr> blocks_;
  SliceOptions options_;
  int block_ = 1;
  Index longest_in_lane_;
  Index piece_length_;
  Index row_multiple_;
  std::vector<Index> long_rows_;
  Inspection result_;
  bool is_renumbered_ = false;
  std::vector<Index> offsets_;
  std::vector<Index> windows_;
  std::map<std::vector<Index>, std::size_t> known_diagonals_;
};

}  // namespace

SliceOptions slice_options(const Device& device, bool skip_empty_rows) {
  if (!device.is_gpu()) return {cpu_slice_height, 0, skip_empty_rows, false};
  constexpr Offset threads_per_processor = 1024;
  return {device.properties().lanes, device.properties().processors * threads_per_processor, skip_empty_rows, true};
}

Inspection inspect(const CsrView& matrix, const SliceOptions& options) { return Inspector(matrix, options).run(); }

void pack_slice(const SliceLayout& layout, Offset slice, const CsrView& matrix, Scalar* values) {
  if (slice >= layout.lane_slices) {
    const auto [first, end] = layout.row_entries[slice - layout.lane_slices];
    std::copy(matrix.values + first, matrix.values + end, values);
    return;
  }
  const Slice& shape = layout.slices[slice];
  const Offset height = layout.height;
  const int block = layout.block_size;
  for (int lane = 0; lane < height; ++lane) {
    const Index row = layout.row_at(slice, lane);
    if (row < 0) break;
    Scalar* target = values + lane;
    if (block > 1) {
      with_constant<2, max_block_size>(block, [&]<int Size>() {
        Offset step = -1;
        for_each_block<Size>(
            matrix, row, [&](Index /*column*/) { ++step; },
            [&](int i, unsigned j, Index k) { target[((step * Size + i) * Size + j) * height] += matrix.values[k]; });
      });
    } else if (shape.kind == SliceKind::diagonals && matrix.length(row) < shape.steps) {
      const Index* offsets = &layout.table[shape.first_index];
      for (Index k = matrix.row_starts[row], step = 0; k < matrix.row_starts[row + 1]; ++k) {
        while (offsets[step] != matrix.column_indices[k] - row) ++step;
        target[step * height] = matrix.values[k];
      }
    } else {
      const auto source = matrix.values_of(row);
      for (std::size_t k = 0; k < source.size(); ++k) target[k * height] = source[k];
    }
  }
}

}  // namespace sheaf

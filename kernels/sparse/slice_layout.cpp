#include <bit>
#include <numeric>

#include "kernels/backend/array_loops.hpp"
#include "kernels/backend/error.hpp"
#include "kernels/sparse/slice_indices.hpp"

namespace sheaf {
namespace {

constexpr int max_steps = 1024;

Array<Index> indices(Device& device, const char* label, Offset count) { return {device, label, std::size_t(count)}; }

Array<Index> filled(Device& device, Offset count, Index value) {
  Array<Index> array = indices(device, "sheaf::spmv::inspection", count);
  backend::fill(device, "sheaf::spmv::fill", count, array.data(), value);
  return array;
}

/// Which rows go where.
struct RowRule {
  enum Place { in_lanes, split, whole, left_out, places };
  Index longest_in_lanes;
  Index piece_length;
  int spread_bits;
  bool skip_empty_rows;

  SHEAF_INLINE Place place(Index length) const {
    if (length <= longest_in_lanes) return length == 0 && skip_empty_rows ? left_out : in_lanes;
    return length > piece_length ? split : whole;
  }
  SHEAF_INLINE Index steps(Index length) const { return (length + (1 << spread_bits) - 1) >> spread_bits; }
  SHEAF_INLINE Index rows_in_slice() const { return backend::SliceCrew::height >> spread_bits; }
};

/// Of a list of rows, as they would fall into slices. The first few count the rows for each RowRule::Place.
enum Total { row_steps = RowRule::places, slice_steps, minus_most_steps, total_count };

struct SurveyRows {
  /// A CPU's atomics are dear, so it has few.
  static constexpr Index slices_each = backend::SliceCrew::own_lanes == 1 ? 1 : 64;
  DeviceCsrView pattern;
  RowRule rule;
  const Index* order;
  Index count;
  Index* totals;

  SHEAF_TEAM_INLINE void operator()(Offset item) const {
    Index own[total_count] = {};
    const Index run = rule.rows_in_slice();
    const Offset end = std::min<Offset>((item + 1) * slices_each * run, count);
    for (Offset first = item * slices_each * run; first < end; first += run) {
      const auto rows = static_cast<Index>(std::min<Offset>(run, end - first));
      Index most = 0;
      for (auto k = static_cast<Index>(first); k < first + rows; ++k) {
        const Index length = pattern.length(order != nullptr ? order[k] : k);
        const RowRule::Place place = rule.place(length);
        SHEAF_UNROLL
        for (int other = 0; other < RowRule::places; ++other) own[other] += place == other;
        const Index steps = place == RowRule::in_lanes ? rule.steps(length) : 0;
        own[row_steps] += steps;
        most = std::max(most, steps);
      }
      own[slice_steps] += rows == run ? most : most * rows / run;
      own[minus_most_steps] = std::min(own[minus_most_steps], -most);
    }
    SHEAF_UNROLL
    for (int k = 0; k < minus_most_steps; ++k) {
      if (own[k] != 0) add_atomically(totals + k, own[k]);
    }
    lower_atomically(totals + minus_most_steps, own[minus_most_steps]);
  }
};

/// Sorts rows by their place, and those in lanes by their steps within windows.
struct KeyRows {
  DeviceCsrView pattern;
  RowRule rule;
  const Index* order;
  int window_shift;
  /// 0 keeps the order.
  Index most_steps;
  Index lane_keys;
  Index* keys;

  SHEAF_TEAM_INLINE void operator()(Offset k) const {
    const Index length = pattern.length(order != nullptr ? order[k] : static_cast<Index>(k));
    const RowRule::Place place = rule.place(length);
    if (place != RowRule::in_lanes) {
      keys[k] = lane_keys + place - 1;
      return;
    }
    // Windows fall and rise in turn, so that a slice which spans two has like rows.
    const auto window = static_cast<Index>(k >> window_shift);
    const Index steps = std::min(rule.steps(length), most_steps);
    keys[k] = window * (most_steps + 1) + (window % 2 == 0 ? most_steps - steps : steps);
  }
};

/// Counts a block row's blocks, and lists them if `columns` is set. Rows that are sure to have over `limit` are not
/// read.
SHEAF_INLINE Index list_blocks(const DeviceCsrView& pattern, int size, Index limit, Index block_row, Index* columns) {
  for (int i = 0; i < size; ++i) {
    if (pattern.length(block_row * size + i) > limit * size) return limit + 1;
  }
  Index count = 0;
  with_constant<2, max_block_size>(size, [&]<int Size>() {
    merge_block_row<Size>(
        pattern.row_starts, pattern.column_indices, 0, block_row, [](int, int, Index) {},
        [&](Index column) {
          if (columns != nullptr) columns[count] = column;
          ++count;
        });
  });
  return count;
}

struct ListBlocks {
  DeviceCsrView pattern;
  Index samples;
  Index limit;
  /// 0 samples every size that is a bit of `sizes`, and adds its numbers and its entries to a pair of `starts`.
  int size;
  unsigned sizes;
  Index* starts;
  /// If null, the blocks are counted into `starts`.
  Index* columns;

  SHEAF_TEAM_INLINE void operator()(Offset item) const {
    const int block = size > 0 ? size : static_cast<int>(item / samples);
    if ((sizes >> block & 1) == 0) return;
    const auto row = static_cast<Index>(size > 0 ? item : (item % samples * 2654435761 + 1) % (pattern.rows / block));
    const Index count = list_blocks(pattern, block, limit, row, columns != nullptr ? columns + starts[row] : nullptr);
    if (size == 0) {
      add_atomically(starts + 2 * block, count * block * block);
      if (count > limit) return;
      add_atomically(starts + 2 * block + 1, pattern.row_starts[(row + 1) * block] - pattern.row_starts[row * block]);
    } else if (columns == nullptr) {
      starts[row] = count;
    }
  }
};

struct ListPieces {
  SliceView layout;
  DeviceCsrView pattern;
  /// If `owners` is null, the pieces of each split row are counted into `starts`.
  Index* starts;
  Index* owners;

  SHEAF_TEAM_INLINE void operator()(Offset item) const {
    const auto k = static_cast<Index>(item);
    if (owners != nullptr) {
      owners[k] = count_below(starts + 1, layout.split_rows, k + 1);
    } else {
      starts[k] = divide_up(pattern.length(layout.row_at(layout.lane_rows + k)), layout.piece_length);
    }
  }
};

void take_every(Device& device, Offset stride, const Index* from, const Array<Index>& taken) {
  Index* const to = taken.data();
  backend::for_each(
      device, "sheaf::spmv::sizes", Offset(taken.size()), SHEAF_LAMBDA(Offset k) { to[k] = from[k * stride]; });
}

class Inspector {
 public:
  Inspector(Device& device, const DeviceCsrView& pattern, const SliceOptions& options)
      : device_(device), pattern_(pattern), options_(options) {
    const Offset concurrency = slice_concurrency(device);
    const Offset mean = pattern.entries / pattern.rows;
    const bool few_rows = pattern.rows < concurrency / 8;
    // A small product takes as long as its longest slice, so its slices are kept short.
    const bool is_small = pattern.entries < 64 * concurrency;
    rule_ = {static_cast<Index>(std::clamp<Offset>(2 * mean, is_small ? 32 : 64, max_steps)), is_small ? 256 : 1024, 0,
             options.skip_empty_rows};
    // Whole steps load fastest, but would pad a small product's shorter rows too much.
    row_multiple_ = is_small || few_rows ? value_unit : height;
    if (!options.skip_empty_rows && !options.is_renumbered && pattern.rows >= concurrency / 2) find_blocks();
    if (result_.view.block_size > 1) return;
    // Spread rows have no diagonals, so those that are as short as a stencil's are spread only if they are very few.
    const Offset wanted = mean > 32 ? 2 * concurrency : concurrency / 8;
    int spread = 1;
    while (spread < height && Offset{pattern.rows} * spread < wanted && mean > 8 * spread) spread *= 2;
    if (spread == height) spread = 1;
    if (few_rows) rule_.longest_in_lanes = std::min(rule_.longest_in_lanes, 32 * spread);
    rule_.spread_bits = std::countr_zero(unsigned(spread));
  }

  SliceLayout run() {
    const std::vector<Index> totals = survey(options_.row_order, pattern_.rows);
    SliceView& view = result_.view;
    view.spread_bits = rule_.spread_bits;
    view.piece_length = rule_.piece_length;
    view.lane_rows = totals[RowRule::in_lanes];
    view.split_rows = totals[RowRule::split];
    view.lane_slices = divide_up(view.lane_rows, rule_.rows_in_slice());
    kept_rows_ = pattern_.rows - totals[RowRule::left_out];
    if (kept_rows_ == 0) return {};

    double padding = padding_of(totals);
    if (view.lane_rows < pattern_.rows || options_.row_order != nullptr) padding = order_rows(31, 0);
    if (view.split_rows > 0) list_pieces();
    view.slice_count = view.lane_slices + view.piece_count + totals[RowRule::whole];

    constexpr double small_share = 0.04;
    // Sorting rows by length removes padding but breaks diagonals, which need no indices; so they may pad more.
    if (padding <= small_share || (padding <= 0.25 && may_have_diagonals())) {
      choose_kinds();
      const Offset index_count = Offset{sizes_[backend::in_indices] + sizes_[backend::in_short_indices]} * value_unit;
      if (padding <= small_share || index_count < totals[row_steps] / 4) return write_indices();
    }
    // The smallest window that will do keeps the most locality in x and y. Padding falls about as the window grows.
    constexpr int first_window = std::countr_zero(unsigned{8 * height});
    int window = first_window;
    while (padding * height > small_share * (1 << window) && window < first_window + 4) window += 2;
    while (order_rows(window, -totals[minus_most_steps]) > small_share && Offset{1} << window < pattern_.rows)
      window += 2;
    choose_kinds();
    return write_indices();
  }

 private:
  static constexpr int height = backend::SliceCrew::height;

  /// Takes the pattern of the largest aligned blocks that are nearly full, if no row has too many of them.
  void find_blocks() {
    constexpr double most_fill = 1.2;
    unsigned sizes = 0;
    for (int size = 2; size <= options_.largest_block; ++size) {
      if (pattern_.rows % size == 0 && pattern_.columns % size == 0) sizes |= 1U << size;
    }
    if (sizes == 0 || pattern_.entries == 0) return;
    const Array<Index> sums = filled(device_, 2 * (max_block_size + 1), 0);
    ListBlocks list{pattern_, std::clamp(pattern_.rows / 128, 12, 128), rule_.longest_in_lanes, 0, sizes, sums.data(),
                    nullptr};
    const auto run_list = [&](Index count) { backend::for_each_task(device_, "sheaf::spmv::blocks", count, list); };
    run_list((max_block_size + 1) * list.samples);
    const std::vector<Index> sampled = sums.to_host();
    for (int size = max_block_size; size > 1; --size) {
      if ((sizes >> size & 1) == 0 || sampled[2 * size] > (most_fill + 0.05) * sampled[2 * size + 1]) continue;
      const Index rows = pattern_.rows / size;
      Array<Index> starts = indices(device_, "sheaf::spmv::block_starts", Offset{rows} + 1);
      list = {pattern_, 0, list.limit, size, sizes, starts.data(), nullptr};
      run_list(rows);
      if (largest_key(Backend{}, device_, starts.data(), rows) > list.limit) continue;
      const Index blocks = count_to_starts(Backend{}, device_, starts.data(), rows, "blocks");
      if (double(blocks) * size * size > most_fill * pattern_.entries) continue;
      Array<Index> columns = indices(device_, "sheaf::spmv::block_columns", blocks);
      list.columns = columns.data();
      run_list(rows);
      blocks_ = {pattern_.columns / size, std::move(starts), std::move(columns)};
      pattern_ = blocks_;
      result_.view.block_size = size;
      return;
    }
  }

  std::vector<Index> survey(const Index* order, Index count) {
    const Array<Index> totals = filled(device_, total_count, 0);
    backend::for_each_task(device_, "sheaf::spmv::survey",
                           divide_up(count, rule_.rows_in_slice() * SurveyRows::slices_each),
                           SurveyRows{pattern_, rule_, order, count, totals.data()});
    return totals.to_host();
  }

  double padding_of(const std::vector<Index>& totals) const {
    return double(totals[slice_steps]) * rule_.rows_in_slice() / std::max(1, totals[row_steps]) - 1;
  }

  /// Sorts as KeyRows does, in windows of 2 to the power of `window` rows. Returns the share of padding that is left.
  double order_rows(int window, Index most_steps) {
    const Offset windows = divide_up<Offset>(pattern_.rows, Offset{1} << window);
    const Index key_count = narrow(windows * (most_steps + 1) + RowRule::places, "kinds of row");
    const Array<Index> keys = indices(device_, "sheaf::spmv::keys", pattern_.rows);
    backend::for_each_task(
        device_, "sheaf::spmv::keys", pattern_.rows,
        KeyRows{pattern_, rule_, options_.row_order, window, most_steps, key_count - RowRule::places, keys.data()});
    Array<Index>& rows = result_.rows;
    rows = group_by_key(Backend{}, device_, keys.data(), pattern_.rows, key_count).items;
    if (options_.row_order != nullptr)
      backend::gather(device_, "sheaf::spmv::order", kept_rows_, rows.data(), options_.row_order, rows.data());
    if (kept_rows_ < pattern_.rows) {
      Array<Index> kept = indices(device_, "sheaf::spmv::rows", kept_rows_);
      device_.copy(kept.data(), rows.data(), kept.bytes());
      rows = std::move(kept);
    }
    result_.view.rows = rows.data();
    return windows == 1 && most_steps > 0 ? 0 : padding_of(survey(rows.data(), result_.view.lane_rows));
  }

  void list_pieces() {
    SliceView& view = result_.view;
    result_.piece_starts = indices(device_, "sheaf::spmv::piece_starts", view.split_rows + 1);
    ListPieces list{view, pattern_, result_.piece_starts.data(), nullptr};
    backend::for_each_task(device_, "sheaf::spmv::pieces", view.split_rows, list);
    view.piece_count = count_to_starts(Backend{}, device_, list.starts, view.split_rows, "pieces of rows");
    result_.piece_owners = indices(device_, "sheaf::spmv::piece_owners", view.piece_count);
    list.owners = result_.piece_owners.data();
    backend::for_each_task(device_, "sheaf::spmv::pieces", view.piece_count, list);
    view.piece_starts = list.starts;
    view.piece_owners = list.owners;
  }

  bool may_have_diagonals() const {
    return result_.view.block_size == 1 && rule_.spread_bits == 0 && !options_.is_renumbered;
  }

  /// Leaves the draft ready for writing, and the arrays' sizes in sizes_.
  void choose_kinds() {
    const Index count = result_.view.slice_count;
    const Index share_count = narrow(Offset{count} * backend::slice_arrays, "parts of slices");
    const auto buckets = static_cast<Index>(std::bit_ceil(unsigned(std::clamp(count, 1 << 8, 1 << 16))));
    if (shares_.size() == 0) {
      result_.slices = {device_, "sheaf::spmv::slices", std::size_t(count)};
      shares_ = indices(device_, "sheaf::spmv::shares", Offset{share_count} + 1);
      if (may_have_diagonals()) hashes_ = {device_, "sheaf::spmv::hashes", std::size_t(count)};
    }
    if (may_have_diagonals()) buckets_ = filled(device_, buckets, no_index);
    draft_ = {result_.view, pattern_, result_.slices.data(), shares_.data(), hashes_.data(), buckets_.data(), buckets};
    backend::for_each_slice(device_, "sheaf::spmv::choose", count, backend::ChooseKinds{draft_, row_multiple_});
    backend::for_each_task(device_, "sheaf::spmv::share", Offset(hashes_.size()), backend::ShareDiagonals{draft_});
    const Array<Index> ends = indices(device_, "sheaf::spmv::inspection", backend::slice_arrays);
    count_to_starts(Backend{}, device_, shares_.data(), share_count, "units of a padded matrix");
    take_every(device_, count, shares_.data() + count, ends);
    sizes_ = ends.to_host();
    std::adjacent_difference(sizes_.begin(), sizes_.end(), sizes_.begin());
  }

  SliceLayout write_indices() {
    const auto size_of = [&](backend::SliceArray array) { return Offset{sizes_[array]} * value_unit; };
    if (!std::in_range<std::uint32_t>(std::max(size_of(backend::in_indices), size_of(backend::in_short_indices)))) {
      throw Error(Error::Cause::unsupported, "the padded matrix on one rank exceeds 32-bit indices");
    }
    result_.value_count = size_of(backend::in_values);
    result_.table = indices(device_, "sheaf::spmv::table", sizes_[backend::in_table]);
    result_.indices = indices(device_, "sheaf::spmv::indices", size_of(backend::in_indices));
    result_.short_indices = {device_, "sheaf::spmv::short_indices", std::size_t(size_of(backend::in_short_indices))};
    SliceView& view = result_.view;
    backend::for_each_slice(
        device_, "sheaf::spmv::write", view.slice_count,
        backend::WriteIndices{draft_, result_.table.data(), result_.indices.data(), result_.short_indices.data()});
    view.slices = result_.slices.data();
    view.table = result_.table.data();
    view.indices = result_.indices.data();
    view.short_indices = result_.short_indices.data();
    return std::move(result_);
  }

  Device& device_;
  /// That of the blocks, if there are any.
  DeviceCsrView pattern_;
  DeviceCsr blocks_;
  SliceOptions options_;
  RowRule rule_{};
  Index row_multiple_;
  Index kept_rows_ = 0;
  SliceLayout result_;
  backend::SliceDraft draft_{};
  Array<Index> shares_;
  Array<std::uint64_t> hashes_;
  Array<Index> buckets_;
  std::vector<Index> sizes_;
};

}  // namespace

SliceLayout inspect(Backend /*tag*/, Device& device, const DeviceCsrView& pattern, const SliceOptions& options) {
  return pattern.rows == 0 ? SliceLayout{} : Inspector(device, pattern, options).run();
}

}  // namespace sheaf

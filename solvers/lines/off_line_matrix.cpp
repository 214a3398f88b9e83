#include "solvers/lines/off_line_matrix.hpp"

#include <algorithm>
#include <numeric>

#include "kernels/backend/error.hpp"
#include "kernels/backend/packed_upload.hpp"
#include "kernels/graph/sorted.hpp"
#include "mpi/exchange.hpp"

namespace sheaf {
namespace {

constexpr const char* label = "sheaf::lines::pack_off_line";

/// Wraps a visitor so that it sees only the pieces off the lines.
auto off_line(const auto& visit) {
  return [visit](const BlockPiece& piece) {
    if (piece.band == BlockPiece::off_line) visit(piece);
  };
}

struct Tile {
  Index row;
  Index column;
  const Scalar* values;
};

/// Rows of the transposes of `tiles`, which are each placed at their row and column.
Csr rows_of_transposes(const std::vector<Tile>& tiles, Index rows, Index columns, int size) {
  Csr matrix{columns, std::vector<Index>(std::size_t(rows) + 1), std::vector<Index>(narrow(tiles.size(), "entries")),
             std::vector<Scalar>(tiles.size() * size * size)};
  for (const Tile& tile : tiles) ++matrix.row_starts[tile.row + 1];
  std::partial_sum(matrix.row_starts.begin(), matrix.row_starts.end(), matrix.row_starts.begin());
  std::vector<Index> next = matrix.row_starts;
  for (const Tile& tile : tiles) {
    const Offset place = next[tile.row]++;
    matrix.column_indices[place] = tile.column;
    Scalar* to = &matrix.values[place * size * size];
    for (int j = 0; j < size; ++j) {
      for (int i = 0; i < size; ++i) to[j * size + i] = tile.values[i * size + j];
    }
  }
  return matrix;
}

}  // namespace

OffLineMatrix::OffLineMatrix(Device& device, Communicator ranks, const BlockPieces& pieces, std::vector<Index> order,
                             bool gpu_aware_mpi)
    : device_(device.shared_from_this()),
      ranks_(std::move(ranks)),
      gpu_aware_mpi_(gpu_aware_mpi),
      block_size_(pieces.matrix().block_size),
      order_(std::move(order)) {
  choose_tile_and_ghosts(pieces);
  HaloPattern pattern(ranks_, pieces.matrix().block_rows() * block_size_, ghosts_);
  ranks_.together([&] {
    lay_out(pieces);
    halo_ = {device, std::move(pattern), gpu_aware_mpi};
  });
}

void OffLineMatrix::choose_tile_and_ghosts(const BlockPieces& pieces) {
  const BlockRows& matrix = pieces.matrix();
  const Offset block_entries = Offset{block_size_} * block_size_;
  std::vector<bool> is_used;
  // Twice the entries that are stored, less those of their blocks.
  Offset fullness = 0;
  ranks_.together([&] {
    is_used.resize(matrix.stored.ghosts.size());
    std::vector<Offset> blocks;
    for (Index row = 0; row < matrix.block_rows(); ++row) {
      const bool is_whole = pieces.is_whole(row);
      blocks.clear();
      const auto note = [&](const BlockPiece& piece) {
        fullness += is_whole ? block_entries : 2;
        if (!is_whole) blocks.push_back(piece.block_start);
        if (!piece.is_remote) return;
        std::fill_n(is_used.begin() + piece.stored_column, is_whole ? pieces.width() : 1, true);
      };
      pieces.for_each(row, off_line(note));
      sort_unique(blocks);
      fullness -= std::ssize(blocks) * block_entries;
    }
  });
  ranks_.sum({&fullness, 1});
  tile_ = fullness >= 0 ? block_size_ : 1;

  ranks_.together([&] {
    ghost_places_.assign(is_used.size(), -1);
    for (std::size_t ghost = 0; ghost < is_used.size(); ++ghost) {
      if (!is_used[ghost]) continue;
      const Offset first = matrix.stored.ghosts[ghost] * matrix.tile / tile_ * tile_;
      if (ghosts_.empty() || ghosts_.back() < first) {
        for (int j = 0; j < tile_; ++j) ghosts_.push_back(first + j);
      }
      ghost_places_[ghost] = narrow(ghosts_.size(), "ghosts") - tile_;
    }
  });
}

Index OffLineMatrix::column_of(const BlockPiece& piece, const BlockPieces& pieces) const {
  if (piece.is_remote) return ~ghost_places_[piece.stored_column];
  return tile_ == 1 ? piece.stored_column : (piece.stored_column - piece.column) * pieces.matrix().tile;
}

void OffLineMatrix::lay_out(const BlockPieces& pieces) {
  std::vector<OffLineView::Range> ranges(order_.size() * tile_rows());
  std::vector<Index> columns;
  bool sorts_entries = false;
  starts_.reserve(order_.size() + 1);
  starts_.push_back(0);
  for (const Index row : order_) {
    const Index first = starts_.back();
    if (tile_ == block_size_) {
      pieces.for_each(row, off_line([&](const BlockPiece& piece) { columns.push_back(column_of(piece, pieces)); }));
      if (!pieces.is_whole(row)) {
        sort_unique(columns, first);
        sorts_entries = true;
      }
      ranges[row] = {first, narrow(columns.size(), "entries")};
    } else {
      const std::span rows(&ranges[Offset{row} * block_size_], block_size_);
      const auto note = [&](const BlockPiece& piece) {
        columns.push_back(column_of(piece, pieces));
        rows[piece.row].end = narrow(columns.size(), "entries");
      };
      pieces.for_each_entry(row, off_line(note));
      Index end = first;
      for (OffLineView::Range& range : rows) {
        range = {end, std::max(end, range.end)};
        end = range.end;
      }
    }
    starts_.push_back(static_cast<Index>(columns.size()));
  }
  if (columns.empty()) return;
  ranges_ = {*device_, "sheaf::lines::off_line_ranges", ranges};
  columns_ = {*device_, "sheaf::lines::off_line_columns", columns};
  values_ = {*device_, "sheaf::lines::off_line_values", columns.size() * tile_ * tile_};
  if (sorts_entries) host_columns_ = std::move(columns);
}

void OffLineMatrix::pack(const BlockPieces& pieces, Index row, Index first, Index end, Scalar* tiles) const {
  const Offset entries = Offset{tile_} * tile_;
  if (tile_ == 1) {
    pieces.for_each_entry(row, off_line([&](const BlockPiece& piece) { *tiles++ = *piece.values; }));
  } else if (pieces.is_whole(row)) {
    const auto copy = [&](const BlockPiece& piece) {
      pieces.copy_block(piece.values, piece.row_step, tiles);
      tiles += entries;
    };
    pieces.for_each(row, off_line(copy));
  } else {
    const std::span columns(host_columns_.data() + first, end - first);
    std::fill_n(tiles, columns.size() * entries, Scalar{0});
    auto found = columns.begin();
    const auto add = [&](const BlockPiece& piece) {
      const Index column = column_of(piece, pieces);
      if (*found != column) found = std::ranges::lower_bound(columns, column);
      tiles[(found - columns.begin()) * entries + piece.column * tile_ + piece.row] += *piece.values;
    };
    pieces.for_each_entry(row, off_line(add));
  }
}

// A CPU's order interleaves lines. Reading the matrix in its own order and scattering the writes is quicker.
void OffLineMatrix::pack_in_place(const BlockPieces& pieces) {
  const Offset entries = Offset{tile_} * tile_;
  const Offset step = tile_rows();
  for_each_range(label, std::ssize(order_), 1 + 16384 / block_size_, [&](Offset begin, Offset end) {
    for (auto row = static_cast<Index>(begin); row < end; ++row) {
      const Index first = ranges_.data()[row * step].first;
      pack(pieces, row, first, ranges_.data()[(row + 1) * step - 1].end, values_.data() + first * entries);
    }
  });
}

void OffLineMatrix::upload(const BlockPieces& pieces) {
  const Offset rows = std::ssize(order_);
  const Offset entries = Offset{tile_} * tile_;
  // Runs of block rows that stay in the first cache between being zeroed and written.
  const Offset run = 1 + 1024 * rows / static_cast<Offset>(values_.size());
  const auto start = [&](Offset item) { return starts_[std::min(item * run, rows)] * entries; };
  upload_packed(*device_, label, values_.data(), divide_up(rows, run), start, [&](Offset item, Scalar* memory) {
    for (Offset k = item * run; k < std::min((item + 1) * run, rows); ++k) {
      pack(pieces, order_[k], starts_[k], starts_[k + 1], memory + (starts_[k] * entries - start(item)));
    }
  });
}

void OffLineMatrix::assign(const BlockPieces& pieces) {
  ranks_.together([&] {
    if (values_.size() > 0) device_->shares_host_memory() ? pack_in_place(pieces) : upload(pieces);
  });
}

OffLineView OffLineMatrix::with_ghosts_of(const Scalar* x) {
  if (!halo_.is_isolated()) halo_.fetch_ghosts(x);
  if (values_.size() == 0) return {};
  return {tile_, ranges_.data(), columns_.data(), values_.data(), halo_.received()};
}

RowBlock OffLineMatrix::transposed_rows() const {
  const Index rows = static_cast<Index>(order_.size()) * tile_rows();
  const Offset entries = Offset{tile_} * tile_;
  const Ownership owners(ranks_, Offset{rows} * tile_, ghosts_);
  const Offset first_row = owners.first() / tile_;
  std::vector<Scalar> values;
  std::vector<Tile> tiles;
  // For each tile in another rank's columns: its row and column in the transpose, and its values.
  Messages positions;
  MessagesOf<Scalar> contents;
  ranks_.together([&] {
    values = values_.to_host();
    const std::vector<OffLineView::Range> ranges = ranges_.to_host();
    const std::vector<Index> columns = columns_.to_host();
    tiles.reserve(columns.size());
    for (Index row = 0; row < std::ssize(ranges); ++row) {
      for (Index k = ranges[row].first; k < ranges[row].end; ++k) {
        const Scalar* tile = &values[k * entries];
        if (columns[k] >= 0) {
          tiles.push_back({columns[k] / tile_, row, tile});
          continue;
        }
        const Offset column = ghosts_[~columns[k]] / tile_;
        const int owner = owners.owner(ghosts_[~columns[k]]);
        positions[owner].insert(positions[owner].end(), {column, first_row + row});
        contents[owner].insert(contents[owner].end(), tile, tile + entries);
      }
    }
  });
  positions = exchange_messages(ranks_, std::move(positions));
  contents = exchange_messages(ranks_, std::move(contents));

  RowBlock block;
  ranks_.together([&] {
    block.owned = rows_of_transposes(tiles, rows, rows, tile_);
    tiles.clear();
    // Ranks send in the order of their rows, so the columns ascend.
    for (const auto& [rank, words] : positions) {
      for (std::size_t k = 0; 2 * k < words.size(); ++k) {
        const Offset column = words[2 * k + 1];
        if (block.ghosts.empty() || block.ghosts.back() != column) block.ghosts.push_back(column);
        tiles.push_back({static_cast<Index>(words[2 * k] - first_row), narrow(block.ghosts.size() - 1, "ghosts"),
                         &contents[rank][k * entries]});
      }
    }
    block.remote = rows_of_transposes(tiles, rows, static_cast<Index>(block.ghosts.size()), tile_);
  });
  return block;
}

void OffLineMatrix::transpose_into(std::unique_ptr<OffLineMatrix>& target, const PlacedLines& lines) const {
  const RowBlock rows = transposed_rows();
  const BlockRows matrix{rows, block_size_, tile_};
  const std::vector<char> whole_rows = find_whole_rows(matrix);
  const BlockPieces pieces(matrix, lines, whole_rows);
  if (!target) target = std::make_unique<OffLineMatrix>(*device_, ranks_, pieces, order_, gpu_aware_mpi_);
  target->assign(pieces);
}

}  // namespace sheaf

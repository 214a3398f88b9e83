#include "solvers/lines/diagonal_gather.hpp"

#include <algorithm>

#include "kernels/backend/error.hpp"
#include "kernels/backend/host_threads.hpp"

namespace sheaf {
namespace {

constexpr int bands = 3;
constexpr Index missing = ~0;
constexpr Index to_be_copied = ~1;

bool is_copied(Index at) { return at < missing; }
Offset block_entries(const BlockPieces& pieces) {
  return Offset{pieces.matrix().block_size} * pieces.matrix().block_size;
}
Offset rows_for_each_task(const BlockPieces& pieces) { return 1 + 8192 / block_entries(pieces); }

/// Sums a block row's pieces into the column-major block of each band that has one.
void sum_pieces(const BlockPieces& pieces, Index block_row, const std::array<Scalar*, bands>& blocks) {
  const int size = pieces.matrix().block_size;
  for (Scalar* block : blocks) {
    if (block != nullptr) std::fill_n(block, block_entries(pieces), Scalar{0});
  }
  const auto block_for = [&blocks](const BlockPiece& piece) {
    return piece.band < bands ? blocks[piece.band] : nullptr;
  };
  if (!pieces.is_whole(block_row)) {
    return pieces.for_each_entry(block_row, [&](const BlockPiece& piece) {
      Scalar* block = block_for(piece);
      if (block != nullptr) block[piece.column * size + piece.row] += *piece.values;
    });
  }
  const Offset column_step = pieces.matrix().tile;
  pieces.for_each(block_row, [&](const BlockPiece& piece) {
    Scalar* block = block_for(piece);
    if (block == nullptr) return;
    for (int j = 0; j < size; ++j) {
      for (int i = 0; i < size; ++i) block[j * size + i] += piece.values[Offset{i} * piece.row_step + j * column_step];
    }
  });
}

}  // namespace

DiagonalGather::DiagonalGather(const BlockPieces& pieces) : places_(pieces.matrix().block_rows()) {
  for_each_range("sheaf::lines::locate", std::ssize(places_), 2048, [&](Offset begin, Offset end) {
    for (auto row = static_cast<Index>(begin); row < end; ++row) {
      PlacedBlocks::Place& place = places_[row] = {{missing, missing, missing}, 1};
      pieces.for_each(row, [&](const BlockPiece& piece) {
        if (piece.band == BlockPiece::off_line) return;
        const bool stays = pieces.is_whole(row) && !piece.is_remote && place.at[piece.band] == missing;
        place.at[piece.band] = stays ? piece.entry : to_be_copied;
        if (stays) place.row_step = piece.row_step;
      });
    }
  });
  for (Index row = 0; row < std::ssize(places_); ++row) {
    if (std::ranges::none_of(places_[row].at, is_copied)) continue;
    copied_rows_.push_back(row);
    for (Index& at : places_[row].at) {
      if (!is_copied(at)) continue;
      at = ~copies_;
      copies_ = narrow(Offset{copies_} + 1, "blocks");
    }
  }
}

DiagonalGather::Gathered DiagonalGather::gather(Device& device, const BlockPieces& pieces) const {
  if (places_.empty()) return {};
  return device.shares_host_memory() ? point_at(device, pieces) : upload(device, pieces);
}

DiagonalGather::Gathered DiagonalGather::point_at(Device& device, const BlockPieces& pieces) const {
  const Offset entries = block_entries(pieces);
  Array<Scalar> copies(device, "sheaf::lines::copied_blocks", copies_ * entries);
  std::fill_n(copies.data(), entries, Scalar{0});
  const auto copy_rows = [&](Offset begin, Offset end) {
    for (Offset k = begin; k < end; ++k) {
      std::array<Scalar*, bands> blocks{};
      for (int band = 0; band < bands; ++band) {
        const Index at = places_[copied_rows_[k]].at[band];
        if (is_copied(at)) blocks[band] = copies.data() + ~at * entries;
      }
      sum_pieces(pieces, copied_rows_[k], blocks);
    }
  };
  for_each_range("sheaf::lines::copy_blocks", std::ssize(copied_rows_), rows_for_each_task(pieces), copy_rows);
  const int tile = pieces.matrix().tile;
  const PlacedBlocks placed{places_.data(), pieces.matrix().stored.owned.values, copies.data(), tile * tile, tile};
  return {{{}, placed}, std::move(copies)};
}

void DiagonalGather::pack(const BlockPieces& pieces, Offset first, Offset count, Scalar* to, Offset band_step) const {
  const Offset entries = block_entries(pieces);
  const Offset unit = Offset{pieces.matrix().tile} * pieces.matrix().tile;
  const Scalar* values = pieces.matrix().stored.owned.values;
  for_each_range("sheaf::lines::pack_blocks", count, rows_for_each_task(pieces), [&](Offset begin, Offset end) {
    for (Offset k = begin; k < end; ++k) {
      const PlacedBlocks::Place& place = places_[first + k];
      std::array<Scalar*, bands> summed{};
      for (int band = 0; band < bands; ++band) {
        Scalar* block = to + band * band_step + k * entries;
        if (place.at[band] >= 0) {
          pieces.copy_block(values + place.at[band] * unit, place.row_step, block);
        } else if (place.at[band] == missing) {
          std::fill_n(block, entries, Scalar{0});
        } else {
          summed[band] = block;
        }
      }
      if (std::ranges::any_of(place.at, is_copied)) sum_pieces(pieces, static_cast<Index>(first + k), summed);
    }
  });
}

DiagonalGather::Gathered DiagonalGather::upload(Device& device, const BlockPieces& pieces) const {
  const Offset rows = std::ssize(places_);
  const Offset entries = block_entries(pieces);
  // Each diagonal starts on a boundary that suits any vector load.
  const auto band_step = round_up<Offset>(rows * entries, 32);
  Array<Scalar> blocks(device, "sheaf::lines::diagonals", bands * band_step);
  // Unlike upload_packed(), this fills three arrays in one pass over the matrix, whose cache lines they share. One half
  // of the staging area is packed while the other is copied.
  const Offset batch = std::min(rows, 1 + (Offset{1} << 16) * host_thread_count() / entries);
  const Offset staged_step = batch * entries;
  auto* staging = static_cast<Scalar*>(device.staging(2 * bands * staged_step * sizeof(Scalar)));
  for (Offset first = 0; first < rows; first += batch) {
    const Offset count = std::min(batch, rows - first);
    Scalar* half = staging + first / batch % 2 * bands * staged_step;
    pack(pieces, first, count, half, staged_step);
    device.fence();
    for (int band = 0; band < bands; ++band) {
      device.copy(blocks.data() + band * band_step + first * entries, half + band * staged_step,
                  count * entries * sizeof(Scalar));
    }
  }
  device.fence();
  const LineBlocks arrays{blocks.data(), blocks.data() + band_step, blocks.data() + 2 * band_step};
  return {{arrays}, std::move(blocks)};
}

}  // namespace sheaf

// The stages of a product on a GPU. Three factors are multiplied from the left, in pieces of rows that fit the
// workspace.
#include <algorithm>

#include "kernels/backend/error.hpp"
#include "kernels/product/shapes.hpp"
#include "kernels/product/team_pattern.hpp"
#include "kernels/product/team_values.hpp"

namespace sheaf::product {
namespace {

Blocks rows_of(Blocks matrix, Index first, Index rows) {
  matrix.row_starts += first;
  matrix.rows = rows;
  return matrix;
}

/// A small result has shorter stretches, so that they still fill the device.
RowBins bin_rows(const Workspace& workspace, const Blocks& left, const Blocks& result) {
  const int area = result.height * result.width;
  const Offset wanted = Offset{workspace.device.properties().processors} * 128;
  const auto sums = std::clamp<Offset>(Offset{result.entries} * area / wanted, 128, most_sums);
  return {workspace, {left.rows, left.row_starts, result.row_starts, nullptr, area, static_cast<Index>(sums / area)}};
}

class TeamEngine final : public Engine {
 public:
  TeamEngine(Device& device, std::size_t workspace_bytes) : device_(device), workspace_bytes_(workspace_bytes) {}

  void count(Chain factors, Index* lengths) override {
    const Workspace workspace = open();
    last_words_ = {workspace, factors.back()};
    if (factors.size() == 3) plan_pieces(workspace, factors);
    for_each_left(workspace, factors, [&](Index first, const DeviceCsrView& left) {
      find_pattern(workspace, left, last_words_.view(factors.back()), {.lengths = lengths + first});
    });
  }

  void structure(Chain factors, const Index* row_starts, Index* columns) override {
    const Workspace workspace = open();
    for_each_left(workspace, factors, [&](Index first, const DeviceCsrView& left) {
      find_pattern(workspace, left, last_words_.view(factors.back()),
                   {.row_starts = row_starts + first, .columns = columns});
    });
    last_words_ = {};
  }

  void prepare_values(Chain factors, const Blocks& result, bool is_masked) override {
    const Workspace workspace = open();
    is_masked_ = is_masked;
    if (factors.size() == 2) {
      bins_ = bin_rows(workspace, factors[0], result);
      return;
    }
    if (is_masked) plan_pieces(workspace, factors);
    if (!keeps_pieces_) return;
    std::size_t scalars = 0;
    for (Piece& piece : pieces_) scalars = std::max(scalars, bin_piece(workspace, factors, result, piece));
    inner_values_ = workspace.array<Scalar>("sheaf::product::inner_values", scalars);
  }

  void values(Chain factors, const Blocks& result, Scalar* values) override {
    if (factors.size() == 2) return sum_products(device_, bins_, factors[0], factors[1], {result, values, is_masked_});
    const Workspace workspace = open();
    for_each_piece(workspace, factors, [&](Piece& piece) {
      Array<Scalar> passing;
      if (!keeps_pieces_)
        passing = workspace.array<Scalar>("sheaf::product::inner_values", bin_piece(workspace, factors, result, piece));
      const Blocks left = rows_of(factors[0], piece.first, piece.rows);
      const ValueOutput output{rows_of(result, piece.first, piece.rows), values, is_masked_};
      if (piece.is_fused)
        return sum_fused_products(device_, piece.bins, left, factors[1], piece.inner, factors[2], output);
      Scalar* const inner_values = (keeps_pieces_ ? inner_values_ : passing).data();
      Blocks inner = inner_of(factors, piece);
      sum_products(device_, piece.inner_bins, left, factors[1], {inner, inner_values});
      inner.values = inner_values;
      sum_products(device_, piece.bins, inner, factors[2], output);
    });
  }

  std::size_t bytes() const override {
    std::size_t bytes = middle_words_.bytes() + last_words_.bytes() + inner_lengths_.bytes() + bins_.bytes();
    for (const Piece& piece : pieces_)
      bytes += piece.inner.device_bytes() + piece.inner_bins.bytes() + piece.bins.bytes();
    return bytes + inner_values_.bytes();
  }

 private:
  /// Some rows of a triple product, with the pattern of the first two factors' product there.
  struct Piece {
    Index first;
    Index rows;
    DeviceCsr inner = {};
    RowBins inner_bins = {};
    RowBins bins = {};
    bool is_fused = false;
  };

  Workspace open() const { return {device_, workspace_bytes_, bytes()}; }

  static Blocks inner_of(Chain factors, const Piece& piece) {
    return {piece.inner.view(), factors[0].height, factors[1].width};
  }

  /// Keeps the inner patterns if there is room; otherwise each use makes them again.
  void plan_pieces(const Workspace& workspace, Chain factors) {
    constexpr std::size_t most_inner_bytes = 256 << 20;
    const Index rows = factors[0].rows;
    middle_words_ = {workspace, factors[1]};
    inner_lengths_ = workspace.array<Index>("sheaf::product::inner_lengths", rows);
    find_pattern(workspace, factors[0], middle_words_.view(factors[1]), {.lengths = inner_lengths_.data()});
    const std::size_t entries = Shapes<Gpu>::sum(device_, inner_lengths_.data(), rows);

    // For lists and bins.
    constexpr std::size_t row_bytes = 2 * sizeof(Index) + 2 * sizeof(Stretch);
    const std::size_t spare = pattern_workspace() + 4096;
    const std::size_t room = workspace.room() - std::min(workspace.room(), spare);
    const std::size_t value_bytes = sizeof(Scalar) * factors[0].height * factors[1].width + 1;
    const std::size_t kept_bytes = entries * (sizeof(Index) + 1) + rows * row_bytes;
    const std::size_t least_piece = std::min(entries * value_bytes, room / 8);
    keeps_pieces_ = kept_bytes + least_piece <= room;
    const std::size_t piece_bytes = std::min(keeps_pieces_ ? room - kept_bytes : room, most_inner_bytes);
    const std::size_t each_entry = value_bytes + (keeps_pieces_ ? 0 : sizeof(Index));
    const std::size_t each_row = keeps_pieces_ ? 0 : row_bytes;
    const std::size_t all_bytes = entries * each_entry + rows * each_row;
    // Each piece costs some waits, so they must not be too many.
    if (!keeps_pieces_) workspace.require(spare + std::min(all_bytes / 1024, most_inner_bytes));

    pieces_.push_back({0, rows});
    if (all_bytes > piece_bytes) {
      pieces_.back().rows = 0;
      std::size_t bytes = 0;
      for (Index row = 0; const Index length : inner_lengths_.to_host()) {
        const std::size_t more = length * each_entry + each_row;
        if (bytes > 0 && bytes + more > piece_bytes) {
          pieces_.push_back({row, 0});
          bytes = 0;
        }
        bytes += more;
        ++pieces_.back().rows;
        ++row;
      }
    }
    if (!keeps_pieces_) return;
    for (Piece& piece : pieces_) find_inner(workspace, factors, piece);
    middle_words_ = {};
    inner_lengths_ = {};
  }

  void find_inner(const Workspace& workspace, Chain factors, Piece& piece) {
    auto starts = workspace.array<Index>("sheaf::product::inner_starts", std::size_t(piece.rows) + 1);
    device_.copy(starts.data(), inner_lengths_.data() + piece.first, piece.rows * sizeof(Index));
    const Index entries = count_to_starts(Gpu{}, device_, starts.data(), piece.rows, "entries");
    narrow(Offset{entries} * factors[0].height * factors[1].width, "entries in one row of an inner product");
    auto columns = workspace.array<Index>("sheaf::product::inner_columns", entries);
    find_pattern(workspace, rows_of(factors[0], piece.first, piece.rows), middle_words_.view(factors[1]),
                 {.row_starts = starts.data(), .columns = columns.data()});
    piece.inner = {factors[1].columns, std::move(starts), std::move(columns)};
  }

  /// Returns how many of its inner values must be stored.
  std::size_t bin_piece(const Workspace& workspace, Chain factors, const Blocks& result, Piece& piece) const {
    const Blocks left = rows_of(factors[0], piece.first, piece.rows);
    const Blocks own = rows_of(result, piece.first, piece.rows);
    const Blocks inner = inner_of(factors, piece);
    if (!is_masked_ &&
        std::ranges::all_of(factors, [](const Blocks& factor) { return factor.height * factor.width == 1; }) &&
        inner.entries <= Offset{inner.rows} * most_sums) {
      piece.bins = {workspace, {left.rows, left.row_starts, own.row_starts, inner.row_starts}};
      piece.is_fused = !piece.bins.bins().front().is_cut;
      if (piece.is_fused) return 0;
      piece.bins = {};
    }
    piece.inner_bins = bin_rows(workspace, left, inner);
    piece.bins = bin_rows(workspace, inner, own);
    return std::size_t(inner.entries) * inner.height * inner.width;
  }

  template <class Body>
  void for_each_piece(const Workspace& workspace, Chain factors, const Body& body) {
    for (Piece& planned : pieces_) {
      Piece passing{planned.first, planned.rows};
      if (!keeps_pieces_) find_inner(workspace, factors, passing);
      body(keeps_pieces_ ? planned : passing);
    }
  }

  /// Calls body(first row, pattern) for the rows of what the last factor multiplies.
  template <class Body>
  void for_each_left(const Workspace& workspace, Chain factors, const Body& body) {
    if (factors.size() == 2) return body(0, factors[0]);
    for_each_piece(workspace, factors, [&](const Piece& piece) { body(piece.first, piece.inner); });
  }

  Device& device_;
  std::size_t workspace_bytes_;
  bool is_masked_ = false;
  WordRows last_words_;
  /// For two factors.
  RowBins bins_;
  // For three.
  WordRows middle_words_;
  Array<Index> inner_lengths_;
  std::vector<Piece> pieces_;
  bool keeps_pieces_ = false;
  Array<Scalar> inner_values_;
};

}  // namespace

std::unique_ptr<Engine> make_engine(Gpu /*tag*/, Device& device, std::size_t workspace_bytes) {
  return std::make_unique<TeamEngine>(device, workspace_bytes);
}

}  // namespace sheaf::product

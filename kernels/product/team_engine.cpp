// The stages of a product on a GPU.
#include <algorithm>

#include "kernels/backend/error.hpp"
#include "kernels/product/team_bins.hpp"
#include "kernels/product/team_pattern.hpp"
#include "kernels/product/team_starts.hpp"
#include "kernels/product/team_values.hpp"

namespace sheaf::product {
namespace {

Blocks rows_of(Blocks matrix, Index first, Index rows) {
  matrix.row_starts += first;
  matrix.rows = rows;
  return matrix;
}

/// What each of some sets of bins may take to be quicker.
std::size_t spare_for_bins(const Workspace& workspace, std::size_t sets) { return workspace.room() / 4 * 3 / sets; }

RowBins bin_rows(const Workspace& workspace, const Operands& operands, std::size_t spare_bytes) {
  const Blocks& result = operands.result;
  const RowSizes sizes{operands.left, result.row_starts, result.height * result.width};
  return {workspace, survey_rows(workspace, sizes, spare_bytes), operands};
}

void sum_bins(const Workspace& workspace, const RowBins& bins, const Operands& operands, Scalar* values,
              bool is_masked) {
  bins.for_each(workspace, operands,
                [&](const Bin& bin) { sum_products(workspace.device, bin, operands, values, is_masked); });
}

/// Of two factors.
class PairEngine final : public Engine {
 public:
  using Engine::Engine;

  Offset count(Chain factors, Index* row_starts) override {
    const Workspace workspace = open();
    words_ = {workspace, factors[1]};
    find_pattern(workspace, factors[0], words_.view(factors[1]), {.lengths = row_starts}, hints_);
    const QueuedStarts queued(workspace, row_starts, factors[0].rows, row_starts);
    // One wait serves both the count and the bins.
    survey_ = survey_rows(workspace, {factors[0], row_starts, factors[0].height * factors[1].width},
                          spare_for_bins(workspace, 1));
    return static_cast<Offset>(survey_.entries);
  }

  void structure(Chain factors, const Index* row_starts, Index* columns) override {
    find_pattern(open(), factors[0], words_.view(factors[1]), {.row_starts = row_starts, .columns = columns}, hints_);
    words_ = {};
  }

  void prepare_values(Chain factors, const Blocks& result, bool is_masked) override {
    const Workspace workspace = open();
    const Operands operands{factors[0], factors[1], result};
    is_masked_ = is_masked;
    bins_ =
        is_masked ? bin_rows(workspace, operands, spare_for_bins(workspace, 1)) : RowBins(workspace, survey_, operands);
  }

  void values(Chain factors, const Blocks& result, Scalar* values) override {
    sum_bins(open(), bins_, {factors[0], factors[1], result}, values, is_masked_);
  }

  std::size_t bytes() const override { return words_.bytes() + bins_.bytes(); }

 private:
  bool is_masked_ = false;
  WordRows words_;
  PatternHints hints_;
  Survey survey_{};
  RowBins bins_;
};

/// Three factors are multiplied from the left, in pieces of rows that fit the workspace.
class TripleEngine final : public Engine {
 public:
  using Engine::Engine;

  Offset count(Chain factors, Index* row_starts) override {
    const Workspace workspace = open();
    last_words_ = {workspace, factors[2]};
    plan_pieces(workspace, factors);
    for_each_piece(workspace, factors, [&](Piece& piece, const Inner& inner) {
      find_pattern(workspace, inner.pattern, last_words_.view(factors[2]), {.lengths = row_starts + piece.first},
                   piece.hints);
    });
    return QueuedStarts(workspace, row_starts, factors[0].rows, row_starts).total();
  }

  void structure(Chain factors, const Index* row_starts, Index* columns) override {
    const Workspace workspace = open();
    for_each_piece(workspace, factors, [&](Piece& piece, const Inner& inner) {
      find_pattern(workspace, inner.pattern, last_words_.view(factors[2]),
                   {.row_starts = row_starts + piece.first, .columns = columns}, piece.hints);
    });
    last_words_ = {};
  }

  void prepare_values(Chain factors, const Blocks& result, bool is_masked) override {
    const Workspace workspace = open();
    is_masked_ = is_masked;
    if (is_masked) plan_pieces(workspace, factors);
    if (!keeps_pieces_) return;
    std::size_t scalars = 0;
    for (Piece& piece : pieces_)
      scalars = std::max(scalars, try_to_fuse(workspace, steps_of(factors, result, piece, piece.kept), piece.kept));
    inner_values_ = workspace.array<Scalar>("sheaf::product::inner_values", scalars);
    const std::size_t spare = spare_for_bins(workspace, 2 * pieces_.size());
    for (Piece& piece : pieces_) bin_steps(workspace, steps_of(factors, result, piece, piece.kept), spare, piece.kept);
  }

  void values(Chain factors, const Blocks& result, Scalar* values) override {
    const Workspace workspace = open();
    for_each_piece(workspace, factors, [&](const Piece& piece, Inner& inner) {
      Steps steps = steps_of(factors, result, piece, inner);
      Array<Scalar> passing;
      if (!keeps_pieces_) {
        passing = workspace.array<Scalar>("sheaf::product::inner_values", try_to_fuse(workspace, steps, inner));
        bin_steps(workspace, steps, spare_for_bins(workspace, 2), inner);
      }
      if (inner.is_fused) {
        const Operands outer{steps[0].left, steps[1].right, steps[1].result};
        return inner.bins[1].for_each(workspace, outer, [&](const Bin& bin) {
          sum_fused_products(workspace.device, bin, outer, factors[1], inner.pattern, values);
        });
      }
      Scalar* const inner_values = (keeps_pieces_ ? inner_values_ : passing).data();
      steps[1].left.values = inner_values;
      sum_bins(workspace, inner.bins[0], steps[0], inner_values, false);
      sum_bins(workspace, inner.bins[1], steps[1], values, is_masked_);
    });
  }

  bool gathers(Chain factors) const override { return !has_blocks(factors); }

  std::size_t bytes() const override {
    std::size_t bytes = middle_words_.bytes() + last_words_.bytes() + inner_lengths_.bytes() + inner_values_.bytes();
    for (const Piece& piece : pieces_)
      bytes += piece.kept.pattern.device_bytes() + piece.kept.bins[0].bytes() + piece.kept.bins[1].bytes();
    return bytes;
  }

 private:
  /// The first two factors' product in some rows, and the bins of the two steps. If they are fused the first has none.
  struct Inner {
    DeviceCsr pattern;
    std::array<RowBins, 2> bins = {};
    bool is_fused = false;
  };
  struct Piece {
    Index first;
    Index rows;
    /// Of its part of the first product.
    Offset entries;
    /// For the product with the last factor.
    PatternHints hints = {};
    Inner kept = {};
  };
  using Steps = std::array<Operands, 2>;

  static Steps steps_of(Chain factors, const Blocks& result, const Piece& piece, const Inner& inner) {
    const Blocks between{inner.pattern.view(), factors[0].height, factors[1].width};
    return {{{rows_of(factors[0], piece.first, piece.rows), factors[1], between},
             {between, factors[2], rows_of(result, piece.first, piece.rows)}}};
  }

  /// Keeps the inner patterns if there is room; otherwise each use makes them again.
  void plan_pieces(const Workspace& workspace, Chain factors) {
    constexpr std::size_t most_inner_bytes = 256 << 20;
    const Index rows = factors[0].rows;
    middle_words_ = {workspace, factors[1]};
    inner_lengths_ = workspace.array<Index>("sheaf::product::inner_lengths", rows);
    find_pattern(workspace, factors[0], middle_words_.view(factors[1]), {.lengths = inner_lengths_.data()},
                 middle_hints_);
    auto starts = workspace.array<Index>("sheaf::product::inner_starts", std::size_t(rows) + 1);
    const std::size_t entries = QueuedStarts(workspace, inner_lengths_.data(), rows, starts.data()).total();

    // For lists and bins. An eighth of the room is left for those of long rows.
    constexpr std::size_t row_bytes = 6 * sizeof(Index);
    const std::size_t spare = pattern_workspace() + 4096;
    const std::size_t room = (workspace.room() - std::min(workspace.room(), spare)) / 8 * 7;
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

    if (keeps_pieces_ && all_bytes <= piece_bytes) {
      Piece& piece = pieces_.emplace_back(Piece{0, rows, Offset(entries)});
      piece.kept = find_inner(workspace, factors, piece, std::move(starts));
    } else {
      starts = {};
      middle_hints_.dense.reset();
      std::size_t bytes = 0;
      for (Index row = 0; const Index length : inner_lengths_.to_host()) {
        const std::size_t more = length * each_entry + each_row;
        if (pieces_.empty() || (bytes > 0 && bytes + more > piece_bytes)) {
          pieces_.push_back({row, 0, 0});
          bytes = 0;
        }
        bytes += more;
        pieces_.back().entries += length;
        ++pieces_.back().rows;
        ++row;
      }
      if (!keeps_pieces_) return;
      for (Piece& piece : pieces_) piece.kept = find_inner(workspace, factors, piece);
    }
    middle_words_ = {};
    inner_lengths_ = {};
  }

  /// `starts` are those of the piece's rows, if they are known.
  Inner find_inner(const Workspace& workspace, Chain factors, const Piece& piece, Array<Index> starts = {}) const {
    narrow(piece.entries * factors[0].height * factors[1].width, "entries in one row of an inner product");
    if (starts.size() == 0) {
      starts = workspace.array<Index>("sheaf::product::inner_starts", std::size_t(piece.rows) + 1);
      const QueuedStarts queued(workspace, inner_lengths_.data() + piece.first, piece.rows, starts.data());
    }
    auto columns = workspace.array<Index>("sheaf::product::inner_columns", piece.entries);
    PatternHints hints = middle_hints_;
    find_pattern(workspace, rows_of(factors[0], piece.first, piece.rows), middle_words_.view(factors[1]),
                 {.row_starts = starts.data(), .columns = columns.data()}, hints);
    return {{factors[1].columns, std::move(starts), std::move(columns)}};
  }

  /// Returns how many values of the first product must be stored.
  std::size_t try_to_fuse(const Workspace& workspace, const Steps& steps, Inner& inner) const {
    const auto& [left, middle, between] = steps[0];
    const Operands outer{left, steps[1].right, steps[1].result};
    if (!is_masked_ && !has_blocks(std::array{left, middle, outer.right}) &&
        between.entries <= Offset{between.rows} * most_sums) {
      const Survey survey = survey_rows(workspace, {left, outer.result.row_starts, 1, between.row_starts}, SIZE_MAX);
      inner.is_fused = !survey.has_cut_rows();
      if (inner.is_fused) inner.bins[1] = {workspace, survey, outer, between.row_starts};
    }
    return inner.is_fused ? 0 : std::size_t(between.entries) * between.height * between.width;
  }

  static void bin_steps(const Workspace& workspace, const Steps& steps, std::size_t spare_bytes, Inner& inner) {
    for (int i = 0; i < 2 && !inner.is_fused; ++i) inner.bins[i] = bin_rows(workspace, steps[i], spare_bytes);
  }

  template <class Body>
  void for_each_piece(const Workspace& workspace, Chain factors, const Body& body) {
    for (Piece& piece : pieces_) {
      Inner passing = keeps_pieces_ ? Inner{} : find_inner(workspace, factors, piece);
      body(piece, keeps_pieces_ ? piece.kept : passing);
    }
  }

  bool is_masked_ = false;
  WordRows middle_words_;
  WordRows last_words_;
  PatternHints middle_hints_;
  Array<Index> inner_lengths_;
  std::vector<Piece> pieces_;
  bool keeps_pieces_ = false;
  Array<Scalar> inner_values_;
};

}  // namespace

std::unique_ptr<Engine> make_engine(Gpu /*tag*/, Device& device, Chain factors, bool /*is_masked*/,
                                    std::size_t workspace_bytes) {
  if (factors.size() == 2) return std::make_unique<PairEngine>(device, workspace_bytes);
  return std::make_unique<TripleEngine>(device, workspace_bytes);
}

}  // namespace sheaf::product

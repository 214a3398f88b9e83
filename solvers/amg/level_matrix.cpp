#include "solvers/amg/level_matrix.hpp"

#include "kernels/backend/error.hpp"
#include "kernels/sparse/device_blocks.hpp"
#include "solvers/amg/candidates.hpp"
#include "solvers/amg/smoothers.hpp"
#include "solvers/amg/spectrum.hpp"

namespace sheaf::amg {

LevelMatrix::LevelMatrix(Context& context, const DeviceRowBlockView& matrix, int block_size, int number)
    : context_(&context), number_(number), first_row_(context.ranks.sum_before(matrix.owned.rows)) {
  Device& device = *context.device;
  const Index rows = matrix.owned.rows;
  std::array<Offset, 3> totals{rows, Offset{matrix.owned.entries} + matrix.remote.entries, rows > 0 ? 1 : 0};
  context.ranks.sum(totals);
  level_.block_size = block_size;
  level_.global_rows = totals[0];
  level_.global_entries = totals[1];
  level_.ranks_with_rows = static_cast<int>(totals[2]);

  std::vector<Offset> ghost_nodes;
  context.ranks.together([&] {
    std::vector<Index> columns;
    for (const Offset ghost : matrix.ghosts) {
      if (ghost_nodes.empty() || ghost_nodes.back() != ghost / block_size) ghost_nodes.push_back(ghost / block_size);
      columns.push_back(static_cast<Index>((ghost_nodes.size() - 1) * block_size + ghost % block_size));
    }
    if (ghost_nodes.size() * block_size != columns.size()) {
      const Array<Index> table(device, "sheaf::amg::ghost_columns", columns);
      remote_columns_ = with_stage<Aggregation>(context, [&](auto stage) {
        return stage.look_up(device, table.data(), matrix.remote.column_indices, matrix.remote.entries);
      });
    }
    inverse_diagonal_ = {device, "sheaf::amg::inverse_diagonal", std::size_t(rows)};
  });
  nodes_ = {device, context.ranks, rows / block_size, std::move(ghost_nodes), context.settings.gpu_aware_mpi};
  row_halo_ = nodes_.halo(block_size);
  level_.inverse_diagonal = inverse_diagonal_.data();
}

void LevelMatrix::point_at(const DeviceRowBlockView& matrix) {
  level_.matrix = matrix;
  rows_ = {matrix.owned, matrix.remote};
  rows_.remote.columns = nodes_.count() * level_.block_size;
  if (remote_columns_.size() > 0) rows_.remote.column_indices = remote_columns_.data();
}

void LevelMatrix::set_values(const DeviceRowBlockView& matrix) {
  point_at(matrix);
  DiagonalReport report;
  context_->ranks.together([&] {
    report = with_stage<Spectrum>(*context_, [&](auto stage) {
      return stage.invert_diagonal(*context_->device, rows_, inverse_diagonal_.data());
    });
    context_->has_met_bad_row = number_ == 0 && (report.infinite_row >= 0 || report.singular_row >= 0);
    const auto name = [&](Index row) {
      return "row " + std::to_string(first_row_ + row) +
             (number_ > 0 ? " of coarse level " + std::to_string(number_) : "");
    };
    if (report.infinite_row >= 0)
      reject("multigrid needs finite numbers, but " + name(report.infinite_row) + " has one that is not");
    if (report.singular_row >= 0)
      reject("multigrid divides by the diagonal, which is zero or missing in " + name(report.singular_row));
  });
  overdrawn_rows_ = report.overdrawn_rows;
  level_.spectral_radius = context_->ranks.largest_magnitude(report.bound);
}

void LevelMatrix::estimate_radius() {
  level_.spectral_radius = with_stage<Spectrum>(*context_, [&](auto stage) {
    return stage.estimate_radius(*context_->device, context_->ranks, rows_, row_halo_, level_.inverse_diagonal,
                                 level_.spectral_radius, context_->workspace);
  });
}

void LevelMatrix::allocate_candidates(int count) {
  is_plain_ = false;
  candidate_count_ = count;
  candidates_ = {*context_->device, "sheaf::amg::candidates", std::size_t(rows_.columns_with_ghosts()) * count};
}

void LevelMatrix::fetch_candidates() {
  DeviceHalo halo = nodes_.halo(level_.block_size * candidate_count_);
  fill_ghosts(*context_->device, halo, candidates_.data(), Offset{rows_.owned.rows} * candidate_count_);
}

void LevelMatrix::load_candidates(const Candidates& given) {
  context_->ranks.together([&] {
    allocate_candidates(given.count > 0 ? given.count : level_.block_size);
    const bool are_finite = with_stage<CandidateKernels>(*context_, [&](auto stage) {
      return stage.load(*context_->device, given, rows_.owned.rows, level_.block_size, candidates_.data());
    });
    if (!are_finite) reject("multigrid's near-null space has a number that is not finite");
  });
  fetch_candidates();
}

bool LevelMatrix::rejects_constants() const {
  constexpr Offset one_in = 20;
  Offset rows = overdrawn_rows_;
  context_->ranks.sum({&rows, 1});
  return rows * one_in > level_.global_rows;
}

void LevelMatrix::set_shape(bool finds_one) {
  // Fewer steps leave a vector rough. More make it fall off so steeply at a boundary that it misleads the strength.
  constexpr int steps = 8;
  shape_ = {};
  has_shape_ = finds_one;
  if (!finds_one) return;
  shape_ = with_stage<Spectrum>(*context_, [&](auto stage) {
    return stage.smooth_vector(*context_->device, context_->ranks, rows_, row_halo_, level_.inverse_diagonal,
                               chebyshev_weights(steps, level_.spectral_radius, 0));
  });
}

void LevelMatrix::copy_candidates(CandidateRows owned) {
  context_->ranks.together([&] {
    allocate_candidates(owned.count);
    context_->device->copy(candidates_.data(), owned.values, sizeof(Scalar) * rows_.owned.rows * owned.count);
  });
  fetch_candidates();
}

SplitRows LevelMatrix::weights(int traced) {
  Device& device = *context_->device;
  if (has_shape_) {
    context_->ranks.together([&] {
      shaped_values_ = {device, "sheaf::amg::weights", std::size_t(rows_.owned.entries) + rows_.remote.entries};
    });
    return with_stage<Strength>(*context_,
                                [&](auto stage) { return stage.scale(device, rows_, shape(), shaped_values_.data()); });
  }
  if (is_plain_) return rows_;
  const int block_size = level_.block_size;
  const auto condense = [&](const DeviceCsrView& part, Index first_column, DeviceCsr& result) {
    if (part.entries == 0) return;
    if (result.view().entries == 0) result = block_pattern(device, part, block_size);
    Scalar* const values = result.allocate_values(device);
    with_stage<Strength>(*context_, [&](auto stage) {
      stage.condense(device, {block_size, level_.inverse_diagonal, candidates(), traced}, part, first_column, result,
                     values);
    });
  };
  if (!condensed_) condensed_.emplace();
  context_->ranks.together([&] {
    condense(rows_.owned, 0, condensed_->owned);
    condense(rows_.remote, rows_.owned.columns, condensed_->remote);
  });
  SplitRows weights{condensed_->owned, condensed_->remote};
  weights.remote.columns = nodes_.count();
  return weights;
}

void LevelMatrix::forget_weights() {
  shaped_values_ = {};
  if (number_ > 0) condensed_.reset();
}

DeviceHalo& LevelMatrix::node_halo() {
  if (level_.block_size == 1) return row_halo_;
  if (!node_halo_) node_halo_ = nodes_.halo(1);
  return *node_halo_;
}

std::size_t LevelMatrix::device_bytes() const {
  return remote_columns_.bytes() + row_halo_.device_bytes() + (node_halo_ ? node_halo_->device_bytes() : 0) +
         inverse_diagonal_.bytes() + shape_.bytes() + candidates_.bytes() +
         (condensed_ ? condensed_->device_bytes() : 0);
}

}  // namespace sheaf::amg

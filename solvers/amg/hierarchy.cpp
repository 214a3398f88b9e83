#include "solvers/amg/hierarchy.hpp"

#include <deque>

#include "kernels/backend/error.hpp"
#include "solvers/amg/candidates.hpp"
#include "solvers/amg/cycle_kernels.hpp"
#include "solvers/amg/transfer.hpp"

namespace sheaf::amg {
namespace {

void check_settings(const HierarchySettings& settings) {
  if (!(settings.strength_threshold >= 0 && settings.strength_threshold < 1))
    reject("multigrid's strength threshold must be at least 0 and below 1");
  if (settings.coarsest_rows < 1) reject("multigrid's coarsest level must be allowed a row");
  if (settings.max_levels < 1) reject("multigrid must be allowed a level");
  if (settings.rows_per_rank < 0) reject("multigrid's rows per rank must not be negative");
  if (!(settings.stale_share >= 0)) reject("multigrid's stale share must not be negative");
}

void check_matrix(const DeviceRowBlockView& matrix) {
  const DeviceCsrView& owned = matrix.owned;
  const DeviceCsrView& remote = matrix.remote;
  if (owned.rows != owned.columns) {
    reject("multigrid needs a square matrix, but a rank owns " + std::to_string(owned.rows) + " rows and " +
           std::to_string(owned.columns) + " columns");
  }
  if (remote.entries > 0 && (remote.rows != owned.rows || std::cmp_not_equal(remote.columns, matrix.ghosts.size())))
    reject("the off-rank part of multigrid's matrix does not fit its rows and ghosts");
  if ((owned.entries > 0 && owned.values == nullptr) || (remote.entries > 0 && remote.values == nullptr))
    reject("multigrid's matrix has no values");
}

void check_nodes(Index rows, int block_size, const Candidates& candidates) {
  if (block_size < 1 || rows % block_size != 0)
    reject("a block size of " + std::to_string(block_size) + " does not divide " + std::to_string(rows) + " rows");
  const int count = candidates.count == 0 ? block_size : candidates.count;
  if (count < 0 || count > max_candidates) {
    reject("multigrid takes up to " + std::to_string(max_candidates) +
           " near-null vectors, by default one for each row of a block, not " + std::to_string(count));
  }
  if (candidates.count > 0 && rows > 0 && candidates.vectors == nullptr)
    reject("multigrid's near-null space is missing");
}

std::array<Offset, 4> sizes_of(const DeviceRowBlockView& matrix) {
  return {matrix.owned.rows, matrix.owned.entries, matrix.remote.entries, std::ssize(matrix.ghosts)};
}

}  // namespace

Array<Scalar> rigid_body_modes(Device& device, const Scalar* coordinates, Index nodes, int dimension) {
  if (dimension < 1 || dimension > 3) reject("nodes have 1 to 3 coordinates, not " + std::to_string(dimension));
  Array<Scalar> modes(device, "sheaf::amg::rigid_body_modes",
                      std::size_t(nodes) * dimension * rigid_body_mode_count(dimension));
  on_backend(device, [&]<class Tag>(Tag) {
    CandidateKernels<Tag>::rigid_body_modes(device, coordinates, nodes, dimension, modes.data());
  });
  return modes;
}

struct Hierarchy::State {
  Context context;
  /// There is a transfer between each two.
  std::deque<LevelMatrix> matrices = {};
  std::deque<Transfer> transfers = {};
  std::vector<Level> levels = {};
  /// Of the first level's nodes.
  Array<Signature> signatures = {};
  Array<Scalar> coarsest_candidates = {};
  bool has_released = false;

  bool is_small(const LevelMatrix& matrix) const {
    return matrix.level().global_rows <= context.settings.coarsest_rows;
  }
  /// The candidates that measure strength. Translations come first among rigid-body modes.
  int traced() const { return std::min(matrices.front().level().block_size, matrices.front().candidates().count); }

  void clear() {
    levels.clear();
    transfers.clear();
    matrices.clear();
    signatures = {};
    coarsest_candidates = {};
    context.is_smoothed = true;
  }

  /// Runs `work`, and then lists the levels. None are left if it throws.
  template <class Work>
  void renew(const Work& work) {
    levels.clear();
    has_released = context.has_met_bad_row = false;
    try {
      context.ranks.together([&] {
        work();
        for (const LevelMatrix& matrix : matrices) levels.push_back(matrix.level());
      });
    } catch (...) {
      clear();
      throw;
    }
  }

  void set_values(LevelMatrix& level, const DeviceRowBlockView& matrix) const {
    level.set_values(matrix);
    if (!is_small(level)) level.estimate_radius();
  }

  /// Makes the patterns of a transfer from the last level, if that is worth while.
  bool add_transfer() {
    Device& device = *context.device;
    LevelMatrix& fine = matrices.back();
    const bool is_first = transfers.empty();
    const Scalar threshold = context.settings.strength_threshold;
    const SplitRows weights = fine.weights(traced());
    DeviceHalo& halo = fine.node_halo();
    Array<Scalar> scales;
    context.ranks.together([&] {
      scales = {device, "sheaf::amg::scales", std::size_t(weights.columns_with_ghosts())};
      if (is_first) signatures = {device, "sheaf::amg::signatures", std::size_t(weights.owned.rows)};
    });
    with_stage<Strength>(context, [&](auto stage) {
      stage.weigh(device, weights, threshold, scales.data(), is_first ? signatures.data() : nullptr);
    });
    fill_ghosts(device, halo, scales.data(), weights.owned.rows);
    const bool is_useful = transfers.emplace_back(context).structure(fine, {weights, scales.data(), threshold});
    if (!is_useful) transfers.pop_back();
    fine.forget_weights();
    return is_useful;
  }

  bool may_coarsen(std::size_t level) const {
    return !is_small(matrices[level]) && std::cmp_less(level + 1, context.settings.max_levels);
  }

  std::size_t device_bytes() const {
    std::size_t bytes = signatures.bytes() + coarsest_candidates.bytes();
    for (const LevelMatrix& matrix : matrices) bytes += matrix.device_bytes();
    for (const Transfer& transfer : transfers) bytes += transfer.device_bytes();
    return bytes;
  }

  Scalar relative_bytes() const {
    const Level& first = matrices.front().level();
    auto bytes = static_cast<Offset>(device_bytes());
    context.ranks.sum({&bytes, 1});
    return Scalar(bytes) / (Scalar(first.global_entries) * (sizeof(Scalar) + sizeof(Index)) +
                            Scalar(first.global_rows + 1) * sizeof(Index));
  }

  /// New values need all of the hierarchy at once, beside a Krylov solver and the cycle's vectors.
  void limit_plans() {
    constexpr Scalar most_bytes = 2.2;
    for (std::size_t i = 0; i < transfers.size() && is_large(matrices[i].level(), matrices[0].level()); ++i) {
      if (relative_bytes() <= most_bytes) return;
      transfers[i].keep_no_plan();
    }
  }

  /// From a first level that has its values, and any candidates that were given.
  void coarsen() {
    constexpr Index sample = 7;
    if (LevelMatrix& first = matrices.front(); first.is_plain())
      first.set_shape(may_coarsen(0) && first.rejects_constants() && !is_far_from_symmetric(sample));
    while (may_coarsen(transfers.size()) && add_transfer()) {
      LevelMatrix& fine = matrices.back();
      const DeviceRowBlockView matrix = transfers.back().values(fine);
      const int count = fine.candidates().count;
      LevelMatrix& coarse = matrices.emplace_back(context, matrix, count, static_cast<int>(transfers.size()));
      set_values(coarse, matrix);
      if (!fine.is_plain()) coarse.copy_candidates({transfers.back().coarse_candidates(), count});
      limit_plans();
    }
    const LevelMatrix& last = matrices.back();
    const Index rows = last.rows().owned.rows;
    context.ranks.together([&] {
      coarsest_candidates = {*context.device, "sheaf::amg::candidates", std::size_t(rows) * last.candidates().count};
    });
    with_stage<CandidateKernels>(context, [&](auto stage) {
      stage.store(*context.device, last.candidates(), rows, coarsest_candidates.data());
    });
  }

  /// In the diagonals of these levels, leaving out a small one.
  bool has_both_signs(std::size_t first, std::size_t end) const {
    Device& device = *context.device;
    std::array<Offset, 2> signs{};
    context.ranks.together([&] {
      const Array<Index> flags(device, "sheaf::amg::signs", std::vector<Index>(2));
      for (std::size_t i = first; i < end && !is_small(matrices[i]); ++i) {
        const Level& level = matrices[i].level();
        on_backend(device, [&](auto tag) {
          flag_signs(tag, device, level.inverse_diagonal, level.matrix.owned.rows, flags.data());
        });
      }
      std::ranges::copy(flags.to_host(), signs.begin());
    });
    context.ranks.maximum(signs);
    return signs[0] != 0 && signs[1] != 0;
  }

  /// It looks at one row in `stride`.
  bool is_far_from_symmetric(Index stride = 1) const {
    Device& device = *context.device;
    const Level& first = matrices.front().level();
    bool is_found = false;
    context.ranks.together([&] {
      is_found = on_backend(device, [&](auto tag) {
        return is_lopsided(tag, device, first.matrix.owned, first.inverse_diagonal, stride);
      });
    });
    return context.ranks.any(is_found);
  }

  /// No smoother converges on a level whose diagonal has lost its sign, which unsmoothed aggregation keeps for a matrix
  /// that is diagonally dominant by rows or by columns.
  bool is_spoilt_by_smoothing() const {
    return context.is_smoothed && has_both_signs(1, matrices.size()) && !has_both_signs(0, 1) &&
           is_far_from_symmetric();
  }

  void coarsen_anew(bool is_smoothed) {
    transfers.clear();
    while (matrices.size() > 1) matrices.pop_back();
    LevelMatrix& first = matrices.front();
    first.level().prolongator = first.level().restrictor = {};
    context.is_smoothed = is_smoothed;
    coarsen();
  }

  bool is_stale() {
    if (!may_coarsen(0)) return false;
    LevelMatrix& first = matrices.front();
    const SplitRows weights = first.weights(traced());
    Offset changes = 0;
    context.ranks.together([&] {
      changes = with_stage<Strength>(context, [&](auto stage) {
        return stage.count_changes(*context.device, weights, context.settings.strength_threshold, signatures.data());
      });
    });
    first.forget_weights();
    context.ranks.sum({&changes, 1});
    return static_cast<Scalar>(changes * first.level().block_size) >
           context.settings.stale_share * static_cast<Scalar>(first.level().global_rows);
  }

  Scalar complexity(Offset Level::*size) const {
    Offset total = 0;
    for (const Level& level : levels) total += level.*size;
    return total > 0 ? static_cast<Scalar>(total) / static_cast<Scalar>(levels.front().*size) : 1;
  }
};

Hierarchy::Hierarchy(Device& device, Communicator ranks, HierarchySettings settings)
    : state_(std::make_unique<State>()) {
  // Were this part of State's initialiser, GCC 12 would destroy it twice when a later member throws.
  state_->context = {device.shared_from_this(), std::move(ranks), settings};
  check_settings(settings);
}
Hierarchy::Hierarchy(Hierarchy&&) noexcept = default;
Hierarchy& Hierarchy::operator=(Hierarchy&&) noexcept = default;
Hierarchy::~Hierarchy() = default;

void Hierarchy::build(const DeviceRowBlockView& matrix, int block_size, const Candidates& candidates) {
  State& state = *state_;
  state.clear();
  state.renew([&] {
    state.context.ranks.together([&] {
      check_matrix(matrix);
      check_nodes(matrix.owned.rows, block_size, candidates);
    });
    LevelMatrix& first = state.matrices.emplace_back(state.context, matrix, block_size, 0);
    state.set_values(first, matrix);
    if (candidates.count > 0 || block_size > 1) first.load_candidates(candidates);
    state.coarsen();
    if (state.is_spoilt_by_smoothing()) state.coarsen_anew(false);
  });
}

bool Hierarchy::refresh(const DeviceRowBlockView& matrix) {
  State& state = *state_;
  if (state.levels.empty()) reject("multigrid's refresh() must follow build()");
  bool is_kept = true;
  state.renew([&] {
    LevelMatrix& first = state.matrices.front();
    state.context.ranks.together([&] {
      check_matrix(matrix);
      if (sizes_of(matrix) != sizes_of(first.level().matrix))
        reject("multigrid's new values have another pattern than build() saw");
    });
    state.set_values(first, matrix);
    is_kept = !state.is_stale() && (state.context.is_smoothed || state.is_far_from_symmetric());
    if (is_kept) {
      for (std::size_t i = 0; i < state.transfers.size(); ++i)
        state.set_values(state.matrices[i + 1], state.transfers[i].values(state.matrices[i]));
    } else {
      state.coarsen_anew(true);
    }
    if (!state.is_spoilt_by_smoothing()) return;
    is_kept = false;
    state.coarsen_anew(false);
  });
  return is_kept;
}

bool Hierarchy::has_met_bad_row() const { return state_->context.has_met_bad_row; }

void Hierarchy::release(int level, LevelPart part) {
  State& state = *state_;
  const bool is_matrix = part == LevelPart::matrix;
  if (level < (is_matrix ? 1 : 0) || std::cmp_greater_equal(level, state.transfers.size())) return;
  state.transfers[is_matrix ? level - 1 : level].release(part);
  LevelMatrix& matrix = state.matrices[level];
  if (is_matrix) {
    DeviceRowBlockView pattern = matrix.level().matrix;
    pattern.owned.values = pattern.remote.values = nullptr;
    matrix.point_at(pattern);
  } else {
    (part == LevelPart::prolongator ? matrix.level().prolongator : matrix.level().restrictor) = {};
  }
  state.levels[level] = matrix.level();
  state.has_released = true;
}

void Hierarchy::restore() {
  State& state = *state_;
  if (!state.context.ranks.any(state.has_released)) return;
  for (std::size_t i = 0; i < state.transfers.size(); ++i) {
    state.matrices[i + 1].point_at(state.transfers[i].values(state.matrices[i]));
    for (const std::size_t level : {i, i + 1}) state.levels[level] = state.matrices[level].level();
  }
  state.has_released = false;
}

Scalar Hierarchy::relative_bytes() { return state_->levels.empty() ? 0 : state_->relative_bytes(); }

std::span<const Level> Hierarchy::levels() const { return state_->levels; }

bool Hierarchy::ends_small() const { return !state_->levels.empty() && state_->is_small(state_->matrices.back()); }

Candidates Hierarchy::coarsest_candidates() const {
  if (state_->levels.empty()) return {};
  return {state_->coarsest_candidates.data(), state_->matrices.back().candidates().count};
}

Scalar Hierarchy::operator_complexity() const { return state_->complexity(&Level::global_entries); }
Scalar Hierarchy::grid_complexity() const { return state_->complexity(&Level::global_rows); }

std::size_t Hierarchy::device_bytes() const { return state_->device_bytes(); }

}  // namespace sheaf::amg

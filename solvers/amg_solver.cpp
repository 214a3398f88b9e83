#include "solvers/amg_solver.hpp"

#include <cstdio>

#include "kernels/backend/error.hpp"
#include "mpi/without_agreement.hpp"
#include "solvers/amg/cycle.hpp"
#include "solvers/amg/kept_matrix.hpp"
#include "solvers/amg/sound_members.hpp"

namespace sheaf {
namespace {

void check_settings(const AmgSettings& settings) {
  const auto check_choice = [](auto choice, auto last, const std::string& what) {
    if (int(choice) < 0 || choice > last) reject("there is no " + what + " " + std::to_string(int(choice)));
  };
  check_choice(settings.smoother, AmgSmoother::ilu, "smoother");
  check_choice(settings.cycle, AmgCycle::w, "cycle");
  check_choice(settings.precision, AmgPrecision::full, "precision");
  if (settings.smoothing_steps < 0 || settings.smoothing_steps > amg::max_smoothing_steps) {
    reject("multigrid takes from 0 to " + std::to_string(amg::max_smoothing_steps) + " smoothing steps, not " +
           std::to_string(settings.smoothing_steps));
  }
}

template <class... Values>
std::string format(const char* pattern, Values... values) {
  std::array<char, 160> line{};
  std::snprintf(line.data(), line.size(), pattern, values...);
  return line.data();
}

/// The near-null space or the coordinates, as they were given.
struct Hints {
  Array<Scalar> numbers;
  int vectors = 0;
  int dimension = 0;
};

}  // namespace

std::string describe(const AmgSummary& summary) {
  constexpr double megabyte = 1e6;
  std::string text = "level        rows       entries  block  ranks  smoothing         MB\n";
  for (int k = 0; const AmgLevelSummary& level : summary.levels) {
    text += format("%5d %11lld %13lld %6d %6d %10d %10.3f\n", k++, static_cast<long long>(level.rows),
                   static_cast<long long>(level.entries), level.block_size, level.ranks, level.smoothing_steps,
                   double(level.bytes) / megabyte);
  }
  text +=
      format("operator complexity %.3f, grid complexity %.3f\n", summary.operator_complexity, summary.grid_complexity);
  text += summary.coarsest == AmgCoarsest::direct      ? "the last level is solved directly"
          : summary.coarsest == AmgCoarsest::smoothing ? "the last level is smoothed"
                                                       : "the last level has a solver of its own";
  if (summary.coarsest_nullity > 0) text += format(", with a null space of dimension %d", summary.coarsest_nullity);
  return text + format("\nmatrices in %s precision, %lld bytes in all\n",
                       summary.is_single_precision ? "single" : "double", static_cast<long long>(summary.bytes));
}

struct AmgSolver::State {
  std::shared_ptr<Device> device;
  Communicator ranks;
  AmgSettings settings;
  Hints hints = {};
  MakeCoarsestSolve make_coarsest = {};
  /// Whether those two have changed since it last coarsened.
  bool must_coarsen = false;

  amg::KeptMatrix kept = {};
  /// The kept one or the caller's.
  DeviceRowBlockView matrix = {};
  bool is_callers = false;
  int block_size = 0;
  int patterns = 0;
  int analyses = 0;
  /// What the hierarchy has in place of a matrix with bad rows.
  std::unique_ptr<amg::SoundMembers> sound = {};
  std::optional<amg::Hierarchy> hierarchy = {};
  std::optional<amg::Cycle> cycle = {};
  /// Empty while there are no values.
  std::optional<AmgSummary> summary = {};

  void check_has_matrix() const {
    if (!summary) reject("the multigrid solver has no matrix");
  }

  std::size_t device_bytes() const {
    return kept.device_bytes() + hints.numbers.bytes() + amg::bytes_of(sound, hierarchy, cycle);
  }

  void check_same(Offset value, const char* what) const {
    ranks.together([&] { check_agreement(ranks, {value}, what); });
  }

  Array<Scalar> upload_hints(std::span<const Scalar> numbers) const {
    Array<Scalar> uploaded;
    ranks.together([&] { uploaded = {*device, "sheaf::amg::candidates", numbers}; });
    return uploaded;
  }

  /// `modes` takes those that have to be made.
  amg::Candidates find_candidates(Array<Scalar>& modes) const {
    const std::size_t rows = matrix.owned.rows;
    const bool has_modes = hints.dimension == block_size;
    const int count = has_modes ? amg::rigid_body_mode_count(block_size) : hints.vectors;
    if (count == 0) return {};
    if (const std::size_t wanted = has_modes ? rows : rows * count; hints.numbers.size() != wanted) {
      reject(std::string(has_modes ? "the coordinates have " : "the near-null space has ") +
             std::to_string(hints.numbers.size()) + " numbers on a rank whose rows need " + std::to_string(wanted));
    }
    if (!has_modes) return {hints.numbers.data(), count};
    modes = amg::rigid_body_modes(*device, hints.numbers.data(), matrix.owned.rows / block_size, block_size);
    return {modes.data(), count};
  }

  void coarsen() {
    amg::HierarchySettings chosen = settings.hierarchy;
    if (!make_coarsest) chosen.coarsest_rows = std::min(chosen.coarsest_rows, amg::max_inverted_rows);
    hierarchy.emplace(*device, ranks, chosen);
    Array<Scalar> modes;
    hierarchy->build(sound ? sound->matrix() : matrix, block_size, find_candidates(modes));
    must_coarsen = false;
  }

  /// Collective. Brings the hierarchy up to date, and drops the cycle unless it can serve the same patterns. Returns
  /// the failure that it has confined, if any.
  std::string make_levels(bool is_same_pattern) {
    const bool refreshes = is_same_pattern && cycle && !must_coarsen && !sound;
    refreshes ? cycle->make_room() : cycle.reset();
    sound.reset();
    std::string failure;
    ranks.agree();
    try {
      ranks.together([&] {
        if (!refreshes) return coarsen();
        if (!hierarchy->refresh(matrix)) cycle.reset();
      });
    } catch (const Error& error) {
      if (!settings.confines_failures || !ranks.any(hierarchy && hierarchy->has_met_bad_row())) throw;
      cycle.reset();
      sound = amg::SoundMembers::of(*device, ranks, matrix);
      if (!sound) throw;
      failure = error.what();
      coarsen();
    }
    return failure;
  }

  /// A W cycle takes a residual after a coarse correction, where rounding counts for far more. The two copies of
  /// a number in a real form could round differently.
  bool may_be_single() const {
    return settings.precision == AmgPrecision::automatic && amg::is_polynomial(settings.smoother) &&
           settings.cycle == AmgCycle::v && !make_coarsest && !settings.is_real_form;
  }

  void make_cycle(bool is_single) {
    cycle.reset();
    hierarchy->restore();
    const auto call_caller = [this](const DeviceRowBlockView& rows, int size) {
      CoarsestSolve solve;
      without_agreement(ranks, [&] { solve = make_coarsest(rows, size); });
      return solve;
    };
    cycle.emplace(*device, ranks, settings, *hierarchy, make_coarsest ? MakeCoarsestSolve(call_caller) : nullptr,
                  is_single);
  }

  /// After a failure nothing is kept, so the next matrix starts afresh.
  const AmgSummary& set_up(bool is_same_pattern) {
    try {
      ranks.together([&] {
        if (!is_same_pattern) ++patterns;
        const std::string failure = make_levels(is_same_pattern);
        if (!cycle) {
          ++analyses;
          make_cycle(may_be_single());
        }
        if (!cycle->set_values()) {
          make_cycle(false);
          cycle->set_values();
        }
        summary = cycle->summarise();
        if (!failure.empty()) summary->failure = failure;
        summary->bytes = static_cast<Offset>(device_bytes());
        ranks.sum(std::span(&summary->bytes, 1));
      });
    } catch (...) {
      summary.reset();
      cycle.reset();
      hierarchy.reset();
      sound.reset();
      throw;
    }
    return *summary;
  }
};

AmgSolver::AmgSolver(Device& device, Communicator ranks, AmgSettings settings)
    : state_(std::make_unique<State>(device.shared_from_this(), std::move(ranks), settings)) {
  state_->ranks.together([&] { check_settings(settings); });
  check_agreement(state_->ranks,
                  {Offset(settings.smoother), settings.smoothing_steps, Offset(settings.cycle),
                   Offset(settings.precision), settings.hierarchy.coarsest_rows, settings.hierarchy.max_levels,
                   settings.hierarchy.rows_per_rank, Offset(settings.is_real_form), Offset(settings.confines_failures)},
                  "their multigrid settings");
  state_->ranks.together([&] { state_->hierarchy.emplace(device, state_->ranks, settings.hierarchy); });
}

AmgSolver::~AmgSolver() = default;

void AmgSolver::set_near_null_space(std::span<const Scalar> vectors, int count) {
  adopt_near_null_space(state_->upload_hints(vectors), count);
}

void AmgSolver::adopt_near_null_space(Array<Scalar> vectors, int count) {
  state_->check_same(count, "their numbers of near-null vectors");
  if (count < 0 || count > amg::max_candidates) {
    reject("multigrid takes from 0 to " + std::to_string(amg::max_candidates) + " near-null vectors, not " +
           std::to_string(count));
  }
  state_->hints = {.numbers = std::move(vectors), .vectors = count};
  state_->must_coarsen = true;
}

void AmgSolver::set_coordinates(std::span<const Scalar> coordinates, int dimension) {
  state_->check_same(dimension, "the dimension of their coordinates");
  if (dimension < 1 || dimension > 3) reject("coordinates have 1 to 3 dimensions, not " + std::to_string(dimension));
  state_->hints = {.numbers = state_->upload_hints(coordinates), .dimension = dimension};
  state_->must_coarsen = true;
}

void AmgSolver::set_coarsest_solve(MakeCoarsestSolve make) {
  state_->check_same(make ? 1 : 0, "whether they give a coarsest solve");
  state_->make_coarsest = std::move(make);
  state_->must_coarsen = true;
}

const AmgSummary& AmgSolver::set_matrix(const BlockRows& matrix) {
  State& state = *state_;
  state.summary.reset();
  state.is_callers = false;
  const int last_block_size = std::exchange(state.block_size, 0);
  bool is_same = false;
  state.ranks.together([&] {
    check_shape(matrix, "multigrid");
    is_same = state.kept.assign(*state.device, matrix);
  });
  state.check_same(matrix.block_size, "their block sizes");
  state.matrix = state.kept.view();
  state.block_size = matrix.block_size;
  return state.set_up(!state.ranks.any(!is_same || matrix.block_size != last_block_size));
}

const AmgSummary& AmgSolver::set_values(const BlockRows& matrix) {
  State& state = *state_;
  state.summary.reset();
  state.ranks.together([&] {
    if (state.block_size == 0 || !state.kept.assign_values(*state.device, matrix)) {
      reject("new values need the pattern that multigrid was last given on the host");
    }
  });
  state.matrix = state.kept.view();
  return state.set_up(true);
}

const AmgSummary& AmgSolver::set_matrix(const DeviceRowBlockView& matrix, int block_size) {
  State& state = *state_;
  state.summary.reset();
  state.is_callers = false;
  state.ranks.together([&] { check_shape({{{matrix.owned.rows, matrix.owned.columns}}, block_size}, "multigrid"); });
  state.check_same(block_size, "their block sizes");
  state.kept.clear_unless_in(matrix);
  state.matrix = matrix;
  state.is_callers = true;
  state.block_size = block_size;
  return state.set_up(false);
}

const AmgSummary& AmgSolver::set_values(const DeviceRowBlockView& matrix) {
  State& state = *state_;
  const auto sizes = [](const DeviceRowBlockView& block) {
    return std::tuple(block.owned.rows, block.owned.entries, block.remote.entries, block.ghosts.size());
  };
  if (state.ranks.any(!state.is_callers || sizes(matrix) != sizes(state.matrix))) {
    reject("new values need the pattern that multigrid was last given on the device");
  }
  state.summary.reset();
  state.matrix = matrix;
  return state.set_up(true);
}

void AmgSolver::apply(const Scalar* b, Scalar* x, bool transposed) {
  state_->check_has_matrix();
  state_->cycle->apply(b, x, transposed);
  if (state_->sound) state_->sound->spoil_others(x);
}

bool AmgSolver::is_recordable() const { return state_->summary && state_->cycle->is_recordable(); }

ExternalPreconditioner AmgSolver::as_preconditioner() {
  state_->check_has_matrix();
  ExternalPreconditioner cycle = [this](const Scalar* b, Scalar* x) { apply(b, x); };
  cycle.is_recordable = is_recordable();
  return cycle;
}

const AmgSettings& AmgSolver::settings() const { return state_->settings; }

const AmgSummary& AmgSolver::summary() const {
  state_->check_has_matrix();
  return *state_->summary;
}

DeviceRowBlockView AmgSolver::matrix() const {
  state_->check_has_matrix();
  return state_->matrix;
}

int AmgSolver::patterns() const { return state_->patterns; }

int AmgSolver::analyses() const { return state_->analyses; }

std::size_t AmgSolver::device_bytes() const { return state_->device_bytes(); }

}  // namespace sheaf

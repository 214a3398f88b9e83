#include "solvers/line_solver.hpp"

#include <algorithm>
#include <bit>
#include <optional>

#include "kernels/backend/error.hpp"
#include "mpi/colouring.hpp"
#include "solvers/lines/diagonal_gather.hpp"
#include "solvers/lines/find_lines.hpp"
#include "solvers/lines/off_line_matrix.hpp"

namespace sheaf {
namespace {

void check_settings(const LineSettings& settings) {
  if (settings.relaxation < Relaxation::jacobi || settings.relaxation > Relaxation::symmetric) {
    reject("there is no line relaxation " + std::to_string(static_cast<int>(settings.relaxation)));
  }
  check_relaxation(settings.sweeps, settings.omega, "line relaxation");
}

struct LineColours {
  /// For each of the lines listed here. Empty for Jacobi.
  std::vector<Index> colours;
  /// Whether R joins two rows of one line, on any rank.
  bool has_loops = false;
};

/// Collective. `halo` is that of the matrix.
LineColours colour_lines(const Communicator& ranks, const BlockPieces& pieces, HaloPattern& halo) {
  const PlacedLines& lines = pieces.lines();
  const std::vector<Offset> ghost_lines =
      halo.labels_of_ghosts([&](Index row) { return lines.links[row / pieces.width()].line; });
  std::vector<Edge> edges;
  Index listed = 0;
  bool has_loops = false;
  ranks.together([&] {
    listed = narrow(lines.listed.count(), "lines");
    // Neighbouring lines touch all along their length. This cache drops nearly all such repeats.
    std::vector<Edge> recent(std::bit_ceil(std::min<std::size_t>(4 * lines.links.size() + 1, 1 << 18)), Edge{-1, -1});
    for (Index row = 0; row < std::ssize(lines.links); ++row) {
      pieces.for_each(row, [&](const BlockPiece& piece) {
        if (piece.band != BlockPiece::off_line) return;
        const Offset own = lines.links[row].line;
        const Offset other =
            piece.is_remote ? ghost_lines[piece.stored_column] : lines.links[pieces.block_column(piece)].line;
        has_loops = has_loops || own == other;
        const Edge edge{std::min(own, other), std::max(own, other)};
        const std::uint64_t hash = std::uint64_t(edge.to - edge.from) * 0x9e3779b97f4a7c15 >> 40;
        Edge& slot = recent[(hash + edge.from) & (recent.size() - 1)];
        if (slot != edge) edges.push_back(slot = edge);
      });
    }
  });
  return {colour_graph(ranks, listed, edges), ranks.any(has_loops)};
}

bool has_nonzero_off_line(const BlockPieces& pieces) {
  const int entries = pieces.matrix().tile * pieces.matrix().tile;
  bool has = false;
  for (Index row = 0; row < std::ssize(pieces.lines().links) && !has; ++row) {
    pieces.for_each_entry(row, [&](const BlockPiece& piece) {
      for (int k = 0; piece.band == BlockPiece::off_line && k < entries; ++k) has = has || piece.values[k] != 0;
    });
  }
  return has;
}

/// The lines that this rank gave, less the rows at their faults; or less all their rows, if it `dissolves` them.
Lines without_faults(const PlacedLines& lines, std::span<const LineFault> faults, bool dissolves) {
  Lines kept;
  const auto keep = [&](std::span<const Offset> rows, bool is_periodic) {
    if (rows.size() > 1) kept.add(rows, is_periodic);
  };
  auto next = faults.begin();
  for (Offset line = 0; line < lines.given; ++line) {
    const std::span<const Offset> rows = lines.listed[line];
    if (next == faults.end() || next->line != line) {
      keep(rows, lines.listed.periodic[line]);
      continue;
    }
    const LineFault& fault = *next++;
    if (dissolves) continue;
    // Growth comes from a nearly singular block in the row before.
    keep(rows.first(std::max<Offset>(0, fault.position - (fault.fault == BlockFault::unstable))), false);
    keep(rows.subspan(fault.position + 1), false);
  }
  return kept;
}

/// All that belongs to one pattern and its lines.
struct Plan {
  PatternKey key;
  Index rows = 0;
  PlacedLines lines;
  std::vector<char> whole_rows;
  DiagonalGather diagonals;
  LineColours colouring;
  std::optional<TridiagonalSolver> tridiagonal;

  /// Null until sweeps need them.
  std::unique_ptr<OffLineMatrix> off_line;
  std::unique_ptr<OffLineMatrix> off_line_transposed;
  /// Jacobi's second iterate.
  Array<Scalar> spare;

  bool is_factored = false;
  bool has_transposed_values = false;

  BlockPieces pieces(const BlockRows& matrix) const { return {matrix, lines, whole_rows}; }
  Offset failed() const { return tridiagonal->summary().failed; }

  bool has_failed_single_row() const {
    return std::ranges::any_of(tridiagonal->faults(),
                               [&](const LineFault& fault) { return fault.line >= lines.given; });
  }

  std::size_t device_bytes() const {
    const auto bytes_of = [](const auto& matrix) { return matrix ? matrix->device_bytes() : 0; };
    return tridiagonal->device_bytes() + bytes_of(off_line) + bytes_of(off_line_transposed) + spare.bytes();
  }
};

/// The arguments of a series of sweeps.
struct Sweeps {
  const Scalar* b;
  Scalar* x;
  int count;
  bool x_is_zero;
  bool transposed;
};

}  // namespace

struct LineSolver::State {
  std::shared_ptr<Device> device;
  Communicator ranks;
  LineSettings settings;
  std::unique_ptr<VectorKernels> vectors = {};
  std::optional<Lines> given_lines = {};
  bool has_new_lines = false;
  bool keeps_off_line = false;
  int analyses = 0;
  std::unique_ptr<Plan> plan = {};
  /// Null unless the plan's lines have been cut for the present values.
  std::unique_ptr<Plan> uncut = {};

  bool is_jacobi() const { return settings.relaxation == Relaxation::jacobi; }

  /// Couplings C within a line but outside its part T use the old x, so a sweep in colours reduces the error of a
  /// symmetric positive definite system only if T - C omega / (2 - omega) is positive definite.
  Scalar chord_share() const { return is_jacobi() ? 0 : settings.omega / (2 - settings.omega); }

  Plan& factored() const {
    if (!plan || !plan->is_factored) reject("the line solver has not factored a matrix");
    return *plan;
  }

  void analyse(const BlockRows& matrix, const PatternKey& key) {
    plan.reset();
    check_agreement(ranks, {matrix.block_size, matrix.tile}, "their block sizes or tiles");
    ranks.together([&] {
      check_columns(matrix.stored.owned);
      check_columns(matrix.stored.remote);
    });
    // This checks the ghosts.
    HaloPattern halo(ranks, matrix.stored.owned.rows, matrix.stored.ghosts);
    plan = make_plan(matrix, key, halo, given_lines ? *given_lines : find_lines(ranks, matrix, chord_share()));
    has_new_lines = false;
  }

  std::unique_ptr<Plan> make_plan(const BlockRows& matrix, const PatternKey& key, HaloPattern& halo, Lines lines) {
    auto made = std::make_unique<Plan>();
    made->key = key;
    made->rows = matrix.block_rows() * matrix.block_size;
    made->lines = place_lines(ranks, matrix.block_rows(), std::move(lines));
    ranks.together([&] {
      made->whole_rows = find_whole_rows(matrix);
      made->diagonals = DiagonalGather(made->pieces(matrix));
    });
    if (!is_jacobi()) made->colouring = colour_lines(ranks, made->pieces(matrix), halo);
    made->tridiagonal.emplace(*device, ranks, matrix.block_size, made->lines, made->colouring.colours,
                              settings.tridiagonal);
    ++analyses;
    return made;
  }

  void factor_lines(Plan& chosen, const BlockRows& matrix) const {
    DiagonalGather::Gathered diagonals;
    ranks.together([&] { diagonals = chosen.diagonals.gather(*device, chosen.pieces(matrix)); });
    chosen.tridiagonal->factor(diagonals.source);
  }

  /// Leaves the plan and its failure as they are if no cut helps.
  void cut_failed_lines(const BlockRows& matrix) {
    // Lines that are the whole matrix are a direct solver, whose caller may never look at a residual.
    if (!ranks.any(has_nonzero_off_line(plan->pieces(matrix)))) return;
    HaloPattern halo(ranks, matrix.stored.owned.rows, matrix.stored.ghosts);
    std::unique_ptr<Plan> cut;
    for (const bool dissolves : {false, true}) {
      const Plan& failing = cut ? *cut : *plan;
      if (ranks.any(failing.has_failed_single_row())) return;
      Lines lines;
      ranks.together([&] { lines = without_faults(failing.lines, failing.tridiagonal->faults(), dissolves); });
      cut.reset();
      cut = make_plan(matrix, plan->key, halo, std::move(lines));
      factor_lines(*cut, matrix);
      if (cut->failed() > 0) continue;
      uncut = std::exchange(plan, std::move(cut));
      return;
    }
  }

  void take_off_line(const BlockRows& matrix) {
    const BlockPieces pieces = plan->pieces(matrix);
    std::unique_ptr<OffLineMatrix> off_line = std::move(plan->off_line);
    if (ranks.any(!off_line)) {
      off_line.reset();
      off_line = std::make_unique<OffLineMatrix>(*device, ranks, pieces, plan->tridiagonal->visiting_order(),
                                                 settings.tridiagonal.gpu_aware_mpi);
      ranks.together([&] {
        if (is_jacobi()) plan->spare = {*device, "sheaf::lines::iterate", std::size_t(plan->rows)};
      });
    }
    off_line->assign(pieces);
    plan->off_line = std::move(off_line);
    plan->has_transposed_values = false;
  }

  void update_from_zero(const Sweeps& sweeps, Index colour, Scalar* x) const {
    plan->tridiagonal->update(colour,
                              {.b = sweeps.b, .x = x, .omega = settings.omega, .transposed = sweeps.transposed});
  }

  void update(const Sweeps& sweeps, Index colour, const Scalar* old, Scalar* x) const {
    OffLineMatrix& off_line = *(sweeps.transposed ? plan->off_line_transposed : plan->off_line);
    plan->tridiagonal->update(colour,
                              {sweeps.b, x, old, settings.omega, off_line.with_ghosts_of(old), sweeps.transposed});
  }

  /// The iterates alternate between x and the spare so that the last lands in x. Only an odd number of sweeps from a
  /// guess needs a copy.
  void sweep_jacobi(const Sweeps& sweeps) const {
    Scalar* to = sweeps.x;
    Scalar* from = plan->spare.data();
    if (sweeps.count % 2 == 0) {
      std::swap(to, from);
    } else if (!sweeps.x_is_zero && plan->rows > 0) {
      device->copy(from, sweeps.x, plan->spare.bytes());
    }
    for (int sweep = 0; sweep < sweeps.count; ++sweep, std::swap(to, from)) {
      sweep == 0 && sweeps.x_is_zero ? update_from_zero(sweeps, 0, to) : update(sweeps, 0, from, to);
    }
  }

  void sweep_colours(const Sweeps& sweeps) const {
    const Index colours = plan->tridiagonal->colours();
    // Such an update leaves no residual in its colour, so repeating it would change nothing.
    const bool is_exact = settings.omega == 1 && !plan->colouring.has_loops;
    // The second colour reads only the first, unless it is damped or reads itself.
    if (sweeps.x_is_zero && colours > (is_exact ? 2 : 1)) vectors->fill(plan->rows, sweeps.x, 0);
    Index last = -1;
    const auto pass = [&](bool backwards) {
      for (Index step = 0; step < colours; ++step) {
        const Index colour = backwards ? colours - 1 - step : step;
        if (last < 0 && sweeps.x_is_zero) {
          update_from_zero(sweeps, colour, sweeps.x);
        } else if (colour != last || !is_exact) {
          update(sweeps, colour, sweeps.x, sweeps.x);
        }
        last = colour;
      }
    };
    for (int sweep = 0; sweep < sweeps.count; ++sweep) {
      if (settings.relaxation == Relaxation::symmetric) pass(false);
      pass(settings.relaxation == Relaxation::symmetric || sweeps.transposed);
    }
  }

  void relax(const Sweeps& sweeps) const {
    Plan& present = factored();
    if (sweeps.count < 0) reject("cannot make " + std::to_string(sweeps.count) + " sweeps");
    if (sweeps.count == 0) {
      if (sweeps.x_is_zero) vectors->fill(present.rows, sweeps.x, 0);
      return;
    }
    if (!is_jacobi() || sweeps.count > 1 || !sweeps.x_is_zero) {
      if (!present.off_line) reject("smoothing needs the entries off the lines; call prepare_to_smooth() first");
      if (sweeps.transposed && !present.has_transposed_values) {
        std::unique_ptr<OffLineMatrix> transposed = std::move(present.off_line_transposed);
        ranks.together([&] { present.off_line->transpose_into(transposed, present.lines); });
        present.off_line_transposed = std::move(transposed);
        present.has_transposed_values = true;
      }
    }
    is_jacobi() ? sweep_jacobi(sweeps) : sweep_colours(sweeps);
  }
};

LineSolver::LineSolver(Device& device, Communicator ranks, LineSettings settings)
    : state_(std::make_unique<State>(State{device.shared_from_this(), std::move(ranks), settings})) {
  state_->ranks.together([&] { check_settings(settings); });
  check_agreement(state_->ranks,
                  {static_cast<Offset>(settings.relaxation), settings.sweeps, std::bit_cast<Offset>(settings.omega),
                   settings.tridiagonal.part_length},
                  "their line settings");
  state_->vectors = make_vector_kernels(device);
  state_->keeps_off_line = !state_->is_jacobi() || settings.sweeps > 1;
}

LineSolver::~LineSolver() = default;

void LineSolver::set_lines(Lines lines) {
  state_->given_lines = std::move(lines);
  state_->has_new_lines = true;
}

const LineSummary& LineSolver::factor(const BlockRows& matrix) {
  State& state = *state_;
  if (state.uncut) state.plan = std::move(state.uncut);
  if (state.plan) state.plan->is_factored = false;
  state.ranks.together([&] {
    const PatternKey key = check_and_identify(state.ranks, matrix, "a line solver");
    if (state.ranks.any(!state.plan || state.has_new_lines || key != state.plan->key)) state.analyse(matrix, key);
    state.factor_lines(*state.plan, matrix);
    if (state.plan->failed() > 0 && !state.given_lines) state.cut_failed_lines(matrix);
    if (state.keeps_off_line) state.take_off_line(matrix);
  });
  state.plan->is_factored = true;
  return summary();
}

void LineSolver::prepare_to_smooth(const BlockRows& matrix) {
  State& state = *state_;
  state.keeps_off_line = true;
  if (!state.plan || !state.plan->is_factored || state.plan->off_line) return;
  state.ranks.together([&] {
    if (state.ranks.any(check_and_identify(state.ranks, matrix, "a line solver") != state.plan->key)) {
      reject("smoothing needs the matrix that was factored, but this one has another pattern");
    }
    state.take_off_line(matrix);
  });
}

void LineSolver::apply(const Scalar* b, Scalar* x, bool transposed) {
  state_->relax({b, x, state_->settings.sweeps, true, transposed});
}

void LineSolver::smooth(const Scalar* b, Scalar* x, int sweeps, bool x_is_zero) {
  state_->relax({b, x, sweeps, x_is_zero, false});
}

// A GPU-aware MPI might wait for the queue that waits for it.
bool LineSolver::is_recordable() const {
  return state_->ranks.size() == 1 || !state_->settings.tridiagonal.gpu_aware_mpi;
}

const LineSettings& LineSolver::settings() const { return state_->settings; }
const LineSummary& LineSolver::summary() const { return state_->factored().tridiagonal->summary(); }
const PlacedLines& LineSolver::lines() const { return state_->factored().lines; }
Index LineSolver::colours() const { return state_->factored().tridiagonal->colours(); }
std::span<const Index> LineSolver::line_colours() const { return state_->factored().colouring.colours; }
Offset LineSolver::cut_lines() const { return state_->uncut ? state_->uncut->failed() : 0; }
int LineSolver::analyses() const { return state_->analyses; }
std::size_t LineSolver::factor_bytes() const { return state_->plan ? state_->plan->tridiagonal->factor_bytes() : 0; }

std::size_t LineSolver::device_bytes() const {
  return (state_->plan ? state_->plan->device_bytes() : 0) + (state_->uncut ? state_->uncut->device_bytes() : 0);
}

}  // namespace sheaf

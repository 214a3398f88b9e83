// Across ranks, A = (A_own + S) - N, where S is diagonal and has each row's magnitudes in other ranks' columns, with
// the sign of its diagonal. A sweep is a plain one on (A_own + S) x = b + N x_old. For a positive definite A, N is
// semidefinite, and so the sweeps converge for every omega in (0, 2), by points or by blocks.
#include "solvers/sor_solver.hpp"

#include <bit>
#include <cmath>
#include <optional>

#include "kernels/backend/error.hpp"
#include "kernels/sparse/device_blocks.hpp"
#include "mpi/distributed_matrix.hpp"
#include "solvers/sor/colour_sweeps.hpp"

namespace sheaf {
namespace {

void check_settings(const SorSettings& settings) {
  if (settings.order < SweepOrder::forward || settings.order > SweepOrder::symmetric) {
    reject("there is no order of sweeps " + std::to_string(static_cast<int>(settings.order)));
  }
  check_relaxation(settings.sweeps, settings.omega, "SOR");
}

/// The part of N in other ranks' columns.
RowBlock negated_remote_part(Device& device, const BlockRows& matrix) {
  RowBlock part;
  if (matrix.stored.ghosts.empty()) return part;
  part.remote = to_host(device, expand_tiles(device, matrix.stored.remote, matrix.tile));
  for (Scalar& value : part.remote.values) value = -value;
  part.ghosts = rows_of_tiles(matrix.stored.ghosts, matrix.tile);
  return part;
}

std::vector<Scalar> row_magnitudes(const CsrView& matrix) {
  std::vector<Scalar> sums(matrix.rows);
  for (Index row = 0; row < matrix.rows; ++row) {
    for (const Scalar value : matrix.values_of(row)) sums[row] += std::abs(value);
  }
  return sums;
}

/// S, with an entry for each row that has a remote one.
Csr shift_matrix(Index rows, const CsrView& remote, std::span<const Scalar> shifts) {
  Csr matrix;
  matrix.columns = rows;
  for (Index row = 0; row < rows; ++row) {
    if (row < remote.rows && remote.length(row) > 0) matrix.add(row, shifts[row]);
    matrix.end_row();
  }
  return matrix;
}

SweepOrder reversed(SweepOrder order) {
  if (order == SweepOrder::symmetric) return order;
  return order == SweepOrder::forward ? SweepOrder::backward : SweepOrder::forward;
}

/// The matrix, or its transpose.
struct Splitting {
  std::optional<ColourSweeps> own;
  /// N, if entries join any ranks.
  std::optional<DistributedMatrix> joins;
  /// Room for this many columns has been made on every rank.
  int columns = 1;

  std::size_t device_bytes() const { return (own ? own->device_bytes() : 0) + (joins ? joins->device_bytes() : 0); }
};

}  // namespace

struct SorSolver::State {
  std::shared_ptr<Device> device;
  Communicator ranks;
  SorSettings settings;
  std::unique_ptr<VectorKernels> vectors = {};
  int analyses = 0;
  /// Of a pattern that came from the host.
  std::optional<PatternKey> key = {};
  /// The entries of one that came from the device, or -1.
  Index device_entries = -1;
  Index rows = 0;
  int block_size = 1;
  Offset first_row = 0;
  /// Empty while there are no values.
  std::optional<SorSummary> summary = {};
  Splitting plain = {};
  Splitting transposed = {};
  /// N, for its transpose.
  RowBlock joins = {};
  /// b + N x, for the columns of a group.
  Array<Scalar> sides = {};

  void check_has_matrix() const {
    if (!summary) reject("the SOR solver has no matrix");
  }

  void forget_values() {
    summary.reset();
    transposed = {};
  }

  void forget_pattern() {
    forget_values();
    key.reset();
    device_entries = -1;
    plain = {};
    joins = {};
    sides = {};
  }

  void analyse(const DeviceCsrView& matrix, int size) {
    rows = matrix.rows;
    block_size = size;
    plain.own.emplace(*device, matrix, size);
    first_row = ranks.sum_before(rows);
    ++analyses;
  }

  SorSummary take_values(const DeviceCsrView& matrix, std::span<Scalar> shifts = {}) {
    if (matrix.entries > 0 && matrix.values == nullptr) reject("SOR needs a matrix with values");
    return {lowest_row(ranks, first_row, plain.own->set_values(matrix, shifts))};
  }

  /// Keeps the summary that `work` gives, once all ranks have one.
  template <class Work>
  const SorSummary& set_up(const Work& work) {
    forget_values();
    SorSummary made;
    ranks.together([&] { made = work(); });
    return summary.emplace(made);
  }

  Splitting& ready(bool is_transposed, int columns) {
    check_has_matrix();
    if (summary->failed_row >= 0 && !settings.confines_failures) {
      const std::string row = "row " + std::to_string(summary->failed_row);
      reject(block_size > 1 ? "SOR cannot invert the diagonal block that starts at " + row
                            : "SOR cannot divide by the diagonal of " + row);
    }
    if (is_transposed && !transposed.own) {
      Splitting made;
      ranks.together([&] {
        made.own = plain.own->transposed();
        if (plain.joins)
          made.joins.emplace(*device, ranks, DistributedOptions{true, settings.gpu_aware_mpi}).assign(joins);
      });
      transposed = std::move(made);
    }
    Splitting& splitting = is_transposed ? transposed : plain;
    if (columns > splitting.columns) {
      ranks.together([&] {
        splitting.own->reserve(columns);
        if (splitting.joins) reserve_sides(columns);
      });
      splitting.columns = columns;
    }
    return splitting;
  }

  void reserve_sides(int columns) {
    const std::size_t size = std::size_t(rows) * columns;
    if (sides.size() < size) sides = {*device, "sheaf::sor::sides", size};
  }

  /// y is (A_own + S) x on entry.
  void finish_extra(DistributedMatrix& joining, const SorOperands& one) const {
    joining.multiply(one.x, sides.data());
    const Scalar sign = one.extra == SweepExtra::product ? 1 : -1;
    const Term terms[] = {{sign, one.y}, {-sign, sides.data()}, {sign < 0 ? 1.0 : 0.0, one.b}};
    vectors->combine(rows, one.y, terms);
  }

  void sweep_across_ranks(Splitting& splitting, const SorOperands& operands, const SweepRun& run) const {
    const bool has_extra = operands.extra != SweepExtra::none;
    for (int sweep = 0; sweep < run.sweeps; ++sweep) {
      const bool from_zero = sweep == 0 && run.x_is_zero;
      SorOperands own = operands;
      own.extra = has_extra && sweep == run.sweeps - 1 ? SweepExtra::product : SweepExtra::none;
      if (!from_zero) {
        own.b = sides.data();
        own.b_leading = rows;
        for (int column = 0; column < operands.columns; ++column) {
          const SorOperands one = operands.some_columns(column, 1);
          splitting.joins->multiply({.x = one.x, .y = sides.data() + Offset{column} * rows, .addend = one.b});
        }
      }
      splitting.own->run(own, {run.order, run.omega, 1, from_zero});
    }
    for (int column = 0; has_extra && column < operands.columns; ++column) {
      finish_extra(*splitting.joins, operands.some_columns(column, 1));
    }
  }

  void relax(const SorOperands& operands, int sweeps, bool x_is_zero, bool is_transposed) {
    if (sweeps < 0) reject("cannot make " + std::to_string(sweeps) + " sweeps");
    if (operands.columns < 0) reject("cannot sweep " + std::to_string(operands.columns) + " columns");
    if (sweeps == 0 && operands.extra != SweepExtra::none) reject("a product or residual needs at least 1 sweep");
    const int widest = std::min(operands.columns, ColourSweeps::max_columns);
    Splitting& splitting = ready(is_transposed, widest);
    const SweepRun run{is_transposed ? reversed(settings.order) : settings.order, settings.omega, sweeps, x_is_zero};
    if (sweeps == 0) {
      for (int k = 0; x_is_zero && k < operands.columns; ++k) vectors->fill(rows, operands.some_columns(k, 1).x, 0);
      return;
    }
    for (int first = 0; first < operands.columns; first += widest) {
      const SorOperands some = operands.some_columns(first, std::min(widest, operands.columns - first));
      splitting.joins ? sweep_across_ranks(splitting, some, run) : splitting.own->run(some, run);
    }
  }
};

SorSolver::SorSolver(Device& device, Communicator ranks, SorSettings settings)
    : state_(std::make_unique<State>(State{device.shared_from_this(), std::move(ranks), settings})) {
  state_->ranks.together([&] { check_settings(settings); });
  check_agreement(state_->ranks,
                  {static_cast<Offset>(settings.order), settings.sweeps, std::bit_cast<Offset>(settings.omega),
                   settings.confines_failures},
                  "their SOR settings");
  state_->vectors = make_vector_kernels(device);
}

SorSolver::~SorSolver() = default;

const SorSummary& SorSolver::set_matrix(const BlockRows& matrix) {
  State& state = *state_;
  const Communicator& ranks = state.ranks;
  return state.set_up([&] {
    const PatternKey key = check_and_identify(ranks, matrix, "SOR");
    const bool is_new = ranks.any(key != state.key);
    if (is_new) {
      state.forget_pattern();
      check_agreement(ranks, {matrix.block_size, matrix.tile}, "their block sizes or tiles");
    }
    const DeviceCsr own = expand_tiles(*state.device, matrix.stored.owned, matrix.tile);
    state.joins = negated_remote_part(*state.device, matrix);
    std::vector<Scalar> shifts = row_magnitudes(state.joins.remote);
    if (is_new) state.analyse(own, matrix.block_size);
    state.key = key;
    const SorSummary summary = state.take_values(own, shifts);
    if (ranks.any(!matrix.stored.ghosts.empty())) {
      state.joins.owned = shift_matrix(state.rows, state.joins.remote, shifts);
      state.reserve_sides(1);
      auto& joins = state.plain.joins;
      if (!joins) joins.emplace(*state.device, ranks, DistributedOptions{false, state.settings.gpu_aware_mpi});
      joins->assign(state.joins);
    }
    return summary;
  });
}

const SorSummary& SorSolver::set_matrix(const DeviceCsrView& matrix, int block_size) {
  State& state = *state_;
  return state.set_up([&] {
    state.forget_pattern();
    check_shape({{{matrix.rows, matrix.columns}}, block_size}, "SOR");
    check_agreement(state.ranks, {block_size}, "their block sizes");
    state.analyse(matrix, block_size);
    state.device_entries = matrix.entries;
    return state.take_values(matrix);
  });
}

const SorSummary& SorSolver::set_values(const DeviceCsrView& matrix) {
  State& state = *state_;
  if (state.ranks.any(matrix.entries != state.device_entries || matrix.rows != state.rows)) {
    reject("new values need the pattern that SOR was last given on the device");
  }
  return state.set_up([&] { return state.take_values(matrix); });
}

void SorSolver::apply(const SorOperands& operands, bool transposed) {
  state_->relax(operands, state_->settings.sweeps, true, transposed);
}

void SorSolver::smooth(const SorOperands& operands, int sweeps, bool x_is_zero) {
  state_->relax(operands, sweeps, x_is_zero, false);
}

bool SorSolver::is_recordable(SweepExtra extra) const {
  return !state_->plain.joins || (state_->settings.sweeps == 1 && extra == SweepExtra::none);
}

const SorSettings& SorSolver::settings() const { return state_->settings; }

const SorSummary& SorSolver::summary() const {
  state_->check_has_matrix();
  return *state_->summary;
}

Index SorSolver::colours() const {
  state_->check_has_matrix();
  return state_->plain.own->colours();
}

std::vector<Index> SorSolver::row_colours() const {
  state_->check_has_matrix();
  return state_->plain.own->row_colours();
}

int SorSolver::analyses() const { return state_->analyses; }

std::size_t SorSolver::device_bytes() const {
  return state_->plain.device_bytes() + state_->transposed.device_bytes() + state_->sides.bytes();
}

}  // namespace sheaf

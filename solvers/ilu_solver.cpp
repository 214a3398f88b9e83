#include "solvers/ilu_solver.hpp"

#include <algorithm>
#include <optional>

#include "kernels/backend/error.hpp"
#include "kernels/sparse/device_blocks.hpp"
#include "solvers/ilu/rank_factors.hpp"

namespace sheaf {
namespace {

/// What an inspection is good for.
struct Inspected {
  /// None for a matrix that was given on the device.
  std::optional<std::uint64_t> fingerprint;
  Index rows = 0;
  Index entries = 0;
  int block_size = 1;
  int tile = 1;

  bool operator==(const Inspected&) const = default;
};

void check_settings(const IluSettings& settings) {
  if (settings.levels < 0) reject("ILU cannot have " + std::to_string(settings.levels) + " levels of fill");
  if (settings.diagonal_only && settings.levels > 0) reject("diagonal-only ILU has no fill, so its levels must be 0");
  if (settings.order != IluOrder::natural && settings.order != IluOrder::multicolour)
    reject("there is no ILU order " + std::to_string(int(settings.order)));
}

void check_matrix(const DeviceCsrView& matrix, int block_size) {
  check_shape({{.owned = {matrix.rows, matrix.columns}}, block_size}, "ILU");
  if (matrix.entries > 0 && matrix.values == nullptr) reject("the matrix has no values");
}

}  // namespace

std::string describe_failure(const IluSummary& summary) {
  if (summary.failed_row < 0) return "";
  return "ILU failed in row " + std::to_string(summary.failed_row) +
         ": its pivot is missing or zero, or its factors are not finite";
}

struct IluSolver::State {
  std::shared_ptr<Device> device;
  Communicator ranks;
  IluSettings settings;
  Inspected key = {};
  std::optional<ilu::RankFactors> factors = {};
  std::optional<IluSummary> summary = {};
  int analyses = 0;

  /// Returns the failed row, or -1.
  Index factor(const ilu::Given& given, const Inspected& new_key, bool is_known) {
    if (!factors || !is_known) {
      factors.reset();
      factors.emplace(*device, settings, given);
      key = new_key;
      ++analyses;
    }
    return factors->factor(given);
  }

  /// Runs this rank's factorisation, and makes the summary of all.
  template <class Work>
  const IluSummary& together(const Work& work) {
    summary.reset();
    Index failed = -1;
    ranks.together([&] { failed = work(); });
    const Offset first_row = ranks.sum_before(Offset{key.rows} * key.tile);
    Offset entries[] = {Offset{key.entries} * key.tile * key.tile, factors->entries()};
    ranks.sum(entries);
    return summary.emplace(IluSummary{lowest_row(ranks, first_row, failed), entries[0], entries[1]});
  }

  ilu::RankFactors& factored() {
    if (!summary) reject("ILU has not been given a matrix");
    return *factors;
  }
};

IluSolver::IluSolver(Device& device, Communicator ranks, IluSettings settings)
    : state_(std::make_unique<State>(State{device.shared_from_this(), std::move(ranks), settings})) {
  check_settings(settings);
}

IluSolver::~IluSolver() = default;

const IluSummary& IluSolver::set_matrix(const BlockRows& matrix) {
  State& state = *state_;
  return state.together([&] {
    Device& device = *state.device;
    check_shape(matrix, "ILU");
    const CsrView& owned = matrix.stored.owned;
    const Inspected key{pattern_fingerprint(owned), owned.rows, owned.entries(), matrix.block_size, matrix.tile};
    if (key.entries > 0 && owned.values == nullptr) reject("the matrix has no values");
    if (matrix.tile > 1 && device.shares_host_memory()) {
      DeviceCsrView tiles{owned.rows, owned.columns, key.entries, owned.row_starts, owned.column_indices, owned.values};
      if (is_tidy(Cpu{}, device, tiles)) return state.factor({tiles, matrix.tile, matrix.tile}, key, key == state.key);
    }
    const DeviceCsr points = expand_tiles(device, owned, matrix.tile);
    return state.factor({points, matrix.block_size}, key, key == state.key);
  });
}

const IluSummary& IluSolver::set_matrix(const DeviceCsrView& matrix, int block_size) {
  return state_->together([&] {
    check_matrix(matrix, block_size);
    return state_->factor({matrix, block_size}, {{}, matrix.rows, matrix.entries, block_size}, false);
  });
}

const IluSummary& IluSolver::set_values(const DeviceCsrView& matrix) {
  State& state = *state_;
  return state.together([&] {
    const Inspected key{{}, matrix.rows, matrix.entries, state.key.block_size};
    if (!state.factors || key != state.key)
      reject("new values need the pattern of the last matrix given on the device");
    check_matrix(matrix, key.block_size);
    return state.factor({matrix, key.block_size}, key, true);
  });
}

void IluSolver::apply(const IluOperands& operands, bool transposed) {
  if (summary().failed_row >= 0 && !settings().confines_failures) reject(describe_failure(summary()));
  if (operands.columns > 1 &&
      std::min(operands.b_leading, operands.x_leading) < Offset{state_->key.rows} * state_->key.tile)
    reject("the columns that ILU solves must be at least its rows apart");
  state_->factors->apply(operands, transposed);
}

const IluSettings& IluSolver::settings() const { return state_->settings; }

const IluSummary& IluSolver::summary() const {
  state_->factored();
  return *state_->summary;
}

Index IluSolver::colours() const { return state_->factored().colours(); }
std::vector<Index> IluSolver::row_colours() const { return state_->factored().row_colours(); }
int IluSolver::analyses() const { return state_->analyses; }
std::size_t IluSolver::device_bytes() const { return state_->factors ? state_->factors->device_bytes() : 0; }

}  // namespace sheaf

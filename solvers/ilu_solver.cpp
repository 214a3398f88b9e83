#include "solvers/ilu_solver.hpp"

#include <algorithm>
#include <optional>

#include "kernels/backend/dispatch.hpp"
#include "kernels/backend/error.hpp"
#include "kernels/graph/device_colouring.hpp"
#include "kernels/sparse/device_blocks.hpp"
#include "kernels/sparse/sparse_triangle.hpp"
#include "solvers/ilu/kernels.hpp"
#include "solvers/ilu/level_fill.hpp"

namespace sheaf {
namespace {

/// A matrix on the device, whose entries are points or tiles.
struct Given {
  DeviceCsrView matrix;
  int block_size = 1;
  int tile = 1;

  Index rows() const { return matrix.rows * tile; }
};

DeviceCsrView without_values(DeviceCsrView matrix) {
  matrix.values = nullptr;
  return matrix;
}

/// One rank's factors, for one pattern.
class RankFactors {
 public:
  RankFactors(Device& device, const IluSettings& settings, const Given& given)
      : device_(device), settings_(settings), rows_(given.rows()), size_(given.block_size) {
    if (rows_ == 0) return;
    const bool has_points = given.tile < size_;
    const DeviceCsr found = has_points ? block_pattern(device, given.matrix, size_) : DeviceCsr();
    const DeviceCsrView blocks = has_points ? found.view() : without_values(given.matrix);
    if (settings.order == IluOrder::multicolour) colour(blocks);
    if (keeps_pattern() || old_rows_.size() > 0) pattern_ = reorder(blocks, Permutation(*this).order);
    if (settings.levels > 0) add_fill();
    const DeviceCsrView pattern = pattern_.view().rows > 0 ? pattern_.view() : blocks;
    on_backend(device, [&](auto tag) { schedule(tag, pattern); });
    plan_triangles(pattern);
  }

  /// Returns the failed row, or -1.
  Index factor(const Given& given) {
    if (rows_ == 0) return -1;
    const Permutation permutation(*this);
    DeviceCsr remade = keeps_pattern() ? DeviceCsr() : std::exchange(pattern_, {});
    if (!keeps_pattern() && old_rows_.size() > 0 && remade.view().rows == 0)
      remade = reorder(without_values(given.matrix), permutation.order);
    const DeviceCsrView pattern = keeps_pattern() ? pattern_ : old_rows_.size() > 0 ? remade : given.matrix;
    const Array<Scalar> values(device_, "sheaf::ilu::factors", stored_entries_);
    const Array<bool> is_unsound(device_, "sheaf::ilu::is_unsound", pattern.rows);
    const ilu::FactorJob job{.matrix = given.matrix,
                             .tile = given.tile,
                             .block_size = size_,
                             .order = permutation.order,
                             .pattern = pattern,
                             .diagonal_only = settings_.diagonal_only,
                             .zero_counts_as_one = !settings_.checks_pivots,
                             .factor_starts = size_ > 1 ? point_starts_.data() : pattern.row_starts,
                             .factor_entries = stored_entries_,
                             .factors = values.data(),
                             .inverses = inverses_.data(),
                             .is_unsound = is_unsound.data()};
    on_backend(device_, [&](auto tag) { factor_rows(tag, job); });
    const DeviceCsrView both{rows_, rows_, stored_entries_, job.factor_starts, nullptr, values.data()};
    lower_->set_values(both);
    upper_->set_values(both);
    if (!settings_.checks_pivots) return -1;
    const Index failed = on_backend(device_, [&](auto tag) { return ilu::first_failure(tag, device_, job); });
    return failed < 0 ? -1 : failed * size_;
  }

  void apply(const IluOperands& operands, bool transposed) {
    if (rows_ == 0) return;
    TriangleOperands solve{operands.b,       operands.x,         transposed,
                           operands.columns, operands.b_leading, operands.x_leading};
    const auto continue_in_x = [&] {
      solve.b = solve.x;
      solve.b_leading = solve.x_leading;
    };
    if (size_ > 1 && !transposed) {
      divide_by_pivots(solve);
      continue_in_x();
    }
    (transposed ? upper_ : lower_)->solve(solve);
    continue_in_x();
    (transposed ? lower_ : upper_)->solve(solve);
    if (size_ > 1 && transposed) divide_by_pivots(solve);
  }

  Offset entries() const { return stored_entries_ + static_cast<Offset>(inverses_.size()); }
  Index colours() const { return std::max(0, static_cast<Index>(colour_starts_.size()) - 1); }

  std::vector<Index> row_colours() const {
    const std::vector<Index> old_rows = old_rows_.to_host();
    const std::vector<Index> starts = colour_starts_.to_host();
    std::vector<Index> colour_of_row(old_rows.size());
    for (Index colour = 0; colour < colours(); ++colour) {
      for (Index row = starts[colour]; row < starts[colour + 1]; ++row) colour_of_row[old_rows[row]] = colour;
    }
    return colour_of_row;
  }

  std::size_t device_bytes() const {
    return old_rows_.bytes() + colour_starts_.bytes() + pattern_.device_bytes() + schedule_.rows.bytes() +
           point_starts_.bytes() + inverses_.bytes() + copied_.bytes() +
           (lower_ ? lower_->device_bytes() + upper_->device_bytes() : 0);
  }

 private:
  struct Permutation {
    Array<Index> new_rows;
    ilu::Order order;

    explicit Permutation(const RankFactors& factors)
        : new_rows(on_backend(factors.device_,
                              [&](auto tag) { return ilu::invert_order(tag, factors.device_, factors.old_rows_); })),
          order{factors.old_rows_.data(), new_rows.data()} {}
  };

  /// Otherwise it is the matrix's own, or is quickly made from that, and would add a third to the memory.
  bool keeps_pattern() const { return settings_.levels > 0 || size_ > 1; }

  DeviceCsr reorder(const DeviceCsrView& pattern, ilu::Order order) const {
    return on_backend(device_, [&](auto tag) { return ilu::reorder(tag, device_, pattern, order); });
  }

  void colour(const DeviceCsrView& blocks) {
    const DeviceColouring colouring = colour_rows(device_, blocks);
    KeyGroups groups = on_backend(device_, [&](auto tag) {
      return group_by_key(tag, device_, colouring.colours.data(), blocks.rows, colouring.count);
    });
    old_rows_ = std::move(groups.items);
    colour_starts_ = std::move(groups.starts);
  }

  void add_fill() {
    const Csr filled = ilu::fill_to_level(to_host(device_, std::exchange(pattern_, {})), settings_.levels, size_);
    const DeviceCsr unsorted(filled.columns, {device_, "sheaf::ilu::starts", filled.row_starts},
                             {device_, "sheaf::ilu::columns", filled.column_indices});
    pattern_ = reorder(unsorted, {});
  }

  void plan_triangles(DeviceCsrView pattern) {
    ilu::PointPattern points;
    if (size_ > 1) {
      points = on_backend(device_, [&](auto tag) {
        return ilu::off_diagonal_points(tag, device_, pattern, size_, {old_rows_.data()});
      });
      pattern = {rows_, rows_, static_cast<Index>(points.columns.size()), points.starts.data(), points.columns.data()};
      point_starts_ = std::move(points.starts);
      inverses_ = {device_, "sheaf::ilu::inverses", std::size_t(rows_) * size_};
      copied_ = {device_, "sheaf::ilu::copied", std::size_t(rows_)};
    }
    const Index* const vector_rows = size_ > 1 ? points.old_rows.data() : old_rows_.data();
    const auto diagonal = size_ > 1 ? dense::Diagonal::unit : dense::Diagonal::stored;
    lower_.emplace(device_, pattern, TriangleSettings{dense::Triangle::lower, diagonal}, vector_rows);
    upper_.emplace(device_, pattern, TriangleSettings{dense::Triangle::upper, dense::Diagonal::unit}, vector_rows);
    stored_entries_ = pattern.entries;
  }

  void schedule(Cpu /*tag*/, const DeviceCsrView& /*pattern*/) {}
  void schedule(std::same_as<Gpu> auto tag, const DeviceCsrView& pattern) {
    schedule_ = ilu::schedule_rows(tag, device_, pattern);
  }
  void factor_rows(Cpu tag, const ilu::FactorJob& job) { ilu::factor_rows(tag, device_, job); }
  void factor_rows(std::same_as<Gpu> auto tag, const ilu::FactorJob& job) {
    ilu::factor_rows(tag, device_, job, schedule_);
  }

  void divide_by_pivots(const TriangleOperands& operands) {
    const ilu::DiagonalBlocks blocks{rows_, size_, inverses_.data(), operands.transposed};
    for (int column = 0; column < operands.columns; ++column) {
      const Scalar* const b = operands.b + column * operands.b_leading;
      Scalar* const x = operands.x + column * operands.x_leading;
      if (b == x) device_.copy(copied_.data(), b, copied_.bytes());
      on_backend(device_, [&](auto tag) { ilu::multiply(tag, device_, blocks, b == x ? copied_.data() : b, x); });
    }
  }

  Device& device_;
  IluSettings settings_;
  Index rows_;
  int size_;
  /// Both are empty in natural order.
  Array<Index> old_rows_;
  Array<Index> colour_starts_;
  /// Of blocks, in the new order. If it is not kept, the first factorisation takes it.
  DeviceCsr pattern_;
  ilu::Schedule schedule_;
  Index stored_entries_ = 0;
  std::optional<SparseTriangle> lower_;
  std::optional<SparseTriangle> upper_;
  /// Only for blocks. The last is room for a vector that is to be divided in place.
  Array<Index> point_starts_;
  Array<Scalar> inverses_;
  Array<Scalar> copied_;
};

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
  std::optional<RankFactors> factors = {};
  std::optional<IluSummary> summary = {};
  int analyses = 0;

  /// Returns the failed row, or -1.
  Index factor(const Given& given, const Inspected& new_key, bool is_known) {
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

  RankFactors& factored() {
    if (!summary) reject("ILU has not been given a matrix");
    return *factors;
  }
};

IluSolver::IluSolver(Device& device, Communicator ranks, IluSettings settings)
    : state_(std::make_unique<State>(State{device.shared_from_this(), std::move(ranks), settings})) {
  state_->ranks.together([&] { check_settings(settings); });
  // Ranks may differ in their fill and order, but these decide whether they throw or go on together.
  check_agreement(state_->ranks, {Offset(settings.checks_pivots), Offset(settings.confines_failures)},
                  "how ILU is to treat bad pivots");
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

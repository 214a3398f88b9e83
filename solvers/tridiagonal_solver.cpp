#include "solvers/tridiagonal_solver.hpp"

#include <algorithm>
#include <array>
#include <optional>

#include "kernels/backend/dispatch.hpp"
#include "kernels/backend/error.hpp"
#include "mpi/exchange.hpp"
#include "mpi/fold.hpp"
#include "solvers/lines/line_faults.hpp"

namespace sheaf {
namespace {

using std::to_string;

void check_sizes(const Communicator& ranks, int block_size, Offset block_rows) {
  Offset largest = block_size;
  ranks.maximum({&largest, 1});
  ranks.together([&] {
    if (block_size < 1) reject("the block size must be at least 1, but is " + to_string(block_size));
    if (block_size != largest)
      reject("the block size is " + to_string(block_size) + " here, but " + to_string(largest) + " on another rank");
    narrow(largest * (largest + 1), "entries of a block");
    if (block_rows > 0) narrow(block_rows * block_size, "unknowns");
  });
}

PlacedLines check_and_place(const Communicator& ranks, int block_size, Index block_rows, Lines lines) {
  check_sizes(ranks, block_size, block_rows);
  return place_lines(ranks, block_rows, std::move(lines));
}

LineSummary count_lines(const Communicator& ranks, const ColouredLines& lines) {
  const Ownership owners(ranks, lines.block_rows, lines.listed.rows);
  Offset longest = 0;
  Offset periodic = 0;
  Offset crossing = 0;
  for (Offset line = 0; line < lines.listed.count(); ++line) {
    const std::span<const Offset> rows = lines.listed[line];
    if (rows.empty()) continue;
    longest = std::max<Offset>(longest, std::ssize(rows));
    periodic += lines.listed.periodic[line];
    const auto [lowest, highest] = std::ranges::minmax(rows);
    crossing += owners.owner(lowest) != owners.owner(highest);
  }
  std::array sums = {lines.listed.count(), periodic, crossing};
  ranks.sum(sums);
  ranks.maximum({&longest, 1});
  return {.lines = sums[0], .longest = longest, .periodic = sums[1], .crossing = sums[2]};
}

}  // namespace

std::string describe_failure(const LineSummary& summary, int block_size) {
  if (summary.failed == 0) return {};
  const Offset first = summary.failed_block_row * block_size;
  const std::string rows = block_size == 1 ? "row " + to_string(first)
                                           : "rows " + to_string(first) + " to " + to_string(first + block_size - 1);
  const std::string row = "block row " + to_string(summary.failed_block_row) + " (" + rows + ")";
  const bool is_singular = summary.fault == BlockFault::singular;
  std::string text = summary.failed_line < 0
                         ? row + ", which is on no line, has a diagonal block that is singular or not finite"
                         : "line " + to_string(summary.failed_line) +
                               (is_singular ? " has a singular or non-finite block at "
                                            : " needs pivoting between blocks, as elimination is unstable at ") +
                               row;
  if (summary.failed > 1) text += "; " + to_string(summary.failed) + " lines failed in all";
  return text;
}

struct TridiagonalSolver::State {
  std::shared_ptr<Device> device;
  Communicator ranks;
  int block_size = 1;
  TridiagonalSettings settings;
  std::unique_ptr<SeparatorKernels> kernels;

  ColouredLines lines;
  /// As in PlacedLines.
  Offset given = 0;
  Offset first_given = 0;
  std::vector<Offset> line_of_row;

  std::unique_ptr<LineLevel> fastest;
  /// Lines that fail in the fastest order have second factors, so that the others' results never depend on them. These
  /// keep their lines until none fails, since those of indefinite systems change with the values.
  struct Retry {
    /// Among those that this rank lists, in ascending order.
    std::vector<Offset> lines;
    std::unique_ptr<LineLevel> level;
    Array<Scalar> x;
  };
  std::optional<Retry> retry;

  bool is_factored = false;
  LineSummary summary;
  std::vector<LineFault> failed_lines;
  /// Of the lines that only the listed order could factor, and of those that failed. Empty if no rank has any.
  RowsByColour reordered_rows;
  RowsByColour failed_rows;

  std::unique_ptr<LineLevel> make_level(const ColouredLines& chosen, LineOrder order) const {
    return std::make_unique<LineLevel>(*device, ranks, *kernels, chosen,
                                       CutRules{block_size, settings.part_length, order}, settings.gpu_aware_mpi);
  }

  void prepare_retry(const std::vector<Offset>& wanted) {
    if (!ranks.any(!retry || !std::ranges::includes(retry->lines, wanted))) return;
    Retry made;
    std::ranges::set_union(retry ? retry->lines : wanted, wanted, std::back_inserter(made.lines));
    retry.reset();
    ColouredLines chosen{{}, {}, lines.colour_count, lines.block_rows};
    for (const Offset line : made.lines) {
      chosen.listed.add(lines.listed[line], lines.listed.periodic[line]);
      chosen.colours.push_back(lines.colours[line]);
    }
    made.x = {*device, "sheaf::lines::reordered", std::size_t(lines.block_rows) * block_size};
    made.level = make_level(chosen, LineOrder::listed);
    retry = std::move(made);
  }

  /// Returns the faults that remain.
  FaultsByLine factor_as_listed(const LineSource& source, const FaultsByLine& first_faults) {
    std::vector<Offset> wanted;
    for (const auto& [line, faulty] : first_faults) wanted.push_back(line);
    prepare_retry(wanted);
    FaultsByLine faults = faults_by_line(ranks, lines, line_of_row, retry->level->factor(source));
    std::erase_if(faults, [&](const auto& entry) { return !first_faults.contains(entry.first); });
    std::erase_if(wanted, [&](Offset line) { return faults.contains(line); });
    summary.reordered = std::ssize(wanted);
    ranks.sum({&summary.reordered, 1});
    if (summary.reordered > 0) reordered_rows = own_rows_of(*device, ranks, lines, wanted);
    return faults;
  }

  // The fastest order inverts blocks that the listed one never meets, such as the first of a part. So only the listed
  // order may call a line failed.
  void factor(const LineSource& source) {
    const std::vector<RowFault> met = fastest->factor(source);
    if (!ranks.any(!met.empty())) return retry.reset();
    FaultsByLine faults = faults_by_line(ranks, lines, line_of_row, met);
    if (ranks.any(!fastest->is_as_listed())) faults = factor_as_listed(source, faults);
    if (ranks.any(!faults.empty())) report(faults);
  }

  void report(const FaultsByLine& faults) {
    std::vector<Offset> spoilt;
    // Sorts the users' lines first, and then rows on no line: that flag, the line, the row and the fault.
    using Failure = std::array<Offset, 4>;
    Failure first = {2, 0, 0, 0};
    for (const auto& [line, faulty] : faults) {
      const auto is_faulty = [&rows = faulty](Offset row) { return rows.contains(row); };
      const std::span<const Offset> members = lines.listed[line];
      const Offset position = std::ranges::find_if(members, is_faulty) - members.begin();
      const Offset row = members[position];
      failed_lines.push_back({line, position, faulty.at(row)});
      first = std::min(
          first, {line >= given, line < given ? first_given + line : -1, row, static_cast<Offset>(faulty.at(row))});
      spoilt.push_back(line);
    }
    summary.failed = std::ssize(failed_lines);
    ranks.sum({&summary.failed, 1});
    std::ranges::copy(lowest_words(ranks, {first.begin(), first.end()}), first.begin());
    summary.failed_line = first[1];
    summary.failed_block_row = first[2];
    summary.fault = static_cast<BlockFault>(first[3]);
    failed_rows = own_rows_of(*device, ranks, lines, spoilt);
  }

  void forget_factors() {
    is_factored = false;
    failed_lines.clear();
    reordered_rows.clear();
    failed_rows.clear();
    summary = {summary.lines, summary.longest, summary.periodic, summary.crossing, summary.split};
  }

  void update(Index colour, const LineUpdate& update) {
    if (summary.reordered > 0 && summary.reordered == summary.lines) return retry->level->update(colour, update);
    const auto overwrite = [&](const RowsByColour& rows, const Scalar* from) {
      kernels->overwrite(block_size, {rows[colour].data(), rows[colour].size()}, from, update.x);
    };
    // First, since x may be b or the old x.
    if (summary.reordered > 0) {
      LineUpdate apart = update;
      apart.x = retry->x.data();
      retry->level->update(colour, apart);
    }
    fastest->update(colour, update);
    if (summary.reordered > 0) overwrite(reordered_rows, retry->x.data());
    if (summary.failed > 0) overwrite(failed_rows, nullptr);
  }

  void check_source(const LineSource& source) const {
    const LineBlocks& arrays = source.arrays;
    if (source.placed.places != nullptr) {
      if (device->is_gpu()) reject("a GPU takes the blocks only as three arrays");
    } else if (lines.block_rows > 0 &&
               (arrays.lower == nullptr || arrays.diagonal == nullptr || arrays.upper == nullptr)) {
      reject("an array of blocks is null");
    }
  }
};

TridiagonalSolver::TridiagonalSolver(Device& device, const Communicator& ranks, int block_size, Index block_rows,
                                     Lines lines, TridiagonalSettings settings)
    : TridiagonalSolver(device, ranks, block_size, check_and_place(ranks, block_size, block_rows, std::move(lines)), {},
                        settings) {}

TridiagonalSolver::TridiagonalSolver(Device& device, Communicator ranks, int block_size, const PlacedLines& lines,
                                     std::span<const Index> colours, TridiagonalSettings settings)
    : state_(std::make_unique<State>()) {
  State& state = *state_;
  state.device = device.shared_from_this();
  state.ranks = std::move(ranks);
  state.block_size = block_size;
  state.settings = settings;
  state.given = lines.given;
  state.first_given = lines.first_given;
  check_sizes(state.ranks, block_size, std::ssize(lines.links));

  Offset colour_count = colours.empty() ? 1 : Offset{1} + std::ranges::max(colours);
  state.ranks.maximum({&colour_count, 1});
  state.ranks.together([&] {
    const Offset count = lines.listed.count();
    if (!colours.empty() && std::ssize(colours) != count)
      reject("there are " + to_string(count) + " lines, but " + to_string(colours.size()) + " colours for them");
    if (!colours.empty() && std::ranges::min(colours) < 0) reject("a line's colour is negative");
    state.lines = {lines.listed,
                   {colours.begin(), colours.end()},
                   narrow(2 * colour_count, "groups of lines") / 2,
                   static_cast<Index>(lines.links.size())};
    state.lines.colours.resize(count);
    state.line_of_row.reserve(lines.links.size());
    for (const PlacedLines::Link& link : lines.links) state.line_of_row.push_back(link.line);
    state.kernels = on_backend(device, [&](auto tag) { return make_separator_kernels(tag, device); });
  });
  state.summary = count_lines(state.ranks, state.lines);
  state.fastest = state.make_level(state.lines, LineOrder::fastest);
  state.summary.split = state.fastest->split_lines();
}

TridiagonalSolver::~TridiagonalSolver() = default;

const LineSummary& TridiagonalSolver::factor(const LineSource& source) {
  State& state = *state_;
  state.ranks.together([&] { state.check_source(source); });
  state.forget_factors();
  state.ranks.together([&] { state.factor(source); });
  state.is_factored = true;
  return state.summary;
}

void TridiagonalSolver::solve(const Scalar* b, Scalar* x, bool transposed) {
  for (Index colour = 0; colour < colours(); ++colour) update(colour, {.b = b, .x = x, .transposed = transposed});
}

void TridiagonalSolver::update(Index colour, const LineUpdate& update) {
  State& state = *state_;
  if (!state.is_factored) reject("the lines must be factored before they are solved");
  if (colour < 0 || colour >= colours())
    reject("colour " + to_string(colour) + " is out of range: there are " + to_string(colours()));
  state.update(colour, update);
}

Index TridiagonalSolver::colours() const { return state_->lines.colour_count; }

const LineSummary& TridiagonalSolver::summary() const { return state_->summary; }

std::span<const LineFault> TridiagonalSolver::faults() const { return state_->failed_lines; }

std::vector<Index> TridiagonalSolver::visiting_order() const { return state_->fastest->visiting_order(); }

std::size_t TridiagonalSolver::factor_bytes() const {
  return state_->fastest->factor_bytes() + (state_->retry ? state_->retry->level->factor_bytes() : 0);
}

std::size_t TridiagonalSolver::device_bytes() const {
  const State& state = *state_;
  std::size_t bytes = state.fastest->device_bytes();
  if (state.retry) bytes += state.retry->level->device_bytes() + state.retry->x.bytes();
  for (const RowsByColour* lists : {&state.reordered_rows, &state.failed_rows}) {
    for (const Array<Index>& rows : *lists) bytes += rows.bytes();
  }
  return bytes;
}

}  // namespace sheaf

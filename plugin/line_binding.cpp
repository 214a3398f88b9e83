#include "plugin/line_binding.hpp"

#include <limits>
#include <sstream>

#include "plugin/grid_lines.hpp"
#include "plugin/operands.hpp"
#include "plugin/runtime.hpp"

namespace sheaf::plugin {
namespace {

using std::to_string;

bool is_read_in_place(Mat matrix) { return is_aij(matrix) || is_baij(matrix); }

void check_matrix(Mat matrix) {
  if (!has_entries(matrix)) {
    throw Error(Error::Cause::unsupported,
                std::string("sheafline cannot read a matrix of type ") + as_object(matrix)->type_name +
                    "; give it an AIJ, BAIJ, SBAIJ or sheafbatch matrix, or a NEST or KAIJ of those");
  }
  check_operator(matrix, "sheafline");
}

}  // namespace

void LineBinding::choose(const LineChoice& choice) {
  choice_ = choice;
  given_ = {};
}

void LineBinding::give(Lines lines) {
  choice_ = {.is_given = true};
  given_ = std::move(lines);
  wants_new_lines_ = true;
}

PreconditionerBinding* LineBinding::emptied() const {
  auto* fresh = new LineBinding;
  fresh->settings = settings;
  fresh->periodic = periodic;
  if (!choice_.is_given) fresh->choice_ = choice_;
  return fresh;
}

LineBinding::Request LineBinding::request_of(PC pc) const {
  DM grid = choice_.direction != PC_SHEAFLINE_DIRECTION_AUTO ? grid_of(pc) : nullptr;
  return {settings, choice_, periodic && choice_.length > 0, grid != nullptr ? as_object(grid)->id : 0};
}

LineBinding::Sizes LineBinding::sizes_of(Mat matrix) {
  return {matrix->rmap->n, block_size_of(matrix), tile_of(matrix)};
}

template <class Use>
void LineBinding::with_rows(const Communicator& ranks, Mat matrix, const Use& use) {
  std::optional<AijRows> rows;
  ranks.together([&] { rows.emplace(is_read_in_place(matrix) ? matrix : converted_.get()); });
  use(BlockRows{rows->view(), block_size_, sizes_.tile});
}

void LineBinding::update(PC pc, bool keep_old_values) {
  Mat matrix = pc->pmat;
  const Communicator& ranks = ranks_of(as_object(matrix));
  const auto version = [&] { return Snapshot(matrix, Snapshot::Depth::counters); };
  const Request request = request_of(pc);
  std::array<Offset, 3> changes{!has_factors() || wants_new_lines_ || request != request_, sizes_of(matrix) != sizes_,
                                !has_factors() || !version().matches(*version_)};
  ranks.maximum(changes);
  const auto [has_new_request, has_new_sizes, has_new_values] = changes;
  is_current_ = has_new_sizes == 0 && has_new_values == 0;
  if (has_new_request == 0 && (is_current_ || keep_old_values)) return;

  const Logged logged(Event::preconditioner_set_up);
  version_.reset();
  failure_.clear();
  is_ready_to_smooth_ = false;
  ranks.together([&] { check_matrix(matrix); });
  if (has_new_request != 0 || has_new_sizes != 0) make_solver(ranks, pc);
  is_read_in_place(matrix) ? converted_.reset() : converted_.update(matrix);
  with_rows(ranks, matrix,
            [&](const BlockRows& rows) { failure_ = describe_failure(solver_->factor(rows), block_size_); });
  request_ = request;
  wants_new_lines_ = false;
  version_ = version();
  is_current_ = true;
}

void LineBinding::make_solver(const Communicator& ranks, PC pc) {
  solver_.reset();
  sizes_ = sizes_of(pc->pmat);
  block_size_ = sizes_.block_size;
  std::optional<Lines> lines;
  ranks.together([&] {
    device();
    if (choice_.is_given) lines = given_;
    if (choice_.direction == PC_SHEAFLINE_DIRECTION_AUTO) return;
    GridLines of_grid = lines_of_grid(pc, choice_.direction - PC_SHEAFLINE_DIRECTION_X);
    lines = std::move(of_grid.lines);
    // A matrix that the DMDA did not make may not know it.
    block_size_ = of_grid.block_size;
  });
  if (choice_.length > 0) lines = consecutive_lines(ranks, sizes_.rows / block_size_, choice_.length, periodic);
  LineSettings used = settings;
  used.tridiagonal.gpu_aware_mpi = gpu_aware_mpi();
  solver_.emplace(device(), ranks, used);
  if (lines) solver_->set_lines(std::move(*lines));
}

void LineBinding::apply(const Columns& columns, bool transposed) {
  if (!has_factors()) reject("the PC has not been set up");
  for (Offset column = 0; column < columns.count; ++column) {
    solver_->apply(columns.b + column * columns.b_leading, columns.x + column * columns.x_leading, transposed);
  }
}

void LineBinding::smooth(PC pc, Vec b, Vec x, Index iterations, bool x_is_zero) {
  if (!is_ready_to_smooth_) {
    with_rows(ranks_of(as_object(pc->pmat)), pc->pmat,
              [&](const BlockRows& rows) { solver_->prepare_to_smooth(rows); });
    is_ready_to_smooth_ = true;
  }
  const Logged logged(Event::preconditioner_apply);
  Operands operands;
  const Scalar* right = operands.read(b);
  Scalar* solution = x_is_zero ? operands.overwrite(x) : operands.update(x);
  constexpr Offset most = std::numeric_limits<int>::max();
  for (Offset left = Offset{iterations} * solver_->settings().sweeps; left > 0; left -= most) {
    solver_->smooth(right, solution, int(std::min(left, most)), std::exchange(x_is_zero, false));
  }
  operands.commit();
}

const LineBinding::IndexSets& LineBinding::index_sets() {
  const PlacedLines& placed = solver_->lines();
  IndexSets& sets = index_sets_.emplace();
  sets.periodic = std::make_unique<PetscBool[]>(placed.given);
  for (Offset line = 0; line < placed.given; ++line) {
    const std::vector<PetscInt> rows(placed.listed[line].begin(), placed.listed[line].end());
    Owned<IS>& set = sets.owners.emplace_back();
    check(ISCreateGeneral(PETSC_COMM_SELF, PetscInt(rows.size()), rows.data(), PETSC_COPY_VALUES, set.out()));
    sets.lines.push_back(set.get());
    sets.periodic[line] = placed.listed.periodic[line] ? PETSC_TRUE : PETSC_FALSE;
  }
  return sets;
}

PreconditionerBinding::Bytes LineBinding::bytes() const {
  return {Offset(solver_->device_bytes()), Offset(solver_->factor_bytes())};
}

std::vector<std::string> LineBinding::describe_settings() const {
  std::string source = choice_.is_given ? "given by the program" : "found in the matrix";
  if (choice_.length > 0) {
    source = "of " + to_string(choice_.length) + " consecutive block rows" + (periodic ? ", periodic" : "");
  } else if (choice_.direction != PC_SHEAFLINE_DIRECTION_AUTO) {
    source = std::string("along ") + direction_names[choice_.direction] + " of the DMDA";
  }
  std::ostringstream sweeps;
  sweeps << "relaxation " << relaxation_names[int(settings.relaxation)] << ", sweeps " << settings.sweeps << ", omega "
         << settings.omega << ", part length " << settings.tridiagonal.part_length;
  return {"lines " + source, sweeps.str()};
}

std::vector<std::string> LineBinding::describe_factors() const {
  const LineSummary& summary = solver_->summary();
  return {"lines: " + to_string(summary.lines) + " (" + to_string(summary.periodic) + " periodic, " +
              to_string(summary.crossing) + " across ranks, " + to_string(summary.split) +
              " split), longest: " + to_string(summary.longest) + ", block size: " + to_string(block_size_),
          "colours: " + to_string(solver_->colours()) + ", failed: " + to_string(summary.failed) +
              ", analyses: " + to_string(solver_->analyses())};
}

}  // namespace sheaf::plugin

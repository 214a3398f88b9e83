#include "plugin/line_binding.hpp"

#include <sstream>

#include "plugin/grid_lines.hpp"
#include "plugin/runtime.hpp"

namespace sheaf::plugin {

using std::to_string;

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

bool LineBinding::has_new_request(PC pc) const { return wants_new_lines_ || request_of(pc) != request_; }

std::string LineBinding::factor(const BlockRows& rows) {
  is_ready_to_smooth_ = false;
  return describe_failure(solver_->factor(rows), block_size_ / scalar_width);
}

void LineBinding::make_solver(const Communicator& ranks, PC pc) {
  solver_.reset();
  request_ = request_of(pc);
  wants_new_lines_ = false;
  std::optional<Lines> lines;
  ranks.together([&] {
    if (choice_.is_given) lines = given_;
    if (choice_.direction == PC_SHEAFLINE_DIRECTION_AUTO) return;
    GridLines of_grid = lines_of_grid(pc, choice_.direction - PC_SHEAFLINE_DIRECTION_X);
    lines = std::move(of_grid.lines);
    // A matrix that the DMDA did not make may not know it.
    block_size_ = of_grid.block_size;
  });
  if (choice_.length > 0) {
    lines = consecutive_lines(ranks, real_size(pc->pmat->rmap) / block_size_, choice_.length, periodic);
  }
  LineSettings used = settings;
  used.tridiagonal.gpu_aware_mpi = gpu_aware_mpi();
  solver_.emplace(device(), ranks, used);
  if (lines) solver_->set_lines(std::move(*lines));
}

void LineBinding::apply(const Columns& columns, bool transposed) {
  for (Offset column = 0; column < columns.count; ++column) {
    solver_->apply(columns.b + column * columns.b_leading, columns.x + column * columns.x_leading, transposed);
  }
}

void LineBinding::prepare_to_smooth(PC pc) {
  if (is_ready_to_smooth_) return;
  with_rows(pc->pmat, [&](const BlockRows& rows) { solver_->prepare_to_smooth(rows); });
  is_ready_to_smooth_ = true;
}

void LineBinding::smooth(const Scalar* b, Scalar* x, int sweeps, bool x_is_zero) {
  solver_->smooth(b, x, sweeps, x_is_zero);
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
              " split), longest: " + to_string(summary.longest) + ", block size: " + to_string(petsc_row(block_size_)),
          "colours: " + to_string(solver_->colours()) + ", failed: " + to_string(summary.failed) +
              ", reordered: " + to_string(summary.reordered) + ", analyses: " + to_string(solver_->analyses()) +
              ", cut: " + to_string(solver_->cut_lines())};
}

}  // namespace sheaf::plugin

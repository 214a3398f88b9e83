#include "plugin/amg_binding.hpp"

#include <sstream>

#include "plugin/device_rows.hpp"
#include "plugin/failure_text.hpp"
#include "plugin/operands.hpp"
#include "plugin/runtime.hpp"

namespace sheaf::plugin {
namespace {

auto fields_of(const AmgRequest& request) {
  const AmgSettings& cycle = request.settings;
  const amg::HierarchySettings& levels = cycle.hierarchy;
  return std::tie(request.pointwise, request.has_coarse_ksp, cycle.smoother, cycle.smoothing_steps, cycle.cycle,
                  cycle.precision, levels.strength_threshold, levels.coarsest_rows, levels.max_levels,
                  levels.rows_per_rank, levels.stale_share);
}

/// In the real form.
Offset dimension_of(MatNullSpace space) {
  return space == nullptr ? 0 : (Offset{space->n} + (space->has_cnst ? 1 : 0)) * scalar_width;
}

MatNullSpace near_null_space_of(PC pc) {
  return pc->pmat->nearnullsp != nullptr ? pc->pmat->nearnullsp : pc->mat->nearnullsp;
}

MatNullSpace null_space_of(PC pc) { return pc->pmat->nullsp != nullptr ? pc->pmat->nullsp : pc->mat->nullsp; }

/// This rank's rows of one vector, then of the next.
Array<Scalar> upload(MatNullSpace space, PetscLayout layout) {
  if (dimension_of(space) > amg::max_candidates) {
    reject("multigrid takes from 0 to " + std::to_string(amg::max_candidates / scalar_width) +
           " near-null vectors, not " + std::to_string(petsc_row(dimension_of(space))));
  }
  const Index size = real_size(layout);
  const std::size_t rows = size;
  Array<Scalar> vectors(device(), "sheaf::amg::candidates", rows * petsc_row(dimension_of(space)));
  Scalar* next = vectors.data();
  if (space->has_cnst) {
    Scalar* const ones = std::exchange(next, next + rows);
    is_complex ? complex_kernels().combine(size / 2, reinterpret_cast<ComplexScalar*>(ones), {}, {1, 0})
               : vector_kernels().fill(size, ones, 1);
  }
  for (Vec vector : std::span(space->vecs, space->n)) {
    check_split(vector, layout);
    Operands operands;
    device().transfer(std::exchange(next, next + rows), operands.read(vector), rows * sizeof(Scalar));
  }
  if (!is_complex) return vectors;
  return {device(), "sheaf::amg::candidates", with_imaginary_multiples(vectors.to_host(), size)};
}

/// As upload(), for the rigid-body modes in a complex PETSc.
std::vector<Scalar> complex_modes(std::span<const Scalar> coordinates, int dimension) {
  const Array<Scalar> points(device(), "sheaf::amg::coordinates", coordinates);
  const auto rows = static_cast<Index>(coordinates.size());
  std::vector<Scalar> modes;
  for (const Scalar value : amg::rigid_body_modes(device(), points.data(), rows / dimension, dimension).to_host()) {
    modes.insert(modes.end(), {value, 0});
  }
  return with_imaginary_multiples(modes, 2 * rows);
}

}  // namespace

void AmgBinding::set_coordinates(std::span<const Scalar> coordinates, int dimension) {
  coordinates_.assign(coordinates.begin(), coordinates.end());
  dimension_ = dimension;
  ++coordinate_count_;
}

PreconditionerBinding* AmgBinding::emptied() const {
  auto* fresh = new AmgBinding;
  fresh->request = request;
  return fresh;
}

void AmgBinding::update(PC pc, bool keep_old_values) {
  pc_ = pc;
  has_oversized_blocks_ = block_size_of(pc->pmat) > amg::max_candidates && dimension_of(near_null_space_of(pc)) == 0;
  RowsBinding::update(pc, keep_old_values);
}

AmgBinding::Hint AmgBinding::hint_of(PC pc) const {
  const Index block_size = is_pointwise() ? scalar_width : block_size_of(pc->pmat);
  if (MatNullSpace near = near_null_space_of(pc); dimension_of(near) > 0) {
    return {Hint::Source::near_null_space, as_object(near)->id};
  }
  if (dimension_ > 1 && dimension_ * scalar_width == block_size) return {Hint::Source::coordinates, coordinate_count_};
  // Fewer vectors than the constants would make a poorer coarse space.
  MatNullSpace null = null_space_of(pc);
  if (null != nullptr && null->n > 0 && dimension_of(null) >= block_size && dimension_of(null) <= amg::max_candidates) {
    return {Hint::Source::null_space, as_object(null)->id};
  }
  return {};
}

bool AmgBinding::has_new_request(PC pc) const {
  return fields_of(request) != fields_of(given_) || (!pc->reusepreconditioner && hint_of(pc) != hint_);
}

void AmgBinding::make_solver(const Communicator& ranks, PC) {
  solver_.reset();
  coarse_.reset();
  ranks_ = ranks;
  given_ = request;
  hint_ = {};
  pattern_.reset();
  AmgSettings settings = request.settings;
  settings.hierarchy.gpu_aware_mpi = gpu_aware_mpi();
  settings.hierarchy.coarsest_rows *= scalar_width;
  settings.hierarchy.rows_per_rank *= scalar_width;
  settings.is_real_form = is_complex;
  settings.confines_failures = true;
  if (is_complex) ranks.together([&] { turned.emplace(device()); });
  solver_.emplace(device(), ranks, settings);
  if (!request.has_coarse_ksp) return;
  coarse_.emplace();
  solver_->set_coarsest_solve(
      [this](const DeviceRowBlockView& rows, int block_size) { return coarse_->set_matrix(pc_, rows, block_size); });
}

void AmgBinding::give_hint() {
  const Hint hint = hint_of(pc_);
  if (!ranks_.any(hint != hint_)) return;
  check_agreement(ranks_, {Offset(hint.source)}, "whether they give a near-null space or coordinates");
  PetscLayout rows = pc_->pmat->rmap;
  if (hint.source == Hint::Source::constants) {
    solver_->set_near_null_space({}, 0);
  } else if (hint.source == Hint::Source::coordinates) {
    std::vector<Scalar> modes;
    ranks_.together([&] {
      if (std::ssize(coordinates_) != rows->n) {
        reject("PCSetCoordinates() gave " + std::to_string(coordinates_.size() / dimension_) +
               " nodes on a rank that has " + std::to_string(rows->n / dimension_));
      }
      if (is_complex) modes = complex_modes(coordinates_, dimension_);
    });
    is_complex ? solver_->set_near_null_space(modes, 2 * amg::rigid_body_mode_count(dimension_))
               : solver_->set_coordinates(coordinates_, dimension_);
  } else {
    MatNullSpace space = hint.source == Hint::Source::null_space ? null_space_of(pc_) : near_null_space_of(pc_);
    Array<Scalar> vectors;
    ranks_.together([&] { vectors = upload(space, rows); });
    solver_->adopt_near_null_space(std::move(vectors), static_cast<int>(dimension_of(space)));
  }
  hint_ = hint;
}

// An AIJ matrix's one copy on the device also serves its products and Sheaf's KSPs. Only of AIJ and BAIJ does PETSc
// know when the pattern has changed; for the rest the solver finds that out.
void AmgBinding::give_matrix(const BlockRows& rows) {
  Mat matrix = pc_->pmat;
  const PatternVersion pattern = version_of(matrix).pattern();
  const bool is_same = !ranks_.any(pattern != std::exchange(pattern_, std::nullopt));
  if (is_aij(matrix) && !turned) {
    DeviceRowBlockView on_device;
    ranks_.together([&] { on_device = device_rows(matrix, device()); });
    is_same ? solver_->set_values(on_device) : solver_->set_matrix(on_device, block_size_);
  } else {
    BlockRows given = rows;
    if (turned) ranks_.together([&] { given.stored = turned->turn(rows.stored); });
    const bool is_known = is_same && (is_aij(matrix) || (is_baij(matrix) && takes_tiles()));
    is_known ? solver_->set_values(given) : solver_->set_matrix(given);
  }
  pattern_ = pattern;
}

std::string AmgBinding::factor(const BlockRows& rows) {
  has_cycle_ = has_transpose_ = false;
  give_hint();
  try {
    give_matrix(rows);
  } catch (const Error& error) {
    // Sizes and settings have been checked, so the fault lies in the numbers.
    if (error.cause() != Error::Cause::bad_input) throw;
    return in_petsc_rows(error.what());
  }
  has_cycle_ = true;
  return in_petsc_rows(solver_->summary().failure);
}

void AmgBinding::apply(const Columns& columns, bool transposed) {
  // The transpose is made from the matrix itself, so a cycle that is being reused cannot get one once that has changed.
  if (transposed && !has_transpose_ && !is_current()) {
    update(pc_, false);
    pc_->failedreason = failure_.empty() ? PC_NOERROR : failed_reason();
  }
  for (Offset column = 0; column < columns.count; ++column) {
    Scalar* const x = columns.x + column * columns.x_leading;
    has_cycle_ ? solver_->apply(columns.b + column * columns.b_leading, x, transposed) : spoil(x);
  }
  has_transpose_ |= transposed;
}

AmgSummary AmgBinding::summary() const {
  AmgSummary summary = solver_->summary();
  summary.coarsest_nullity /= scalar_width;
  for (AmgLevelSummary& level : summary.levels) {
    level.rows /= scalar_width;
    level.entries = petsc_entries(level.entries);
    level.block_size /= scalar_width;
  }
  return summary;
}

PreconditionerBinding::Bytes AmgBinding::bytes() const {
  return {Offset(solver_->device_bytes() + (is_aij(pc_->pmat) && !turned ? device_rows_bytes(pc_->pmat) : 0))};
}

std::vector<std::string> AmgBinding::describe_settings() const {
  const AmgSettings& settings = request.settings;
  std::ostringstream cycle;
  std::ostringstream levels;
  cycle << "cycle " << amg_cycle_names[int(settings.cycle)] << ", smoother "
        << amg_smoother_names[int(settings.smoother)] << ", precision " << amg_precision_names[int(settings.precision)]
        << (is_pointwise() ? ", point form" : "");
  levels << "threshold " << settings.hierarchy.strength_threshold << ", coarse rows "
         << settings.hierarchy.coarsest_rows << ", at most " << settings.hierarchy.max_levels << " levels, stale share "
         << settings.hierarchy.stale_share;
  return {cycle.str(), levels.str()};
}

std::vector<std::string> AmgBinding::describe_factors() const {
  if (!has_cycle_) return {};
  constexpr const char* sources[] = {"constants", "MatSetNearNullSpace()", "PCSetCoordinates()", "MatSetNullSpace()"};
  std::vector<std::string> lines{std::string("near-null space: ") + sources[int(hint_.source)] +
                                 ", analyses: " + std::to_string(solver_->analyses())};
  std::istringstream table(describe(summary()));
  for (std::string line; std::getline(table, line);) lines.push_back(line);
  if (coarse_) lines.push_back(coarse_->describe());
  return lines;
}

}  // namespace sheaf::plugin

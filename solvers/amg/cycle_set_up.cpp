#include <cmath>

#include "kernels/backend/dispatch.hpp"
#include "kernels/backend/error.hpp"
#include "mpi/distributed_transpose.hpp"
#include "solvers/amg/cycle.hpp"

namespace sheaf::amg {
namespace {

AmgCoarsest choose_coarsest(const Hierarchy& hierarchy, bool has_callers) {
  if (has_callers) return AmgCoarsest::callers;
  return hierarchy.ends_small() ? AmgCoarsest::direct : AmgCoarsest::smoothing;
}

/// Of Hierarchy::relative_bytes(). A cycle and a Krylov solver add about 2.5 for short rows, and the limit in all is 4.
constexpr Scalar most_bytes_to_keep = 1.45;

/// A further step where it costs little keeps the iterations from growing with the levels.
int steps_for(const AmgSettings& settings, const Level& level, const Level& first) {
  if (settings.smoothing_steps > 0) return settings.smoothing_steps;
  if (!is_polynomial(settings.smoother)) return 1;
  return is_large(level, first) ? 2 : 3;
}

}  // namespace

Cycle::Cycle(Device& device, Communicator ranks, const AmgSettings& settings, Hierarchy& hierarchy,
             MakeCoarsestSolve make_coarsest, bool is_single)
    : device_(device),
      ranks_(std::move(ranks)),
      settings_(settings),
      hierarchy_(hierarchy),
      make_coarsest_(std::move(make_coarsest)),
      is_single_(is_single),
      saves_memory_(is_polynomial(settings.smoother) && hierarchy.relative_bytes() > most_bytes_to_keep),
      coarsest_(choose_coarsest(hierarchy, static_cast<bool>(make_coarsest_))),
      vectors_(make_vector_kernels(device)),
      stages_(hierarchy.levels().size()) {}

void Cycle::make_stage(int level) {
  const Level& given = hierarchy_.levels()[level];
  Stage& stage = stages_[level];
  stage.rows = given.matrix.owned.rows;
  const bool has_sweeps = !is_polynomial(settings_.smoother) && !is_solved(level);
  ranks_.together([&] {
    const auto vector = [&] { return Array<Scalar>(device_, "sheaf::amg::vectors", std::size_t(stage.rows) + 1); };
    stage.scales = vector();
    stage.b = vector();
    stage.spare = vector();
    if (level > 0) stage.x = vector();
    if (has_sweeps) stage.correction = vector();
  });
  if (has_sweeps) stage.sweeps = make_sweeps(device_, ranks_, settings_);
  if (level == last()) return;
  stage.prolongator.emplace(device_, ranks_, given.prolongator, options(is_single_));
  stage.restrictor.emplace(device_, ranks_, given.restrictor, options(is_single_));
}

bool Cycle::takes_turns(int level) const {
  return saves_memory_ && level < last() && is_large(hierarchy_.levels()[level], hierarchy_.levels().front());
}

void Cycle::release(int level, LevelPart part) {
  if (takes_turns(level)) hierarchy_.release(level, part);
}

void Cycle::make_room() {
  recording_.reset();
  for (int level = 0; level <= last(); ++level) {
    if (takes_turns(level)) stages_[level] = {};
  }
}

DistributedOptions Cycle::options(bool is_single) const {
  return {false, settings_.hierarchy.gpu_aware_mpi, is_single ? Precision::single : Precision::full};
}

DeviceRowBlockView Cycle::operator_of(int level) const {
  return is_solved(level) ? inverse_.rows.view() : hierarchy_.levels()[level].matrix;
}

const Scalar* Cycle::mapped_scales(int level, RowMap how, const Array<Scalar>& room) const {
  if (!is_scaled(level)) return nullptr;
  map(how, stages_[level], room.data(), scales_of(level));
  return room.data();
}

Scalar Cycle::norm(const Stage& stage, const Scalar* x) const {
  Scalar square = 0;
  vectors_->dots(stage.rows, x, {&x, 1}, &square);
  ranks_.agree();
  ranks_.sum(std::span(&square, 1));
  return std::sqrt(square);
}

bool Cycle::set_values() {
  recording_.reset();
  applications_ = 0;
  has_transpose_ = false;
  failure_.clear();
  for (int level = 0; level <= last(); ++level) {
    if (stages_[level].scales.size() == 0) make_stage(level);
    find_scales(level);
  }
  const Level& coarsest = hierarchy_.levels().back();
  if (coarsest_ == AmgCoarsest::direct) {
    inverse_ = invert(device_, ranks_, coarsest.matrix, stages_.back().scales.data(), settings_.is_real_form);
  } else if (coarsest_ == AmgCoarsest::callers) {
    callers_ = make_coarsest_(coarsest.matrix, coarsest.block_size);
    if (ranks_.any(!callers_.plain)) reject("the caller gave no coarsest solve");
  }
  bool is_recordable = coarsest_ != AmgCoarsest::callers || callers_.plain.is_recordable;
  for (int k = 0; k <= last(); ++k) {
    // The first level's matrix is the one copy that frees nothing.
    const int level = saves_memory_ ? last() - k : k;
    if (is_solved(level) && coarsest_ == AmgCoarsest::callers) continue;
    Stage& stage = stages_[level];
    ranks_.agree();
    if (level < last()) assign_transfers(level);
    assign_operator(level, operator_of(level), stage.matrix);
    if (!is_solved(level)) set_smoother(level);
    release(level, LevelPart::matrix);
    for (const auto* matrix : {&stage.matrix, &stage.prolongator, &stage.restrictor}) {
      is_recordable &= !*matrix || (*matrix)->is_recordable();
    }
    is_recordable &= !stage.sweeps || stage.sweeps->is_recordable();
  }
  is_recordable_ = !ranks_.any(!is_recordable);
  return !is_single_ || is_solved(0) || keeps_accuracy();
}

void Cycle::find_scales(int level) {
  const Level& given = hierarchy_.levels()[level];
  Stage& stage = stages_[level];
  Scalar* const scales = stage.scales.data();
  const auto sum_magnitudes = [&](const DeviceRowBlockView& matrix, const Scalar* owned, const Scalar* ghosts) {
    vectors_->fill(stage.rows, scales, 0);
    on_backend(device_, [&](auto tag) {
      add_magnitudes(tag, device_, matrix.owned, owned, scales);
      add_magnitudes(tag, device_, matrix.remote, ghosts, scales);
    });
  };
  if (is_solved(level) && level > 0) {
    // A singular matrix's diagonal may be all rounding here, so take the size of the terms that were added to make it.
    Stage& fine = stages_[level - 1];
    map(RowMap::reciprocal, fine, fine.spare.data(), fine.scales.data());
    sum_magnitudes(hierarchy_.levels()[level - 1].restrictor, fine.spare.data(),
                   fine.restrictor->ghosts_of(fine.spare.data()));
    map(RowMap::limited_reciprocal, stage, scales, scales, given.inverse_diagonal);
  } else if (settings_.smoother == AmgSmoother::l1_jacobi) {
    sum_magnitudes(given.matrix, nullptr, nullptr);
    map(RowMap::inverse_root, stage, scales, scales, given.inverse_diagonal);
  } else {
    map(RowMap::signed_root, stage, scales, given.inverse_diagonal);
  }
}

void Cycle::assign_operator(int level, const DeviceRowBlockView& matrix, std::optional<ScaledMatrix>& into) {
  const Stage& stage = stages_[level];
  if (!into) into.emplace(device_, ranks_, matrix, options(is_single_ && !is_solved(level)));
  if (!is_solved(level)) {
    return into->assign(matrix, mapped_scales(level, RowMap::magnitude, stage.b), scales_of(level));
  }
  into->assign(matrix, mapped_scales(level, RowMap::reciprocal, stage.b),
               mapped_scales(level, RowMap::reciprocal_magnitude, stage.spare));
}

void Cycle::assign_transfers(int level) {
  const Level& given = hierarchy_.levels()[level];
  Stage& stage = stages_[level];
  stage.restrictor->assign(given.restrictor, mapped_scales(level + 1, RowMap::magnitude, stages_[level + 1].b),
                           mapped_scales(level, RowMap::reciprocal_magnitude, stage.spare));
  release(level, LevelPart::restrictor);
  stage.prolongator->assign(given.prolongator, mapped_scales(level, RowMap::reciprocal, stage.b), scales_of(level + 1));
  release(level, LevelPart::prolongator);
}

void Cycle::set_smoother(int level) {
  const Level& given = hierarchy_.levels()[level];
  Stage& stage = stages_[level];
  const int steps = steps_for(settings_, given, hierarchy_.levels().front());
  if (settings_.smoother == AmgSmoother::chebyshev) {
    Scalar own = 0;
    ranks_.together([&] {
      own = on_backend(device_, [&](auto tag) { return skewness(tag, device_, given.matrix.owned, scales_of(level)); });
    });
    stage.weights = chebyshev_weights(steps, given.spectral_radius, ranks_.largest_magnitude(own));
    return;
  }
  if (const Offset row = stage.sweeps ? stage.sweeps->set_values(given) : -1; row >= 0) {
    if (failure_.empty())
      failure_ =
          "the smoother has a singular pivot at row " + std::to_string(row) + " of level " + std::to_string(level);
    if (!settings_.confines_failures) reject(failure_);
  }
  stage.weights.assign(steps, settings_.smoother == AmgSmoother::ilu ? damping_of_sweeps(stage) : 1);
}

// A smoother M converges only if the eigenvalues of M A are below 2. The power method finds the largest, in the norm
// that the scales give.
Scalar Cycle::damping_of_sweeps(Stage& stage) {
  constexpr int iterations = 10;
  constexpr Scalar largest_wanted = 1.4;
  Scalar* const scaled = stage.b.data();
  Scalar* const x = stage.correction.data();
  map(RowMap::noise, stage, scaled);
  Scalar growth = norm(stage, scaled);
  for (int k = 0; k < iterations && growth > 0; ++k) {
    vectors_->pointwise(Pointwise::multiply, stage.rows, x, scaled, stage.scales.data());
    stage.matrix->multiply({.x = x, .y = stage.spare.data(), .alpha = 1 / growth});
    stage.sweeps->apply(stage.spare.data(), x, false);
    vectors_->pointwise(Pointwise::divide, stage.rows, scaled, x, stage.scales.data());
    if (!failure_.empty()) map(RowMap::finite_part, stage, scaled, scaled);
    growth = norm(stage, scaled);
  }
  return growth > largest_wanted ? largest_wanted / growth : 1;
}

// Rounding the matrices changes a V cycle, in the energy norm, by the unit roundoff times the root of the condition
// number. The cycle's answer to noise is about as long as that number, and is not finite if an entry has overflowed.
bool Cycle::keeps_accuracy() {
  constexpr Scalar largest_condition = 1e11;
  Stage& first = stages_.front();
  Array<Scalar> answer;
  ranks_.together([&] { answer = {device_, "sheaf::amg::probe", first.b.size()}; });
  map(RowMap::noise, first, first.b.data());
  is_transposed_ = is_chained_ = false;
  visit(0, first.b.data(), answer.data());
  return norm(first, answer.data()) < largest_condition;
}

// The restrictor is the prolongator's transpose, so the cycle's transpose is the cycle of the transposed matrices.
void Cycle::prepare_transpose() {
  if (coarsest_ == AmgCoarsest::callers && ranks_.any(!callers_.transposed)) {
    throw Error(Error::Cause::unsupported, "the cycle has no transpose, since the coarsest solve has none");
  }
  hierarchy_.restore();
  for (int level = 0; level <= last(); ++level) {
    for (const LevelPart part : {LevelPart::prolongator, LevelPart::restrictor}) release(level, part);
  }
  for (int level = 0; level <= last() && stages_[level].matrix; ++level) {
    DistributedTranspose plan(device_, ranks_, settings_.hierarchy.gpu_aware_mpi);
    assign_operator(level, plan.transpose(operator_of(level)), stages_[level].transpose);
    release(level, LevelPart::matrix);
    // Smoothers make their transposes on first use, which must not be in the middle of a cycle.
    Stage& stage = stages_[level];
    if (!stage.sweeps) continue;
    vectors_->fill(stage.rows, stage.spare.data(), 0);
    stage.sweeps->apply(stage.spare.data(), stage.correction.data(), true);
  }
}

std::size_t Cycle::Stage::device_bytes() const {
  return bytes_of(matrix, transpose, prolongator, restrictor, sweeps) + scales.bytes() + b.bytes() + x.bytes() +
         spare.bytes() + correction.bytes();
}

std::size_t Cycle::device_bytes() const {
  std::size_t bytes = inverse_.rows.device_bytes();
  for (const Stage& stage : stages_) bytes += stage.device_bytes();
  return bytes;
}

AmgSummary Cycle::summarise() const {
  std::vector<Offset> bytes;
  for (const Stage& stage : stages_) bytes.push_back(static_cast<Offset>(stage.device_bytes()));
  ranks_.sum(bytes);
  AmgSummary summary{{},
                     hierarchy_.operator_complexity(),
                     hierarchy_.grid_complexity(),
                     is_single_ && !is_solved(0),
                     coarsest_,
                     inverse_.nullity};
  summary.failure = failure_;
  for (int level = 0; level <= last(); ++level) {
    const Level& given = hierarchy_.levels()[level];
    summary.levels.push_back({given.global_rows, given.global_entries, given.block_size, given.ranks_with_rows,
                              static_cast<int>(stages_[level].weights.size()), bytes[level]});
  }
  return summary;
}

}  // namespace sheaf::amg

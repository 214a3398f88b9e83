// Vectors that a level moves in a cycle of degree 2, beside four passes over its matrix and one over each transfer:
//
//   first step of x   residual   restriction   prolongation   two steps   scaling, on the first level
//          2              3           1              2             6                  4
#include "solvers/amg/cycle.hpp"

#include "kernels/backend/dispatch.hpp"

namespace sheaf::amg {
namespace {

/// The first cycles may allocate, and a recording costs as much as a few.
constexpr int cycles_before_recording = 4;

Product residual_of(const Scalar* b, const Scalar* x, Scalar* residual) {
  return {.x = x, .y = residual, .addend = b, .alpha = -1};
}

/// next = x + weight (b - A x)
Product step_of(Scalar weight, const Scalar* b, const Scalar* x, Scalar* next) {
  return {.x = x, .y = next, .addend = x, .alpha = -weight, .second = b, .second_weight = weight};
}

}  // namespace

void Cycle::map(RowMap how, const Stage& stage, Scalar* result, const Scalar* x, const Scalar* y) const {
  on_backend(device_, [&](auto tag) { map_rows(tag, device_, how, stage.rows, result, x, y); });
}

void Cycle::multiply(ScaledMatrix& matrix, Product product) {
  product.follows_product = std::exchange(is_chained_, is_single_ && ranks_.size() == 1);
  matrix.multiply(product);
}

void Cycle::apply(const Scalar* b, Scalar* x, bool transposed) {
  if (transposed && !has_transpose_) {
    ranks_.together([&] { prepare_transpose(); });
    has_transpose_ = true;
  }
  is_transposed_ = transposed;
  is_chained_ = false;
  if (!transposed && applications_ <= cycles_before_recording) ++applications_;
  if (!is_scaled(0)) return visit(0, b, x);
  Stage& first = stages_.front();
  map(RowMap::times_magnitude, first, first.b.data(), b, first.scales.data());
  visit(0, first.b.data(), x, first.scales.data());
}

void Cycle::visit(int level, const Scalar* b, Scalar* x, const Scalar* scale) {
  if (!is_solved(level)) {
    return stages_[level].sweeps ? visit_with_sweeps(level, b, x) : visit_with_polynomial(level, b, x, scale);
  }
  if (coarsest_ == AmgCoarsest::direct) return multiply(matrix_of(stages_[level]), {.x = b, .y = x, .scale = scale});
  is_transposed_ ? callers_.transposed(b, x) : callers_.plain.apply(b, x);
}

// The first step from 0 is only a multiple of b, so it is never stored. Later ones go from one array to the other.
void Cycle::visit_with_polynomial(int level, const Scalar* b, Scalar* x, const Scalar* scale) {
  Stage& stage = stages_[level];
  ScaledMatrix& matrix = matrix_of(stage);
  const std::vector<Scalar>& weights = stage.weights;
  const std::size_t degree = weights.size();
  Scalar* next = x;
  Scalar* other = stage.spare.data();
  // Either 2 degree - 1 steps are stored, or for a degree of 1 the correction and one step.
  if (degree == 1 && level < last()) std::swap(next, other);
  const Scalar* current = b;
  Scalar factor = weights[0];
  const auto advance = [&] {
    current = next;
    factor = 1;
    std::swap(next, other);
  };
  const auto step = [&](Scalar weight, const Scalar* final_scale) {
    Product product = step_of(weight, b, current, next);
    product.alpha *= factor;
    product.addend_weight = factor;
    product.scale = final_scale;
    if (current == b) {
      product.addend_weight += weight;
      product.second = nullptr;
    }
    multiply(matrix, product);
    advance();
  };

  for (std::size_t k = 1; k < degree; ++k) step(weights[k], nullptr);
  if (level < last()) {
    Scalar* const residual = degree == 1 ? other : next;
    Product product = residual_of(b, current, residual);
    product.alpha *= factor;
    multiply(matrix, product);
    correct(level, residual, factor, current, degree == 1 ? next : other);
    if (degree == 1) advance();
  }
  for (std::size_t k = degree; k-- > 0;) step(weights[k], k == 0 ? scale : nullptr);
}

void Cycle::visit_with_sweeps(int level, const Scalar* b, Scalar* x) {
  Stage& stage = stages_[level];
  Scalar* const residual = stage.spare.data();
  Scalar* const correction = stage.correction.data();
  const auto step = [&](Scalar weight) {
    multiply(matrix_of(stage), residual_of(b, x, residual));
    stage.sweeps->apply(residual, correction, is_transposed_);
    vectors_->combine(stage.rows, x, std::array{Term{1, x}, Term{weight, correction}});
  };
  stage.sweeps->apply(b, x, is_transposed_);
  if (stage.weights[0] != 1) vectors_->combine(stage.rows, x, std::array{Term{stage.weights[0], x}});
  for (const Scalar weight : std::span(stage.weights).subspan(1)) step(weight);
  if (level < last()) {
    multiply(matrix_of(stage), residual_of(b, x, residual));
    correct(level, residual, 1, x, x);
  }
  for (const Scalar weight : stage.weights) step(weight);
}

void Cycle::correct(int level, const Scalar* residual, Scalar weight, const Scalar* start, Scalar* x) {
  Stage& stage = stages_[level];
  Stage& coarse = stages_[level + 1];
  multiply(*stage.restrictor, {.x = residual, .y = coarse.b.data()});
  visit_below(level);
  multiply(*stage.prolongator, {.x = coarse.x.data(), .y = x, .addend = start, .addend_weight = weight});
  if (settings_.cycle == AmgCycle::v || is_solved(level + 1)) return;
  multiply(matrix_of(coarse), residual_of(coarse.b.data(), coarse.x.data(), coarse.b.data()));
  visit_below(level);
  multiply(*stage.prolongator, {.x = coarse.x.data(), .y = x, .addend = x});
}

void Cycle::visit_below(int level) {
  Stage& coarse = stages_[level + 1];
  const auto launches = [&] { visit(level + 1, coarse.b.data(), coarse.x.data()); };
  if (level > 0 || last() == 1 || is_transposed_ || !is_recordable_ || applications_ <= cycles_before_recording) {
    return launches();
  }
  is_chained_ = false;
  device_.replay(recording_, std::cref(launches));
  is_chained_ = false;
}

}  // namespace sheaf::amg

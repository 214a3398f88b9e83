#include "kernels/blas/executor.hpp"

#include <algorithm>

#include "kernels/backend/error.hpp"

namespace sheaf::blas {
namespace {

/// About the products after which an inspection has paid for itself.
constexpr Offset calls_for_copy = 20;
Offset calls_for_slices(const Device& device) { return device.is_gpu() ? 100 : 25; }

constexpr Band everything{-Band::far, Band::far, false};

Steps steps_of(const DenseLayout& dense, Index rows, Offset leading, const char* name) {
  const bool is_row_major = dense.order == Order::row_major;
  const Offset least = is_row_major ? dense.columns : rows;
  if (leading != 0 && leading < least) {
    reject(std::string("the ") + name + "'s leading dimension is " + std::to_string(leading) +
           ", but must be at least " + std::to_string(least));
  }
  return is_row_major ? Steps{std::max(leading, least), 1} : Steps{1, std::max(leading, least)};
}

/// Checks the operands and gives them their layout. Returns whether the result has any numbers.
bool lay_out(Operands& operands, const Recipe& recipe, const DenseLayout& dense) {
  if (dense.columns < 0) reject("a dense matrix cannot have " + std::to_string(dense.columns) + " columns");
  operands.columns = dense.columns;
  operands.x_steps = steps_of(dense, recipe.columns, dense.input_leading, "input");
  operands.y_steps = steps_of(dense, recipe.rows, dense.result_leading, "result");
  if (recipe.rows == 0 || dense.columns == 0) return false;
  if (recipe.columns == 0) operands.alpha = 0;
  if (operands.y == nullptr) reject("the result is null");
  if (operands.x == nullptr && !equals(operands.alpha, 0)) reject("the input is null");
  return true;
}

bool is_vector(const Operands& operands) {
  return operands.columns == 1 && operands.x_steps.row == 1 && operands.y_steps.row == 1;
}

Product sliced_product(const Operands& operands) {
  return {.x = operands.x,
          .y = operands.y,
          .addend = equals(operands.beta, 0) ? nullptr : operands.y,
          .alpha = operands.alpha.re,
          .addend_weight = operands.beta.re};
}

void check_solvable(const Form& form) {
  if (form.structure != Structure::triangular) reject("a solve needs a triangular form");
}

}  // namespace

std::size_t Executor::Plan::bytes() const {
  return (copy ? copy->bytes() : 0) + long_rows.bytes() + (sliced ? sliced->device_bytes() : 0) +
         (triangle ? triangle->device_bytes() : 0) + weights.bytes();
}

Bytes Executor::bytes() const {
  Bytes result{
      store_.bytes(), 0,
      workspace_.bytes() + dots_.bytes() + multiplier_.device_bytes() + (long_rows_ ? long_rows_->bytes() : 0)};
  for (const Plan& plan : plans_) result.optimized += plan.bytes();
  return result;
}

void Executor::expect(Operation operation, const Form& form, Offset calls) {
  const Recipe recipe = store_.recipe(form);
  if (operation == Operation::solve) check_solvable(form);
  if (calls < 0) reject("cannot expect " + std::to_string(calls) + " calls");
  const auto found = std::ranges::find_if(
      hints_, [&](const Hint& hint) { return hint.operation == operation && hint.recipe == recipe; });
  Hint& hint = found != hints_.end() ? *found : hints_.emplace_back(Hint{operation, recipe, 0});
  if (std::exchange(hint.calls, calls) != calls) is_optimized_ = false;
}

void Executor::limit_memory(std::size_t bytes) {
  if (std::exchange(limit_, bytes) != bytes) is_optimized_ = false;
  trim();
}

void Executor::trim() {
  while (bytes().optimized > limit_) {
    Plan& last = plans_.back();
    if (last.sliced && last.copy) {
      last.sliced.reset();
    } else {
      plans_.pop_back();
    }
  }
}

void Executor::optimize() {
  if (is_optimized_) {
    for (const Plan& plan : plans_) prepare(plan.recipe, plan.solves);
    return;
  }
  plans_.clear();
  std::ranges::stable_sort(hints_, std::greater(), &Hint::calls);
  for (const Hint& hint : hints_) {
    serve(hint);
    trim();
  }
  is_optimized_ = true;
}

void Executor::serve(const Hint& hint) {
  const Recipe& recipe = hint.recipe;
  const std::size_t room = limit_ - bytes().optimized;
  if (hint.calls == 0 || room == 0) return;
  if (hint.operation == Operation::solve) return void(prepare(recipe, true));
  if (needs_copy(recipe) || (!recipe.is_as_stored() && hint.calls >= calls_for_copy)) {
    prepare(recipe, false);
    trim();
  }
  // A complex matrix's real form has more bytes to read than its rows have.
  if (hint.operation != Operation::vector_product || store_.parts() != 1 ||
      hint.calls < calls_for_slices(store_.device()))
    return;
  const Plan* const copied = find(recipe, false);
  if (copied == nullptr && !recipe.is_as_stored()) return;
  const DeviceCsrView rows = copied != nullptr ? rows_of(*copied) : store_.view();
  if (rows.entries == 0 || sizeof(Scalar) * rows.entries > limit_ - bytes().optimized) return;
  SparseMatrix sliced(store_.device());
  sliced.assign(rows);
  if (sliced.device_bytes() <= limit_ - bytes().optimized) prepare(recipe, false).sliced = std::move(sliced);
}

Executor::Plan* Executor::find(const Recipe& recipe, bool solves) {
  const auto found =
      std::ranges::find_if(plans_, [&](const Plan& plan) { return plan.solves == solves && plan.recipe == recipe; });
  return found != plans_.end() ? &*found : nullptr;
}

/// A GPU could add into scattered places only in an order that changes from run to run.
bool Executor::needs_copy(const Recipe& recipe) const {
  return store_.device().is_gpu() && !recipe.mirrored.is_empty();
}

Method Executor::method(Operation operation, const Form& form) {
  if (operation == Operation::solve) reject("only products have a choice of method");
  const Recipe recipe = store_.recipe(form);
  const Plan* const plan = find(recipe, false);
  if (plan != nullptr && plan->sliced && operation == Operation::vector_product) return Method::sliced;
  return (plan != nullptr && plan->copy) || needs_copy(recipe) ? Method::copy : Method::stored;
}

Executor::Plan& Executor::prepare(const Recipe& recipe, bool solves) {
  Plan* const found = find(recipe, solves);
  if (found != nullptr && found->version == store_.version()) return *found;
  Plan fresh{recipe, solves};
  Plan& plan = found != nullptr ? *found : fresh;
  // SparseTriangle picks a real triangle out of the stored rows itself.
  const bool uses_store = solves ? store_.parts() == 1 && recipe.mirrored.is_empty() : recipe.is_as_stored();
  if (plan.copy) {
    store_.forms().fill(plan.copy->map, recipe, store_.view().values, plan.copy->values.data());
  } else if (!uses_store) {
    plan.copy = store_.write_out(recipe);
    if (!solves) plan.long_rows = store_.kernels().find_long_rows(plan.copy->view());
  }
  if (plan.sliced) plan.sliced->assign(rows_of(plan), true);
  if (solves) refresh_triangle(plan);
  plan.version = store_.version();
  return found != nullptr ? *found : plans_.emplace_back(std::move(fresh));
}

void Executor::refresh_triangle(Plan& plan) {
  const Recipe& recipe = plan.recipe;
  const Band band = recipe.own.is_empty() ? recipe.mirrored.turned() : recipe.own;
  const bool is_complex = store_.parts() == 2;
  DeviceCsrView rows = rows_of(plan);
  DeviceCsr real;
  plan.singular_row = -1;
  if (is_complex) {
    if (plan.weights.size() == 0) plan.weights = store_.allocate(recipe.rows);
    plan.singular_row = store_.forms().make_unit(rows, plan.copy->values.data(), plan.weights.data());
    rows = real = store_.forms().real_form(rows, 2);
  }
  if (!plan.triangle) {
    plan.triangle.emplace(store_.device(), rows,
                          TriangleSettings{band.lowest == -Band::far ? Triangle::lower : Triangle::upper,
                                           is_complex || recipe.adds_identity ? Diagonal::unit : Diagonal::stored});
  }
  plan.singular_row = std::max(plan.singular_row, plan.triangle->set_values(rows));
}

Executor::Plan* Executor::plan_product(const Recipe& recipe, const Operands& operands) {
  if (equals(operands.alpha, 0)) return nullptr;
  if (operands.x == operands.y) reject("a product cannot overwrite its own input");
  return needs_copy(recipe) || find(recipe, false) != nullptr ? &prepare(recipe, false) : nullptr;
}

void Executor::run_stored(const Recipe& recipe, const Operands& operands) {
  RowKernels& kernels = store_.kernels();
  const DeviceCsrView& stored = store_.view();
  if (recipe.own.is_empty()) {
    Operands identity = operands;
    if (!recipe.adds_identity) identity.alpha = 0;
    kernels.combine(recipe.rows, identity);
  } else {
    if (!long_rows_) long_rows_ = kernels.find_long_rows(stored);
    kernels.multiply({stored, recipe.own, recipe.adds_identity, recipe.has_real_diagonal}, *long_rows_, operands);
  }
  if (!recipe.mirrored.is_empty()) kernels.scatter({stored, recipe.mirrored}, operands);
}

void Executor::run(const Recipe& recipe, Plan* plan, const Operands& operands) {
  RowKernels& kernels = store_.kernels();
  if (equals(operands.alpha, 0)) {
    kernels.combine(recipe.rows, operands);
  } else if (plan != nullptr && plan->sliced && is_vector(operands)) {
    plan->sliced->multiply(sliced_product(operands));
  } else if (store_.parts() == 1 && operands.columns > 1 && (plan != nullptr || recipe.is_as_stored())) {
    const auto& [alpha, x, beta, y, columns, x_steps, y_steps] = operands;
    multiplier_.multiply_strided(
        plan != nullptr ? rows_of(*plan) : store_.view(),
        {{x, x_steps.row, x_steps.column}, {y, y_steps.row, y_steps.column}, columns, alpha.re, beta.re});
  } else if (plan != nullptr && plan->copy) {
    kernels.multiply({rows_of(*plan), everything}, plan->long_rows, operands);
  } else {
    run_stored(recipe, operands);
  }
}

void Executor::multiply(const Form& form, Operands operands, const DenseLayout& dense) {
  const Recipe recipe = store_.recipe(form);
  if (!lay_out(operands, recipe, dense)) return;
  run(recipe, plan_product(recipe, operands), operands);
  trim();
}

Number Executor::multiply_dot(const Form& form, Operands operands, const Scalar* w) {
  const Recipe recipe = store_.recipe(form);
  if (!lay_out(operands, recipe, {})) return 0;
  if (w == nullptr) reject("the dot product's vector is null");
  Plan* const plan = plan_product(recipe, operands);
  const SparseMatrix* const sliced = plan != nullptr && plan->sliced ? &*plan->sliced : nullptr;
  if (sliced != nullptr && sliced->dot_parts() > 0) {
    const std::size_t count = 2 * std::size_t(sliced->dot_parts());
    if (dots_.size() < count) dots_ = {store_.device(), "sheaf::blas::dots", count, Memory::pinned};
    Product product = sliced_product(operands);
    product.dot_with = w;
    product.dots = dots_.data();
    sliced->multiply(product);
    store_.device().fence();
    Scalar sum = 0;
    for (std::size_t k = w == operands.y ? 1 : 0; k < count; k += 2) sum += dots_.data()[k];
    return sum;
  }
  run(recipe, plan, operands);
  trim();
  return store_.kernels().dot(recipe.rows, w, operands.y);
}

void Executor::solve(const Form& form, Operands operands, const DenseLayout& dense) {
  check_solvable(form);
  const Recipe recipe = store_.recipe(form);
  RowKernels& kernels = store_.kernels();
  if (!lay_out(operands, recipe, dense)) return;
  if (equals(operands.alpha, 0)) return kernels.combine(recipe.rows, operands);
  if (operands.x == operands.y && operands.x_steps != operands.y_steps)
    reject("a solve in place has one leading dimension");
  Plan& plan = prepare(recipe, true);
  if (const Index row = plan.singular_row; row >= 0) {
    trim();
    reject("the diagonal of row " + std::to_string(row) + " is missing, zero or not finite");
  }
  // SparseTriangle takes real columns without gaps, and no factor.
  const int parts = store_.parts();
  const bool is_turned = operands.x_steps.row != 1 || operands.y_steps.row != 1;
  Operands inner = operands;
  if (is_turned) {
    if (const std::size_t size = std::size_t(recipe.rows) * operands.columns * parts; workspace_.size() < size) {
      workspace_ = {};
      workspace_ = {store_.device(), "sheaf::blas::workspace", size};
    }
    inner.y = workspace_.data();
    inner.y_steps = {1, recipe.rows};
  }
  if (is_turned || parts == 2 || !equals(operands.alpha, 1)) {
    kernels.combine(recipe.rows, inner, plan.weights.data());
    inner.x = inner.y;
    inner.x_steps = inner.y_steps;
  }
  plan.triangle->solve(
      {inner.x, inner.y, false, inner.columns, parts * inner.x_steps.column, parts * inner.y_steps.column});
  if (is_turned)
    kernels.combine(recipe.rows, {1, inner.y, 0, operands.y, inner.columns, inner.y_steps, operands.y_steps});
  trim();
}

}  // namespace sheaf::blas

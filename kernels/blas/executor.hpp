// Products and solves with a Store: which inspections the hints repay, what is kept of them, and which kernel runs.
#pragma once

#include "kernels/blas/store.hpp"
#include "kernels/sparse/sparse_matrix.hpp"
#include "kernels/sparse/sparse_triangle.hpp"

namespace sheaf::blas {

/// Its calls are those of Matrix. The store must outlive it.
class Executor {
 public:
  explicit Executor(const Store& store) : store_(store), multiplier_(store.device()) {}

  void expect(Operation operation, const Form& form, Offset calls);
  void limit_memory(std::size_t bytes);
  void optimize();
  Method method(Operation operation, const Form& form);
  Bytes bytes() const;

  /// These set the operands' columns and steps themselves.
  void multiply(const Form& form, Operands operands, const DenseLayout& dense);
  Number multiply_dot(const Form& form, Operands operands, const Scalar* w);
  void solve(const Form& form, Operands operands, const DenseLayout& dense);

 private:
  struct Hint {
    Operation operation;
    Recipe recipe;
    Offset calls;
  };
  /// What is kept for the products of one form, or for its solves.
  struct Plan {
    Recipe recipe;
    bool solves = false;
    /// The store's, when the values were taken.
    Offset version = -1;
    std::optional<Rows> copy = {};
    Array<Index> long_rows = {};
    std::optional<SparseMatrix> sliced = {};
    std::optional<SparseTriangle> triangle = {};
    /// The inverse of a complex triangle's diagonal.
    Array<Scalar> weights = {};
    Index singular_row = -1;

    std::size_t bytes() const;
  };

  Plan* find(const Recipe& recipe, bool solves);
  /// Finds the plan or starts it, with a copy if its form needs one, and brings its values up to date.
  Plan& prepare(const Recipe& recipe, bool solves);
  void refresh_triangle(Plan& plan);
  void serve(const Hint& hint);
  /// Drops the latest plans, or their slices, until the rest fit.
  void trim();
  bool needs_copy(const Recipe& recipe) const;
  DeviceCsrView rows_of(const Plan& plan) const { return plan.copy ? plan.copy->view() : store_.view(); }

  /// The plan that a product uses, or null.
  Plan* plan_product(const Recipe& recipe, const Operands& operands);
  void run(const Recipe& recipe, Plan* plan, const Operands& operands);
  void run_stored(const Recipe& recipe, const Operands& operands);

  const Store& store_;
  std::vector<Hint> hints_;
  std::size_t limit_ = std::numeric_limits<std::size_t>::max();
  bool is_optimized_ = false;
  std::vector<Plan> plans_;
  std::optional<Array<Index>> long_rows_;
  DenseMultiplier multiplier_;
  Array<Scalar> workspace_;
  Array<Scalar> dots_;
};

}  // namespace sheaf::blas

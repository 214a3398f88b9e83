// The multigrid cycle on a hierarchy's levels. cycle_set_up.cpp gives it values, and cycle.cpp applies it.
//
// With a polynomial smoother each level works on |S| A S, where the diagonal matrix S makes its diagonal 1. That brings
// every entry within the range of single precision, and makes each step one product with no pass of its own. Only the
// first level's b and x are ever scaled, since the transfers have S in them.
//
// Where the hierarchy is large beside the matrix, the two take turns to hold the large levels: it releases each part
// that the cycle has copied, and the cycle drops those stages before new values are made.
#pragma once

#include <optional>

#include "kernels/dense/vector_kernels.hpp"
#include "solvers/amg/cycle_kernels.hpp"
#include "solvers/amg/dense_inverse.hpp"
#include "solvers/amg/scaled_matrix.hpp"
#include "solvers/amg/smoothers.hpp"

namespace sheaf::amg {

/// Of parts that may be absent.
std::size_t bytes_of(const auto&... parts) { return ((parts ? parts->device_bytes() : 0) + ...); }

/// Serves the patterns that the hierarchy has now, and must not outlive it. Everything but the const calls is
/// collective.
class Cycle {
 public:
  Cycle(Device& device, Communicator ranks, const AmgSettings& settings, Hierarchy& hierarchy,
        MakeCoarsestSolve make_coarsest, bool is_single);

  /// Comes before the hierarchy's refresh(). Only set_values() may follow.
  void make_room();
  /// Takes the values of a hierarchy that has released none. Returns false if single precision is not enough for them.
  bool set_values();
  void apply(const Scalar* b, Scalar* x, bool transposed);

  bool is_recordable() const { return is_recordable_; }
  AmgSummary summarise() const;
  std::size_t device_bytes() const;

 private:
  struct Stage {
    Index rows = 0;
    /// S, whose signs are those of the diagonal.
    Array<Scalar> scales;
    /// Each has an entry to spare, so none is null. The first level has no x.
    Array<Scalar> b;
    Array<Scalar> x;
    Array<Scalar> spare;
    /// For sweeps.
    Array<Scalar> correction;

    /// Of the level's matrix; or, where that is solved directly, of its inverse. The transpose is made on first use.
    std::optional<ScaledMatrix> matrix;
    std::optional<ScaledMatrix> transpose;
    std::optional<ScaledMatrix> prolongator;
    std::optional<ScaledMatrix> restrictor;
    /// One for each step of smoothing; none on a level that is solved.
    std::vector<Scalar> weights;
    std::unique_ptr<Sweeps> sweeps;

    std::size_t device_bytes() const;
  };

  int last() const { return static_cast<int>(stages_.size()) - 1; }
  bool is_solved(int level) const { return level == last() && coarsest_ != AmgCoarsest::smoothing; }
  bool is_scaled(int level) const {
    return is_polynomial(settings_.smoother) && (level < last() || coarsest_ != AmgCoarsest::callers);
  }
  bool takes_turns(int level) const;
  void release(int level, LevelPart part);
  /// What Stage::matrix is made from.
  DeviceRowBlockView operator_of(int level) const;
  void map(RowMap how, const Stage& stage, Scalar* result, const Scalar* x = nullptr, const Scalar* y = nullptr) const;
  /// The level's scales mapped into `room`, or null if it is not scaled.
  const Scalar* mapped_scales(int level, RowMap how, const Array<Scalar>& room) const;
  const Scalar* scales_of(int level) const { return is_scaled(level) ? stages_[level].scales.data() : nullptr; }
  DistributedOptions options(bool is_single) const;
  Scalar norm(const Stage& stage, const Scalar* x) const;

  void make_stage(int level);
  void find_scales(int level);
  void assign_transfers(int level);
  void assign_operator(int level, const DeviceRowBlockView& matrix, std::optional<ScaledMatrix>& into);
  void set_smoother(int level);
  Scalar damping_of_sweeps(Stage& stage);
  bool keeps_accuracy();
  void prepare_transpose();

  void multiply(ScaledMatrix& matrix, Product product);
  ScaledMatrix& matrix_of(Stage& stage) const { return is_transposed_ ? *stage.transpose : *stage.matrix; }
  /// x = the cycle from this level times b; and then times `scale`, if that is not null.
  void visit(int level, const Scalar* b, Scalar* x, const Scalar* scale = nullptr);
  void visit_with_polynomial(int level, const Scalar* b, Scalar* x, const Scalar* scale);
  void visit_with_sweeps(int level, const Scalar* b, Scalar* x);
  /// x = weight start + the coarse correction for `residual`.
  void correct(int level, const Scalar* residual, Scalar weight, const Scalar* start, Scalar* x);
  void visit_below(int level);

  Device& device_;
  Communicator ranks_;
  AmgSettings settings_;
  Hierarchy& hierarchy_;
  MakeCoarsestSolve make_coarsest_;
  bool is_single_;
  bool saves_memory_;
  AmgCoarsest coarsest_;
  std::unique_ptr<VectorKernels> vectors_;
  std::vector<Stage> stages_;
  DenseInverse inverse_;
  CoarsestSolve callers_;
  bool is_recordable_ = false;
  /// The first of a smoother's that has been confined.
  std::string failure_;

  /// Of the levels below the first, whose arrays are the same in every cycle.
  Recording recording_;
  /// Plain ones, since the last values.
  int applications_ = 0;
  bool has_transpose_ = false;
  bool is_transposed_ = false;
  /// Whether the last work queued was one of the cycle's kernels.
  bool is_chained_ = false;
};

}  // namespace sheaf::amg

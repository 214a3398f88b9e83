// One level's matrix, by rows and by nodes, with its candidates.
#pragma once

#include "kernels/backend/dispatch.hpp"
#include "solvers/amg/hierarchy.hpp"
#include "solvers/amg/strength.hpp"

namespace sheaf::amg {

/// What all levels share.
struct Context {
  std::shared_ptr<Device> device;
  Communicator ranks;
  HierarchySettings settings;
  /// For Spectrum::estimate_radius().
  std::shared_ptr<void> workspace = {};
  /// Whether the prolongators are.
  bool is_smoothed = true;
  /// On this rank, and on the first level.
  bool has_met_bad_row = false;
};

/// Calls function(stage), with the compilation of a stage's kernels that serves the device.
template <template <class> class Stage, class Function>
auto with_stage(const Context& context, Function function) {
  return on_backend(*context.device, [&]<class Tag>(Tag) { return function(Stage<Tag>{}); });
}

/// Everything but the const calls is collective. Ghosts are whole nodes, even if the matrix has only some of their
/// rows.
class LevelMatrix {
 public:
  /// Reads only the pattern. `number` counts levels from 0.
  LevelMatrix(Context& context, const DeviceRowBlockView& matrix, int block_size, int number);

  /// Takes values, checks them, and inverts the diagonal. level() then has Gershgorin's bound for a spectral radius.
  void set_values(const DeviceRowBlockView& matrix);
  void estimate_radius();
  /// Not collective. For values that are those last taken, but have moved or are null.
  void point_at(const DeviceRowBlockView& matrix);

  /// The first level's, which are checked.
  void load_candidates(const Candidates& given);
  /// Whether so many rows rule a constant out as the candidate that another is worth looking for.
  bool rejects_constants() const;
  /// For a plain level, whose radius has been estimated if it is to find a shape.
  void set_shape(bool finds_one);
  /// A coarse level's, row by row and without ghosts.
  void copy_candidates(CandidateRows owned);

  int number() const { return number_; }
  Level& level() { return level_; }
  const Level& level() const { return level_; }
  const SplitRows& rows() const { return rows_; }
  const Ghosts& nodes() const { return nodes_; }
  CandidateRows candidates() const { return {candidates_.data(), candidate_count_}; }
  /// Whether its nodes have one row, and its one candidate is shape(). The next level's is then a constant. The same on
  /// all ranks.
  bool is_plain() const { return is_plain_; }
  /// With ghosts. Null stands for ones.
  const Scalar* shape() const { return shape_.data(); }

  /// Queues the weights of StrengthGraph, from the first `traced` candidates. They last until forget_weights().
  SplitRows weights(int traced);
  /// The first level keeps those of blocks, whose pattern new values need.
  void forget_weights();
  /// Fetches a number for each node.
  DeviceHalo& node_halo();

  std::size_t device_bytes() const;

 private:
  void allocate_candidates(int count);
  void fetch_candidates();

  Context* context_;
  int number_;
  Offset first_row_;
  Level level_;
  SplitRows rows_;
  Ghosts nodes_;
  /// The remote part's columns, if the ghosts' nodes have more rows than the matrix names.
  Array<Index> remote_columns_;
  DeviceHalo row_halo_;
  std::optional<DeviceHalo> node_halo_;
  Array<Scalar> inverse_diagonal_;
  Index overdrawn_rows_ = 0;
  bool is_plain_ = true;
  bool has_shape_ = false;
  Array<Scalar> shape_;
  /// The weights that go with it: the owned part's, and then the remote part's.
  Array<Scalar> shaped_values_;
  int candidate_count_ = 1;
  Array<Scalar> candidates_;
  std::optional<DeviceRowBlock> condensed_;
};

}  // namespace sheaf::amg

// The levels of smoothed-aggregation multigrid (Vanek, Mandel and Brezina, 1996), made on the device.
#pragma once

#include "mpi/distributed_product.hpp"

namespace sheaf::amg {

inline constexpr int max_candidates = 12;

/// Vectors that the matrix nearly annihilates: this rank's rows of one, then of the next, in device memory.
struct Candidates {
  const Scalar* vectors = nullptr;
  /// The same on every rank. 0 stands for a constant in each component of a block; or, for a matrix of points that
  /// is nearly symmetric and whose row sums rule a constant out, for a vector that is found by smoothing.
  int count = 0;
};

/// The translations and rotations, as Candidates, of nodes with 1 to 3 coordinates each, given node by node in device
/// memory. There are rigid_body_mode_count() of them, for a block size of `dimension`.
Array<Scalar> rigid_body_modes(Device& device, const Scalar* coordinates, Index nodes, int dimension);
constexpr int rigid_body_mode_count(int dimension) { return dimension * (dimension + 1) / 2; }

/// The same on every rank.
struct HierarchySettings {
  /// A connection is strong if it is more than this share of the strongest in its row. From 0 to below 1. Stretched
  /// finite elements have weak ones of 0.25.
  Scalar strength_threshold = 0.3;
  /// Coarsening ends at a level with no more rows than this.
  Offset coarsest_rows = 400;
  int max_levels = 20;
  /// A coarse level lies on few enough ranks for each to have about this many rows. 0 chooses by the device.
  Offset rows_per_rank = 0;
  /// New values make a new hierarchy once this share of the rows have clearly other strong connections.
  Scalar stale_share = 0.01;
  bool gpu_aware_mpi = false;
};

/// Every level is split over all the ranks, in order, though some may have no rows.
struct Level {
  /// On the first level, the caller's arrays.
  DeviceRowBlockView matrix;
  /// From the next level to this one, and its transpose. Empty on the last level. A row that is isolated, or whose
  /// diagonal dominates by far, is empty in the prolongator; an isolated row of a larger node holds zeros.
  DeviceRowBlockView prolongator;
  DeviceRowBlockView restrictor;
  /// Rows of each node. The prolongator's blocks are as high as this level's and as wide as the next one's.
  int block_size = 1;
  /// For each row, on the device. Finite and not 0.
  const Scalar* inverse_diagonal = nullptr;
  /// An estimate, meant to be from above, of the spectral radius of the inverse diagonal times the matrix. The same on
  /// every rank, as the rest are. Not set on a last level that is small.
  Scalar spectral_radius = 0;
  Offset global_rows = 0;
  Offset global_entries = 0;
  int ranks_with_rows = 1;
};

inline bool is_large(const Level& level, const Level& first) { return 8 * level.global_entries > first.global_entries; }

enum class LevelPart { matrix, prolongator, restrictor };

/// Everything but the const calls is collective, and so are the errors. Results repeat to the bit.
class Hierarchy {
 public:
  Hierarchy(Device& device, Communicator ranks, HierarchySettings settings = {});
  Hierarchy(Hierarchy&&) noexcept;
  Hierarchy& operator=(Hierarchy&&) noexcept;
  ~Hierarchy();

  /// The matrix is square, and is used by levels() until the next build() or refresh(). The candidates are copied.
  /// Throws Error, naming the row, if a diagonal entry is 0 or missing or an entry is not finite; no levels are left.
  void build(const DeviceRowBlockView& matrix, int block_size = 1, const Candidates& candidates = {});
  /// For new values in the pattern that build() saw, which may have moved in memory. Returns true if it has kept the
  /// aggregates, so that only values have changed in levels(), and false if they were stale and it has built anew.
  bool refresh(const DeviceRowBlockView& matrix);

  /// Whether the last build() or refresh() threw because of a row that this rank has of the given matrix.
  bool has_met_bad_row() const;

  /// Frees a part's values, which leaves a transfer empty in levels(). The first and last matrices stay.
  void release(int level, LevelPart part);
  /// Brings back all that was released, to the bit, from the first level's matrix. refresh() does so too.
  void restore();
  /// The bytes that all ranks hold, over those of the matrix in compressed rows.
  Scalar relative_bytes();

  /// From the finest. Empty before build().
  std::span<const Level> levels() const;
  /// Whether the last level is small enough for a dense solve, and lies on rank 0 unless it is also the first. If not,
  /// coarsening has stopped since no rows are strongly connected, or at max_levels, and that level is to be smoothed.
  bool ends_small() const;
  /// What the candidates have become on the last level. A singular matrix's null space is in their span there, if it
  /// was in that of the given ones.
  Candidates coarsest_candidates() const;

  /// The entries, and the rows, of all levels over those of the first.
  Scalar operator_complexity() const;
  Scalar grid_complexity() const;
  /// On this rank, without the caller's matrix.
  std::size_t device_bytes() const;

 private:
  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace sheaf::amg

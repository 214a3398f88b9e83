// Algebraic multigrid by smoothed aggregation, set up and applied on the device: a preconditioner.
//
// The cycle is a fixed linear map. Unless a coarsest solve of the caller's prevents it, it is symmetric and definite
// if the matrix is. Vectors and sums are in double precision, whatever the matrices are stored in.
#pragma once

#include <memory>

#include "solvers/amg/hierarchy.hpp"
#include "solvers/block_rows.hpp"
#include "solvers/krylov/hooks.hpp"

namespace sheaf {

enum class AmgSmoother {
  /// Of the fourth kind, on the matrix scaled by its diagonal. Damped Jacobi where that is far from symmetric.
  chebyshev,
  l1_jacobi,
  /// SorSolver's symmetric sweep.
  sor,
  /// LineSolver's symmetric sweep, along the lines that it finds on each level. It sets up on the host.
  lines,
  /// IluSolver's ILU(0) in multicolour order, damped if it needs to be.
  ilu,
};

enum class AmgCycle { v, w };

/// What the cycle's matrices are stored in.
enum class AmgPrecision {
  /// Single, unless their range or their condition is too much for it, or the cycle is W, or has a smoother other than
  /// the first two or the caller's coarsest solve.
  automatic,
  full,
};

/// The same on every rank.
struct AmgSettings {
  /// For the direct solve, `coarsest_rows` counts as at most 1,024.
  amg::HierarchySettings hierarchy = {.coarsest_rows = 150};
  AmgSmoother smoother = AmgSmoother::chebyshev;
  /// Before the coarse correction and again after it: Chebyshev's degree, or the others' sweeps. At most 8. 0 chooses.
  int smoothing_steps = 0;
  AmgCycle cycle = AmgCycle::v;
  AmgPrecision precision = AmgPrecision::automatic;
  /// Keeps the cycle complex-linear, in double precision, for a matrix as in real_form.hpp. Blocks must then hold whole
  /// complex rows, and each near-null vector v be followed by i v.
  bool is_real_form = false;
  /// A bad row or a smoother's singular pivot is then not an error, but AmgSummary::failure. The cycle gives NaN in the
  /// members to blame, and serves the rest. A bad row is still an error if every member has one.
  bool confines_failures = false;
};

/// The caller's solve on the last level. Both maps are collective, and take device arrays.
struct CoarsestSolve {
  ExternalPreconditioner plain;
  /// May be empty if the cycle's transpose is not wanted.
  LinearMap transposed = {};
};

/// Called on all ranks for each new matrix or new values. Some ranks may have no rows. The arrays last until the next.
using MakeCoarsestSolve = std::function<CoarsestSolve(const DeviceRowBlockView& matrix, int block_size)>;

enum class AmgCoarsest { direct, smoothing, callers };

/// Counts are summed over ranks.
struct AmgLevelSummary {
  Offset rows = 0;
  Offset entries = 0;
  int block_size = 1;
  int ranks = 1;
  /// 0 on a last level that is solved.
  int smoothing_steps = 0;
  /// Of the cycle's matrices, smoother and vectors.
  Offset bytes = 0;
};

/// The same on all ranks.
struct AmgSummary {
  /// From the finest.
  std::vector<AmgLevelSummary> levels;
  Scalar operator_complexity = 1;
  Scalar grid_complexity = 1;
  bool is_single_precision = false;
  AmgCoarsest coarsest = AmgCoarsest::direct;
  /// The dimension of the null space that the direct solve found.
  Index coarsest_nullity = 0;
  /// Everything that the solver holds, summed over ranks.
  Offset bytes = 0;
  /// The first that AmgSettings::confines_failures has let pass, or empty.
  std::string failure = {};
};

/// Lines of text, each with its newline.
std::string describe(const AmgSummary& summary);

/// Everything but the const calls is collective, and so are the errors.
class AmgSolver {
 public:
  AmgSolver(Device& device, Communicator ranks, AmgSettings settings = {});
  ~AmgSolver();

  /// These four count from the next set_matrix(), which then coarsens anew. The first takes this rank's rows of one
  /// vector, then of the next, in host memory; a count of 0 restores the default, a constant in each component.
  void set_near_null_space(std::span<const Scalar> vectors, int count);
  /// The same for vectors that are on the device.
  void adopt_near_null_space(Array<Scalar> vectors, int count);
  /// In their place, the rigid-body modes of these nodes, given one after another. They are ignored for a matrix whose
  /// block size is not `dimension`.
  void set_coordinates(std::span<const Scalar> coordinates, int dimension);
  /// An empty function restores the direct solve.
  void set_coarsest_solve(MakeCoarsestSolve make);

  /// With a pattern that is unchanged, this is one upload and new arithmetic on the same aggregates, unless those have
  /// gone stale. Throws Error, naming the row, for a diagonal entry that is 0 or an entry that is not finite.
  ///
  /// A device that shares the host's memory may borrow the arrays. Only matrix(), and the first transposed apply(),
  /// read them after this has returned.
  const AmgSummary& set_matrix(const BlockRows& matrix);
  /// The same for a caller who knows that the pattern is that of the last such matrix, which saves comparing them.
  const AmgSummary& set_values(const BlockRows& matrix);
  /// It always coarsens anew, and borrows the arrays as above.
  const AmgSummary& set_matrix(const DeviceRowBlockView& matrix, int block_size = 1);
  /// For a matrix with the pattern of the one above.
  const AmgSummary& set_values(const DeviceRowBlockView& matrix);

  /// Queues one cycle from x = 0, or its transpose, for distinct device arrays. The first transposed one after new
  /// values allocates.
  void apply(const Scalar* b, Scalar* x, bool transposed = false);
  /// Whether Device::replay() may hold apply(), not transposed. The same on all ranks. A recording lasts until the next
  /// matrix or values.
  bool is_recordable() const;
  /// apply(), for a Krylov solver, until the next matrix or values.
  ExternalPreconditioner as_preconditioner();

  const AmgSettings& settings() const;
  /// These two are of the last matrix, and throw Error if there is none.
  const AmgSummary& summary() const;
  /// As it lies on the device, with tiles expanded, for KrylovSolver::set_device_matrix().
  DeviceRowBlockView matrix() const;
  /// How many times the pattern has been new, and how many times it has coarsened.
  int patterns() const;
  int analyses() const;
  std::size_t device_bytes() const;

 private:
  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace sheaf

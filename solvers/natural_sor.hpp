// SOR in the matrix's own order, over single rows or small blocks of them. Each rank relaxes its own rows.
//
// Write a rank's square part as L + D + U, and let W = omega (D + shift)^-1. From a zero guess, a forward sweep is
// (I + W L)^-1 W, a backward one is (I + W U)^-1 W, and a symmetric one is (I + W U)^-1 (I + W L)^-1 (2 - omega) W.
// From any other guess, a sweep applies the same to the residual. So only the two unit triangles are stored.
#pragma once

#include <optional>

#include "kernels/sparse/sparse_triangle.hpp"
#include "mpi/distributed_matrix.hpp"
#include "solvers/natural_sor_kernels.hpp"

namespace sheaf {

struct NaturalSorSettings {
  Scalar omega = 1;
  /// The sweeps are those of A + shift I.
  Scalar shift = 0;
  /// A block of one row that is smaller than this counts as singular, as zero always does.
  Scalar least_pivot = 0;
};

class NaturalSor {
 public:
  /// What is made only for the calls that need it.
  struct Parts {
    bool forward = false;
    bool backward = false;
    bool upper_product = false;
  };

  struct Sweeps {
    bool forward = true;
    bool backward = true;
    /// x is then not read.
    bool from_zero = false;
    /// Ghosts are exchanged before each of `count` rounds of `local_count` sweeps.
    int count = 1;
    int local_count = 1;

    bool needs_products() const { return !from_zero || count > 1 || local_count > 1; }
  };

  explicit NaturalSor(Device& device);

  /// Takes the pattern of a rank's square part, and drops all that was made before. `block_starts`, in host memory,
  /// rises from 0 to the row count by at most max_sor_block, or is empty for single rows. The rows of a block must have
  /// the same columns. Throws Error otherwise.
  void set_pattern(const DeviceCsrView& pattern, std::span<const Index> block_starts = {});
  /// Takes values for that pattern, and waits. A singular block makes results infinite or NaN.
  SorFaults set_values(const DeviceCsrView& matrix, const NaturalSorSettings& settings);
  /// Given the matrix of set_values() again, brings these parts up to date. A triangle is inspected once for a pattern.
  void prepare(const DeviceCsrView& matrix, Parts parts);
  bool has(Parts parts) const;
  /// After this no sweep allocates.
  void reserve_work();

  // These queue their work, and allocate up to four vectors the first time. b and x are different device arrays.
  // `whole` holds the matrix of all ranks; calls that exchange ghosts through it are collective.

  /// `whole` may be null unless the sweeps need products.
  void relax(DistributedMatrix* whole, const Sweeps& sweeps, const Scalar* b, Scalar* x);
  /// Eisenstat's product, x = y + F (b - (2 / omega - 1) D y + R y), where y = B b. F and B are `local_count` forward
  /// and backward sweeps from zero, and R is the off-rank part. `whole` may be null for one sweep on one rank.
  void apply_eisenstat(DistributedMatrix* whole, int local_count, const Scalar* b, Scalar* x);
  /// x = (U + (D + shift) / omega) b, for any shift.
  void multiply_upper(Scalar shift, const Scalar* b, Scalar* x);
  /// x = D b
  void multiply_diagonal(const Scalar* b, Scalar* x);

  std::size_t device_bytes() const;

 private:
  struct Triangle {
    std::optional<SparseTriangle> plan;
    bool is_current = false;
  };
  enum Work { product, correction, right_side, second_half, work_count };

  Scalar* work(Work which);
  void apply(const BlockProduct& operands);
  /// x = one sweep from zero on the vector that `input` describes.
  void sweep_from_zero(const Sweeps& sweeps, const VectorSum& input, Scalar* x);
  /// A sweep from x, given its product in work(product).
  void correct(const Sweeps& sweeps, const Scalar* b, Scalar* x);
  /// Sweeps from x on this rank alone. `off_rank`, if not null, is the rest of the product.
  void correct_locally(DistributedMatrix* whole, const Sweeps& sweeps, int count, const Scalar* off_rank,
                       const Scalar* b, Scalar* x);

  std::shared_ptr<Device> device_;
  std::unique_ptr<VectorKernels> vectors_;
  NaturalSorSettings settings_;
  Array<RowRange> ranges_;
  SorBlocks blocks_;
  Array<Scalar> diagonal_;
  Array<Scalar> weights_;
  Triangle lower_;
  Triangle upper_;
  std::optional<DeviceCsr> plain_upper_;
  std::array<Array<Scalar>, work_count> work_;
};

}  // namespace sheaf

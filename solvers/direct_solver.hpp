// Factors each member of a matrix, as a dense, band or sparse matrix, and solves with the factors.
#pragma once

#include <optional>

#include "kernels/backend/array.hpp"
#include "kernels/dense/vector_kernels.hpp"
#include "kernels/sparse/batch_group.hpp"
#include "solvers/direct/settings.hpp"

namespace sheaf {

class MemberFactors;
class MemberSource;
struct MemberValues;
class SplitMembers;

/// Construction, factor() and solve() are collective, and so are the errors of factor().
class DirectSolver {
 public:
  DirectSolver(Device& device, Communicator ranks, DirectSettings settings = {}, bool gpu_aware_mpi = false);
  ~DirectSolver();

  /// The members are the connected components of a square matrix. The analysis is kept while the pattern is. A member
  /// that fails is reported, not thrown.
  const DirectSummary& factor(const RowBlockView& block);
  /// The members are consecutive diagonal blocks of these sizes, and entries outside them are ignored.
  const DirectSummary& factor(const RowBlockView& block, std::span<const Index> block_sizes);
  /// The values never reach the host.
  const DirectSummary& factor(const BatchValues& batch);

  /// Queues x = A^-1 b, or the solve with the transpose, for distinct device arrays. Several right-hand sides are
  /// columns, the given distances apart. A failed member's rows of x become NaN.
  void solve(const Scalar* b, Scalar* x, bool transposed = false, int columns = 1, Offset b_leading = 0,
             Offset x_leading = 0);
  /// Whether Device::replay() may hold this rank's solve(): its factors have one shape, and no member spans ranks.
  bool is_recordable() const;

  /// For the sparse members of later factorisations, in place of Sheaf's own; those across ranks keep Sheaf's. Given
  /// one list, the other is the same for permutations and all ones for scalings. factor() checks them.
  void set_permutations(Permutations permutations);
  void set_scalings(Scalings scalings);
  /// Those of the last factorisation; the identity for other members than sparse ones on this rank alone.
  Permutations permutations() const;
  Scalings scalings() const;

  /// The members whose first row is on this rank, in row order.
  std::vector<DirectReport> reports() const;
  const DirectSummary& summary() const { return summary_; }
  const DirectSettings& settings() const { return settings_; }
  /// How many times a pattern has been analysed.
  int analyses() const { return analyses_; }
  /// On this rank's device: the factors with their pivots and scalings, and everything.
  std::size_t factor_bytes() const;
  std::size_t device_bytes() const;

 private:
  const DirectSummary& factor_rows(const RowBlockView& block, const std::span<const Index>* block_sizes);
  void forget();
  void start_factors();
  const DirectSummary& factor_own(const MemberValues& values);
  void summarise();

  std::shared_ptr<Device> device_;
  Communicator ranks_;
  DirectSettings settings_;
  bool gpu_aware_mpi_;
  Permutations permutations_;
  Scalings scalings_;

  /// What the analysis was made for: one of these.
  std::optional<std::uint64_t> fingerprint_;
  std::shared_ptr<const std::vector<BatchGroup>> batch_groups_;
  int analyses_ = 0;
  bool ready_ = false;
  std::unique_ptr<MemberSource> source_;
  std::unique_ptr<MemberFactors> own_;
  std::unique_ptr<SplitMembers> split_;
  DirectSummary summary_;

  std::unique_ptr<VectorKernels> vectors_;
  /// If members are interleaved: the rows member by member, and b and x in that order.
  Array<Index> row_order_;
  Array<Scalar> reordered_;
  Array<Index> failed_rows_;
  Array<Scalar> not_numbers_;
};

}  // namespace sheaf

// The sum of two sparse matrices on a device, in stages.
#pragma once

#include "kernels/sparse/device_csr.hpp"

namespace sheaf {

/// alpha A + beta B. The result's rows are sorted and hold every entry of either, whatever the values and factors. Each
/// stage takes the patterns that count() saw; they may move in memory. Work is split by entries, not by rows.
class SparseSum {
 public:
  explicit SparseSum(Device& device) : device_(device.shared_from_this()) {}

  /// Starts a sum, and returns how many entries it has. Throws Error if the shapes differ or Index cannot count them.
  /// It searches A for each entry of B, so B should be the smaller.
  Index count(const DeviceCsrView& a, const DeviceCsrView& b);
  /// Makes the pattern.
  const DeviceCsrView& structure(const DeviceCsrView& a, const DeviceCsrView& b);
  /// After structure(), queues the values into the result's own array. Only the first time allocates; none waits.
  const DeviceCsrView& values(Scalar alpha, const DeviceCsrView& a, Scalar beta, const DeviceCsrView& b);
  /// The same, into the caller's device array; this needs only count(). The array may be the values of A or B, if that
  /// has as many entries as the sum.
  void values(Scalar alpha, const DeviceCsrView& a, Scalar beta, const DeviceCsrView& b, Scalar* into);
  /// All three stages, or two if either matrix is only a pattern.
  const DeviceCsrView& add(Scalar alpha, const DeviceCsrView& a, Scalar beta, const DeviceCsrView& b);

  /// After structure(). Its values are null until they are first put in its own array.
  const DeviceCsrView& result() const { return result_; }
  /// Hands over the result. The plan stays, for values() into the caller's array.
  DeviceCsr release() { return std::exchange(result_, {}); }

  /// What is kept for values(), beside the result: half a byte for each entry, and the row starts until structure().
  std::size_t plan_bytes() const { return plan_.groups.bytes() + plan_.row_starts.bytes(); }
  std::size_t device_bytes() const { return plan_bytes() + result_.device_bytes(); }

  /// Which of some consecutive entries of the sum each matrix has, and its first entry among them.
  struct alignas(16) Group {
    static constexpr int size = 32;
    std::uint32_t in_a;
    std::uint32_t in_b;
    Index first_of_a;
    Index first_of_b;
  };
  struct Plan {
    /// -1 before count().
    Index entries = -1;
    Index entries_of_a = 0;
    Index entries_of_b = 0;
    Array<Group> groups;
    Array<Index> row_starts;
  };

 private:
  void check(const DeviceCsrView& a, const DeviceCsrView& b) const;

  std::shared_ptr<Device> device_;
  Plan plan_;
  DeviceCsr result_;
};

/// All stages, keeping no plan.
DeviceCsr add(Device& device, Scalar alpha, const DeviceCsrView& a, Scalar beta, const DeviceCsrView& b);

}  // namespace sheaf

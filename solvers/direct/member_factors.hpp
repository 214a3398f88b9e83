// The factors of members that lie on one rank, and the jobs that make and use them.
#pragma once

#include "solvers/direct/member_source.hpp"

namespace sheaf {

class MemberFactors {
 public:
  /// `source` must outlive it, and `groups` be some of its members.
  MemberFactors(Device& device, const DirectSettings& settings, const MemberSource& source,
                std::vector<MemberGroup> groups, bool may_be_sparse = true);
  ~MemberFactors();

  /// Row scales and then column scales, in the source's order of rows.
  void set_scales(const std::vector<Scalar>& scales);
  /// Overwrites those of sparse members.
  void get_scales(std::vector<Scalar>& scales) const;
  void get_permutations(Permutations& permutations) const;

  /// Waits for the device.
  void factor(const MemberValues& values);
  /// Vectors are in the source's order of rows.
  void solve(const dense::MatrixView<const Scalar>& b, const dense::MatrixView<Scalar>& x, bool transposed) const;
  /// Whether solve() only launches kernels. Several jobs may share a launch, whose list it must then upload.
  bool is_recordable() const { return buckets_.size() <= 1 && (!redo_ || redo_->is_recordable()); }

  /// Adds to the counts by storage and of members redone.
  void count(DirectSummary& summary) const;
  /// Members with the step that failed, in no order.
  const std::vector<std::pair<Index, Index>>& failures() const { return failures_; }
  /// Sets `storage` and `redone` in a list that has all the source's members.
  void describe(std::vector<DirectReport>& reports) const;
  std::size_t factor_bytes() const;
  std::size_t device_bytes() const;

 private:
  /// Where some members start in an array: evenly spaced, or else as offsets_ lists from `listed_from`.
  struct Spacing {
    Offset first = 0;
    Offset stride = 0;
    Offset listed_from = -1;
  };

  /// A group, in the slots from `first_slot`.
  struct Part {
    MemberGroup group;
    Form form;
    Offset first_slot = 0;
    Spacing values = {};
  };

  /// Consecutive parts whose factors have one shape, so that one job serves them all.
  struct Bucket {
    std::size_t first_part;
    std::size_t end_part;
    Offset first_slot;
    Offset count = 0;
    bool compact = false;
    /// Into scalars_, scalars_ and pivots_. The extras are the scales of sparse factors, or the taus of QR.
    Offset factors = 0;
    Offset extras = 0;
    Offset pivots = 0;
    Spacing rows = {};
  };

  struct Stored {
    dense::Batch<Scalar> factors;
    dense::Batch<Scalar> extras;
    dense::Batch<Index> pivots;
  };
  struct Chunk;
  struct SolveJobs;

  void lay_out();
  const Form& form_of(const Bucket& bucket) const { return parts_[bucket.first_part].form; }
  int extra_columns(const Form& form) const;
  bool has_pivots(const Form& form) const;
  /// Whether one job does all, so that nothing is gained by chunks.
  bool takes_one_pass(const Bucket& bucket) const;
  bool checks_growth() const { return !settings_.pivot && settings_.factorization == Factorization::lu; }
  Stored stored(const Bucket& bucket, Offset first, Offset count) const;
  template <class T>
  dense::Batch<T> spaced(const Spacing& spacing, dense::MatrixView<T> all, int rows, Offset count) const;
  void add_jobs(Chunk& chunk, const Bucket& bucket, Offset first, Offset count, const MemberValues& values) const;
  void run(Chunk& chunk, const MemberValues& values);
  void find_failures(const MemberValues& values);

  Device& device_;
  DirectSettings settings_;
  const MemberSource& source_;
  std::unique_ptr<SolveJobs> solve_jobs_;
  std::vector<Part> parts_;
  std::vector<Bucket> buckets_;
  Array<Index> tables_;
  Array<Offset> offsets_;
  Array<Scalar> scalars_;
  Array<Index> pivots_;
  /// For each slot; and then again for each, if checks_growth().
  Array<Index> status_;
  Array<Scalar> given_scales_;
  /// For values on their way from the host.
  Array<Scalar> arrivals_;
  std::function<bool(const Index*, Offset)> any_nonzero_;

  std::vector<std::pair<Index, Index>> failures_;
  /// The unstable sparse members, with pivoting.
  std::unique_ptr<MemberFactors> redo_;
  std::vector<Index> redone_;
};

/// Makes a test of whether any of some numbers on the device is not 0, which waits for the device.
std::function<bool(const Index*, Offset)> make_any_nonzero(Cpu, Device& device);
std::function<bool(const Index*, Offset)> make_any_nonzero(Gpu, Device& device);

}  // namespace sheaf

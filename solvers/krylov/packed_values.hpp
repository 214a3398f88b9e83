// The batch solver's copy of its members' values and preconditioner weights, in the order in which it reads them.
#pragma once

#include "solvers/krylov/packing_kernels.hpp"
#include "solvers/member_patterns.hpp"

namespace sheaf {

/// How some members of one pattern are stored: in packs of `lanes`, interleaved. A member has `stored` values, of which
/// those that no entry takes are zeros, and then a weight for each row. Lanes past the last member hold zeros.
struct Placement {
  const PatternGroup* group;
  /// Within the group's members.
  Index first;
  Index count;
  /// For each entry of the pattern.
  std::vector<Index> places;
  Index stored;
  /// A power of two.
  int lanes = 1;
  /// Each pack takes a multiple of this many scalars.
  int alignment = 1;

  Offset pack_size() const { return round_up<Offset>((Offset{stored} + group->pattern.rows()) * lanes, alignment); }
};

class PackedValues {
 public:
  /// `members`, and the groups of the placements, must outlive it.
  PackedValues(Device& device, const Members& members) : device_(device), members_(members) {}

  /// Its first pack will start at size() as it was. Call allocate() after the last.
  void add(Placement placement);
  void allocate();

  /// For groups found in a matrix: packs it on the host.
  void assign(const CsrView& matrix, bool jacobi);
  /// For groups of a batch: queues one kernel that packs its values, which are in device memory.
  void assign(const Scalar* batch_values, bool jacobi);

  Scalar* data() const { return values_.data(); }
  Offset size() const { return size_; }
  std::size_t device_bytes() const;

  struct Placed : Placement {
    Offset first_value;
    Offset first_pack;
  };
  /// Only for groups found in a matrix.
  const std::vector<Placed>& placed() const { return placed_; }

 private:
  void plan_gather();

  Device& device_;
  const Members& members_;
  Offset size_ = 0;
  Array<Scalar> values_;

  /// For packing on the host.
  std::vector<Placed> placed_;
  std::vector<Index> placement_of_pack_;

  /// For packing on the device.
  RangeTable items_;
  Array<GatherRun> runs_;
  Array<Index> sources_;
  Array<Offset> first_values_;
};

}  // namespace sheaf

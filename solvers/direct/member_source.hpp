// The members that lie on one rank alone, sorted by pattern, and where each one's rows and values are.
#pragma once

#include <functional>

#include "kernels/sparse/batch_group.hpp"
#include "solvers/direct/form.hpp"

namespace sheaf {

/// The values of one factorisation.
struct MemberValues {
  /// If set, each member's values are together in device memory, at MemberSource::value_start() from here.
  const Scalar* on_device = nullptr;
  /// Otherwise this writes them to host memory. It is called from several threads.
  std::function<void(Index member, Scalar* to)> read = {};
};

class MemberSource {
 public:
  /// Entries that lie outside the members are left out.
  MemberSource(Members members, const CsrView& matrix, bool has_outside_entries);
  MemberSource(const std::vector<BatchGroup>& groups, Offset first_row);

  /// Splits groups by the caller's pivot order. Throws Error unless it permutes each member.
  void set_order(const Permutations& permutations, bool symmetric);

  const Members& members() const { return members_; }
  const std::vector<MemberGroup>& groups() const { return groups_; }
  /// Whether vectors can be used as they are. If not, row_start() refers to the order of members().rows.
  bool is_in_order() const { return in_order_; }
  Offset row_start(Index member) const {
    return in_order_ ? members_.rows_of(member).front() : members_.starts[member];
  }
  Offset value_start(Index member) const { return value_starts_[member]; }

  /// `matrix` must have the pattern given at construction, and outlive the result.
  MemberValues values_of(const Device& device, const CsrView& matrix) const;

 private:
  Members members_;
  std::vector<MemberGroup> groups_;
  bool in_order_ = true;
  std::vector<Offset> value_starts_;
  /// If any entries are left out, those that are not; value_starts_ then refers to this list.
  std::optional<std::vector<Index>> kept_;
};

}  // namespace sheaf

// Brings chosen members of a Krylov solver's matrix back to the host, from wherever their values are kept.
#pragma once

#include "solvers/krylov/packed_values.hpp"

namespace sheaf {

/// Some members as a matrix of their own, in which no row repeats a column.
struct MemberBlock {
  /// Their numbers in the whole matrix, in the order of this one's rows.
  std::vector<Index> members;
  RowBlock block;
};

/// Serves one pattern.
class MemberRows {
 public:
  /// `members` must outlive it. Only those with at most `max_rows` rows can be read.
  MemberRows(Device& device, const Members& members, Index max_rows)
      : device_(device), members_(members), max_rows_(max_rows) {}

  /// Copies the rows of the `wide` members, which ascend. The others are read from `packed`.
  void set_values(const RowBlockView& block, std::span<const Index> wide, const PackedValues* packed);
  /// Copies nothing.
  void set_values(const BatchValues& batch, bool transposed);

  Index max_rows() const { return max_rows_; }
  /// `chosen` ascend and lie on this rank alone.
  MemberBlock read(std::span<const Index> chosen) const;
  /// `chosen` ascend and span ranks. Collective.
  MemberBlock read_spanning(const Communicator& ranks, std::span<const Index> chosen) const;

 private:
  void keep_pattern(const RowBlockView& block, std::span<const Index> wide);
  /// Each appends those of `chosen` that it has.
  void read_packed(std::span<const Index> chosen, MemberBlock& to) const;
  void read_kept(std::span<const Index> chosen, MemberBlock& to) const;
  void read_declared(std::span<const Index> chosen, MemberBlock& to) const;

  Device& device_;
  const Members& members_;
  Index max_rows_;

  const PackedValues* packed_ = nullptr;
  bool has_pattern_ = false;
  std::vector<Index> kept_members_;
  /// The first and end row of each run of their rows.
  std::vector<std::pair<Index, Index>> kept_runs_;
  /// If any member is kept: the matrix with all other rows empty.
  RowBlock kept_;

  BatchValues batch_;
  bool transposed_ = false;
};

}  // namespace sheaf

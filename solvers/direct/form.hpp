// Chooses how the members of one pattern are factored, and writes the tables that their kernels need.
#pragma once

#include "solvers/direct/jobs.hpp"
#include "solvers/direct/settings.hpp"

namespace sheaf {

struct ValuePattern {
  Index rows = 0;
  /// One for each value; empty if the values are dense and column-major.
  std::vector<Place> places = {};
  bool is_dense = false;
  /// The caller's, or empty.
  PivotOrder order = {};

  Index values() const { return is_dense ? rows * rows : static_cast<Index>(places.size()); }
};

/// Members of a rank that share a pattern.
struct MemberGroup {
  std::shared_ptr<const ValuePattern> pattern;
  std::vector<Index> members;
};

struct Form {
  Storage storage = Storage::dense;
  Index rows = 0;
  dense::Bands bands = {};
  /// The shape of one member's factors.
  Index factor_rows = 0;
  Index factor_columns = 0;
  /// Empty unless sparse.
  PivotOrder order = {};
  /// Where its tables start among all.
  std::array<std::size_t, 7> tables = {};
  bool has_places = false;

  Offset factor_size() const { return Offset{factor_rows} * factor_columns; }
  /// Given the address of all tables.
  dense::ExpandKernel expansion(const Index* all, const DirectSettings& settings) const;
  dense::SparseTables sparse_tables(const Index* all, const DirectSettings& settings) const;
};

/// Appends to `tables`. Throws Error, naming `first_row`, if the members are too large for every storage allowed.
Form choose_form(const Device& device, const DirectSettings& settings, bool may_be_sparse, const MemberGroup& group,
                 Offset first_row, std::vector<Index>& tables);

/// Throws Error if a member has more than `limit` rows.
void check_member_size(const Member& member, Index limit, const char* kind);

}  // namespace sheaf

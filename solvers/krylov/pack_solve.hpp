// Solves the systems in one SIMD pack, from the caller's vectors and back to them.
#pragma once

#include "solvers/krylov/pack_operators.hpp"

namespace sheaf::krylov {

/// Lanes beyond its systems hold a zero right-hand side, which is solved at once.
struct PackJob {
  const MemberPattern* pattern;
  FactorPlace place;
  const Scalar* values;
  /// Values up to here may be prefetched.
  const Scalar* values_end;
  const Scalar* factors;
  /// 1 or pack_lanes.
  int lanes;
  /// If every lane has a system of the same column and their rows follow one another, the first; otherwise -1.
  Index first_row;
  bool may_give_up;
  /// The systems: a member and a column for each.
  int count;
  const Index* members;
  std::array<int, pack_lanes> columns = {};
};

/// What all jobs of a solve have in common.
struct PackContext {
  const Scheme& scheme;
  const Members& members;
  FactorTables tables;
  const SolveTask& task;
};

/// One thread's memory, which grows as needed.
struct PackWork {
  std::vector<Pack> packs;
  std::vector<Scalar> scalars;
};

/// Returns a bit for each lane that it gave up, and whose x and result it has not touched.
template <class Method>
unsigned solve_pack(const Method& method, const PackContext& context, const PackJob& job, PackWork& work);

}  // namespace sheaf::krylov

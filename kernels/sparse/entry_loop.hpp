// Loops over a matrix's entries whose time does not depend on how its rows share them. For each back end.
#pragma once

#include "kernels/backend/atomics.hpp"
#include "kernels/sparse/device_csr.hpp"

namespace sheaf {

/// Calls body(row, begin, end), in order, for the entries of each row among those of the run. Runs have `Length`
/// entries, but for the last. Empty rows cost at most a search.
template <Index Length, class Body>
SHEAF_INLINE void walk_run(const DeviceCsrView& matrix, Offset run, const Body& body) {
  auto entry = static_cast<Index>(run * Length);
  const Index end = matrix.entries - entry < Length ? matrix.entries : entry + Length;
  const Index* const ends = matrix.row_starts + 1;
  for (Index row = 0; entry < end; ++row) {
    if (ends[row] <= entry) row += count_below(ends + row, matrix.rows - row, entry + 1);
    const Index stop = ends[row] < end ? ends[row] : end;
    body(row, entry, stop);
    entry = stop;
  }
}

#ifdef SHEAF_FOR_GPU
namespace gpu {
template <class Body>
struct WithRowOfEntry {
  const Index* row_starts;
  Index rows;
  Body body;
  SHEAF_TEAM_INLINE void operator()(Offset item) const {
    const auto entry = static_cast<Index>(item);
    body(count_below(row_starts + 1, rows - 1, entry + 1), entry);
  }
};

template <class Body>
void for_each_entry(Device& device, const char* label, const DeviceCsrView& matrix, Body body) {
  for_each(device, label, matrix.entries, WithRowOfEntry<Body>{matrix.row_starts, matrix.rows, body});
}
}  // namespace gpu
#else
namespace cpu {
/// Calls body(row, entry) for each entry. No call may depend on another. Reads only the matrix's row starts.
template <class Body>
void for_each_entry(Device& /*device*/, const char* label, const DeviceCsrView& matrix, Body body) {
  for_each_range(label, matrix.entries, loop_grain, [&](Offset begin, Offset end) {
    const Body local = body;
    const Index* const ends = matrix.row_starts + 1;
    auto entry = static_cast<Index>(begin);
    for (Index row = count_below(ends, matrix.rows - 1, entry + 1); entry < end; ++row) {
      for (const Offset stop = std::min<Offset>(ends[row], end); entry < stop; ++entry) local(row, entry);
    }
  });
}
}  // namespace cpu
#endif

}  // namespace sheaf

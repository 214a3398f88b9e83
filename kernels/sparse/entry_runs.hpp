// A matrix's entries in runs of equal length, for kernels that carry something from entry to entry. For each back end.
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

}  // namespace sheaf

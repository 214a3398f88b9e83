#include <numeric>

#include "kernels/backend/array_loops.hpp"
#include "kernels/sparse/entry_loop.hpp"
#include "kernels/sparse/transpose_plan.hpp"

namespace sheaf {

Array<Index> rows_of_entries(Backend /*tag*/, Device& device, const DeviceCsrView& matrix) {
  Array<Index> result(device, "sheaf::csr::rows", matrix.entries);
  Index* const rows = result.data();
  backend::for_each_entry(
      device, "sheaf::csr::name_rows", matrix, SHEAF_LAMBDA(Index row, Index k) { rows[k] = row; });
  return result;
}

#ifdef SHEAF_FOR_GPU
DeviceCsr transpose_pattern(Gpu tag, Device& device, const DeviceCsrView& matrix, Array<Index>& sources) {
  KeyGroups groups = group_by_key(tag, device, matrix.column_indices, matrix.entries, matrix.columns);
  sources = std::move(groups.items);
  const Array<Index> rows = rows_of_entries(tag, device, matrix);
  Array<Index> column_indices(device, "sheaf::csr::columns", matrix.entries);
  gpu::gather(device, "sheaf::csr::transpose", matrix.entries, column_indices.data(), rows.data(), sources.data());
  return {matrix.rows, std::move(groups.starts), std::move(column_indices)};
}

void gather_entries(Gpu /*tag*/, Device& device, const Array<Index>& sources, const Scalar* values, Scalar* into) {
  gpu::gather(device, "sheaf::csr::gather", Offset(sources.size()), into, values, sources.data());
}
#else
DeviceCsr transpose_pattern(Cpu /*tag*/, Device& device, const DeviceCsrView& matrix, Array<Index>& sources) {
  Array<Index> row_starts(device, "sheaf::csr::starts", std::size_t(matrix.columns) + 1);
  Array<Index> column_indices(device, "sheaf::csr::columns", matrix.entries);
  sources = {device, "sheaf::csr::sources", std::size_t(matrix.entries)};
  Index* const columns = column_indices.data();
  Index* const from = sources.data();
  // Each column's next place starts at its first, and ends at the next column's first.
  Index* const next = row_starts.data() + 1;
  std::fill_n(row_starts.data(), row_starts.size(), 0);
  for (const Index column : std::span(matrix.column_indices, matrix.entries)) ++next[column];
  std::exclusive_scan(next, next + matrix.columns, next, 0);
  for (Index row = 0, k = 0; row < matrix.rows; ++row) {
    for (const Index end = matrix.row_starts[row + 1]; k < end; ++k) {
      const Index place = next[matrix.column_indices[k]]++;
      // More rows are being filled than the processor follows.
      __builtin_prefetch(columns + place + 16, 1);
      __builtin_prefetch(from + place + 16, 1);
      columns[place] = row;
      from[place] = k;
    }
  }
  return {matrix.rows, std::move(row_starts), std::move(column_indices)};
}

void gather_entries(Cpu /*tag*/, Device& /*device*/, const Array<Index>& sources, const Scalar* values, Scalar* into) {
  constexpr Offset ahead = 128;
  for_each_range("sheaf::csr::gather", Offset(sources.size()), 1 << 14, [&](Offset k, Offset end) {
    const Index* const from = sources.data();
    for (; k + ahead < end; ++k) {
      __builtin_prefetch(values + from[k + ahead]);
      into[k] = values[from[k]];
    }
    for (; k < end; ++k) into[k] = values[from[k]];
  });
}
#endif

DeviceCsr transpose(Backend /*tag*/, Device& device, const DeviceCsrView& matrix) {
  TransposePlan plan(device, matrix);
  if (matrix.values != nullptr) plan.update(matrix.values);
  return plan.release();
}

bool is_tidy(Backend /*tag*/, Device& device, const DeviceCsrView& matrix) {
  const Array<Index> answer(device, "sheaf::csr::is_tidy", std::vector<Index>{1});
  Index* const flag = answer.data();
  const DeviceCsrView given = matrix;
  backend::for_each_task(
      device, "sheaf::csr::check", matrix.rows, SHEAF_LAMBDA(Offset row) {
        Index last = -1;
        bool ascends = true;
        for (Index k = given.row_starts[row]; k < given.row_starts[row + 1]; ++k) {
          ascends &= given.column_indices[k] > last;
          last = given.column_indices[k];
        }
        if (!ascends || last >= given.columns) publish(flag, 0);
      });
  return answer.to_host()[0] != 0;
}

}  // namespace sheaf

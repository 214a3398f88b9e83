#include "kernels/backend/atomics.hpp"
#include "kernels/sparse/device_csr.hpp"

namespace sheaf {

DeviceCsr transpose(Backend tag, Device& device, const DeviceCsrView& matrix) {
  KeyGroups groups = group_by_key(tag, device, matrix.column_indices, matrix.entries, matrix.columns);
  const Array<Index> row_of_entry(device, "sheaf::csr::rows", matrix.entries);
  Array<Scalar> values(device, "sheaf::csr::values", matrix.values != nullptr ? matrix.entries : 0);
  Index* const rows = row_of_entry.data();
  Index* const items = groups.items.data();
  Scalar* const moved = values.data();
  const DeviceCsrView given = matrix;
  backend::for_each_task(
      device, "sheaf::csr::name_rows", matrix.rows, SHEAF_LAMBDA(Offset row) {
        for (Index k = given.row_starts[row]; k < given.row_starts[row + 1]; ++k) rows[k] = static_cast<Index>(row);
      });
  backend::for_each_task(
      device, "sheaf::csr::transpose", matrix.entries, SHEAF_LAMBDA(Offset k) {
        if (moved != nullptr) moved[k] = given.values[items[k]];
        items[k] = rows[items[k]];
      });
  return {matrix.rows, std::move(groups.starts), std::move(groups.items), std::move(values)};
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

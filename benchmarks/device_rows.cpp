#include "benchmarks/device_rows.hpp"

#include "plugin/runtime.hpp"

namespace sheaf::bench {

using plugin::device;

DeviceRows::DeviceRows(const Rows& rows) {
  if (rank_count() > 1) split_ = split_rows(rows.local, rows.first_column, rows.own_columns);
  block_ = to_device(device(), rank_count() > 1 ? RowBlockView(split_) : RowBlockView{rows.local});
}

void DeviceRows::change_values() {
  const Scalar factor = scale_ == 1 ? 2 : 0.5;
  for (DeviceCsr* part : {&block_.owned, &block_.remote}) {
    const Term old{factor, part->view().values};
    plugin::vector_kernels().combine(part->view().entries, part->allocate_values(device()), {&old, 1});
  }
  scale_ *= factor;
}

}  // namespace sheaf::bench

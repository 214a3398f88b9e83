// Mat sheafbatch, as the plugin's other types see it.
#pragma once

#include <optional>

#include "kernels/sparse/batch_group.hpp"
#include "plugin/errors.hpp"

namespace sheaf::plugin {

void register_batch_type();

bool is_batch(Mat matrix);

/// This rank's members and their current device values, in their real form, or nothing if the matrix is not a
/// sheafbatch. The matrix's state moves when they change. Not collective; throws if it is not set up and assembled, or
/// its values are lent out.
std::optional<BatchValues> batch_values(Mat matrix);

/// As first_empty_row(), for a sheafbatch or its transpose. Only one number for each row reaches the host.
Offset first_empty_batch_row(Mat matrix, bool transposed, const Scalar* right_hand_side = nullptr);

/// Of a sheafbatch.
std::size_t batch_device_bytes(Mat matrix);

}  // namespace sheaf::plugin

// The compressed rows of any AIJ matrix on a device: read through a cache, and written straight into PETSc's arrays.
#pragma once

#include <optional>

#include "mpi/device_row_block.hpp"
#include "plugin/aij_access.hpp"

namespace sheaf::plugin {

/// This rank's rows of an assembled matrix, in their real form, valid until it changes. Only what has changed is
/// copied, and nothing if the device shares host memory. `where` is device() or a result of device_for(). Not
/// collective.
DeviceRowBlockView device_rows(Mat matrix, Device& where);
/// Whether device() has its own copy of the matrix's present pattern.
bool has_device_rows(Mat matrix);
std::size_t device_rows_bytes(Mat matrix);
void drop_device_rows(Mat matrix);

/// The entries of this rank's rows, as PETSc counts them.
Offset entries_of(Mat matrix);

/// Queues new values into device arrays for the owned and the remote part. Collective, and its errors are too.
using FillValues = std::function<void(Scalar* owned, Scalar* remote)>;

// These assemble the matrix, and leave its cache current. They are collective. In a complex PETSc the rows are no
// real form: each value becomes an entry without an imaginary part.
/// For a real PETSc. Keeps the pattern. The arrays start with the present values if device_rows() has just been called.
void set_values(Mat matrix, Device& where, const FillValues& fill);
/// For an AIJ matrix that has its sizes. Without `fill` the values are zeros. New entries may be inserted afterwards.
void set_rows(Mat matrix, Device& where, const DeviceRowBlockView& pattern, const FillValues& fill);

/// Keeps what those have just left current, though PETSc is about to raise the matrix's state once more.
void excuse_next_state(Mat matrix, Device& where);

/// Fills with the values of `rows`.
FillValues copy_of(Device& where, const DeviceRowBlockView& rows);

/// Assembles a matrix of any type to which no rank has added entries of another. Collective.
void assemble_in_place(Mat matrix);

/// Gives a matrix the sizes of two layouts, and any block sizes that they have.
void set_sizes(Mat matrix, PetscLayout rows, PetscLayout columns);

}  // namespace sheaf::plugin

// The plugin's PETSc types, as their files offer them to each other.
#pragma once

#include "mpi/distributed_matrix.hpp"
#include "plugin/errors.hpp"

namespace sheaf::plugin {

void register_vector_types();
void register_matrix_types();
void register_krylov_types();

/// Points a vector's arithmetic at the device.
void set_vector_arithmetic(_VecOps& operations);

/// Whether `vector`, which is being given a new type, had ghosts. If so, it is rebuilt as PETSc's own ghosted vector.
/// Collective.
bool keep_ghosts(Vec vector);

bool is_sheaf_matrix(Mat matrix);
/// The device copy of an aijsheaf matrix, brought up to date. Collective.
std::shared_ptr<DistributedMatrix> device_matrix(Mat matrix, bool transposed);

}  // namespace sheaf::plugin

// The plugin's PETSc types, as their files offer them to each other.
#pragma once

#include "mpi/distributed_matrix.hpp"
#include "plugin/errors.hpp"

namespace sheaf::plugin {

void register_vector_types();
void register_matrix_types();
void register_colouring_type();
void register_krylov_types();
void register_direct_types();
void register_line_type();
void register_sor_type();
void register_ilu_type();
void register_amg_type();

/// Points a vector's arithmetic at the device.
void set_vector_arithmetic(_VecOps& operations);

/// Whether `vector`, which is being given a new type, had a parallel one. That is possible on one rank too.
bool was_parallel(Vec vector);
/// Whether `vector`, which is being given a new type, had ghosts. If so, it is rebuilt as PETSc's own ghosted vector.
/// Collective.
bool keep_ghosts(Vec vector);

/// For an AIJ matrix that is becoming an aijsheaf, and for one that is ceasing to be.
void offer_matrix_products(Mat matrix);
void withdraw_matrix_products(Mat matrix);

bool is_sheaf_matrix(Mat matrix);
/// The device copy of an aijsheaf matrix, brought up to date. It multiplies as the real form does, whose transpose is
/// the Hermitian one. Collective.
std::shared_ptr<DistributedMatrix> device_matrix(Mat matrix, bool transposed);

}  // namespace sheaf::plugin

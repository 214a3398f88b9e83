// MatSOR() of an aijsheaf on the device.
#pragma once

#include "plugin/errors.hpp"

namespace sheaf::plugin {

/// MatSOR()'s arguments.
struct SorCall {
  Vec b;
  PetscReal omega;
  MatSORType flags;
  PetscReal shift;
  PetscInt its;
  PetscInt lits;
  Vec x;
};

/// Collective, and errors in the matrix are too. Returns false, on all ranks, if the parent's routine is to run.
bool sor_on_device(Mat matrix, const SorCall& call);

/// For MAT_USE_INODES, which PETSc's sweeps heed at once, but which it reports only after the next assembly.
void note_use_of_inodes(Mat matrix, bool used);

std::size_t sor_device_bytes(Mat matrix);
/// For a matrix that is ceasing to be an aijsheaf.
void drop_sor(Mat matrix);

}  // namespace sheaf::plugin

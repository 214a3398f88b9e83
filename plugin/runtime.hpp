// What the plugin keeps from one PetscInitialize() to its PetscFinalize(): the device, options and log events.
#pragma once

#include "kernels/dense/complex_vector_kernels.hpp"
#include "mpi/communicator.hpp"
#include "plugin/errors.hpp"

namespace sheaf::plugin {

/// Collective on PETSC_COMM_WORLD. Returns false if the runtime is already up. Opens no device.
bool start_runtime();

/// Opened on first use.
Device& device();
/// For one pass over this many entries of matrices, whose result the host needs: the CPU if they are too few for a GPU.
Device& device_for(Offset entries);
VectorKernels& vector_kernels();
ComplexVectorKernels& complex_kernels();
bool gpu_aware_mpi();

/// The library's copy of an object's communicator. Collective the first time for each.
const Communicator& ranks_of(PetscObject object);

enum class Event {
  vector_to_device,
  vector_to_host,
  matrix_to_device,
  matrix_to_host,
  multiply,
  dense_product,
  product_symbolic,
  product_numeric,
  solver_set_up,
  solve,
  preconditioner_set_up,
  preconditioner_apply
};

/// Logs its own lifetime.
class Logged {
 public:
  explicit Logged(Event event);
  Logged(const Logged&) = delete;
  Logged& operator=(const Logged&) = delete;
  ~Logged();

 private:
  PetscLogEvent event_;
};

}  // namespace sheaf::plugin

// A PETSc that was built with CUDA: its choice of GPU, and the device arrays of its own vectors and dense matrices.
#pragma once

#include <optional>

#include "plugin/errors.hpp"

namespace sheaf::plugin {

/// The GPU that PETSc uses, or will once it needs one, modulo their number. Never starts PETSc's device, since that
/// ends a program whose MPI is not GPU-aware.
std::optional<int> petsc_card();

/// Tells PETSc's GPU code to use a vector's host array, as its flags may still be those of an earlier type.
void mark_as_on_host(Vec vector);

/// Throws if PETSc's GPU code has taken a sheaf vector for one of its own, which only a debugging PETSc refuses.
void check_not_mistaken(Vec sheaf_vector);

/// Gives `vector` the type of `model` if that is one of PETSc's GPU types, whose code takes no other. It may be null.
void adopt_gpu_type(Vec vector, Vec model);

enum class Access { read, update, overwrite };

/// The device array of one of PETSc's GPU objects. Sheaf's kernels are ordered between PETSc's work before the loan and
/// its work after, and the host waits for neither.
class GpuLoan {
 public:
  /// Whether the object has an array that device() can use.
  static bool is_offered(Vec vector);
  static bool is_offered(Mat dense);

  GpuLoan(Vec vector, Access access) : vector_(vector), access_(access) { borrow(); }
  GpuLoan(Mat dense, Access access) : dense_(dense), access_(access) { borrow(); }
  GpuLoan(const GpuLoan&) = delete;
  GpuLoan& operator=(const GpuLoan&) = delete;
  ~GpuLoan();

  Scalar* data() const { return as_reals(array_); }
  /// Lets PETSc use the object, and see what kernels have written.
  void give_back();
  /// Takes the same array again, with any change that was made meanwhile.
  void renew();

 private:
  void borrow();

  Vec vector_ = nullptr;
  Mat dense_ = nullptr;
  Access access_;
  PetscScalar* array_ = nullptr;
  bool is_held_ = false;
};

}  // namespace sheaf::plugin

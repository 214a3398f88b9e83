#include "plugin/petsc_gpu.hpp"

#include <petscdevice.h>

#include "kernels/backend/shared_card.hpp"
#include "plugin/aij_access.hpp"
#include "plugin/handles.hpp"
#include "plugin/runtime.hpp"

// As petscdevice_cuda.h has it. That needs CUDA's headers, whose folder PETSc does not tell pkg-config.
PETSC_EXTERN struct CUstream_st* PetscDefaultCudaStream;

namespace sheaf::plugin {
namespace {

#ifdef PETSC_HAVE_CUDA
constexpr bool petsc_has_cuda = true;

/// The stream of PETSc's vector operations.
template <class Context = PetscDeviceContext>
void* petsc_stream() {
  Context context = nullptr;
  void* handle = &PetscDefaultCudaStream;
  if constexpr (requires { PetscDeviceContextGetStreamHandle(context, &handle); }) {
    check(PetscDeviceContextGetCurrentContext(&context));
    check(PetscDeviceContextGetStreamHandle(context, &handle));
  }
  return *static_cast<CUstream_st**>(handle);
}

std::optional<int> card_in_use() {
  if (!PetscDeviceInitialized(PETSC_DEVICE_CUDA)) return {};
  PetscDeviceContext context = nullptr;
  PetscDevice gpu = nullptr;
  PetscDeviceType type = PETSC_DEVICE_HOST;
  PetscInt card = 0;
  check(PetscDeviceContextGetCurrentContext(&context));
  check(PetscDeviceContextGetDevice(context, &gpu));
  check(PetscDeviceGetType(gpu, &type));
  if (type != PETSC_DEVICE_CUDA) return {};
  check(PetscDeviceGetDeviceId(gpu, &card));
  return int(card);
}

/// Then resets the mark, so that one mistake is one error.
bool was_mistaken(Vec vector) {
  if (vector->spptr == nullptr) return false;
  check(PetscFree(vector->spptr));
  mark_as_on_host(vector);
  return true;
}
#else
constexpr bool petsc_has_cuda = false;
void* petsc_stream() { return nullptr; }
std::optional<int> card_in_use() { return {}; }
bool was_mistaken(Vec /*vector*/) { return false; }
#endif

SharedCard* shared_card() { return dynamic_cast<SharedCard*>(&device()); }

bool shares_card() {
  const SharedCard* own = shared_card();
  const std::optional<int> petscs = own != nullptr ? card_in_use() : std::nullopt;
  if (!petscs) return false;
  if (*petscs == own->card()) return true;
  throw Error(Error::Cause::device, "PETSc uses GPU " + std::to_string(*petscs) + " and Sheaf uses GPU " +
                                        std::to_string(own->card()) + "; give both the same with -device_select");
}

PetscErrorCode get_array(Vec vector, Access access, PetscScalar** array) {
  if (access == Access::update) return VecGetArrayAndMemType(vector, array, nullptr);
  if (access == Access::overwrite) return VecGetArrayWriteAndMemType(vector, array, nullptr);
  return VecGetArrayReadAndMemType(vector, const_cast<const PetscScalar**>(array), nullptr);
}

PetscErrorCode restore_array(Vec vector, Access access, PetscScalar* array) {
  if (access == Access::update) return VecRestoreArrayAndMemType(vector, &array);
  if (access == Access::overwrite) return VecRestoreArrayWriteAndMemType(vector, &array);
  return VecRestoreArrayReadAndMemType(vector, const_cast<const PetscScalar**>(&array));
}

// Templates, since 3.18 lacks these calls. Its dense matrices are never offered.
template <class Dense>
PetscErrorCode get_array(Dense dense, Access access, PetscScalar** array) {
  if constexpr (requires { MatDenseGetArrayAndMemType(dense, array, nullptr); }) {
    if (access == Access::update) return MatDenseGetArrayAndMemType(dense, array, nullptr);
    if (access == Access::overwrite) return MatDenseGetArrayWriteAndMemType(dense, array, nullptr);
    return MatDenseGetArrayReadAndMemType(dense, const_cast<const PetscScalar**>(array), nullptr);
  }
  return PETSC_ERR_SUP;
}

template <class Dense>
PetscErrorCode restore_array(Dense dense, Access access, PetscScalar* array) {
  if constexpr (requires { MatDenseRestoreArrayAndMemType(dense, &array); }) {
    if (access == Access::update) return MatDenseRestoreArrayAndMemType(dense, &array);
    if (access == Access::overwrite) return MatDenseRestoreArrayWriteAndMemType(dense, &array);
    return MatDenseRestoreArrayReadAndMemType(dense, const_cast<const PetscScalar**>(&array));
  }
  return PETSC_ERR_SUP;
}

bool is_for_cuda(PetscObject object) {
  const std::string_view type = object->type_name != nullptr ? object->type_name : "";
  return type.ends_with("cuda") || type.ends_with("kokkos");
}

}  // namespace

std::optional<int> petsc_card() {
  if (!petsc_has_cuda) return {};
  if (const std::optional<int> card = card_in_use()) return card;
  PetscInt chosen = PETSC_DECIDE;
  for (const char* option : {"-device_select", "-device_select_cuda"}) {
    check(PetscOptionsGetInt(nullptr, nullptr, option, &chosen, nullptr));
  }
  int rank = 0;
  MPI_Comm_rank(PETSC_COMM_WORLD, &rank);
  return chosen >= 0 ? int(chosen) : rank;
}

void mark_as_on_host([[maybe_unused]] Vec vector) {
#ifdef PETSC_HAVE_CUDA
  vector->offloadmask = PETSC_OFFLOAD_CPU;
  vector->boundtocpu = PETSC_TRUE;
#endif
}

void check_not_mistaken(Vec sheaf_vector) {
  if (!was_mistaken(sheaf_vector)) return;
  reject(
      "a sheaf vector was given to PETSc's own GPU code, such as aijcusparse's, whose result is wrong; "
      "use cuda vectors there, which Sheaf also takes without copies");
}

void adopt_gpu_type(Vec vector, Vec model) {
  if (model != nullptr && model->ops->getarrayandmemtype != nullptr && vector->ops->getarrayandmemtype == nullptr) {
    check(VecSetType(vector, as_object(model)->type_name));
  }
}

// A vector that is bound to the CPU has no such operation.
bool GpuLoan::is_offered(Vec vector) {
  return petsc_has_cuda && vector->ops->getarrayandmemtype != nullptr && is_for_cuda(as_object(vector)) &&
         shares_card();
}

bool GpuLoan::is_offered(Mat dense) {
  if (!petsc_has_cuda || !is_for_cuda(as_object(dense))) return false;
  Mat owned = parts_of(dense).owned;
  PetscErrorCode (*get)() = nullptr;
  PetscBool is_bound = PETSC_FALSE;
  check(PetscObjectQueryFunction(as_object(owned), "MatDenseGetArrayAndMemType_C", &get));
  check(MatBoundToCPU(owned, &is_bound));
  return get != nullptr && !is_bound && shares_card();
}

void GpuLoan::borrow() {
  check(vector_ != nullptr ? get_array(vector_, access_, &array_) : get_array(dense_, access_, &array_));
  is_held_ = true;
  shared_card()->follow(petsc_stream());
}

void GpuLoan::give_back() {
  is_held_ = false;
  check(vector_ != nullptr ? restore_array(vector_, access_, array_) : restore_array(dense_, access_, array_));
  shared_card()->precede(petsc_stream());
}

void GpuLoan::renew() {
  if (is_held_) give_back();
  if (access_ == Access::overwrite) access_ = Access::update;
  borrow();
}

GpuLoan::~GpuLoan() {
  if (is_held_) static_cast<void>(guarded(__func__, [&] { give_back(); }));
}

}  // namespace sheaf::plugin

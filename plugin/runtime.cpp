#include "plugin/runtime.hpp"

#include <array>
#include <optional>

#include "kernels/backend/error.hpp"
#include "plugin/petsc_gpu.hpp"

namespace sheaf::plugin {
namespace {

constexpr std::array event_names{"SheafVecToDevice", "SheafVecToHost", "SheafMatToDevice", "SheafMatToHost",
                                 "SheafMatMult",     "SheafMatDense",  "SheafMatProdSym",  "SheafMatProdNum",
                                 "SheafKSPSetUp",    "SheafKSPSolve",  "SheafPCSetUp",     "SheafPCApply"};
constexpr const char* device_choices[] = {"auto", "cpu", "gpu"};

struct Runtime {
  DeviceRequest request;
  PetscBool gpu_aware_mpi = PETSC_FALSE;
  std::array<PetscLogEvent, event_names.size()> events{};
  std::shared_ptr<Device> device;
  std::shared_ptr<Device> cpu_beside_gpu;
  std::unique_ptr<VectorKernels> vector_kernels;
  std::unique_ptr<ComplexVectorKernels> complex_kernels;
};

// Never destroyed at exit: a program that skips PetscFinalize() may have lost its GPU context by then.
Runtime* running_runtime = nullptr;

Runtime& runtime() {
  if (running_runtime == nullptr) reject("Sheaf is not registered; call SheafRegister()");
  return *running_runtime;
}

constexpr const char* device_option = "-sheaf_device";
constexpr const char* gpu_aware_option = "-sheaf_gpu_aware_mpi";
constexpr const char* poison_option = "-sheaf_poison";
constexpr const char* tuning_option = "-sheaf_tuning";

/// Lists the options under -help, and rejects bad values at start-up. Collective on PETSC_COMM_WORLD.
PetscErrorCode list_runtime_options() {
  PetscInt kind = 0;
  PetscBool flag = PETSC_FALSE;
  char path[PETSC_MAX_PATH_LEN] = "";
  PetscFunctionBegin;
  PetscOptionsBegin(PETSC_COMM_WORLD, nullptr, "Sheaf options", nullptr);
  PetscCall(PetscOptionsEList(device_option, "Where Sheaf computes; auto takes a GPU if there is one", nullptr,
                              device_choices, std::size(device_choices), device_choices[kind], &kind, nullptr));
  PetscCall(PetscOptionsBool(gpu_aware_option, "Hand device memory to MPI; the default is what MPI reports", nullptr,
                             mpi_is_gpu_aware() ? PETSC_TRUE : PETSC_FALSE, &flag, nullptr));
  PetscCall(PetscOptionsBool(poison_option, "Keep device copies apart even on a CPU, and fill stale ones with NaN",
                             nullptr, PETSC_FALSE, &flag, nullptr));
  PetscCall(PetscOptionsString(tuning_option, "A file of launch parameters, in place of the table that Sheaf ships",
                               nullptr, "", path, sizeof path, nullptr));
  PetscOptionsEnd();
  PetscFunctionReturn(PETSC_SUCCESS);
}

void read_runtime_options(Runtime& into) {
  PetscInt kind = 0;
  PetscBool poison = PETSC_FALSE;
  into.gpu_aware_mpi = mpi_is_gpu_aware() ? PETSC_TRUE : PETSC_FALSE;
  check(
      PetscOptionsGetEList(nullptr, nullptr, device_option, device_choices, std::size(device_choices), &kind, nullptr));
  check(PetscOptionsGetBool(nullptr, nullptr, gpu_aware_option, &into.gpu_aware_mpi, nullptr));
  check(PetscOptionsGetBool(nullptr, nullptr, poison_option, &poison, nullptr));
  into.request.kind = static_cast<DeviceKind>(kind);
  into.request.poison = poison;
}

void load_tuning(Device& into) {
  char path[PETSC_MAX_PATH_LEN] = "";
  PetscBool given = PETSC_FALSE;
  check(PetscOptionsGetString(nullptr, nullptr, tuning_option, path, sizeof path, &given));
  if (!given) return;
  if (path[0] == '\0') reject(std::string(tuning_option) + " needs the name of a file");
  into.tuning() = Tuning::load(path, into.properties().model);
}

PetscErrorCode stop_runtime() {
  if (running_runtime->device) running_runtime->device->close();
  if (running_runtime->cpu_beside_gpu) running_runtime->cpu_beside_gpu->close();
  delete std::exchange(running_runtime, nullptr);
  return PETSC_SUCCESS;
}

void when_mpi_stops(void (*action)()) {
  const auto act = [](MPI_Comm, int, void* kept, void*) {
    reinterpret_cast<void (*)()>(kept)();
    return MPI_SUCCESS;
  };
  int key = MPI_KEYVAL_INVALID;
  MPI_Comm_create_keyval(MPI_COMM_NULL_COPY_FN, act, &key, nullptr);
  MPI_Comm_set_attr(MPI_COMM_SELF, key, reinterpret_cast<void*>(action));
  MPI_Comm_free_keyval(&key);
}

/// Kokkos cannot restart, and PETSc can; so it stops with MPI.
void stop_kokkos_with_mpi() {
  static bool is_arranged = false;
  if (!std::exchange(is_arranged, true)) when_mpi_stops(stop_kokkos);
}

}  // namespace

bool start_runtime() {
  if (running_runtime != nullptr) return false;
  auto started = std::make_unique<Runtime>();
  check(list_runtime_options());
  MPI_Comm node = MPI_COMM_NULL;
  MPI_Comm_split_type(PETSC_COMM_WORLD, MPI_COMM_TYPE_SHARED, 0, MPI_INFO_NULL, &node);
  MPI_Comm_rank(node, &started->request.node_rank);
  MPI_Comm_size(node, &started->request.node_ranks);
  MPI_Comm_free(&node);
  PetscClassId sheaf_class = 0;
  check(PetscClassIdRegister("Sheaf", &sheaf_class));
  for (std::size_t k = 0; k < event_names.size(); ++k) {
    check(PetscLogEventRegister(event_names[k], sheaf_class, &started->events[k]));
  }
  check(PetscRegisterFinalize(stop_runtime));
  running_runtime = started.release();
  return true;
}

Device& device() {
  Runtime& state = runtime();
  if (!state.device) {
    // A program may have set options since it started.
    read_runtime_options(state);
    state.request.node_rank = petsc_card().value_or(state.request.node_rank);
    stop_kokkos_with_mpi();
    std::shared_ptr<Device> opened = open_device(state.request);
    load_tuning(*opened);
    state.device = std::move(opened);
  }
  return *state.device;
}

Device& device_for(Offset entries) {
  constexpr Offset least_for_gpu = 100'000;
  Device& chosen = device();
  if (!chosen.is_gpu() || chosen.properties().poison || entries >= least_for_gpu) return chosen;
  Runtime& state = runtime();
  if (!state.cpu_beside_gpu) {
    DeviceRequest request = state.request;
    request.kind = DeviceKind::cpu;
    state.cpu_beside_gpu = open_device(request);
  }
  return *state.cpu_beside_gpu;
}

VectorKernels& vector_kernels() {
  Runtime& state = runtime();
  if (!state.vector_kernels) state.vector_kernels = make_vector_kernels(device());
  return *state.vector_kernels;
}

ComplexVectorKernels& complex_kernels() {
  Runtime& state = runtime();
  if (!state.complex_kernels) state.complex_kernels = make_complex_vector_kernels(device());
  return *state.complex_kernels;
}

bool gpu_aware_mpi() {
  device();
  return runtime().gpu_aware_mpi;
}

const Communicator& ranks_of(PetscObject object) {
  static int key = MPI_KEYVAL_INVALID;
  if (key == MPI_KEYVAL_INVALID) {
    const auto forget = [](MPI_Comm, int, void* ranks, void*) {
      delete static_cast<Communicator*>(ranks);
      return MPI_SUCCESS;
    };
    MPI_Comm_create_keyval(MPI_COMM_NULL_COPY_FN, forget, &key, nullptr);
    when_mpi_stops([] { MPI_Comm_free_keyval(&key); });
  }
  Communicator* ranks = nullptr;
  int found = 0;
  MPI_Comm_get_attr(object->comm, key, static_cast<void*>(&ranks), &found);
  if (found == 0) {
    const Communicator made(object->comm);
    std::unique_ptr<Communicator> kept;
    made.together([&] { kept = std::make_unique<Communicator>(made); });
    ranks = kept.release();
    MPI_Comm_set_attr(object->comm, key, ranks);
  }
  return *ranks;
}

Logged::Logged(Event event) : event_(runtime().events[static_cast<std::size_t>(event)]) {
  check(PetscLogEventBegin(event_, nullptr, nullptr, nullptr, nullptr));
}

Logged::~Logged() { static_cast<void>(PetscLogEventEnd(event_, nullptr, nullptr, nullptr, nullptr)); }

}  // namespace sheaf::plugin

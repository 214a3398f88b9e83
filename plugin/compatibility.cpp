// Nothing here may rely on the size of a PETSc type, on an MPI handle, or on a PETSc macro that touches its globals.
#include "plugin/compatibility.hpp"

#include <dlfcn.h>

#include <array>
#include <string_view>

#include "plugin/version_shims.hpp"

namespace sheaf::plugin {
namespace {

/// Reads a small value that PETSc writes in a type which may be narrower or wider there than here.
template <class T>
class Answer {
 public:
  T* place() { return room_.data(); }
  T value() const { return room_[0]; }

 private:
  alignas(8) std::array<T, 8> room_{};
};

std::string file_holding(const void* address) {
  Dl_info found{};
  return address != nullptr && dladdr(address, &found) != 0 ? found.dli_fname : "";
}

/// The file that defines `symbol`, among a loaded library and those it needs; empty if none does.
std::string file_defining(const char* symbol, const std::string& library) {
  void* handle = dlopen(library.c_str(), RTLD_LAZY | RTLD_NOLOAD);
  if (handle == nullptr) return "";
  std::string file = file_holding(dlsym(handle, symbol));
  dlclose(handle);
  return file;
}

std::string release_name(PetscInt major, PetscInt minor, bool released) {
  return (released ? "PETSc " : "a development version after PETSc ") + std::to_string(major) + "." +
         std::to_string(minor);
}

std::string running_release() {
  Answer<PetscInt> major;
  Answer<PetscInt> minor;
  Answer<PetscInt> released;
  static_cast<void>(PetscGetVersionNumber(major.place(), minor.place(), nullptr, released.place()));
  return release_name(major.value(), minor.value(), released.value() != 0);
}

PetscDataType running_type(const char* name) {
  PetscDataType type = PETSC_DATATYPE_UNKNOWN;
  Answer<PetscBool> found;
  static_cast<void>(PetscDataTypeFromString(name, &type, found.place()));
  return type;
}

std::size_t running_size(PetscDataType type) {
  std::size_t bytes = 0;
  static_cast<void>(PetscDataTypeGetSize(type, &bytes));
  return bytes;
}

std::string bits(std::size_t bytes) { return std::to_string(8 * bytes) + "-bit"; }

/// The ways in which two builds differ.
struct Differences {
  std::string built;
  std::string running;

  void compare(const std::string& when_built, const std::string& when_running) {
    if (when_built == when_running) return;
    built += (built.empty() ? "" : " and ") + when_built;
    running += (running.empty() ? "" : " and ") + when_running;
  }

  void choose(bool when_built, bool when_running, const std::string& yes, const std::string& no) {
    compare(when_built ? yes : no, when_running ? yes : no);
  }
};

void compare_configurations(Differences& differences, const std::string& running_petsc) {
  differences.choose(PetscDefined(USE_COMPLEX), running_type("scalar") == PETSC_COMPLEX, "complex scalars",
                     "real scalars");
  differences.compare(bits(sizeof(PetscReal)) + " precision", bits(running_size(running_type("real"))) + " precision");
  differences.compare(bits(sizeof(PetscInt)) + " indices", bits(running_size(PETSC_INT)) + " indices");
  // Whether a thread-safe debug PETSc has this stack depends on the release.
  if (!PetscDefined(USE_DEBUG) || !PetscDefined(HAVE_THREADSAFETY)) {
    differences.choose(PetscDefined(USE_DEBUG), !file_defining("petscstack", running_petsc).empty(), "a debug PETSc",
                       "an optimised PETSc");
  }
  // Each of these adds members to every Vec and Mat.
  for (const std::string package : {"cuda", "hip", "kokkos", "saws", "sycl", "viennacl"}) {
    Answer<PetscBool> has;
    static_cast<void>(PetscHasExternalPackage(package.c_str(), has.place()));
    differences.choose(std::string_view(PETSC_HAVE_PACKAGES).find(":" + package + ":") != std::string_view::npos,
                       has.value(), "a PETSc with " + package, "a PETSc without " + package);
  }
}

}  // namespace

std::string incompatibility() {
  // The plugin's calls reach the program's PETSc where they can, though the plugin may have loaded another.
  constexpr const char* in_petsc = "PetscInitialize";
  // Not PMPI_Init, which a profiler that is linked in may define too.
  constexpr const char* in_mpi = "PMPI_Get_library_version";
  static const char in_plugin = 0;
  const std::string plugin = file_holding(&in_plugin);
  const std::string linked_petsc = file_defining(in_petsc, plugin);
  // Not a function's address, which may be a stub in the program, nor a variable's, which may be a copy there.
  const char* text_in_petsc = nullptr;
  static_cast<void>(PetscGetPetscDir(&text_in_petsc));
  const std::string running_petsc = file_holding(text_in_petsc);

  if (PetscGlobalSize < 1) {
    return plugin + " was built for " + running_petsc +
           ", which is not running. Either PetscInitialize() has not been called, or the program has another PETSc.";
  }
  Differences differences;
  differences.compare(release_name(PETSC_VERSION_MAJOR, PETSC_VERSION_MINOR, PETSC_VERSION_RELEASE), running_release());
  if (differences.built.empty()) compare_configurations(differences, running_petsc);
  // With two copies of a library, some calls would reach the one that was never started.
  if (differences.built.empty()) differences.compare(linked_petsc, running_petsc);
  const std::string linked_mpi = file_defining(in_mpi, plugin);
  const std::string running_mpi = file_defining(in_mpi, running_petsc);
  // A library may leave it to the program to load MPI.
  if (!linked_mpi.empty() && !running_mpi.empty())
    differences.compare("the MPI " + linked_mpi, "the MPI " + running_mpi);
  if (differences.built.empty()) return "";
  return plugin + " was built for " + differences.built + ", but the program has " + differences.running +
         ". Build Sheaf with the program's PETSC_DIR and PETSC_ARCH.";
}

}  // namespace sheaf::plugin

# Finds PETSc through PETSC_DIR and PETSC_ARCH, or else pkg-config, and the MPI that it was built with.
# Defines the target Sheaf::petsc.
set(PETSC_DIR "$ENV{PETSC_DIR}" CACHE PATH "PETSc's directory; empty asks pkg-config")
set(PETSC_ARCH "$ENV{PETSC_ARCH}" CACHE STRING "PETSc's build within PETSC_DIR")
find_package(PkgConfig REQUIRED)
if(PETSC_DIR)
  set(petsc_pc_directory "${PETSC_DIR}/${PETSC_ARCH}/lib/pkgconfig")
  if(NOT EXISTS "${petsc_pc_directory}/petsc.pc")
    message(FATAL_ERROR "PETSC_DIR and PETSC_ARCH name no built PETSc: ${petsc_pc_directory}/petsc.pc is missing")
  endif()
  set(ENV{PKG_CONFIG_PATH} "${petsc_pc_directory}:$ENV{PKG_CONFIG_PATH}")
endif()
pkg_check_modules(PETSC REQUIRED IMPORTED_TARGET petsc>=3.18)

pkg_get_variable(petsc_prefix petsc prefix)
pkg_get_variable(petsc_c_compiler petsc ccompiler)
find_program(MPI_C_COMPILER NAMES "${petsc_c_compiler}" mpicc HINTS "${petsc_prefix}/bin")
get_filename_component(mpi_programs "${MPI_C_COMPILER}" DIRECTORY)
find_program(MPIEXEC_EXECUTABLE mpiexec HINTS "${mpi_programs}")
find_package(MPI REQUIRED COMPONENTS C)

add_library(sheaf_mpi INTERFACE)
target_link_libraries(sheaf_mpi INTERFACE MPI::MPI_C)
target_compile_definitions(sheaf_mpi INTERFACE OMPI_SKIP_MPICXX=1 MPICH_SKIP_MPICXX=1)

add_library(sheaf_petsc INTERFACE)
target_link_libraries(sheaf_petsc INTERFACE PkgConfig::PETSC sheaf_mpi)
add_library(Sheaf::petsc ALIAS sheaf_petsc)

cmake_minimum_required(VERSION 3.25)
project(Sheaf VERSION 0.1.0 DESCRIPTION "Sparse and batched solvers for PETSc, on CPUs and GPUs" LANGUAGES C CXX)

set(SHEAF_GPU auto CACHE STRING "GPU back end: auto, none, cuda, kokkos or emulated")
set(SHEAF_CPU_FLAGS "-march=native" CACHE STRING "Flags that choose the CPU's instruction set")
option(SHEAF_PROGRAMS "Build the tools, benchmarks and examples" ${PROJECT_IS_TOP_LEVEL})
option(SHEAF_INSTALL "Make the rules that install Sheaf" ${PROJECT_IS_TOP_LEVEL})
option(SHEAF_TESTS "Build the test programs, and the other programs" OFF)
if(PROJECT_IS_TOP_LEVEL)
  if(NOT CMAKE_BUILD_TYPE)
    set(CMAKE_BUILD_TYPE Release CACHE STRING "" FORCE)
  endif()
  set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
elseif(NOT CMAKE_BUILD_TYPE AND NOT CMAKE_CONFIGURATION_TYPES)
  # The enclosing project has no build type. These variables, like those below, reach only Sheaf's targets.
  string(PREPEND CMAKE_CXX_FLAGS "${CMAKE_CXX_FLAGS_RELEASE} ")
  add_compile_options("$<$<COMPILE_LANGUAGE:CUDA>:-O3;-DNDEBUG>")
endif()

set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_BUILD_RPATH_USE_ORIGIN ON)
set(CMAKE_LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib)
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)
set(sheaf_warnings -Wall -Wextra -Wno-psabi)

include(cmake/Petsc.cmake)
include(cmake/Backends.cmake)
include(cmake/Tuning.cmake)

add_library(sheaf_common INTERFACE)
target_include_directories(sheaf_common INTERFACE $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}>)
target_link_libraries(sheaf_common INTERFACE sheaf_mpi)

# The library without PETSc. Kernel sources that serve both back ends are compiled once for each.
set(dense_instances
    kernels/dense/instances/double.cpp
    kernels/dense/instances/float.cpp
    kernels/dense/instances/complex_double.cpp
    kernels/dense/instances/complex_float.cpp)
set(sources_for_each_backend
    ${dense_instances}
    kernels/backend/sorting.cpp
    kernels/blas/formats.cpp
    kernels/blas/forms.cpp
    kernels/blas/row_kernels.cpp
    kernels/dense/vector_kernels.cpp
    kernels/graph/colouring_kernels.cpp
    kernels/product/boundary.cpp
    kernels/product/shapes.cpp
    kernels/product/sparse_sum.cpp
    kernels/sparse/batch_matrix_kernels.cpp
    kernels/sparse/device_blocks.cpp
    kernels/sparse/device_csr_kernels.cpp
    kernels/sparse/subset.cpp
    kernels/sparse/slice_layout.cpp
    kernels/sparse/slice_values.cpp
    kernels/sparse/triangle_plan.cpp
    kernels/sparse/sweep_layout.cpp
    kernels/sparse/sweep_values.cpp
    solvers/amg/aggregation.cpp
    solvers/amg/candidates.cpp
    solvers/amg/prolongator.cpp
    solvers/amg/spectrum.cpp
    solvers/amg/strength.cpp
    solvers/amg/cycle_kernels.cpp
    solvers/direct/any_nonzero.cpp
    solvers/direct/instances.cpp
    solvers/ilu/kernels.cpp
    solvers/krylov/factor_kernels.cpp
    solvers/krylov/packing_kernels.cpp
    solvers/krylov/result_tally.cpp
    solvers/krylov/wide_solver.cpp
    solvers/natural_sor_kernels.cpp
    solvers/lines/separators.cpp)
add_library(sheaf_core SHARED
    ${sources_for_each_backend}
    kernels/backend/cpu_device.cpp
    kernels/backend/device.cpp
    kernels/backend/helper_threads.cpp
    kernels/backend/staging_device.cpp
    kernels/backend/tuning.cpp
    kernels/blas/executor.cpp
    kernels/blas/matrix.cpp
    kernels/blas/recipe.cpp
    kernels/blas/store.cpp
    kernels/graph/colouring.cpp
    kernels/graph/components.cpp
    kernels/graph/device_colouring.cpp
    kernels/graph/locality.cpp
    kernels/graph/stretches.cpp
    kernels/lines/line_factors.cpp
    kernels/lines/line_factors_simd.cpp
    kernels/lines/simd_bundle.cpp
    kernels/lines/simd_corners.cpp
    kernels/lines/simd_factor.cpp
    kernels/lines/simd_solve.cpp
    kernels/product/cpu_block_sums.cpp
    kernels/product/cpu_column_set.cpp
    kernels/product/cpu_engine.cpp
    kernels/product/cpu_full_blocks.cpp
    kernels/product/cpu_pattern.cpp
    kernels/product/cpu_product.cpp
    kernels/product/cpu_repeats.cpp
    kernels/product/cpu_scalar_sums.cpp
    kernels/product/cpu_schedule.cpp
    kernels/product/cpu_short_rows.cpp
    kernels/product/cpu_words.cpp
    kernels/product/dense_result.cpp
    kernels/product/factors.cpp
    kernels/product/operand.cpp
    kernels/product/sparse_product.cpp
    kernels/sparse/batch_matrix.cpp
    kernels/sparse/batch_matrix_layout.cpp
    kernels/sparse/batch_stretch.cpp
    kernels/sparse/csr.cpp
    kernels/sparse/dense_product.cpp
    kernels/sparse/dense_product_simd.cpp
    kernels/sparse/device_csr.cpp
    kernels/sparse/elimination.cpp
    kernels/sparse/slice_product_simd.cpp
    kernels/sparse/sparse_matrix.cpp
    kernels/sparse/sweep_simd.cpp
    kernels/sparse/sparse_triangle.cpp
    kernels/sparse/triangle_rows.cpp
    mpi/boundary_product.cpp
    mpi/colouring.cpp
    mpi/communicator.cpp
    mpi/components.cpp
    mpi/device_halo.cpp
    mpi/device_row_block.cpp
    mpi/distributed_dense_product.cpp
    mpi/distributed_matrix.cpp
    mpi/distributed_product.cpp
    mpi/distributed_transpose.cpp
    mpi/exchange.cpp
    mpi/fold.cpp
    mpi/halo_pattern.cpp
    mpi/members.cpp
    mpi/planned_block.cpp
    mpi/range_exchange.cpp
    mpi/row_block.cpp
    mpi/row_shipment.cpp
    mpi/row_block_sum.cpp
    mpi/spanning_sums.cpp
    mpi/submatrix.cpp
    solvers/amg/hierarchy.cpp
    solvers/amg/level_matrix.cpp
    solvers/amg/split_rows.cpp
    solvers/amg/transfer.cpp
    solvers/direct/form.cpp
    solvers/direct/member_factors.cpp
    solvers/direct/member_source.cpp
    solvers/direct/split_members.cpp
    solvers/direct_solver.cpp
    solvers/ilu/factor_rows.cpp
    solvers/ilu/level_fill.cpp
    solvers/ilu/rank_factors.cpp
    solvers/ilu_solver.cpp
    solvers/krylov/batch_solver_simd.cpp
    solvers/krylov/coupling.cpp
    solvers/krylov/fallback.cpp
    solvers/krylov/lone_member.cpp
    solvers/krylov/member_rows.cpp
    solvers/krylov/reports.cpp
    solvers/krylov/scheme.cpp
    solvers/krylov/supervision.cpp
    solvers/krylov_solver_solves.cpp
    solvers/krylov/factor_pattern.cpp
    solvers/krylov/pack_solve.cpp
    solvers/krylov/packed_factors.cpp
    solvers/krylov/packed_values.cpp
    solvers/krylov/progress_review.cpp
    solvers/krylov/sweep_schedule.cpp
    solvers/lines/coupling_graph.cpp
    solvers/lines/find_lines.cpp
    solvers/lines/lines.cpp
    solvers/lines/link_relay.cpp
    solvers/lines/path_cover.cpp
    solvers/lines/path_places.cpp
    solvers/lines/line_cuts.cpp
    solvers/lines/line_faults.cpp
    solvers/lines/line_level.cpp
    solvers/amg/cycle.cpp
    solvers/amg/cycle_set_up.cpp
    solvers/amg/dense_inverse.cpp
    solvers/amg/kept_matrix.cpp
    solvers/amg/smoothers.cpp
    solvers/amg/sound_members.cpp
    solvers/amg_solver.cpp
    solvers/sor/colour_sweeps.cpp
    solvers/sor_solver.cpp
    solvers/tridiagonal_solver.cpp
    solvers/line_solver.cpp
    solvers/lines/block_pieces.cpp
    solvers/lines/diagonal_gather.cpp
    solvers/lines/off_line_matrix.cpp
    solvers/block_rows.cpp
    solvers/member_patterns.cpp
    solvers/natural_sor.cpp
    solvers/real_form.cpp
    solvers/krylov/wide_factors.cpp
    solvers/krylov/wide_system.cpp
    solvers/krylov_solver.cpp)
separate_arguments(cpu_flags NATIVE_COMMAND "${SHEAF_CPU_FLAGS}")
if(CMAKE_SYSTEM_PROCESSOR MATCHES "x86_64")
  # GCC 12 warns about its own AVX-512 intrinsics.
  list(APPEND cpu_flags -mprefer-vector-width=512 -Wno-uninitialized $<$<CXX_COMPILER_ID:GNU>:-Wno-maybe-uninitialized>)
  # For AMD's CPUs GCC leaves some multiply-adds unfused. Equal rows must round alike to cancel exactly in LU.
  set_property(SOURCE ${dense_instances} kernels/lines/simd_bundle.cpp kernels/lines/simd_factor.cpp
               kernels/lines/simd_corners.cpp kernels/lines/simd_solve.cpp
      APPEND PROPERTY COMPILE_OPTIONS
      $<$<AND:$<CXX_COMPILER_ID:GNU>,$<STREQUAL:$<TARGET_PROPERTY:NAME>,sheaf_core>>:--param=avoid-fma-max-bits=0>)
endif()
# The dense kernels unroll their own loops, and the rest of -O3 would only double their compile time.
set_property(SOURCE ${dense_instances} APPEND PROPERTY COMPILE_OPTIONS
    "$<$<AND:$<CXX_COMPILER_ID:GNU>,$<CONFIG:Release>,$<STREQUAL:$<TARGET_PROPERTY:NAME>,sheaf_core>>:-O2;-fpeel-loops;-falign-loops=32>")
target_compile_options(sheaf_core PRIVATE ${sheaf_warnings} ${cpu_flags} -fopenmp-simd -ffp-contract=fast -fno-math-errno
                                          -fno-trapping-math)
find_package(Threads REQUIRED)
target_link_libraries(sheaf_core PUBLIC sheaf_common PRIVATE Threads::Threads)
# A program that includes the member routines has its own copies, built with other flags, which must not replace these.
target_link_options(sheaf_core PRIVATE LINKER:-Bsymbolic-functions)
find_path(XXHASH_INCLUDE_DIR xxhash.h REQUIRED)
target_include_directories(sheaf_core SYSTEM PRIVATE ${XXHASH_INCLUDE_DIR})
target_compile_features(sheaf_core PUBLIC cxx_std_20)

# Only this file sees Kokkos's flags, which for a CUDA Kokkos send it through nvcc.
add_library(sheaf_kokkos_host OBJECT kernels/backend/kokkos_host.cpp)
target_link_libraries(sheaf_kokkos_host PRIVATE sheaf_common ${CMAKE_DL_LIBS})
sheaf_link_kokkos(sheaf_kokkos_host)
target_link_libraries(sheaf_core PRIVATE sheaf_kokkos_host)

if(NOT sheaf_gpu STREQUAL "none")
  sheaf_add_gpu_sources(sheaf_core
      kernels/dense/teams/product_plans.cpp
      kernels/dense/teams/register_band.cpp
      kernels/dense/teams/register_lu.cpp
      kernels/dense/teams/register_lu_narrow.cpp
      kernels/dense/teams/register_lu_wide.cpp
      kernels/dense/teams/solve_plans.cpp
      kernels/graph/colouring_teams.cpp
      kernels/lines/team_crews.cpp
      kernels/lines/team_factor.cpp
      kernels/lines/team_solve.cpp
      kernels/product/team_bins.cpp
      kernels/product/team_dense_rows.cpp
      kernels/product/team_leads.cpp
      kernels/product/team_pattern.cpp
      kernels/product/team_starts.cpp
      kernels/product/team_survey.cpp
      kernels/product/team_values.cpp
      kernels/product/team_words.cpp
      solvers/ilu/factor_teams.cpp
      solvers/krylov/team_bicgstab.cpp
      solvers/krylov/team_cg.cpp
      solvers/krylov/team_gmres.cpp
      solvers/krylov/team_idr.cpp
      ${sources_for_each_backend}
      kernels/sparse/dense_product_teams.cpp
      kernels/sparse/slice_product_teams.cpp
      kernels/sparse/sweep_teams.cpp
      kernels/sparse/triangle_teams.cpp
      solvers/krylov/job_order.cpp
      solvers/krylov/batch_solver_teams.cpp)
  target_sources(sheaf_core PRIVATE kernels/lines/team_lines.cpp kernels/product/team_engine.cpp
                                    solvers/krylov/team_layout.cpp)
  target_compile_definitions(sheaf_core PRIVATE SHEAF_HAS_GPU)
endif()

add_subdirectory(plugin)
add_library(Sheaf::core ALIAS sheaf_core)
add_library(Sheaf::sheaf ALIAS sheaf)
add_subdirectory(fortran)
if(SHEAF_PROGRAMS OR SHEAF_TESTS)
  add_subdirectory(tools)
  add_subdirectory(benchmarks)
  add_subdirectory(examples)
endif()
if(SHEAF_INSTALL)
  include(cmake/Install.cmake)
endif()
if(SHEAF_TESTS)
  add_subdirectory(tests/allocation)
  add_subdirectory(tests/dense)
  add_subdirectory(tests/fuzz)
  add_subdirectory(tests/library)
  add_subdirectory(tests/plugin)
  add_subdirectory(tests/scalars)
endif()
include(cmake/Sanitizers.cmake)
include(cmake/Unity.cmake)

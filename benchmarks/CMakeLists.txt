add_library(sheaf_problems STATIC multigrid_problems.cpp problems.cpp)
target_link_libraries(sheaf_problems PUBLIC sheaf_core)

# The dense problems need no PETSc, so that sheaf-tune can use them too.
add_library(sheaf_dense_problems STATIC
    dense/check.cpp dense/problem.cpp dense/sheaf_calls.cpp dense/task.cpp dense/trial.cpp)
target_link_libraries(sheaf_dense_problems PUBLIC sheaf_problems)
target_compile_options(sheaf_dense_problems PRIVATE -O1 ${sheaf_warnings})

add_executable(sheaf-tune tune/search.cpp tune/sheaf_tune.cpp)
target_link_libraries(sheaf-tune PRIVATE sheaf_dense_problems)
target_compile_options(sheaf-tune PRIVATE -O1 ${sheaf_warnings})

if(NOT petsc_is_plain)
  return() # The rest needs real scalars and 32-bit indices.
endif()

find_package(nlohmann_json REQUIRED GLOBAL)
add_executable(sheaf-bench
    blas_suite.cpp
    batch_suite.cpp catalogue.cpp dense/lapack_peer.cpp dense_suite.cpp direct_suite.cpp line_pc_suite.cpp
    line_suite.cpp lines/stretched_grid.cpp lines/system.cpp petsc_problem.cpp product_suite.cpp repeated_batch.cpp
    report.cpp sheaf_bench.cpp smoother_suite.cpp smoothers/colouring_trials.cpp smoothers/ilu_trials.cpp
    smoothers/references.cpp smoothers/sweep_trials.cpp smoothers/system.cpp solution_suite.cpp solve_suite.cpp
    scaling_problem.cpp scaling_suite.cpp traffic.cpp
    triangle_suite.cpp variant.cpp vector_suite.cpp
    dense_product_suite.cpp device_rows.cpp memory_watch.cpp multigrid/contenders.cpp multigrid_suite.cpp
    products/trials.cpp sparse_product_suite.cpp)
target_link_libraries(sheaf-bench PRIVATE sheaf sheaf_io sheaf_dense_problems nlohmann_json::nlohmann_json ${CMAKE_DL_LIBS})
target_compile_definitions(sheaf-bench PRIVATE SHEAF_VERSION="${PROJECT_VERSION}")
target_compile_options(sheaf-bench PRIVATE -O1 ${sheaf_warnings})
set_property(SOURCE smoothers/references.cpp PROPERTY COMPILE_OPTIONS -O2) # One of them is timed as a peer.
if(sheaf_gpu STREQUAL "cuda")
  target_sources(sheaf-bench PRIVATE dense/cublas_peer.cpp products/cusparse_peer.cpp vendor.cpp)
  target_compile_definitions(sheaf-bench PRIVATE SHEAF_BENCH_CUDA)
  target_link_libraries(sheaf-bench PRIVATE CUDA::cudart CUDA::cusparse CUDA::cublas)
endif()

# Peers on the CPU, if they are installed.
find_library(SHEAF_MKL mkl_rt HINTS ENV MKLROOT PATH_SUFFIXES lib lib/intel64 DOC "MKL, as a peer in sheaf-bench")
if(SHEAF_MKL)
  target_sources(sheaf-bench PRIVATE dense/mkl_peer.cpp)
  set_property(SOURCE dense/mkl_peer.cpp dense_suite.cpp APPEND PROPERTY COMPILE_DEFINITIONS
               SHEAF_MKL_LIBRARY="${SHEAF_MKL}")
endif()
# Only beside the Kokkos in use, whose version it must match.
find_path(SHEAF_KOKKOS_KERNELS KokkosBatched_Gemm_Decl.hpp PATHS ${Kokkos_INCLUDE_DIRS} NO_DEFAULT_PATH
          DOC "Kokkos Kernels' headers, as a peer in sheaf-bench")
if(SHEAF_KOKKOS_KERNELS AND NOT "CUDA" IN_LIST Kokkos_DEVICES)
  add_library(sheaf_kokkos_kernels_peer OBJECT kokkos_kernels_peer.cpp)
  target_include_directories(sheaf_kokkos_kernels_peer SYSTEM PRIVATE ${SHEAF_KOKKOS_KERNELS})
  target_link_libraries(sheaf_kokkos_kernels_peer PRIVATE sheaf_common)
  sheaf_link_kokkos(sheaf_kokkos_kernels_peer)
  target_compile_options(sheaf_kokkos_kernels_peer PRIVATE ${cpu_flags} -ffp-contract=fast -fno-math-errno
                                                           -fno-trapping-math)
  target_link_libraries(sheaf-bench PRIVATE sheaf_kokkos_kernels_peer)
  set_property(SOURCE dense_suite.cpp line_suite.cpp APPEND PROPERTY COMPILE_DEFINITIONS SHEAF_KOKKOS_KERNELS)
  # In Trilinos 13 the colouring needs no more than the headers.
  if(KokkosCore_LIBRARIES)
    target_sources(sheaf_kokkos_kernels_peer PRIVATE smoothers/kokkos_kernels_peer.cpp)
    set_property(SOURCE smoothers/colouring_trials.cpp APPEND PROPERTY COMPILE_DEFINITIONS SHEAF_KOKKOS_COLOURING)
    # Its product is slow to compile, so it comes from its library, on which GPU builds should not depend.
    find_library(SHEAF_KOKKOS_KERNELS_LIBRARY NAMES trilinos_kokkoskernels kokkoskernels
                 DOC "Kokkos Kernels' library, as a peer in sheaf-bench")
    if(SHEAF_KOKKOS_KERNELS_LIBRARY AND sheaf_gpu STREQUAL "none")
      target_sources(sheaf_kokkos_kernels_peer PRIVATE products/kokkos_kernels_peer.cpp)
      target_link_libraries(sheaf-bench PRIVATE ${SHEAF_KOKKOS_KERNELS_LIBRARY})
      set_property(SOURCE sparse_product_suite.cpp APPEND PROPERTY COMPILE_DEFINITIONS SHEAF_KOKKOS_SPGEMM)
    endif()
  endif()
endif()

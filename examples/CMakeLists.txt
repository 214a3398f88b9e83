add_executable(sheaf-demo demo.c)
target_link_libraries(sheaf-demo PRIVATE sheaf)

add_executable(sheaf-library-example library.cpp)
target_link_libraries(sheaf-library-example PRIVATE sheaf_core)

add_executable(sheaf-blas-example sparse_blas.cpp)
target_link_libraries(sheaf-blas-example PRIVATE sheaf_core)

add_executable(sheaf-triangles-example triangles.cpp)
target_link_libraries(sheaf-triangles-example PRIVATE sheaf_core sheaf_io)

add_executable(sheaf-dense-example batched_dense.cpp)
target_link_libraries(sheaf-dense-example PRIVATE sheaf_core)

# Calls inside a kernel need only Sheaf's headers.
add_executable(sheaf-kokkos-example kokkos_kernel.cpp)
sheaf_link_kokkos(sheaf-kokkos-example)
target_include_directories(sheaf-kokkos-example PRIVATE ${PROJECT_SOURCE_DIR})

if(NOT petsc_is_plain)
  return() # The rest needs real scalars and 32-bit indices.
endif()

add_executable(sheaf-device-batch-example device_batch.c)
target_link_libraries(sheaf-device-batch-example PRIVATE sheaf)

# Linked to PETSc alone: -dll_append brings Sheaf.
add_executable(sheaf-reactions-example reactions.c)
target_link_libraries(sheaf-reactions-example PRIVATE Sheaf::petsc m)

add_executable(sheaf-plasma-example plasma.c)
target_link_libraries(sheaf-plasma-example PRIVATE sheaf m)

add_executable(sheaf-boundary-layer-example boundary_layer.c)
target_link_libraries(sheaf-boundary-layer-example PRIVATE Sheaf::petsc m)

add_executable(sheaf-multigrid-example multigrid.c)
target_link_libraries(sheaf-multigrid-example PRIVATE Sheaf::petsc m)

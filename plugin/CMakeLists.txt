add_library(sheaf SHARED
    aij_access.cpp
    aij_copy.cpp
    amg_binding.cpp
    amg_coarse_solver.cpp
    amg_type.cpp
    batch_calls.cpp
    batch_conversion.cpp
    batch_entries.cpp
    batch_storage.cpp
    batch_type.cpp
    colouring_type.cpp
    compatibility.cpp
    composite_matrix.cpp
    converted_rows.cpp
    deferred_set_up.cpp
    device_rows.cpp
    direct_binding.cpp
    direct_type.cpp
    errors.cpp
    grid_lines.cpp
    ilu_type.cpp
    kernel_preconditioner.cpp
    krylov_binding.cpp
    krylov_callbacks.cpp
    krylov_calls.cpp
    krylov_columns.cpp
    krylov_context.cpp
    krylov_member_monitor.cpp
    krylov_options.cpp
    krylov_results.cpp
    krylov_type.cpp
    krylov_view.cpp
    line_binding.cpp
    line_type.cpp
    matrix_copies.cpp
    matrix_dense_product.cpp
    matrix_maij.cpp
    matrix_products.cpp
    matrix_sor.cpp
    matrix_sparse_product.cpp
    matrix_transpose.cpp
    matrix_type.cpp
    operands.cpp
    petsc_gpu.cpp
    preconditioner.cpp
    register.cpp
    richardson.cpp
    rows_binding.cpp
    runtime.cpp
    sor_type.cpp
    type_watch.cpp
    vector_arithmetic.cpp
    vector_device_access.cpp
    vector_ghosts.cpp
    vector_mirror.cpp
    vector_type.cpp)
target_include_directories(sheaf INTERFACE "$<BUILD_INTERFACE:${CMAKE_CURRENT_SOURCE_DIR};${PROJECT_SOURCE_DIR}>")
target_link_libraries(sheaf PUBLIC Sheaf::petsc PRIVATE sheaf_core ${CMAKE_DL_LIBS})
target_compile_options(sheaf PRIVATE -O2 ${sheaf_warnings})
# PetscFinalize() may unload the plugin while MPI still holds its callbacks.
target_link_options(sheaf PRIVATE LINKER:-z,nodelete LINKER:--no-undefined)

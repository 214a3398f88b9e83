find_package(GTest REQUIRED)
add_executable(sheaf-library-tests
    amg_hierarchy_test.cpp
    amg_solver_test.cpp
    amg_support.cpp
    amg_update_test.cpp
    batch_matrix_test.cpp
    blas_test.cpp
    colouring_test.cpp
    dense_product_test.cpp
    device_product_test.cpp
    direct_failure_test.cpp
    direct_sparse_test.cpp
    direct_support.cpp
    direct_test.cpp
    distributed_product_test.cpp
    distributed_test.cpp
    find_lines_test.cpp
    ilu_test.cpp
    krylov_columns_test.cpp
    krylov_external_test.cpp
    krylov_failure_test.cpp
    krylov_fallback_test.cpp
    krylov_method_test.cpp
    krylov_stopping_test.cpp
    krylov_support.cpp
    krylov_test.cpp
    line_factors_test.cpp
    line_faults_test.cpp
    line_support.cpp
    line_solver_test.cpp
    main.cpp
    members_test.cpp
    product_test.cpp
    sor_test.cpp
    stretched_grids.cpp
    support.cpp
    sparse_product_shortcut_test.cpp
    sparse_product_stage_test.cpp
    sparse_product_support.cpp
    sparse_product_test.cpp
    sparse_sum_test.cpp
    sparse_triangle_test.cpp
    transfer_test.cpp
    tridiagonal_test.cpp
    vector_test.cpp
    wide_system_test.cpp)
target_link_libraries(sheaf-library-tests PRIVATE sheaf_problems GTest::gtest)
target_compile_options(sheaf-library-tests PRIVATE -O1 ${sheaf_warnings})

add_executable(sheaf-multiply-files multiply_files.cpp)
target_link_libraries(sheaf-multiply-files PRIVATE sheaf_problems sheaf_io)
target_compile_options(sheaf-multiply-files PRIVATE -O1 ${sheaf_warnings})

# tests/plugin covers real numbers with 32-bit indices in depth, so there this is built only on request.
find_package(GTest REQUIRED)

add_executable(sheaf-scalar-tests
    ../plugin/main.cpp
    ../plugin/support.cpp
    batch_test.cpp
    krylov_test.cpp
    matrix_test.cpp
    preconditioner_test.cpp
    solver_support.cpp
    support.cpp
    vector_test.cpp)
target_link_libraries(sheaf-scalar-tests PRIVATE sheaf GTest::gtest)
target_compile_options(sheaf-scalar-tests PRIVATE -O0 ${sheaf_warnings})
set_target_properties(sheaf-scalar-tests PROPERTIES EXCLUDE_FROM_ALL ${petsc_is_plain})

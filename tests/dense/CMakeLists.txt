find_package(GTest REQUIRED)
find_package(LAPACK REQUIRED)
add_executable(sheaf-dense-tests
    ../library/main.cpp
    ../library/support.cpp
    accuracy_test.cpp
    argument_test.cpp
    blas_checks.cpp
    factor_checks.cpp
    hard_input_test.cpp
    held.cpp
    lapack.cpp
    matrix.cpp
    member_test.cpp
    tuning_test.cpp)
target_link_libraries(sheaf-dense-tests PRIVATE sheaf_problems GTest::gtest LAPACK::LAPACK)
target_compile_options(sheaf-dense-tests PRIVATE -O1 ${sheaf_warnings})

add_executable(sheaf-dense-team-tests team_test.cpp)
sheaf_link_kokkos(sheaf-dense-team-tests)
target_include_directories(sheaf-dense-team-tests PRIVATE ${PROJECT_SOURCE_DIR})
target_compile_options(sheaf-dense-team-tests PRIVATE -O1)

find_package(GTest REQUIRED)
find_package(LAPACK REQUIRED)
add_executable(sheaf-dense-tests
    ../library/main.cpp
    ../library/support.cpp
    accuracy_test.cpp
    blas_checks.cpp
    factor_checks.cpp
    held.cpp
    lapack.cpp
    matrix.cpp)
target_link_libraries(sheaf-dense-tests PRIVATE sheaf_problems GTest::gtest LAPACK::LAPACK)
target_compile_options(sheaf-dense-tests PRIVATE -O1 ${sheaf_warnings})

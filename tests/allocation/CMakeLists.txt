if(NOT petsc_is_plain)
  return()
endif()
find_package(GTest REQUIRED)

# A program of its own, since it replaces operator new.
add_executable(sheaf-allocation-tests
    full_gpu_test.cpp
    growth_test.cpp
    heap.cpp
    library_test.cpp
    petsc_test.cpp
    trials.cpp
    ../plugin/batch_matrix_support.cpp
    ../plugin/main.cpp
    ../plugin/support.cpp
    ../plugin/systems.cpp)
target_link_libraries(sheaf-allocation-tests PRIVATE sheaf sheaf_problems GTest::gtest)
target_compile_options(sheaf-allocation-tests PRIVATE -O0 ${sheaf_warnings})

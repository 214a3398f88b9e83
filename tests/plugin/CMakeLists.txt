find_package(GTest REQUIRED)

if(petsc_is_complex)
  return() # The rest needs real scalars.
endif()

add_executable(sheaf-plugin-tests
    amg_test.cpp
    batch_matrix_solve_test.cpp
    batch_matrix_support.cpp
    batch_matrix_test.cpp
    colouring_test.cpp
    direct_batch_test.cpp
    direct_failure_test.cpp
    direct_interface_test.cpp
    direct_support.cpp
    hard_input_test.cpp
    ilu_test.cpp
    krylov_batch_test.cpp
    krylov_columns_test.cpp
    krylov_composite_test.cpp
    krylov_deferral_test.cpp
    krylov_interface_test.cpp
    krylov_members_test.cpp
    krylov_options_test.cpp
    krylov_own_pc_test.cpp
    krylov_preconditioner_test.cpp
    line_smoother_test.cpp
    line_test.cpp
    main.cpp
    matrix_arithmetic_test.cpp
    matrix_conversion_test.cpp
    matrix_hierarchy_test.cpp
    matrix_multiply_test.cpp
    matrix_product_test.cpp
    matrix_sor_test.cpp
    petsc_gpu_test.cpp
    residency_test.cpp
    sor_test.cpp
    stale_data_test.cpp
    support.cpp
    systems.cpp
    vector_access_test.cpp
    vector_arithmetic_test.cpp
    vector_type_test.cpp)
target_link_libraries(sheaf-plugin-tests PRIVATE sheaf GTest::gtest)
target_compile_options(sheaf-plugin-tests PRIVATE -O0 ${sheaf_warnings})

# Kokkos's flags may send a file through nvcc, so they reach only the one that needs them.
add_library(sheaf_application_kokkos OBJECT application_kokkos.cpp)
sheaf_link_kokkos(sheaf_application_kokkos)
target_include_directories(sheaf_application_kokkos PRIVATE ${PROJECT_SOURCE_DIR})
add_executable(sheaf-plugin-lifetime lifetime.cpp)
target_link_libraries(sheaf-plugin-lifetime PRIVATE sheaf sheaf_application_kokkos)
target_compile_options(sheaf-plugin-lifetime PRIVATE -O0 ${sheaf_warnings})

# PETSc's tutorials, unmodified and linked to PETSc alone.
set(SHEAF_PETSC_TUTORIALS "$ENV{SHEAF_PETSC_TUTORIALS}" CACHE PATH
    "The src folder of PETSc's sources or examples; empty looks in the installation")
foreach(tutorial ksp/ksp/tutorials/ex2 ksp/ksp/tutorials/ex45 ksp/ksp/tutorials/ex56 snes/tutorials/ex19)
  find_file(source_of_${tutorial} ${tutorial}.c NO_CACHE NO_DEFAULT_PATH
            PATHS ${SHEAF_PETSC_TUTORIALS} ${petsc_prefix}/share/petsc/examples/src ${PETSC_DIR}/src)
  if(source_of_${tutorial})
    string(REGEX REPLACE "/.*/" "-" name ${tutorial})
    add_executable(petsc-${name} ${source_of_${tutorial}})
    target_link_libraries(petsc-${name} PRIVATE Sheaf::petsc m)
    target_compile_options(petsc-${name} PRIVATE -O1 -w)
  endif()
endforeach()

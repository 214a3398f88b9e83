# The file readers need no PETSc, so that the benchmark can use them too.
add_library(sheaf_io STATIC batch_folder.cpp matrix.cpp matrix_market.cpp petsc_binary.cpp text_file.cpp)
target_include_directories(sheaf_io PUBLIC "${CMAKE_CURRENT_SOURCE_DIR}/..")
target_compile_features(sheaf_io PUBLIC cxx_std_20)

add_executable(sheaf-solve
  command_line.cpp default_solver.cpp distribute.cpp failure.cpp problem.cpp report.cpp sheaf_solve.cpp solve.cpp)
target_link_libraries(sheaf-solve PRIVATE sheaf sheaf_core sheaf_io)

if(SHEAF_TESTS)
  add_executable(sheaf-print-matrix print_matrix.cpp)
  target_link_libraries(sheaf-print-matrix PRIVATE sheaf_io)
endif()

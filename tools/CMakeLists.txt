# The file readers need no PETSc, so that the benchmark can use them too.
add_library(sheaf_io STATIC batch_folder.cpp matrix.cpp matrix_market.cpp petsc_binary.cpp text_file.cpp)
target_include_directories(sheaf_io PUBLIC "${CMAKE_CURRENT_SOURCE_DIR}/..")
target_compile_features(sheaf_io PUBLIC cxx_std_20)

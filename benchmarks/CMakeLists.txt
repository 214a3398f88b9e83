add_library(sheaf_problems STATIC problems.cpp)
target_link_libraries(sheaf_problems PUBLIC sheaf_core)

find_package(nlohmann_json REQUIRED)
add_executable(sheaf-bench
    catalogue.cpp petsc_problem.cpp product_suite.cpp report.cpp sheaf_bench.cpp solve_suite.cpp vector_suite.cpp)
target_link_libraries(sheaf-bench PRIVATE sheaf sheaf_io sheaf_problems nlohmann_json::nlohmann_json)
target_compile_definitions(sheaf-bench PRIVATE SHEAF_VERSION="${PROJECT_VERSION}")
target_compile_options(sheaf-bench PRIVATE -O1 ${sheaf_warnings})
if(sheaf_gpu STREQUAL "cuda")
  target_sources(sheaf-bench PRIVATE vendor.cpp)
  target_compile_definitions(sheaf-bench PRIVATE SHEAF_BENCH_CUDA)
  target_link_libraries(sheaf-bench PRIVATE CUDA::cudart CUDA::cusparse CUDA::cublas)
endif()

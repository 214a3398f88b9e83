# A user's project. tests/test_install.py copies it, and three of the examples, out of the checkout.
cmake_minimum_required(VERSION 3.25)
project(User LANGUAGES C CXX)

if(SHEAF_URL)
  include(FetchContent)
  FetchContent_Declare(Sheaf GIT_REPOSITORY ${SHEAF_URL} GIT_TAG ${SHEAF_COMMIT})
  FetchContent_MakeAvailable(Sheaf)
else()
  find_package(Sheaf 0.1 REQUIRED)
endif()

add_executable(sheaf-multigrid-example multigrid.c)
target_link_libraries(sheaf-multigrid-example PRIVATE Sheaf::petsc m)

add_executable(sheaf-device-batch-example device_batch.c)
target_link_libraries(sheaf-device-batch-example PRIVATE Sheaf::sheaf)

add_executable(sheaf-library-example library.cpp)
target_link_libraries(sheaf-library-example PRIVATE Sheaf::core)

file(GENERATE OUTPUT plugin.txt CONTENT $<TARGET_FILE:Sheaf::sheaf>)

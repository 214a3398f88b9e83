add_executable(sheaf-demo demo.c)
target_link_libraries(sheaf-demo PRIVATE sheaf)

add_executable(sheaf-library-example library.cpp)
target_link_libraries(sheaf-library-example PRIVATE sheaf_core)

add_executable(sheaf-mutate mutate.cpp readers.cpp)
target_link_libraries(sheaf-mutate PRIVATE sheaf_core sheaf_io)
target_compile_options(sheaf-mutate PRIVATE -O0 ${sheaf_warnings})

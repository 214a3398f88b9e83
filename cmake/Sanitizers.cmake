# SHEAF_SANITIZE builds the library, the plugin and the tools with the address and undefined-behaviour sanitizers.
# Other programs are compiled as usual and only linked with them, so a compiler cache shares their objects.
option(SHEAF_SANITIZE "Stop at the first memory error or undefined behaviour on the CPU" OFF)
if(NOT SHEAF_SANITIZE)
  return()
endif()
if(NOT sheaf_gpu STREQUAL "none" OR NOT CMAKE_CXX_COMPILER_ID STREQUAL "GNU")
  message(FATAL_ERROR "SHEAF_SANITIZE needs GCC and SHEAF_GPU=none; compute-sanitizer checks a GPU build")
endif()

set(sanitizers -fsanitize=address,undefined,float-cast-overflow)
# These checks add code at every access or local variable, and would triple the time to compile the SIMD kernels.
set(costly_checks -fno-sanitize=alignment,null,object-size,pointer-overflow,vptr -fno-sanitize-address-use-after-scope)
foreach(target sheaf_core sheaf sheaf_io sheaf-solve)
  target_compile_options(${target} PRIVATE -Og -g1 ${sanitizers} ${costly_checks} -fno-sanitize-recover=all
                                           --param=asan-instrumentation-with-call-threshold=300)
  target_compile_definitions(${target} PRIVATE _GLIBCXX_ASSERTIONS)
  target_link_options(${target} PUBLIC ${sanitizers})
endforeach()
# Otherwise a program's unchecked copy of an inline function would replace the plugin's.
target_link_options(sheaf PRIVATE LINKER:-Bsymbolic-functions)
foreach(library sheaf_core sheaf)
  target_sources(${library} INTERFACE $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/tests/mpi_leaks.c>)
endforeach()

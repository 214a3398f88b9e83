# Compiles the sources of each folder as one unit. Most of a small source's time goes on the headers and templates that
# it shares with its neighbours. Private names must therefore differ within a folder.
#
# CMake's own UNITY_BUILD would put the units at paths that differ in a subproject, which defeats a compiler cache, and
# would leave the sources out of compile_commands.json.
option(SHEAF_UNITY "Compile the sources of a folder together, which makes a clean build quicker and an edit slower" ON)
if(NOT SHEAF_UNITY)
  return()
endif()

# Kernels for the CPU stay apart: they gain little, and a larger unit would change what the compiler inlines in them.
set(apart "simd|instances|/cpu_[a-z_]*(sums|rows|blocks|repeats|words)|vector_kernels|pack_solve|wide_solver")
# This defines MPI's functions, which PETSc's headers turn into macros.
string(APPEND apart "|traffic")

# Lists sources in compile_commands.json with the target's flags, for editors and linters. Nothing builds them.
function(sheaf_list_commands target)
  add_library(${target}_apart OBJECT EXCLUDE_FROM_ALL ${ARGN})
  foreach(property COMPILE_DEFINITIONS COMPILE_OPTIONS INCLUDE_DIRECTORIES LINK_LIBRARIES)
    get_property(value TARGET ${target} PROPERTY ${property})
    set_property(TARGET ${target}_apart PROPERTY ${property} ${value})
  endforeach()
endfunction()

function(sheaf_join_sources target)
  get_target_property(folder ${target} SOURCE_DIR)
  get_target_property(sources ${target} SOURCES)
  foreach(source IN LISTS sources)
    cmake_path(ABSOLUTE_PATH source BASE_DIRECTORY ${folder} OUTPUT_VARIABLE path)
    cmake_path(RELATIVE_PATH path BASE_DIRECTORY ${PROJECT_SOURCE_DIR} OUTPUT_VARIABLE name)
    set(own_flags)
    foreach(property COMPILE_DEFINITIONS COMPILE_OPTIONS INCLUDE_DIRECTORIES)
      get_property(value SOURCE ${path} TARGET_DIRECTORY ${target} PROPERTY ${property})
      list(APPEND own_flags ${value})
    endforeach()
    if(own_flags OR name MATCHES "${apart}" OR NOT name MATCHES "\\.cpp$")
      list(APPEND kept ${source})
      continue()
    endif()
    cmake_path(GET name PARENT_PATH group)
    # A caller that saw the bodies of these templates would make their GPU instances from the CPU's code.
    if(name IN_LIST sources_for_each_backend)
      string(APPEND group "-cpu")
    endif()
    list(APPEND groups ${group})
    list(APPEND joined ${path})
    string(APPEND unit_of_${group} "#include \"${name}\"\n")
  endforeach()

  list(REMOVE_DUPLICATES groups)
  foreach(group IN LISTS groups)
    set(unit ${CMAKE_BINARY_DIR}/CMakeFiles/units/${target}/${group}.cxx)
    file(CONFIGURE OUTPUT ${unit} CONTENT "${unit_of_${group}}")
    list(APPEND kept ${unit})
  endforeach()
  set_property(TARGET ${target} PROPERTY SOURCES ${kept})
  # GCC takes the sources for headers, whose private types would differ among their users.
  target_compile_options(${target} PRIVATE $<$<COMPILE_LANG_AND_ID:CXX,GNU>:-Wno-subobject-linkage>)
  if(CMAKE_EXPORT_COMPILE_COMMANDS)
    sheaf_list_commands(${target} ${joined})
  endif()
endfunction()

foreach(target sheaf_core sheaf sheaf_io sheaf-solve sheaf_dense_problems sheaf-tune sheaf-bench)
  if(TARGET ${target})
    sheaf_join_sources(${target})
  endif()
endforeach()

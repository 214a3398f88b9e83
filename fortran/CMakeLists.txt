# The Fortran module, where the compiler that PETSc was built with is present and can read PETSc's modules.
# An enclosing project gets it only if it has Fortran itself.
set(wanted OFF)
if(PROJECT_IS_TOP_LEVEL OR CMAKE_Fortran_COMPILER_LOADED)
  set(wanted ON)
endif()
option(SHEAF_FORTRAN "Build the Fortran module if PETSc has Fortran" ${wanted})
if(NOT SHEAF_FORTRAN)
  return()
endif()

find_program(PETSC_Fortran_COMPILER NAMES "${petsc_fortran_compiler}" HINTS "${petsc_prefix}/bin")
if(NOT CMAKE_Fortran_COMPILER_LOADED)
  list(TRANSFORM PETSC_INCLUDE_DIRS PREPEND -I OUTPUT_VARIABLE includes)
  file(WRITE ${CMAKE_CURRENT_BINARY_DIR}/probe.f90 "use petscsys\nend\n")
  execute_process(COMMAND ${PETSC_Fortran_COMPILER} ${includes} -c probe.f90 RESULT_VARIABLE status
                  WORKING_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR} OUTPUT_QUIET ERROR_QUIET)
  if(NOT status EQUAL 0)
    message(STATUS "No Fortran module: PETSc has no Fortran modules, or no compiler here reads them")
    return()
  endif()
  set(CMAKE_Fortran_COMPILER ${PETSC_Fortran_COMPILER})
  enable_language(Fortran)
endif()

set(CMAKE_EXPORT_COMPILE_COMMANDS OFF) # They are for clang-tidy.
set(CMAKE_Fortran_MODULE_DIRECTORY ${PROJECT_BINARY_DIR}/include)
add_library(sheaf_fortran SHARED petscsheaf.F90)
target_link_libraries(sheaf_fortran PUBLIC sheaf)
target_include_directories(sheaf_fortran PUBLIC $<BUILD_INTERFACE:${CMAKE_Fortran_MODULE_DIRECTORY}>)
# PETSc's macros make long lines.
target_compile_options(sheaf_fortran PUBLIC $<$<COMPILE_LANG_AND_ID:Fortran,GNU>:-ffree-line-length-none>)
set_target_properties(sheaf_fortran PROPERTIES EXPORT_NAME fortran)
add_library(Sheaf::fortran ALIAS sheaf_fortran)

# CMake knows Fortran only in this folder, so the programs are here too.
if(SHEAF_PROGRAMS OR SHEAF_TESTS)
  add_executable(sheaf-fortran-example ../examples/rods.F90)
  target_link_libraries(sheaf-fortran-example PRIVATE sheaf_fortran)
endif()
if(SHEAF_TESTS)
  add_executable(sheaf-fortran-tests ../tests/fortran/calls.F90)
  target_link_libraries(sheaf-fortran-tests PRIVATE sheaf_fortran)
  set_target_properties(sheaf-fortran-tests PROPERTIES Fortran_MODULE_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})
  target_compile_options(sheaf-fortran-tests PRIVATE -O0)
endif()

# Installs the libraries, their headers, the tools, the option files, and what CMake and pkg-config need to find them.
# Nothing installed names the prefix, so it can be moved.
include(GNUInstallDirs)
include(CMakePackageConfigHelpers)

set(libraries sheaf sheaf_core)
if(TARGET sheaf_fortran)
  list(APPEND libraries sheaf_fortran)
endif()
set(tools "")
foreach(tool sheaf-solve sheaf-bench sheaf-tune)
  if(TARGET ${tool})
    list(APPEND tools ${tool})
  endif()
endforeach()
file(RELATIVE_PATH library_from_programs "${CMAKE_INSTALL_FULL_BINDIR}" "${CMAKE_INSTALL_FULL_LIBDIR}")
set_property(TARGET ${libraries} ${tools} APPEND PROPERTY
             INSTALL_RPATH "$ORIGIN" "$ORIGIN/../lib" "$ORIGIN/${library_from_programs}")
set_target_properties(${libraries} ${tools} PROPERTIES
    INSTALL_RPATH_USE_LINK_PATH ON
    BUILD_WITH_INSTALL_RPATH ON) # Otherwise CMake pads the path with empty entries, which mean the current folder.
install(TARGETS ${tools})

install(FILES plugin/petscsheaf.h TYPE INCLUDE)
install(DIRECTORY kernels mpi solvers DESTINATION ${CMAKE_INSTALL_INCLUDEDIR}/sheaf FILES_MATCHING PATTERN "*.hpp")
install(DIRECTORY configs DESTINATION ${CMAKE_INSTALL_DATADIR}/sheaf)
install(FILES LICENSE DESTINATION ${CMAKE_INSTALL_DATADIR}/doc/sheaf)

# The CMake package.
set(package_folder ${CMAKE_INSTALL_LIBDIR}/cmake/Sheaf)
foreach(name core common mpi petsc)
  set_target_properties(sheaf_${name} PROPERTIES EXPORT_NAME ${name})
endforeach()
install(TARGETS sheaf_common sheaf_mpi sheaf_petsc EXPORT SheafTargets)
install(TARGETS sheaf EXPORT SheafTargets INCLUDES DESTINATION ${CMAKE_INSTALL_INCLUDEDIR})
install(TARGETS sheaf_core EXPORT SheafTargets INCLUDES DESTINATION ${CMAKE_INSTALL_INCLUDEDIR}/sheaf)
if(TARGET sheaf_fortran)
  install(TARGETS sheaf_fortran EXPORT SheafTargets)
  install(FILES ${PROJECT_BINARY_DIR}/include/petscsheaf.mod TYPE INCLUDE)
endif()
install(EXPORT SheafTargets NAMESPACE Sheaf:: DESTINATION ${package_folder})
string(REGEX MATCH "^[0-9]+\\.[0-9]+" petsc_release "${PETSC_VERSION}")
configure_package_config_file(cmake/SheafConfig.cmake.in package/SheafConfig.cmake INSTALL_DESTINATION ${package_folder}
                              PATH_VARS CMAKE_INSTALL_DATADIR)
write_basic_package_version_file(package/SheafConfigVersion.cmake COMPATIBILITY SameMinorVersion)
install(FILES ${PROJECT_BINARY_DIR}/package/SheafConfig.cmake ${PROJECT_BINARY_DIR}/package/SheafConfigVersion.cmake
        DESTINATION ${package_folder})

# sheaf.pc has PETSc's flags written out, since "Requires: petsc" could find a build that this one does not serve.
foreach(folder FULL_INCLUDEDIR FULL_DATADIR)
  file(RELATIVE_PATH pc_to_${folder} "${CMAKE_INSTALL_FULL_LIBDIR}/pkgconfig" "${CMAKE_INSTALL_${folder}}")
endforeach()
list(JOIN PETSC_CFLAGS " " petsc_compile_flags)
list(JOIN PETSC_LDFLAGS " " petsc_link_flags)
foreach(file sheaf.pc sheaf-core.pc)
  configure_file(cmake/${file}.in package/${file} @ONLY)
  install(FILES ${PROJECT_BINARY_DIR}/package/${file} DESTINATION ${CMAKE_INSTALL_LIBDIR}/pkgconfig)
endforeach()

if(PROJECT_IS_TOP_LEVEL)
  include(packaging/Packages.cmake)
endif()

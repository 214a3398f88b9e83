# Installs the plugin, its C header, the library and its headers, and the programs.
include(GNUInstallDirs)
file(RELATIVE_PATH library_from_programs "${CMAKE_INSTALL_FULL_BINDIR}" "${CMAKE_INSTALL_FULL_LIBDIR}")
set(installed sheaf sheaf_core sheaf-solve sheaf-bench sheaf-tune)
set_target_properties(${installed} PROPERTIES
    INSTALL_RPATH "$ORIGIN;$ORIGIN/../lib;$ORIGIN/${library_from_programs}"
    INSTALL_RPATH_USE_LINK_PATH ON
    BUILD_WITH_INSTALL_RPATH ON) # Otherwise CMake pads the path with empty entries, which mean the current folder.
install(TARGETS ${installed})
install(FILES plugin/petscsheaf.h TYPE INCLUDE)
install(DIRECTORY kernels mpi solvers DESTINATION ${CMAKE_INSTALL_INCLUDEDIR}/sheaf FILES_MATCHING PATTERN "*.hpp")

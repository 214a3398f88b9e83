# Run by cpack. Sheaf's headers need PETSc's, whose package the search for shared libraries does not name.
if(CPACK_GENERATOR STREQUAL "DEB")
  execute_process(COMMAND dpkg-query --search ${CPACK_SHEAF_PETSC_SETTINGS} OUTPUT_VARIABLE owner RESULT_VARIABLE failed)
  if(failed)
    message(FATAL_ERROR "A Debian package of Sheaf needs a PETSc from a Debian package; use -G TGZ")
  endif()
  string(REGEX MATCH "^[^:]+" CPACK_DEBIAN_PACKAGE_DEPENDS "${owner}")
endif()

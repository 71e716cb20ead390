# CPack reads this once for each format. The archive carries the compiler's libraries, and the
# Debian packages depend on the system's.
if(CPACK_GENERATOR STREQUAL "DEB")
  set(CPACK_COMPONENTS_ALL runtime compiler)
  set(CPACK_DEB_COMPONENT_INSTALL ON)
  set(CPACK_DEBIAN_FILE_NAME DEB-DEFAULT)
  set(CPACK_DEBIAN_PACKAGE_SHLIBDEPS ON)

  set(CPACK_DEBIAN_RUNTIME_PACKAGE_NAME graphc-runtime)
  set(CPACK_DEBIAN_RUNTIME_PACKAGE_SECTION libs)
  set(CPACK_DEBIAN_RUNTIME_DESCRIPTION "The library that runs compiled models, with its headers.")
  set(CPACK_DEBIAN_RUNTIME_PACKAGE_RECOMMENDS libgomp1)  # for host kernels of format 1

  set(CPACK_DEBIAN_COMPILER_PACKAGE_NAME graphc)
  set(CPACK_DEBIAN_COMPILER_DESCRIPTION "The graphc command, and the simulator of a GPU.")
  set(CPACK_DEBIAN_COMPILER_PACKAGE_DEPENDS "graphc-runtime (= ${CPACK_PACKAGE_VERSION})")
  set(CPACK_DEBIAN_COMPILER_PACKAGE_RECOMMENDS g++)
else()
  set(CPACK_COMPONENTS_ALL runtime compiler libraries)
  set(CPACK_ARCHIVE_COMPONENT_INSTALL ON)
  set(CPACK_COMPONENTS_GROUPING ALL_COMPONENTS_IN_ONE)
  set(CPACK_COMPONENT_INCLUDE_TOPLEVEL_DIRECTORY ON)
endif()

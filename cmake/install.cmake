# What `cmake --install` puts where. docs/install.md lists the components.
# The folders are fixed, because graphc finds the simulator and bundled libraries relative to itself.
include(CMakePackageConfigHelpers)

# The two libraries need nothing but the C and C++ runtimes.
add_library(graphc_standalone OBJECT ${PROJECT_SOURCE_DIR}/core/standalone/fmt.cpp)
target_link_libraries(graphc_standalone PRIVATE fmt::fmt)
foreach(library graphc_runtime_shared graphc_sim)
  target_sources(${library} PRIVATE $<TARGET_OBJECTS:graphc_standalone>)
  target_link_options(${library} PRIVATE LINKER:--as-needed)
endforeach()

set_target_properties(graphc_runtime_shared PROPERTIES
  EXPORT_NAME runtime SOVERSION ${PROJECT_VERSION_MAJOR} INTERFACE_INCLUDE_DIRECTORIES "")
set_target_properties(graphc PROPERTIES
  EXPORT_NAME compiler INTERFACE_INCLUDE_DIRECTORIES "" INSTALL_RPATH "$ORIGIN/../lib/graphc"
  INSTALL_RPATH_USE_LINK_PATH ON BUILD_WITH_INSTALL_RPATH ON)
# Unlike DT_RUNPATH, DT_RPATH also serves the libraries that the bundled ones need.
target_link_options(graphc PRIVATE LINKER:--disable-new-dtags)

# The build folder is laid out like an installation, so it has the public headers too.
file(GLOB public_headers CONFIGURE_DEPENDS runtime/include/* core/plugin/plugin.h)
file(MAKE_DIRECTORY ${PROJECT_BINARY_DIR}/include/graphc)
foreach(header ${public_headers})
  cmake_path(GET header FILENAME name)
  file(CREATE_LINK ${header} ${PROJECT_BINARY_DIR}/include/graphc/${name} SYMBOLIC)
endforeach()

set(config_folder lib/cmake/graphc)
write_basic_package_version_file(graphc-config-version.cmake COMPATIBILITY SameMinorVersion)
configure_file(cmake/graphc.pc.in graphc.pc @ONLY)
if(SKBUILD)
  set(namelink NAMELINK_SKIP)  # A wheel cannot hold a link, and would get a second copy.
endif()

install(TARGETS graphc_runtime_shared EXPORT graphc-runtime
  LIBRARY DESTINATION lib COMPONENT runtime ${namelink}
  INCLUDES DESTINATION include)
install(FILES ${public_headers} DESTINATION include/graphc COMPONENT runtime)
install(EXPORT graphc-runtime NAMESPACE graphc:: DESTINATION ${config_folder} COMPONENT runtime)
install(FILES cmake/graphc-config.cmake ${PROJECT_BINARY_DIR}/graphc-config-version.cmake
  DESTINATION ${config_folder} COMPONENT runtime)
install(FILES ${PROJECT_BINARY_DIR}/graphc.pc DESTINATION lib/pkgconfig COMPONENT runtime)
install(FILES LICENSE DESTINATION share/doc/graphc-runtime RENAME copyright COMPONENT runtime)

install(TARGETS graphc EXPORT graphc-compiler RUNTIME DESTINATION bin COMPONENT compiler)
install(TARGETS graphc_sim LIBRARY DESTINATION lib COMPONENT compiler)
install(EXPORT graphc-compiler NAMESPACE graphc:: DESTINATION ${config_folder} COMPONENT compiler)
install(DIRECTORY docs/ DESTINATION share/doc/graphc COMPONENT compiler)
install(FILES LICENSE DESTINATION share/doc/graphc RENAME copyright COMPONENT compiler)

install(CODE "set(executable \"$<TARGET_FILE:graphc>\")
  include(\"${PROJECT_SOURCE_DIR}/cmake/bundle_libraries.cmake\")"
  COMPONENT libraries EXCLUDE_FROM_ALL)

set(CPACK_GENERATOR TGZ DEB)
set(CPACK_PROJECT_CONFIG_FILE ${PROJECT_SOURCE_DIR}/cmake/package_formats.cmake)
set(CPACK_PACKAGE_FILE_NAME graphc-${PROJECT_VERSION}-linux-${CMAKE_SYSTEM_PROCESSOR})
set(CPACK_PACKAGE_CONTACT "The graphc maintainers")
set(CPACK_PACKAGE_DESCRIPTION_SUMMARY "Compiles ONNX and PyTorch graphs to CUDA")
set(CPACK_STRIP_FILES ON)
include(CPack)

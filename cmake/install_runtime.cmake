# The `runtime` component of `cmake --install`.
include(CMakePackageConfigHelpers)

# A library that is linked so needs nothing but the C and C++ runtimes.
add_library(graphc_standalone OBJECT ${PROJECT_SOURCE_DIR}/core/standalone/fmt.cpp)
target_link_libraries(graphc_standalone PRIVATE fmt::fmt)
function(graphc_link_standalone library)
  target_sources(${library} PRIVATE $<TARGET_OBJECTS:graphc_standalone>)
  target_link_options(${library} PRIVATE LINKER:--as-needed)
endfunction()

graphc_link_standalone(graphc_runtime_shared)
set_target_properties(graphc_runtime_shared PROPERTIES
  EXPORT_NAME runtime SOVERSION ${PROJECT_VERSION_MAJOR} INTERFACE_INCLUDE_DIRECTORIES "")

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

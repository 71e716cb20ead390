# What `cmake --install` puts where, besides the runtime library. docs/install.md has the parts.
# The folders are fixed, because graphc finds the simulator and bundled libraries relative to itself.

graphc_link_standalone(graphc_sim)
set_target_properties(graphc PROPERTIES
  EXPORT_NAME compiler INTERFACE_INCLUDE_DIRECTORIES "" INSTALL_RPATH "$ORIGIN/../lib/graphc"
  INSTALL_RPATH_USE_LINK_PATH ON BUILD_WITH_INSTALL_RPATH ON)
# Unlike DT_RUNPATH, DT_RPATH also serves the libraries that the bundled ones need.
target_link_options(graphc PRIVATE LINKER:--disable-new-dtags)

graphc_link_standalone(graphc_triton)
install(TARGETS graphc_triton LIBRARY DESTINATION lib/triton/graphc COMPONENT runtime)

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

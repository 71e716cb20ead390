# Each top-level folder is a layer. A target sees only its own folder's headers and those of the
# layers that it links, so an include that breaks the layering does not compile.

function(graphc_warnings target)
  target_compile_options(${target} PRIVATE -Wall -Wextra -Wno-missing-field-initializers)
  # GCC 12 reports overlaps and overflows that are not there inside std::string and std::vector.
  if(CMAKE_CXX_COMPILER_ID STREQUAL "GNU" AND CMAKE_CXX_COMPILER_VERSION VERSION_LESS 13)
    target_compile_options(${target} PRIVATE -Wno-restrict)
  endif()
  if(GRAPHC_WERROR)
    target_compile_options(${target} PRIVATE -Werror)
  endif()
endfunction()

# Lets `target` and its users write #include "<layer>/...".
function(graphc_expose_layer target layer)
  set(root ${PROJECT_BINARY_DIR}/layers/${layer})
  file(MAKE_DIRECTORY ${root})
  file(CREATE_LINK ${PROJECT_SOURCE_DIR}/${layer} ${root}/${layer} SYMBOLIC)
  target_include_directories(${target} PUBLIC ${root})
endfunction()

# graphc_library(<target> LAYER <folder> SOURCES <glob>... [USES <public dependency>...])
function(graphc_library target)
  cmake_parse_arguments(ARG "" "LAYER" "SOURCES;USES" ${ARGN})
  file(GLOB sources CONFIGURE_DEPENDS ${ARG_SOURCES})
  add_library(${target} STATIC ${sources})
  graphc_expose_layer(${target} ${ARG_LAYER})
  graphc_warnings(${target})
  target_link_libraries(${target} PUBLIC ${ARG_USES})
endfunction()

# Most of a file's time goes to the templates of the standard library and of fmt, which are the same
# in its neighbours. So files of one folder that have equal options are compiled as one, and their
# private names must differ. Call this once the files have their options.
function(graphc_compile_in_batches target)
  get_target_property(sources ${target} SOURCES)
  set(batches)
  foreach(source ${sources})
    get_source_file_property(options ${source} COMPILE_OPTIONS)
    get_source_file_property(definitions ${source} COMPILE_DEFINITIONS)
    get_source_file_property(generated ${source} GENERATED)
    if(GRAPHC_BATCH_SIZE LESS 2 OR definitions OR generated)
      continue()
    endif()
    file(RELATIVE_PATH path ${PROJECT_SOURCE_DIR} ${source})
    get_filename_component(folder ${path} DIRECTORY)
    string(MAKE_C_IDENTIFIER "${folder}" kind)
    if(options)
      string(MD5 digest "${options}")
      string(SUBSTRING ${digest} 0 4 digest)
      string(APPEND kind _${digest})
    endif()
    list(LENGTH files_of_${kind} position)
    list(APPEND files_of_${kind} ${path})
    math(EXPR number "${position} / ${GRAPHC_BATCH_SIZE}")
    set(batch ${kind}_${number})
    list(APPEND batches ${batch})
    string(APPEND text_of_${batch} "#include \"${path}\"\n")
    set(options_of_${batch} "${options}")
    set_source_files_properties(${source} PROPERTIES HEADER_FILE_ONLY ON)
  endforeach()
  list(REMOVE_DUPLICATES batches)
  foreach(batch ${batches})
    set(file ${PROJECT_BINARY_DIR}/batches/${batch}.cpp)
    # GCC takes an included file for a header, whose classes should hold no private types.
    file(CONFIGURE OUTPUT ${file} CONTENT "#ifndef __clang__
#pragma GCC diagnostic ignored \"-Wsubobject-linkage\"
#endif
${text_of_${batch}}")
    target_sources(${target} PRIVATE ${file})
    if(options_of_${batch})
      set_source_files_properties(${file} PROPERTIES COMPILE_OPTIONS "${options_of_${batch}}")
    endif()
  endforeach()
endfunction()

# find_package(graphc [COMPONENTS runtime compiler]) gives these targets:
#   graphc::runtime   the library of <graphc/graphc.h>
#   graphc::compiler  the graphc command, if it is installed
foreach(_graphc_part runtime compiler)
  include(${CMAKE_CURRENT_LIST_DIR}/graphc-${_graphc_part}.cmake OPTIONAL)
endforeach()

foreach(_graphc_part ${graphc_FIND_COMPONENTS})
  if(TARGET graphc::${_graphc_part})
    set(graphc_${_graphc_part}_FOUND TRUE)
  elseif(graphc_FIND_REQUIRED_${_graphc_part})
    set(graphc_FOUND FALSE)
    set(graphc_NOT_FOUND_MESSAGE "graphc is installed without the component '${_graphc_part}'")
  endif()
endforeach()
unset(_graphc_part)

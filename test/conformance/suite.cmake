# Tools that the Python tests drive.
find_package(nlohmann_json REQUIRED)
foreach(tool evaluate_cases operator_reference)
  add_executable(${tool} ${CMAKE_CURRENT_LIST_DIR}/${tool}.cpp)
  target_link_libraries(${tool} PRIVATE graphc_import nlohmann_json::nlohmann_json)
  target_compile_options(${tool} PRIVATE -O0)
endforeach()

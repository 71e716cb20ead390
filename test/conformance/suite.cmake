add_executable(evaluate_cases ${CMAKE_CURRENT_LIST_DIR}/evaluate_cases.cpp)
find_package(nlohmann_json REQUIRED)
target_link_libraries(evaluate_cases PRIVATE graphc_import nlohmann_json::nlohmann_json)
target_compile_options(evaluate_cases PRIVATE -O0)

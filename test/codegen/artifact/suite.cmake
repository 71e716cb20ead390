graphc_test(write_artifact SOURCES ${CMAKE_CURRENT_LIST_DIR}/*_test.cpp USES graphc_codegen)

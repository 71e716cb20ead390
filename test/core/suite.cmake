graphc_test(core SOURCES ${CMAKE_CURRENT_LIST_DIR}/*/*_test.cpp USES graphc_core)

graphc_test(ir
  SOURCES ${CMAKE_CURRENT_LIST_DIR}/*_test.cpp ${CMAKE_CURRENT_LIST_DIR}/*/*_test.cpp
  USES graphc_ir)

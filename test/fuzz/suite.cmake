set(here ${CMAKE_CURRENT_LIST_DIR})
# Apart, since a file that is in a batch is compiled for no other target.
graphc_test(findings APART SOURCES ${here}/findings_test.cpp ${here}/targets.cpp USES graphc_import)

if(GRAPHC_FUZZER)
  add_executable(fuzzer ${here}/fuzzer.cpp ${here}/targets.cpp)
  graphc_expose_layer(fuzzer test)
  target_link_libraries(fuzzer PRIVATE graphc_import)
  target_link_options(fuzzer PRIVATE -fsanitize=fuzzer)
endif()

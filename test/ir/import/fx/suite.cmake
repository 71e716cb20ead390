add_test(NAME fx COMMAND evaluate_cases ${CMAKE_CURRENT_LIST_DIR}/cases)

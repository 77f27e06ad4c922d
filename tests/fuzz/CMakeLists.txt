# Random graphs against NumPy, through the C API.
find_program(CINN_TEST_PYTHON python3 REQUIRED)

add_test(NAME fuzz.graphs COMMAND ${CINN_TEST_PYTHON} -m pytest -q -p no:cacheprovider --tb=short
                                  ${CMAKE_CURRENT_SOURCE_DIR}/test_graphs.py)
set_tests_properties(fuzz.graphs PROPERTIES ENVIRONMENT "CINN_TEST_BIN=${CMAKE_RUNTIME_OUTPUT_DIRECTORY};${CINN_PYTHON_PRELOAD}")

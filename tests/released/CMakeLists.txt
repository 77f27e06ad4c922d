find_program(CINN_TEST_PYTHON python3 REQUIRED DOC "A Python with scripts/requirements/test.txt installed")
add_test(NAME released COMMAND ${CINN_TEST_PYTHON} -m pytest -q -p no:cacheprovider --tb=short ${CMAKE_CURRENT_SOURCE_DIR})
set_tests_properties(released PROPERTIES ENVIRONMENT "CINN_TEST_BIN=${CMAKE_RUNTIME_OUTPUT_DIRECTORY}")

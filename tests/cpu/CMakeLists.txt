# The CPU back end, through the C API.
find_program(CINN_TEST_PYTHON python3 REQUIRED)

file(GLOB files CONFIGURE_DEPENDS test_*.py)
foreach(file ${files})
  get_filename_component(name ${file} NAME_WE)
  string(REPLACE test_ cpu. name ${name})
  add_test(NAME ${name} COMMAND ${CINN_TEST_PYTHON} -m pytest -q -p no:cacheprovider --tb=short ${file})
  set_tests_properties(${name} PROPERTIES ENVIRONMENT "CINN_TEST_BIN=${CMAKE_RUNTIME_OUTPUT_DIRECTORY};${CINN_PYTHON_PRELOAD}")
endforeach()

# The tools, driven from their command lines by pytest.
find_program(CINN_TEST_PYTHON python3 REQUIRED DOC "A Python with scripts/requirements/test.txt installed")

add_library(clocked_driver MODULE clocked_driver.c)
target_compile_definitions(clocked_driver PRIVATE SIMULATOR="$<TARGET_FILE:cinnsim>")
target_link_libraries(clocked_driver PRIVATE ${CMAKE_DL_LIBS})

file(GLOB files CONFIGURE_DEPENDS test_*.py)
foreach(file ${files})
  get_filename_component(name ${file} NAME_WE)
  string(REPLACE test_ tools. name ${name})
  add_test(NAME ${name} COMMAND ${CINN_TEST_PYTHON} -m pytest -q -p no:cacheprovider --tb=short ${file})
  set_tests_properties(${name} PROPERTIES ENVIRONMENT "CINN_TEST_BIN=${CMAKE_RUNTIME_OUTPUT_DIRECTORY}")
endforeach()
# The longest start first.
set_tests_properties(tools.spills tools.kernels tools.models PROPERTIES COST 100)
add_test(NAME tools.tutorial COMMAND bash ${PROJECT_SOURCE_DIR}/tests/jit/run_examples.sh $<TARGET_FILE_DIR:cinnc>
  ${PROJECT_SOURCE_DIR}/docs/tutorial.md)
string(REGEX MATCHALL "-fsanitize=[a-z,-]+" sanitizers "${CMAKE_C_FLAGS} ${CMAKE_C_FLAGS_${build_type}}")
list(JOIN sanitizers " " sanitizers)
set_tests_properties(tools.tutorial PROPERTIES ENVIRONMENT "CINN_TEST_FLAGS=${sanitizers}")

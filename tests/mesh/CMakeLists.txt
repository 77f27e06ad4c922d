find_path(CINN_JSON_INCLUDE_DIR json-c/json.h REQUIRED)
find_library(CINN_JSON_LIBRARY json-c REQUIRED)
find_program(CINN_TEST_PYTHON python3 REQUIRED)

# Linked with the layers rather than with libcinn, so that threads can stand in for ranks.
add_executable(mesh_test call_test.cpp layout_test.cpp random_test.cpp reshape_test.cpp generator.cpp support.cpp world.cpp)
target_include_directories(mesh_test SYSTEM PRIVATE ${CINN_JSON_INCLUDE_DIR})
target_link_libraries(mesh_test PRIVATE cinn_api ${CINN_JSON_LIBRARY} GTest::gtest_main)
add_dependencies(mesh_test cinnsim)
foreach(suite Call Layout Random Reshape)
  string(TOLOWER ${suite} name)
  add_test(NAME mesh.${name} COMMAND mesh_test --gtest_filter=${suite}*)
endforeach()

# Without MPI, the tests that need it are skipped.
if(TARGET cinnmpi)
  add_dependencies(mesh_test cinnmpi)
  add_executable(mesh_transformer transformer.c)
  target_link_libraries(mesh_transformer PRIVATE cinn PkgConfig::CINN_MPI_C m)
  add_dependencies(mesh_transformer cinnsim)
endif()
add_test(NAME mesh.tools COMMAND ${CINN_TEST_PYTHON} -m pytest -q -p no:cacheprovider --tb=short
  ${CMAKE_CURRENT_SOURCE_DIR}/test_mesh_tools.py)
# Open MPI keeps memory to the end, in plug-ins that it has unloaded. The tests above look for cinn's own leaks.
set_tests_properties(mesh.tools PROPERTIES
  ENVIRONMENT "CINN_TEST_BIN=${CMAKE_RUNTIME_OUTPUT_DIRECTORY};LSAN_OPTIONS=detect_leaks=0")
add_test(NAME mesh.docs COMMAND bash ${PROJECT_SOURCE_DIR}/tests/jit/run_examples.sh $<TARGET_FILE_DIR:cinnc>
  ${PROJECT_SOURCE_DIR}/docs/sharding.md)

# Built libraries, the graph builder, and the installed package.
find_program(CINN_TEST_PYTHON python3 REQUIRED DOC "A Python with scripts/requirements/test.txt installed")

# Two static libraries in one program. For ThreadSanitizer: CINN_PRESET=threads ./dev test -R aot.threads
cinn_add_library(on_gpu typed.cinn FUNCTIONS scale pick)
cinn_add_library(on_cpu typed.cinn DEVICE cpu FUNCTIONS scale pick fill positives OPTIONS --views=any)
add_executable(aot_test builder_test.cpp threads_test.cpp typed_test.cpp)
target_compile_definitions(aot_test PRIVATE MODEL="${CMAKE_CURRENT_SOURCE_DIR}/typed.cinn"
  LIBRARY="${CMAKE_CURRENT_BINARY_DIR}/on_cpu.cinn/libon_cpu.so")
target_link_libraries(aot_test PRIVATE cinn on_gpu on_cpu GTest::gtest_main)
add_dependencies(aot_test cinnsim)
foreach(suite Builder Threads Typed)
  string(TOLOWER ${suite} name)
  add_test(NAME aot.${name} COMMAND aot_test --gtest_filter=${suite}*)
  # ThreadSanitizer cannot see OpenMP's own barriers.
  set_tests_properties(aot.${name} PROPERTIES ENVIRONMENT "CINN_CUDA_DRIVER=$<TARGET_FILE:cinnsim>;OMP_NUM_THREADS=1")
endforeach()

string(TOUPPER "${CMAKE_BUILD_TYPE}" configuration)
set(environment CINN_TEST_BIN=${CMAKE_RUNTIME_OUTPUT_DIRECTORY} PYTHONPATH=${PROJECT_SOURCE_DIR}/tests/tools
  CINN_TEST_CMAKE=${CMAKE_COMMAND} "CINN_TEST_FLAGS=${CMAKE_C_FLAGS} ${CMAKE_C_FLAGS_${configuration}}"
  CINN_TEST_CUDA_INCLUDE_DIR=${CINN_CUDA_INCLUDE_DIR})
set(suites build)
if(CINN_INSTALL)
  list(APPEND suites install)
endif()
foreach(name ${suites})
  add_test(NAME aot.${name} COMMAND ${CINN_TEST_PYTHON} -m pytest -q -p no:cacheprovider --tb=short
    ${CMAKE_CURRENT_SOURCE_DIR}/test_${name}.py)
  set_tests_properties(aot.${name} PROPERTIES ENVIRONMENT "${environment}")
endforeach()
add_test(NAME aot.docs COMMAND bash ${PROJECT_SOURCE_DIR}/tests/jit/run_examples.sh $<TARGET_FILE_DIR:cinnc>
  ${PROJECT_SOURCE_DIR}/docs/ahead-of-time.md)

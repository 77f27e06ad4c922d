# Failed allocations, driver calls and writes; memory over many calls; and what a real driver would demand.
find_program(CINN_TEST_PYTHON python3 REQUIRED DOC "A Python with scripts/requirements/test.txt installed")
find_path(CINN_JSON_INCLUDE_DIR json-c/json.h REQUIRED)
find_library(CINN_JSON_LIBRARY json-c REQUIRED)

add_library(exhausted_nvrtc MODULE exhausted_nvrtc.c)
add_library(faulty_disk MODULE faulty_disk.c)
target_link_libraries(faulty_disk PRIVATE ${CMAKE_DL_LIBS})

add_executable(faults_test assumptions_test.cpp failures_test.cpp memory_test.cpp heap.cpp scenarios.cpp
  ../jit/support.cpp ../mesh/world.cpp)
set_source_files_properties(heap.cpp PROPERTIES COMPILE_OPTIONS -O2) # every allocation goes through it
target_include_directories(faults_test PRIVATE ..)
target_include_directories(faults_test SYSTEM PRIVATE ${CINN_JSON_INCLUDE_DIR})
target_compile_definitions(faults_test PRIVATE MODELS="${PROJECT_SOURCE_DIR}/tests/models"
  EXHAUSTED_NVRTC="$<TARGET_FILE:exhausted_nvrtc>")
# LLVM's shared library comes first, so that --wrap leaves its allocations alone: it aborts when one fails.
cinn_ask_llvm(shared_llvm --link-shared --libfiles)
target_link_libraries(faults_test PRIVATE ${shared_llvm} cinn_api on_gpu ${CINN_JSON_LIBRARY} GTest::gtest_main)
set(wrapping LINKER:--no-as-needed)
foreach(name cinn_arena_alloc malloc calloc realloc aligned_alloc posix_memalign free mmap munmap pthread_create)
  list(APPEND wrapping LINKER:--wrap=${name})
endforeach()
target_link_options(faults_test PRIVATE ${wrapping})
add_dependencies(faults_test cinnsim exhausted_nvrtc)
add_test(NAME faults.in_turn COMMAND faults_test --gtest_filter=Each/*)
add_test(NAME faults.memory COMMAND faults_test --gtest_filter=On/Memory*)
add_test(NAME faults.assumptions COMMAND faults_test --gtest_filter=-Each/*:On/Memory*)

add_test(NAME faults.disk COMMAND ${CINN_TEST_PYTHON} -m pytest -q -p no:cacheprovider --tb=short
  ${CMAKE_CURRENT_SOURCE_DIR}/test_disk.py)
set_tests_properties(faults.disk PROPERTIES
  ENVIRONMENT "CINN_TEST_BIN=${CMAKE_RUNTIME_OUTPUT_DIRECTORY};PYTHONPATH=${PROJECT_SOURCE_DIR}/tests/tools")

if(TARGET cinn_onnxruntime AND NOT CINN_ADDRESS_SANITIZER) # heap.cpp finds its leaks
  add_library(faulty_provider MODULE faulty_provider.cpp heap.cpp $<TARGET_OBJECTS:cinn_onnxruntime>)
  target_link_libraries(faulty_provider PRIVATE ${shared_llvm} cinn_api)
  target_link_options(faulty_provider PRIVATE ${wrapping})
  add_test(NAME faults.provider COMMAND ${CINN_TEST_PYTHON} -m pytest -q -p no:cacheprovider --tb=short
    ${CMAKE_CURRENT_SOURCE_DIR}/test_provider.py)
  set_tests_properties(faults.provider PROPERTIES ENVIRONMENT CINN_TEST_BIN=${CMAKE_RUNTIME_OUTPUT_DIRECTORY})
endif()

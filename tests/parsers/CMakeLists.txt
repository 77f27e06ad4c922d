# What cinn reads: fuzz targets, untidy files and the limits.
option(CINN_LIBFUZZER "Link fuzz_parser with libFuzzer; without it, it only replays files" OFF)
find_program(CINN_TEST_PYTHON python3 REQUIRED)

add_executable(fuzz_parser targets.c)
target_link_libraries(fuzz_parser PRIVATE cinn_api)
if(CINN_LIBFUZZER)
  target_link_options(fuzz_parser PRIVATE -fsanitize=fuzzer)
else()
  target_sources(fuzz_parser PRIVATE replay.c)
endif()

file(GLOB files CONFIGURE_DEPENDS test_*.py)
foreach(file ${files})
  get_filename_component(name ${file} NAME_WE)
  string(REPLACE test_ parsers. name ${name})
  add_test(NAME ${name} COMMAND ${CINN_TEST_PYTHON} -m pytest -q -p no:cacheprovider --tb=short ${file})
  set_tests_properties(${name} PROPERTIES ENVIRONMENT "CINN_TEST_SANITIZED=${CINN_ADDRESS_SANITIZER};\
CINN_TEST_BIN=${CMAKE_RUNTIME_OUTPUT_DIRECTORY};PYTHONPATH=${PROJECT_SOURCE_DIR}/tests/tools:${PROJECT_SOURCE_DIR}/bench")
endforeach()

# What only a GPU can show. Here these run on the simulator; the bundle takes them to a card.
find_program(CINN_TEST_PYTHON python3 REQUIRED DOC "A Python with scripts/requirements/test.txt installed")

add_library(watched_driver MODULE watched_driver.c)
target_link_libraries(watched_driver PRIVATE ${CMAKE_DL_LIBS})

if(NOT TARGET cinn_python OR "${CMAKE_C_FLAGS} ${CMAKE_C_FLAGS_${build_type}}" MATCHES "-fsanitize")
  return()
endif()

function(cinn_gpu_test name)
  add_test(NAME gpu.${name} COMMAND ${CINN_TEST_PYTHON} -m pytest -q -p no:cacheprovider --tb=short
    ${CMAKE_CURRENT_SOURCE_DIR}/test_${name}.py)
  set_tests_properties(gpu.${name} PROPERTIES ENVIRONMENT
    "PYTHONPATH=${PROJECT_BINARY_DIR}/python:${PROJECT_SOURCE_DIR}/tests/tools;CINN_TEST_BIN=${CMAKE_RUNTIME_OUTPUT_DIRECTORY};${ARGN}")
endfunction()

foreach(name arrays graphs indices large libraries replay)
  cinn_gpu_test(${name} CINN_TEST_DEVICE=cuda CINN_CUDA_DRIVER=$<TARGET_FILE:cinnsim>)
endforeach()
cinn_gpu_test(bundle "CINN_TORCH_PYTHON=${CINN_TORCH_PYTHON}")

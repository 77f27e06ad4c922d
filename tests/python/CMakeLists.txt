# The Python package, from the build folder. ThreadSanitizer would need an interpreter that was built with it.
string(TOUPPER "${CMAKE_BUILD_TYPE}" build_type)
if(NOT TARGET cinn_python OR "${CMAKE_C_FLAGS} ${CMAKE_C_FLAGS_${build_type}}" MATCHES "-fsanitize=thread")
  return()
endif()
find_program(CINN_TEST_PYTHON python3 REQUIRED DOC "A Python with scripts/requirements/test.txt installed")
set(CINN_TORCH_PYTHON "" CACHE FILEPATH "A Python with scripts/requirements/torch.txt installed, for PyTorch's tests")

file(GLOB files CONFIGURE_DEPENDS test_*.py)
foreach(file ${files})
  get_filename_component(name ${file} NAME_WE)
  string(REGEX REPLACE "^test_" python. name ${name})
  set(python ${CINN_TEST_PYTHON})
  if(name MATCHES torch AND CINN_TORCH_PYTHON)
    set(python ${CINN_TORCH_PYTHON})
  elseif(name MATCHES "^python.torch" OR (name MATCHES wheel AND CINN_ADDRESS_SANITIZER)) # a wheel has its own build
    continue()
  endif()
  add_test(NAME ${name} COMMAND ${python} -m pytest -q -p no:cacheprovider --tb=short ${file})
  set_tests_properties(${name} PROPERTIES SKIP_RETURN_CODE 5 # the whole file is skipped
    ENVIRONMENT "PYTHONPATH=${PROJECT_BINARY_DIR}/python;CINN_TEST_BIN=${CMAKE_RUNTIME_OUTPUT_DIRECTORY};${CINN_PYTHON_PRELOAD}")
endforeach()
if(TEST python.wheel)
  set_tests_properties(python.wheel PROPERTIES COST 200) # it starts first
endif()

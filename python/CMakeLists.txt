# The Python package. The build folder's python/ can go on PYTHONPATH as it is.
find_package(Python 3.10 COMPONENTS Interpreter Development.Module)
if(NOT Python_FOUND)
  message(WARNING "The Python package is left out: it needs the headers of Python 3.10 or later (Debian: python3-dev)")
  return()
endif()

set(package ${CMAKE_CURRENT_BINARY_DIR}/cinn)
file(GLOB sources CONFIGURE_DEPENDS core/*.c)
add_library(cinn_python MODULE ${sources})
target_compile_definitions(cinn_python PRIVATE Py_LIMITED_API=0x030A0000 PY_SSIZE_T_CLEAN)
target_link_libraries(cinn_python PRIVATE cinn Python::Module)
set_target_properties(cinn_python PROPERTIES PREFIX "" OUTPUT_NAME _core SUFFIX .abi3.so
  LIBRARY_OUTPUT_DIRECTORY $<1:${package}>)

file(MAKE_DIRECTORY ${package})
file(GLOB entries CONFIGURE_DEPENDS cinn/*.py cinn/*.pyi cinn/py.typed cinn/*/__init__.py)
list(TRANSFORM entries REPLACE "(/python/cinn/[^/]+)/__init__.py$" "\\1")
foreach(entry ${entries} ${PROJECT_SOURCE_DIR}/kernels)
  get_filename_component(name ${entry} NAME)
  file(CREATE_LINK ${entry} ${package}/${name} SYMBOLIC)
endforeach()
file(CONFIGURE OUTPUT cinn.dist-info/METADATA CONTENT "Metadata-Version: 2.1\nName: cinn\nVersion: ${PROJECT_VERSION}\n")
file(CONFIGURE OUTPUT cinn.dist-info/entry_points.txt CONTENT "[torch_dynamo_backends]\ncinn = cinn._torch:backend\n")

# One static library for each layer of docs/architecture.md, from all the C files in its folder.
function(cinn_layer name)
  file(GLOB_RECURSE sources CONFIGURE_DEPENDS ${name}/*.c)
  if(sources)
    add_library(cinn_${name} STATIC ${sources})
    target_link_libraries(cinn_${name} PUBLIC ${ARGN})
  endif()
endfunction()

# Makes SYMBOL.c, a table of the built-in kernels.
function(cinn_embed_kernels symbol header type)
  file(GLOB kernels CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/kernels/*.cinn)
  add_custom_command(OUTPUT ${symbol}.c
    COMMAND ${CMAKE_COMMAND} -DOUTPUT=${symbol}.c -DFOLDER=${PROJECT_SOURCE_DIR}/kernels -DHEADER=${header} -DTYPE=${type}
      -DSYMBOL=${symbol} -P ${PROJECT_SOURCE_DIR}/cmake/Embed.cmake
    DEPENDS ${PROJECT_SOURCE_DIR}/cmake/Embed.cmake ${PROJECT_SOURCE_DIR}/kernels ${kernels})
endfunction()

cinn_layer(base m)
cinn_layer(ir cinn_base)
cinn_embed_kernels(cinn_kernel_sources ir/text/syntax.h cinn_kernel_source)
target_sources(cinn_ir PRIVATE cinn_kernel_sources.c)
cinn_layer(import cinn_ir)
cinn_layer(lower cinn_ir)
cinn_layer(runtime cinn_base OpenMP::OpenMP_C Threads::Threads ${CMAKE_DL_LIBS})
cinn_layer(codegen cinn_lower cinn_llvm Threads::Threads ${CMAKE_DL_LIBS})
cinn_layer(api cinn_codegen cinn_import cinn_runtime)
set_property(SOURCE codegen/cuda/nvrtc.c PROPERTY COMPILE_DEFINITIONS CINN_CUDA_INCLUDE_DIR="${CINN_NVRTC_NEIGHBOUR}")
target_compile_definitions(cinn_api PRIVATE CINN_VERSION="${PROJECT_VERSION}")
# The disk cache tells builds apart by their build ID.
target_link_options(cinn_api INTERFACE LINKER:--build-id)

# The runtime once more, without debugging information. libcinn carries this archive, and links it into what it builds.
file(GLOB_RECURSE deployed_sources CONFIGURE_DEPENDS runtime/*.c)
add_library(cinn_deployed STATIC ${deployed_sources} base/error.c base/fork_gate.c)
target_compile_options(cinn_deployed PRIVATE -g0 -ffunction-sections -fdata-sections)
target_link_libraries(cinn_deployed PRIVATE OpenMP::OpenMP_C)
set_target_properties(cinn_deployed PROPERTIES INTERPROCEDURAL_OPTIMIZATION OFF
  ARCHIVE_OUTPUT_DIRECTORY $<1:${CMAKE_CURRENT_BINARY_DIR}>)
add_dependencies(cinn_codegen cinn_deployed)
set_source_files_properties(codegen/aot/embedded.c PROPERTIES
  OBJECT_DEPENDS ${CMAKE_CURRENT_BINARY_DIR}/libcinn_deployed.a
  COMPILE_DEFINITIONS "CINN_RUNTIME_FOLDER=\"${CMAKE_CURRENT_BINARY_DIR}\";CINN_PROJECT_FOLDER=\"${PROJECT_SOURCE_DIR}\"")
set_property(SOURCE codegen/aot/link.c PROPERTY COMPILE_DEFINITIONS CINN_OPENMP_LIBRARIES="-l${CINN_OPENMP_LIBRARY}")

# The public library. LLVM stays hidden in it, since PyTorch and Triton bring their own.
add_library(cinn SHARED $<TARGET_OBJECTS:cinn_api>)
target_link_libraries(cinn PRIVATE cinn_api)
target_include_directories(cinn INTERFACE $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include>)
set_target_properties(cinn PROPERTIES VERSION ${PROJECT_VERSION} SOVERSION 1
  LINK_DEPENDS ${CMAKE_CURRENT_SOURCE_DIR}/api/exports.map)
target_link_options(cinn PRIVATE LINKER:--version-script=${CMAKE_CURRENT_SOURCE_DIR}/api/exports.map
  LINKER:--gc-sections LINKER:--as-needed LINKER:-z,nodelete)

add_subdirectory(sim)
add_subdirectory(mpi)
add_subdirectory(provider)

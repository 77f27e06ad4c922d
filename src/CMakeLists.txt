# One static library for each layer of docs/architecture.md, from all the C files in its folder.
function(cinn_layer name)
  file(GLOB_RECURSE sources CONFIGURE_DEPENDS ${name}/*.c)
  if(sources)
    add_library(cinn_${name} STATIC ${sources})
    target_link_libraries(cinn_${name} PUBLIC ${ARGN})
  endif()
endfunction()

cinn_layer(base m)
cinn_layer(ir cinn_base)
cinn_layer(import cinn_ir)
cinn_layer(lower cinn_ir)
cinn_layer(runtime cinn_base OpenMP::OpenMP_C Threads::Threads ${CMAKE_DL_LIBS})
cinn_layer(codegen cinn_lower cinn_llvm Threads::Threads ${CMAKE_DL_LIBS})
cinn_layer(jit cinn_codegen cinn_import cinn_runtime)
set_property(SOURCE codegen/cuda/nvrtc.c PROPERTY COMPILE_DEFINITIONS CINN_CUDA_INCLUDE_DIR="${CINN_CUDA_INCLUDE_DIR}")
target_compile_definitions(cinn_jit PRIVATE CINN_VERSION="${PROJECT_VERSION}")
# The disk cache tells builds apart by their build ID.
target_link_options(cinn_jit INTERFACE LINKER:--build-id)

# The public library. LLVM stays hidden in it, since PyTorch and Triton bring their own.
add_library(cinn SHARED $<TARGET_OBJECTS:cinn_jit>)
target_link_libraries(cinn PRIVATE cinn_jit)
target_include_directories(cinn INTERFACE $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include>)
set_target_properties(cinn PROPERTIES VERSION ${PROJECT_VERSION} SOVERSION 1
  LINK_DEPENDS ${CMAKE_CURRENT_SOURCE_DIR}/jit/exports.map)
target_link_options(cinn PRIVATE LINKER:--version-script=${CMAKE_CURRENT_SOURCE_DIR}/jit/exports.map
  LINKER:--gc-sections LINKER:--as-needed LINKER:-z,nodelete)

add_subdirectory(sim)

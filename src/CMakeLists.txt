# One object library for each layer of docs/architecture.md, from all the C files in its folder.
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

add_subdirectory(sim)

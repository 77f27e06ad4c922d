cinn_embed_kernels(library_kernels common/library.h library_kernel)

file(GLOB sources CONFIGURE_DEPENDS common/*.c)
add_library(cinn_tools STATIC ${sources} library_kernels.c)
target_include_directories(cinn_tools PUBLIC .)
target_include_directories(cinn_tools SYSTEM PUBLIC ${CINN_JSON_INCLUDE_DIR})
target_link_libraries(cinn_tools PUBLIC cinn ${CINN_JSON_LIBRARY} ${CMAKE_DL_LIBS} m)

function(cinn_tool name)
  file(GLOB sources CONFIGURE_DEPENDS ${name}/*.c)
  add_executable(${name} ${sources} ${ARGN})
  target_link_libraries(${name} PRIVATE cinn_tools)
  add_dependencies(${name} cinnsim)
endfunction()

cinn_tool(cinnc)

add_custom_command(OUTPUT page_template.c
  COMMAND ${CMAKE_COMMAND} -DOUTPUT=page_template.c -DSYMBOL=page_template
    -DFILE=${CMAKE_CURRENT_SOURCE_DIR}/cinnbench/page.html -P ${PROJECT_SOURCE_DIR}/cmake/Embed.cmake
  DEPENDS ${PROJECT_SOURCE_DIR}/cmake/Embed.cmake cinnbench/page.html)
cinn_tool(cinnbench page_template.c)
target_link_libraries(cinnbench PRIVATE Threads::Threads)
# The peak must be the processor's in any build.
set_property(SOURCE cinnbench/peak.c PROPERTY COMPILE_OPTIONS -O2 -ffp-contract=fast -fno-sanitize=all)

file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.c)
add_library(cinnsim SHARED ${sources})
target_link_libraries(cinnsim PRIVATE cinn_base Threads::Threads m)

# Whole test suites run on the simulator, so it is optimised in every build type. Register rows are read as many types.
target_compile_options(cinnsim PRIVATE -O2 -fno-strict-aliasing -fno-math-errno -fno-trapping-math)
set_source_files_properties(ptx/lanes.c ptx/mma.c PROPERTIES COMPILE_OPTIONS "-O3;-g1")

# -Bsymbolic keeps the entry points that it hands out its own, when the real driver is in the process too.
target_link_options(cinnsim PRIVATE LINKER:-Bsymbolic LINKER:--exclude-libs,ALL
  LINKER:--version-script=${CMAKE_CURRENT_SOURCE_DIR}/exports.map)

find_package(GTest REQUIRED)

# Each folder here with a CMakeLists.txt holds the tests of one layer.
file(GLOB suites CONFIGURE_DEPENDS */CMakeLists.txt)
foreach(suite ${suites})
  get_filename_component(folder ${suite} DIRECTORY)
  add_subdirectory(${folder})
endforeach()

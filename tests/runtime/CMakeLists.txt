add_executable(runtime_test runtime_test.cpp toy.c)
target_link_libraries(runtime_test PRIVATE cinn_runtime cinnsim GTest::gtest_main)
target_compile_definitions(runtime_test PRIVATE SIMULATOR="$<TARGET_FILE_NAME:cinnsim>")
add_test(NAME runtime COMMAND runtime_test)

# Not under ThreadSanitizer, which cannot see OpenMP's own barriers.
string(TOUPPER "${CMAKE_BUILD_TYPE}" configuration)
if(NOT "${CMAKE_C_FLAGS} ${CMAKE_C_FLAGS_${configuration}}" MATCHES sanitize=thread)
  add_executable(team_test team_test.cpp crew.c)
  target_link_libraries(team_test PRIVATE cinn_runtime GTest::gtest_main)
  add_test(NAME runtime.team COMMAND team_test)
endif()

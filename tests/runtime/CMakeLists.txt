add_executable(runtime_test runtime_test.cpp toy.c)
target_link_libraries(runtime_test PRIVATE cinn_runtime cinnsim GTest::gtest_main)
target_compile_definitions(runtime_test PRIVATE SIMULATOR="$<TARGET_FILE_NAME:cinnsim>")
add_test(NAME runtime COMMAND runtime_test)

# Link a test with this to call code that may raise; see shim.h.
add_library(cinn_test_shim STATIC shim.c)
target_include_directories(cinn_test_shim PUBLIC ${PROJECT_SOURCE_DIR}/tests)
target_link_libraries(cinn_test_shim PUBLIC cinn_ir)

find_path(CINN_JSON_INCLUDE_DIR json-c/json.h REQUIRED)
find_library(CINN_JSON_LIBRARY json-c REQUIRED)

# Linked with the layers rather than with libcinn, so that faults.c can come between them.
add_executable(jit_test api_test.cpp cache_test.cpp call_test.cpp host_test.cpp ladder_test.cpp prepare_test.cpp stages_test.cpp
  alignment_test.cpp overlap_test.cpp lifetime_test.cpp support.cpp faults.c
  host_check.c repeat_test.cpp scale_test.cpp)
target_include_directories(jit_test SYSTEM PRIVATE ${CINN_JSON_INCLUDE_DIR})
target_link_libraries(jit_test PRIVATE cinn_api ${CINN_JSON_LIBRARY} GTest::gtest_main)
foreach(name cinn_program_build cinn_lower cinn_emit_cuda cinn_nvrtc_warm_up cinn_arena_alloc malloc calloc
    pthread_mutex_lock cinn_map_get cinn_host_object)
  target_link_options(jit_test PRIVATE LINKER:--wrap=${name})
endforeach()
add_dependencies(jit_test cinnsim)
foreach(suite Alignment Api Cache Call Host Ladder Lifetime Overlap Prepare Scale Stages)
  string(TOLOWER ${suite} name)
  add_test(NAME jit.${name} COMMAND jit_test --gtest_filter=${suite}*)
endforeach()

add_executable(jit_from_c99 from_c99.c)
set_target_properties(jit_from_c99 PROPERTIES C_STANDARD 99 C_EXTENSIONS OFF)
target_compile_options(jit_from_c99 PRIVATE -pedantic-errors)
target_link_libraries(jit_from_c99 PRIVATE cinn)
add_dependencies(jit_from_c99 cinnsim)
add_test(NAME jit.c99 COMMAND jit_from_c99)

add_test(NAME jit.exports COMMAND ${CMAKE_COMMAND} -DNM=${CMAKE_NM} -DLIBRARY=$<TARGET_FILE:cinn>
  -DEXPECTED=${CMAKE_CURRENT_SOURCE_DIR}/exports.txt -P ${CMAKE_CURRENT_SOURCE_DIR}/exports.cmake)
add_test(NAME jit.docs COMMAND bash ${CMAKE_CURRENT_SOURCE_DIR}/run_examples.sh $<TARGET_FILE_DIR:cinnc>
  ${PROJECT_SOURCE_DIR}/docs/dynamic-shapes.md)

add_executable(jit_speed EXCLUDE_FROM_ALL speed.c)
target_link_libraries(jit_speed PRIVATE cinn ${CMAKE_DL_LIBS})
add_dependencies(jit_speed cinnsim)
add_test(NAME jit.repeat COMMAND jit_test --gtest_filter=Repeat*)

# cinn_add_library(<target> <model> [SHARED] [NAME <name>] [DEVICE cuda|cpu] [ARCHITECTURES <arch>...]
#                  [FUNCTIONS <fn>...] [TYPES <T=type,...>...] [DIMS <dim=size,...>...] [OPTIONS <flag>...]
#                  [DEPENDS <file>...])
#
# Builds a .cinn or .onnx file ahead of time, again whenever it changes. What links <target> can include <name>.h.
function(cinn_add_library target model)
  cmake_parse_arguments(PARSE_ARGV 2 given "SHARED" "NAME;DEVICE" "ARCHITECTURES;FUNCTIONS;TYPES;DIMS;OPTIONS;DEPENDS")
  if(given_UNPARSED_ARGUMENTS)
    message(FATAL_ERROR "cinn_add_library does not take ${given_UNPARSED_ARGUMENTS}")
  endif()
  if(NOT given_NAME)
    string(MAKE_C_IDENTIFIER ${target} given_NAME)
  endif()
  if(NOT given_DEVICE)
    set(given_DEVICE cuda)
  endif()
  get_filename_component(model "${model}" ABSOLUTE)
  file(GLOB weights "${model}.data" "${model}_data") # where exporters put them

  list(TRANSFORM given_FUNCTIONS PREPEND --fn=)
  list(TRANSFORM given_TYPES PREPEND --type=)
  list(TRANSFORM given_DIMS PREPEND --dim=)
  set(flags --name=${given_NAME} --device=${given_DEVICE} ${given_FUNCTIONS} ${given_TYPES} ${given_DIMS} ${given_OPTIONS})
  if(given_ARCHITECTURES)
    list(JOIN given_ARCHITECTURES , architectures)
    list(APPEND flags --arch=${architectures})
  endif()

  set(folder "${CMAKE_CURRENT_BINARY_DIR}/${target}.cinn")
  set(stem "${folder}/lib${given_NAME}")
  file(MAKE_DIRECTORY "${folder}")
  add_custom_command(OUTPUT "${folder}/${given_NAME}.h" "${stem}.a" "${stem}.so"
    COMMAND cinn::cinnc build "${model}" -o "${folder}" ${flags}
    DEPENDS cinn::cinnc $<TARGET_FILE:cinn::cinn> "${model}" ${weights} ${given_DEPENDS}
    COMMENT "Building ${given_NAME} with cinnc" VERBATIM)
  add_custom_target(${target}_build ALL DEPENDS "${stem}.a")

  add_library(${target} INTERFACE)
  add_dependencies(${target} ${target}_build)
  target_include_directories(${target} INTERFACE "$<BUILD_INTERFACE:${folder}>")
  if(given_SHARED)
    target_link_libraries(${target} INTERFACE "${stem}.so")
    return()
  endif()
  target_link_libraries(${target} INTERFACE "${stem}.a" ${CMAKE_DL_LIBS} m pthread)
  if(given_DEVICE STREQUAL cpu)
    get_property(openmp GLOBAL PROPERTY CINN_OPENMP_LIBRARY)
    target_link_libraries(${target} INTERFACE ${openmp})
  endif()
endfunction()

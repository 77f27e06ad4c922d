// libcinn carries all that a built library is made from, so it needs no file beside it. The build gives the folders.
#include "codegen/aot/writer.h"

#define CINN_INCLUDE_FOLDER CINN_PROJECT_FOLDER "/include"
#define CINN_SOURCE_FOLDER CINN_PROJECT_FOLDER "/src"

// clang-format off
#define FILES(X)                                                      \
  X(archive, CINN_RUNTIME_FOLDER, "libcinn_deployed.a")               \
  X(public, CINN_INCLUDE_FOLDER, "cinn/cinn.h")                       \
  X(arithmetic, CINN_SOURCE_FOLDER, "base/arithmetic.h")              \
  X(error, CINN_SOURCE_FOLDER, "base/error.h")                        \
  X(device, CINN_SOURCE_FOLDER, "runtime/device/device.h")            \
  X(product, CINN_SOURCE_FOLDER, "runtime/device/product.h")          \
  X(storage, CINN_SOURCE_FOLDER, "runtime/run/storage.h")             \
  X(faults, CINN_SOURCE_FOLDER, "runtime/run/faults.h")               \
  X(executable, CINN_SOURCE_FOLDER, "runtime/run/executable.h")       \
  X(recording, CINN_SOURCE_FOLDER, "runtime/run/recording.h")         \
  X(tensor, CINN_SOURCE_FOLDER, "runtime/run/tensor.h")               \
  X(routine, CINN_SOURCE_FOLDER, "runtime/run/routine.h")             \
  X(abi, CINN_SOURCE_FOLDER, "runtime/abi.h")                         \
  X(built, CINN_SOURCE_FOLDER, "runtime/built/built.h")               \
  X(descriptor, CINN_SOURCE_FOLDER, "runtime/descriptor.h")

#define X(name, folder, path)                                                                  \
  __asm__(".pushsection .rodata\n"                                                             \
          "cinn_embedded_" #name ": .incbin \"" folder "/" path "\"\n"                         \
          "cinn_embedded_" #name "_end:\n"                                                     \
          ".popsection");                                                                      \
  extern const unsigned char cinn_embedded_##name[] __attribute__((visibility("hidden")));     \
  extern const unsigned char cinn_embedded_##name##_end[] __attribute__((visibility("hidden")));
FILES(X)
#undef X

#define X(name, folder, path) {path, cinn_embedded_##name, cinn_embedded_##name##_end},
const cinn_embedded_file cinn_embedded_files[] = {FILES(X)};
const int cinn_embedded_file_count = CINN_COUNT(cinn_embedded_files);
// clang-format on

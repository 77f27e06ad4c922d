// Stands in for libFuzzer with any compiler: fuzz_parser --parser=NAME FILE... gives each file to the parser.
#include "base/file.h"
#include "targets.h"

#include <stdio.h>

static void replay(cinn_context *context, void *path) {
  cinn_bytes file = cinn_file_read(context, path);
  LLVMFuzzerTestOneInput(cinn_copy(context, file.data, file.size, 1), file.size);
}

int main(int argc, char **argv) {
  LLVMFuzzerInitialize(&argc, &argv);
  for (int i = 2; i < argc; i++) {
    fprintf(stderr, "%s\n", argv[i]);
    cinn_context context = {0};
    cinn_status status = cinn_protect(&context, replay, argv[i]);
    cinn_context_release(&context);
    if (status != CINN_OK) return 1;
  }
  return 0;
}

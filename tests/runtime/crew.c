#include "crew.h"

#include "runtime/run/executable.h"

#include <omp.h>
#include <stdlib.h>

// The frame's arguments are the launches and their count. Each launch is a variant.
static int run(cinn_frame *frame) {
  const crew_launch *launches = (const crew_launch *)(uintptr_t)frame->arguments[0];
  int count = (int)frame->arguments[1], status = 0;
  for (int i = 0; i < count && !status; i++)
    status = frame->launch(frame, i, count == 1, &(uint64_t){(uintptr_t)launches[i].state}, launches[i].grid_x,
                           launches[i].grid_y, launches[i].block_x, 1, 0, 0);
  return status;
}

bool crew_run(int threads, const crew_launch *launches, int count) {
  cinn_error error;
  cinn_storage storage = {0};
  cinn_executable executable = {0};
  if (cinn_cpu_device_open(threads, &storage.device, &error) != CINN_OK) return false;
  cinn_kernel_form *kernels = calloc((size_t)count, sizeof *kernels);
  cinn_executable_form form = {.run = run, .kernel_count = count, .kernels = kernels};
  bool ok = kernels && cinn_executable_init(&executable, &form, &storage, &error) == CINN_OK;
  for (int i = 0; ok && i < count; i++) {
    kernels[i].first_divisor_slot = 1;
    ok = cinn_executable_load(&executable, i, &(cinn_kernel_image){.function = launches[i].kernel}, &error) == CINN_OK;
  }
  cinn_frame frame = {.arguments = (uint64_t[]){(uintptr_t)launches, (uint64_t)count}};
  ok = ok && cinn_executable_run(&executable, &frame, (cinn_queue){0}, &error) == CINN_OK;
  cinn_executable_release(&executable);
  free(kernels);
  cinn_device_drop(storage.device);
  return ok;
}

bool crew_is_gathered(void) { return omp_in_parallel(); }

// What lowering knows of the machine that a plan is for. Schedules take their limits from here and nowhere else.
//
// A target is in no key of the disk cache: code is stored under its own text, so whatever a field changes is in the
// key.
#pragma once

#include <stdbool.h>

typedef enum cinn_target_kind { CINN_TARGET_GPU, CINN_TARGET_CPU } cinn_target_kind;

// A CPU's instruction that multiplies four pairs of bytes and adds them to a sum: VNNI's, whose first is unsigned; or
// sdot.
typedef enum cinn_dots { CINN_NO_DOTS, CINN_MIXED_DOTS, CINN_SIGNED_DOTS } cinn_dots;

typedef struct cinn_target {
  cinn_target_kind kind;
  // Of a GPU, 90 for sm_90. A built library has one plan for all its architectures, so this is the oldest of them.
  int architecture;
  int vector_bytes; // the widest access of a thread
  int shared_bytes; // a block's shared memory, or about what a task may keep on its stack
  bool has_multiply_add;
  bool has_matrix_library; // cuBLAS
  int vector_registers;    // of a CPU
  int panel_bytes; // of a row of packed weights, if that is not the register tile's: all of a library's plans share one
                   // copy
  // Of a CPU. These are typical rather than measured, so that results do not depend on the machine's caches.
  int line_bytes, page_bytes, first_cache_bytes, last_cache_bytes;
  cinn_dots dots;
} cinn_target;

static inline cinn_target cinn_gpu_target(int architecture, bool has_matrix_library) {
  return (cinn_target){CINN_TARGET_GPU, architecture, 16, 48 << 10, true, has_matrix_library, 0, 0, 0, 0, 0, 0,
                       CINN_NO_DOTS};
}

// What a block may have if its launch asks. Some GPUs have more, but two blocks then share a multiprocessor.
static inline int cinn_most_dynamic_shared_bytes(const cinn_target *gpu) {
  return (gpu->architecture < 80 ? 64 : 96) << 10;
}

static inline cinn_target cinn_cpu_target(int vector_bytes, int vector_registers) {
  return (cinn_target){.kind = CINN_TARGET_CPU,
                       .architecture = 0,
                       .vector_bytes = vector_bytes,
                       .shared_bytes = 64 << 10,
                       .has_multiply_add = vector_bytes >= 32,
                       .has_matrix_library = false,
                       .vector_registers = vector_registers,
                       .panel_bytes = 0,
                       .line_bytes = 64,
                       .page_bytes = 4096,
                       .first_cache_bytes = 32 << 10,
                       .last_cache_bytes = 8 << 20,
                       .dots = CINN_NO_DOTS};
}

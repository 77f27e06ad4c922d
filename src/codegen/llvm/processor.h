// The processors that CPU kernels can be compiled for.
#pragma once

#include "lower/plan/target.h"

typedef struct cinn_processor {
  const char *name, *features; // as LLVM spells them
  int vector_bytes, vector_registers;
  bool converts_halves;                     // has instructions between f16 and f32
  const char *adds_pairs, *adds_byte_pairs; // LLVM's names for x86's pmaddwd and pmaddubsw of one vector, or NULL
  cinn_dots dots;
} cinn_processor;

// `name` is "native" or a level of this machine's architecture, such as "x86-64-v3". NULL if it is neither.
const cinn_processor *cinn_processor_find(const char *name);
// "native, x86-64, ...", for messages.
const char *cinn_processor_names(void);
// Whether this machine has every feature of `processor`.
bool cinn_processor_is_present(const cinn_processor *processor);

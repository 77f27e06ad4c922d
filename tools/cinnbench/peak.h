// The rate of multiply-adds that the CPU reaches in registers, with its widest vectors.
#pragma once

#include "common/process.h"

typedef struct peak {
  double narrow, wide; // multiply-adds each second, in f32 and in f64
  int vector_bits;
} peak;

bool peak_measure(int threads, peak *result, failure *error);

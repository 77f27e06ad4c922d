// The discrete Fourier transform, in n log n.
#pragma once

#include "import/call.h"

// In f64. `imaginary` is NULL for real numbers.
typedef struct cinn_complex {
  cinn_node *real, *imaginary;
} cinn_complex;

// The first `bins` of the forward transform of each row of a matrix.
cinn_complex cinn_fourier(cinn_graph *graph, cinn_complex x, cinn_dim bins);

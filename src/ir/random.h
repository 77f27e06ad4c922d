// Random numbers as a function of a seed and of an element's place, so they fuse like any elementwise op and no
// schedule changes them. The generator is Philox2x32-10 (Salmon, Moraes, Dror and Shaw, 2011). A seed is an integer
// scalar.
#pragma once

#include "ir/build.h"

// A u64 that is new for each call, and for each trip of a loop.
cinn_node *cinn_call_seed(cinn_graph *graph);
// Another seed for each `stream`.
cinn_node *cinn_split_seed(cinn_graph *graph, cinn_node *seed, uint64_t stream);

// As u64.
cinn_node *cinn_random_bits(cinn_graph *graph, cinn_node *seed, const cinn_shape *shape);
// Floats from 0 up to but excluding 1.
cinn_node *cinn_random_uniform(cinn_graph *graph, cinn_node *seed, const cinn_shape *shape, cinn_type type);
// With mean 0 and deviation 1.
cinn_node *cinn_random_normal(cinn_graph *graph, cinn_node *seed, const cinn_shape *shape, cinn_type type);

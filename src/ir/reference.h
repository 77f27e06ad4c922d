// The reference interpreter: what a finished graph means, computed plainly on the host.
//
// It works out concrete shapes with its own code, from operand shapes and evaluated attributes, and never reads a
// node's symbolic shape except as the attribute of a reshape, broadcast, slice or iota. It only reads the graph.
// Narrow floats are held at f32 precision, and rounded at a cast and at outputs. Sums accumulate in double.
#pragma once

#include "ir/program.h"

typedef struct cinn_reference_options {
  bool exact;       // round narrow floats after every op
  bool cross_check; // as cinn_reference_shapes does
} cinn_reference_options;

// A result for each of graph->outputs, then of graph->updates, with its data in `context`. Raises CINN_BAD_INPUT where
// the graph does not serve the call, and where an index is out of range.
cinn_argument *cinn_reference_run(cinn_context *context, const cinn_graph *graph, const cinn_sample *call,
                                  cinn_reference_options options);

// The outputs' types and shapes, with no data; it reads only what cinn_check_call does. Raises CINN_INTERNAL_ERROR,
// naming the op and both shapes, where a node's symbolic shape differs from its concrete one.
cinn_argument *cinn_reference_shapes(cinn_context *context, const cinn_graph *graph, const cinn_sample *call);

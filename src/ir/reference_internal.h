// What the parts of the reference interpreter share.
#pragma once

#include "ir/reference.h"

// Works out the type and shape of every node at one call, by id. `values` are the symbols'.
cinn_argument *cinn_concrete_shapes(cinn_context *context, const cinn_graph *graph, const cinn_sample *call,
                                    const int64_t *values, bool cross_check);
int64_t cinn_concrete_dim(cinn_context *context, const cinn_node *node, cinn_dim dim, const int64_t *values);

// An elementwise op other than a bitcast, on `count` values of each operand. The results replace operands[0], and are
// not yet rounded or wrapped to their type.
void cinn_reference_map(const cinn_node *node, cinn_scalar *const *operands, int count);
// A binary op on one pair.
cinn_scalar cinn_reference_combine(cinn_op op, cinn_type type, cinn_scalar a, cinn_scalar b);
// A scan or a sort of row-major elements of the type `from`, into ones of the type `to`.
void cinn_reference_ordered(cinn_context *context, const cinn_node *node, const cinn_argument *shape, cinn_type from,
                            const void *in, cinn_type to, void *out);

// Writes the product to `data`, as result->type. The operands' types are those that they are stored in. Returns false
// when memory is short.
bool cinn_reference_matmul(const cinn_argument *a, const cinn_argument *b, const cinn_argument *result, void *data);

#include "ir/ops.h"

const cinn_op_info cinn_ops[CINN_OP_COUNT] = {
#define X(id, name, arity, cost, flags) {name, arity, cost, flags},
    CINN_OPS(X)
#undef X
};

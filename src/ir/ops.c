#include "ir/ops.h"

const cinn_op_info cinn_ops[CINN_OP_COUNT] = {
#define X(id, name, arity, cost, rule, flags) {name, arity, cost, flags, CINN_RULE_##rule},
    CINN_OPS(X)
#undef X
};

#include "lower/plan/verify.h"

#include "lower/kernel/kernel.h"

#define REQUIRE(holds, invariant) CINN_RULE(self->context, self->kernel->variant->name, holds, invariant)

typedef const cinn_instruction *ref;

typedef struct verifier {
  cinn_context *context;
  const cinn_kernel *kernel;
  bool on_gpu;
  bool *in_scope, *diverges; // by id; the latter, whether the threads of a block may see different values
  int64_t shared_bytes;
} verifier;

static void verify_op(const verifier *self, ref x) {
  bool converts = x->op == CINN_OP_CAST || x->op == CINN_OP_BITCAST, selects = x->op == CINN_OP_SELECT;
  ref first = x->operands[selects];
  for (int i = 0; i < cinn_ops[x->op].arity; i++) {
    ref operand = x->operands[i];
    REQUIRE(operand && operand->type == (selects && !i ? CINN_TYPE_BOOL : first->type),
            "an op's operands have one type");
    REQUIRE(operand->lanes == 1 || operand->lanes == x->lanes, "an operand has its op's lanes, or one");
  }
  REQUIRE(converts || x->type == (cinn_op_has(x->op, CINN_OP_COMPARES) ? CINN_TYPE_BOOL : first->type),
          "an op's type follows from its operands'");
  REQUIRE(converts || selects || !cinn_is_narrow_float(first->type), "narrow floats are only moved and converted");
}

static void verify_access(const verifier *self, ref x) {
  ref memory = x->operands[CINN_ACCESS_MEMORY], offset = x->operands[CINN_ACCESS_OFFSET];
  REQUIRE(offset->type == self->kernel->index_type &&
              (offset->lanes == 1 || (offset->lanes == x->lanes && !x->aligned)),
          "an offset is one index, or one for each lane");
  ref value = x->operands[CINN_ACCESS_VALUE];
  REQUIRE(!value || (value->type == x->type && value->lanes == x->lanes), "a store has its value's type");
  if (memory->opcode == CINN_DO_SHARED) return;
  const cinn_signature *signature = self->kernel->variant->signature;
  REQUIRE(memory->opcode == CINN_DO_ARGUMENT && memory->number < signature->buffers.count &&
              (memory->type == x->type || (!value && cinn_type_bytes(memory->type) == 1)),
          "an access goes to shared memory, or to a buffer of its type");
  const cinn_buffer *buffer = signature->buffers.items[memory->number];
  bool is_writable = buffer->updated || buffer->kind == CINN_BUFFER_OUTPUT || buffer->kind == CINN_BUFFER_WORKSPACE;
  REQUIRE(!value || (is_writable && self->kernel->written[memory->number]), "inputs and constants are not stored to");
}

static void verify_instruction(verifier *self, ref x) {
  cinn_instruction *const *operands = x->operands;
  switch (x->opcode) {
  case CINN_DO_OP: verify_op(self, x); break;
  case CINN_DO_LOAD:
  case CINN_DO_STORE: verify_access(self, x); break;
  case CINN_DO_COPY:
    REQUIRE(operands[0]->opcode == CINN_DO_ARGUMENT &&
                (operands[0]->type == x->type || cinn_type_bytes(operands[0]->type) == 1) &&
                operands[3]->opcode == CINN_DO_SHARED,
            "a copy goes from a buffer of its type to shared memory");
    break;
  case CINN_DO_SHARED: self->shared_bytes += x->number; break;
  case CINN_DO_GET:
  case CINN_DO_SET:
    REQUIRE(operands[0]->opcode == CINN_DO_VARIABLE && operands[0]->type == x->type &&
                !operands[0]->number == !operands[1],
            "a variable keeps its type, and has an index if it is an array");
    break;
  case CINN_DO_IF:
    REQUIRE(operands[0]->type == CINN_TYPE_BOOL && operands[0]->lanes == 1, "a condition is one bool");
    break;
  case CINN_DO_FOR:
    REQUIRE(x->body->list.count && x->body->list.items[0]->opcode == CINN_DO_COUNTER, "a loop opens with its counter");
    for (int i = 0; i < 3; i++)
      REQUIRE(!x->number || operands[i]->opcode == CINN_DO_CONSTANT, "an unrolled loop has constant bounds");
    break;
  default: break;
  }
}

// `is_divergent`: some threads of a block may skip it, or go round it more often than others.
static void verify_block(verifier *self, const cinn_block *block, bool is_divergent) {
  CINN_EACH (item, block->list) {
    ref x = *item;
    const cinn_opcode_info *info = &cinn_opcodes[x->opcode];
    REQUIRE(!(self->on_gpu ? info->not_on_gpus : info->not_on_cpus), "its target has each instruction");
    bool diverges = is_divergent && !cinn_is_pure(x);
    for (int i = 0; i < CINN_MOST_OPERANDS; i++) {
      ref operand = x->operands[i];
      REQUIRE(operand ? operand->opcode <= CINN_DO_COORDINATE || self->in_scope[operand->id] : !(info->needed >> i & 1),
              "an instruction's operands come before it, in its block or one around it");
      if (operand)
        diverges |=
            operand->opcode == CINN_DO_COORDINATE ? operand->number <= CINN_THREAD_Y : self->diverges[operand->id];
    }
    verify_instruction(self, x);
    bool is_joint = x->opcode == CINN_DO_BARRIER || x->opcode == CINN_DO_VOTE;
    REQUIRE(!is_joint || !is_divergent, "all threads of a block reach each barrier");
    diverges &= !is_joint;
    self->diverges[x->opcode == CINN_DO_SET ? x->operands[0]->id : x->id] = diverges;
    self->in_scope[x->id] = !cinn_has_effect(x);
    if (x->body) verify_block(self, x->body, diverges);
  }
  CINN_EACH (x, block->list) self->in_scope[(*x)->id] = false;
}

void cinn_verify_kernel(cinn_context *context, const cinn_kernel *kernel, const cinn_target *target) {
  size_t count = (size_t)kernel->instruction_count;
  verifier *self = &(verifier){context,
                               kernel,
                               target->kind == CINN_TARGET_GPU,
                               CINN_ARRAY(context, bool, count),
                               CINN_ARRAY(context, bool, count),
                               0};
  verify_block(self, &kernel->body, false);
  REQUIRE(kernel->variant->shared_bytes <= cinn_most_dynamic_shared_bytes(target),
          "its shared memory fits the target's");
  // A CPU's limit leaves out the margins of its arrays.
  REQUIRE(self->shared_bytes <= (int64_t)target->shared_bytes * (self->on_gpu ? 1 : 2),
          "its shared memory fits the target's");
}

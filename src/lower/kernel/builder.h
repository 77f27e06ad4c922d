// Writing kernel IR. Pure instructions are shared, folded where that is exact, and hoisted as they are made.
#pragma once

#include "lower/kernel/kernel.h"

typedef struct cinn_builder {
  cinn_context *context;
  cinn_kernel *kernel;
  cinn_block *block;
  cinn_map pure;
} cinn_builder;

typedef cinn_instruction *cinn_ref;

typedef struct cinn_span {
  cinn_ref begin, end;
} cinn_span;

// Any instruction, from a model of it.
cinn_ref cinn_do(cinn_builder *builder, cinn_instruction model);
// Names `x`, unless it has a name. Returns it.
cinn_ref cinn_named(cinn_ref x, const char *name);
// Drops what is unused, and counts uses.
void cinn_builder_finish(cinn_builder *builder);

cinn_ref cinn_do_constant(cinn_builder *builder, cinn_type type, cinn_scalar value);
// `value` as any type.
cinn_ref cinn_do_number(cinn_builder *builder, cinn_type type, int64_t value);
cinn_ref cinn_do_coordinate(cinn_builder *builder, cinn_coordinate which);
cinn_ref cinn_do_lane(cinn_builder *builder, int lanes);
cinn_ref cinn_do_spread(cinn_builder *builder, cinn_ref x, int lanes);
// `b` is NULL for unary ops.
cinn_ref cinn_do_op(cinn_builder *builder, cinn_op op, cinn_ref a, cinn_ref b);
cinn_ref cinn_do_approximate(cinn_builder *builder, cinn_op op, cinn_ref a, cinn_ref b);
cinn_ref cinn_do_multiply_add(cinn_builder *builder, cinn_ref a, cinn_ref b, cinn_ref c);
cinn_ref cinn_do_dot(cinn_builder *builder, cinn_word_form form, cinn_ref sum, cinn_ref a, cinn_ref b);
cinn_ref cinn_do_widen_pairs(cinn_builder *builder, cinn_ref x);
// The f32 at each offset of a table of that length, which is held in registers. Any offset is safe.
enum { CINN_TABLE_LENGTH = 16 };
cinn_ref cinn_do_look_up(cinn_builder *builder, cinn_ref memory, cinn_ref offsets);
cinn_ref cinn_do_reciprocal(cinn_builder *builder, cinn_ref x);
// A NULL condition holds.
cinn_ref cinn_do_select(cinn_builder *builder, cinn_ref condition, cinn_ref yes, cinn_ref no);
cinn_ref cinn_do_not(cinn_builder *builder, cinn_ref x);
cinn_ref cinn_do_both(cinn_builder *builder, cinn_ref a, cinn_ref b);
cinn_ref cinn_do_cast(cinn_builder *builder, cinn_ref x, cinn_type type);
// A cast whose result is packed, if the type is narrow and there are several lanes.
cinn_ref cinn_do_pack(cinn_builder *builder, cinn_ref x, cinn_type type);
cinn_ref cinn_do_bitcast(cinn_builder *builder, cinn_ref x, cinn_type type);
cinn_ref cinn_do_interleave(cinn_builder *builder, const cinn_ref *vectors, int count, int part);
cinn_ref cinn_do_alternate(cinn_builder *builder, cinn_ref x, int first);
// Each operand stands for `lanes`.
cinn_ref cinn_do_weave(cinn_builder *builder, cinn_ref even, cinn_ref odd, int lanes);
// A vector of `count` scalars, which is a power of two; GPUs only.
cinn_ref cinn_do_join(cinn_builder *builder, const cinn_ref *scalars, int count);
cinn_ref cinn_do_part(cinn_builder *builder, cinn_ref x, int first, int lanes);
cinn_ref cinn_do_fold(cinn_builder *builder, cinn_op op, cinn_ref start, cinn_ref x);

// Arithmetic on the kernel's index type.
cinn_ref cinn_index_number(cinn_builder *builder, int64_t value);
cinn_ref cinn_index_op(cinn_builder *builder, cinn_op op, cinn_ref a, cinn_ref b);
cinn_ref cinn_index_add(cinn_builder *builder, cinn_ref a, cinn_ref b);
cinn_ref cinn_index_sub(cinn_builder *builder, cinn_ref a, cinn_ref b);
cinn_ref cinn_index_mul(cinn_builder *builder, cinn_ref a, cinn_ref b);
cinn_ref cinn_index_min(cinn_builder *builder, cinn_ref a, cinn_ref b);
cinn_ref cinn_index_less(cinn_builder *builder, cinn_ref a, cinn_ref b);
cinn_ref cinn_index_is_zero(cinn_builder *builder, cinn_ref a);
cinn_ref cinn_index_offset(cinn_builder *builder, cinn_ref a, int64_t amount);
cinn_ref cinn_index_scale(cinn_builder *builder, cinn_ref a, int64_t factor);
// These round down. The divisor is a power of two.
cinn_ref cinn_index_shrink(cinn_builder *builder, cinn_ref a, int64_t divisor);
cinn_ref cinn_index_wrap(cinn_builder *builder, cinn_ref a, int64_t divisor);
// Takes the fastest-moving digit off `place`, by a real division: for what a thread or a task does once.
cinn_ref cinn_take_digit(cinn_builder *builder, cinn_ref *place, cinn_ref base);

// A variable takes its type and lanes from the first value that it is set to. `count` is 0 for a single one.
cinn_ref cinn_do_variable(cinn_builder *builder, const char *name, int count);
// A single variable that starts as x.
cinn_ref cinn_do_start(cinn_builder *builder, const char *name, cinn_ref x);
cinn_ref cinn_do_get(cinn_builder *builder, cinn_ref variable, cinn_ref index);
void cinn_do_set(cinn_builder *builder, cinn_ref variable, cinn_ref index, cinn_ref x);

cinn_ref cinn_do_shared(cinn_builder *builder, const char *name, int bytes);
// A plain access, with as many lanes as its offset.
static inline cinn_access cinn_at(cinn_ref memory, cinn_ref offset) {
  return (cinn_access){memory, offset, .lanes = 1};
}
// These give and take bools as bools.
cinn_ref cinn_do_load(cinn_builder *builder, cinn_access access, cinn_type type);
void cinn_do_store(cinn_builder *builder, cinn_access access, cinn_type type, cinn_ref x);
void cinn_do_prefetch(cinn_builder *builder, cinn_ref memory, cinn_ref offset, int level);
cinn_ref cinn_do_shuffle(cinn_builder *builder, cinn_shuffle_kind kind, cinn_ref x, cinn_ref lane);
cinn_ref cinn_do_vote(cinn_builder *builder, cinn_ref x);
void cinn_do_barrier(cinn_builder *builder);
// `from` is aligned, and has 16 bytes.
void cinn_do_copy(cinn_builder *builder, cinn_access from, cinn_type type, cinn_ref shared, cinn_ref offset);
void cinn_do_commit(cinn_builder *builder);
void cinn_do_await(cinn_builder *builder, int pending);
cinn_ref cinn_do_load_fragment(cinn_builder *builder, cinn_ref shared, cinn_ref offset, cinn_type type,
                               bool transposes);
cinn_ref cinn_do_multiply_fragments(cinn_builder *builder, cinn_word_form form, cinn_ref a, cinn_ref b, int half,
                                    cinn_ref c);

// Each opens a block, which cinn_end closes. Loops return their counter. A NULL condition holds.
void cinn_begin_if(cinn_builder *builder, cinn_ref condition);
// For the end of an unrolled loop's body, where a condition that fails would fail in all later turns. Each turn then
// comes after the one before, and can step on from its addresses.
void cinn_begin_while(cinn_builder *builder, cinn_ref condition);
cinn_ref cinn_begin_for(cinn_builder *builder, const char *name, cinn_ref begin, cinn_ref end, cinn_ref step);
cinn_ref cinn_begin_unrolled(cinn_builder *builder, const char *name, int count);
void cinn_end(cinn_builder *builder);

// Kernel IR as statements. Neighbouring vector instructions share one loop over the lanes, and a short expression that
// is used once is written where it is used.
#include "codegen/cuda/emit.h"

#include "codegen/cuda/writer.h"
#include "lower/plan/names.h"

#include <inttypes.h>
#include <string.h>

enum { LONGEST_INLINE = 64 };

typedef const cinn_instruction *ref;

typedef struct note {
  const char *text; // its name, or its expression
  int run;          // the lane loop that computes it, or 0
  bool ends_run;    // the open lane loop is written before it
  bool escapes;     // is used outside its lane loop, so it is a Vec
  bool stays;       // is not written where it is used
} note;

typedef struct emitter {
  cinn_cuda_writer writer;
  cinn_context *context;
  note *notes; // by instruction id
  cinn_map names;
  cinn_text text, lane_text;
  int depth, runs, run_lanes, run_statements, temporaries;
} emitter;

static bool is_lanewise(ref x) {
  if (x->opcode == CINN_DO_FOLD) return true;
  return x->lanes > 1 && !x->packed && (cinn_is_pure(x) || (x->opcode == CINN_DO_LOAD && !x->aligned));
}

// Written anew in every lane loop that wants it.
static bool is_trivial(ref x) { return x->opcode == CINN_DO_LANE || x->opcode == CINN_DO_SPREAD; }
static int loop_lanes(ref x) { return x->opcode == CINN_DO_FOLD ? x->operands[1]->lanes : x->lanes; }

static void plan_block(emitter *self, const cinn_block *block) {
  int run = ++self->runs, lanes = 0;
  CINN_EACH (item, block->list) {
    ref x = *item;
    note *own = &self->notes[x->id];
    bool lanewise = is_lanewise(x);
    own->ends_run = cinn_has_effect(x) || x->opcode == CINN_DO_SHUFFLE || x->opcode == CINN_DO_VOTE ||
                    (lanewise && lanes && lanes != loop_lanes(x));
    for (int i = 0; i < CINN_MOST_OPERANDS; i++) {
      ref operand = x->operands[i];
      own->ends_run |= operand && self->notes[operand->id].run == run && (!lanewise || operand->opcode == CINN_DO_FOLD);
    }
    if (own->ends_run) run = ++self->runs;
    if (lanewise) own->run = run;
    lanes = lanewise ? loop_lanes(x) : own->ends_run ? 0 : lanes;
    bool reads_lanes = lanewise || x->opcode == CINN_DO_FAULT || (x->opcode == CINN_DO_STORE && !x->aligned);
    for (int i = 0; i < CINN_MOST_OPERANDS; i++) {
      ref operand = x->operands[i];
      if (!operand) continue;
      note *used = &self->notes[operand->id];
      used->escapes |= used->run && used->run != own->run && !(is_trivial(operand) && reads_lanes);
      used->stays |= operand->block != block || (operand->lanes == 1 && reads_lanes && x->lanes > 1);
    }
    if (x->body) plan_block(self, x->body);
  }
}

static const char *fresh_name(emitter *self, const char *hint) {
  cinn_context *context = self->context;
  const char *base = hint ? cinn_identifier(context, hint) : cinn_format(context, "t%d", self->temporaries++);
  if (cinn_cuda_is_reserved(base)) base = cinn_format(context, "the_%s", base);
  const char *name = base;
  for (int copy = 2; cinn_map_get(&self->names, name, strlen(name)); copy++)
    name = cinn_format(context, "%s_%d", base, copy);
  cinn_map_put(context, &self->names, name, strlen(name), self);
  return name;
}

static const char *type_text(const emitter *self, ref x) {
  int bytes = x->lanes * cinn_type_bytes(x->type);
  if (x->packed) return bytes < 4 ? "Vec<u16, 1>" : cinn_format(self->context, "Vec<u32, %d>", bytes / 4);
  return x->lanes == 1 ? cinn_type_name(x->type)
                       : cinn_format(self->context, "Vec<%s, %d>", cinn_type_name(x->type), x->lanes);
}

// Without the parentheses that enclose all of it.
static const char *bare(const emitter *self, const char *text) {
  int depth = 0;
  for (const char *c = text; *c && *text == '('; c++) {
    depth += (*c == '(') - (*c == ')');
    if (!depth) return c[1] ? text : cinn_format(self->context, "%.*s", (int)(c - text - 1), text + 1);
  }
  return text;
}

static const char *whole(const emitter *self, ref x) {
  static const char *const coordinates[] = {"threadIdx.x", "threadIdx.y", "blockDim.x",
                                            "blockDim.y",  "blockIdx.x",  "blockIdx.y"};
  if (x->opcode == CINN_DO_CONSTANT) return cinn_cuda_constant(self->context, x->type, x->constant);
  if (x->opcode == CINN_DO_COORDINATE)
    return cinn_format(self->context, "(%s)%s", cinn_type_name(x->type), coordinates[x->number]);
  return self->notes[x->id].text;
}

// `which` is "l", or any expression if x is not computed in the open lane loop.
static const char *lane_at(emitter *self, ref x, const char *which) {
  if (x->lanes == 1) return whole(self, x);
  if (x->opcode == CINN_DO_LANE) return x->type == CINN_TYPE_I32 ? which : cinn_format(self->context, "(i64)%s", which);
  if (x->opcode == CINN_DO_SPREAD) return whole(self, x->operands[0]);
  const note *own = &self->notes[x->id];
  if (x->packed)
    return cinn_format(self->context, "(%s)%s(%s, %s)", cinn_type_name(x->type),
                       cinn_cuda_helper(&self->writer, cinn_type_bytes(x->type) == 1 ? "byte_at" : "half_at"),
                       own->text, which);
  return own->run && !own->escapes ? own->text : cinn_format(self->context, "%s[%s]", own->text, which);
}

static const char *lane(emitter *self, ref x) { return lane_at(self, x, "l"); }

static void line(emitter *self, const char *format, ...) CINN_PRINTF(2);
static void line(emitter *self, const char *format, ...) {
  va_list args;
  va_start(args, format);
  cinn_append(self->context, &self->text, "%*s", 2 * self->depth, "");
  cinn_vappend(self->context, &self->text, format, args);
  cinn_append(self->context, &self->text, "\n");
  va_end(args);
}

static void lane_line(emitter *self, ref x, const char *statement) {
  self->run_lanes = loop_lanes(x);
  self->run_statements++;
  cinn_append(self->context, &self->lane_text, "%*s%s\n", 2 * self->depth + 2, "", statement);
}

static void end_run(emitter *self) {
  const char *statements = cinn_text_chars(&self->lane_text);
  if (self->run_statements == 1)
    line(self, "LANES(%d) %.*s", self->run_lanes, (int)self->lane_text.length - 2 * self->depth - 3,
         statements + 2 * (size_t)self->depth + 2);
  else if (self->run_statements)
    line(self, "LANES(%d) {\n%s%*s}", self->run_lanes, statements, 2 * self->depth, "");
  self->lane_text = (cinn_text){0};
  self->run_statements = 0;
}

// The memory of an access, as a pointer to its elements.
static const char *memory(const emitter *self, ref access) {
  ref base = access->operands[CINN_ACCESS_MEMORY];
  return base->opcode == CINN_DO_ARGUMENT && (base->type == access->type || base->type == CINN_TYPE_BOOL)
             ? whole(self, base)
             : cinn_format(self->context, "((%s *)%s)", cinn_type_name(access->type), whole(self, base));
}

static const char *element(emitter *self, ref access) {
  ref offset = access->operands[CINN_ACCESS_OFFSET];
  bool follows = access->lanes > offset->lanes;
  ref base = access->operands[CINN_ACCESS_MEMORY];
  if (base->opcode == CINN_DO_ARGUMENT && cinn_type_bytes(base->type) < cinn_type_bytes(access->type))
    return cinn_format(self->context, "%s(%s, %s%s)", cinn_cuda_helper(&self->writer, "word_at"), whole(self, base),
                       lane(self, offset), follows ? " + l" : "");
  return cinn_format(self->context, "%s[%s%s]", memory(self, access),
                     follows ? lane(self, offset) : bare(self, lane(self, offset)), follows ? " + l" : "");
}

// When one lane of an access happens, or NULL for always.
static const char *lane_condition(emitter *self, ref access) {
  static const char *const forms[] = {"%s%s", "%sl >= %s", "%sl < %s"};
  cinn_text text = {0};
  for (int i = 0; i < CINN_COUNT(forms); i++) {
    ref limit = access->operands[CINN_ACCESS_MASK + i];
    if (limit) cinn_append(self->context, &text, forms[i], text.length ? " && " : "", lane(self, limit));
  }
  return text.chars;
}

static const char *address(const emitter *self, ref access) {
  CINN_ENSURE(self->context, !access->operands[CINN_ACCESS_FIRST] && !access->operands[CINN_ACCESS_END]);
  return cinn_format(self->context, "%s + %s", memory(self, access), whole(self, access->operands[CINN_ACCESS_OFFSET]));
}

static const char *load_expression(emitter *self, ref x) {
  cinn_context *context = self->context;
  ref mask = x->operands[CINN_ACCESS_MASK];
  if (!x->aligned) {
    const char *condition = lane_condition(self, x);
    return condition ? cinn_format(context, "(%s ? %s : (%s)0)", condition, element(self, x), cinn_type_name(x->type))
                     : element(self, x);
  }
  const char *type = type_text(self, x), *load = cinn_format(context, "*(const %s *)(%s)", type, address(self, x));
  return mask ? cinn_format(context, "(%s ? %s : %s{})", whole(self, mask), load, type) : load;
}

static const char *op_expression(emitter *self, ref x) {
  cinn_context *context = self->context;
  ref first = x->operands[0];
  if (x->packed && x->op == CINN_OP_CAST) {
    const char *helper = first->type == x->type ? "pack" : cinn_format(context, "pack_%s", cinn_type_name(x->type));
    return cinn_format(context, "%s<%s>(%s)", cinn_cuda_helper(&self->writer, helper), type_text(self, x),
                       whole(self, first));
  }
  if (first->packed && first->type == CINN_TYPE_BF16 && x->type == CINN_TYPE_F32)
    return cinn_format(context, "%s(%s, l)", cinn_cuda_helper(&self->writer, "bf16_at"), whole(self, first));
  const char *operands[3] = {0};
  for (int i = 0; i < 3 && x->operands[i]; i++)
    operands[i] = x->packed ? whole(self, x->operands[i]) : lane(self, x->operands[i]);
  return cinn_cuda_op(&self->writer, x, operands);
}

static const char *quotient_expression(emitter *self, ref x) {
  const char *n = lane(self, x->operands[0]), *by = whole(self, x->operands[1]);
  if (x->operands[2])
    return cinn_format(self->context, "%s(%s, %s, %s)", cinn_cuda_helper(&self->writer, "quotient"), bare(self, n), by,
                       whole(self, x->operands[2]));
  return cinn_format(self->context, "(%s)((u%d)%s / %s)", cinn_type_name(x->type), 8 * cinn_type_bytes(x->type), n, by);
}

static const char *variable(const emitter *self, ref access) {
  const char *name = whole(self, access->operands[0]);
  return access->operands[1] ? cinn_format(self->context, "%s[%s]", name, bare(self, whole(self, access->operands[1])))
                             : name;
}

static const char *fragments_expression(emitter *self, ref x) {
  cinn_word_form form = cinn_word_form_of(x->number / 2);
  const char *helper = cinn_format(self->context, "multiply_%s", cinn_type_name(x->operands[0]->type)), *kinds = "";
  if (cinn_is_of_words(form)) {
    helper = cinn_is_float(form.a) ? "multiply_f8" : "multiply_bytes";
    cinn_type first = cinn_is_float(form.a) ? CINN_TYPE_F8E4M3 : CINN_TYPE_I8;
    kinds = cinn_format(self->context, ", %d", 2 * (form.a != first) + (form.b != first));
  }
  return cinn_format(self->context, "%s<%d%s>(%s, %s, %s)", cinn_cuda_helper(&self->writer, helper), x->number % 2 * 2,
                     kinds, whole(self, x->operands[0]), whole(self, x->operands[1]), whole(self, x->operands[2]));
}

static const char *expression(emitter *self, ref x) {
  switch (x->opcode) {
  case CINN_DO_OP: return op_expression(self, x);
  case CINN_DO_QUOTIENT: return quotient_expression(self, x);
  case CINN_DO_MULTIPLY_ADD:
    return cinn_format(self->context, "::fmaf(%s, %s, %s)", lane(self, x->operands[0]), lane(self, x->operands[1]),
                       lane(self, x->operands[2]));
  case CINN_DO_RECIPROCAL:
    return cinn_format(self->context, "%s(%s)", cinn_cuda_helper(&self->writer, "fast_reciprocal"),
                       bare(self, lane(self, x->operands[0])));
  case CINN_DO_ALTERNATE: return lane_at(self, x->operands[0], x->number ? "(2 * l + 1)" : "(2 * l)");
  case CINN_DO_PART:
    return lane_at(self, x->operands[0], cinn_format(self->context, x->lanes > 1 ? "(l + %d)" : "%d", x->number));
  case CINN_DO_LOAD_FRAGMENT:
    return cinn_format(self->context, "%s<%s, %d>(%s)", cinn_cuda_helper(&self->writer, "load_fragment"),
                       type_text(self, x), x->number, address(self, x));
  case CINN_DO_MULTIPLY_FRAGMENTS: return fragments_expression(self, x);
  case CINN_DO_WEAVE:
    return cinn_format(self->context, "(l %% 2 ? %s : %s)", lane_at(self, x->operands[1], "(l / 2)"),
                       lane_at(self, x->operands[0], "(l / 2)"));
  case CINN_DO_LOAD: return load_expression(self, x);
  case CINN_DO_GET: return variable(self, x);
  case CINN_DO_VOTE:
    return cinn_format(self->context, "__syncthreads_and(%s)", bare(self, whole(self, x->operands[0])));
  case CINN_DO_SHUFFLE:
    return cinn_format(self->context, "__shfl%s_sync(~0u, %s%s, %s)", x->number == CINN_SHUFFLE_XOR ? "_xor" : "",
                       cinn_type_bytes(x->type) < 4 ? "(i32)" : "", whole(self, x->operands[0]),
                       bare(self, whole(self, x->operands[1])));
  default: return lane(self, x);
  }
}

static void write_fold(emitter *self, ref x) {
  const char *name = self->notes[x->id].text = fresh_name(self, x->name);
  line(self, "%s %s = %s;", type_text(self, x), name, bare(self, whole(self, x->operands[0])));
  const char *operands[] = {name, lane(self, x->operands[1]), NULL};
  lane_line(self, x,
            cinn_format(self->context, "%s = %s;", name, bare(self, cinn_cuda_op(&self->writer, x, operands))));
}

static void write_value(emitter *self, ref x) {
  note *own = &self->notes[x->id];
  if (is_trivial(x) && !own->escapes) return;
  const char *text = expression(self, x);
  bool short_lived = cinn_is_pure(x) && !x->packed && x->uses == 1 && !x->name && !own->escapes && !own->stays;
  if (short_lived && strlen(text) <= LONGEST_INLINE) {
    own->text = text;
    return;
  }
  own->text = fresh_name(self, x->opcode == CINN_DO_GET && !x->name
                                   ? cinn_format(self->context, "%s_now", whole(self, x->operands[0]))
                                   : x->name);
  text = bare(self, text);
  if (!own->run) {
    line(self, "const %s %s = %s;", x->lanes > 1 ? "auto" : type_text(self, x), own->text, text);
  } else if (own->escapes) {
    line(self, "%s %s;", type_text(self, x), own->text);
    lane_line(self, x, cinn_format(self->context, "%s[l] = %s;", own->text, text));
  } else {
    lane_line(self, x, cinn_format(self->context, "const %s %s = %s;", cinn_type_name(x->type), own->text, text));
  }
}

static const char *guard(const emitter *self, const char *condition) {
  return condition ? cinn_format(self->context, "if (%s) ", bare(self, condition)) : "";
}

static const char *each_lane(const emitter *self, ref x) {
  return x->lanes > 1 ? cinn_format(self->context, "LANES(%d) ", x->lanes) : "";
}

static void write_store(emitter *self, ref x) {
  ref value = x->operands[CINN_ACCESS_VALUE];
  if (x->contended && !x->op) {
    const char *when = guard(self, lane_condition(self, x)),
               *helper = cinn_cuda_helper(&self->writer, "store_contended");
    if (x->aligned)
      line(self, "%s%s(%s, %s);", when, helper, address(self, x), whole(self, value));
    else
      line(self, "%s%s*(volatile %s *)&%s = %s;", each_lane(self, x), when, cinn_type_name(x->type), element(self, x),
           bare(self, lane(self, value)));
    return;
  }
  if (x->op) {
    const char *operands[] = {"old", "x", NULL}, *type = cinn_type_name(x->type);
    const char *how = x->op == CINN_OP_ADD ? ""
                                           : cinn_format(self->context, ", [](%s old, %s x) { return %s; }", type, type,
                                                         bare(self, cinn_cuda_op(&self->writer, x, operands)));
    line(self, "%s%s%s(&%s, %s%s);", each_lane(self, x), guard(self, lane_condition(self, x)),
         cinn_cuda_helper(&self->writer, *how ? "atomic_apply" : "atomic_add"), element(self, x),
         bare(self, lane(self, value)), how);
    return;
  }
  if (!x->aligned) {
    line(self, "%s%s%s = %s;", each_lane(self, x), guard(self, lane_condition(self, x)), element(self, x),
         bare(self, lane(self, value)));
    return;
  }
  line(self, "%s*(%s *)(%s) = %s;", guard(self, lane_condition(self, x)), type_text(self, x), address(self, x),
       whole(self, value));
}

static void write_block(emitter *self, const cinn_block *block);

static void write_loop(emitter *self, ref x) {
  ref counter = x->body->list.items[0];
  const char *name = self->notes[counter->id].text = fresh_name(self, counter->name);
  line(self, x->number ? "#pragma unroll" : "#pragma unroll 1");
  line(self, "for (%s %s = %s; %s < %s; %s += %s) {", type_text(self, counter), name,
       bare(self, whole(self, x->operands[0])), name, whole(self, x->operands[1]), name,
       bare(self, whole(self, x->operands[2])));
  write_block(self, x->body);
}

static void write_instruction(emitter *self, ref x) {
  note *own = &self->notes[x->id];
  cinn_instruction *const *operands = x->operands;
  switch (x->opcode) {
  case CINN_DO_COUNTER: break;
  case CINN_DO_FOLD: write_fold(self, x); break;
  case CINN_DO_VARIABLE:
    own->text = fresh_name(self, x->name);
    line(self, "%s %s%s;", type_text(self, x), own->text,
         x->number ? cinn_format(self->context, "[%d]", x->number) : "");
    break;
  case CINN_DO_SHARED:
    own->text = fresh_name(self, x->name);
    if (x->number)
      line(self, "__shared__ __align__(16) u8 %s[%d];", own->text, x->number);
    else
      line(self, "extern __shared__ __align__(128) u8 %s[];", own->text);
    break;
  case CINN_DO_COPY:
    line(self, "%s((%s *)%s + %s, %s + %s, %s);", cinn_cuda_helper(&self->writer, "start_copy"),
         cinn_type_name(x->type), whole(self, operands[3]), whole(self, operands[4]), memory(self, x),
         whole(self, operands[1]), operands[2] ? bare(self, whole(self, operands[2])) : "true");
    break;
  case CINN_DO_COMMIT: line(self, "%s();", cinn_cuda_helper(&self->writer, "commit_copies")); break;
  case CINN_DO_AWAIT: line(self, "%s<%d>();", cinn_cuda_helper(&self->writer, "await_copies"), x->number); break;
  case CINN_DO_SET: line(self, "%s = %s;", variable(self, x), bare(self, whole(self, operands[2]))); break;
  case CINN_DO_STORE: write_store(self, x); break;
  case CINN_DO_FAULT:
    line(self, "%s%s%s(%s, %d, %s, %s);", each_lane(self, x), guard(self, lane(self, operands[1])),
         cinn_cuda_helper(&self->writer, "report_fault"), whole(self, operands[0]), x->number, lane(self, operands[2]),
         whole(self, operands[3]));
    break;
  case CINN_DO_BARRIER: line(self, "__syncthreads();"); break;
  case CINN_DO_IF:
    if (x->number) line(self, "if (!(%s)) break;", bare(self, whole(self, operands[0])));
    line(self, "%s{", guard(self, x->number ? NULL : whole(self, operands[0])));
    write_block(self, x->body);
    break;
  case CINN_DO_FOR: write_loop(self, x); break;
  default: write_value(self, x);
  }
}

static void write_block(emitter *self, const cinn_block *block) {
  self->depth++;
  CINN_EACH (x, block->list) {
    if (self->notes[(*x)->id].ends_run) end_run(self);
    write_instruction(self, *x);
  }
  end_run(self);
  self->depth--;
  line(self, "}");
}

static void write_signature(emitter *self) {
  const cinn_kernel *kernel = self->writer.kernel;
  const cinn_signature *signature = kernel->variant->signature;
  line(self, "extern \"C\" __global__ void __launch_bounds__(%d, 1) %s(", kernel->most_threads, kernel->variant->name);
  for (int slot = 0; slot < kernel->slot_count; slot++) {
    ref argument = kernel->arguments[slot];
    const char *name = self->notes[argument->id].text = argument->uses ? fresh_name(self, argument->name) : "";
    bool is_pointer = slot < signature->buffers.count && signature->buffers.items[slot]->kind != CINN_BUFFER_SCALAR;
    bool is_read_only =
        is_pointer && !kernel->written[slot] && signature->buffers.items[slot]->kind != CINN_BUFFER_FAULT;
    int size = slot - signature->buffers.count;
    cinn_dim value = size >= 0 && size < signature->sizes.count ? signature->sizes.items[size].value : NULL;
    const char *meaning =
        *name && value && !cinn_dim_as_atom(value)
            ? cinn_format(self->context, " // %s", cinn_printable(self->context, cinn_dim_text(self->context, value)))
            : "";
    line(self, "    %s%s%s%s%s%s%s", is_read_only ? "const " : "", cinn_type_name(argument->type),
         is_pointer ? " *__restrict__" : "", *name ? " " : "", name, slot + 1 < kernel->slot_count ? "," : ") {",
         meaning);
  }
}

const char *cinn_emit_cuda(cinn_context *context, const cinn_kernel *kernel) {
  emitter self = {.writer = {context, kernel, 0},
                  .context = context,
                  .notes = CINN_ARRAY(context, note, (size_t)kernel->instruction_count)};
  plan_block(&self, &kernel->body);
  write_signature(&self);
  write_block(&self, &kernel->body);
  return cinn_format(context, "// %s\n// %s; %d-bit indices\n\n%s\n%s", kernel->origin, kernel->summary,
                     8 * cinn_type_bytes(kernel->index_type), cinn_cuda_prelude(&self.writer),
                     cinn_text_chars(&self.text));
}

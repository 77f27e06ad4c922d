// The C file of a built library: the tables of runtime/built/built.h, and each plan's check of a call's sizes.
#include "codegen/aot/writer.h"
#include "ir/builder.h"
#include "ir/stages.h"
#include "ir/text.h"

#include <inttypes.h>
#include <string.h>

enum { IMAGE_ALIGNMENT = 16, MOST_OUTLINED_ELEMENTS = 1024 };

typedef struct table_writer {
  cinn_c_text out;
  cinn_context *context;
  const cinn_aot_library *library;
  FILE *data;
  size_t data_size;
  cinn_map constants; // that are in the data, by address and size
  int check;          // the number of the last plan that has one of its own
} table_writer;

// Returns where the bytes will be, in C. Write errors show when the file is closed.
static const char *add_data(table_writer *self, cinn_bytes bytes, size_t alignment) {
  for (; self->data_size % alignment; self->data_size++) fputc(0, self->data);
  const char *address = cinn_format(self->context, "cinn_data + %zu", self->data_size);
  if (bytes.size) fwrite(bytes.data, 1, bytes.size, self->data);
  self->data_size += bytes.size;
  return address;
}

static const char *string(const table_writer *self, const char *text) { return cinn_c_string(self->context, text); }

static const char *located(cinn_context *context, cinn_location at, const char *text) {
  char *place = cinn_format(context, "%s", cinn_aot_place(context, at));
  for (char *c = place; *c; c++)
    if (*c == '{') *c = '(';
  return cinn_format(context, "%s%s%s", place, *place ? ": " : "", text);
}

// Plans.

static void put_condition(table_writer *self, cinn_c_dims *dims, const cinn_aot_function *function,
                          const cinn_condition *condition) {
  cinn_context *context = self->context;
  const char *left = cinn_c_dim(dims, condition->left), *right = cinn_c_dim(dims, condition->right);
  cinn_text values = {0};
  for (int i = 0; i < condition->value_count; i++)
    cinn_append(context, &values, "%s, ", cinn_c_dim(dims, condition->values[i]));
  const char *message = condition->message;
  if (condition->frozen && function->constants)
    message = cinn_format(context, "%s was built only for %s", function->name, function->constants);
  PUT(&self->out, "  holds = %s %s %s;\n  if (overflow) goto overflowed;\n", left,
      cinn_relation_text(condition->relation), right);
  PUT(&self->out, "  if (!holds) return cinn_built_refuse(%s, %s, %d, (int64_t[]){%s0});\n",
      condition->guard ? "CINN_UNSUPPORTED" : "CINN_BAD_INPUT", string(self, located(context, condition->at, message)),
      condition->value_count, cinn_text_chars(&values));
}

static void put_symbol(table_writer *self, cinn_c_dims *dims, const cinn_graph *graph, cinn_dim symbol,
                       const char *value) {
  int id = cinn_dim_as_atom(symbol)->id;
  cinn_c_declare(dims, symbol, value);
  if (graph->pauses.count) PUT(&self->out, "  if (values) values[%d] = a%d;\n", id, id);
}

// A cinn_built_check, which does what cinn_check_call does. Where there is a host program, that decides what is served,
// and this only says why not.
static void put_check(table_writer *self, const cinn_aot_function *function, const cinn_graph *graph, int number) {
  cinn_c_dims dims = {.out = &self->out};
  PUT(&self->out,
      "\nstatic cinn_status cinn_check_%d(const int64_t *given, const int64_t *data_sizes, int known, int64_t "
      "*symbols,\n"
      "    int64_t *values) {\n  bool overflow = false, holds;\n",
      number);
  int given = 0, read = 0, bound = 0, stage = 0;
  CINN_EACH (parameter, graph->parameters)
    for (int axis = 0; axis < parameter->given.rank; axis++)
      put_symbol(self, &dims, graph, parameter->given.dims[axis], cinn_format(self->context, "given[%d]", given++));
  CINN_EACH (sizes, graph->pauses)
    for (int i = 0; i < sizes->count; i++, read++)
      put_symbol(self, &dims, graph, sizes->symbols[i],
                 cinn_format(self->context, "known > %d ? data_sizes[%d] : 0", read, read));
  read = 0;
  for (int i = 0; i <= graph->conditions.count; i++) {
    for (; bound < graph->bindings.count && graph->bindings.items[bound].position <= i; bound++)
      put_symbol(self, &dims, graph, graph->bindings.items[bound].symbol,
                 cinn_c_dim(&dims, graph->bindings.items[bound].value));
    for (; stage < graph->pauses.count && graph->pauses.items[stage].position <= i; stage++)
      PUT(&self->out, "  if (known < %d) goto done;\n", read += graph->pauses.items[stage].count);
    if (i < graph->conditions.count) put_condition(self, &dims, function, &graph->conditions.items[i]);
  }
  int place = graph->value_count;
  CINN_EACH (output, graph->outputs)
    for (int axis = 0; graph->pauses.count && !read && axis < output->node->shape.rank; axis++) {
      const char *size = cinn_c_dim(&dims, output->node->shape.dims[axis]);
      PUT(&self->out, "  if (values) values[%d] = %s;\n", place++, size);
    }
  CINN_ENSURE(self->context, graph->symbols.count == function->graph->symbols.count);
  for (int i = 0; i < graph->symbols.count; i++) {
    if (!graph->symbols.items[i].named) continue;
    const char *value = cinn_c_dim(&dims, graph->symbols.items[i].dim);
    PUT(&self->out, "  if (symbols) symbols[%d] = %s;\n", i, value);
  }
  PUT(&self->out, "done:\n  if (!overflow) return CINN_OK;\noverflowed:\n  return cinn_built_overflow(\"%s\");\n}\n",
      function->name);
}

static const char *images_row(table_writer *self, const cinn_aot_code *code, int count, const char *offsets) {
  size_t *starts = CINN_ARRAY(self->context, size_t, count + 1);
  for (int i = 0; i < count; i++) { // the padding also ends PTX with a NUL
    size_t size = code->kernels[i].size;
    starts[i + 1] = starts[i] + (size ? size / IMAGE_ALIGNMENT * IMAGE_ALIGNMENT + IMAGE_ALIGNMENT : 0);
  }
  unsigned char *joined = CINN_ARRAY(self->context, unsigned char, starts[count]);
  PUT(&self->out, "static const size_t %s[] = {", offsets);
  for (int i = 0; i < count; i++) {
    if (code->kernels[i].size) memcpy(joined + starts[i], code->kernels[i].data, code->kernels[i].size);
    PUT(&self->out, "%zu, ", starts[i]);
  }
  PUT(&self->out, "%zu};\n", starts[count]);
  const char *packed = add_data(self, cinn_pack(self->context, (cinn_bytes){joined, starts[count]}), 1);
  return cinn_format(self->context, "  {%d, %d, %s, %s},\n", code->architecture, code->is_ptx, packed, offsets);
}

static int put_images(table_writer *self, const cinn_aot_plan *built, int number) {
  int count = self->library->target == CINN_TARGET_GPU ? built->code.count : 0;
  cinn_text rows = {0};
  for (int i = 0; i < count; i++) {
    const char *offsets = cinn_format(self->context, "cinn_offsets_%d_%d", number, i);
    cinn_append(self->context, &rows, "%s",
                images_row(self, &built->code.items[i], built->routine->executable.form.kernel_count, offsets));
  }
  PUT(&self->out, "static const cinn_built_images cinn_images_%d[] = {\n%s  {0}};\n", number, cinn_text_chars(&rows));
  return count;
}

static const char *constant_address(table_writer *self, cinn_bytes bytes) {
  const char *address = cinn_map_get(&self->constants, &bytes, sizeof bytes);
  if (address) return address;
  address = add_data(self, bytes, CINN_BUFFER_ALIGNMENT);
  cinn_map_put(self->context, &self->constants, &bytes, sizeof bytes, (void *)address);
  return address;
}

static const char *product_text(table_writer *self, const cinn_product_form *form) {
  if (!form) return "NULL";
  return cinn_format(self->context, "&(const cinn_product_form){{%d, %d, 1}, %d, %d}", form->dtype.code,
                     form->dtype.bits, form->tf32, form->widens);
}

static const char *location_text(table_writer *self, cinn_location at) {
  return cinn_format(self->context, "{&(const cinn_source){%s}}", string(self, cinn_aot_place(self->context, at)));
}

// These two write a plan's tables, and return its members that point at them.

static const char *put_executable(table_writer *self, const cinn_aot_plan *built, int number) {
  const cinn_executable_form *form = &built->routine->executable.form;
  cinn_c_text *out = &self->out;
  PUT(out, "cinn_host_function cinn_measure_%d, cinn_run_%d;\n", number, number);
  cinn_text kernels = {0}, codes = {0};
  for (int i = 0; i < form->kernel_count; i++) {
    const cinn_kernel_form *kernel = &form->kernels[i];
    bool has_code = self->library->target == CINN_TARGET_CPU && built->code.items[0].kernels[i].size;
    const char *code = has_code ? cinn_format(self->context, "cinn_kernel_%d_%d", number, i) : "NULL";
    if (has_code) PUT(out, "cinn_cpu_kernel %s;\n", code);
    cinn_append(self->context, &kernels, "  {%s, %d, %d, %d, %s, %d},\n", string(self, kernel->name),
                kernel->first_divisor_slot, kernel->divisor_count, kernel->wide, product_text(self, kernel->product),
                kernel->shared_bytes);
    cinn_append(self->context, &codes, "{%d, %s}, ", built->originals[i], code);
  }
  PUT(out, "static const cinn_kernel_form cinn_kernels_%d[] = {\n%s  {0}};\n", number, cinn_text_chars(&kernels));
  PUT(out, "static const cinn_built_code cinn_code_%d[] = {%s{0}};\n", number, cinn_text_chars(&codes));
  int images = put_images(self, built, number);
  PUT(out, "static const cinn_constant_data cinn_constants_%d[] = {\n", number);
  for (int i = 0; i < form->constant_count; i++) {
    cinn_bytes bytes = {form->constants[i].data, form->constants[i].bytes};
    PUT(out, "  {%s, %zu},\n", constant_address(self, bytes), bytes.size);
  }
  PUT(out, "  {0}};\nstatic const cinn_location cinn_sites_%d[] = {", number);
  for (int i = 0; i < form->fault_sites.count; i++) PUT(out, "%s, ", location_text(self, form->fault_sites.items[i]));
  PUT(out, "{0}};\n");
  return cinn_format(self->context,
                     ".form = {cinn_measure_%d, cinn_run_%d, %d, %d, cinn_kernels_%d, cinn_constants_%d, "
                     "{cinn_sites_%d, %d}},\n   cinn_code_%d, cinn_images_%d, %d",
                     number, number, form->kernel_count, form->constant_count, number, number, number,
                     form->fault_sites.count, number, number, images);
}

static const char *put_steps(table_writer *self, const cinn_aot_plan *built, int number) {
  const cinn_step_list *steps = &built->routine->steps;
  cinn_c_text *out = &self->out;
  PUT(out, "static const cinn_routine_step cinn_steps_%d[] = {\n", number);
  for (const cinn_routine_step *step = steps->items; step < steps->items + steps->count; step++) {
    PUT(out, "  {%d, %d, (const cinn_operand[]){", step->kind, step->callee);
    for (const cinn_operand *operand = step->operands; operand < step->operands + step->operand_count; operand++)
      PUT(out, "{%d, %d, %" PRId64 "}, ", operand->kind, operand->index, operand->unit);
    PUT(out, "{0}}, %d, %d, %s, (const cinn_step_result[]){", step->operand_count, step->first_result,
        location_text(self, step->at));
    for (const cinn_step_result *own = step->results; own < step->results + step->result_count; own++)
      PUT(out, "{%d, {%d, %d, 1}, %u}, ", own->kind, own->dtype.code, own->dtype.bits, own->read);
    PUT(out, "{0}}, %d, %d},\n", step->result_count, step->has_test);
  }
  PUT(out, "};\nstatic const int cinn_last_readers_%d[] = {", number);
  for (int i = 0; i < steps->temporary_count; i++) PUT(out, "%d, ", steps->last_readers[i]);
  PUT(out, "0};\n");
  return cinn_format(self->context, "{cinn_steps_%d, %d, %d, %d, %d, cinn_last_readers_%d, %d}, %d", number,
                     steps->count, steps->value_count, steps->data_size_count, steps->temporary_count, number,
                     steps->knows_shapes, self->library->functions.count + built->first_stage);
}

// Writes the plan's tables, and returns its row.
static const char *put_plan(table_writer *self, const cinn_aot_function *function, int index,
                            const cinn_aot_plan *built, int number) {
  if (!built->repeats) put_check(self, function, built->graph, self->check = number);
  PUT(&self->out, "static const char *const cinn_frozen_%d[] = {", number);
  CINN_EACH (frozen, built->graph->frozen) PUT(&self->out, "%s, ", string(self, frozen->name));
  PUT(&self->out, "NULL};\n");
  const char *rest = (cinn_has_stages(built->routine) ? put_steps : put_executable)(self, built, number);
  return cinn_format(self->context, "  {%d, %d, %d, \"%s\", cinn_frozen_%d, cinn_check_%d, %d,\n   %s},\n", index,
                     built->routine->layout, built->level, built->rung, number, self->check, built->routine->draws,
                     rest);
}

// Functions.

static bool is_large_constant(const cinn_node *node) {
  double elements = 1;
  if (node->op != CINN_OP_CONSTANT) return false;
  for (int axis = 0; axis < node->shape.rank; axis++) elements *= (double)node->shape.dims[axis]->constant;
  return elements > MOST_OUTLINED_ELEMENTS;
}

static void keep_signature(cinn_context *context, cinn_graph *graph) {
  graph->conditions.count = graph->pauses.items[0].position;
  graph->outputs.count = 0;
  int count = 0;
  while (count < graph->bindings.count && !cinn_depends_on_data(graph, graph->bindings.items[count].symbol)) count++;
  graph->bindings.count = count;
  graph->updates.items = cinn_copy(context, graph->updates.items, (size_t)graph->updates.count, sizeof(cinn_update));
  CINN_EACH (update, graph->updates) update->node = graph->parameters.items[update->parameter].node;
}

// The graph as text, with zeros for its weights: the plans hold those already. Text cannot say where a size comes from
// data, so such a graph is cut down to its signature.
static const char *outline_of(cinn_context *context, const cinn_graph *graph, bool *whole) {
  cinn_graph copy = *graph;
  copy.nodes = (__typeof__(copy.nodes)){0};
  int next_id = graph->nodes.count;
  if (graph->pauses.count) keep_signature(context, &copy);
  CINN_EACH (item, graph->nodes) {
    cinn_node *node = *item;
    if (graph->pauses.count && node->op != CINN_OP_PARAMETER)
      node = cinn_copy(context, &(cinn_node){.op = CINN_OP_LITERAL, .type = CINN_TYPE_BOOL, .id = node->id}, 1,
                       sizeof *node);
    if (is_large_constant(node)) {
      cinn_node *zero = CINN_NEW(context, cinn_node);
      *zero = (cinn_node){.op = CINN_OP_LITERAL, .type = node->type, .id = next_id++};
      CINN_PUSH(context, copy.nodes, zero);
      node = cinn_copy(context, node, 1, sizeof *node);
      node->op = CINN_OP_BROADCAST;
      node->operand_count = 1;
      node->operands = (cinn_node **)cinn_copy(context, (const void *)&zero, 1, sizeof(cinn_node *));
    }
    CINN_PUSH(context, copy.nodes, node);
  }
  *whole = next_id == graph->nodes.count && !graph->pauses.count;
  return cinn_print(context, &copy);
}

static const char *dtype_text(const table_writer *self, cinn_dtype dtype) {
  return cinn_format(self->context, "{%d, %d, 1}", dtype.code, dtype.bits);
}

static const char *put_function(table_writer *self, const cinn_aot_function *function, int index) {
  const cinn_graph *graph = function->graph;
  cinn_c_text *out = &self->out;
  PUT(out, "\nstatic const cinn_built_type cinn_types_%d[] = {", index);
  CINN_EACH (choice, function->types)
    PUT(out, "{%s, %s}, ", string(self, choice->name), dtype_text(self, choice->dtype));
  PUT(out, "{0}};\nstatic const cinn_built_port cinn_ports_%d[] = {\n", index);
  for (int i = 0; i < graph->parameters.count + graph->outputs.count; i++) {
    const cinn_port *port = &function->plans.items->routine->ports[i];
    const char *name = port->name ? port->name : cinn_format(self->context, "output %d", i - graph->parameters.count);
    PUT(out, "  {%s, %d, %s, %d, %d},\n", string(self, name), port->kind, dtype_text(self, port->dtype), port->rank,
        port->written);
  }
  PUT(out, "  {0}};\nstatic const cinn_built_symbol cinn_symbols_%d[] = {", index);
  CINN_EACH (symbol, graph->symbols)
    PUT(out, "{%s, %s}, ", symbol->named ? string(self, symbol->label) : "NULL",
        string(self, cinn_dim_as_atom(symbol->dim)->name));
  PUT(out, "{0}};\n");

  bool whole = false;
  const char *outline = index < self->library->functions.count ? outline_of(self->context, graph, &whole) : "";
  size_t size = strlen(outline);
  const char *packed = add_data(self, cinn_pack(self->context, (cinn_bytes){(const unsigned char *)outline, size}), 1);
  return cinn_format(
      self->context, "  {\"%s\", %s, %d, %d, %d, %d, cinn_types_%d, cinn_ports_%d, cinn_symbols_%d, %s, %zu, %d},\n",
      function->name, string(self, function->entry), function->types.count, graph->parameters.count,
      graph->outputs.count, graph->symbols.count, index, index, index, packed, size, whole && !function->constants);
}

// Weights may exceed what code can reach with 32-bit offsets, so on x86-64 they go after all else.
static const char source_start[] =
    "#include \"runtime/built/built.h\"\n"
    "#pragma GCC visibility push(default)\n#include \"interface.h\"\n#pragma GCC visibility pop\n\n"
    "#ifdef __x86_64__\n#define CINN_DATA \".lrodata\"\n#else\n#define CINN_DATA \".rodata\"\n#endif\n"
    "__asm__(\".pushsection \" CINN_DATA \",\\\"a\\\"\\n.balign 256\\ncinn_data: .incbin \\\"data.bin\\\"\\n\"\n"
    "        \".popsection\");\n"
    "extern const unsigned char cinn_data[] __attribute__((visibility(\"hidden\")));\n"
    "static const cinn_built_library cinn_self;\n";

const char *cinn_aot_source(cinn_context *context, const cinn_aot_library *library, FILE *data) {
  table_writer self = {.out = {.context = context}, .context = context, .library = library, .data = data};
  cinn_c_text *out = &self.out;
  PUT(out, "%s", source_start);
  cinn_text functions = {0}, plans = {0};
  int number = 0;
  const cinn_aot_function *function;
  for (int i = 0; (function = cinn_aot_function_at(library, i)); i++) {
    cinn_append(context, &functions, "%s", put_function(&self, function, i));
    CINN_EACH (plan, function->plans) cinn_append(context, &plans, "%s", put_plan(&self, function, i, plan, number++));
  }
  bool gpu = library->target == CINN_TARGET_GPU;
  PUT(out, "\nstatic const cinn_built_function cinn_functions[] = {\n%s};\n", cinn_text_chars(&functions));
  PUT(out, "static const cinn_built_plan cinn_plans[] = {\n%s};\n", cinn_text_chars(&plans));
  PUT(out, "static cinn_status cinn_open(const char *driver, int ordinal, int threads, cinn_instance **instance) {\n"
           "  return cinn_built_open(&cinn_self, driver, ordinal, threads, instance);\n}\n");
  PUT(out,
      "static const cinn_descriptor_2 cinn_described = {{\"%s\", %s, %d, cinn_functions, cinn_built_last_error,\n"
      "  cinn_open, cinn_built_close, .prepare = cinn_built_prepare}, cinn_built_run, cinn_built_take_fault};\n",
      library->name, gpu ? "CINN_MEMORY_CUDA" : "CINN_MEMORY_HOST", library->functions.count);
  PUT(out, "CINN_API const cinn_descriptor_2 *const %s = &cinn_described;\n", CINN_DESCRIPTOR_SYMBOL);
  PUT(out,
      "static const cinn_built_library cinn_self = {&cinn_described.base, %d, %d, cinn_plans, cinn_built_open_%s};\n",
      library->functions.count + library->stages.count, number, gpu ? "cuda" : "cpu");
  cinn_aot_define_interface(out, library);
  return cinn_text_chars(&out->text);
}

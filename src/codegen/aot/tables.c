// The C file of a built library: the tables of runtime/built.h, and each plan's check of a call's sizes.
#include "codegen/aot/writer.h"
#include "ir/builder.h"
#include "ir/text.h"
#include "runtime/descriptor.h"
#include "runtime/product.h"

#include <inttypes.h>
#include <string.h>

enum { IMAGE_ALIGNMENT = 16, MOST_OUTLINED_ELEMENTS = 1024 };

typedef struct table_writer {
  cinn_c_text out;
  cinn_context *context;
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
  PUT(&self->out, "  holds = %s %s %s;\n  if (overflow) return CINN_OK;\n", left,
      cinn_relation_text(condition->relation), right);
  PUT(&self->out, "  if (!holds) return cinn_built_refuse(%s, %s, %d, (int64_t[]){%s0});\n",
      condition->guard ? "CINN_UNSUPPORTED" : "CINN_BAD_INPUT", string(self, located(context, condition->at, message)),
      condition->value_count, cinn_text_chars(&values));
}

// The host program decides what is served. This only says why not, and leaves it to the runtime to report an overflow.
static void put_check(table_writer *self, const cinn_aot_function *function, const cinn_graph *graph, int number) {
  cinn_c_dims dims = {.out = &self->out};
  PUT(&self->out, "\nstatic cinn_status cinn_check_%d(const int64_t *given, int64_t *symbols) {\n", number);
  PUT(&self->out, "  bool overflow = false, holds;\n");
  int given = 0, bound = 0;
  CINN_EACH (parameter, graph->parameters)
    for (int axis = 0; axis < parameter->given.rank; axis++)
      cinn_c_declare(&dims, parameter->given.dims[axis], cinn_format(self->context, "given[%d]", given++));
  for (int i = 0; i <= graph->conditions.count; i++) {
    for (; bound < graph->bindings.count && graph->bindings.items[bound].position <= i; bound++)
      cinn_c_declare(&dims, graph->bindings.items[bound].symbol, cinn_c_dim(&dims, graph->bindings.items[bound].value));
    if (i < graph->conditions.count) put_condition(self, &dims, function, &graph->conditions.items[i]);
  }
  CINN_ENSURE(self->context, graph->symbols.count == function->graph->symbols.count);
  for (int i = 0; i < graph->symbols.count; i++) {
    if (!graph->symbols.items[i].named) continue;
    const char *value = cinn_c_dim(&dims, graph->symbols.items[i].dim);
    PUT(&self->out, "  symbols[%d] = %s;\n", i, value);
  }
  PUT(&self->out, "  return CINN_OK;\n}\n");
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
  int count = built->plan->options.target.kind == CINN_TARGET_GPU ? built->code.count : 0;
  cinn_text rows = {0};
  for (int i = 0; i < count; i++) {
    const char *offsets = cinn_format(self->context, "cinn_offsets_%d_%d", number, i);
    cinn_append(self->context, &rows, "%s",
                images_row(self, &built->code.items[i], built->plan->variants.count, offsets));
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
  const cinn_weights *weights = &form->weights;
  int64_t last = (weights->depth - 1) * weights->row_stride + (weights->columns - 1) * weights->column_stride;
  size_t bytes = weights->depth && weights->columns ? (size_t)(last + 1) * sizeof(float) : 0;
  return cinn_format(self->context,
                     "&(const cinn_product_form){{%d, %d, 1}, %d, %d, %d, {%s, %" PRId64 ", %" PRId64 ", %" PRId64
                     ", %" PRId64 "}}",
                     form->dtype.code, form->dtype.bits, form->tf32, form->has_bias, form->widens,
                     weights->data ? constant_address(self, (cinn_bytes){weights->data, bytes}) : "NULL",
                     weights->depth, weights->columns, weights->row_stride, weights->column_stride);
}

// Returns whether any kernel checks indices.
static bool put_kernels(table_writer *self, const cinn_aot_plan *built, int number) {
  const cinn_plan *plan = built->plan;
  bool checks_indices = false;
  cinn_text rows = {0};
  for (int i = 0; i < plan->variants.count; i++) {
    const cinn_variant *variant = &plan->variants.items[i];
    bool has_code = plan->options.target.kind == CINN_TARGET_CPU && built->code.items[0].kernels[i].size;
    const char *code = has_code ? cinn_format(self->context, "cinn_kernel_%d_%d", number, i) : "NULL";
    if (has_code) PUT(&self->out, "cinn_cpu_kernel %s;\n", code);
    cinn_append(self->context, &rows, "  {%s, %d, %d, %d, %d, %s, %s},\n", string(self, variant->name),
                cinn_first_divisor_slot(variant->signature), variant->signature->divisors.count, variant->wide,
                built->originals[i], code, product_text(self, built->products[i]));
    CINN_EACH (buffer, variant->signature->buffers) checks_indices |= (*buffer)->kind == CINN_BUFFER_FAULT;
  }
  PUT(&self->out, "static const cinn_built_kernel cinn_kernels_%d[] = {\n%s  {0}};\n", number, cinn_text_chars(&rows));
  return checks_indices;
}

// Writes the plan's tables, and returns its row.
static const char *put_plan(table_writer *self, const cinn_aot_function *function, int index,
                            const cinn_aot_plan *built, int number) {
  const cinn_plan *plan = built->plan;
  cinn_c_text *out = &self->out;
  if (!built->repeats) put_check(self, function, plan->graph, self->check = number);
  PUT(out, "cinn_host_function cinn_measure_%d, cinn_run_%d;\n", number, number);
  bool checks_indices = put_kernels(self, built, number);
  int images = put_images(self, built, number);
  PUT(out, "static const cinn_built_constant cinn_constants_%d[] = {\n", number);
  CINN_EACH (buffer, plan->constants) {
    cinn_bytes bytes = {(*buffer)->data,
                        (size_t)(*buffer)->elements->constant * (size_t)cinn_type_bytes((*buffer)->type)};
    PUT(out, "  {%s, %zu},\n", constant_address(self, bytes), bytes.size);
  }
  PUT(out, "  {0}};\nstatic const char *const cinn_sites_%d[] = {", number);
  CINN_EACH (site, plan->fault_sites) PUT(out, "%s, ", string(self, located(self->context, *site, "")));
  PUT(out, "NULL};\nstatic const char *const cinn_frozen_%d[] = {", number);
  CINN_EACH (frozen, plan->graph->frozen) PUT(out, "%s, ", string(self, frozen->name));
  PUT(out, "NULL};\n");
  return cinn_format(
      self->context,
      "  {%d, %d, %d, \"%s\", cinn_frozen_%d, cinn_measure_%d, cinn_run_%d, cinn_check_%d, %d, %d, %d, %d,\n"
      "   cinn_kernels_%d, cinn_images_%d, cinn_constants_%d, cinn_sites_%d, %d},\n",
      index, plan->options.layout, built->level, built->rung, number, number, number, self->check, plan->variants.count,
      images, plan->constants.count, plan->fault_sites.count, number, number, number, number, checks_indices);
}

// Functions.

static bool is_large_constant(const cinn_node *node) {
  double elements = 1;
  if (node->op != CINN_OP_CONSTANT) return false;
  for (int axis = 0; axis < node->shape.rank; axis++) elements *= (double)node->shape.dims[axis]->constant;
  return elements > MOST_OUTLINED_ELEMENTS;
}

// The graph as text, with zeros for its weights: the plans hold those already.
static const char *outline_of(cinn_context *context, const cinn_graph *graph, bool *whole) {
  cinn_graph copy = *graph;
  copy.nodes = (__typeof__(copy.nodes)){0};
  int next_id = graph->nodes.count;
  CINN_EACH (item, graph->nodes) {
    cinn_node *node = *item;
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
  *whole = next_id == graph->nodes.count;
  return cinn_print(context, &copy);
}

static const char *dtype_text(const table_writer *self, const cinn_aot_function *function, cinn_type type) {
  return cinn_format(self->context, "{%d, %d, 1}", function->dtypes[type].code, function->dtypes[type].bits);
}

static const char *put_function(table_writer *self, const cinn_aot_function *function, int index) {
  static const char *const kinds[] = {[CINN_PARAMETER_TENSOR] = "CINN_INPUT_TENSOR",
                                      [CINN_PARAMETER_SCALAR] = "CINN_INPUT_SCALAR",
                                      [CINN_PARAMETER_DIM] = "CINN_INPUT_DIM"};
  const cinn_graph *graph = function->graph;
  cinn_c_text *out = &self->out;
  PUT(out, "\nstatic const cinn_built_type cinn_types_%d[] = {", index);
  CINN_EACH (choice, function->types)
    PUT(out, "{%s, %s}, ", string(self, choice->name), dtype_text(self, function, choice->type));
  PUT(out, "{0}};\nstatic const cinn_built_port cinn_ports_%d[] = {\n", index);
  bool *is_updated = CINN_ARRAY(self->context, bool, graph->parameters.count);
  CINN_EACH (update, graph->updates) is_updated[update->parameter] = true;
  CINN_EACH (parameter, graph->parameters) {
    bool written = is_updated[parameter - graph->parameters.items];
    PUT(out, "  {%s, %s, %s, %d, %d},\n", string(self, parameter->name), kinds[parameter->kind],
        dtype_text(self, function, parameter->type),
        parameter->kind == CINN_PARAMETER_TENSOR ? parameter->given.rank : 0, written);
  }
  for (int i = 0; i < graph->outputs.count; i++)
    PUT(out, "  {\"output %d\", CINN_INPUT_TENSOR, %s, %d, 1},\n", i,
        dtype_text(self, function, graph->outputs.items[i].node->type), graph->outputs.items[i].node->shape.rank);
  PUT(out, "  {0}};\nstatic const cinn_built_symbol cinn_symbols_%d[] = {", index);
  CINN_EACH (symbol, graph->symbols)
    PUT(out, "{%s, %s}, ", symbol->named ? string(self, symbol->label) : "NULL",
        string(self, cinn_dim_as_atom(symbol->dim)->name));
  PUT(out, "{0}};\n");

  bool whole;
  const char *outline = outline_of(self->context, graph, &whole);
  size_t size = strlen(outline);
  const char *packed = add_data(self, cinn_pack(self->context, (cinn_bytes){(const unsigned char *)outline, size}), 1);
  return cinn_format(
      self->context, "  {\"%s\", %s, %d, %d, %d, %d, cinn_types_%d, cinn_ports_%d, cinn_symbols_%d, %s, %zu, %d},\n",
      function->name, string(self, function->entry), function->types.count, graph->parameters.count,
      graph->outputs.count, graph->symbols.count, index, index, index, packed, size, whole && !function->constants);
}

// Weights may exceed what code can reach with 32-bit offsets, so on x86-64 they go after all else.
static const char source_start[] =
    "#include \"runtime/built.h\"\n"
    "#pragma GCC visibility push(default)\n#include \"interface.h\"\n#pragma GCC visibility pop\n\n"
    "#ifdef __x86_64__\n#define CINN_DATA \".lrodata\"\n#else\n#define CINN_DATA \".rodata\"\n#endif\n"
    "__asm__(\".pushsection \" CINN_DATA \",\\\"a\\\"\\n.balign 256\\ncinn_data: .incbin \\\"data.bin\\\"\\n\"\n"
    "        \".popsection\");\n"
    "extern const unsigned char cinn_data[] __attribute__((visibility(\"hidden\")));\n"
    "static const cinn_built_library cinn_self;\n";

const char *cinn_aot_source(cinn_context *context, const cinn_aot_library *library, FILE *data) {
  table_writer self = {.out = {.context = context}, .context = context, .data = data};
  cinn_c_text *out = &self.out;
  PUT(out, "%s", source_start);
  cinn_text functions = {0}, plans = {0};
  int number = 0;
  for (int i = 0; i < library->functions.count; i++) {
    const cinn_aot_function *function = &library->functions.items[i];
    cinn_append(context, &functions, "%s", put_function(&self, function, i));
    CINN_EACH (plan, function->plans) cinn_append(context, &plans, "%s", put_plan(&self, function, i, plan, number++));
  }
  bool gpu = library->target == CINN_TARGET_GPU;
  PUT(out, "\nstatic const cinn_built_function cinn_functions[] = {\n%s};\n", cinn_text_chars(&functions));
  PUT(out, "static const cinn_built_plan cinn_plans[] = {\n%s};\n", cinn_text_chars(&plans));
  PUT(out, "static cinn_status cinn_open(const char *driver, int ordinal, int threads, cinn_instance **instance) {\n"
           "  return cinn_built_open(&cinn_self, driver, ordinal, threads, instance);\n}\n");
  PUT(out,
      "static const cinn_descriptor cinn_described = {\"%s\", %s, %d, cinn_functions, cinn_built_last_error,\n"
      "  cinn_open, cinn_built_close, cinn_built_measure, cinn_built_prepare, cinn_built_run, cinn_built_poll};\n",
      library->name, gpu ? "CINN_MEMORY_CUDA" : "CINN_MEMORY_HOST", library->functions.count);
  PUT(out, "CINN_API const cinn_descriptor *const %s = &cinn_described;\n", CINN_DESCRIPTOR_SYMBOL);
  PUT(out, "static const cinn_built_library cinn_self = {&cinn_described, %d, cinn_plans, cinn_built_open_%s};\n",
      number, gpu ? "cuda" : "cpu");
  cinn_aot_define_interface(out, library);
  return cinn_text_chars(&out->text);
}

// The typed functions of a built library: their declarations in its header, and their definitions.
#include "codegen/aot/writer.h"
#include "ir/builder.h"

#include <ctype.h>
#include <string.h>

// Keywords of C and C++, common macros, and what the header's own parameters are called.
static const char reserved_words[] =
    "alignas alignof and_eq asm auto bitand bitor break case catch char char8_t char16_t char32_t class co_await "
    "co_return co_yield compl complex concept const const_cast consteval constexpr constinit continue decltype default "
    "delete do double dynamic_cast else enum explicit export extern float for friend goto if imaginary inline int long "
    "mutable namespace new noexcept noreturn not_eq nullptr operator or_eq private protected public register "
    "reinterpret_cast requires restrict short signed sizeof static static_assert static_cast struct switch template "
    "this thread_local throw try typedef typeid typename typeof union unsigned using virtual void volatile wchar_t "
    "while xor xor_eq size_t int8_t int16_t int32_t int64_t uint8_t uint16_t uint32_t uint64_t errno linux unix stdin "
    "stdout stderr I options workspace_bytes allocate allocate_state";

static const char *const own_names[] = {"options", "prepare", "synchronize", "poll_error", "release", "last_error"};
static const char *const suffixes[] = {"", "_sizes"};

// What the header calls a function's parameters.
typedef struct parameter_names {
  const char **inputs, **outputs, **shapes;
  const char **symbols; // NULL for one that no input's shape mentions
  bool *is_parameter;   // for each symbol: it is a `dim`
} parameter_names;

// C and C++ keep a leading or doubled _ for themselves, and a word in capitals may be a macro.
static const char *identifier(cinn_context *context, cinn_map *taken, const char *name) {
  char *plain = cinn_format(context, "%s", name), *end = plain;
  bool shouts = strlen(name) > 1 && !strpbrk(name, "abcdefghijklmnopqrstuvwxyz");
  for (const char *c = name; *c; c++)
    if (*c > 0 && isalnum((unsigned char)*c))
      *end++ = (char)(shouts && isalpha((unsigned char)*c) ? *c - 'A' + 'a' : *c);
    else if (end > plain && end[-1] != '_')
      *end++ = '_';
  end[end > plain && end[-1] == '_' ? -1 : 0] = 0;
  return cinn_unique_identifier(context, taken, plain);
}

static int symbol_of(const cinn_graph *graph, const cinn_parameter *dim) {
  return cinn_symbol_index(graph, cinn_dim_as_atom(dim->pattern.dims[0]));
}

static parameter_names choose_names(cinn_context *context, const cinn_aot_library *library, const cinn_graph *graph) {
  parameter_names names = {
      CINN_ARRAY(context, const char *, graph->parameters.count),
      CINN_ARRAY(context, const char *, graph->outputs.count), CINN_ARRAY(context, const char *, graph->outputs.count),
      CINN_ARRAY(context, const char *, graph->symbols.count), CINN_ARRAY(context, bool, graph->symbols.count)};
  cinn_map taken = {0};
  cinn_unique_identifier(context, &taken, cinn_format(context, "%s_options", library->name));
  for (const char *word = reserved_words; *word; word += strspn(word, " ")) {
    int length = (int)strcspn(word, " ");
    cinn_unique_identifier(context, &taken, cinn_format(context, "%.*s", length, word));
    word += length;
  }
  const bool *is_free = cinn_free_symbols(context, graph);
  for (int i = 0; i < graph->symbols.count; i++)
    if (is_free[i]) names.symbols[i] = identifier(context, &taken, cinn_dim_as_atom(graph->symbols.items[i].dim)->name);
  for (int i = 0; i < graph->parameters.count; i++) {
    const cinn_parameter *parameter = &graph->parameters.items[i];
    if (parameter->kind == CINN_PARAMETER_DIM) {
      names.inputs[i] = names.symbols[symbol_of(graph, parameter)];
      names.is_parameter[symbol_of(graph, parameter)] = true;
    }
    if (!names.inputs[i]) names.inputs[i] = identifier(context, &taken, parameter->name);
  }
  for (int i = 0; i < graph->outputs.count; i++) {
    const char *name = graph->outputs.items[i].name;
    if (!name || !isalpha((unsigned char)*name))
      name = graph->outputs.count == 1 ? "output" : cinn_format(context, "output_%d", i);
    names.outputs[i] = identifier(context, &taken, name);
    names.shapes[i] = identifier(context, &taken, cinn_format(context, "%s_shape", names.outputs[i]));
  }
  return names;
}

// A definition names its parameters by their places, so that none hides anything that it uses.
static parameter_names number_names(cinn_context *context, const cinn_aot_library *library, const cinn_graph *graph) {
  parameter_names names = choose_names(context, library, graph);
  for (int i = 0; i < graph->parameters.count; i++) names.inputs[i] = cinn_format(context, "input_%d", i);
  for (int i = 0; i < graph->outputs.count; i++) names.outputs[i] = names.shapes[i] = cinn_format(context, "out_%d", i);
  for (int k = 0; k < graph->symbols.count; k++)
    if (names.symbols[k]) names.symbols[k] = cinn_format(context, "symbol_%d", k);
  for (int i = 0; i < graph->parameters.count; i++)
    if (graph->parameters.items[i].kind == CINN_PARAMETER_DIM)
      names.inputs[i] = names.symbols[symbol_of(graph, &graph->parameters.items[i])];
  return names;
}

static bool c_lacks(cinn_type type) { return cinn_is_narrow_float(type) || cinn_is_nibble(type); }

static const char *c_type(cinn_context *context, cinn_type type, bool pointee) {
  if (c_lacks(type) && pointee) return "void";
  if (type == CINN_TYPE_BOOL) return "bool";
  if (type == CINN_TYPE_F32) return "float";
  if (type == CINN_TYPE_F64) return "double";
  return cinn_format(context, "%sint%d_t", cinn_is_signed(type) ? "" : "u", 8 * cinn_type_bytes(type));
}

static bool is_updated(const cinn_graph *graph, int parameter) {
  CINN_EACH (update, graph->updates)
    if (update->parameter == parameter) return true;
  return false;
}

// Its outputs' sizes are known only as it runs, so it asks the caller for their memory.
static bool allocates(const cinn_graph *graph) { return cinn_data_size_count(graph) > 0; }

typedef struct prototype {
  cinn_c_text *out;
  int column;
} prototype;

static void put_parameter(prototype *line, const char *text, const char *end) {
  enum { WIDTH = 112 };
  int length = (int)strlen(text) + 2;
  bool first = line->out->text.chars[line->out->text.length - 1] == '(', wraps = line->column + length > WIDTH;
  PUT(line->out, "%s%s%s", wraps ? "\n    " : first ? "" : " ", text, end);
  line->column = (wraps ? 4 : line->column) + length;
}

static void put_prototype(cinn_c_text *out, const cinn_aot_library *library, const cinn_aot_function *function,
                          const parameter_names *names, bool sizes) {
  cinn_context *context = out->context;
  const cinn_graph *graph = function->graph;
  const char *start = cinn_format(context, "int %s%s(", function->name, suffixes[sizes]);
  PUT(out, "%s", start);
  prototype line = {out, (int)strlen(start)};
  for (int i = 0; !sizes && i < graph->parameters.count; i++) {
    const cinn_parameter *parameter = &graph->parameters.items[i];
    bool tensor = parameter->kind == CINN_PARAMETER_TENSOR;
    const char *type = c_type(context, parameter->type, tensor), *constant = is_updated(graph, i) ? "" : "const ";
    put_parameter(&line,
                  cinn_format(context, "%s%s %s%s", tensor ? constant : "", type, tensor ? "*" : "", names->inputs[i]),
                  ",");
  }
  if (allocates(graph)) {
    put_parameter(&line, "void *(*allocate)(void *state, int output, const int64_t *shape, size_t bytes)", ",");
    put_parameter(&line, "void *allocate_state", ",");
  }
  for (int i = 0; !sizes && !allocates(graph) && i < graph->outputs.count; i++) {
    const char *type = c_type(context, graph->outputs.items[i].node->type, true);
    put_parameter(&line, cinn_format(context, "%s *%s", type, names->outputs[i]), ",");
  }
  for (int i = 0; i < graph->symbols.count; i++)
    if (names->symbols[i] && (sizes || !names->is_parameter[i]))
      put_parameter(&line, cinn_format(context, "int64_t %s", names->symbols[i]), ",");
  for (int i = 0; sizes && i < graph->outputs.count; i++) {
    int rank = graph->outputs.items[i].node->shape.rank;
    if (rank) put_parameter(&line, cinn_format(context, "int64_t %s[%d]", names->shapes[i], rank), ",");
  }
  if (sizes) put_parameter(&line, "size_t *workspace_bytes", ",");
  put_parameter(&line, cinn_format(context, "const %s_options *options", library->name), ")");
}

// The header.

static const char *type_text(cinn_context *context, cinn_type type, const cinn_shape *shape) {
  cinn_text text = {0};
  for (int axis = 0; axis < shape->rank; axis++)
    cinn_append(context, &text, axis ? ", %s" : "%s", cinn_dim_text(context, shape->dims[axis]));
  return cinn_format(context, "%s[%s]", cinn_type_name(type), cinn_text_chars(&text));
}

static void document_conditions(cinn_c_text *out, const cinn_aot_function *function) {
  cinn_context *context = out->context;
  const cinn_graph *graph = function->graph;
  CINN_EACH (binding, graph->bindings)
    if (!binding->implied)
      cinn_c_comment(out, "Here %s = %s.", cinn_dim_text(context, binding->symbol),
                     cinn_dim_text(context, binding->value));
  CINN_EACH (condition, graph->conditions)
    if (!condition->guard && !condition->implied)
      cinn_c_comment(out, "Requires %s.", cinn_condition_text(context, condition));
  cinn_aot_guard_list guards = cinn_aot_guards(context, function);
  CINN_EACH (guard, guards) cinn_c_comment(out, "Assumes %s (%s).", guard->expression, guard->origin);
  CINN_EACH (plan, function->plans)
    if (!plan->repeats && plan->graph->frozen.count)
      cinn_c_comment(out, "%s %s.", function->constants ? "Built only for these: " : "Has kernels of its own for",
                     cinn_aot_specialisation(context, plan->graph));
}

static void declare_function(cinn_c_text *out, const cinn_aot_library *library, const cinn_aot_function *function) {
  cinn_context *context = out->context;
  const cinn_graph *graph = function->graph;
  parameter_names names = choose_names(context, library, graph);
  PUT(out, "\n");
  cinn_c_comment(out, "%s of %s%s.", cinn_display_name(context, function->entry),
                 cinn_aot_place(context, (cinn_location){.source = function->source}), function->type_names);
  for (int i = 0; i < graph->parameters.count; i++) {
    const cinn_parameter *parameter = &graph->parameters.items[i];
    if (parameter->kind == CINN_PARAMETER_TENSOR)
      cinn_c_comment(out, "  %s: %s%s", names.inputs[i], type_text(context, parameter->type, &parameter->pattern),
                     is_updated(graph, i) ? ", updated in place" : "");
    else if (c_lacks(parameter->type))
      cinn_c_comment(out, "  %s: the bits of one %s", names.inputs[i], cinn_type_name(parameter->type));
  }
  for (int i = 0; i < graph->outputs.count; i++) {
    const cinn_node *node = graph->outputs.items[i].node;
    cinn_c_comment(out, "  %s: %s, written", names.outputs[i], type_text(context, node->type, &node->shape));
  }
  document_conditions(out, function);
  if (allocates(graph))
    cinn_c_comment(
        out, "A size depends on data, so the call waits for it. It asks `allocate` for each output's memory, by the "
             "output's place from 0; NULL ends the call, unless `bytes` is 0.");
  put_prototype(out, library, function, &names, false);
  PUT(out, ";\n");
  if (allocates(graph)) return;
  PUT(out, "// Gives the shape of each output and the size of the workspace. Any of the pointers may be NULL.\n");
  put_prototype(out, library, function, &names, true);
  PUT(out, ";\n");
}

// `@` stands for the library's name, and `$` for that in capitals.
static void put_template(cinn_c_text *out, const char *name, const char *text) {
  for (; *text; text++)
    if (*text == '@' || *text == '$')
      for (const char *c = name; *c; c++) PUT(out, "%c", *text == '$' && *c >= 'a' ? *c - 'a' + 'A' : *c);
    else
      PUT(out, "%c", *text);
}

static const char header_start[] =
    "// - A function returns $_OK, or another code and leaves a message for @_last_error. Nothing prints or exits.\n"
    "// - Tensors are aligned to the size of their elements. One that is written may overlap no other.\n"
    "// - Any thread may call at any time. `options` may be NULL.\n"
    "#ifndef CINN_LIBRARY_@_H\n"
    "#define CINN_LIBRARY_@_H\n\n"
    "#include <stdbool.h>\n#include <stddef.h>\n#include <stdint.h>\n\n"
    "#ifdef __cplusplus\nextern \"C\" {\n#endif\n\n"
    "enum {\n"
    "  $_OK = 0,\n"
    "  $_BAD_INPUT = 1,   // such as sizes that break a requirement, or an index out of range\n"
    "  $_UNSUPPORTED = 2, // such as sizes that break an assumption\n"
    "  $_OUT_OF_MEMORY = 3,\n"
    "  $_DEVICE_ERROR = 4,\n"
    "  $_WOULD_COMPILE = 5, // under stream capture, the call would have had to load or wait\n"
    "  $_INTERNAL_ERROR = 6\n"
    "};\n\n"
    "// A zero field means the default.\n"
    "typedef struct @_options {\n"
    "  size_t size;  // sizeof(@_options)\n"
    "  void *stream; // a cudaStream_t or CUstream; unused on a CPU\n"
    "  int device;   // the GPU's ordinal; its primary context is used\n"
    "  // NULL, or for each tensor among the parameters in turn: NULL, or its strides in elements. Any but row-major\n"
    "  // ones need a library built with --views.\n"
    "  const int64_t *const *strides;\n"
    "  // NULL, or device memory aligned to 256 bytes, to use in place of a block from the library's own pool.\n"
    "  void *workspace;\n"
    "  size_t workspace_bytes;\n"
    "  uint64_t seed; // for random numbers; with 0, the calls that draw take 1, 2, 3 and so on\n"
    "} @_options;\n\n"
    "// The message of this thread's last failure.\n"
    "const char *@_last_error(void);\n"
    "// Loads every kernel and constant now. Otherwise each is loaded by the first call that needs it.\n"
    "int @_prepare(const @_options *options);\n"
    "// Waits for the stream, then polls.\n"
    "int @_synchronize(const @_options *options);\n"
    "// Returns, once, an index out of range that a GPU's kernel has met. So does the stream's next call. On a CPU "
    "the\n"
    "// faulty call itself fails.\n"
    "int @_poll_error(const @_options *options);\n"
    "// Frees what the library holds on every device. No call may be running or queued; later ones start afresh.\n"
    "void @_release(void);\n";

const char *cinn_aot_header(cinn_context *context, const cinn_aot_library *library) {
  cinn_c_text out = {.context = context};
  bool gpu = library->target == CINN_TARGET_GPU;
  cinn_c_comment(&out, "%s: built by cinn %s for %s. Link lib%s.so, or lib%s.a with %s.", library->name,
                 library->version, library->architectures, library->name, library->name,
                 gpu ? "-ldl -lm -pthread" : "-fopenmp -ldl -lm");
  PUT(&out, "//\n// - %s\n",
      gpu ? "Tensors are in the GPU's memory. A call queues its work on the stream, and does not wait."
          : "A call returns when its work is done. It uses OpenMP's threads.");
  put_template(&out, library->name, header_start);
  CINN_EACH (function, library->functions) declare_function(&out, library, function);
  PUT(&out, "\n#ifdef __cplusplus\n}\n#endif\n#endif\n");
  return cinn_text_chars(&out.text);
}

// The definitions.

static void put_given(cinn_c_text *out, const cinn_aot_function *function, const parameter_names *names) {
  const cinn_graph *graph = function->graph;
  cinn_c_dims dims = {.out = out};
  PUT(out, " {\n  bool overflow = false;\n");
  for (int i = 0; i < graph->symbols.count; i++)
    if (names->symbols[i]) cinn_c_declare(&dims, graph->symbols.items[i].dim, names->symbols[i]);
  cinn_text sizes = {0};
  CINN_EACH (parameter, graph->parameters)
    for (int axis = 0; axis < parameter->given.rank; axis++)
      cinn_append(out->context, &sizes, "%s, ", cinn_c_dim(&dims, parameter->pattern.dims[axis]));
  PUT(out, "  const int64_t given[] = {%s0};\n  if (overflow) return cinn_built_overflow(\"%s\");\n",
      cinn_text_chars(&sizes), function->name);
}

static void define_function(cinn_c_text *out, const cinn_aot_library *library, int index) {
  const cinn_aot_function *function = &library->functions.items[index];
  const cinn_graph *graph = function->graph;
  parameter_names names = number_names(out->context, library, graph);
  PUT(out, "\nCINN_API ");
  put_prototype(out, library, function, &names, false);
  put_given(out, function, &names);
  PUT(out, "  const uint64_t arguments[] = {");
  for (int i = 0; i < graph->parameters.count; i++)
    if (graph->parameters.items[i].kind == CINN_PARAMETER_TENSOR)
      PUT(out, "(uintptr_t)%s, ", names.inputs[i]);
    else
      PUT(out, "cinn_built_bits(&%s, sizeof %s), ", names.inputs[i], names.inputs[i]);
  for (int i = 0; !allocates(graph) && i < graph->outputs.count; i++) PUT(out, "(uintptr_t)%s, ", names.outputs[i]);
  PUT(out, "0};\n  cinn_typed_arguments call = {%d, given, arguments%s};\n", index,
      allocates(graph) ? ", allocate, allocate_state" : "");
  PUT(out, "  return cinn_typed_call(&cinn_self, &call, options);\n}\n");
  if (allocates(graph)) return;

  PUT(out, "\nCINN_API ");
  put_prototype(out, library, function, &names, true);
  put_given(out, function, &names);
  PUT(out, "  int64_t *const shapes[] = {");
  for (int i = 0; i < graph->outputs.count; i++)
    PUT(out, "%s, ", graph->outputs.items[i].node->shape.rank ? names.shapes[i] : "NULL");
  PUT(out, "NULL};\n  return cinn_typed_sizes(&cinn_self, %d, given, shapes, workspace_bytes, options);\n}\n", index);
}

static const char common_definitions[] =
    "\n_Static_assert(sizeof(@_options) == sizeof(cinn_built_options), \"the runtime reads these options\");\n"
    "#define CINN_WITH_INSTANCE(action) {\\\n"
    "  cinn_built_options chosen;\\\n"
    "  cinn_instance *instance;\\\n"
    "  cinn_status status = cinn_typed_enter(&cinn_self, options, &chosen, &instance);\\\n"
    "  return status == CINN_OK ? action : status;\\\n"
    "}\n"
    "CINN_API const char *@_last_error(void) { return cinn_built_last_error(); }\n"
    "CINN_API int @_prepare(const @_options *options) CINN_WITH_INSTANCE(cinn_built_prepare(instance))\n"
    "CINN_API int @_synchronize(const @_options *options)\n"
    "  CINN_WITH_INSTANCE(cinn_built_synchronize(instance, chosen.stream))\n"
    "CINN_API int @_poll_error(const @_options *options) \n"
    "  CINN_WITH_INSTANCE(cinn_built_take_fault(instance, CINN_ON_POLL, NULL))\n"
    "CINN_API void @_release(void) { cinn_typed_release(); }\n";

void cinn_aot_define_interface(cinn_c_text *out, const cinn_aot_library *library) {
  put_template(out, library->name, common_definitions);
  for (int i = 0; i < library->functions.count; i++) define_function(out, library, i);
}

void cinn_aot_check_names(cinn_context *context, const cinn_aot_library *library) {
  enum { LONGEST_NAME = 64 };
  static const char characters[] = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ_0123456789";
  const char *name = library->name;
  if (!isalpha((unsigned char)*name) || name[strspn(name, characters)] || strlen(name) > LONGEST_NAME)
    cinn_raise(context, CINN_BAD_INPUT, CINN_NOWHERE,
               "'%s' cannot name a library: use a letter, then at most %d letters, digits and underscores",
               cinn_display_name(context, name), LONGEST_NAME - 1);
  if (!strcasecmp(name, "cinn") || !strncasecmp(name, "cinn_", strlen("cinn_")))
    cinn_raise(context, CINN_BAD_INPUT, CINN_NOWHERE, "'%s' cannot name a library: cinn's own names start so", name);
  cinn_map taken = {0};
  for (int i = 0; i < CINN_COUNT(own_names); i++) {
    const char *own = cinn_format(context, "%s_%s", name, own_names[i]);
    cinn_map_put(context, &taken, own, strlen(own), &taken);
  }
  CINN_EACH (function, library->functions)
    for (int i = 0; i < CINN_COUNT(suffixes); i++) {
      const char *declared = cinn_format(context, "%s%s", function->name, suffixes[i]);
      if (cinn_map_get(&taken, declared, strlen(declared)))
        cinn_raise(context, CINN_BAD_INPUT, (cinn_location){.source = function->source},
                   "the header would declare %s twice: rename the function %s", declared,
                   cinn_display_name(context, function->entry));
      cinn_map_put(context, &taken, declared, strlen(declared), &taken);
    }
}

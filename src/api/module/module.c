#include "api/module/module.h"

#include "api/support/api.h"
#include "import/onnx.h"
#include "ir/conditions.h"
#include "ir/sharding/mesh.h"
#include "ir/text.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#define XXH_INLINE_ALL
#include <xxhash.h>

typedef struct load_job {
  cinn_module *module;
  const char *name;
  cinn_bytes bytes; // the file is read where `data` is NULL
  cinn_load_options options;
} load_job;

typedef struct derive_job {
  cinn_module *module, *first;
  const char *const *names;
  int count;
} derive_job;

static bool is_onnx(const char *name, cinn_bytes bytes) {
  const char *suffix = strrchr(name, '.');
  if (suffix && !strcmp(suffix, ".onnx")) return true;
  if (suffix && !strcmp(suffix, ".cinn")) return false;
  return bytes.size > 0 && bytes.data[0] == 0x08; // the tag of a model's first field, its IR version
}

static const cinn_generic_choice *find_choice(const cinn_generic_choice *choices, int count, const char *name) {
  for (int i = 0; i < count; i++)
    if (!strcmp(choices[i].name, name)) return &choices[i];
  return NULL;
}

static void choose_types(cinn_context *context, cinn_module *module, const cinn_load_options *options) {
  for (int i = 0; i < options->type_count; i++) {
    const cinn_type_choice *given = &options->types[i];
    cinn_generic_choice choice = {cinn_format(context, "%s", given->name ? given->name : ""), CINN_TYPE_F32};
    if (!cinn_type_of(given->dtype, &choice.type))
      cinn_raise(context, CINN_UNSUPPORTED, CINN_NOWHERE, "cinn does not have the type chosen for %s", choice.name);
    if (find_choice(module->types.items, module->types.count, choice.name))
      cinn_raise(context, CINN_BAD_INPUT, CINN_NOWHERE, "the type %s is chosen twice", choice.name);
    CINN_PUSH(context, module->types, choice);
    CINN_PUSH(context, module->defaults, choice);
  }
  for (int i = 0; i < module->program->parameter_count; i++) {
    const cinn_declaration *declared = &module->program->parameters[i];
    if (declared->type == CINN_ANY_TYPE && declared->type_name &&
        !find_choice(module->defaults.items, module->defaults.count, declared->type_name))
      CINN_PUSH(context, module->defaults, (cinn_generic_choice){declared->type_name, CINN_TYPE_F32});
  }
}

// Stands in for the module's program, to keep hold of a graph whose body may not build.
static void build_and_keep(const cinn_program *stand_in, cinn_graph *graph) {
  cinn_module *module = (cinn_module *)stand_in->body;
  module->outline = graph;
  module->program->build(module->program, graph);
}

static void build_outline(cinn_context *context, void *argument) {
  cinn_module *module = argument;
  cinn_program *stand_in = cinn_copy(context, module->program, 1, sizeof *stand_in);
  stand_in->build = build_and_keep;
  stand_in->body = module;
  cinn_request request = {.types = module->defaults.items, .type_count = module->defaults.count};
  module->outline = cinn_program_build(context, stand_in, &request);
}

static const char *declared_dim(cinn_context *context, const cinn_graph *graph, cinn_dim dim) {
  if (!dim) return "?";
  const cinn_atom *atom = cinn_dim_as_atom(dim);
  int index = atom ? cinn_symbol_index(graph, atom) : -1;
  if (index < 0) return cinn_dim_text(context, dim);
  return graph->symbols.items[index].named ? graph->symbols.items[index].label : "?";
}

static cinn_input_info describe_input(cinn_context *context, const cinn_module *module, int index) {
  static const cinn_input_kind kinds[] = {[CINN_PARAMETER_TENSOR] = CINN_INPUT_TENSOR,
                                          [CINN_PARAMETER_SCALAR] = CINN_INPUT_SCALAR,
                                          [CINN_PARAMETER_DIM] = CINN_INPUT_DIM};
  const cinn_declaration *declared = &module->program->parameters[index];
  const char **dims = CINN_ARRAY(context, const char *, declared->rank > 0 ? declared->rank : 0);
  cinn_input_info info = {.name = declared->name,
                          .type_parameter = declared->type_name,
                          .kind = kinds[declared->kind],
                          .ndim = declared->rank,
                          .dims = dims,
                          .inout = declared->inout,
                          .default_value = declared->default_value};
  if (declared->type != CINN_ANY_TYPE) {
    info.dtype = cinn_dtype_of(declared->type);
  } else if (declared->type_name) {
    const cinn_generic_choice *choice = find_choice(module->types.items, module->types.count, declared->type_name);
    if (choice) info.dtype = cinn_dtype_of(choice->type);
  }
  const cinn_graph *graph = module->outline;
  const cinn_shape *pattern = graph && index < graph->parameters.count ? &graph->parameters.items[index].pattern : NULL;
  for (int axis = 0; axis < declared->rank; axis++)
    dims[axis] = pattern && axis < pattern->rank ? declared_dim(context, graph, pattern->dims[axis]) : "?";
  return info;
}

cinn_input_info cinn_describe_port(cinn_context *context, const cinn_onnx_port *port) {
  const char **dims = CINN_ARRAY(context, const char *, port->dims.count);
  for (int axis = 0; axis < port->dims.count; axis++) {
    cinn_onnx_dim dim = port->dims.items[axis];
    dims[axis] = dim.size >= 0 ? cinn_format(context, "%" PRId64, dim.size) : dim.label ? dim.label : "?";
  }
  return (cinn_input_info){.name = port->name,
                           .kind = CINN_INPUT_TENSOR,
                           .dtype = port->element ? cinn_dtype_of(cinn_onnx_type(context, CINN_NOWHERE, port->element))
                                                  : (cinn_dtype){0},
                           .ndim = port->has_shape ? port->dims.count : CINN_ANY_RANK,
                           .dims = dims};
}

static void describe(cinn_context *context, cinn_module *module) {
  // A body that fails here may yet build for a call: with other types, or on another side of a guard.
  cinn_status status = cinn_protect(context, build_outline, module);
  if (status == CINN_OUT_OF_MEMORY) cinn_reraise(context);
  if (status != CINN_OK) module->outline_error = context->error;
  if (module->library && module->outline) cinn_built_module_name_symbols(module);

  module->inputs = CINN_ARRAY(context, cinn_input_info, module->program->parameter_count);
  for (int i = 0; i < module->program->parameter_count; i++) module->inputs[i] = describe_input(context, module, i);
  const cinn_onnx_port *port;
  for (int i = 0; module->is_onnx && (port = cinn_onnx_optional_input(module->program, i)); i++)
    CINN_PUSH(context, module->optional_inputs, cinn_describe_port(context, port));
  cinn_module_describe_outputs(context, module);
  if (!module->outline) return;
  CINN_EACH (symbol, module->outline->symbols)
    if (symbol->named) CINN_PUSH(context, module->symbols, symbol->label);
}

static void read_source(cinn_context *context, const load_job *job, const char *name) {
  cinn_module *module = job->module;
  cinn_file_version version = cinn_file_version_of(name);
  cinn_bytes bytes = job->bytes.data ? job->bytes : cinn_file_snapshot(context, name);
  if (job->bytes.data) bytes.data = cinn_copy(context, bytes.data, bytes.size, 1);
  module->bytes = bytes;
  module->is_onnx = is_onnx(name, bytes);
  if (module->is_onnx) {
    module->program = cinn_onnx_read(context, name, bytes);
    // Each file was whole when it was read, but they must also be of one save.
    const cinn_external_files *beside = &cinn_onnx_model_of(module->program)->external_files;
    if (beside->versions.count && !job->bytes.data) cinn_file_require_version(context, version);
    CINN_EACH (file, beside->versions) cinn_file_require_version(context, *file);
    if (job->options.entry && strcmp(job->options.entry, module->program->name) != 0)
      cinn_raise(context, CINN_BAD_INPUT, CINN_NOWHERE, "%s: no graph is called '%s'", name, job->options.entry);
  } else {
    module->program = cinn_parse(context, name, (const char *)bytes.data, bytes.size, job->options.entry);
    const char *whole = cinn_whole_text(module->program);
    if (whole && whole != module->program->source->text)
      module->bytes = (cinn_bytes){(const void *)whole, strlen(whole)};
  }
  choose_types(context, module, &job->options);
}

static void load(cinn_context *context, void *argument) {
  const load_job *job = argument;
  cinn_module *module = job->module;
  const char *name = cinn_format(context, "%s", job->name);
  if (job->options.is_library && job->bytes.data)
    cinn_raise(context, CINN_UNSUPPORTED, CINN_NOWHERE, "a built library can be loaded only from a file");
  if (job->options.is_library)
    cinn_built_module_load(context, module, name, &job->options);
  else
    read_source(context, job, name);
  describe(context, module);
}

static void derive(cinn_context *context, void *argument) {
  const derive_job *job = argument;
  cinn_module *module = job->module;
  atomic_fetch_add(&job->first->references, 1);
  module->first = job->first;
  module->bytes = job->first->bytes;
  module->is_onnx = job->first->is_onnx;
  if (!module->is_onnx)
    cinn_raise(context, CINN_BAD_INPUT, (cinn_location){.source = job->first->program->source},
               "no optional input is called '%s'", cinn_display_name(context, job->names[0]));
  module->program = cinn_onnx_with_inputs(context, job->first->program, job->names, job->count);
  describe(context, module);
}

// `made` is the job's own pointer to the new module.
static cinn_status make_module(void (*fill)(cinn_context *, void *), void *job, cinn_module **made,
                               cinn_module **module) {
  *made = calloc(1, sizeof **made);
  if (!*made) return cinn_api_fail(CINN_OUT_OF_MEMORY, "out of memory");
  atomic_init(&(*made)->references, 1);
  cinn_context *context = &(*made)->context;
  cinn_status status = cinn_api_result(cinn_protect(context, fill, job), &context->error);
  if (status == CINN_OK)
    *module = *made;
  else
    cinn_module_release(*made);
  return status;
}

static cinn_status open_module(load_job job, const cinn_load_options *options, cinn_module **module) {
  CINN_TRY(cinn_api_options(&job.options, sizeof job.options, options));
  if (job.options.type_count > 0 && !job.options.types)
    return cinn_api_fail(CINN_BAD_INPUT, "the options have a type_count but no types");
  return make_module(load, &job, &job.module, module);
}

cinn_status cinn_module_load(const char *path, const cinn_load_options *options, cinn_module **module) {
  CINN_API_NEEDS(path && module);
  *module = NULL;
  return open_module((load_job){.name = path}, options, module);
}

cinn_status cinn_module_load_memory(const char *name, const void *data, size_t size, const cinn_load_options *options,
                                    cinn_module **module) {
  CINN_API_NEEDS(module && (data || size == 0));
  *module = NULL;
  return open_module((load_job){.name = name ? name : "<memory>", .bytes = {data ? data : "", size}}, options, module);
}

cinn_status cinn_module_with_inputs(cinn_module *module, const char *const *names, int count, cinn_module **derived) {
  CINN_API_NEEDS(module && derived && count >= 0 && (names || count == 0));
  *derived = NULL;
  for (int i = 0; i < count; i++) CINN_API_NEEDS(names[i]);
  if (count == 0) {
    atomic_fetch_add(&module->references, 1);
    *derived = module;
    return CINN_OK;
  }
  derive_job job = {.first = module, .names = names, .count = count};
  return make_module(derive, &job, &job.module, derived);
}

void cinn_module_release(cinn_module *module) {
  while (module && atomic_fetch_sub(&module->references, 1) == 1) {
    cinn_module *first = module->first;
    cinn_context_release(&module->context);
    free(module);
    module = first;
  }
}

cinn_status cinn_module_digest(const cinn_module *module, uint8_t digest[16]) {
  CINN_API_NEEDS(module && digest);
  XXH128_canonical_t both[2]; // of all before a file, and of that file
  XXH128_canonicalFromHash(&both[0], XXH3_128bits(module->bytes.data, module->bytes.size));
  if (module->is_onnx)
    CINN_EACH (file, cinn_onnx_model_of(module->program)->external_files.contents) {
      XXH128_canonicalFromHash(&both[1], XXH3_128bits(file->data, file->size));
      XXH128_canonicalFromHash(&both[0], XXH3_128bits(both, sizeof both));
    }
  memcpy(digest, &both[0], sizeof both[0]);
  return CINN_OK;
}

const char *cinn_module_name(const cinn_module *module) { return module ? module->program->name : NULL; }

const char *cinn_module_text(const cinn_module *module) {
  return module && !module->is_onnx && !module->library ? cinn_whole_text(module->program) : NULL;
}

int cinn_module_input_count(const cinn_module *module) { return module ? module->program->parameter_count : 0; }

const cinn_input_info *cinn_module_input(const cinn_module *module, int index) {
  return index >= 0 && index < cinn_module_input_count(module) ? &module->inputs[index] : NULL;
}

const cinn_input_info *cinn_module_optional_input(const cinn_module *module, int index) {
  return module && index >= 0 && index < module->optional_inputs.count ? &module->optional_inputs.items[index] : NULL;
}

const char *cinn_module_symbol(const cinn_module *module, int index) {
  return module && index >= 0 && index < module->symbols.count ? module->symbols.items[index] : NULL;
}

int cinn_module_rank_count(const cinn_module *module) {
  return module && module->program->mesh ? module->program->mesh->ranks : 0;
}

cinn_status cinn_refuse_mesh(const cinn_module *module, const char *use) {
  const cinn_mesh *mesh = module->program->mesh;
  if (!mesh) return CINN_OK;
  cinn_error error;
  cinn_fail(&error, CINN_UNSUPPORTED, mesh->at,
            "%s cannot take a mesh: run it under mpirun, with `cinnc run` or with a communicator and shards in C", use);
  return cinn_api_result(CINN_UNSUPPORTED, &error);
}

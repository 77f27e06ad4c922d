// cinn_build: which plans a library gets. With no call to learn from, each guard takes its usual side.
#include "api/build/build.h"

#include "api/support/json.h"
#include "ir/text.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

enum { REPORT_VERSION = 1, MOST_SPECIALISATIONS = 256, EXAMPLE_VALUE = 8 };

typedef struct build_job {
  cinn_module *const *modules;
  int module_count;
  const char *folder;
  cinn_build_options options;
  char **report;

  cinn_context *context;
  cinn_aot_library library;
  cinn_architecture_list architectures; // of GPUs or levels of processor, ascending
  bool *dim_is_used;
  int kernels_compiled, cache_hits;
} build_job;

// Targets.

#if defined(__x86_64__)
static const char *const levels[] = {NULL, "x86-64", "x86-64-v2", "x86-64-v3", "x86-64-v4"};
static const char usual_levels[] = "x86-64,x86-64-v3,x86-64-v4";
#else
static const char *const levels[] = {"generic"};
static const char usual_levels[] = "generic";
#endif

static int parse_target(const build_job *job, const char *name) {
  bool gpu = job->library.target == CINN_TARGET_GPU;
  if (gpu && cinn_parse_architecture(name)) return cinn_parse_architecture(name);
  for (int i = 0; !gpu && i < CINN_COUNT(levels); i++)
    if (levels[i] && !strcmp(levels[i], name)) return i;
  cinn_raise(job->context, CINN_BAD_INPUT, CINN_NOWHERE, "'%s' is not an architecture: use a list such as %s",
             cinn_display_name(job->context, name), gpu ? "sm_80,sm_90" : usual_levels);
}

static int compare_integers(const void *a, const void *b) { return *(const int *)a - *(const int *)b; }

static void choose_targets(build_job *job) {
  cinn_context *context = job->context;
  const char *device = job->options.device ? job->options.device : "cuda", *list = job->options.architectures;
  bool gpu = !strcmp(device, "cuda");
  if (!gpu && strcmp(device, "cpu") != 0)
    cinn_raise(context, CINN_BAD_INPUT, CINN_NOWHERE, "a library is built for cuda or cpu, not '%s'", device);
  job->library.target = gpu ? CINN_TARGET_GPU : CINN_TARGET_CPU;
  for (const char *rest = list ? list : gpu ? "sm_90" : usual_levels;; rest++) {
    int length = (int)strcspn(rest, ","), target = parse_target(job, cinn_format(context, "%.*s", length, rest));
    bool repeated = false;
    CINN_EACH (known, job->architectures) repeated |= *known == target;
    if (!repeated) CINN_PUSH(context, job->architectures, target);
    rest += length;
    if (!*rest) break;
  }
  qsort(job->architectures.items, (size_t)job->architectures.count, sizeof(int), compare_integers);
  cinn_text text = {0};
  CINN_EACH (target, job->architectures)
    cinn_append(context, &text, "%s%s", text.length ? ", " : "",
                gpu ? cinn_format(context, "sm_%d", *target) : levels[*target]);
  job->library.architectures = cinn_text_chars(&text);
}

// Specialisations.

typedef struct pinned_symbol {
  int symbol; // in the outline
  CINN_VECTOR(int64_t) values;
} pinned_symbol;

typedef CINN_VECTOR(pinned_symbol) pin_list;
typedef CINN_VECTOR(cinn_request) request_list;

static int find_symbol(const cinn_graph *graph, const char *name) {
  for (int i = 0; graph && i < graph->symbols.count; i++)
    if (!strcmp(graph->symbols.items[i].label, name)) return i;
  return -1;
}

static pin_list find_pins(const build_job *job, const cinn_module *module) {
  pin_list pins = {0};
  for (int i = 0; i < job->options.dim_count; i++) {
    const cinn_symbol_value *dim = &job->options.dims[i];
    int symbol = find_symbol(module->outline, dim->name ? dim->name : ""), place = 0;
    if (symbol < 0) continue;
    if (dim->value < 0 || dim->value > CINN_LARGEST_SIZE)
      cinn_raise(job->context, CINN_BAD_INPUT, CINN_NOWHERE, "%s cannot be %" PRId64, dim->name, dim->value);
    job->dim_is_used[i] = true;
    while (place < pins.count && pins.items[place].symbol != symbol) place++;
    if (place == pins.count) CINN_PUSH(job->context, pins, (pinned_symbol){.symbol = symbol});
    bool repeated = false;
    CINN_EACH (value, pins.items[place].values) repeated |= *value == dim->value;
    if (!repeated) CINN_PUSH(job->context, pins.items[place].values, dim->value);
  }
  return pins;
}

// A request for each combination of the values, with an example call that has them.
static request_list specialised_requests(const build_job *job, const cinn_module *module, cinn_request usual) {
  cinn_context *context = job->context;
  pin_list pins = find_pins(job, module);
  request_list requests = {0};
  int64_t combinations = pins.count > 0;
  CINN_EACH (pin, pins)
    if ((combinations *= pin->values.count) > MOST_SPECIALISATIONS)
      cinn_raise(context, CINN_BAD_INPUT, CINN_NOWHERE, "the dims make more than %d combinations",
                 MOST_SPECIALISATIONS);
  for (int combination = 0; combination < combinations; combination++) {
    int count = module->outline->symbols.count;
    int64_t *values = CINN_ARRAY(context, int64_t, count);
    bool *pinned = CINN_ARRAY(context, bool, count);
    const char **labels = CINN_ARRAY(context, const char *, pins.count);
    for (int i = 0; i < count; i++) values[i] = EXAMPLE_VALUE;
    for (int i = pins.count - 1, rest = combination; i >= 0; rest /= pins.items[i--].values.count) {
      const pinned_symbol *pin = &pins.items[i];
      values[pin->symbol] = pin->values.items[rest % pin->values.count];
      pinned[pin->symbol] = true;
      labels[i] = module->outline->symbols.items[pin->symbol].label;
    }
    cinn_sample *sample = CINN_NEW(context, cinn_sample);
    sample->arguments = cinn_example_arguments(context, module, values, pinned, true);
    cinn_request request = usual;
    request.sample = sample;
    request.freeze = labels;
    request.freeze_count = pins.count;
    CINN_PUSH(context, requests, request);
  }
  return requests;
}

// Each is a parameter of a C function, and compilers are slow with very many.
static void refuse_many_arguments(cinn_context *context, const cinn_graph *graph) {
  enum { MOST_BUILT_ARGUMENTS = 8192 };
  int count = graph->parameters.count + graph->outputs.count;
  if (count > MOST_BUILT_ARGUMENTS)
    cinn_raise(
        context, CINN_UNSUPPORTED, (cinn_location){.source = graph->at.source},
        "the function has %d inputs and outputs, and %d is the most for a library built ahead of time: use the JIT",
        count, MOST_BUILT_ARGUMENTS);
}

// The example call must not decide what the caller has not.
static void refuse_other_constants(cinn_context *context, const cinn_graph *graph) {
  CINN_EACH (frozen, graph->frozen)
    if (!frozen->requested)
      cinn_raise(context, CINN_UNSUPPORTED, frozen->at, "%s must be constant because %s: give its values with --dim",
                 cinn_display_name(context, frozen->name), frozen->reason);
}

static void refuse_other_outputs(cinn_context *context, const cinn_aot_function *function, const cinn_graph *graph) {
  bool same = graph->outputs.count == function->graph->outputs.count &&
              !cinn_data_size_count(graph) == !cinn_data_size_count(function->graph);
  for (int i = 0; same && i < graph->outputs.count; i++) {
    const cinn_node *ours = graph->outputs.items[i].node, *usual = function->graph->outputs.items[i].node;
    same = ours->type == usual->type && ours->shape.rank == usual->shape.rank;
  }
  if (!same)
    cinn_raise(context, CINN_UNSUPPORTED, (cinn_location){.source = function->source},
               "the outputs have other ranks where %s, so one C function cannot serve that too",
               cinn_aot_specialisation(context, graph));
}

// Functions.

static void release_function(void *function) { cinn_function_release(function); }

static cinn_planner *open_function(const build_job *job, cinn_module *module) {
  cinn_function *function = NULL;
  if (module->library)
    cinn_raise(job->context, CINN_BAD_INPUT, CINN_NOWHERE, "%s is built already", module->program->source->name);
  cinn_raise_last_error(job->context, cinn_refuse_mesh(module, "an ahead-of-time build"));
  cinn_status status = cinn_compile(module, NULL, job->options.compile, &function);
  if (status != CINN_OK) cinn_raise(job->context, status, CINN_NOWHERE, "%s", cinn_last_error());
  cinn_defer(job->context, release_function, function);
  cinn_compiler *compiler = &function->planner->jit->compiler;
  bool is_served = !compiler->tuned_architecture;
  CINN_EACH (architecture, job->architectures)
    is_served |= job->library.target == CINN_TARGET_GPU && *architecture == compiler->tuned_architecture;
  if (!is_served)
    cinn_raise(job->context, CINN_BAD_INPUT, CINN_NOWHERE,
               "the tuning record was made for sm_%d, which the build leaves out", compiler->tuned_architecture);
  if (compiler->options.rung == CINN_RUNG_STATIC)
    cinn_raise(job->context, CINN_BAD_INPUT, CINN_NOWHERE, "a build has no static rung: specialise it with --dim");
  return function->planner;
}

static void add_plans(build_job *job, cinn_planner *planner, const cinn_request *request, cinn_aot_function *built);

// Each stage is a function of the library too, which its header leaves out.
static void add_stages(build_job *job, const cinn_entry *entry, const cinn_aot_function *whole) {
  int first = job->library.stages.count; // those of a body come after
  cinn_aot_function empty = {whole->name, whole->entry, .source = whole->source};
  for (int i = 0; i < entry->stage_count; i++) CINN_PUSH(job->context, job->library.stages, empty);
  for (int i = 0; i < entry->stage_count; i++) {
    cinn_aot_function stage = empty;
    add_plans(job, &entry->stages[i], &(cinn_request){0}, &stage);
    job->library.stages.items[first + i] = stage;
  }
}

// One plan for each processor and layout, or one that calls stages which have those. Lowering adds to a graph's facts,
// so each has a graph of its own.
static void add_plans(build_job *job, cinn_planner *planner, const cinn_request *request, cinn_aot_function *built) {
  cinn_context *context = job->context;
  cinn_compiler *compiler = &planner->jit->compiler;
  bool gpu = job->library.target == CINN_TARGET_GPU, unfused = planner->highest == CINN_RUNG_UNFUSED;
  for (int target = 0; target < (gpu ? 1 : job->architectures.count); target++)
    for (cinn_views layout = CINN_VIEWS_NONE; layout <= job->options.views; layout++) {
      int level = gpu ? 0 : job->architectures.items[target];
      if (gpu) compiler->architecture = job->architectures.items[0]; // the oldest
      if (!gpu) compiler->processor = cinn_processor_find(levels[level]);
      if (!gpu) compiler->widest = cinn_processor_find(levels[job->architectures.items[job->architectures.count - 1]]);
      cinn_entry *entry = cinn_entry_new(context, planner, unfused ? CINN_TRY_UNFUSED : CINN_TRY_SYMBOLS, layout);
      cinn_entry_check(context, entry, cinn_entry_build(entry, request));
      if (!planner->parent) refuse_many_arguments(context, entry->graph);
      refuse_other_constants(context, entry->graph);
      if (!built->graph) built->graph = entry->graph;
      refuse_other_outputs(context, built, entry->graph);
      if (entry->graph->has_fallback && compiler->options.strict)
        cinn_raise(context, CINN_UNSUPPORTED, entry->graph->fallback_at,
                   "@fallback asks for unfused ops; strict mode refuses the unfused rung");
      cinn_rung rung = unfused || entry->graph->has_fallback ? CINN_RUNG_UNFUSED
                       : entry->graph->frozen.count          ? CINN_RUNG_SPECIALIZED
                                                             : CINN_RUNG_SYMBOLIC;
      cinn_aot_plan plan = {entry->graph, &entry->routine,  cinn_rung_name(rung),
                            level,        target || layout, .first_stage = job->library.stages.count};
      if (entry->stages) {
        CINN_PUSH(context, built->plans, plan);
        add_stages(job, entry, built);
        return;
      }
      cinn_entry_check(context, entry, cinn_entry_lower(entry));
      cinn_build_code(context, entry, job->architectures, &plan);
      CINN_PUSH(context, built->plans, plan);
    }
}

static const char *list_constants(cinn_context *context, const cinn_aot_function *function) {
  cinn_text text = {0};
  CINN_EACH (plan, function->plans)
    if (!plan->repeats)
      cinn_append(context, &text, "%s%s", text.length ? "; " : "", cinn_aot_specialisation(context, plan->graph));
  return cinn_text_chars(&text);
}

static void add_function(build_job *job, cinn_module *module, cinn_aot_function *built) {
  cinn_context *context = job->context;
  cinn_planner *planner = open_function(job, module);
  cinn_compiler *compiler = &planner->jit->compiler;
  cinn_request usual = {.types = module->defaults.items, .type_count = module->defaults.count};
  request_list requests = specialised_requests(job, module, usual);
  cinn_entry *symbolic = cinn_entry_new(context, planner, CINN_TRY_SYMBOLS, CINN_VIEWS_NONE);
  cinn_status status = cinn_entry_build(symbolic, &usual);
  if (status != CINN_UNSUPPORTED || !requests.count) cinn_entry_check(context, symbolic, status);
  built->graph = symbolic->graph;
  CINN_EACH (request, requests) add_plans(job, planner, request, built);
  if (symbolic->graph)
    add_plans(job, planner, &usual, built);
  else
    built->constants = list_constants(context, built);
  job->kernels_compiled += compiler->statistics.kernels_compiled;
  job->cache_hits += compiler->statistics.cache_hits;
}

static cinn_aot_function name_function(const build_job *job, const cinn_module *module) {
  cinn_context *context = job->context;
  const cinn_program *program = module->program;
  cinn_aot_function function = {.entry = program->name, .source = program->source};
  cinn_text types = {0};
  cinn_text name = {0}; // exporters give every ONNX graph the same name
  cinn_append(context, &name, "%s_%s", job->library.name, program->source->text ? program->name : "run");
  CINN_EACH (choice, module->defaults) {
    if (!program->source->text || !cinn_has_type_parameter(program, choice->name)) continue;
    CINN_PUSH(context, function.types, (cinn_built_type){choice->name, cinn_dtype_of(choice->type)});
    cinn_append(context, &types, ", %s = %s", choice->name, cinn_type_name(choice->type));
    cinn_append(context, &name, "_%s", cinn_type_name(choice->type));
  }
  function.name = cinn_text_chars(&name);
  function.type_names = cinn_text_chars(&types);
  return function;
}

static char *make_report(const build_job *job) {
  cinn_context *context = job->context;
  const cinn_aot_library *library = &job->library;
  cinn_json json = {.context = context};
  cinn_json_open(&json, NULL, '{');
  cinn_json_integer(&json, "format_version", REPORT_VERSION);
  cinn_json_string(&json, "name", library->name);
  cinn_json_string(&json, "architectures", library->architectures);
  cinn_json_integer(&json, "kernels_compiled", job->kernels_compiled);
  cinn_json_integer(&json, "cache_hits", job->cache_hits);
  cinn_json_open(&json, "functions", '[');
  CINN_EACH (function, library->functions) {
    cinn_json_open(&json, NULL, '{');
    cinn_json_string(&json, "name", function->name);
    cinn_json_bool(&json, "symbolic", !function->constants);
    cinn_json_open(&json, "specialized", '[');
    CINN_EACH (plan, function->plans)
      if (!plan->repeats && plan->graph->frozen.count)
        cinn_json_string(&json, NULL, cinn_aot_specialisation(context, plan->graph));
    cinn_json_close(&json, ']');
    cinn_json_open(&json, "guards", '[');
    cinn_aot_guard_list guards = cinn_aot_guards(context, function);
    CINN_EACH (guard, guards) {
      cinn_json_open(&json, NULL, '{');
      cinn_json_string(&json, "expr", guard->expression);
      cinn_json_string(&json, "origin", guard->origin);
      cinn_json_close(&json, '}');
    }
    cinn_json_close(&json, ']');
    cinn_json_close(&json, '}');
  }
  cinn_json_close(&json, ']');
  return cinn_json_finish(&json);
}

static void refuse_unknown_dims(const build_job *job) {
  for (int i = 0; i < job->module_count; i++) find_pins(job, job->modules[i]);
  for (int i = 0; i < job->options.dim_count; i++)
    if (!job->dim_is_used[i])
      cinn_raise(job->context, CINN_BAD_INPUT, CINN_NOWHERE, "no function has a dim called '%s'",
                 cinn_display_name(job->context, job->options.dims[i].name));
}

static void build(cinn_context *context, void *argument) {
  build_job *job = argument;
  job->context = context;
  job->dim_is_used = CINN_ARRAY(context, bool, job->options.dim_count);
  job->library.version = CINN_VERSION;
  choose_targets(job);
  CINN_VECTOR(cinn_module *) modules = {0};
  for (int i = 0; i < job->module_count; i++) {
    cinn_aot_function function = name_function(job, job->modules[i]);
    bool repeated = false; // a function with no type parameters, beside one that is built for several types
    CINN_EACH (known, job->library.functions)
      repeated |= !strcmp(known->name, function.name) && !strcmp(known->entry, function.entry) &&
                  !strcmp(known->source->name, function.source->name);
    if (repeated) continue;
    CINN_PUSH(context, job->library.functions, function);
    CINN_PUSH(context, modules, job->modules[i]);
  }
  cinn_aot_check_names(context, &job->library);
  refuse_unknown_dims(job);
  for (int i = 0; i < modules.count; i++) add_function(job, modules.items[i], &job->library.functions.items[i]);
  cinn_aot_write(context, &job->library, job->folder);
  if (job->report) *job->report = make_report(job);
}

cinn_status cinn_build(cinn_module *const *modules, int module_count, const char *folder, const char *name,
                       const cinn_build_options *options, char **report) {
  CINN_API_NEEDS(modules && module_count > 0 && folder && *folder && name);
  for (int i = 0; i < module_count; i++) CINN_API_NEEDS(modules[i]);
  if (report) *report = NULL;
  build_job job = {.modules = modules, .module_count = module_count, .folder = folder, .report = report};
  job.library.name = name;
  CINN_TRY(cinn_api_options(&job.options, sizeof job.options, options));
  CINN_API_NEEDS(job.options.dim_count == 0 || (job.options.dim_count > 0 && job.options.dims));
  CINN_API_NEEDS((unsigned)job.options.views <= CINN_VIEWS_ANY);
  return cinn_api_run(build, &job);
}

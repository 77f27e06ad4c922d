// The ladder of docs/dynamic-shapes.md: finding a call its entry, on the highest rung that works.
#include "api/plans/planner.h"
#include "base/fork_gate.h"
#include "ir/reference.h"

#include <stdio.h>
#include <string.h>

// Each costs one more lowering, once.
enum { MOST_SUSPECTS = 16 };

typedef struct descent {
  cinn_context *context;
  cinn_planner *planner;
  const cinn_sample *sample;
  cinn_views layout;
  cinn_entry *original;                            // of an entry that would serve the call in another layout
  const char *miss;                                // why the first plan for these types does not serve the call
  int counted;                                     // plans, towards max_plans
  cinn_entry *known_failure[CINN_TRY_UNFUSED + 1]; // for each attempt, a failed entry that would serve the call
  const char *why;                                 // why the call has come down this far
  cinn_error failure;                              // the last
} descent;

const char *cinn_rung_name(cinn_rung rung) {
  static const char *const names[] = {"symbolic", "regenerated", "specialized", "static", "unfused"};
  return names[rung];
}

static const cinn_compile_options *options_of(const descent *walk) { return &walk->planner->jit->compiler.options; }

static const char *located(cinn_context *context, cinn_location at, const char *text) {
  char place[CINN_MESSAGE_BYTES / 2];
  cinn_location_format(at, place, sizeof place);
  return cinn_format(context, "%s%s%s", place, *place ? ": " : "", text);
}

static bool has_types_of(const cinn_entry *entry, const cinn_sample *sample) {
  CINN_EACH (parameter, entry->graph->parameters)
    if (parameter->type != sample->arguments[parameter - entry->graph->parameters.items].type) return false;
  return true;
}

static cinn_entry *search_table(descent *walk) {
  CINN_EACH_ENTRY (entry, walk->planner) {
    cinn_verdict verdict = cinn_check_call(walk->context, entry->graph, walk->sample);
    if (verdict.kind == CINN_CALL_INVALID) cinn_raise(walk->context, CINN_BAD_INPUT, verdict.at, "%s", verdict.cause);
    if (entry->routine.layout != walk->layout && !entry->stages) { // stages see to layouts themselves
      if (verdict.kind == CINN_CALL_SERVED && !entry->routine.failed && !walk->original) walk->original = entry;
      continue;
    }
    if (verdict.kind == CINN_CALL_SERVED && !entry->routine.failed) return entry;
    if (verdict.kind == CINN_CALL_SERVED) walk->known_failure[entry->attempt] = entry;
    if (verdict.kind == CINN_CALL_MISSED && !walk->miss && has_types_of(entry, walk->sample))
      walk->miss = located(walk->context, verdict.at, verdict.cause);
    walk->counted += !entry->routine.failed && entry->attempt != CINN_TRY_UNFUSED;
  }
  return NULL;
}

static void note_failure(descent *walk, cinn_status status, const char *message) {
  if (status == CINN_OUT_OF_MEMORY || status == CINN_DEVICE_ERROR || status == CINN_INTERRUPTED)
    cinn_raise(walk->context, status, CINN_NOWHERE, "%s", message);
  // The first failure is the cause, and the first line of it will do.
  const char *cause = cinn_format(walk->context, "%.*s", (int)strcspn(message, "\n"), message);
  if (!walk->why)
    walk->why = cause;
  else if (!walk->failure.code)
    walk->why = cinn_format(walk->context, "%s, but %s", walk->why, cause);
  cinn_fail(&walk->failure, status, CINN_NOWHERE, "%s", message);
}

typedef struct check_job {
  const descent *walk;
  const cinn_entry *entry;
} check_job;

// Compares the graph's shapes, and then the host program's, with those that the interpreter works out by itself.
static void cross_check(cinn_context *context, void *argument) {
  const check_job *job = argument;
  const cinn_entry *entry = job->entry;
  const cinn_argument *expected = cinn_reference_shapes(context, entry->graph, job->walk->sample);
  if (!entry->lowered.plan) return;
  const int64_t *sizes = cinn_measure_sample(context, entry, job->walk->sample)->output_sizes;
  const cinn_port *port = entry->routine.ports + entry->graph->parameters.count;
  for (int i = 0; i < entry->routine.output_count; i++, sizes += port++->rank) {
    if (expected[i].rank == port->rank && !memcmp(expected[i].shape, sizes, (size_t)port->rank * sizeof *sizes))
      continue;
    char got[256], want[256];
    cinn_describe_type(port->dtype, port->rank, sizes, got, sizeof got);
    cinn_describe_type(port->dtype, expected[i].rank, expected[i].shape, want, sizeof want);
    cinn_raise(context, CINN_INTERNAL_ERROR, entry->graph->outputs.items[i].node->at,
               "internal error: the host program makes output %d %s, but it is %s", i, got, want);
  }
}

static void refuse_if_strict(const descent *walk, cinn_rung rung, const char *why) {
  if (!options_of(walk)->strict) return;
  const char *file = walk->planner->module->program->source->name;
  cinn_raise(walk->context, CINN_UNSUPPORTED, CINN_NOWHERE, "%s; strict mode refuses the %s rung",
             strstr(why, file) ? why : cinn_format(walk->context, "%s: %s", file, why), cinn_rung_name(rung));
}

static const char *fallback_reason(const descent *walk, const cinn_graph *graph) {
  return located(walk->context, graph->fallback_at, "@fallback asks for unfused ops");
}

// Raises where the call is invalid. Where inference fails, the entry has no graph.
static cinn_entry *build(descent *walk, cinn_attempt attempt, const char *culprit) {
  const cinn_module *module = walk->planner->module;
  cinn_entry *entry = cinn_entry_new(walk->context, walk->planner, attempt, walk->layout);
  cinn_request request = {.sample = walk->sample,
                          .types = module->types.items,
                          .type_count = module->types.count,
                          .freeze = &culprit,
                          .freeze_count = culprit != NULL,
                          .freeze_symbols = attempt == CINN_TRY_STATIC};
  cinn_status status = cinn_entry_build_once(walk->context, entry, walk->sample, request);
  if (status == CINN_OK) return entry;
  if (!cinn_is_compiler_failure(status)) cinn_entry_check(walk->context, entry, status);
  note_failure(walk, status, entry->context.error.message);
  return entry;
}

// Takes a built entry the rest of the way, or marks it as failed.
static bool finish(descent *walk, cinn_entry *entry) {
  if (!entry->graph) return false;
  if (entry->graph->has_fallback) refuse_if_strict(walk, CINN_RUNG_UNFUSED, fallback_reason(walk, entry->graph));
  if (entry->stages) return true; // each is compiled and checked when it first runs
  const cinn_error *error = &entry->context.error;
  cinn_status status = walk->planner->jit->interprets ? CINN_OK : cinn_entry_link(entry);
  if (status == CINN_OK) {
    error = &walk->context->error;
    status = cinn_protect(walk->context, cross_check, &(check_job){walk, entry});
    if (status == CINN_OK) return true;
    if (status == CINN_BAD_INPUT) cinn_reraise(walk->context);
  }
  cinn_entry_fail(entry, error);
  note_failure(walk, status, entry->failure);
  return false;
}

// Returns the new entry, or NULL. A failure that leaves a graph is remembered for all the calls that it would serve.
static cinn_entry *attempt_once(descent *walk, cinn_attempt attempt, cinn_entry *built) {
  const cinn_entry *known = walk->known_failure[attempt];
  if (known) {
    note_failure(walk, known->failure_code, known->failure);
    return NULL;
  }
  cinn_entry *entry = built ? built : build(walk, attempt, NULL);
  if (finish(walk, entry)) return entry;
  if (entry->graph) {
    cinn_entry_add(entry);
    walk->known_failure[attempt] = entry;
  }
  return NULL;
}

static cinn_entry *try_suspect(descent *walk, const char *name) {
  cinn_entry *entry = build(walk, CINN_TRY_CULPRIT, name);
  return finish(walk, entry) ? entry : NULL;
}

// A failure does not say which symbol is at fault, so each is frozen in turn: the last culprit, then the youngest.
static cinn_entry *find_culprit(descent *walk) {
  cinn_planner *planner = walk->planner;
  cinn_entry *failed = walk->known_failure[CINN_TRY_SYMBOLS];
  const cinn_graph *graph = failed ? failed->graph : planner->module->outline;
  if (!graph || (failed && failed->no_culprit) || walk->known_failure[CINN_TRY_CULPRIT]) return NULL;
  CINN_VECTOR(const char *) suspects = {0};
  for (int i = graph->symbols.count - 1; i >= 0; i--) {
    const cinn_symbol *symbol = &graph->symbols.items[i];
    if (cinn_dim_as_atom(symbol->dim)->replacement) continue; // another symbol or a constant stands for it
    CINN_PUSH(walk->context, suspects, symbol->label);
    if (strcmp(symbol->label, planner->culprit) != 0) continue;
    suspects.items[suspects.count - 1] = suspects.items[0];
    suspects.items[0] = symbol->label;
  }
  // To freeze the only symbol is to be static.
  for (int i = 0; suspects.count > 1 && i < suspects.count && i < MOST_SUSPECTS; i++) {
    cinn_entry *entry = try_suspect(walk, suspects.items[i]);
    if (!entry) continue;
    snprintf(planner->culprit, sizeof planner->culprit, "%s", suspects.items[i]);
    return entry;
  }
  if (failed) failed->no_culprit = true;
  return NULL;
}

// The graph made with no call in hand freezes nothing, so where it serves, one unfused entry does for all values.
static cinn_entry *build_usual(const descent *walk) {
  const cinn_program *program = walk->planner->module->program;
  CINN_VECTOR(cinn_generic_choice) types = {0};
  CINN_EACH (choice, walk->planner->module->defaults) {
    cinn_generic_choice chosen = *choice;
    bool open = choice - walk->planner->module->defaults.items >= walk->planner->module->types.count;
    for (int i = 0; open && i < program->parameter_count; i++)
      if (program->parameters[i].type == CINN_ANY_TYPE && !strcmp(program->parameters[i].type_name, chosen.name))
        chosen.type = walk->sample->arguments[i].type;
    CINN_PUSH(walk->context, types, chosen);
  }
  cinn_entry *entry = cinn_entry_new(walk->context, walk->planner, CINN_TRY_UNFUSED, walk->layout);
  cinn_request request = {.types = types.items, .type_count = types.count};
  if (cinn_entry_build_once(walk->context, entry, walk->sample, request) != CINN_OK) return NULL;
  return cinn_check_call(walk->context, entry->graph, walk->sample).kind == CINN_CALL_SERVED ? entry : NULL;
}

static const char *frozen_reason(const descent *walk, const cinn_graph *graph) {
  cinn_text text = {0};
  CINN_EACH (frozen, graph->frozen) {
    const char *name = cinn_display_name(walk->context, frozen->name);
    const char *cause = cinn_format(walk->context, "%s is constant because %s", name, frozen->reason);
    cinn_append(walk->context, &text, "%s%s", text.length ? "; " : "", located(walk->context, frozen->at, cause));
  }
  return cinn_text_chars(&text);
}

static const char *choose_rung(const descent *walk, cinn_entry *entry) {
  static const cinn_rung lower_rungs[] = {[CINN_TRY_CULPRIT] = CINN_RUNG_SPECIALIZED,
                                          [CINN_TRY_STATIC] = CINN_RUNG_STATIC,
                                          [CINN_TRY_UNFUSED] = CINN_RUNG_UNFUSED};
  const cinn_graph *graph = entry->graph;
  entry->rung = entry->attempt != CINN_TRY_SYMBOLS ? lower_rungs[entry->attempt]
                : graph->has_fallback              ? CINN_RUNG_UNFUSED
                : graph->frozen.count              ? CINN_RUNG_SPECIALIZED
                : walk->miss                       ? CINN_RUNG_REGENERATED
                                                   : CINN_RUNG_SYMBOLIC;
  if (entry->attempt != CINN_TRY_SYMBOLS) return walk->why;
  if (graph->has_fallback) return fallback_reason(walk, graph);
  return graph->frozen.count ? frozen_reason(walk, graph) : walk->miss ? walk->miss : "";
}

static cinn_entry *admit(const descent *walk, cinn_entry *entry) {
  const cinn_compile_options *options = options_of(walk);
  const cinn_entry *original = walk->original && walk->original->attempt == entry->attempt ? walk->original : NULL;
  const char *reason = choose_rung(walk, entry);
  if (original) reason = original->reason;
  const char *line =
      cinn_format(walk->context, "%s: new %s plan%s%s", cinn_display_name(walk->context, entry->graph->name),
                  cinn_rung_name(entry->rung), *reason ? ": " : "", reason);
  char *kept = cinn_arena_alloc(&entry->context.arena, strlen(reason) + 1);
  if (!kept) cinn_raise(walk->context, CINN_OUT_OF_MEMORY, CINN_NOWHERE, "out of memory");
  entry->reason = memcpy(kept, reason, strlen(reason) + 1);
  if (original) entry->rung = original->rung;
  entry->number = original ? original->number : ++walk->planner->plans_made;
  cinn_check_interrupt(walk->context);
  cinn_entry_add(entry);
  if (!options->log || original || walk->planner->parent) return entry;
  int entries = cinn_fork_gate_step_out();
  options->log(options->log_state, line);
  cinn_fork_gate_step_in(entries);
  return entry;
}

static cinn_entry *descend(descent *walk) {
  const cinn_compile_options *options = options_of(walk);
  cinn_rung start = walk->planner->highest;
  if (start != CINN_RUNG_SYMBOLIC)
    walk->why = cinn_format(walk->context, "the %s rung was asked for", cinn_rung_name(start));
  if (start != CINN_RUNG_UNFUSED && walk->counted >= options->max_plans) {
    start = CINN_RUNG_UNFUSED;
    walk->why = cinn_format(walk->context, "%s%sthe limit on plans (%d) is reached", walk->miss ? walk->miss : "",
                            walk->miss ? ", and " : "", options->max_plans);
    if (options->strict) build(walk, CINN_TRY_SYMBOLS, NULL); // an invalid call is told that first
  }
  cinn_entry *entry = NULL;
  if (start == CINN_RUNG_SYMBOLIC) {
    entry = attempt_once(walk, CINN_TRY_SYMBOLS, NULL);
    if (!entry) entry = find_culprit(walk);
  }
  if (!entry && start != CINN_RUNG_UNFUSED) {
    refuse_if_strict(walk, CINN_RUNG_STATIC, walk->why);
    entry = attempt_once(walk, CINN_TRY_STATIC, NULL);
  }
  if (entry) return entry;
  refuse_if_strict(walk, CINN_RUNG_UNFUSED, walk->why);
  return attempt_once(walk, CINN_TRY_UNFUSED, walk->known_failure[CINN_TRY_UNFUSED] ? NULL : build_usual(walk));
}

cinn_entry *cinn_ladder_find(cinn_context *context, cinn_planner *planner, const cinn_sample *sample,
                             cinn_views layout) {
  descent walk = {context, planner, sample, .layout = layout};
  cinn_entry *entry = search_table(&walk);
  if (entry) return entry;
  entry = descend(&walk);
  if (entry) return admit(&walk, entry);
  context->error = walk.failure;
  cinn_reraise(context);
}

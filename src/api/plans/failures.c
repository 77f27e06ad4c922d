// Failures in inference. They leave no graph to say which calls they stand for, so each is kept with all that the build
// could have depended on: types, shapes, values passed by value, and the inputs that it read.
#include "api/plans/planner.h"

#include <stdlib.h>
#include <string.h>

// Beyond this many the oldest is forgotten.
enum { MOST_FAILURES = 64 };

typedef struct cinn_failure {
  struct cinn_failure *next;
  cinn_context context;
  cinn_attempt attempt;
  const char *culprit;
  bool had_sample, at_any_size;
  cinn_argument *arguments; // with `data` where it was read
  cinn_error error;
} cinn_failure;

void cinn_failures_release(cinn_failure *failure) {
  for (cinn_failure *next; failure; failure = next) {
    next = failure->next;
    cinn_context_release(&failure->context);
    free(failure);
  }
}

static bool repeats(cinn_context *context, const cinn_failure *failure, const cinn_sample *sample, int count) {
  for (int i = 0; i < count; i++) {
    const cinn_argument *old = &failure->arguments[i], *now = &sample->arguments[i];
    if (old->type != now->type || old->rank != now->rank) return false;
    if (!failure->at_any_size && memcmp(old->shape, now->shape, (size_t)old->rank * sizeof *old->shape) != 0)
      return false;
  }
  for (int i = 0; i < count && !failure->at_any_size; i++) {
    const cinn_argument *old = &failure->arguments[i];
    if (old->data && memcmp(old->data, cinn_sample_data(context, sample, i), cinn_argument_bytes(context, old)) != 0)
      return false;
  }
  return true;
}

// The sample with no tensor's data, so that a build has to ask for what it reads.
typedef struct watch {
  cinn_sample sample;
  const cinn_sample *real;
  bool *was_read;
} watch;

static void fetch_watched(cinn_context *context, void *state, int parameter, void *out, size_t size) {
  const watch *self = state;
  self->was_read[parameter] = true;
  memcpy(out, cinn_sample_data(context, self->real, parameter), size);
}

static watch *watch_sample(cinn_context *context, const cinn_program *program, const cinn_sample *sample) {
  cinn_argument *arguments = cinn_copy(context, sample->arguments, (size_t)program->parameter_count, sizeof *arguments);
  watch *self = CINN_NEW(context, watch);
  *self = (watch){{.arguments = arguments, .fetch = fetch_watched, .state = self},
                  sample,
                  CINN_ARRAY(context, bool, program->parameter_count)};
  for (int i = 0; i < program->parameter_count; i++) {
    self->was_read[i] = program->parameters[i].kind != CINN_PARAMETER_TENSOR;
    if (!self->was_read[i]) arguments[i].data = NULL;
  }
  return self;
}

// Where the graph made with no call in hand fails in the same words, sizes and values have no part in it.
static bool fails_at_any_size(cinn_context *context, cinn_planner *planner, cinn_request request,
                              const cinn_error *error) {
  if (!request.sample) return true;
  if (request.freeze_count || request.freeze_symbols) return false;
  request.sample = NULL;
  request.types = planner->module->defaults.items;
  request.type_count = planner->module->defaults.count;
  cinn_entry *usual = cinn_entry_new(context, planner, CINN_TRY_SYMBOLS, CINN_VIEWS_NONE);
  return cinn_entry_build(usual, &request) != CINN_OK && !strcmp(usual->context.error.message, error->message);
}

typedef struct keeping {
  cinn_failure *failure;
  const watch *seen;
  int count;
} keeping;

static void keep(cinn_context *context, void *argument) {
  const keeping *job = argument;
  cinn_failure *failure = job->failure;
  failure->culprit = cinn_format(context, "%s", failure->culprit);
  failure->arguments = cinn_copy(context, job->seen->real->arguments, (size_t)job->count, sizeof *failure->arguments);
  for (int i = 0; i < job->count; i++) {
    cinn_argument *kept = &failure->arguments[i];
    kept->data = job->seen->was_read[i] ? cinn_copy(context, cinn_sample_data(context, job->seen->real, i),
                                                    cinn_argument_bytes(context, kept), 1)
                                        : NULL;
  }
}

static void remember(cinn_planner *planner, cinn_failure model, const watch *seen) {
  cinn_failure *failure = malloc(sizeof *failure);
  if (!failure) return;
  *failure = model;
  if (cinn_protect(&failure->context, keep, &(keeping){failure, seen, planner->callee.input_count}) != CINN_OK) {
    cinn_failures_release(failure);
    return;
  }
  failure->next = planner->failures;
  planner->failures = failure;
  for (int kept = 1; failure->next && kept < MOST_FAILURES; kept++) failure = failure->next;
  cinn_failures_release(failure->next);
  failure->next = NULL;
}

cinn_status cinn_entry_build_once(cinn_context *context, cinn_entry *entry, const cinn_sample *sample,
                                  cinn_request request) {
  cinn_planner *planner = entry->planner;
  if (sample->data_sizes) return cinn_entry_build(entry, &request); // the inputs do not tell such calls apart
  const char *culprit = request.freeze_count ? request.freeze[0] : "";
  for (cinn_failure **place = &planner->failures; *place; place = &(*place)->next) {
    cinn_failure *failure = *place;
    if (failure->attempt != entry->attempt || failure->had_sample != (request.sample != NULL) ||
        strcmp(failure->culprit, culprit) != 0 || !repeats(context, failure, sample, planner->callee.input_count))
      continue;
    *place = failure->next; // to the front, so that it is forgotten last
    failure->next = planner->failures;
    planner->failures = failure;
    entry->context.error = failure->error;
    return failure->error.code;
  }
  const watch *seen = watch_sample(context, planner->module->program, sample);
  if (request.sample) request.sample = &seen->sample;
  cinn_status status = cinn_entry_build(entry, &request);
  if (!cinn_is_compiler_failure(status)) return status;
  const cinn_error *error = &entry->context.error;
  remember(planner,
           (cinn_failure){.attempt = entry->attempt,
                          .culprit = culprit,
                          .had_sample = request.sample != NULL,
                          .at_any_size = fails_at_any_size(context, planner, request, error),
                          .error = *error},
           seen);
  return status;
}

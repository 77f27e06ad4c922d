#include "support/shim.h"

#include <string.h>

typedef struct job {
  const char *text, *entry;
  const cinn_program *program;
  const cinn_request *request;
  const cinn_graph *graph;
  cinn_sample call;
  bool exact;
  void *out;
} job;

static void parse(cinn_context *context, void *argument) {
  job *work = argument;
  *(const cinn_program **)work->out = cinn_parse(context, "model.cinn", work->text, strlen(work->text), work->entry);
}

static void build(cinn_context *context, void *argument) {
  job *work = argument;
  *(cinn_graph **)work->out = cinn_program_build(context, work->program, work->request);
}

static void print(cinn_context *context, void *argument) {
  job *work = argument;
  *(const char **)work->out = cinn_print(context, work->graph);
}

static void check(cinn_context *context, void *argument) {
  job *work = argument;
  *(cinn_verdict *)work->out = cinn_check_call(context, work->graph, &work->call);
}

static void reference(cinn_context *context, void *argument) {
  job *work = argument;
  cinn_reference_options options = {.exact = work->exact, .cross_check = true};
  *(cinn_argument **)work->out = cinn_reference_run(context, work->graph, &work->call, options);
}

cinn_status shim_parse(cinn_context *context, const char *text, const char *entry, const cinn_program **program) {
  return cinn_protect(context, parse, &(job){.text = text, .entry = entry, .out = (void *)program});
}

cinn_status shim_build(cinn_context *context, const cinn_program *program, const cinn_request *request,
                       cinn_graph **graph) {
  return cinn_protect(context, build, &(job){.program = program, .request = request, .out = (void *)graph});
}

cinn_status shim_graph(cinn_context *context, const char *text, const cinn_request *request, cinn_graph **graph) {
  const cinn_program *program = NULL;
  CINN_TRY(shim_parse(context, text, NULL, &program));
  return shim_build(context, program, request, graph);
}

cinn_status shim_print(cinn_context *context, const cinn_graph *graph, const char **text) {
  return cinn_protect(context, print, &(job){.graph = graph, .out = (void *)text});
}

cinn_status shim_check(cinn_context *context, const cinn_graph *graph, const cinn_argument *arguments,
                       cinn_verdict *verdict) {
  return cinn_protect(context, check, &(job){.graph = graph, .call.arguments = arguments, .out = verdict});
}

cinn_status shim_reference(cinn_context *context, const cinn_graph *graph, const cinn_argument *arguments, bool exact,
                           cinn_argument **results) {
  job work = {.graph = graph, .call.arguments = arguments, .exact = exact, .out = (void *)results};
  return cinn_protect(context, reference, &work);
}

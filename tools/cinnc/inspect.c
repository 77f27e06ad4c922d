// cinnc emit, explain and verify: commands that compile a function and show it, without running it.
#include "cinnc/commands.h"
#include "common/files.h"
#include "common/inputs.h"
#include "common/overwrite.h"
#include "common/view.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

typedef struct subject {
  program loaded;
  cinn_device *device; // NULL without --device: the plan is then for an H100
  cinn_function *function;
  host_arrays inputs;
  cinn_tensor *tensors; // NULL for any shapes
  LIST(void *) owned;
} subject;

static bool apply_strides(subject *open, int index, failure *error) {
  enum { LARGEST_READ = 4096 }; // no plan depends on the values of a larger input
  const char *name = cinn_module_input(open->loaded.module, index)->name;
  const char *strides = setting_find(&open->loaded.given->strides, name);
  if (!strides) return true;
  const array *values = &open->inputs.items[index];
  strided_view *layout = view_new(name, strides, &values->type, error);
  if (!layout) return false;
  cinn_tensor *tensor = &open->tensors[index];
  tensor->data = values->bytes <= LARGEST_READ ? view_spread(layout, values) : NULL;
  tensor->strides = layout->strides;
  tensor->byte_offset = layout->origin;
  LIST_PUSH(open->owned, layout);
  LIST_PUSH(open->owned, tensor->data);
  return true;
}

static bool subject_open(subject *open, const flags *given, failure *error) {
  if (!program_load(&open->loaded, given->operands.items[0], given, error)) return false;
  if (given->input_folders.count && !program_choose_inputs(&open->loaded, given->input_folders.items[0], error))
    return false;
  if (given->device) {
    open->device = device_open(given->device, given->threads, error);
    if (!open->device) return false;
  }
  cinn_compile_options options = program_options(&open->loaded);
  if (!succeeded(cinn_compile(open->loaded.module, open->device, &options, &open->function), error)) return false;
  if (!calls_are_given(given) && !given->values.count && !given->strides.count) return true;
  call_list requests = calls_plan(given, open->loaded.kernel, NULL);
  if (requests.count > 1) usage_error("this command shows one call, but the flags ask for %d", requests.count);
  bool ok = inputs_make(&open->loaded, requests.items, true, &open->inputs, error);
  open->tensors = allocate((size_t)open->inputs.count, sizeof *open->tensors);
  for (int i = 0; i < open->inputs.count; i++) open->tensors[i] = array_view(&open->inputs.items[i]);
  for (int i = 0; ok && i < open->inputs.count; i++) ok = apply_strides(open, i, error);
  calls_release(&requests);
  return ok;
}

static void subject_close(subject *open) {
  for (int i = 0; i < open->owned.count; i++) free(open->owned.items[i]);
  free(open->owned.items);
  free(open->tensors);
  arrays_release(&open->inputs);
  cinn_function_release(open->function);
  cinn_device_release(open->device);
  program_release(&open->loaded);
}

int command_emit(const flags *given) {
  const char *stage = given->stage ? given->stage : given->device && !strcmp(given->device, "cpu") ? "llvm" : "cuda";
  if (strcmp(stage, "cubin") == 0 && !given->output) usage_error("--stage cubin needs -o FILE");
  subject open = {0};
  failure error;
  cinn_emit_options options = {sizeof options, given->architecture, given->kernel};
  char *text = NULL;
  size_t size = 0;
  bool ok = subject_open(&open, given, &error) &&
            overwrite_check(given, open.loaded.plain, &given->output, 1, &error) &&
            succeeded(cinn_emit(open.function, stage, open.tensors, open.inputs.count, &options, &text, &size), &error);
  if (ok && given->output)
    ok = file_write(given->output, text, size, &error);
  else if (ok)
    printf("%s%s", text, size && text[size - 1] != '\n' ? "\n" : "");
  cinn_free(text);
  subject_close(&open);
  return ok ? STATUS_DONE : failure_print(&error);
}

static void print_conditions(FILE *stream, const char *title, json_object *conditions) {
  fprintf(stream, "%s:%s\n", title, json_count(conditions) ? "" : " none");
  for (int i = 0; i < json_count(conditions); i++) {
    json_object *condition = json_at(conditions, i);
    const char *origin = json_get_text(condition, "origin");
    fprintf(stream, "  %s%s%s\n", json_get_text(condition, "expr"), *origin ? "    from " : "", origin);
  }
}

static void print_group(FILE *stream, int index, json_object *group) {
  char *reads = json_join(json_get(group, "reads"), ", "), *writes = json_join(json_get(group, "writes"), ", ");
  fprintf(stream, "\ngroup %d: %s -> %s\n", index, reads, writes);
  fprintf(stream, "  ends because %s\n", json_get_text(group, "ended"));
  json_object *choices = json_get(group, "choices");
  for (int i = 0; i < json_count(choices); i++) {
    json_object *choice = json_at(choices, i);
    const char *when = json_get_text(choice, "when");
    fprintf(stream, "  %s\n", json_get_text(choice, "summary"));
    if (*when) fprintf(stream, "      when %s\n", when);
  }
  free(reads), free(writes);
}

static void print_value(FILE *stream, json_object *value) {
  json_object *dims = json_get(value, "dims"), *layout = json_get(value, "layout");
  fprintf(stream, "  %s = %s: %s[", json_get_text(value, "name"), json_get_text(value, "op"),
          json_get_text(value, "type"));
  for (int i = 0; i < json_count(dims); i++) {
    const char *axis = json_object_get_string(json_at(layout, i));
    fprintf(stream, "%s%s%s%s", i ? ", " : "", json_object_get_string(json_at(dims, i)), axis ? "@" : "",
            axis ? axis : "");
  }
  char *partial = json_join(json_get(value, "partial"), " and ");
  fputc(']', stream);
  if (*partial) fprintf(stream, ", a partial %s over %s", json_get_text(value, "combine"), partial);
  fprintf(stream, "    from %s\n", json_get_text(value, "origin"));
  free(partial);
}

static void print_mesh(FILE *stream, json_object *report) {
  json_object *values = json_get(report, "values"), *collectives = json_get(report, "collectives");
  char *mesh = json_join(json_get(report, "mesh"), ", ");
  fprintf(stream, "layouts on the mesh %s:\n", mesh);
  free(mesh);
  for (int i = 0; i < json_count(values); i++) print_value(stream, json_at(values, i));
  fprintf(stream, "collectives:%s\n", json_count(collectives) ? "" : " none");
  for (int i = 0; i < json_count(collectives); i++) {
    json_object *each = json_at(collectives, i);
    fprintf(stream, "  %s of %s over %s: %s bytes    from %s\n", json_get_text(each, "kind"),
            json_get_text(each, "value"), json_get_text(each, "axis"), json_get_text(each, "bytes"),
            json_get_text(each, "origin"));
  }
}

static int print_explanation(json_object *report, FILE *stream) {
  if (!stream) return STATUS_DONE;
  const char *reason = json_get_text(report, "reason");
  fprintf(stream, "%s: %s%s%s\n", json_get_text(report, "function"), json_get_text(report, "rung"),
          *reason ? ", because " : "", reason);
  char *constants = json_join(json_get(report, "static"), ", ");
  if (*constants) fprintf(stream, "made constant: %s\n", constants);
  free(constants);
  json_object *outputs = json_get(report, "outputs"), *groups = json_get(report, "groups");
  for (int i = 0; i < json_count(outputs); i++) {
    char *dims = json_join(json_get(json_at(outputs, i), "dims"), ", ");
    fprintf(stream, "output %d: %s[%s]\n", i, json_get_text(json_at(outputs, i), "type"), dims);
    free(dims);
  }
  print_conditions(stream, "requirements (a call that fails one is refused)", json_get(report, "requirements"));
  print_conditions(stream, "guards (a call that fails one gets another plan)", json_get(report, "guards"));
  if (json_get(report, "mesh")) print_mesh(stream, report);
  if (*json_get_text(report, "workspace")) fprintf(stream, "workspace bytes: %s\n", json_get_text(report, "workspace"));
  json_object *broken = json_get(report, "broken_chains");
  for (int i = 0; i < json_count(broken); i++)
    fprintf(stream, "the product at %s is in no chain, because %s\n", json_get_text(json_at(broken, i), "origin"),
            json_get_text(json_at(broken, i), "reason"));
  for (int i = 0; i < json_count(groups); i++) print_group(stream, i, json_at(groups, i));
  return STATUS_DONE;
}

static int print_verification(json_object *report, FILE *stream) {
  json_object *mismatches = json_get(report, "mismatches");
  int count = json_count(mismatches);
  int64_t checked = json_get_integer(report, "checked");
  for (int i = 0; stream && i < count; i++) {
    char *dims = json_join(json_get(json_at(mismatches, i), "dims"), " ");
    fprintf(stream, "at %s: %s\n", dims, json_get_text(json_at(mismatches, i), "message"));
    free(dims);
  }
  if (stream)
    fprintf(stream, "%" PRId64 " set%s of dims checked, %" PRId64 " refused by the function, %d mismatch%s\n", checked,
            plural(checked), json_get_integer(report, "refused"), count, count == 1 ? "" : "es");
  return count || !checked ? STATUS_FAILED : STATUS_DONE;
}

static int explain_or_verify(const flags *given, bool explains) {
  subject open = {0};
  failure error;
  char *text = NULL;
  bool ok = subject_open(&open, given, &error) &&
            succeeded(explains ? cinn_explain(open.function, open.tensors, open.inputs.count, &text)
                               : cinn_verify(open.function, (int)given->samples, (uint64_t)given->seed, &text),
                      &error);
  subject_close(&open);
  json_object *report = json_take_report(text);
  FILE *stream = given->json ? NULL : stdout;
  int status = !ok ? failure_print(&error) : (explains ? print_explanation : print_verification)(report, stream);
  json_set_integer(report, "format_version", REPORT_VERSION);
  if (!ok) json_set_text(report, "error", error.message);
  if (given->json) json_print(stdout, report);
  json_object_put(report);
  return status;
}

int command_explain(const flags *given) { return explain_or_verify(given, true); }
int command_verify(const flags *given) { return explain_or_verify(given, false); }

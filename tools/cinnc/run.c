// cinnc run: makes each call, checks it, writes its outputs and reports. Calls that give the same inputs share a
// function.
#include "cinnc/commands.h"
#include "cinnc/ranks.h"
#include "common/counters.h"
#include "common/files.h"
#include "common/inputs.h"
#include "common/overwrite.h"

#include <dirent.h>
#include <errno.h>
#include <fnmatch.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

typedef struct compiled {
  char *inputs; // their names
  cinn_function *function;
} compiled;

typedef struct runner {
  program loaded;
  cinn_device *device;
  LIST(compiled) functions;
  cinn_function *function; // the one for loaded.module
  bool simulated;
  counters simulator;
  ranks team;
} runner;

static bool choose_function(runner *run, failure *error) {
  char *inputs = text_format("%s", "");
  const cinn_input_info *input;
  for (int i = cinn_module_input_count(run->loaded.plain); (input = cinn_module_input(run->loaded.module, i)); i++) {
    char *more = text_format("%s%zu:%s", inputs, strlen(input->name), input->name);
    free(inputs);
    inputs = more;
  }
  for (int i = 0; i < run->functions.count; i++) {
    if (strcmp(run->functions.items[i].inputs, inputs) != 0) continue;
    free(inputs);
    run->function = run->functions.items[i].function;
    return true;
  }
  cinn_compile_options options = program_options(&run->loaded);
  options.communicator = run->team.communicator;
  if (!run->team.is_first) options.log = NULL;
  bool ok = succeeded(cinn_compile(run->loaded.module, run->device, &options, &run->function), error);
  if (ok)
    LIST_PUSH(run->functions, (compiled){inputs, run->function});
  else
    free(inputs);
  return ok;
}

static bool runner_open(runner *run, const flags *given, failure *error) {
  bool loaded = program_load(&run->loaded, given->operands.items[0], given, error);
  if (!ranks_open(&run->team, loaded ? run->loaded.module : NULL, error)) return false;
  run->device = ranks_open_device(&run->team, given, error);
  if (!run->device || !ranks_suit(&run->team, run->loaded.module, run->device, error)) return false;
  run->simulated = counters_open(&run->simulator, run->device);
  // A folder at fault fails its own call, and not the others.
  if (given->input_folders.count) program_choose_inputs(&run->loaded, given->input_folders.items[0], error);
  return choose_function(run, error);
}

static void runner_close(runner *run) {
  for (int i = 0; i < run->functions.count; i++) {
    cinn_function_release(run->functions.items[i].function);
    free(run->functions.items[i].inputs);
  }
  free(run->functions.items);
  cinn_device_release(run->device);
  program_release(&run->loaded);
  ranks_close(&run->team);
}

static char *output_path(const char *folder, int index) { return text_format("%s/output_%d.npy", folder, index); }

// Before any call, since one call's outputs may be a later one's inputs. A call replaces all outputs in its folder.
static bool spares_inputs(const runner *run, int calls, failure *error) {
  const flags *given = run->loaded.given;
  word_list old = {0};
  for (int call = 0; given->output && call < calls; call++) {
    char *path = text_format("%s/%d", given->output, call);
    DIR *folder = opendir(path);
    for (const struct dirent *file; folder && (file = readdir(folder));)
      if (!fnmatch("output_*.npy", file->d_name, 0)) LIST_PUSH(old, text_format("%s/%s", path, file->d_name));
    if (folder) closedir(folder);
    free(path);
  }
  bool ok = overwrite_check(given, run->loaded.plain, old.items, old.count, error);
  for (int i = 0; i < old.count; i++) free((char *)old.items[i]);
  free((void *)old.items);
  return ok;
}

// No output takes its name until all have been written. The first goes first and comes last, so that a folder which
// has it holds all the outputs of one run.
static bool write_outputs(const char *root, int call, host_arrays *outputs, failure *error) {
  char *folder = text_format("%s/%d", root, call), *staging = file_temporary_name(folder);
  bool ok = folder_make(staging, error);
  for (int i = 0; ok && i < outputs->count; i++) {
    char *path = output_path(staging, i);
    cinn_tensor view = array_view(&outputs->items[i]);
    ok = succeeded(cinn_tensor_write(path, &view), error);
    free(path);
  }
  ok = ok && folder_make(folder, error);
  for (int i = 0, more = 1; ok && more; i++) { // an earlier run may have had more outputs
    char *old = output_path(folder, i);
    more = unlink(old) == 0 || i < outputs->count;
    free(old);
  }
  for (int i = outputs->count - 1; ok && i >= 0; i--) {
    char *from = output_path(staging, i), *to = output_path(folder, i);
    if (rename(from, to) != 0) ok = FAIL(error, "cannot write %s: %s", to, strerror(errno));
    free(from), free(to);
  }
  folder_remove(staging);
  free(staging), free(folder);
  return ok;
}

// On a mesh, only a rank that checks the results keeps the whole inputs.
static bool place(runner *run, host_arrays *inputs, host_arrays *shards, arguments *placed, failure *error) {
  ranks *team = &run->team;
  if (!team->has_shards) return arguments_place(placed, &run->loaded, run->device, run->function, inputs, error);
  if (!ranks_take_shards(team, run->function, inputs, shards, error)) return false;
  if (!run->loaded.given->check || !team->is_first) arrays_release(inputs);
  return arguments_place_shards(placed, &run->loaded, run->device, team->shards, team->shard_count, shards, error);
}

static bool run_call(runner *run, const call_request *request, int index, json_object *entry, failure *error) {
  const flags *given = run->loaded.given;
  host_arrays inputs = {0}, shards = {0}, outputs = {0};
  arguments placed = {0};
  json_object *report = NULL;
  run->loaded.call_seed = (uint64_t)given->seed * 1000003U + (uint64_t)index + 1;
  bool ok = program_choose_inputs(&run->loaded, request->folder, error) && choose_function(run, error) &&
            inputs_make(&run->loaded, request, false, &inputs, error) && place(run, &inputs, &shards, &placed, error);
  ok = ranks_agree(&run->team, ok, error);
  if (ok && run->simulated) counters_start(&run->simulator, &placed);
  ok = ok && arguments_call(&placed, run->function, &report, error);
  if (ok) json_copy_members(entry, report);
  if (ok && run->simulated) {
    json_set(entry, "traffic", counters_traffic(&run->simulator, &placed));
    counters_add_totals(&run->simulator, entry);
  }
  ok = ok && arguments_fetch_outputs(&placed, &outputs, error);
  if (run->simulated) run->simulator.clear_fault(); // so that it does not stop later calls
  arguments_release(&placed);
  arrays_release(&shards);
  ok = ranks_agree(&run->team, ok, error) && ranks_collect(&run->team, run->loaded.module, &outputs, error);

  if (ok) {
    json_object *types = json_set(entry, "outputs", json_object_new_array());
    for (int i = 0; i < outputs.count; i++) {
      char *type = type_format(&outputs.items[i].type);
      json_object_array_add(types, json_text(type));
      free(type);
    }
  }
  if (ok) run->loaded.allows = call_leeway(given, report);
  if (ok && given->check && run->team.is_first) ok = outputs_check_reference(&run->loaded, &inputs, &outputs, error);
  if (ok && given->output && run->team.is_first) ok = write_outputs(given->output, index, &outputs, error);
  json_object_put(report);
  arrays_release(&inputs);
  arrays_release(&outputs);
  return ranks_agree(&run->team, ok, error);
}

static void print_call(int index, json_object *entry, bool checked) {
  char *dims = json_join(json_get(entry, "dims"), " "), *outputs = json_join(json_get(entry, "outputs"), ", ");
  int64_t launches = json_get_integer(entry, "launches");
  printf("call %d: %s%s-> %s; %s, %" PRId64 " launch%s%s\n", index, dims, *dims ? " " : "", outputs,
         json_get_text(entry, "rung"), launches, launches == 1 ? "" : "es", checked ? ", matches ref" : "");
  if (*json_get_text(entry, "reason")) printf("    because %s\n", json_get_text(entry, "reason"));
  json_object *choices = json_get(entry, "choices");
  json_object *uses = json_object_new_object(); // a model's layers repeat their choices
  for (int i = 0; launches && i < json_count(choices); i++) {
    const char *choice = json_object_get_string(json_at(choices, i));
    json_set_integer(uses, choice, json_get_integer(uses, choice) + 1);
  }
  json_object_object_foreach(uses, choice, count)
      printf(json_object_get_int(count) > 1 ? "    %s (%d times)\n" : "    %s\n", choice, json_object_get_int(count));
  json_object_put(uses);
  json_object *collectives = json_get(entry, "collectives");
  for (int i = 0; i < json_count(collectives); i++)
    printf("    %s over %s, %" PRId64 " bytes\n", json_get_text(json_at(collectives, i), "kind"),
           json_get_text(json_at(collectives, i), "axis"), json_get_integer(json_at(collectives, i), "bytes"));
  free(dims), free(outputs);
}

static json_object *make_report(const runner *run, const flags *given, json_object *calls) {
  json_object *report = json_object_new_object();
  json_set_integer(report, "format_version", REPORT_VERSION);
  json_set_text(report, "device",
                run->device     ? cinn_device_describe(run->device)->kind
                : given->device ? given->device
                                : "auto");
  const char *counts[] = {"plans", "kernels_compiled", "cache_hits"}, *times[] = {"lower_ms", "llvm_ms", "nvrtc_ms"};
  int64_t count_sums[COUNT_OF(counts)] = {0};
  double time_sums[COUNT_OF(times)] = {0};
  for (int k = 0; k < run->functions.count; k++) {
    json_object *totals = function_report(run->functions.items[k].function);
    for (int i = 0; i < COUNT_OF(counts); i++) count_sums[i] += json_get_integer(totals, counts[i]);
    for (int i = 0; i < COUNT_OF(times); i++) time_sums[i] += json_get_number(totals, times[i]);
    json_object_put(totals);
  }
  for (int i = 0; i < COUNT_OF(counts); i++) json_set_integer(report, counts[i], count_sums[i]);
  for (int i = 0; i < COUNT_OF(times); i++) json_set_number(report, times[i], time_sums[i]);
  json_set(report, "calls", calls);
  return report;
}

static void print_totals(json_object *report, int failed) {
  int calls = json_count(json_get(report, "calls"));
  int64_t plans = json_get_integer(report, "plans"), kernels = json_get_integer(report, "kernels_compiled"),
          hits = json_get_integer(report, "cache_hits");
  printf("%d call%s on %s", calls, plural(calls), json_get_text(report, "device"));
  if (failed) printf(", %d failed", failed);
  printf(": %" PRId64 " plan%s, %" PRId64 " kernel%s compiled, %" PRId64 " cache hit%s\n", plans, plural(plans),
         kernels, plural(kernels), hits, plural(hits));
}

int command_run(const flags *given) {
  runner run = {0};
  failure error;
  bool opened = runner_open(&run, given, &error);
  call_list requests = calls_plan(given, run.loaded.kernel, NULL);
  opened = ranks_agree(&run.team, opened && spares_inputs(&run, requests.count, &error), &error);
  bool speaks = run.team.is_first;
  if (!opened && speaks) failure_print(&error);
  json_object *calls = json_object_new_array();
  int failed = 0;
  for (int i = 0; i < requests.count; i++) {
    json_object *entry = json_object_new_object();
    json_object_array_add(calls, entry);
    json_set_bool(entry, "ok", true);
    if (opened && run_call(&run, &requests.items[i], i, entry, &error)) {
      if (!given->json && speaks) print_call(i, entry, given->check);
      continue;
    }
    failed++;
    json_set_bool(entry, "ok", false);
    json_set_text(entry, "error", error.message);
    if (!opened || !speaks) continue;
    failure_set(&error, "call %d: %s", i, error.message);
    failure_print(&error);
  }
  json_object *report = make_report(&run, given, calls);
  if (given->json && speaks)
    json_print(stdout, report);
  else if (opened && speaks)
    print_totals(report, failed);
  json_object_put(report);
  calls_release(&requests);
  runner_close(&run);
  return failed ? STATUS_FAILED : STATUS_DONE;
}

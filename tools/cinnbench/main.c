// cinnbench: turns the command line into cases, measures each, and hands the record to its outputs.
#include "cinnbench/bench.h"
#include "cinnbench/record.h"
#include "common/overwrite.h"

#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>

enum {
  GROUPS = FLAGS_PROGRAM | FLAGS_DEVICE | FLAGS_CALLS | FLAGS_SEED | FLAGS_CHECK | FLAGS_JSON | FLAGS_BENCH,
};

typedef LIST(bench_case) case_list;

static void print_help(void) {
  puts("usage: cinnbench [FLAG]... FILE...\n"
       "       cinnbench [FLAG]... --suite\n"
       "Checks a function's values, then times it at each shape. On sim it counts instead.\n"
       "FILE is a .cinn or .onnx file, a .so from 'cinnc build', or the name of a built-in kernel, which has shapes of "
       "its own.\n");
  flags_print_help(GROUPS);
  puts("\nExit status: 0 done; 1 bad input or a failed case; 2 bad usage; 3 a regression or a missing case.\n\n"
       "example: cinnbench add_rmsnorm --type T=bf16 --dim rows=4096 --dim h=128..8192 --html rmsnorm.html");
}

static void check_usage(const flags *given) {
  int sources = (given->operands.count > 0) + given->suite + (given->from != NULL);
  if (sources != 1) usage_error("give one of FILE, --suite and --from");
  if (given->json && given->csv) usage_error("give --json or --csv, not both");
  if (given->tune && (given->from || given->compile_time))
    usage_error("--tune cannot be combined with --from or --compile-time");
  if (given->compile_time && (given->compare || given->graph))
    usage_error("--compile-time cannot be combined with --compare or --graph");
}

static bool is_table(const flags *given) { return !given->json && !given->csv; }

// NULL past the last.
static const char *file_at(const flags *given, int index) {
  if (given->suite) return index < library_kernels_count ? library_kernels[index].name : NULL;
  return index < given->operands.count ? given->operands.items[index] : NULL;
}

static case_list plan_cases(const flags *given, const char *default_preset) {
  case_list cases = {0};
  const char *file;
  for (int i = 0; (file = file_at(given, i)); i++) {
    call_list calls = calls_plan(given, program_kernel(file, given), default_preset);
    // Unless shapes are asked for, one is enough to time compiling.
    int wanted = given->compile_time && !calls_are_given(given) ? 1 : calls.count;
    for (int k = 0; k < wanted; k++) {
      LIST_PUSH(cases, (bench_case){file, calls.items[k]});
      calls.items[k].shape = NULL;
    }
    calls_release(&calls);
  }
  return cases;
}

static json_object *begin_case(const flags *given, const bench_case *job) {
  json_object *entry = json_object_new_object(), *types = json_object_new_array();
  const char *slash = strrchr(job->file, '/');
  char *name =
      text_format("%s%s%s", slash ? slash + 1 : job->file, given->entry ? ":" : "", given->entry ? given->entry : "");
  for (int i = 0; i < given->types.count; i++)
    json_object_array_add(types, json_text(setting_value(given->types.items[i])));
  char *type = json_join(types, ",");
  json_set_text(entry, "name", name);
  json_set_text(entry, "type", !*type && program_kernel(job->file, given) ? "f32" : type);
  json_set_text(entry, "shape", job->request.folder ? job->request.folder : job->request.shape);
  json_set_text(entry, "peer", "cinn");
  json_set_bool(entry, "ok", true);
  json_object_put(types);
  free(name), free(type);
  return entry;
}

// `station` is NULL for --compile-time. Returns false only where tuning fails or the record cannot be saved.
static bool measure_all(const flags *given, bench *station, json_object *record, failure *error) {
  case_list cases = plan_cases(given, !station || station->simulated ? "count" : "bench");
  bool saved = !station || !given->tune || tune(station, cases.items, cases.count, error);
  if (saved && is_table(given)) table_print_heading(record);
  for (int i = 0; saved && i < cases.count; i++) {
    json_object *entry = begin_case(given, &cases.items[i]);
    json_object_array_add(json_get(record, "cases"), entry);
    progress_show(i, cases.count, "cases");
    bool ok = station ? measure_case(station, &cases.items[i], entry, error)
                      : compile_time_from_start(given, &cases.items[i], entry, error);
    progress_show(cases.count, cases.count, "cases");
    json_set_bool(entry, "ok", ok);
    if (station) products_record_peak(station, record);
    if (is_table(given)) table_print_case(record, entry);
    if (!ok) {
      json_set_text(entry, "error", error->message);
      failure_print(error);
    }
    saved = !given->output || record_write(record, given->output, error);
  }
  for (int i = 0; i < cases.count; i++) free(cases.items[i].request.shape);
  free(cases.items);
  return saved;
}

static json_object *measure_record(const flags *given, json_object *old, failure *error) {
  bench station = {0};
  json_object *record = NULL;
  bool ok;
  if (given->compile_time) { // the device opens last, since a driver does not survive a fork
    record = record_new("compile");
    ok = measure_all(given, NULL, record, error) && bench_open(&station, given, error);
    if (ok) record_describe_machine(record, station.device);
  } else {
    ok = bench_open(&station, given, error);
    record = record_new(station.simulated ? "counts" : "time");
    if (ok) record_describe_machine(record, station.device);
    if (station.clock) json_set_number(record, "copy_gbps", station.copy_bandwidth * 1e-9);
    if (station.clock) json_set_bool(record, "graph", given->graph);
    ok = ok && (!old || records_comparable(old, record, error)) && measure_all(given, &station, record, error);
  }
  bench_close(&station);
  struct rusage usage;
  if (getrusage(RUSAGE_SELF, &usage) == 0) json_set_integer(record, "peak_process_bytes", usage.ru_maxrss * 1024);
  if (ok) return record;
  json_object_put(record);
  return NULL;
}

static json_object *recall_record(const flags *given, json_object *old, failure *error) {
  json_object *record = record_read(given->from, error), *cases = json_get(record, "cases");
  if (!record || (old && !records_comparable(old, record, error))) {
    json_object_put(record);
    return NULL;
  }
  json_object_object_del(record, "comparison");
  if (is_table(given)) table_print_heading(record);
  for (int i = 0; is_table(given) && i < json_count(cases); i++) table_print_case(record, json_at(cases, i));
  return record;
}

static int deliver(const flags *given, json_object *record, json_object *old) {
  int status = STATUS_DONE;
  json_object *cases = json_get(record, "cases");
  for (int i = 0; i < json_count(cases); i++)
    if (!json_get_bool(json_at(cases, i), "ok")) status = STATUS_FAILED;
  if (is_table(given)) table_print_summary(record);
  if (old && records_compare(old, record, given->threshold, is_table(given) ? stdout : stderr))
    status = STATUS_REGRESSION;
  if (given->json) json_print(stdout, record);
  if (given->csv) csv_print(record);
  failure error;
  if (given->output && !record_write(record, given->output, &error)) return failure_print(&error);
  if (given->html && !page_write(record, given->html, &error)) return failure_print(&error);
  return status;
}

static bool spares_inputs(const flags *given, failure *error) {
  const char *outputs[] = {given->output, given->html, given->tune ? given->tuning : NULL};
  bool ok = overwrite_check(given, NULL, outputs, COUNT_OF(outputs), error);
  for (int i = 0; ok && i < COUNT_OF(outputs); i++)
    ok = overwrite_check_apart(outputs[i], outputs[(i + 1) % COUNT_OF(outputs)], error);
  for (int i = 0; ok && given->input_folders.count && file_at(given, i); i++) {
    program loaded;
    program_load(&loaded, file_at(given, i), given, error);
    ok = overwrite_check(given, loaded.plain, outputs, COUNT_OF(outputs), error);
    program_release(&loaded);
  }
  return ok;
}

static int run(const flags *given) {
  failure error;
  if (!spares_inputs(given, &error)) return failure_print(&error);
  json_object *old = given->compare ? record_read(given->compare, &error) : NULL;
  if (given->compare && !old) return failure_print(&error);
  json_object *record = given->from ? recall_record(given, old, &error) : measure_record(given, old, &error);
  int status = record ? deliver(given, record, old) : failure_print(&error);
  json_object_put(record);
  json_object_put(old);
  return status;
}

int main(int count, char **words) {
  process_start();
  flags given = flags_parse(count - 1, words + 1, GROUPS);
  int status = STATUS_DONE;
  if (given.help) {
    print_help();
  } else {
    check_usage(&given);
    if (given.tune && !given.tuning) given.tuning = "cinn.tuning";
    status = run(&given);
  }
  flags_release(&given);
  return process_finish(status);
}

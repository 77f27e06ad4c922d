// The search for launch settings. Each in turn is doubled, or else halved, for as long as that pays over all of a
// function's cases together. The library says which settings there are.
#include "cinnbench/bench.h"
#include "common/files.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

typedef struct search {
  bench *station;
  flags given; // the command's, with the trial record
  const char *cache;
  json_object *functions; // the `tuning` of each function's report, with the values so far
  const bench_case *cases;
  int case_count;
} search;

static bool write_record(json_object *functions, const char *path, failure *error) {
  char *text = NULL;
  size_t size = 0;
  FILE *stream = open_memstream(&text, &size);
  if (!stream) return FAIL(error, "out of memory");
  fprintf(stream, "cinn-tuning 1\ndevice %s\n", json_get_text(json_at(functions, 0), "device"));
  for (int i = 0; i < json_count(functions); i++) {
    json_object *settings = json_get(json_at(functions, i), "settings");
    fprintf(stream, "\nfunction %s\n", json_get_text(json_at(functions, i), "function"));
    for (int k = 0; k < json_count(settings); k++) {
      json_object *setting = json_at(settings, k);
      if (json_get_bool(setting, "changed"))
        fprintf(stream, "%s %d\n", json_get_text(setting, "name"), (int)json_get_integer(setting, "value"));
    }
  }
  fputs("\nend\n", stream);
  bool ok = (fclose(stream) == 0 || FAIL(error, "out of memory")) && file_write(path, text, size, error);
  free(text);
  return ok;
}

// The geometric mean over the cases that do any work.
static bool try_settings(const search *self, double *cost, failure *error) {
  if (!write_record(self->functions, self->given.tuning, error)) return false;
  double logs = 0;
  int count = 0;
  for (int i = 0; i < self->case_count; i++) {
    double own = 0;
    if (!measure_cost(self->station, &self->given, &self->cases[i], self->cache, &own, error)) return false;
    if (own > 0) logs += log(own), count++;
  }
  *cost = count ? exp(logs / count) : 0;
  return true;
}

static bool climb(const search *self, json_object *setting, bool upward, double *best, failure *error) {
  for (;;) {
    int64_t old = json_get_integer(setting, "value"), value = upward ? 2 * old : old / 2;
    if (value < json_get_integer(setting, "least") || value > json_get_integer(setting, "most")) return true;
    bool was_changed = json_get_bool(setting, "changed");
    json_set_integer(setting, "value", value);
    json_set_bool(setting, "changed", true);
    double cost = 0;
    if (!try_settings(self, &cost, error)) return false;
    if (cost >= *best * (1 - self->given.threshold / 100)) {
      json_set_integer(setting, "value", old);
      json_set_bool(setting, "changed", was_changed);
      return true;
    }
    *best = cost;
  }
}

static json_object *add_function(const search *self, failure *error) {
  program loaded = {0};
  cinn_function *function = NULL;
  cinn_compile_options options = {.size = sizeof options, .no_cache = true};
  bool ok = program_load(&loaded, self->cases->file, &self->given, error) &&
            succeeded(cinn_compile(loaded.module, self->station->device, &options, &function), error);
  json_object *report = function_report(function), *tuning = json_get(report, "tuning");
  ok = ok && (tuning || FAIL(error, "--tune needs a GPU or the simulator: only their launches have settings"));
  for (int i = 0; ok && i < json_count(self->functions); i++)
    if (!strcmp(json_get_text(json_at(self->functions, i), "function"), json_get_text(tuning, "function")))
      ok = FAIL(error, "two functions are called %s, and a record tells them apart by name",
                json_get_text(tuning, "function"));
  if (ok) json_object_array_add(self->functions, json_object_get(tuning));
  json_object_put(report);
  cinn_function_release(function);
  program_release(&loaded);
  return ok ? tuning : NULL;
}

static bool tune_function(const search *self, failure *error) {
  json_object *tuning = add_function(self, error), *settings = json_get(tuning, "settings");
  double usual = 0;
  if (!tuning || !try_settings(self, &usual, error)) return false;
  double best = usual;
  int changed = 0;
  for (int i = 0; i < json_count(settings); i++) {
    json_object *setting = json_at(settings, i);
    if (!climb(self, setting, true, &best, error)) return false;
    if (!json_get_bool(setting, "changed") && !climb(self, setting, false, &best, error)) return false;
    changed += json_get_bool(setting, "changed");
  }
  fprintf(stderr, "tuned %s: %d of %d settings changed, for %.2f of the default %s\n",
          json_get_text(tuning, "function"), changed, json_count(settings), usual > 0 ? best / usual : 1,
          self->station->simulated ? "count" : "time");
  return true;
}

bool tune(bench *station, const bench_case *cases, int count, failure *error) {
  char *folder = scratch_folder(error);
  if (!folder) return false;
  char *trial = text_format("%s/trial", folder), *cache = text_format("%s/cache", folder);
  search self = {station, *station->given, cache, json_object_new_array(), NULL, 0};
  self.given.tuning = trial;
  bool ok = true;
  for (self.cases = cases; ok && self.cases < cases + count; self.cases += self.case_count) {
    for (self.case_count = 1; self.cases + self.case_count < cases + count; self.case_count++)
      if (self.cases[self.case_count].file != self.cases->file) break;
    ok = tune_function(&self, error) && write_record(self.functions, station->given->tuning, error);
  }
  json_object_put(self.functions);
  folder_remove(folder);
  free(trial), free(cache), free(folder);
  return ok;
}

// What changed between two records: times beyond their noise, or the simulator's counts.
#include "cinnbench/record.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

static const char *const identity[] = {"name", "type", "shape", "peer"};
static const char *const counts[] = {"launches", "traffic_bytes", "accesses", "sectors", "weighted_instructions"};

static bool same_text(json_object *a, json_object *b, const char *key) {
  return strcmp(json_get_text(a, key), json_get_text(b, key)) == 0;
}

bool records_comparable(json_object *old, json_object *record, failure *error) {
  json_object *before = json_get(old, "device"), *now = json_get(record, "device");
  if (!same_text(before, now, "kind") || !same_text(before, now, "name") ||
      json_get_integer(before, "processors") != json_get_integer(now, "processors"))
    return FAIL(error, "cannot compare different devices: %s (%s, %g processors) and %s (%s, %g processors)",
                json_get_text(before, "kind"), json_get_text(before, "name"), json_get_number(before, "processors"),
                json_get_text(now, "kind"), json_get_text(now, "name"), json_get_number(now, "processors"));
  if (strcmp(json_get_text(old, "measure"), "compile") == 0 || !same_text(old, record, "measure"))
    return FAIL(error, "--compare needs two records of time or two of counts, not of %s and %s",
                json_get_text(old, "measure"), json_get_text(record, "measure"));
  if (json_get_bool(old, "graph") != json_get_bool(record, "graph"))
    return FAIL(error, "cannot compare a record made with --graph and one made without");
  return true;
}

static json_object *find_case(json_object *cases, json_object *like) {
  for (int i = 0; i < json_count(cases); i++) {
    int k = 0;
    while (k < COUNT_OF(identity) && same_text(json_at(cases, i), like, identity[k])) k++;
    if (k == COUNT_OF(identity)) return json_at(cases, i);
  }
  return NULL;
}

typedef struct comparison {
  json_object *changes;
  double threshold; // a share
  FILE *stream;
} comparison;

static void add_change(comparison *found, const char *verdict, json_object *old, json_object *now, const char *key) {
  json_object *change = json_object_new_object();
  json_object_array_add(found->changes, change);
  fprintf(found->stream, "%-10s", verdict);
  for (int k = 0; k < COUNT_OF(identity); k++) {
    char *safe = printable(json_get_text(old, identity[k]));
    fprintf(found->stream, "%s%s", *safe ? " " : "", safe);
    free(safe);
    json_copy_member(change, old, identity[k]);
  }
  json_set_text(change, "verdict", verdict);
  if (key) {
    double before = json_get_number(old, key), after = json_get_number(now, key);
    fprintf(found->stream, ": %s %.9g -> %.9g (%+.1f%%)", key, before, after, (after / before - 1) * 100);
    json_set_text(change, "figure", key);
    json_set(change, "old", json_object_get(json_get(old, key)));
    json_set(change, "new", json_object_get(json_get(now, key)));
  }
  fputc('\n', found->stream);
}

// Returns whether the figure got worse.
static bool compare_figure(comparison *found, json_object *old, json_object *now, const char *key) {
  double before = json_get_number(old, key), after = json_get_number(now, key);
  if (fabs(after - before) <= found->threshold * before) return false;
  add_change(found, after > before ? "regression" : "better", old, now, key);
  return after > before;
}

static bool compare_case(comparison *found, json_object *old, json_object *now) {
  if (!now || !json_get_bool(now, "ok")) {
    add_change(found, now ? "failed" : "missing", old, now, NULL);
    return true;
  }
  if (json_get(old, "median_us")) {
    bool quartiles_overlap = json_get_number(now, "low_us") <= json_get_number(old, "high_us") &&
                             json_get_number(old, "low_us") <= json_get_number(now, "high_us");
    return !quartiles_overlap && compare_figure(found, old, now, "median_us");
  }
  bool worse = false;
  for (int k = 0; k < COUNT_OF(counts); k++) worse |= compare_figure(found, old, now, counts[k]);
  return worse;
}

int records_compare(json_object *old, json_object *record, double threshold_percent, FILE *stream) {
  json_object *result = json_set(record, "comparison", json_object_new_object()), *cases = json_get(old, "cases");
  json_set_number(result, "threshold_percent", threshold_percent);
  comparison found = {json_set(result, "changes", json_object_new_array()), threshold_percent / 100, stream};
  int compared = 0, regressions = 0;
  fputc('\n', stream);
  for (int i = 0; i < json_count(cases); i++) {
    json_object *before = json_at(cases, i);
    if (!json_get_bool(before, "ok")) continue;
    compared++;
    regressions += compare_case(&found, before, find_case(json_get(record, "cases"), before));
  }
  json_set_integer(result, "regressions", regressions);
  fprintf(stream, "%d of %d cases are missing, fail or are worse by more than %g%%\n", regressions, compared,
          threshold_percent);
  return regressions;
}

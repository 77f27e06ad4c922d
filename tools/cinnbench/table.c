// A record as a table for a terminal, and as comma-separated values.
#include "cinnbench/record.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

enum { TIME = 1, COUNTS = 2, COMPILE = 4, ANY = TIME | COUNTS | COMPILE };

typedef struct column {
  int measures;
  const char *key;
  const char *heading; // NULL for a column that only the CSV has
  int width;           // negative for text
  int decimals;
  double scale;
  const char *unit;
} column;

// clang-format off
static const column columns[] = {
  {ANY,           "name",                     NULL,         -1, 0, 0,    ""},
  {ANY,           "type",                     NULL,         -1, 0, 0,    ""},
  {ANY,           "shape",                    "shape",     -36, 0, 0,    ""},
  {TIME,          "peer",                     "peer",      -16, 0, 0,    ""},
  {TIME | COUNTS, "bytes",                    NULL,          1, 0, 1,    ""},
  {TIME,          "median_us",                "median us",  10, 1, 1,    ""},
  {TIME,          "low_us",                   NULL,          1, 0, 1,    ""},
  {TIME,          "high_us",                  NULL,          1, 0, 1,    ""},
  {TIME,          "spread",                   "spread",      6, 1, 100,  "%"},
  {TIME,          "gbps",                     "GB/s",        7, 1, 1,    ""},
  {TIME,          "copy_share",               "of copy",     7, 0, 100,  "%"},
  {TIME | COUNTS, "multiply_adds",            NULL,          1, 0, 1,    ""},
  {TIME,          "gflops",                   "GFLOP/s",     7, 1, 1,    ""},
  {TIME,          "peak_share",               "of peak",     7, 0, 100,  "%"},
  {TIME,          "host_us",                  "host us",     7, 2, 1,    ""},
  {TIME,          "call_us",                  NULL,          1, 0, 1,    ""},
  {COUNTS,        "traffic_bytes",            NULL,          1, 0, 1,    ""},
  {COUNTS,        "accesses",                 NULL,          1, 0, 1,    ""},
  {COUNTS,        "sectors",                  NULL,          1, 0, 1,    ""},
  {COUNTS,        "weighted_instructions",    NULL,          1, 0, 1,    ""},
  {COUNTS,        "traffic_ratio",            "traffic",     7, 2, 1,    "x"},
  {COUNTS,        "passes",                   "passes",      6, 2, 1,    ""},
  {COUNTS,        "access_bytes",             "B/access",    8, 1, 1,    ""},
  {COUNTS,        "sector_ratio",             "sectors",     7, 2, 1,    "x"},
  {COUNTS,        "instructions_per_element", "instr/el",    8, 1, 1,    ""},
  {COUNTS,        "registers",                "regs",        4, 0, 1,    ""},
  {COUNTS,        "occupancy",                "occupancy",   9, 0, 100,  "%"},
  {COUNTS,        "host_ns",                  "host ns",     7, 0, 1,    ""},
  {TIME | COUNTS, "static_ratio",             "static",      6, 2, 1,    "x"},
  {TIME | COUNTS, "unfused_ratio",            "unfused",     7, 2, 1,    "x"},
  {COMPILE,       "lower_ms",                 "lower ms",    8, 2, 1,    ""},
  {COMPILE,       "llvm_ms",                  "LLVM ms",     8, 1, 1,    ""},
  {COMPILE,       "nvrtc_ms",                 "NVRTC ms",    8, 1, 1,    ""},
  {COMPILE,       "kernels_compiled",         "kernels",     7, 0, 1,    ""},
  {ANY,           "cold_ms",                  "cold ms",     7, 0, 1,    ""},
  {ANY,           "cached_ms",                "cached ms",   9, 1, 1,    ""},
  {TIME | COUNTS, "peak_bytes",               "peak MB",     7, 1, 1e-6, ""},
  {TIME | COUNTS, "launches",                 NULL,          1, 0, 1,    ""},
  {TIME | COUNTS, "variant",                  "variant",    -1, 0, 0,    ""},
  {ANY,           "error",                    NULL,         -1, 0, 0,    ""},
};
// clang-format on

static int measure_of(json_object *record) {
  const char *measure = json_get_text(record, "measure");
  return strcmp(measure, "counts") == 0 ? COUNTS : strcmp(measure, "compile") == 0 ? COMPILE : TIME;
}

static const column *next_column(const column *from, json_object *record) {
  for (; from < columns + COUNT_OF(columns); from++)
    if (from->measures & measure_of(record)) return from;
  return NULL;
}

const char *spoiled_figure(json_object *entry) {
  for (const column *each = columns; each < columns + COUNT_OF(columns); each++) {
    json_object *figure = each->width > 0 ? json_get(entry, each->key) : NULL;
    bool is_number = json_object_is_type(figure, json_type_int) || json_object_is_type(figure, json_type_double);
    if (figure && !(is_number && isfinite(json_object_get_double(figure)))) return each->key;
  }
  return NULL;
}

// A record of cinn alone needs no column to say so, and one with peers lacks most of cinnbench's own figures.
static bool is_shown(const column *each, json_object *record) {
  if (!each->heading) return false;
  if (!json_get(record, "peers")) return strcmp(each->key, "peer") != 0;
  json_object *cases = json_get(record, "cases");
  for (int i = 0; i < json_count(cases); i++)
    if (json_get(json_at(cases, i), each->key)) return true;
  return false;
}

char *printable(const char *text) {
  char *copy = text_format("%s", text);
  for (char *at = copy; *at; at++)
    if ((unsigned char)*at < ' ' || *at == 0x7f) *at = '?';
  return copy;
}

static void print_text(const char *before, int width, const char *text) {
  char *safe = printable(text);
  printf("%s%*s", before, width, safe);
  free(safe);
}

void table_print_heading(json_object *record) {
  json_object *device = json_get(record, "device");
  if (json_get(device, "kind")) {
    print_text("", 0, json_get_text(device, "kind"));
    print_text(": ", 0, json_get_text(device, "name"));
    if (json_get(record, "copy_gbps")) printf(", copy %.1f GB/s", json_get_number(record, "copy_gbps"));
    puts(measure_of(record) == COUNTS ? ". These are counts; the simulator gives no time." : "");
  }
  for (const column *each = next_column(columns, record); each; each = next_column(each + 1, record)) {
    if (is_shown(each, record)) printf("  %*s", each->width, each->heading);
  }
  putchar('\n');
}

static bool starts_group(json_object *record, json_object *entry) {
  json_object *cases = json_get(record, "cases");
  for (int i = 1; i < json_count(cases); i++)
    if (json_at(cases, i) == entry)
      return !json_object_equal(json_get(json_at(cases, i - 1), "name"), json_get(entry, "name")) ||
             !json_object_equal(json_get(json_at(cases, i - 1), "type"), json_get(entry, "type"));
  return true;
}

void table_print_case(json_object *record, json_object *entry) {
  if (starts_group(record, entry)) {
    print_text("", 0, json_get_text(entry, "name"));
    print_text(*json_get_text(entry, "type") ? " " : "", 0, json_get_text(entry, "type"));
    putchar('\n');
  }
  bool ok = json_get_bool(entry, "ok");
  for (const column *each = next_column(columns, record); each; each = next_column(each + 1, record)) {
    if (!is_shown(each, record)) continue;
    if (each->width < 0)
      print_text("  ", each->width, json_get_text(entry, each->key));
    else if (!ok)
      break;
    else if (!json_get(entry, each->key))
      printf("  %*s", each->width, "-");
    else
      printf("  %*.*f%s", each->width - (int)strlen(each->unit), each->decimals,
             json_get_number(entry, each->key) * each->scale, each->unit);
  }
  puts(ok ? "" : "  FAILED");
  fflush(stdout);
}

static void print_median(json_object *cases, const char *label, const char *key, double scale, const char *unit) {
  double *values = allocate((size_t)json_count(cases), sizeof *values);
  int count = 0;
  for (int i = 0; i < json_count(cases); i++)
    if (json_get(json_at(cases, i), key)) values[count++] = json_get_number(json_at(cases, i), key) * scale;
  if (count)
    printf("%s: median %.2f%s, from %.2f to %.2f\n", label, quantile(values, count, 0.5), unit,
           quantile(values, count, 0), quantile(values, count, 1));
  free(values);
}

static void print_peak(json_object *record) {
  json_object *cases = json_get(record, "cases"), *fma = json_get(record, "fma_peak");
  bool has_products = false;
  for (int i = 0; i < json_count(cases); i++) has_products |= json_get(json_at(cases, i), "gflops") != NULL;
  if (fma)
    printf("FMA peak, measured with %g-bit vectors on %g thread%s: %.1f GFLOP/s in f32, %.1f in f64\n",
           json_get_number(fma, "vector_bits"), json_get_number(fma, "threads"),
           json_get_integer(fma, "threads") == 1 ? "" : "s", json_get_number(fma, "f32_gflops"),
           json_get_number(fma, "f64_gflops"));
  else if (has_products)
    puts("No share of the FMA peak: that is measured only for floats on a CPU.");
}

void table_print_summary(json_object *record) {
  json_object *cases = json_get(record, "cases");
  int count = json_count(cases), failed = 0;
  for (int i = 0; i < count; i++) failed += !json_get_bool(json_at(cases, i), "ok");
  printf("\n%d case%s, %d failed\n", count, count == 1 ? "" : "s", failed);
  print_peak(record);
  if (count < 2 || json_get(record, "peers")) return;
  print_median(cases, "share of the copy bandwidth", "copy_share", 100, "%");
  print_median(cases, "share of the FMA peak", "peak_share", 100, "%");
  print_median(cases, "traffic against the least possible", "traffic_ratio", 1, "x");
  print_median(cases, "lowering", "lower_ms", 1, " ms");
  print_median(cases, "first call, cold", "cold_ms", 1, " ms");
  print_median(cases, "first call, cached", "cached_ms", 1, " ms");
}

// A spreadsheet would run text that starts like a formula, even between quotes; an apostrophe keeps it text.
static void print_csv_text(const char *text) {
  char first = text[strspn(text, " \t\r\n")];
  fputs(first && strchr("=+-@", first) ? "\"'" : "\"", stdout);
  for (; *text; text++) {
    if (*text == '"') putchar('"');
    putchar((unsigned char)*text < ' ' ? ' ' : *text);
  }
  putchar('"');
}

void csv_print(json_object *record) {
  for (const column *each = next_column(columns, record); each; each = next_column(each + 1, record))
    printf("%s%s", each == columns ? "" : ",", each->key);
  putchar('\n');
  json_object *cases = json_get(record, "cases");
  for (int i = 0; i < json_count(cases); i++) {
    json_object *entry = json_at(cases, i);
    for (const column *each = next_column(columns, record); each; each = next_column(each + 1, record)) {
      if (each != columns) putchar(',');
      if (each->width < 0)
        print_csv_text(json_get_text(entry, each->key));
      else if (json_get(entry, each->key))
        printf("%.15g", json_get_number(entry, each->key));
    }
    putchar('\n');
  }
}

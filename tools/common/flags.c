#include "common/flags.h"

#include <errno.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

int setting_name_length(const char *setting) {
  const char *equals = strrchr(setting, '=');
  return equals ? (int)(equals - setting) : 0;
}

const char *setting_value(const char *setting) { return setting + setting_name_length(setting) + 1; }

bool setting_names(const char *setting, const char *name) {
  size_t length = (size_t)setting_name_length(setting);
  return strlen(name) == length && strncmp(setting, name, length) == 0;
}

const char *setting_find(const word_list *settings, const char *name) {
  for (int i = settings->count - 1; i >= 0; i--)
    if (setting_names(settings->items[i], name)) return setting_value(settings->items[i]);
  return NULL;
}

static bool take_integer(const char **text, int64_t *value) {
  char *end;
  errno = 0;
  *value = strtoll(*text, &end, 10);
  bool ok = end != *text && errno == 0;
  *text = end;
  return ok;
}

bool parse_sizes(const char *text, integer_list *values) {
  for (int64_t low, high; take_integer(&text, &low) && low >= 0; text++) {
    high = low;
    if (strncmp(text, "..", 2) == 0) {
      text += 2;
      if (!take_integer(&text, &high) || high < low) return false;
    }
    for (; high > low; low = low > high / 2 ? high : low ? 2 * low : 1) LIST_PUSH(*values, low);
    LIST_PUSH(*values, high);
    if (*text != ',') return !*text;
  }
  return false;
}

bool parse_integers(const char *text, integer_list *values) {
  for (int64_t value; take_integer(&text, &value); text++) {
    LIST_PUSH(*values, value);
    if (*text != ',') return !*text;
  }
  return false;
}

static bool parse_finite(const char *text, const char *suffix, double *value) {
  char *end;
  *value = strtod(text, &end);
  return end != text && isfinite(*value) && (!*end || strcmp(end, suffix) == 0);
}

bool parse_range(const char *text, double *low, double *high) {
  const char *dots = strstr(text, "..");
  if (!dots) return false;
  char *first = text_format("%.*s", (int)(dots - text), text); // strtod would take "1." from "1..2"
  bool ok = parse_finite(first, "", low) && parse_finite(dots + 2, "", high) && *low <= *high;
  free(first);
  return ok;
}

static bool is_list_setting(const char *text, bool (*parse)(const char *, integer_list *)) {
  integer_list values = {0};
  bool ok = setting_name_length(text) && parse(setting_value(text), &values);
  free(values.items);
  return ok;
}

static bool is_sizes_setting(const char *text) { return is_list_setting(text, parse_sizes); }
static bool is_integers_setting(const char *text) { return is_list_setting(text, parse_integers); }

static bool is_range_setting(const char *text) {
  double low, high;
  return setting_name_length(text) && parse_range(setting_value(text), &low, &high);
}

static bool is_numbers_setting(const char *text) {
  if (!setting_name_length(text)) return false;
  char *end;
  for (text = setting_value(text);; text = end + 1) {
    (void)strtod(text, &end);
    if (end == text || *end != ',') return end != text && !*end;
  }
}

static bool is_type_setting(const char *text) {
  cinn_dtype dtype;
  return setting_name_length(text) && cinn_dtype_parse(setting_value(text), &dtype) == CINN_OK;
}

static bool is_types_setting(const char *text) {
  if (!setting_name_length(text)) return false;
  for (text = setting_value(text);; text++) {
    cinn_dtype dtype;
    char *name = text_format("%.*s", (int)strcspn(text, ","), text);
    bool known = cinn_dtype_parse(name, &dtype) == CINN_OK;
    text += strlen(name);
    free(name);
    if (!known || !*text) return known;
  }
}

static bool is_shape(const char *text) {
  for (;; text++) {
    size_t length = strcspn(text, "=,");
    int64_t size;
    if (!length || text[length] != '=') return false;
    text += length + 1;
    if (!take_integer(&text, &size) || size < 0) return false;
    if (*text != ',') return !*text;
  }
}

typedef enum flag_kind { SWITCH, WORD, CHOICE, WORDS, NATURAL, POSITIVE, PERCENT } flag_kind;

typedef struct flag {
  int groups;
  const char *name, *operand; // of a CHOICE: its words, between bars
  flag_kind kind;
  size_t offset;
  bool (*accepts)(const char *text);
  const char *help;
} flag;

#define AT(field) offsetof(flags, field)

// clang-format off
static const flag table[] = {
  {FLAGS_BENCH, "--suite", "", SWITCH, AT(suite), NULL, "every kernel of the library"},
  {FLAGS_EMIT, "--stage", "ir|fused|kernel|cuda|ptx|llvm|resources|cubin", CHOICE, AT(stage), NULL, "what to print (cuda; llvm on cpu)"},
  {FLAGS_EMIT, "--arch", "ARCH", WORD, AT(architecture), NULL, "such as sm_80 (the device's, else sm_90)"},
  {FLAGS_EMIT, "--kernel", "NAME", WORD, AT(kernel), NULL, "only this kernel"},
  {FLAGS_EMIT, "-o", "FILE", WORD, AT(output), NULL, "write to FILE"},
  {FLAGS_BUILD, "-o", "DIR", WORD, AT(output), NULL, "write DIR/NAME.h, DIR/libNAME.a and DIR/libNAME.so"},
  {FLAGS_BUILD, "--name", "NAME", WORD, AT(name), NULL, "of the library, and the start of all its C names (FILE's)"},
  {FLAGS_BUILD, "--fn", "NAME", WORDS, AT(entries), NULL, "a function to build (main, else the last); may be repeated"},
  {FLAGS_BUILD, "--type", "T=TYPE,...", WORDS, AT(types), is_types_setting, "one C function for each type (f32)"},
  {FLAGS_BUILD, "--device", "cuda|cpu", CHOICE, AT(device), NULL, "where the library runs (cuda)"},
  {FLAGS_BUILD, "--arch", "ARCH,...", WORD, AT(architecture), NULL, "(sm_90; or x86-64,x86-64-v3,x86-64-v4)"},
  {FLAGS_BUILD, "--dim", "NAME=SIZE,...", WORDS, AT(dims), is_sizes_setting, "add kernels specialized for each combination"},
  {FLAGS_BUILD, "--views", "rows|any", CHOICE, AT(views), NULL, "also take strides: with 1 on the last axis, or any"},
  {FLAGS_BUILD, "--rung", "symbolic|unfused", CHOICE, AT(rung), NULL, "unfused makes one launch for each op"},
  {FLAGS_DEVICE, "--device", "auto|cuda|cpu|sim|ref", CHOICE, AT(device), NULL, "sim is the GPU simulator, ref the interpreter"},
  {FLAGS_DEVICE, "--threads", "N", POSITIVE, AT(threads), NULL, "the most that the cpu device uses ($OMP_NUM_THREADS, else all)"},
  {FLAGS_PROGRAM, "--fn", "NAME", WORD, AT(entry), NULL, "the entry function (main, else the last)"},
  {FLAGS_PROGRAM, "--type", "T=TYPE", WORDS, AT(types), is_type_setting, "choose a type parameter, as in T=bf16"},
  {FLAGS_CALLS, "--inputs", "DIR", WORDS, AT(input_folders), NULL, "one call, from NAME.npy, input_K.npy or input_K.pb"},
  {FLAGS_CALLS, "--dim", "NAME=SIZE,...", WORDS, AT(dims), is_sizes_setting, "random inputs at each combination; A..B doubles"},
  {FLAGS_CALLS, "--shape", "NAME=SIZE,NAME=SIZE...", WORDS, AT(shapes), is_shape, "random inputs at this one combination"},
  {FLAGS_CALLS, "--preset", "check|count|bench", CHOICE, AT(preset), NULL, "random inputs at a library kernel's own shapes"},
  {FLAGS_CALLS, "--set", "NAME=NUMBER,...", WORDS, AT(values), is_numbers_setting, "an input's value, or each of its elements"},
  {FLAGS_CALLS, "--range", "NAME=LOW..HIGH", WORDS, AT(ranges), is_range_setting, "draw an input evenly from this range"},
  {FLAGS_CALLS, "--strides", "NAME=STRIDE,...", WORDS, AT(strides), is_integers_setting, "lay out an input, or output_K, as a view"},
  {FLAGS_SEED, "--seed", "N", NATURAL, AT(seed), NULL, "for all that is random (0)"},
  {FLAGS_VERIFY, "--samples", "N", POSITIVE, AT(samples), NULL, "how many sets of dims to try (64)"},
  {FLAGS_RUN, "-o", "DIR", WORD, AT(output), NULL, "call I writes DIR/I/output_K.npy"},
  {FLAGS_CHECK, "--check", "", SWITCH, AT(check), NULL, "compare every result with the interpreter's"},
  {FLAGS_JSON, "--json", "", SWITCH, AT(json), NULL, "print one JSON object"},
  {FLAGS_BENCH, "--csv", "", SWITCH, AT(csv), NULL, "print comma-separated values"},
  {FLAGS_BENCH, "-o", "FILE", WORD, AT(output), NULL, "also save the JSON record, after each case"},
  {FLAGS_BENCH, "--html", "FILE", WORD, AT(html), NULL, "also write a page with plots"},
  {FLAGS_BENCH, "--compare", "OLD.json", WORD, AT(compare), NULL, "show changes; exit with 3 on a regression"},
  {FLAGS_BENCH, "--threshold", "PERCENT", PERCENT, AT(threshold), NULL, "the least change that counts (5%)"},
  {FLAGS_BENCH, "--from", "RECORD.json", WORD, AT(from), NULL, "show or compare a saved record; measure nothing"},
  {FLAGS_BENCH, "--tune", "", SWITCH, AT(tune), NULL, "first search launch settings, and save them to --tuning (cinn.tuning)"},
  {FLAGS_BENCH, "--graph", "", SWITCH, AT(graph), NULL, "time replays of a CUDA graph"},
  {FLAGS_BENCH, "--no-ratios", "", SWITCH, AT(no_ratios), NULL, "do not measure the static and unfused rungs"},
  {FLAGS_BENCH, "--compile-time", "", SWITCH, AT(compile_time), NULL, "measure only compiling, in a new process for each case"},
  {FLAGS_PROGRAM, "--rung", "symbolic|static|unfused", CHOICE, AT(rung), NULL, "the highest rung to use"},
  {FLAGS_PROGRAM, "--max-plans", "N", POSITIVE, AT(max_plans), NULL, "calls that need more plans run unfused (64)"},
  {FLAGS_PROGRAM | FLAGS_BUILD, "--static-after", "N", POSITIVE, AT(static_after), NULL, "on a GPU, a shape called N times gets static kernels"},
  {FLAGS_PROGRAM | FLAGS_BUILD, "--strict", "", SWITCH, AT(strict), NULL, "refuse a call that would be static or unfused"},
  {FLAGS_PROGRAM | FLAGS_BUILD, "--exact", "", SWITCH, AT(exact), NULL, "round after every op; contract no multiply-add"},
  {FLAGS_PROGRAM | FLAGS_BUILD, "--batch-invariant", "", SWITCH, AT(batch_invariant), NULL, "a row's result does not depend on its batch"},
  {FLAGS_PROGRAM | FLAGS_BUILD, "--tuning", "RECORD", WORD, AT(tuning), NULL, "launch settings from cinnbench --tune"},
  {FLAGS_PROGRAM | FLAGS_BUILD, "--tf32", "", SWITCH, AT(tf32), NULL, "let tensor cores round f32 matrices to TF32"},
  {FLAGS_PROGRAM | FLAGS_BUILD, "--no-cache", "", SWITCH, AT(no_cache), NULL, "neither read nor write the disk cache"},
  {~0, "--help", "", SWITCH, AT(help), NULL, "print this"},
};
// clang-format on

static bool is_choice(const char *choices, const char *text) {
  for (;; choices++) {
    size_t length = strcspn(choices, "|");
    if (length == strlen(text) && strncmp(choices, text, length) == 0) return true;
    choices += length;
    if (!*choices) return false;
  }
}

static bool store(const flag *row, const char *text, void *field) {
  if (!*text || (row->accepts && !row->accepts(text))) return false;
  switch (row->kind) {
  case SWITCH: return false;
  case WORD:
  case CHOICE: *(const char **)field = text; return row->kind == WORD || is_choice(row->operand, text);
  case WORDS: LIST_PUSH(*(word_list *)field, text); return true;
  case NATURAL: return take_integer(&text, field) && !*text && *(int64_t *)field >= 0;
  case POSITIVE: return take_integer(&text, field) && !*text && *(int64_t *)field > 0 && *(int64_t *)field <= INT32_MAX;
  case PERCENT: return parse_finite(text, "%", field) && *(double *)field >= 0;
  }
  return false;
}

static const flag *find_flag(const char *word, size_t length, int groups) {
  if (strcmp(word, "-h") == 0) return &table[COUNT_OF(table) - 1];
  bool elsewhere = false;
  for (int i = 0; i < COUNT_OF(table); i++) {
    if (strlen(table[i].name) != length || strncmp(table[i].name, word, length) != 0) continue;
    if (table[i].groups & groups) return &table[i];
    elsewhere = true;
  }
  usage_error(elsewhere ? "%.*s does not apply to this command" : "unknown flag %.*s", (int)length, word);
}

flags flags_parse(int count, char **arguments, int groups) {
  flags given = {.samples = 64, .threshold = 5};
  bool only_operands = false;
  for (int i = 0; i < count; i++) {
    const char *word = arguments[i];
    if (only_operands || word[0] != '-') {
      LIST_PUSH(given.operands, word);
    } else if (strcmp(word, "--") == 0) {
      only_operands = true;
    } else {
      size_t length = strcspn(word, "=");
      const flag *row = find_flag(word, length, groups);
      void *field = (char *)&given + row->offset;
      if (row->kind == SWITCH) {
        if (word[length]) usage_error("%s takes no value", row->name);
        *(bool *)field = true;
        continue;
      }
      if (!word[length] && i + 1 == count) usage_error("%s needs %s", row->name, row->operand);
      const char *text = word[length] ? word + length + 1 : arguments[++i];
      if (!store(row, text, field)) usage_error("%s needs %s, not '%s'", row->name, row->operand, text);
    }
  }
  const char *topic = getenv("CINN_LOG");
  if (!given.help && topic && *topic && strcmp(topic, "plans") != 0) usage_error("CINN_LOG is '%s': use plans", topic);
  if (given.input_folders.count && (given.dims.count || given.shapes.count || given.preset || given.ranges.count))
    usage_error("--inputs cannot be combined with --dim, --shape, --preset or --range, which make random inputs");
  return given;
}

void flags_release(flags *given) {
  word_list *lists[] = {&given->operands, &given->entries, &given->types,  &given->input_folders, &given->dims,
                        &given->shapes,   &given->values,  &given->ranges, &given->strides};
  for (int i = 0; i < COUNT_OF(lists); i++) free(lists[i]->items);
}

void flags_print_help(int groups) {
  enum { COLUMN = 34 };
  for (const flag *row = table; row < table + COUNT_OF(table); row++) {
    if (!(row->groups & groups)) continue;
    int width = printf("  %s %s", row->name, row->operand);
    if (width >= COLUMN) putchar('\n'), width = 0;
    printf("%*s%s\n", COLUMN - width, "", row->help);
  }
}

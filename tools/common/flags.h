// The command line of cinnc and cinnbench: one table of flags, parsed into one struct, and printed as help.
#pragma once

#include "common/process.h"

// Each command accepts some of these groups.
enum {
  FLAGS_PROGRAM = 1 << 0, // what to compile, and how
  FLAGS_DEVICE = 1 << 1,
  FLAGS_CALLS = 1 << 2, // shapes and data
  FLAGS_SEED = 1 << 3,
  FLAGS_JSON = 1 << 4,
  FLAGS_CHECK = 1 << 5,
  FLAGS_RUN = 1 << 6,
  FLAGS_EMIT = 1 << 7,
  FLAGS_VERIFY = 1 << 8,
  FLAGS_BENCH = 1 << 9,
  FLAGS_BUILD = 1 << 10,
};

typedef LIST(const char *) word_list;

// Values of the form NAME=VALUE stay text; their syntax has been checked.
typedef struct flags {
  word_list operands;
  bool help;

  const char *entry, *rung, *tuning;
  word_list types;
  int64_t max_plans, static_after;
  bool strict, exact, batch_invariant, tf32, no_cache;

  const char *device;
  int64_t threads;
  word_list input_folders, dims, shapes, values, ranges, strides;
  const char *preset;
  int64_t seed;

  bool json, check;
  const char *output;
  const char *stage, *architecture, *kernel;
  int64_t samples;

  const char *name, *views;
  word_list entries;

  bool suite, graph, csv, compile_time, no_ratios, tune;
  const char *html, *compare, *from;
  double threshold;
} flags;

// Ends the process on bad usage. The result points into `arguments`.
flags flags_parse(int count, char **arguments, int groups);
void flags_release(flags *given);
void flags_print_help(int groups);

// The length of NAME in NAME=VALUE. ONNX names may hold any character, so the last = counts.
int setting_name_length(const char *setting);
const char *setting_value(const char *setting);
bool setting_names(const char *setting, const char *name);
// The VALUE of the last setting for this name, or NULL.
const char *setting_find(const word_list *settings, const char *name);

typedef LIST(int64_t) integer_list;

// These return false on bad syntax. In a list of sizes, A..B stands for A, 2A, 4A... and B.
bool parse_sizes(const char *text, integer_list *values);
bool parse_integers(const char *text, integer_list *values);
bool parse_range(const char *text, double *low, double *high);

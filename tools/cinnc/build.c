// cinnc build: one module for each function and each combination of types, and one library from them all.
#include "cinnc/commands.h"
#include "common/overwrite.h"
#include "common/program.h"

#include <ctype.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

enum { MOST_FUNCTIONS = 1024 };

typedef LIST(cinn_module *) module_list;

// Loads the entry once for each way to choose the types from `first` on. Those before are in chosen->types.
static bool load_types(const flags *given, flags *chosen, int first, module_list *modules, failure *error) {
  if (first == given->types.count) {
    program loaded;
    if (modules->count == MOST_FUNCTIONS) usage_error("--fn and --type ask for more than %d functions", MOST_FUNCTIONS);
    bool ok = program_load(&loaded, given->operands.items[0], chosen, error);
    if (loaded.module) LIST_PUSH(*modules, loaded.module);
    cinn_module_release(loaded.plain);
    return ok;
  }
  const char *setting = given->types.items[first];
  for (const char *type = setting_value(setting);; type++) {
    int length = (int)strcspn(type, ",");
    char *one = text_format("%.*s=%.*s", setting_name_length(setting), setting, length, type);
    chosen->types.items[first] = one;
    bool ok = load_types(given, chosen, first + 1, modules, error);
    free(one);
    type += length;
    if (!ok || !*type) return ok;
  }
}

static bool load_modules(const flags *given, module_list *modules, failure *error) {
  flags chosen = *given;
  chosen.types.items = (const char **)allocate((size_t)given->types.count, sizeof(const char *));
  bool ok = given->entries.count || load_types(given, &chosen, 0, modules, error);
  for (int i = 0; ok && i < given->entries.count; i++) {
    chosen.entry = given->entries.items[i];
    ok = load_types(given, &chosen, 0, modules, error);
  }
  free((void *)chosen.types.items);
  return ok;
}

// The file's name up to its first dot, as an identifier.
static char *name_from_file(const char *file) {
  const char *slash = strrchr(file, '/'), *start = slash ? slash + 1 : file;
  char *name = text_format("%s%.*s", isalpha((unsigned char)*start) ? "" : "model_", (int)strcspn(start, "."), start);
  for (char *c = name; *c; c++)
    if (!isalnum((unsigned char)*c)) *c = '_';
  return name;
}

static void print_report(json_object *report, const char *folder) {
  json_object *functions = json_get(report, "functions");
  for (int i = 0; i < json_count(functions); i++) {
    json_object *function = json_at(functions, i), *guards = json_get(function, "guards");
    char *values = json_join(json_get(function, "specialized"), "; ");
    const char *shapes = !json_get_bool(function, "symbolic") ? "only for "
                         : *values                            ? "any shape, and specialized for "
                                                              : "any shape";
    printf("%s: %s%s\n", json_get_text(function, "name"), shapes, values);
    for (int k = 0; k < json_count(guards); k++)
      printf("    assumes %s (%s)\n", json_get_text(json_at(guards, k), "expr"),
             json_get_text(json_at(guards, k), "origin"));
    free(values);
  }
  const char *name = json_get_text(report, "name");
  int64_t kernels = json_get_integer(report, "kernels_compiled"), hits = json_get_integer(report, "cache_hits");
  printf("%s: %s.h, lib%s.a and lib%s.so for %s; %" PRId64 " kernel%s compiled, %" PRId64 " cache hit%s\n", folder,
         name, name, name, json_get_text(report, "architectures"), kernels, plural(kernels), hits, plural(hits));
}

static bool spares_sources(const flags *given, const char *name, failure *error) {
  char *paths[] = {text_format("%s/%s.h", given->output, name), text_format("%s/lib%s.a", given->output, name),
                   text_format("%s/lib%s.so", given->output, name)};
  bool ok = overwrite_check(given, NULL, (const char *const *)paths, COUNT_OF(paths), error);
  for (int i = 0; i < COUNT_OF(paths); i++) free(paths[i]);
  return ok;
}

static bool build(const flags *given, const module_list *modules, failure *error) {
  LIST(cinn_symbol_value) dims = {0};
  for (int i = 0; i < given->dims.count; i++) {
    const char *setting = given->dims.items[i];
    integer_list sizes = {0};
    parse_sizes(setting_value(setting), &sizes);
    for (int k = 0; k < sizes.count; k++)
      LIST_PUSH(dims, (cinn_symbol_value){text_format("%.*s", setting_name_length(setting), setting), sizes.items[k]});
    free(sizes.items);
  }
  cinn_compile_options compile = program_options(&(program){.given = given});
  cinn_views views = !given->views                       ? CINN_VIEWS_NONE
                     : strcmp(given->views, "rows") == 0 ? CINN_VIEWS_ROWS
                                                         : CINN_VIEWS_ANY;
  cinn_build_options options = {sizeof options, given->device, given->architecture, dims.items, dims.count,
                                views,          &compile};
  char *name = given->name ? text_format("%s", given->name) : name_from_file(given->operands.items[0]), *text = NULL;
  bool ok = spares_sources(given, name, error) &&
            succeeded(cinn_build(modules->items, modules->count, given->output, name, &options, &text), error);
  json_object *report = json_take_report(text);
  if (ok && given->json) json_print(stdout, report);
  if (ok && !given->json) print_report(report, given->output);
  json_object_put(report);
  for (int i = 0; i < dims.count; i++) free((char *)dims.items[i].name);
  free(dims.items), free(name);
  return ok;
}

int command_build(const flags *given) {
  if (!given->output) usage_error("build needs -o DIR");
  module_list modules = {0};
  failure error;
  bool ok = load_modules(given, &modules, &error) && build(given, &modules, &error);
  for (int i = 0; i < modules.count; i++) cinn_module_release(modules.items[i]);
  free((void *)modules.items);
  return ok ? STATUS_DONE : failure_print(&error);
}

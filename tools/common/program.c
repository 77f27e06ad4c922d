#include "common/program.h"

#include "common/input_files.h"

#include <errno.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

const library_kernel *program_kernel(const char *file, const flags *given) {
  struct stat status;
  return given->suite || stat(file, &status) != 0 || S_ISDIR(status.st_mode) ? library_find(file) : NULL;
}

bool program_is_library(const char *file) {
  const char *suffix = strrchr(file, '.');
  return suffix && strcmp(suffix, ".so") == 0;
}

static bool load_module(program *loaded, const char *file, failure *error) {
  const word_list *settings = &loaded->given->types;
  if (!loaded->kernel && !strpbrk(file, "./") && access(file, F_OK) != 0)
    return FAIL(error, "%s is neither a file nor a built-in kernel; 'cinnc kernels' lists those", file);

  cinn_type_choice *types = allocate((size_t)settings->count, sizeof *types);
  for (int i = 0; i < settings->count; i++) {
    types[i].name = text_format("%.*s", setting_name_length(settings->items[i]), settings->items[i]);
    cinn_dtype_parse(setting_value(settings->items[i]), &types[i].dtype);
  }
  cinn_load_options options = {sizeof options, loaded->given->entry, types, settings->count, program_is_library(file)};
  char *name = text_format("%s.cinn", file);
  const char *text = loaded->kernel ? loaded->kernel->text : NULL;
  bool ok = succeeded(text ? cinn_module_load_memory(name, text, strlen(text), &options, &loaded->plain)
                           : cinn_module_load(file, &options, &loaded->plain),
                      error);
  for (int i = 0; i < settings->count; i++) free((char *)types[i].name);
  free(types), free(name);
  return ok;
}

static bool names_inputs(const program *loaded, const char *flag, const word_list *settings, failure *error) {
  for (int i = 0; i < settings->count; i++) {
    const char *setting = settings->items[i];
    const cinn_input_info *input;
    for (int k = 0; (input = cinn_module_input(loaded->module, k)) && !setting_names(setting, input->name);) k++;
    if (!input)
      return FAIL(error, "%s %s: %s: %s has no input named %.*s", flag, setting, loaded->file,
                  cinn_module_name(loaded->module), setting_name_length(setting), setting);
  }
  return true;
}

static bool has_optional_inputs(const program *loaded, const word_list *names) {
  int first = cinn_module_input_count(loaded->plain);
  bool same = loaded->module && cinn_module_input_count(loaded->module) == first + names->count;
  for (int i = 0; same && i < names->count; i++)
    same = !strcmp(cinn_module_input(loaded->module, first + i)->name, names->items[i]);
  return same;
}

bool program_choose_inputs(program *loaded, const char *folder, failure *error) {
  const flags *given = loaded->given;
  word_list names = {0};
  bool ok = !folder || input_folder_check(loaded->plain, folder, error);
  const cinn_input_info *input;
  for (int i = 0; ok && (input = cinn_module_optional_input(loaded->plain, i)); i++) {
    char *path = NULL;
    ok = !folder || input_file_find(loaded->plain, folder, input->name, INT_MAX, &path, error);
    if (path || setting_find(&given->values, input->name) || setting_find(&given->ranges, input->name))
      LIST_PUSH(names, input->name);
    free(path);
  }
  cinn_module *chosen = NULL;
  if (ok && !has_optional_inputs(loaded, &names))
    ok = succeeded(cinn_module_with_inputs(loaded->plain, names.items, names.count, &chosen), error);
  if (chosen) {
    cinn_module_release(loaded->module);
    loaded->module = chosen;
  }
  free((void *)names.items);
  return ok;
}

bool program_load(program *loaded, const char *file, const flags *given, failure *error) {
  *loaded = (program){
      .given = given, .file = file, .kernel = program_kernel(file, given), .call_seed = (uint64_t)given->seed + 1};
  return load_module(loaded, file, error) && program_choose_inputs(loaded, NULL, error) &&
         names_inputs(loaded, "--set", &given->values, error) && names_inputs(loaded, "--range", &given->ranges, error);
}

void program_release(program *loaded) {
  cinn_module_release(loaded->module);
  cinn_module_release(loaded->plain);
  loaded->module = loaded->plain = NULL;
}

static void show_progress(void *state, int done, int total) {
  (void)state;
  enum { FEWEST_KERNELS = 4 }; // fewer take too little time for a bar
  if (total >= FEWEST_KERNELS) progress_show(done, total, "kernels compiled");
}

static void log_plan(void *state, const char *line) {
  (void)state;
  fprintf(stderr, "%s: %s\n", program_invocation_short_name, line);
}

cinn_compile_options program_options(const program *loaded) {
  const flags *given = loaded->given;
  const char *rung = given->rung ? given->rung : "", *topics = getenv("CINN_LOG");
  return (cinn_compile_options){.size = sizeof(cinn_compile_options),
                                .rung = strcmp(rung, "static") == 0    ? CINN_RUNG_STATIC
                                        : strcmp(rung, "unfused") == 0 ? CINN_RUNG_UNFUSED
                                                                       : CINN_RUNG_SYMBOLIC,
                                .max_plans = (int)given->max_plans,
                                .strict = given->strict,
                                .exact = given->exact,
                                .batch_invariant = given->batch_invariant,
                                .tf32 = given->tf32,
                                .static_after = (int)given->static_after,
                                .tuning = given->tuning,
                                .progress = show_progress,
                                .no_cache = given->no_cache,
                                .log = topics && strstr(topics, "plans") ? log_plan : NULL};
}

json_object *function_report(cinn_function *function) {
  char *text = NULL;
  if (function) cinn_function_report(function, &text);
  return json_take_report(text);
}

cinn_device *device_open(const char *kind, int64_t threads, failure *error) {
  cinn_device_options options = {.size = sizeof options, .threads = threads};
  cinn_device *device = NULL;
  if (!succeeded(cinn_device_open(kind, &options, &device), error)) return NULL;
  const cinn_device_info *info = cinn_device_describe(device);
  if (*info->note) fprintf(stderr, "%s: running on %s: %s\n", program_invocation_short_name, info->kind, info->note);
  return device;
}

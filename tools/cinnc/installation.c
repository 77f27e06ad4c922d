// cinnc kernels, cache and doctor: commands that describe the installation.
#include "cinnc/commands.h"
#include "common/json.h"
#include "common/library.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

// Prints a report as JSON or as text, and frees it.
static int show(const flags *given, json_object *report, void (*print)(json_object *report)) {
  json_set_integer(report, "format_version", REPORT_VERSION);
  if (given->json)
    json_print(stdout, report);
  else
    print(report);
  json_object_put(report);
  return STATUS_DONE;
}

static json_object *describe_kernel(const library_kernel *kernel) {
  json_object *entry = json_object_new_object();
  const char *start = kernel->text + strspn(kernel->text, "# ");
  char *summary = text_format("%.*s", (int)strcspn(start, "\n"), start);
  json_set_text(entry, "name", kernel->name);
  json_set_text(entry, "summary", summary);
  free(summary);
  json_object *presets = json_set(entry, "presets", json_object_new_object());
  const char *keys[] = {"check", "count", "bench"};
  for (int k = 0; k < COUNT_OF(keys); k++) {
    json_object *shapes = json_set(presets, keys[k], json_object_new_array());
    text_list words = library_words(kernel, keys[k]);
    for (int i = 0; i < words.count; i++) json_object_array_add(shapes, json_text(words.items[i]));
    text_list_release(&words);
  }
  json_set_text(entry, "source", kernel->text);
  return entry;
}

static void print_kernels(json_object *report) {
  json_object *kernels = json_get(report, "kernels");
  for (int i = 0; i < json_count(kernels); i++)
    printf("%-27s %s\n", json_get_text(json_at(kernels, i), "name"), json_get_text(json_at(kernels, i), "summary"));
}

static void print_source(json_object *report) {
  fputs(json_get_text(json_at(json_get(report, "kernels"), 0), "source"), stdout);
}

int command_kernels(const flags *given) {
  const library_kernel *only = given->operands.count ? library_find(given->operands.items[0]) : NULL;
  if (given->operands.count && !only) {
    failure error;
    failure_set(&error, "no built-in kernel is named %s", given->operands.items[0]);
    return failure_print(&error);
  }
  json_object *report = json_object_new_object(), *kernels = json_set(report, "kernels", json_object_new_array());
  for (const library_kernel *kernel = library_kernels; kernel < library_kernels + library_kernels_count; kernel++)
    if (!only || kernel == only) json_object_array_add(kernels, describe_kernel(kernel));
  return show(given, report, only ? print_source : print_kernels);
}

static void print_cache(json_object *report) {
  json_object *entries = json_get(report, "entries");
  int count = json_count(entries);
  for (int i = 0; i < count; i++) {
    json_object *entry = json_at(entries, i);
    printf("%s  %-8s %9" PRId64 "  %s\n", json_get_text(entry, "key"), json_get_text(entry, "kind"),
           json_get_integer(entry, "bytes"), json_get_text(entry, "name"));
  }
  printf("%s: %d entr%s, %.1f of %.0f MiB\n", json_get_text(report, "folder"), count, count == 1 ? "y" : "ies",
         json_get_number(report, "bytes") / (1 << 20), json_get_number(report, "limit_bytes") / (1 << 20));
}

int command_cache(const flags *given) {
  const char *action = given->operands.items[0];
  bool clear = strcmp(action, "clear") == 0;
  if (!clear && strcmp(action, "list") != 0) usage_error("cache needs list or clear, not '%s'", action);
  failure error;
  char *text = NULL;
  if ((clear && !succeeded(cinn_cache_clear(NULL), &error)) || !succeeded(cinn_cache_list(NULL, &text), &error))
    return failure_print(&error);
  return show(given, json_take_report(text), print_cache);
}

static void print_device(json_object *device) {
  printf("%-8s", json_get_text(device, "kind"));
  if (!json_get_bool(device, "ok")) {
    printf("not available: %s\n", json_get_text(device, "error"));
    return;
  }
  const char *architecture = json_get_text(device, "architecture"), *driver = json_get_text(device, "driver");
  int64_t version = json_get_integer(device, "driver_version");
  printf("%s%s%s", json_get_text(device, "name"), *architecture ? ", " : "", architecture);
  if (*driver) printf(", CUDA %" PRId64 ".%" PRId64 " from %s", version / 1000, version % 1000 / 10, driver);
  putchar('\n');
}

static void print_library(const char *name, json_object *library) {
  if (json_get_bool(library, "ok"))
    printf("%-8s%s from %s\n", name, json_get_text(library, "version"), json_get_text(library, "path"));
  else
    printf("%-8snot available: %s\n", name, json_get_text(library, "error"));
}

static void print_doctor(json_object *report) {
  json_object *cache = json_get(report, "cache");
  printf("cinn    %s\nLLVM    %s\n", json_get_text(report, "version"), json_get_text(report, "llvm"));
  print_library("NVRTC", json_get(report, "nvrtc"));
  print_library("cuBLAS", json_get(report, "cublas"));
  printf("cache   %s%s\n\n", json_get_text(cache, "folder"), json_get_bool(cache, "writable") ? "" : " (not writable)");
  json_object *devices = json_get(report, "devices");
  for (int i = 0; i < json_count(devices); i++) print_device(json_at(devices, i));
}

int command_doctor(const flags *given) {
  failure error;
  char *text = NULL;
  if (!succeeded(cinn_doctor(&text), &error)) return failure_print(&error);
  return show(given, json_take_report(text), print_doctor);
}

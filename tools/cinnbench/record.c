#include "cinnbench/record.h"
#include "common/files.h"

#include <stdlib.h>
#include <string.h>

json_object *record_new(const char *measure) {
  json_object *record = json_object_new_object();
  json_set_text(record, "format", "cinnbench");
  json_set_integer(record, "format_version", RECORD_VERSION);
  json_set_text(record, "measure", measure);
  json_set(record, "device", json_object_new_object());
  json_set(record, "compiler", json_object_new_object());
  json_set(record, "cases", json_object_new_array());
  return record;
}

void record_describe_machine(json_object *record, const cinn_device *device) {
  const cinn_device_info *info = cinn_device_describe(device);
  json_object *about = json_get(record, "device"), *compiler = json_get(record, "compiler");
  json_set_text(about, "kind", info->kind);
  json_set_text(about, "name", info->name);
  json_set_text(about, "architecture", info->architecture);
  json_set_integer(about, "driver_version", info->driver_version);
  json_set_integer(about, "processors", info->processors);
  json_set_integer(about, "cache_bytes", (int64_t)info->cache_bytes);

  // Loading cuBLAS to ask for its version would add 200 MB to the peak memory of the process.
  const char *variable = "CINN_MATRIX_LIBRARY", *chosen = getenv(variable);
  char *text = NULL, *kept = text_format("%s", chosen ? chosen : "");
  setenv(variable, "none", true);
  cinn_doctor(&text);
  setenv(variable, kept, true);
  free(kept);
  json_object *doctor = json_take_report(text);
  json_set_text(compiler, "cinn", cinn_version());
  json_set_text(compiler, "llvm", json_get_text(doctor, "llvm"));
  json_set_text(compiler, "nvrtc", json_get_text(json_get(doctor, "nvrtc"), "version"));
  json_object_put(doctor);
}

static bool has_sound_figures(json_object *cases, const char *path, failure *error) {
  for (int i = 0; i < json_count(cases); i++) {
    const char *key = spoiled_figure(json_at(cases, i));
    if (key) return FAIL(error, "%s: %s of case %d is not a finite number", path, key, i);
  }
  return true;
}

json_object *record_read(const char *path, failure *error) {
  json_object *record = json_read_file(path, error);
  if (!record) return NULL;
  if (strcmp(json_get_text(record, "format"), "cinnbench") != 0 ||
      !json_object_is_type(json_get(record, "cases"), json_type_array))
    failure_set(error, "%s is not a record of cinnbench", path);
  else if (json_get_integer(record, "format_version") != RECORD_VERSION)
    failure_set(error, "%s has format version %g, but this cinnbench reads version %d", path,
                json_get_number(record, "format_version"), RECORD_VERSION);
  else if (has_sound_figures(json_get(record, "cases"), path, error))
    return record;
  json_object_put(record);
  return NULL;
}

bool record_write(json_object *record, const char *path, failure *error) {
  char *text = text_format("%s\n", json_format(record));
  bool ok = file_write(path, text, strlen(text), error);
  free(text);
  return ok;
}

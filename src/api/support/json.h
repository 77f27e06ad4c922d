// Writes reports as JSON, in order. `key` is NULL inside an array. Set `context`, and zero the rest.
#pragma once

#include "base/containers.h"

typedef struct cinn_json {
  cinn_context *context;
  cinn_text text;
  bool needs_comma;
} cinn_json;

// `bracket` is '{' or '[', and then its partner.
void cinn_json_open(cinn_json *json, const char *key, char bracket);
void cinn_json_close(cinn_json *json, char bracket);
// Users' names are any bytes: those that are not UTF-8 become U+FFFD.
void cinn_json_string(cinn_json *json, const char *key, const char *value);
void cinn_json_integer(cinn_json *json, const char *key, int64_t value);
void cinn_json_bool(cinn_json *json, const char *key, bool value);
void cinn_json_null(cinn_json *json, const char *key);
void cinn_json_milliseconds(cinn_json *json, const char *key, int64_t nanoseconds);
// Closes the outermost object, and returns the text for cinn_free.
char *cinn_json_finish(cinn_json *json);

#include "common/json.h"

#include <errno.h>
#include <fcntl.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

// The length of the well-formed UTF-8 sequence at `text`, or 0.
static int sequence_length(const unsigned char *text) {
  static const uint32_t least[] = {0, 0, 0x80, 0x800, 0x10000};
  if (text[0] < 0x80) return 1;
  if (text[0] < 0xc0 || text[0] >= 0xf8) return 0;
  int length = text[0] < 0xe0 ? 2 : text[0] < 0xf0 ? 3 : 4;
  uint32_t code = text[0] & (0x7fU >> length);
  for (int i = 1; i < length; i++) {
    if ((text[i] & 0xc0) != 0x80) return 0;
    code = code << 6 | (text[i] & 0x3fU);
  }
  return code < least[length] || code > 0x10ffff || (code >= 0xd800 && code < 0xe000) ? 0 : length;
}

static char *valid_utf8(const char *text) {
  char *valid = allocate(strlen(text) + 1, 3), *end = valid;
  while (*text) {
    int length = sequence_length((const unsigned char *)text);
    end = length ? mempcpy(end, text, (size_t)length) : stpcpy(end, "\xef\xbf\xbd");
    text += length ? length : 1;
  }
  return valid;
}

json_object *json_text(const char *text) {
  char *valid = valid_utf8(text ? text : "");
  json_object *value = json_object_new_string(valid);
  free(valid);
  return value;
}

json_object *json_take_report(char *report) {
  char *valid = valid_utf8(report ? report : "{}");
  json_object *value = json_tokener_parse(valid);
  free(valid);
  cinn_free(report);
  return value ? value : json_object_new_object();
}

json_object *json_read_file(const char *path, failure *error) {
  int file = open(path, O_RDONLY | O_CLOEXEC);
  if (file < 0) {
    failure_set(error, "%s: %s", path, strerror(errno));
    return NULL;
  }
  json_object *value = json_object_from_fd(file);
  close(file);
  if (!value) failure_set(error, "%s: not a JSON file", path);
  return value;
}

const char *json_format(json_object *value) {
  return json_object_to_json_string_ext(value, JSON_C_TO_STRING_PRETTY | JSON_C_TO_STRING_SPACED |
                                                   JSON_C_TO_STRING_NOSLASHESCAPE);
}

void json_print(FILE *stream, json_object *value) { fprintf(stream, "%s\n", json_format(value)); }

json_object *json_set(json_object *object, const char *key, json_object *value) {
  char *valid = valid_utf8(key);
  json_object_object_add(object, valid, value);
  free(valid);
  return value;
}

void json_set_text(json_object *object, const char *key, const char *text) { json_set(object, key, json_text(text)); }

void json_set_integer(json_object *object, const char *key, int64_t value) {
  json_set(object, key, json_object_new_int64(value));
}

void json_set_number(json_object *object, const char *key, double value) {
  char text[32];
  snprintf(text, sizeof text, "%.6g", value);
  json_set(object, key, isfinite(value) ? json_object_new_double_s(strtod(text, NULL), text) : NULL);
}

void json_set_bool(json_object *object, const char *key, bool value) {
  json_set(object, key, json_object_new_boolean(value));
}

void json_copy_member(json_object *to, json_object *from, const char *key) {
  json_object *value = json_get(from, key);
  if (value) json_set(to, key, json_object_get(value));
}

void json_copy_members(json_object *to, json_object *from) {
  json_object_iter member;
  json_object_object_foreachC(from, member) json_set(to, member.key, json_object_get(member.val));
}

json_object *json_get(json_object *object, const char *key) {
  return json_object_is_type(object, json_type_object) ? json_object_object_get(object, key) : NULL;
}

const char *json_get_text(json_object *object, const char *key) {
  json_object *value = json_get(object, key);
  return json_object_is_type(value, json_type_string) ? json_object_get_string(value) : "";
}

int64_t json_get_integer(json_object *object, const char *key) { return json_object_get_int64(json_get(object, key)); }

double json_get_number(json_object *object, const char *key) { return json_object_get_double(json_get(object, key)); }

bool json_get_bool(json_object *object, const char *key) { return json_object_get_boolean(json_get(object, key)); }

int json_count(json_object *array) {
  return json_object_is_type(array, json_type_array) ? (int)json_object_array_length(array) : 0;
}

json_object *json_at(json_object *array, int index) {
  return index < json_count(array) ? json_object_array_get_idx(array, (size_t)index) : NULL;
}

typedef LIST(char) char_list;

static void append_item(char_list *text, const char *separator, const char *key, json_object *item) {
  const char *parts[] = {text->count ? separator : "", key ? key : "", key ? "=" : "",
                         item ? json_object_get_string(item) : "null"};
  for (int i = 0; i < COUNT_OF(parts); i++)
    for (const char *c = parts[i]; *c; c++) LIST_PUSH(*text, *c);
}

char *json_join(json_object *value, const char *separator) {
  char_list text = {0};
  for (int i = 0; i < json_count(value); i++) append_item(&text, separator, NULL, json_at(value, i));
  if (json_object_is_type(value, json_type_object)) {
    json_object_iter member;
    json_object_object_foreachC(value, member) append_item(&text, separator, member.key, member.val);
  }
  LIST_PUSH(text, 0);
  return text.items;
}

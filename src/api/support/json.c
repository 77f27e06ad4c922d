#include "api/support/json.h"

#include "api/support/api.h"

#include <inttypes.h>

// The length of the well-formed UTF-8 sequence at `bytes`, or 0.
static int sequence_length(const unsigned char *bytes) {
  static const uint32_t least[] = {0, 0, 0x80, 0x800, 0x10000};
  int length = bytes[0] < 0x80 ? 1 : bytes[0] < 0xc0 ? 0 : bytes[0] < 0xe0 ? 2 : bytes[0] < 0xf0 ? 3 : 4;
  if (length < 2) return length;
  uint32_t point = bytes[0] & (0xffu >> length);
  for (int i = 1; i < length; i++) {
    if ((bytes[i] & 0xc0) != 0x80) return 0;
    point = point << 6 | (bytes[i] & 0x3f);
  }
  return point < least[length] || point > 0x10ffff || (point >= 0xd800 && point < 0xe000) ? 0 : length;
}

static void quote(cinn_json *json, const char *value) {
  const unsigned char *run = (const unsigned char *)value, *next = run;
  cinn_append(json->context, &json->text, "\"");
  while (*next) {
    int length = sequence_length(next);
    if (length && *next >= ' ' && *next != '"' && *next != '\\') {
      next += length;
      continue;
    }
    cinn_append(json->context, &json->text, "%.*s", (int)(next - run), run);
    if (*next == '"' || *next == '\\' || *next == '\n')
      cinn_append(json->context, &json->text, "\\%c", *next == '\n' ? 'n' : *next);
    else
      cinn_append(json->context, &json->text, "\\u%04x", length ? *next : 0xfffd);
    run = ++next;
  }
  cinn_append(json->context, &json->text, "%s\"", run);
}

static void begin(cinn_json *json, const char *key) {
  if (json->needs_comma) cinn_append(json->context, &json->text, ", ");
  json->needs_comma = true;
  if (!key) return;
  quote(json, key);
  cinn_append(json->context, &json->text, ": ");
}

void cinn_json_open(cinn_json *json, const char *key, char bracket) {
  begin(json, key);
  cinn_append(json->context, &json->text, "%c", bracket);
  json->needs_comma = false;
}

void cinn_json_close(cinn_json *json, char bracket) {
  cinn_append(json->context, &json->text, "%c", bracket);
  json->needs_comma = true;
}

void cinn_json_string(cinn_json *json, const char *key, const char *value) {
  begin(json, key);
  quote(json, value ? value : "");
}

void cinn_json_integer(cinn_json *json, const char *key, int64_t value) {
  begin(json, key);
  cinn_append(json->context, &json->text, "%" PRId64, value);
}

void cinn_json_null(cinn_json *json, const char *key) {
  begin(json, key);
  cinn_append(json->context, &json->text, "null");
}

void cinn_json_bool(cinn_json *json, const char *key, bool value) {
  begin(json, key);
  cinn_append(json->context, &json->text, "%s", value ? "true" : "false");
}

// Not with %f, whose point depends on the program's locale.
void cinn_json_milliseconds(cinn_json *json, const char *key, int64_t nanoseconds) {
  begin(json, key);
  cinn_append(json->context, &json->text, "%" PRId64 ".%03d", nanoseconds / 1000000, (int)(nanoseconds / 1000 % 1000));
}

char *cinn_json_finish(cinn_json *json) {
  cinn_json_close(json, '}');
  return cinn_api_copy(json->context, json->text.chars, json->text.length);
}

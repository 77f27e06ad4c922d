#include "base/error.h"

#include <stdio.h>
#include <string.h>

enum { LONGEST_QUOTED_LINE = 200 };

void cinn_location_format(cinn_location at, char *out, size_t size) {
  const char *file = at.source ? at.source->name : "";
  if (at.line)
    snprintf(out, size, "%s:%d:%d", file, at.line, at.column);
  else
    snprintf(out, size, "%s%s%s", file, *file && at.item ? ": " : "", at.item ? at.item : "");
}

static void quote_line(cinn_location at, char *out, size_t size) {
  const char *start = at.source->text, *end = start + at.source->size;
  for (int line = 1; line < at.line && start < end; start++) line += *start == '\n';
  int length = 0;
  while (start + length < end && start[length] && start[length] != '\n' && start[length] != '\r') length++;
  if (length == 0 || length > LONGEST_QUOTED_LINE) return;
  char indent[LONGEST_QUOTED_LINE + 1];
  int width = 0;
  for (int i = 0; i < at.column - 1 && i < length; i++)
    if ((start[i] & 0xc0) != 0x80) indent[width++] = start[i] == '\t' ? '\t' : ' '; // one cell for each code point
  snprintf(out, size, "\n%.*s\n%.*s^", length, start, width, indent);
}

cinn_status cinn_vfail(cinn_error *error, cinn_status code, cinn_location at, const char *format, va_list args) {
  char text[CINN_MESSAGE_BYTES]; // the arguments may point into error->message
  cinn_location_format(at, text, sizeof text / 2);
  size_t used = strlen(text);
  if (used) used += (size_t)snprintf(text + used, sizeof text - used, ": ");
  vsnprintf(text + used, sizeof text - used, format, args);
  used = strlen(text);
  if (at.line && at.source && at.source->text) quote_line(at, text + used, sizeof text - used);
  memcpy(error->message, text, strlen(text) + 1);
  return error->code = code;
}

cinn_status cinn_fail(cinn_error *error, cinn_status code, cinn_location at, const char *format, ...) {
  va_list args;
  va_start(args, format);
  cinn_vfail(error, code, at, format, args);
  va_end(args);
  return code;
}

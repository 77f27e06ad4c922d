#include "lower/plan/names.h"

static bool is_letter(char c) { return (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z'); }
static bool is_digit(char c) { return c >= '0' && c <= '9'; }

const char *cinn_identifier(cinn_context *context, const char *name) {
  enum { LONGEST = 40 };
  char *out = cinn_alloc(context, LONGEST + 2, 1);
  int length = 0;
  for (; *name && length < LONGEST; name++) {
    if (!length && is_digit(*name)) out[length++] = 'v';
    if (is_letter(*name) || is_digit(*name))
      out[length++] = *name;
    else if (length && out[length - 1] != '_')
      out[length++] = '_';
  }
  if (length && out[length - 1] == '_') out[--length] = 0;
  return length ? out : "v";
}

const char *cinn_printable(cinn_context *context, const char *text) {
  char *out = cinn_format(context, "%s", text);
  for (char *c = out; *c; c++)
    if (*c < ' ' || *c > '~' || *c == '\\' || *c == '?') *c = '_'; // "??/" is a backslash to older C
  return out;
}

// Users' names, which may hold any bytes, as harmless text.
#include "ir/builder.h"

#include <string.h>

enum { LONGEST_NAME = 96 };

const char *cinn_display_name(cinn_context *context, const char *name) {
  size_t length = name ? strnlen(name, LONGEST_NAME + 1) : 0;
  if (length == 0) return "(unnamed)";
  char *text = cinn_format(context, "%.*s%s", LONGEST_NAME, name, length > LONGEST_NAME ? "..." : "");
  for (char *c = text; *c; c++)
    if (*c < ' ' || *c > '~' || *c == '{' || *c == '}') *c = '?';
  return text;
}

bool cinn_is_reserved_word(const char *name) {
  static const char *const words[] = {"fn",    "return", "where", "inout", "dim", "mesh", "true", "false", "True",
                                      "False", "None",   "inf",   "nan",   "and", "or",   "not",  "_"};
  for (int i = 0; i < CINN_COUNT(words); i++)
    if (!strcmp(words[i], name)) return true;
  cinn_type type;
  return cinn_type_from_name(name, strlen(name), &type);
}

const char *cinn_unique_identifier(cinn_context *context, cinn_map *taken, const char *name) {
  char stem[LONGEST_NAME + 2] = {0};
  int length = 0;
  if (!*name || (*name >= '0' && *name <= '9')) stem[length++] = 'v';
  for (const char *c = name; *c && length < LONGEST_NAME; c++) {
    bool plain = (*c >= 'a' && *c <= 'z') || (*c >= 'A' && *c <= 'Z') || (*c >= '0' && *c <= '9');
    stem[length++] = (char)(plain ? *c : '_');
  }
  const char *identifier = cinn_format(context, "%s", stem);
  // Each name remembers the last suffix tried for it, so that many equal names stay cheap.
  int *suffix = cinn_map_get(taken, stem, (size_t)length), first = 1;
  if (!suffix) suffix = &first;
  while (cinn_is_reserved_word(identifier) || cinn_map_get(taken, identifier, strlen(identifier)))
    identifier = cinn_format(context, "%.*s_%d", LONGEST_NAME - 12, stem, ++*suffix);
  int *counter = CINN_NEW(context, int);
  *counter = 1;
  cinn_map_put(context, taken, identifier, strlen(identifier), counter);
  return identifier;
}

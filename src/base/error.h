// A failure: a public status code and a message that names the place and the cause.
#pragma once

#include "cinn/cinn.h"

#include <stdarg.h>

#define CINN_PRINTF(format_index) __attribute__((format(printf, format_index, (format_index) + 1)))

// A file that the user wrote. `text` is NULL for binary formats.
typedef struct cinn_source {
  const char *name;
  const char *text;
  size_t size;
} cinn_source;

// A line and column, from 1, or for binary formats a description such as "node 'add_1' (Add)". May be all zero.
typedef struct cinn_location {
  const cinn_source *source;
  int line, column;
  const char *item;
} cinn_location;

#define CINN_NOWHERE ((cinn_location){0})

enum { CINN_MESSAGE_BYTES = 2048 };

typedef struct cinn_error {
  cinn_status code;
  char message[CINN_MESSAGE_BYTES];
} cinn_error;

// Writes "file:line:column" or "file: item"; empty for CINN_NOWHERE.
void cinn_location_format(cinn_location at, char *out, size_t size);
// Sets "place: cause", followed for text files by the source line and a caret. Returns `code`.
cinn_status cinn_fail(cinn_error *error, cinn_status code, cinn_location at, const char *format, ...) CINN_PRINTF(4);
cinn_status cinn_vfail(cinn_error *error, cinn_status code, cinn_location at, const char *format, va_list args);

#define CINN_TRY(call)                                                                                                 \
  do {                                                                                                                 \
    cinn_status status_ = (call);                                                                                      \
    if (status_ != CINN_OK) return status_;                                                                            \
  } while (0)

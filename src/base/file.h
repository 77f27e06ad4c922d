// Reading whole files without copying them.
#pragma once

#include "base/context.h"

typedef struct cinn_bytes {
  const unsigned char *data;
  size_t size;
} cinn_bytes;

// Maps a regular file, or reads a pipe, for as long as the context lives. Raises CINN_BAD_INPUT with the path.
cinn_bytes cinn_file_map(cinn_context *context, const char *path);

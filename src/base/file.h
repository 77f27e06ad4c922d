// Reading whole files without copying them, and writing files that appear whole or not at all.
#pragma once

#include "base/context.h"

typedef struct cinn_bytes {
  const unsigned char *data;
  size_t size;
} cinn_bytes;

// Maps a regular file, or reads a pipe, for as long as the context lives. Raises CINN_BAD_INPUT with the path.
cinn_bytes cinn_file_map(cinn_context *context, const char *path);
// Writes the parts under a temporary name, and renames that to the file, or to the one that a link names. A device, a
// pipe or a link to nothing is written in place. Raises CINN_BAD_INPUT with the path.
void cinn_file_write(cinn_context *context, const char *path, const cinn_bytes *parts, int count);

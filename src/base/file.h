// Reading files that may be saved again at any moment, and writing files that appear whole or not at all.
//
// No reader maps the user's file: even a private mapping shows later writes, and faults once the file is cut short.
#pragma once

#include "base/context.h"

#include <stdint.h>

typedef struct cinn_bytes {
  const unsigned char *data;
  size_t size;
} cinn_bytes;

// Tells one save of a regular file from another. Any other path has zeros.
typedef struct cinn_file_version {
  const char *path;
  uint64_t inode, size, seconds, nanoseconds;
} cinn_file_version;

cinn_file_version cinn_file_version_of(const char *path);
// For files that belong together: raises CINN_BAD_INPUT where one has been saved again since `version` was taken.
void cinn_file_require_version(cinn_context *context, cinn_file_version version);

// The readers raise CINN_BAD_INPUT with the path, also where the file's size or time changes while they read. What they
// return lives as long as the context.

// Reads a file or a pipe into memory.
cinn_bytes cinn_file_read(cinn_context *context, const char *path);
// The same, for bytes that are kept. A large file is copied to a nameless one in $TMPDIR, else /var/tmp, and that is
// mapped, so only the pages in use take memory. Where that folder has no room, this is cinn_file_read.
cinn_bytes cinn_file_snapshot(cinn_context *context, const char *path);
// Copies a regular file to a nameless one in memory, and maps it. The context closes `descriptor`.
cinn_bytes cinn_file_clone(cinn_context *context, const char *path, int *descriptor);

// Writes the parts under a temporary name, and renames that to the file, or to the one that a link names. A device, a
// pipe or a link to nothing is written in place. Raises CINN_BAD_INPUT with the path.
void cinn_file_write(cinn_context *context, const char *path, const cinn_bytes *parts, int count);

// Files as people have them: what every reader does before it parses.
#pragma once

#include "base/file.h"

// Raises CINN_BAD_INPUT for the few lines that Git LFS leaves in place of a file that it has not fetched.
void cinn_refuse_lfs_pointer(cinn_context *context, const char *name, cinn_bytes bytes);

// Copies of the name and the text. The text ends with a NUL, has no byte-order mark, and all its line ends are '\n'.
const cinn_source *cinn_text_source(cinn_context *context, const char *name, cinn_bytes bytes);

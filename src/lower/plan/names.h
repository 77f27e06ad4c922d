// Users' names are any bytes. These make them harmless in generated text.
#pragma once

#include "base/context.h"

// Letters, digits and single underscores, starting with a letter, and not too long.
const char *cinn_identifier(cinn_context *context, const char *name);
// One line of printable ASCII with no backslash, safe in a line comment.
const char *cinn_printable(cinn_context *context, const char *text);

// The text form (docs/language.md): reading it, and writing any graph in it.
//
// Printing is stable: building what was printed, and printing that, gives the same text.
#pragma once

#include "ir/program.h"

// The program's entry is the function called `entry`; where that is NULL, `main`, or else the last function.
// The name and the text are copied, and imported files are read. Raises on syntax errors; other errors are found by
// cinn_program_build.
const cinn_program *cinn_parse(cinn_context *context, const char *file_name, const char *text, size_t size,
                               const char *entry);
// One text that needs no import. NULL for a mesh's program of several files.
const char *cinn_whole_text(const cinn_program *program);
// Whether the entry of a program from cinn_parse is generic in this name.
bool cinn_has_type_parameter(const cinn_program *program, const char *name);

// A finished graph as one function of primitives, which serves the same calls. Users' names become identifiers.
const char *cinn_print(cinn_context *context, const cinn_graph *graph);

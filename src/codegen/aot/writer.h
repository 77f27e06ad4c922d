// What the parts of the library writer share.
#pragma once

#include "codegen/aot/library.h"

#include <stdio.h>

// text.c

typedef struct cinn_c_text {
  cinn_context *context;
  cinn_text text;
} cinn_c_text;

#define PUT(out, ...) cinn_append((out)->context, &(out)->text, __VA_ARGS__)

// A C string literal.
const char *cinn_c_string(cinn_context *context, const char *text);
// Lines of a // comment, wrapped, with nothing in them that could end or continue it.
void cinn_c_comment(cinn_c_text *out, const char *format, ...) CINN_PRINTF(2);

// Dims as C, in a function that has a `bool overflow`. An atom is the variable a<id>. The caller declares the symbols.
typedef struct cinn_c_dims {
  cinn_c_text *out;
  cinn_map declared;
} cinn_c_dims;

void cinn_c_declare(cinn_c_dims *dims, cinn_dim symbol, const char *value);
// May first write the declarations of atoms.
const char *cinn_c_dim(cinn_c_dims *dims, cinn_dim dim);

// interface.c: the typed functions.

const char *cinn_aot_header(cinn_context *context, const cinn_aot_library *library);
void cinn_aot_define_interface(cinn_c_text *out, const cinn_aot_library *library);

// tables.c

// Writes the C file, and into `data` what that includes as "data.bin". Plan N's host program is named cinn_measure_N
// and cinn_run_N, and its CPU kernel K cinn_kernel_N_K.
const char *cinn_aot_source(cinn_context *context, const cinn_aot_library *library, FILE *data);

// pack.c. See runtime/built/unpack.h.

cinn_bytes cinn_pack(cinn_context *context, cinn_bytes bytes);

// embedded.c: the runtime's archive, and the headers that the C file includes.

typedef struct cinn_embedded_file {
  const char *path;
  const unsigned char *start, *end;
} cinn_embedded_file;

extern const cinn_embedded_file cinn_embedded_files[];
extern const int cinn_embedded_file_count;

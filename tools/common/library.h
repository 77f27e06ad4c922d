// The built-in kernels: the files of kernels/, embedded when the tools are built.
//
// A kernel's first line says what it is. Comments of the form `# @KEY WORD WORD...` hold its data: @check, @count and
// @bench list shapes as --shape writes them, and @range and @set steer its random inputs as those flags do. @gathered
// names inputs of which a call reads only some rows.
#pragma once

#include "common/process.h"

typedef struct library_kernel {
  const char *name, *text;
} library_kernel;

extern const library_kernel library_kernels[];
extern const int library_kernels_count;

typedef LIST(char *) text_list;

const library_kernel *library_find(const char *name);
// The words of all the kernel's lines for one key. A NULL kernel has none.
text_list library_words(const library_kernel *kernel, const char *key);
void text_list_release(text_list *list);

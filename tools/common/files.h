// Output files that appear whole or not at all: each is written under a temporary name, then renamed.
#pragma once

#include "common/process.h"

bool folder_make(const char *path, failure *error);
// Removes a folder that this process made, with all in it.
void folder_remove(const char *path);
// A name beside `path` that no other process uses. For free().
char *file_temporary_name(const char *path);
// A link is followed. A device, a pipe or a link to nothing is written in place, since renaming would replace it.
bool file_write(const char *path, const void *data, size_t size, failure *error);

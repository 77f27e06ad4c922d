// Keeps a command from writing over a file that it reads, under whatever name or link either is given.
#pragma once

#include "common/flags.h"

// Fails where one of the paths is a source, external data, an input, or a record that is read. Any path may be NULL.
// `module` tells which files of --inputs are read; without it they are not looked at.
bool overwrite_check(const flags *given, const cinn_module *module, const char *const *outputs, int count,
                     failure *error);
// Fails where two outputs are one file.
bool overwrite_check_apart(const char *first, const char *second, failure *error);

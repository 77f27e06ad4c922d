// Which file of an --inputs folder holds which input. A file that names an input is either used or refused.
//
// An input is NAME.npy or NAME.pb, or by its place input_K.npy or input_K.pb. An optional one has no place.
#pragma once

#include "common/process.h"

// `module` is the one whose inputs have places. `*path` is for free(), and NULL where the folder has no such file.
bool input_file_find(const cinn_module *module, const char *folder, const char *name, int place, char **path,
                     failure *error);
// Fails where `folder` is none, or gives an optional input by a place.
bool input_folder_check(const cinn_module *module, const char *folder, failure *error);

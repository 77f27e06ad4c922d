// ONNX's external data: weights in files beside the model.
//
// A model cannot make cinn read just any file. With all symbolic links followed, the data must lie in the model's
// folder, or in the folder where the model really is, as in Hugging Face's cache, where both link into `blobs`.
#pragma once

#include "base/containers.h"
#include "base/file.h"

// As the file spells them, or NULL.
typedef struct cinn_external {
  const char *location, *offset, *length;
} cinn_external;

// The model's path is at.source->name. Each file is mapped once and kept in `files`. `size` stands for a missing
// length.
cinn_bytes cinn_external_map(cinn_context *context, cinn_location at, cinn_map *files, const cinn_external *external,
                             size_t size);

// ONNX's external data: weights in files beside the model.
//
// A model cannot make cinn read just any file. With all symbolic links followed, the data must lie in the model's
// folder, in the folder where the model really is, or among the blobs of the Hugging Face cache that holds the model.
#pragma once

#include "base/containers.h"
#include "base/file.h"

// As the file spells them, or NULL.
typedef struct cinn_external {
  const char *location, *offset, *length;
} cinn_external;

// Each file is read once, however many tensors it holds and however they spell its name.
typedef struct cinn_external_files {
  cinn_map by_location, by_real_path;
  CINN_VECTOR(cinn_file_version) versions;
  CINN_VECTOR(cinn_bytes) contents; // for each location, in the order of first use
} cinn_external_files;

// The model's path is at.source->name. `size` stands for a missing length.
cinn_bytes cinn_external_read(cinn_context *context, cinn_location at, cinn_external_files *files,
                              const cinn_external *external, size_t size);

// The blocks behind the pool of a device whose memory is the process's own. These are members of a cinn_backend.
#pragma once

#include "runtime/device/device.h"

cinn_status cinn_host_borrow(cinn_device *device, size_t bytes, void *stream, void **memory, cinn_error *error);
void cinn_host_give_back(cinn_device *device, void *memory, void *stream);
void cinn_host_trim(cinn_device *device, size_t bytes);

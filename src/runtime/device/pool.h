// Scratch memory that all the functions of a device share. A call borrows it, and gives it back in its stream's order.
//
// The pool holds about what the largest recent calls needed at once, and nothing once its last user has left. It takes
// no lock. Thread-safe.
#pragma once

#include "runtime/device/device.h"

// With `restrained`, asking for more than the pool has ever lent gives CINN_WOULD_COMPILE.
cinn_status cinn_pool_borrow(cinn_device *device, size_t bytes, bool restrained, void *stream, void **memory,
                             cinn_error *error);
static inline void cinn_pool_give_back(cinn_device *device, void *memory, void *stream) {
  device->backend->give_back(device, memory, stream);
}
// Has the pool hold this much from now on.
cinn_status cinn_pool_reserve(cinn_device *device, size_t bytes, void *stream, cinn_error *error);
static inline void cinn_pool_join(cinn_device *device) { device->pool.users++; }
void cinn_pool_leave(cinn_device *device);

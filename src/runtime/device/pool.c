#include "runtime/device/pool.h"

#include <time.h>

// What the pool holds is cut down where a whole period's calls have needed less than this part of it.
enum { PERIOD_SECONDS = 2, SLACK = 4 };

static void raise_to(atomic_size_t *mark, size_t bytes) {
  size_t old = atomic_load_explicit(mark, memory_order_relaxed);
  while (old < bytes && !atomic_compare_exchange_weak(mark, &old, bytes)) {
  }
}

static void end_period(cinn_device *device) {
  cinn_pool *pool = &device->pool;
  size_t needed = atomic_exchange(&pool->recent, 0);
  if (needed < pool->reserved) needed = pool->reserved;
  if (needed < pool->held / SLACK) device->backend->trim(device, needed);
}

cinn_status cinn_pool_borrow(cinn_device *device, size_t bytes, bool restrained, void *stream, void **memory,
                             cinn_error *error) {
  cinn_pool *pool = &device->pool;
  if (restrained && bytes > pool->largest)
    return cinn_fail(error, CINN_WOULD_COMPILE, CINN_NOWHERE, "the call would allocate a workspace of %zu bytes",
                     bytes);
  raise_to(&pool->recent, bytes);
  long period = (long)(time(NULL) / PERIOD_SECONDS);
  if (!restrained && period != pool->period && atomic_exchange(&pool->period, period) != period) end_period(device);
  CINN_TRY(device->backend->borrow(device, bytes, stream, memory, error));
  raise_to(&pool->largest, bytes);
  return CINN_OK;
}

cinn_status cinn_pool_reserve(cinn_device *device, size_t bytes, void *stream, cinn_error *error) {
  void *memory = NULL;
  CINN_TRY(cinn_pool_borrow(device, bytes, false, stream, &memory, error));
  raise_to(&device->pool.reserved, bytes);
  cinn_pool_give_back(device, memory, stream);
  return CINN_OK;
}

void cinn_pool_leave(cinn_device *device) {
  if (--device->pool.users) return;
  device->pool.reserved = device->pool.largest = 0;
  device->backend->trim(device, 0);
}

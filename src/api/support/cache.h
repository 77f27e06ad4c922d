// The disk cache: compiled code by the hash of all that it was made from, one file for each.
//
// Files are private, checksummed, and appear whole or not at all, so any number of processes may share a folder.
// Whatever goes wrong with the disk is only a miss. One cinn_cache is for one thread at a time.
#pragma once

#include "base/file.h"

#include <limits.h>

typedef struct cinn_cache {
  char folder[PATH_MAX]; // empty where there is no cache
  uint64_t limit;        // in bytes
  uint64_t allowance;    // what may be written before the folder's size is looked at again
} cinn_cache;

typedef struct cinn_cache_key {
  uint64_t high, low;
} cinn_cache_key;

typedef enum cinn_cache_kind { CINN_CACHED_HOST, CINN_CACHED_KERNEL } cinn_cache_kind;

typedef struct cinn_cache_item {
  cinn_cache_kind kind;
  const char *name;
  cinn_bytes parts[2]; // a host program's object file; a kernel's cubin and its PTX
} cinn_cache_item;

// `folder` may be NULL, for the default. This touches no file, and fails only for a bad variable.
cinn_status cinn_cache_open(cinn_cache *cache, const char *folder);
// `settings` names whatever else shaped the code. The compiler's version is added.
cinn_cache_key cinn_cache_key_of(const char *settings, cinn_bytes content);
// Tells apart builds of one version, for code whose generator is not hashed with it.
uint64_t cinn_build_id(void);

// Each part is aligned, has a NUL after it, and lives as long as the context.
bool cinn_cache_read(cinn_context *context, const cinn_cache *cache, cinn_cache_key key, cinn_cache_item *item);
void cinn_cache_write(cinn_context *context, cinn_cache *cache, cinn_cache_key key, const cinn_cache_item *item);
// Makes the folder if need be.
bool cinn_cache_is_writable(const cinn_cache *cache);

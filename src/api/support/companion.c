// Finding the libraries that are installed with this one.
#include "api/support/api.h"

#include <dlfcn.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static bool find_beside(const char *file, const char *relative, const char *name, char *path, size_t size) {
  char resolved[PATH_MAX];
  const char *slash = realpath(file, resolved) ? strrchr(resolved, '/') : NULL;
  if (!slash) return false;
  int length = snprintf(path, size, "%.*s/%s%s", (int)(slash - resolved), resolved, relative, name);
  return (size_t)length < size && access(path, R_OK) == 0;
}

const char *cinn_find_companion(const char *name, char *path, size_t size) {
  Dl_info library;
  bool found = (dladdr(cinn_version(), &library) && strchr(library.dli_fname, '/') &&
                find_beside(library.dli_fname, "", name, path, size)) ||
               find_beside("/proc/self/exe", "", name, path, size) ||
               find_beside("/proc/self/exe", "../lib/", name, path, size);
  return found ? path : name;
}

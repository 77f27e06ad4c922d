#include "base/file.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

typedef struct open_file {
  int descriptor;
  void *mapping;
  size_t size;
} open_file;

static void close_file(void *resource) {
  open_file *file = resource;
  if (file->descriptor >= 0) close(file->descriptor);
  if (file->mapping) munmap(file->mapping, file->size);
}

static _Noreturn void cannot_read(cinn_context *context, const char *path) {
  cinn_raise(context, errno == ENOMEM ? CINN_OUT_OF_MEMORY : CINN_BAD_INPUT, CINN_NOWHERE, "%s: cannot read: %s", path,
             strerror(errno));
}

static cinn_bytes read_to_end(cinn_context *context, int descriptor, const char *path) {
  size_t size = 0, capacity = 4096;
  unsigned char *data = cinn_alloc(context, capacity, 1);
  for (ssize_t got; (got = read(descriptor, data + size, capacity - size)) != 0;) {
    if (got < 0 && errno != EINTR) cannot_read(context, path);
    size += got < 0 ? 0 : (size_t)got;
    if (size == capacity) data = memcpy(cinn_alloc(context, capacity *= 2, 1), data, size);
  }
  return (cinn_bytes){data, size};
}

cinn_bytes cinn_file_map(cinn_context *context, const char *path) {
  open_file *file = CINN_NEW(context, open_file);
  file->descriptor = -1;
  cinn_defer(context, close_file, file);
  struct stat status;
  if ((file->descriptor = open(path, O_RDONLY | O_CLOEXEC)) < 0 || fstat(file->descriptor, &status))
    cannot_read(context, path);
  cinn_bytes bytes;
  if (S_ISREG(status.st_mode) && status.st_size > 0) {
    void *mapping = mmap(NULL, (size_t)status.st_size, PROT_READ, MAP_PRIVATE, file->descriptor, 0);
    if (mapping == MAP_FAILED) cannot_read(context, path);
    bytes = (cinn_bytes){file->mapping = mapping, file->size = (size_t)status.st_size};
  } else {
    bytes = read_to_end(context, file->descriptor, path);
  }
  close(file->descriptor);
  file->descriptor = -1;
  return bytes;
}

static bool write_parts(const char *path, const cinn_bytes *parts, int count) {
  FILE *file = fopen(path, "wbe");
  bool written = file != NULL;
  for (int i = 0; written && i < count; i++)
    written = !parts[i].size || fwrite(parts[i].data, 1, parts[i].size, file) == parts[i].size;
  return file && fclose(file) == 0 && written;
}

void cinn_file_write(cinn_context *context, const char *path, const cinn_bytes *parts, int count) {
  char resolved[PATH_MAX];
  struct stat old;
  bool exists = lstat(path, &old) == 0;
  bool is_regular = exists && realpath(path, resolved) && stat(resolved, &old) == 0 && S_ISREG(old.st_mode);
  // Such a name as /dev/stdout stands for an open file, which a new one would not replace.
  bool in_place = exists && (!is_regular || !strncmp(path, "/dev/std", 8) || strstr(path, "/fd/"));
  const char *target = is_regular ? resolved : path;
  const char *partial = in_place ? path : cinn_format(context, "%s.%ld.partial", target, (long)gettid());
  bool written = write_parts(partial, parts, count);
  if (written && exists && !in_place) chmod(partial, old.st_mode & ALLPERMS);
  if (written && (in_place || rename(partial, target) == 0)) return;
  int cause = errno;
  if (!in_place) unlink(partial);
  cinn_raise(context, CINN_BAD_INPUT, CINN_NOWHERE, "%s: cannot write: %s", path, strerror(cause));
}

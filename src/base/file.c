#include "base/file.h"

#include <errno.h>
#include <fcntl.h>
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

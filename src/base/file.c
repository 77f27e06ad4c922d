#include "base/file.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/sendfile.h>
#include <sys/stat.h>
#include <sys/statvfs.h>
#include <unistd.h>

enum { SMALLEST_SNAPSHOT = 8 << 20, PIPE_BYTES = 4096 };

typedef struct open_file {
  const char *path;
  cinn_file_version version;
  int source, copy; // descriptors, or -1
  void *mapping;    // of the copy
  size_t size;
} open_file;

static void close_descriptor(int *descriptor) {
  if (*descriptor >= 0) close(*descriptor);
  *descriptor = -1;
}

static void close_file(void *resource) {
  open_file *file = resource;
  close_descriptor(&file->source);
  close_descriptor(&file->copy);
  if (file->mapping) munmap(file->mapping, file->size);
}

static _Noreturn void cannot_read(cinn_context *context, const char *path) {
  cinn_raise(context, errno == ENOMEM ? CINN_OUT_OF_MEMORY : CINN_BAD_INPUT, CINN_NOWHERE, "%s: cannot read: %s", path,
             strerror(errno));
}

static cinn_file_version version_from(const char *path, const struct stat *status) {
  if (!S_ISREG(status->st_mode)) return (cinn_file_version){.path = path};
  return (cinn_file_version){path, status->st_ino, (uint64_t)status->st_size, (uint64_t)status->st_mtim.tv_sec,
                             (uint64_t)status->st_mtim.tv_nsec};
}

static void require_same(cinn_context *context, cinn_file_version a, cinn_file_version b) {
  if (a.inode != b.inode || a.size != b.size || a.seconds != b.seconds || a.nanoseconds != b.nanoseconds)
    cinn_raise(context, CINN_BAD_INPUT, CINN_NOWHERE, "%s: the file changed while it was being loaded", a.path);
}

cinn_file_version cinn_file_version_of(const char *path) {
  struct stat status;
  return stat(path, &status) ? (cinn_file_version){.path = path} : version_from(path, &status);
}

void cinn_file_require_version(cinn_context *context, cinn_file_version version) {
  require_same(context, version, cinn_file_version_of(version.path));
}

static open_file *start_reading(cinn_context *context, const char *path) {
  open_file *file = CINN_NEW(context, open_file);
  *file = (open_file){.path = path, .source = -1, .copy = -1};
  cinn_defer(context, close_file, file);
  struct stat status;
  if ((file->source = open(path, O_RDONLY | O_CLOEXEC)) < 0 || fstat(file->source, &status)) cannot_read(context, path);
  file->version = version_from(path, &status);
  file->size = file->version.size;
  return file;
}

static void finish_reading(cinn_context *context, open_file *file) {
  struct stat status;
  if (fstat(file->source, &status)) cannot_read(context, file->path);
  require_same(context, file->version, version_from(file->path, &status));
  close_descriptor(&file->source);
}

static cinn_bytes read_to_end(cinn_context *context, open_file *file) {
  size_t size = 0, capacity = file->size ? file->size + 1 : PIPE_BYTES; // one more, to meet the end
  unsigned char *data = cinn_alloc(context, capacity, 1);
  for (ssize_t got; (got = read(file->source, data + size, capacity - size)) != 0;) {
    if (got < 0 && errno != EINTR) cannot_read(context, file->path);
    size += got < 0 ? 0 : (size_t)got;
    if (size == capacity) data = memcpy(cinn_alloc(context, capacity *= 2, 1), data, size);
  }
  finish_reading(context, file);
  return (cinn_bytes){data, size};
}

// Leaves the source's position at its start.
static bool fill_copy(const open_file *file) {
  struct rlimit limit;
  if (getrlimit(RLIMIT_FSIZE, &limit) || file->size > limit.rlim_cur) { // writing past it would end the process
    errno = EFBIG;
    return false;
  }
  for (off_t done = 0; (size_t)done < file->size;) {
    size_t rest = file->size - (size_t)done;
    // The first call shares blocks where the file system can, but does not cross from one to another.
    ssize_t sent = copy_file_range(file->source, &done, file->copy, NULL, rest, 0);
    if (sent <= 0) sent = sendfile(file->copy, file->source, &done, rest);
    if (sent == 0) errno = ENODATA;
    if (sent <= 0 && errno != EINTR) return false;
  }
  return true;
}

static cinn_bytes map_copy(cinn_context *context, open_file *file) {
  finish_reading(context, file);
  if (!file->size) return (cinn_bytes){(const unsigned char *)"", 0};
  void *mapping = mmap(NULL, file->size, PROT_READ, MAP_PRIVATE, file->copy, 0);
  if (mapping == MAP_FAILED) cannot_read(context, file->path);
  return (cinn_bytes){file->mapping = mapping, file->size};
}

// Takes at most half of the free space, since other programs need the disk too.
static bool copy_to_disk(open_file *file) {
  const char *folder = secure_getenv("TMPDIR");
  file->copy = open(folder && *folder ? folder : "/var/tmp", O_TMPFILE | O_EXCL | O_RDWR | O_CLOEXEC, 0600);
  struct statvfs disk;
  if (file->copy >= 0 && !fstatvfs(file->copy, &disk) && disk.f_bavail * disk.f_frsize / 2 >= file->size &&
      fill_copy(file))
    return true;
  close_descriptor(&file->copy);
  return false;
}

cinn_bytes cinn_file_read(cinn_context *context, const char *path) {
  return read_to_end(context, start_reading(context, path));
}

cinn_bytes cinn_file_snapshot(cinn_context *context, const char *path) {
  open_file *file = start_reading(context, path);
  if (file->size < SMALLEST_SNAPSHOT || !copy_to_disk(file)) return read_to_end(context, file);
  cinn_bytes bytes = map_copy(context, file);
  close_descriptor(&file->copy);
  return bytes;
}

cinn_bytes cinn_file_clone(cinn_context *context, const char *path, int *descriptor) {
  open_file *file = start_reading(context, path);
  *descriptor = file->copy = memfd_create("cinn", MFD_CLOEXEC);
  if (file->copy < 0 || !fill_copy(file)) cannot_read(context, path);
  return map_copy(context, file);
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

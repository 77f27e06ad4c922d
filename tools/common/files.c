#include "common/files.h"

#include <errno.h>
#include <ftw.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

bool folder_make(const char *path, failure *error) {
  char *prefix = text_format("%s/", path);
  bool ok = true;
  for (char *slash = strchr(prefix + 1, '/'); ok && slash; slash = strchr(slash + 1, '/')) {
    *slash = 0;
    if (mkdir(prefix, 0777) != 0 && errno != EEXIST)
      ok = FAIL(error, "cannot make the folder %s: %s", prefix, strerror(errno));
    *slash = '/';
  }
  free(prefix);
  return ok;
}

static int remove_entry(const char *path, const struct stat *status, int kind, struct FTW *position) {
  (void)status, (void)kind, (void)position;
  return remove(path);
}

void folder_remove(const char *path) { nftw(path, remove_entry, 16, FTW_DEPTH | FTW_PHYS); }

char *file_temporary_name(const char *path) { return text_format("%s.%ld.partial", path, (long)getpid()); }

static bool write_in_place(const char *path, const void *data, size_t size) {
  FILE *stream = fopen(path, "wb");
  if (!stream) return false;
  bool ok = fwrite(data, 1, size, stream) == size;
  return fclose(stream) == 0 && ok;
}

bool file_write(const char *path, const void *data, size_t size, failure *error) {
  struct stat status;
  // Such a name as /dev/stdout stands for an open file, which a new one would not replace.
  bool special = lstat(path, &status) == 0 && (stat(path, &status) != 0 || !S_ISREG(status.st_mode) ||
                                               !strncmp(path, "/dev/std", 8) || strstr(path, "/fd/"));
  char *resolved = realpath(path, NULL), *temporary = file_temporary_name(resolved ? resolved : path);
  bool ok = special ? write_in_place(path, data, size)
                    : write_in_place(temporary, data, size) && rename(temporary, resolved ? resolved : path) == 0;
  if (!ok) {
    failure_set(error, "cannot write %s: %s", path, strerror(errno));
    unlink(temporary);
  }
  free(resolved), free(temporary);
  return ok;
}

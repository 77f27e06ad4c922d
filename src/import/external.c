#include "import/external.h"

#include "base/arithmetic.h"
#include "base/contents.h"

#include <errno.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

static const char *folder_of(cinn_context *context, const char *path) {
  const char *slash = strrchr(path, '/');
  return slash ? cinn_format(context, "%.*s", (int)(slash - path) + 1, path) : "./";
}

static bool climbs_out(const char *location) {
  if (*location == '/') return true;
  for (int depth = 0; *location; location += strspn(location, "/")) {
    size_t length = strcspn(location, "/");
    bool dots = length <= 2 && strspn(location, ".") == length;
    depth += dots ? 1 - (int)length : 1;
    if (depth < 0) return true;
    location += length;
  }
  return false;
}

static bool starts_with(const char *text, const char *start) { return !strncmp(text, start, strlen(start)); }

static bool lies_in(const char *real_path, const char *folder) {
  char real_folder[PATH_MAX];
  if (!realpath(folder, real_folder)) return false;
  size_t length = strlen(real_folder);
  return !strncmp(real_path, real_folder, length) && (length == 1 || real_path[length] == '/');
}

// A file in HUB/KIND--NAME/snapshots links into HUB/KIND--NAME/blobs, and from there perhaps into HUB/blobs, which
// repositories share. Those two are matched as they are spelled: a `blobs` that is itself a link could lead anywhere.
static bool is_hub_blob(cinn_context *context, const char *real_path, const char *folder) {
  char real_folder[PATH_MAX];
  if (!realpath(folder, real_folder)) return false;
  for (const char *end = real_folder; (end = strstr(end, "/snapshots/")); end++) {
    const char *repository = cinn_format(context, "%.*s", (int)(end - real_folder), real_folder);
    const char *hub = folder_of(context, repository), *name = strrchr(repository, '/');
    if (name && strstr(name, "--") &&
        (starts_with(real_path, cinn_format(context, "%s/blobs/", repository)) ||
         starts_with(real_path, cinn_format(context, "%sblobs/", hub))))
      return true;
  }
  return false;
}

static bool belongs_to(cinn_context *context, const char *real_path, const char *model) {
  const char *folder = folder_of(context, model);
  char real_model[PATH_MAX];
  return lies_in(real_path, folder) || is_hub_blob(context, real_path, folder) ||
         (realpath(model, real_model) && lies_in(real_path, folder_of(context, real_model)));
}

static cinn_bytes *read_beside(cinn_context *context, cinn_location at, cinn_external_files *files,
                               const char *location) {
  if (climbs_out(location))
    cinn_raise(context, CINN_BAD_INPUT, at, "the external data '%s' is outside the model's folder", location);
  const char *path = cinn_format(context, "%s%s", folder_of(context, at.source->name), location);
  char real_path[PATH_MAX];
  struct stat status;
  if (!realpath(path, real_path) || stat(real_path, &status))
    cinn_raise(context, CINN_BAD_INPUT, at, "cannot read the external data '%s': %s", path, strerror(errno));
  if (!belongs_to(context, real_path, at.source->name))
    cinn_raise(context, CINN_BAD_INPUT, at, "the external data '%s' links to a file outside the model's folder",
               location);
  if (!S_ISREG(status.st_mode))
    cinn_raise(context, CINN_BAD_INPUT, at, "the external data '%s' is not a regular file", path);
  cinn_bytes *bytes = cinn_map_get(&files->by_real_path, real_path, strlen(real_path));
  if (bytes) return bytes;
  const char *kept_path = cinn_format(context, "%s", real_path);
  CINN_PUSH(context, files->versions, cinn_file_version_of(kept_path));
  bytes = CINN_NEW(context, cinn_bytes);
  *bytes = cinn_file_snapshot(context, kept_path);
  cinn_refuse_lfs_pointer(context, path, *bytes);
  cinn_map_put(context, &files->by_real_path, kept_path, strlen(kept_path), bytes);
  return bytes;
}

static size_t parse_count(cinn_context *context, cinn_location at, const char *text) {
  int64_t count = 0;
  const char *digit = text;
  do {
    if (*digit < '0' || *digit > '9' || !cinn_checked_mul(count, 10, &count) ||
        !cinn_checked_add(count, *digit - '0', &count))
      cinn_raise(context, CINN_BAD_INPUT, at, "'%s' is no offset or length of external data", text);
  } while (*++digit);
  return (size_t)count;
}

cinn_bytes cinn_external_read(cinn_context *context, cinn_location at, cinn_external_files *files,
                              const cinn_external *external, size_t size) {
  const char *location = external->location;
  if (!location || !*location) cinn_raise(context, CINN_BAD_INPUT, at, "the external data has no location");
  cinn_bytes *file = cinn_map_get(&files->by_location, location, strlen(location));
  if (!file) {
    file = read_beside(context, at, files, location);
    cinn_map_put(context, &files->by_location, location, strlen(location), file);
    CINN_PUSH(context, files->contents, *file);
  }
  size_t offset = external->offset ? parse_count(context, at, external->offset) : 0;
  size_t length = external->length ? parse_count(context, at, external->length) : size;
  if (offset > file->size || length > file->size - offset)
    cinn_raise(context, CINN_BAD_INPUT, at, "the external data '%s' is cut off: it has %zu bytes, and %zu are needed",
               location, file->size, offset + length);
  return (cinn_bytes){file->data + offset, length};
}

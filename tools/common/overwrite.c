#include "common/overwrite.h"

#include "common/input_files.h"

#include <fcntl.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

typedef struct output {
  const char *path;
  struct stat status;
} output;

typedef LIST(output) output_list;

static bool spare(const output_list *existing, const char *path, const char *role, failure *error) {
  struct stat status;
  if (!path || stat(path, &status) != 0) return true;
  for (int i = 0; i < existing->count; i++) {
    const output *each = &existing->items[i];
    if (each->status.st_dev == status.st_dev && each->status.st_ino == status.st_ino)
      return FAIL(error, "will not write %s: it is %s %s", each->path, role, path);
  }
  return true;
}

// ONNX names a file of external data in an entry whose key is "location". Searching for those, rather than asking the
// module, also guards the weights of a model that cinn cannot load, and those of a tensor file.
static bool spare_locations(const output_list *existing, const char *path, const unsigned char *at,
                            const unsigned char *end, failure *error) {
  static const char key[] = "\x0a\x08location\x12";
  const char *slash = strrchr(path, '/');
  bool ok = true;
  while (ok && (at = memmem(at, (size_t)(end - at), key, sizeof key - 1)) && end - (at += sizeof key - 1) >= 2) {
    int length = *at++;
    if (length >= 0x80) length += (*at++ - 1) * 0x80; // a varint, and no path needs a third byte
    if (length > end - at) continue;
    char *data = text_format("%.*s%.*s", slash ? (int)(slash + 1 - path) : 0, path, length, (const char *)at);
    ok = spare(existing, data, "the external data", error);
    free(data);
  }
  return ok;
}

static bool spare_with_data(const output_list *existing, const char *path, const char *role, failure *error) {
  struct stat status;
  if (!spare(existing, path, role, error)) return false;
  if (!path || stat(path, &status) != 0 || !S_ISREG(status.st_mode)) return true;
  int file = open(path, O_RDONLY | O_CLOEXEC);
  if (file < 0) return true;
  unsigned char *bytes = mmap(NULL, (size_t)status.st_size, PROT_READ, MAP_PRIVATE, file, 0);
  close(file);
  if (bytes == MAP_FAILED) return true;
  bool ok = spare_locations(existing, path, bytes, bytes + status.st_size, error);
  munmap(bytes, (size_t)status.st_size);
  return ok;
}

static bool spare_inputs(const output_list *existing, const cinn_module *module, const char *folder, failure *error) {
  int count = cinn_module_input_count(module);
  bool ok = true;
  for (int i = 0; ok; i++) {
    const cinn_input_info *input =
        i < count ? cinn_module_input(module, i) : cinn_module_optional_input(module, i - count);
    if (!input) break;
    char *path = NULL;
    failure its_calls;
    input_file_find(module, folder, input->name, i, &path, &its_calls);
    ok = spare_with_data(existing, path, "the input", error);
    free(path);
  }
  return ok;
}

// The same for every spelling of one file, which need not exist yet. For free().
static char *destination(const char *path) {
  char real[PATH_MAX];
  if (realpath(path, real)) return text_format("%s", real);
  const char *slash = strrchr(path, '/'), *name = slash ? slash + 1 : path;
  char *folder = text_format("%.*s.", (int)(name - path), path);
  char *whole = text_format("%s/%s", realpath(folder, real) ? real : folder, name);
  free(folder);
  return whole;
}

bool overwrite_check_apart(const char *first, const char *second, failure *error) {
  struct stat status;
  if (!first || !second || (stat(first, &status) == 0 && !S_ISREG(status.st_mode))) return true;
  char *one = destination(first), *other = destination(second);
  bool ok = strcmp(one, other) != 0 || FAIL(error, "will not write both %s and %s: they are one file", first, second);
  free(one), free(other);
  return ok;
}

bool overwrite_check(const flags *given, const cinn_module *module, const char *const *outputs, int count,
                     failure *error) {
  output_list existing = {0};
  for (int i = 0; i < count; i++) {
    output each = {.path = outputs[i]};
    if (each.path && stat(each.path, &each.status) == 0 && S_ISREG(each.status.st_mode)) LIST_PUSH(existing, each);
  }
  if (!existing.count) return true;
  bool ok = spare(&existing, given->tune ? NULL : given->tuning, "the tuning record", error) &&
            spare(&existing, given->compare, "the record", error) && spare(&existing, given->from, "the record", error);
  for (int i = 0; ok && i < given->operands.count; i++)
    ok = spare_with_data(&existing, given->operands.items[i], "the source", error);
  for (int i = 0; ok && i < given->input_folders.count; i++)
    ok = spare_inputs(&existing, module, given->input_folders.items[i], error);
  free(existing.items);
  return ok;
}

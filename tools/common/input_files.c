#include "common/input_files.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

static const char *const suffixes[] = {"npy", "pb"};

static bool has_file(const char *folder, const char *stem) {
  bool found = false;
  for (int i = 0; i < COUNT_OF(suffixes); i++) {
    char *path = text_format("%s/%s.%s", folder, stem, suffixes[i]);
    found |= access(path, F_OK) == 0;
    free(path);
  }
  return found;
}

static bool is_name(const cinn_module *module, const char *stem) {
  const cinn_input_info *input;
  for (int i = 0; (input = cinn_module_input(module, i)); i++)
    if (!strcmp(input->name, stem)) return true;
  for (int i = 0; (input = cinn_module_optional_input(module, i)); i++)
    if (!strcmp(input->name, stem)) return true;
  return false;
}

// Keras calls a model's first input input_1, so such a stem may be a name or a place. input_0 tells which.
static bool means_place(const cinn_module *module, const char *folder, const char *stem) {
  char *end = NULL;
  if (strncmp(stem, "input_", strlen("input_")) != 0) return false;
  long place = strtol(stem + strlen("input_"), &end, 10);
  if (*end || place <= 0 || place >= cinn_module_input_count(module)) return false;
  return has_file(folder, "input_0") && !is_name(module, "input_0");
}

static bool take_file(const char *folder, const char *stem, const char *name, char **path, failure *error) {
  for (int i = 0; i < COUNT_OF(suffixes); i++) {
    char *other = text_format("%s/%s.%s", folder, stem, suffixes[i]);
    bool exists = access(other, F_OK) == 0, ok = true;
    if (exists && *path) ok = FAIL(error, "both %s and %s give the input %s; remove one", *path, other, name);
    if (exists && ok)
      *path = other;
    else
      free(other);
    if (!ok) return false;
  }
  return true;
}

bool input_file_find(const cinn_module *module, const char *folder, const char *name, int place, char **path,
                     failure *error) {
  *path = NULL;
  // A name from a model may lead into a subfolder, but never out of the folder.
  bool by_name =
      strncmp(name, "../", strlen("../")) != 0 && !strstr(name, "/../") && !means_place(module, folder, name);
  bool ok = !by_name || take_file(folder, name, name, path, error);
  char *stem = text_format("input_%d", place);
  if (ok && place < cinn_module_input_count(module) && has_file(folder, stem) &&
      (!is_name(module, stem) || means_place(module, folder, stem)))
    ok = take_file(folder, stem, name, path, error);
  free(stem);
  return ok;
}

bool input_folder_check(const cinn_module *module, const char *folder, failure *error) {
  struct stat status;
  if (stat(folder, &status) != 0) return FAIL(error, "%s: %s", folder, strerror(errno));
  if (!S_ISDIR(status.st_mode)) return FAIL(error, "%s: --inputs needs a folder", folder);
  bool ok = true;
  const cinn_input_info *optional;
  for (int i = 0; ok && (optional = cinn_module_optional_input(module, i)); i++) {
    char *stem = text_format("input_%d", cinn_module_input_count(module) + i);
    if (has_file(folder, stem) && !is_name(module, stem))
      ok = FAIL(error, "%s/%s is past the last input; one that has an initializer is given by name, as in %s.npy",
                folder, stem, optional->name);
    free(stem);
  }
  return ok;
}

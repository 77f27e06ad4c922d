// Opening a built library as a module.
#include "api/module/module.h"
#include "api/support/api.h"
#include "ir/text.h"
#include "runtime/built/unpack.h"
#include "runtime/descriptor.h"

#include <dlfcn.h>
#include <elf.h>
#include <link.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define XXH_INLINE_ALL
#include <xxhash.h>

// The loader would run any library's constructors, and would crash on one that is cut short.
static bool looks_built(cinn_bytes file) {
  Elf64_Ehdr header;
  if (file.size < sizeof header || memcmp(file.data, ELFMAG, SELFMAG) != 0) return false;
  memcpy(&header, file.data, sizeof header);
  return header.e_shoff <= file.size && (size_t)header.e_shnum * header.e_shentsize <= file.size - header.e_shoff &&
         memmem(file.data, file.size, CINN_DESCRIPTOR_SYMBOL, strlen(CINN_DESCRIPTOR_SYMBOL) - 1); // of any version
}

static void close_library(void *library) { dlclose(library); }

typedef struct library_copy {
  const char *path;
  XXH128_canonical_t hash;
  char name[sizeof "/proc/self/fd/2147483647" + sizeof(XXH128_canonical_t) * 8 * 2]; // for dlopen
  void *handle;
} library_copy;

static int complete_name(struct dl_phdr_info *loaded, size_t size, void *argument) {
  (void)size;
  library_copy *copy = argument;
  if (strncmp(loaded->dlpi_name, copy->name, strlen(copy->name)) != 0) return 0;
  snprintf(copy->name, sizeof copy->name, "%s", loaded->dlpi_name);
  return 1;
}

// The loader maps its file, and takes a name that it has seen for the library that had it then. So it gets a copy,
// under a name that spells the hash's bits as "./" and "//". Built libraries stay loaded, and equal ones are shared.
static void open_copy(cinn_context *context, void *argument) {
  library_copy *copy = argument;
  int descriptor;
  cinn_bytes bytes = cinn_file_clone(context, copy->path, &descriptor);
  if (!looks_built(bytes)) return;
  XXH128_canonicalFromHash(&copy->hash, XXH3_128bits(bytes.data, bytes.size));
  char *end = stpcpy(copy->name, "/proc/self/fd/");
  for (size_t bit = 0; bit < sizeof copy->hash * 8; bit++)
    end = stpcpy(end, copy->hash.digest[bit / 8] >> bit % 8 & 1 ? "./" : "//");
  if (dl_iterate_phdr(complete_name, copy)) copy->handle = dlopen(copy->name, RTLD_NOW | RTLD_LOCAL | RTLD_NOLOAD);
  if (copy->handle) return;
  snprintf(end, sizeof copy->name - (size_t)(end - copy->name), "%d", descriptor);
  copy->handle = dlopen(copy->name, RTLD_NOW | RTLD_LOCAL);
  if (copy->handle) return;
  const char *cause = dlerror(), *named = strstr(cause, copy->name);
  cinn_raise(context, CINN_BAD_INPUT, CINN_NOWHERE, "cannot load %s%s%s", copy->path, named ? "" : ": ",
             named ? named + strlen(copy->name) : cause);
}

static const cinn_descriptor *open_library(cinn_context *context, cinn_module *module, const char *path) {
  library_copy *copy = CINN_NEW(context, library_copy);
  copy->path = path;
  cinn_context reading = {0};
  cinn_status status = cinn_protect(&reading, open_copy, copy);
  cinn_context_release(&reading);
  if (status != CINN_OK) cinn_raise(context, status, CINN_NOWHERE, "%s", reading.error.message);
  module->bytes = (cinn_bytes){copy->hash.digest, sizeof copy->hash};
  const cinn_descriptor *const *descriptor = NULL;
  if (copy->handle) {
    cinn_defer(context, close_library, copy->handle);
    descriptor = (const cinn_descriptor *const *)dlsym(copy->handle, CINN_DESCRIPTOR_SYMBOL);
    if (!descriptor) descriptor = (const cinn_descriptor *const *)dlsym(copy->handle, CINN_DESCRIPTOR_1_SYMBOL);
  }
  if (!descriptor)
    cinn_raise(context, CINN_BAD_INPUT, CINN_NOWHERE,
               "%s is not a whole library from 'cinnc build', or is from a later release", path);
  return *descriptor;
}

static bool is_chosen(const cinn_built_function *function, const cinn_load_options *options) {
  if (options->entry && strcmp(options->entry, function->entry) != 0 && strcmp(options->entry, function->name) != 0)
    return false;
  for (const cinn_type_choice *choice = options->types; choice && choice < options->types + options->type_count;
       choice++) {
    bool found = false;
    for (int i = 0; choice->name && i < function->type_count; i++)
      found |=
          !strcmp(function->types[i].name, choice->name) && cinn_dtype_equal(function->types[i].dtype, choice->dtype);
    if (!found) return false;
  }
  return true;
}

static int choose_function(cinn_context *context, const cinn_descriptor *library, const char *path,
                           const cinn_load_options *options) {
  int chosen = 0, matches = 0;
  cinn_text names = {0};
  for (int i = 0; i < library->function_count; i++) {
    cinn_append(context, &names, i ? ", %s" : "%s", library->functions[i].name);
    if (!is_chosen(&library->functions[i], options)) continue;
    chosen = i;
    matches++;
  }
  if (matches != 1)
    cinn_raise(context, CINN_BAD_INPUT, CINN_NOWHERE, "%s: choose one of its functions, by name and types: %s", path,
               cinn_text_chars(&names));
  return chosen;
}

void cinn_built_module_load(cinn_context *context, cinn_module *module, const char *path,
                            const cinn_load_options *options) {
  module->library = open_library(context, module, path);
  module->built_index = choose_function(context, module->library, path, options);
  const cinn_built_function *built = &module->library->functions[module->built_index];
  char *outline = (char *)cinn_unpack(built->outline, built->outline_size);
  if (!outline) cinn_raise(context, CINN_OUT_OF_MEMORY, CINN_NOWHERE, "out of memory");
  cinn_defer(context, free, outline);
  cinn_program *program =
      cinn_copy(context, cinn_parse(context, path, outline, built->outline_size, NULL), 1, sizeof *program);
  CINN_ENSURE(context, program->parameter_count == built->input_count);
  cinn_declaration *parameters = cinn_copy(context, program->parameters, built->input_count, sizeof *parameters);
  for (int i = 0; i < built->input_count; i++) {
    parameters[i].name = built->ports[i].name;
    parameters[i].at = (cinn_location){.source = program->source};
  }
  program->name = built->entry;
  program->parameters = parameters;
  module->program = program;
}

void cinn_built_module_name_symbols(cinn_module *module) {
  const cinn_built_function *built = &module->library->functions[module->built_index];
  CINN_EACH (symbol, module->outline->symbols)
    for (const cinn_built_symbol *known = built->symbols; known && known < built->symbols + built->symbol_count;
         known++) {
      if (strcmp(known->identifier, symbol->label) != 0) continue;
      symbol->named = known->label != NULL;
      if (known->label) symbol->label = known->label;
      break;
    }
}

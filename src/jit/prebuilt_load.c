// Opening a built library as a module.
#include "ir/text.h"
#include "jit/prebuilt.h"
#include "runtime/unpack.h"

#include <dlfcn.h>
#include <elf.h>
#include <stdlib.h>
#include <string.h>

// The loader would run any library's constructors, and would crash on one that is cut short.
static bool looks_built(cinn_bytes file) {
  Elf64_Ehdr header;
  if (file.size < sizeof header || memcmp(file.data, ELFMAG, SELFMAG) != 0) return false;
  memcpy(&header, file.data, sizeof header);
  return header.e_shoff <= file.size && (size_t)header.e_shnum * header.e_shentsize <= file.size - header.e_shoff &&
         memmem(file.data, file.size, CINN_DESCRIPTOR_SYMBOL, sizeof CINN_DESCRIPTOR_SYMBOL);
}

static void close_library(void *library) { dlclose(library); }

static const cinn_descriptor *open_library(cinn_context *context, const char *path) {
  const cinn_descriptor *const *descriptor = NULL;
  if (looks_built(cinn_file_map(context, path))) {
    void *library = dlopen(strchr(path, '/') ? path : cinn_format(context, "./%s", path), RTLD_NOW | RTLD_LOCAL);
    if (!library) cinn_raise(context, CINN_BAD_INPUT, CINN_NOWHERE, "cannot load %s", dlerror());
    cinn_defer(context, close_library, library);
    descriptor = (const cinn_descriptor *const *)dlsym(library, CINN_DESCRIPTOR_SYMBOL);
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

void cinn_prebuilt_load(cinn_context *context, cinn_module *module, const char *path,
                        const cinn_load_options *options) {
  module->descriptor = open_library(context, path);
  module->built_index = choose_function(context, module->descriptor, path, options);
  const cinn_built_function *built = &module->descriptor->functions[module->built_index];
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

void cinn_prebuilt_name_symbols(cinn_module *module) {
  const cinn_built_function *built = &module->descriptor->functions[module->built_index];
  CINN_EACH (symbol, module->outline->symbols)
    for (const cinn_built_symbol *known = built->symbols; known && known < built->symbols + built->symbol_count;
         known++) {
      if (strcmp(known->identifier, symbol->label) != 0) continue;
      symbol->named = known->label != NULL;
      if (known->label) symbol->label = known->label;
      break;
    }
}

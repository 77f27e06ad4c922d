// A program's files: its own, those that it imports, and the built-in kernels that it calls.
#include "base/contents.h"
#include "ir/text.h"
#include "ir/text/elaborate.h"

#include <limits.h>
#include <stdlib.h>
#include <string.h>

enum { MOST_FILES = 1000 };

static cinn_file_syntax *parse_text(cinn_context *context, const char *name, const void *text, size_t size) {
  return cinn_parse_file(context, cinn_text_source(context, name, (cinn_bytes){text, size}));
}

static const cinn_function_syntax *function_called(const cinn_file_syntax *file, const char *name) {
  return cinn_map_get(&file->functions, name, strlen(name));
}

// Whether a file is met for the first time, by whatever path.
static bool is_new(cinn_context *context, cinn_map *met, const char *path) {
  char real[PATH_MAX];
  const char *key = realpath(path, real) ? real : path;
  if (cinn_map_get(met, key, strlen(key))) return false;
  cinn_map_put(context, met, key, strlen(key), met);
  return true;
}

static const char *path_of(cinn_context *context, const cinn_token *import) {
  const char *importer = import->at.source->name, *slash = strrchr(importer, '/'), *suffix = strrchr(import->text, '.');
  if (!suffix || strcmp(suffix, ".cinn") != 0)
    cinn_raise(context, CINN_BAD_INPUT, import->at, "an imported file's name must end in .cinn");
  return cinn_format(context, "%.*s%s", slash && *import->text != '/' ? (int)(slash + 1 - importer) : 0, importer,
                     import->text);
}

typedef struct reading {
  const char *path;
  cinn_bytes bytes;
} reading;

static void read_file(cinn_context *context, void *argument) {
  reading *self = argument;
  self->bytes = cinn_file_read(context, self->path);
}

static void take_functions(cinn_context *context, cinn_file_syntax *file, const cinn_file_syntax *imported) {
  if (imported->mesh) cinn_raise(context, CINN_BAD_INPUT, imported->mesh->at, "an imported file cannot have a mesh");
  CINN_EACH (function, imported->defined) {
    const cinn_token *name = &(*function)->name;
    const cinn_function_syntax *other = function_called(file, name->text);
    if (cinn_token_is(name, "main")) continue;
    if (other)
      cinn_raise(context, CINN_BAD_INPUT, name->at, "%.80s is also defined at %s:%d", name->text,
                 other->name.at.source->name, other->name.at.line);
    cinn_add_function(context, file, *function);
  }
  CINN_EACH (import, imported->imports) CINN_PUSH(context, file->imports, *import);
}

// All the files share one set of names, so none may change what a builtin means to another.
static void read_imports(cinn_context *context, cinn_file_syntax *file, const char *own_path) {
  cinn_map met = {0};
  is_new(context, &met, own_path);
  for (int i = 0, files = 0; i < file->imports.count; i++) {
    cinn_token import = file->imports.items[i];
    reading job = {.path = path_of(context, &import)};
    if (!is_new(context, &met, job.path)) continue;
    if (++files > MOST_FILES)
      cinn_raise(context, CINN_UNSUPPORTED, import.at, "more than %d files are imported", MOST_FILES);
    cinn_status status = cinn_protect(context, read_file, &job);
    if (status != CINN_OK) cinn_raise(context, status, import.at, "%s", context->error.message);
    take_functions(context, file, parse_text(context, job.path, job.bytes.data, job.bytes.size));
  }
  cinn_text whole = {0};
  CINN_EACH (function, file->defined) {
    const cinn_token *name = &(*function)->name;
    if (cinn_is_builtin(name->text))
      cinn_raise(context, CINN_BAD_INPUT, name->at, "a program of several files cannot hide the builtin %s",
                 name->text);
    cinn_append(context, &whole, "%.*s\n", (int)(*function)->length, (*function)->text);
  }
  file->text = file->mesh ? NULL : cinn_text_chars(&whole);
}

// Each keeps the names of its own file.
static void add_kernels(cinn_context *context, cinn_file_syntax *file) {
  for (const cinn_kernel_source *kernel = cinn_kernel_sources; kernel->name; kernel++) {
    bool is_called = false;
    for (int i = 0; !is_called && i < file->defined.count; i++)
      is_called = cinn_map_get(&file->defined.items[i]->callees, kernel->name, strlen(kernel->name));
    if (!is_called || function_called(file, kernel->name) || cinn_is_builtin(kernel->name)) continue;
    cinn_file_syntax *home = parse_text(context, kernel->name, kernel->text, strlen(kernel->text));
    cinn_function_syntax *entry = home->defined.items[home->defined.count - 1];
    entry->home = home;
    cinn_map_put(context, &file->functions, kernel->name, strlen(kernel->name), entry);
  }
}

static cinn_declaration declaration(const cinn_type_syntax *parameter) {
  const char *element = parameter->element.text;
  cinn_declaration result = {.name = parameter->name.text,
                             .kind = parameter->is_tensor ? CINN_PARAMETER_TENSOR : CINN_PARAMETER_SCALAR,
                             .type = CINN_TYPE_I64,
                             .rank = parameter->has_leading_axes ? CINN_ANY_RANK : parameter->dims.count,
                             .inout = parameter->inout,
                             .default_value = parameter->default_text,
                             .at = parameter->name.at};
  if (!strcmp(element, "dim")) {
    result.kind = CINN_PARAMETER_DIM;
  } else if (!cinn_type_from_name(element, strlen(element), &result.type)) {
    result.type = CINN_ANY_TYPE;
    result.type_name = element;
  }
  return result;
}

bool cinn_has_type_parameter(const cinn_program *program, const char *name) {
  return cinn_is_generic(((const cinn_file_syntax *)program->body)->entry, name);
}

const char *cinn_whole_text(const cinn_program *program) { return ((const cinn_file_syntax *)program->body)->text; }

const cinn_program *cinn_parse(cinn_context *context, const char *file_name, const char *text, size_t size,
                               const char *entry) {
  cinn_file_syntax *file = parse_text(context, file_name, text, size);
  const cinn_function_syntax *last = file->defined.items[file->defined.count - 1];
  const cinn_source *source = last->name.at.source;
  file->text = source->text;
  if (file->imports.count) read_imports(context, file, file_name);
  file->entry = function_called(file, entry ? entry : "main");
  if (entry && !file->entry)
    cinn_raise(context, CINN_BAD_INPUT, (cinn_location){.source = source}, "there is no function called %s",
               cinn_display_name(context, entry));
  if (!file->entry) file->entry = last;
  add_kernels(context, file);
  int count = file->entry->parameters.count;
  cinn_declaration *declarations = CINN_ARRAY(context, cinn_declaration, count);
  for (int i = 0; i < count; i++) declarations[i] = declaration(&file->entry->parameters.items[i]);
  cinn_program *program = CINN_NEW(context, cinn_program);
  *program =
      (cinn_program){file->entry->name.text, source, count, declarations, cinn_elaborate, file, .mesh = file->mesh};
  return program;
}

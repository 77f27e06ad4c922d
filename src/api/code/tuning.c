// Reading a tuning record (docs/performance.md). All of it is checked, whichever function it is read for.
#include "api/code/compiler.h"
#include "base/contents.h"

#include <stdlib.h>
#include <string.h>

enum { TUNING_VERSION = 1 };

static const struct knob {
  const char *name;
  size_t offset;
  int least, most;
} table[] = {
#define X(name, usual, least, most) {#name, offsetof(cinn_knobs, name), least, most},
    CINN_KNOBS(X)
#undef X
};

static int *value_of(cinn_knobs *knobs, const struct knob *knob) { return (int *)((char *)knobs + knob->offset); }

// A key is one line of ASCII with no blank at either end, whatever the names in it.
static const char *as_key(const char *text) {
  for (char *at = (char *)text; *at; at++)
    if (*at < ' ' || *at > '~' || (*at == ' ' && (at == text || !at[1]))) *at = '?';
  return text;
}

static const char *function_key(cinn_context *context, const cinn_function *function) {
  const cinn_program *program = function->module->program;
  const char *slash = strrchr(program->source->name, '/');
  return as_key(cinn_format(context, "%s:%s", slash ? slash + 1 : program->source->name, program->name));
}

static const char *device_key(cinn_context *context, const cinn_device *device) {
  const cinn_device_info *info = &device->info;
  return as_key(cinn_format(context, "%s %s", *info->architecture ? info->architecture : info->kind, info->name));
}

typedef struct reader {
  cinn_context *context;
  char *rest, *end; // of the reader's own copy, which it cuts into lines
  cinn_location at;
  const char *word, *operand; // of the line
} reader;

static void next_line(reader *self) {
  do {
    if (self->rest >= self->end)
      cinn_raise(self->context, CINN_BAD_INPUT, self->at, "the tuning record is cut short: it has no 'end'");
    char *line = self->rest + strspn(self->rest, " \t"), *stop = line;
    self->at.line++;
    for (; stop < self->end && *stop != '\n'; stop++) {
      if (*stop == '\t') *stop = ' ';
      if (*stop < ' ' || *stop > '~')
        cinn_raise(self->context, CINN_BAD_INPUT, self->at, "a tuning record holds only printable ASCII");
    }
    self->rest = stop + (stop < self->end);
    while (stop > line && stop[-1] == ' ') stop--;
    *stop = 0;
    char *space = line + strcspn(line, " ");
    self->word = line;
    self->operand = space + strspn(space, " ");
    *space = 0;
  } while (!*self->word);
}

static void read_heading(reader *self, cinn_compiler *compiler, const cinn_function *function) {
  cinn_context *context = self->context;
  next_line(self);
  if (strcmp(self->word, "cinn-tuning") != 0)
    cinn_raise(context, CINN_BAD_INPUT, self->at, "this is not a tuning record");
  if (strcmp(self->operand, cinn_format(context, "%d", TUNING_VERSION)) != 0)
    cinn_raise(context, CINN_BAD_INPUT, self->at,
               "the tuning record has version '%s', but this release reads version %d", self->operand, TUNING_VERSION);
  next_line(self);
  compiler->tuned_architecture =
      cinn_parse_architecture(cinn_format(context, "%.*s", (int)strcspn(self->operand, " "), self->operand));
  if (strcmp(self->word, "device") != 0 || !compiler->tuned_architecture)
    cinn_raise(context, CINN_BAD_INPUT, self->at, "expected 'device', a GPU's architecture and its name");
  const char *device = function->device ? device_key(context, function->device) : self->operand;
  if (strcmp(device, self->operand) != 0)
    cinn_raise(context, CINN_BAD_INPUT, self->at, "the tuning record was made for '%s', but the device is '%s'",
               self->operand, device);
}

static void read_knob(const reader *self, cinn_knobs *knobs) {
  const struct knob *knob = table;
  while (knob < table + CINN_COUNT(table) && strcmp(knob->name, self->word) != 0) knob++;
  if (knob == table + CINN_COUNT(table))
    cinn_raise(self->context, CINN_BAD_INPUT, self->at, "there is no setting called '%s'", self->word);
  char *end = NULL;
  long value = strtol(self->operand, &end, 10);
  if (*end || value < knob->least || value > knob->most || (value & (value - 1)))
    cinn_raise(self->context, CINN_BAD_INPUT, self->at, "%s must be a power of two from %d to %d, not '%s'", knob->name,
               knob->least, knob->most, self->operand);
  if (*value_of(knobs, knob)) cinn_raise(self->context, CINN_BAD_INPUT, self->at, "%s is set twice", knob->name);
  *value_of(knobs, knob) = (int)value;
}

typedef struct tuning_job {
  cinn_compiler *compiler;
  const cinn_function *function;
} tuning_job;

static void read_record(cinn_context *context, void *argument) {
  cinn_compiler *compiler = ((tuning_job *)argument)->compiler;
  const cinn_function *function = ((tuning_job *)argument)->function;
  const cinn_source source = {.name = compiler->options.tuning};
  const cinn_source *copy = cinn_text_source(context, source.name, cinn_file_read(context, source.name));
  reader self = {context, (char *)copy->text, (char *)copy->text + copy->size, .at = {&source, .column = 1}};
  read_heading(&self, compiler, function);
  const char *own = function_key(context, function);
  cinn_map seen = {0};
  for (next_line(&self); strcmp(self.word, "end") != 0;) {
    const char *key = self.operand;
    if (strcmp(self.word, "function") != 0 || !*key)
      cinn_raise(context, CINN_BAD_INPUT, self.at, "expected 'function' and its name, or 'end'");
    if (cinn_map_get(&seen, key, strlen(key))) cinn_raise(context, CINN_BAD_INPUT, self.at, "%s is listed twice", key);
    cinn_map_put(context, &seen, key, strlen(key), (void *)key);
    cinn_knobs knobs = {0};
    for (next_line(&self); strcmp(self.word, "function") != 0 && strcmp(self.word, "end") != 0; next_line(&self))
      read_knob(&self, &knobs);
    if (!strcmp(key, own)) compiler->knobs = knobs;
  }
  if (self.rest + strspn(self.rest, " \t\n") < self.end || *self.operand)
    cinn_raise(context, CINN_BAD_INPUT, self.at, "there is text after 'end'");
}

cinn_status cinn_tuning_read(cinn_compiler *compiler, const cinn_function *function) {
  cinn_status status =
      compiler->options.tuning ? cinn_api_run(read_record, &(tuning_job){compiler, function}) : CINN_OK;
  compiler->options.tuning = NULL; // the caller's
  return status;
}

void cinn_report_tuning(cinn_json *json, const cinn_compiler *compiler, const cinn_function *function) {
  if (!cinn_is_gpu(function->device)) return;
  cinn_knobs knobs = cinn_knobs_filled(compiler->knobs);
  cinn_json_open(json, "tuning", '{');
  cinn_json_string(json, "device", device_key(json->context, function->device));
  cinn_json_string(json, "function", function_key(json->context, function));
  cinn_json_open(json, "settings", '[');
  for (const struct knob *knob = table; knob < table + CINN_COUNT(table); knob++) {
    cinn_json_open(json, NULL, '{');
    cinn_json_string(json, "name", knob->name);
    cinn_json_integer(json, "value", *value_of(&knobs, knob));
    cinn_json_integer(json, "least", knob->least);
    cinn_json_integer(json, "most", knob->most);
    cinn_json_close(json, '}');
  }
  cinn_json_close(json, ']');
  cinn_json_close(json, '}');
}

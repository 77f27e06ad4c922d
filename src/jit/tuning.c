// Reading a tuning record (docs/performance.md). All of it is checked, whichever function it is read for.
#include "jit/function.h"
#include "jit/json.h"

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

// A key is one line of ASCII, whatever the names in it.
static const char *as_key(const char *text) {
  for (char *at = (char *)text; *at; at++)
    if (*at < ' ' || *at > '~') *at = '?';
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
  cinn_bytes rest;
  cinn_location at;
  const char *word, *operand; // of the line
} reader;

static void next_line(reader *self) {
  do {
    if (!self->rest.size)
      cinn_raise(self->context, CINN_BAD_INPUT, self->at, "the tuning record is cut short: it has no 'end'");
    const unsigned char *end = memchr(self->rest.data, '\n', self->rest.size);
    size_t length = end ? (size_t)(end - self->rest.data) : self->rest.size, taken = length + (end != NULL);
    char *line = cinn_alloc(self->context, length + 1, 1);
    self->at.line++;
    for (size_t i = 0; i < length; i++) {
      line[i] = (char)self->rest.data[i];
      if (line[i] < ' ' || line[i] > '~')
        cinn_raise(self->context, CINN_BAD_INPUT, self->at, "a tuning record holds only printable ASCII");
    }
    line[length] = 0;
    self->rest = (cinn_bytes){self->rest.data + taken, self->rest.size - taken};
    char *space = strchr(line, ' ');
    if (space) *space = 0;
    self->word = line;
    self->operand = space ? space + 1 : "";
  } while (!*self->word && !*self->operand);
}

static void read_heading(reader *self, cinn_function *function) {
  cinn_context *context = self->context;
  next_line(self);
  if (strcmp(self->word, "cinn-tuning") != 0)
    cinn_raise(context, CINN_BAD_INPUT, self->at, "this is not a tuning record");
  if (strcmp(self->operand, cinn_format(context, "%d", TUNING_VERSION)) != 0)
    cinn_raise(context, CINN_BAD_INPUT, self->at,
               "the tuning record has version '%s', but this release reads version %d", self->operand, TUNING_VERSION);
  next_line(self);
  function->tuned_architecture =
      cinn_parse_architecture(cinn_format(context, "%.*s", (int)strcspn(self->operand, " "), self->operand));
  if (strcmp(self->word, "device") != 0 || !function->tuned_architecture)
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

static void read_record(cinn_context *context, void *argument) {
  cinn_function *function = argument;
  const cinn_source source = {.name = function->options.tuning};
  reader self = {context, cinn_file_map(context, source.name), .at = {&source, .column = 1}};
  read_heading(&self, function);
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
    if (!strcmp(key, own)) function->knobs = knobs;
  }
  while (self.rest.size && self.rest.data[self.rest.size - 1] == '\n') self.rest.size--;
  if (self.rest.size || *self.operand) cinn_raise(context, CINN_BAD_INPUT, self.at, "there is text after 'end'");
}

cinn_status cinn_tuning_read(cinn_function *function) {
  cinn_status status = function->options.tuning ? cinn_api_run(read_record, function) : CINN_OK;
  function->options.tuning = NULL; // the caller's
  return status;
}

void cinn_report_tuning(cinn_json *json, const cinn_function *function) {
  if (!function->device || function->device->info.memory.kind != CINN_MEMORY_CUDA) return;
  cinn_knobs knobs = cinn_knobs_filled(function->knobs);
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

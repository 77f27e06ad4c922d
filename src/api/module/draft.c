// The graph builder writes a function in the text form, a line for each op, and so has all its ops and checks.
#include "api/module/module.h"
#include "api/support/api.h"

#include <stdlib.h>
#include <string.h>

struct cinn_draft {
  cinn_context context; // its error is the first failure, which every later call repeats
  const char *name;
  cinn_text parameters, facts, body;
  CINN_VECTOR(const char *) values; // their names
  int op_count;
};

typedef struct step {
  cinn_draft *draft;
  const char *name, *text;
  const int *operands;
  int operand_count;
  int *value;
  cinn_module **module;
} step;

static const char word_characters[] = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ_0123456789";

static bool is_digit(char c) { return c >= '0' && c <= '9'; }

static _Noreturn void refuse(cinn_context *context, const char *text, const char *problem) {
  cinn_raise(context, CINN_BAD_INPUT, CINN_NOWHERE, "'%.200s' %s", text, problem);
}

// A piece of text must stay in its place: one line, with its brackets paired, and no name of the draft's own.
static void check_piece(cinn_context *context, const char *text, bool is_list) {
  int depth = 0;
  for (const char *c = text; *c && depth >= 0; c++) {
    if (strchr("\n\r#{};", *c) || (*c == ',' && !depth && !is_list)) refuse(context, text, "must be one expression");
    if (c[0] == '_' && is_digit(c[1]) && (c == text || !strchr(word_characters, c[-1])))
      refuse(context, text, "has a name like _1, which the draft keeps for results");
    depth += (*c == '(' || *c == '[') - (*c == ')' || *c == ']');
  }
  if (depth) refuse(context, text, "has brackets that do not pair");
}

static void check_name(cinn_context *context, const char *name) {
  if (!*name || is_digit(*name) || name[strspn(name, word_characters)]) refuse(context, name, "is not an identifier");
  check_piece(context, name, false);
}

static const char *value_name(cinn_context *context, const cinn_draft *draft, int value) {
  if (value < 0 || value >= draft->values.count)
    cinn_raise(context, CINN_BAD_INPUT, CINN_NOWHERE, "%d is not a value of this draft", value);
  return draft->values.items[value];
}

static void add_value(cinn_context *context, const step *job, const char *name) {
  CINN_PUSH(context, job->draft->values, name);
  if (job->value) *job->value = job->draft->values.count - 1;
}

static cinn_status take_step(void (*work)(cinn_context *, void *), step job) {
  cinn_context *context = &job.draft->context;
  if (job.value) *job.value = -1;
  return cinn_api_result(context->error.code ? context->error.code : cinn_protect(context, work, &job),
                         &context->error);
}

static void start(cinn_context *context, void *argument) {
  const step *job = argument;
  check_name(context, job->name);
  job->draft->name = cinn_format(context, "%s", job->name);
}

cinn_status cinn_draft_create(const char *name, cinn_draft **draft) {
  CINN_API_NEEDS(name && draft);
  *draft = calloc(1, sizeof **draft);
  if (!*draft) return cinn_api_fail(CINN_OUT_OF_MEMORY, "out of memory");
  cinn_status status = take_step(start, (step){.draft = *draft, .name = name});
  if (status == CINN_OK) return status;
  cinn_draft_release(*draft);
  *draft = NULL;
  return status;
}

void cinn_draft_release(cinn_draft *draft) {
  if (draft) cinn_context_release(&draft->context);
  free(draft);
}

static void need(cinn_context *context, bool condition, const char *what) {
  if (!condition) cinn_raise(context, CINN_BAD_INPUT, CINN_NOWHERE, "the draft needs %s", what);
}

static void add_input(cinn_context *context, void *argument) {
  static const char inout[] = "inout ";
  const step *job = argument;
  cinn_text *parameters = &job->draft->parameters;
  need(context, job->name && job->text, "an input's name and type");
  check_name(context, job->name);
  check_piece(context, job->text, false);
  bool updated = !strncmp(job->text, inout, strlen(inout));
  cinn_append(context, parameters, "%s%s%s: %s", parameters->length ? ", " : "", updated ? inout : "", job->name,
              job->text + (updated ? strlen(inout) : 0));
  add_value(context, job, cinn_format(context, "%s", job->name));
}

cinn_status cinn_draft_input(cinn_draft *draft, const char *name, const char *type, int *value) {
  CINN_API_NEEDS(draft);
  return take_step(add_input, (step){.draft = draft, .name = name, .text = type, .value = value});
}

static void add_fact(cinn_context *context, void *argument) {
  const step *job = argument;
  need(context, job->text, "a fact");
  check_piece(context, job->text, true);
  cinn_append(context, &job->draft->facts, "%s%s", job->draft->facts.length ? ", " : " where ", job->text);
}

cinn_status cinn_draft_require(cinn_draft *draft, const char *fact) {
  CINN_API_NEEDS(draft);
  return take_step(add_fact, (step){.draft = draft, .text = fact});
}

static void add_op(cinn_context *context, void *argument) {
  const step *job = argument;
  cinn_draft *draft = job->draft;
  need(context, job->text && (job->operands || job->operand_count <= 0), "an op and its operands");
  check_piece(context, job->text, false);
  const char *name = cinn_format(context, "_%d", ++draft->op_count);
  cinn_append(context, &draft->body, "  %s%s", job->value ? name : "", job->value ? " = " : "");
  for (const char *c = job->text; *c;) {
    int plain = (int)strcspn(c, "$");
    cinn_append(context, &draft->body, "%.*s", plain, c);
    c += plain;
    if (!*c) break;
    char *end = NULL;
    long operand = is_digit(c[1]) ? strtol(c + 1, &end, 10) : -1;
    if (!job->operands || operand < 0 || operand >= job->operand_count || (*end && strchr(word_characters, *end)) ||
        (c > job->text && strchr(word_characters, c[-1])))
      refuse(context, job->text,
             cinn_format(context, "has a $ that is not one of its %d operands", job->operand_count));
    cinn_append(context, &draft->body, "%s", value_name(context, draft, job->operands[operand]));
    c = end;
  }
  cinn_append(context, &draft->body, "\n");
  if (job->value) add_value(context, job, name);
}

cinn_status cinn_draft_op(cinn_draft *draft, const char *op, const int *operands, int operand_count, int *value) {
  CINN_API_NEEDS(draft);
  // `value` may be one of the operands, so it is written last.
  int made = -1;
  cinn_status status = take_step(add_op, (step){draft, NULL, op, operands, operand_count, value ? &made : NULL, NULL});
  if (value) *value = made;
  return status;
}

static void finish(cinn_context *context, void *argument) {
  const step *job = argument;
  const cinn_draft *draft = job->draft;
  cinn_text text = {0};
  cinn_append(context, &text, "fn %s(%s)%s {\n%s  return", draft->name, cinn_text_chars(&draft->parameters),
              cinn_text_chars(&draft->facts), cinn_text_chars(&draft->body));
  for (int i = 0; i < job->operand_count; i++)
    cinn_append(context, &text, i ? ", %s" : " %s", value_name(context, draft, job->operands[i]));
  cinn_append(context, &text, "\n}\n");
  const char *file = cinn_format(context, "%s.cinn", draft->name);
  // What fails only for want of a call, such as a value that must be constant, is not the draft's fault.
  cinn_status status = cinn_module_load_memory(file, text.chars, text.length, NULL, job->module);
  if (status != CINN_OK) cinn_raise(context, status, CINN_NOWHERE, "%s", cinn_last_error());
  if ((*job->module)->outline_error.code != CINN_BAD_INPUT) return;
  context->error = (*job->module)->outline_error;
  cinn_module_release(*job->module);
  *job->module = NULL;
  cinn_reraise(context);
}

cinn_status cinn_draft_finish(const cinn_draft *draft, const int *outputs, int output_count, cinn_module **module) {
  CINN_API_NEEDS(draft && module && (outputs || output_count == 0));
  *module = NULL;
  CINN_TRY(cinn_api_result(draft->context.error.code, &draft->context.error));
  return cinn_api_run(finish, &(step){(cinn_draft *)draft, NULL, NULL, outputs, output_count, NULL, module});
}

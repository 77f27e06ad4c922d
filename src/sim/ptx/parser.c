// The structure of a module: its header, functions, kernels and blocks.
#include "sim/ptx/decoder.h"

#include <stdlib.h>

enum { DEEPEST_BLOCK = 200 };

static void skip_line(sim_decoder *decoder) {
  for (int line = decoder->at->line; decoder->at->kind != SIM_TOKEN_END && decoder->at->line == line;) decoder->at++;
}

static void skip_to(sim_decoder *decoder, const char *mark) {
  while (decoder->at->kind != SIM_TOKEN_END && !sim_token_is(decoder->at, mark)) decoder->at++;
  sim_expect(decoder, mark);
}

static void skip_braces(sim_decoder *decoder) {
  sim_expect(decoder, "{");
  for (int depth = 1; depth; decoder->at++) {
    if (decoder->at->kind == SIM_TOKEN_END) sim_expect(decoder, "}");
    depth += sim_token_is(decoder->at, "{") - sim_token_is(decoder->at, "}");
  }
}

// What only debuggers and ptxas read.
static bool skip_annotation(sim_decoder *decoder) {
  if (sim_token_is(decoder->at, ".loc") || sim_token_is(decoder->at, ".file")) {
    skip_line(decoder);
  } else if (sim_accept(decoder, ".pragma")) {
    skip_to(decoder, ";");
  } else if (sim_accept(decoder, ".section")) {
    while (decoder->at->kind == SIM_TOKEN_DOTTED) decoder->at++;
    skip_braces(decoder);
  } else {
    return false;
  }
  return true;
}

static void parse_label(sim_decoder *decoder) {
  const sim_token *name = decoder->at;
  decoder->at += 2;
  if (sim_accept(decoder, ".branchtargets")) {
    sim_define(decoder, name, (sim_symbol){.kind = SIM_SYMBOL_TARGETS, .arguments = decoder->at});
    skip_to(decoder, ";");
  } else {
    sim_define(decoder, name, (sim_symbol){.kind = SIM_SYMBOL_LABEL, .step = decoder->steps.count});
  }
}

// block = "{" {block | declaration | label ":" | instruction} "}"
void sim_parse_block(sim_decoder *decoder) {
  sim_expect(decoder, "{");
  if (++decoder->depth > DEEPEST_BLOCK) sim_refuse(decoder, "blocks and calls nest too deeply");
  sim_scope *outer = decoder->scope;
  sim_open_scope(decoder, outer);
  while (!sim_accept(decoder, "}")) {
    if (sim_token_is(decoder->at, "{"))
      sim_parse_block(decoder);
    else if (decoder->at->kind == SIM_TOKEN_NAME && sim_token_is(decoder->at + 1, ":"))
      parse_label(decoder);
    else if (decoder->at->kind == SIM_TOKEN_DOTTED && sim_at_declaration(decoder))
      sim_parse_declaration(decoder);
    else if (!skip_annotation(decoder) && !sim_accept(decoder, ";"))
      sim_parse_instruction(decoder);
  }
  decoder->scope = outer;
  decoder->depth--;
}

static void parse_extent(sim_decoder *decoder, uint32_t extent[3]) {
  for (int axis = 0; axis < 3; axis++)
    extent[axis] = axis == 0 || sim_accept(decoder, ",") ? (uint32_t)sim_expect_integer(decoder) : 1;
}

static void parse_launch_bounds(sim_decoder *decoder) {
  while (decoder->at->kind == SIM_TOKEN_DOTTED) {
    if (sim_accept(decoder, ".maxntid")) {
      uint32_t most[3];
      parse_extent(decoder, most);
      decoder->kernel->most_threads = most[0] * most[1] * most[2];
    } else if (sim_accept(decoder, ".reqntid")) {
      parse_extent(decoder, decoder->kernel->required_block);
    } else if (sim_accept(decoder, ".minnctapersm") || sim_accept(decoder, ".maxnreg")) {
      sim_expect_integer(decoder);
    } else if (!skip_annotation(decoder)) {
      sim_refuse(decoder, "unknown directive");
    }
  }
}

static void resolve_jumps(sim_decoder *decoder) {
  CINN_EACH (jump, decoder->jumps) {
    const sim_symbol *label = sim_lookup(jump->scope, jump->label);
    if (!label || label->kind != SIM_SYMBOL_LABEL) {
      decoder->at = jump->label;
      sim_refuse(decoder, "no such label");
    }
    decoder->steps.items[jump->step].target = label->step;
  }
}

static void keep_layout(sim_decoder *decoder, sim_layout *layout) {
  layout->items = sim_keep(decoder, layout->items, (size_t)layout->count * sizeof *layout->items);
}

static void finish_kernel(sim_decoder *decoder) {
  sim_kernel *kernel = decoder->kernel;
  sim_emit(decoder, (sim_step){.kind = SIM_STEP_EXIT});
  resolve_jumps(decoder);
  sim_find_rejoins(decoder->context, decoder->steps.items, decoder->steps.count);
  uint32_t spare = (uint32_t)decoder->dynamic_alignment - 1;
  kernel->shared.items[SIM_DYNAMIC_SHARED].storage = (kernel->shared.bytes + spare) & ~spare;
  kernel->steps = sim_keep(decoder, decoder->steps.items, (size_t)decoder->steps.count * sizeof(sim_step));
  kernel->constants =
      sim_keep(decoder, decoder->constants.items, (size_t)decoder->constants.count * sizeof(sim_wide_row));
  keep_layout(decoder, &kernel->parameters);
  keep_layout(decoder, &kernel->shared);
  keep_layout(decoder, &kernel->local);
  kernel->next = decoder->module->kernels;
  decoder->module->kernels = kernel;
}

// kernel = name ["(" [parameter {"," parameter}] ")"] launch bounds block
static void parse_kernel(sim_decoder *decoder) {
  const sim_token *name = sim_expect_name(decoder);
  sim_kernel kernel = {.name = sim_keep(decoder, name->text, (size_t)name->length),
                       .module = decoder->module,
                       .register_bytes = SIM_FIRST_REGISTER,
                       .shared_grain = 16,
                       .dynamic_shared_limit = -1};
  CINN_PUSH(decoder->context, kernel.shared, (sim_variable){.name = "dynamic shared memory"});
  decoder->kernel = sim_keep(decoder, &kernel, sizeof kernel);
  decoder->steps.count = decoder->constants.count = decoder->jumps.count = 0;
  decoder->constant_rows = decoder->shared_addresses = (cinn_map){0};
  decoder->dynamic_alignment = 16;
  sim_open_scope(decoder, decoder->module_scope);
  if (sim_accept(decoder, "(") && !sim_accept(decoder, ")")) {
    do sim_parse_kernel_parameter(decoder);
    while (sim_accept(decoder, ","));
    sim_expect(decoder, ")");
  }
  parse_launch_bounds(decoder);
  sim_parse_block(decoder);
  finish_kernel(decoder);
  decoder->kernel = NULL;
  decoder->scope = decoder->module_scope;
}

static const sim_token *skip_list(sim_decoder *decoder) {
  if (!sim_accept(decoder, "(")) return NULL;
  const sim_token *first = decoder->at;
  skip_to(decoder, ")");
  return first;
}

// function = ["(" results ")"] name ["(" parameters ")"] (";" | block). It is decoded where it is called.
static void note_function(sim_decoder *decoder) {
  sim_symbol function = {.kind = SIM_SYMBOL_FUNCTION, .results = skip_list(decoder)};
  const sim_token *name = sim_expect_name(decoder);
  function.arguments = skip_list(decoder);
  sim_accept(decoder, ".noreturn");
  if (sim_accept(decoder, ";")) return;
  function.body = decoder->at;
  skip_braces(decoder);
  sim_define(decoder, name, function);
}

// header = ".version" n ".target" sm_NN {"," option} ".address_size 64"
static void parse_header(sim_decoder *decoder) {
  sim_expect(decoder, ".version");
  sim_expect_literal(decoder);
  sim_expect(decoder, ".target");
  const sim_token *name = sim_expect_name(decoder);
  if (strncmp(name->text, "sm_", 3) != 0) sim_refuse(decoder, "unknown target");
  char *suffix;
  long target = strtol(name->text + 3, &suffix, 10);
  bool exact = *suffix == 'a' || *suffix == 'f';
  if (target > decoder->architecture || (exact && target != decoder->architecture))
    cinn_raise(decoder->context, CINN_UNSUPPORTED, CINN_NOWHERE, "PTX for %.*s does not run on sm_%d", name->length,
               name->text, decoder->architecture);
  decoder->module->target = (int)target;
  while (sim_accept(decoder, ",")) sim_expect_name(decoder);
  sim_expect(decoder, ".address_size");
  sim_expect(decoder, "64");
}

static void parse_module(cinn_context *context, void *argument) {
  sim_decoder *decoder = argument;
  decoder->module->text = sim_keep(decoder, decoder->module->text, strlen(decoder->module->text));
  decoder->at = sim_tokenize(context, decoder->module->text);
  sim_open_scope(decoder, NULL);
  decoder->module_scope = decoder->scope;
  parse_header(decoder);

  // Kernels come last, because the functions that they call may follow them.
  CINN_VECTOR(const sim_token *) kernels = {0};
  while (decoder->at->kind != SIM_TOKEN_END) {
    if (sim_accept(decoder, ".entry")) {
      CINN_PUSH(context, kernels, decoder->at);
      while (decoder->at->kind != SIM_TOKEN_END && !sim_token_is(decoder->at, "{")) decoder->at++;
      skip_braces(decoder);
    } else if (sim_accept(decoder, ".func")) {
      note_function(decoder);
    } else if (sim_at_declaration(decoder)) {
      sim_parse_declaration(decoder);
    } else if (!skip_annotation(decoder) && !sim_accept(decoder, ".visible") && !sim_accept(decoder, ".extern") &&
               !sim_accept(decoder, ".weak")) {
      sim_refuse(decoder, "unknown directive");
    }
  }
  CINN_EACH (start, kernels) {
    decoder->at = *start;
    parse_kernel(decoder);
  }
}

cinn_status sim_module_load(sim_module *module, const char *text, int architecture, sim_memory *memory,
                            cinn_error *error) {
  cinn_context context = {0};
  module->text = text;
  sim_decoder decoder = {.context = &context, .module = module, .memory = memory, .architecture = architecture};
  cinn_status status = cinn_protect(&context, parse_module, &decoder);
  if (status != CINN_OK) *error = context.error;
  cinn_context_release(&context);
  return status;
}

void sim_module_release(sim_module *module, sim_memory *memory) {
  sim_free_owned(memory, module);
  cinn_arena_release(&module->arena);
}

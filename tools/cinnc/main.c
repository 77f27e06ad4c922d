// cinnc: finds the command, parses its flags and prints help.
#include "cinnc/commands.h"

#include <stdio.h>
#include <string.h>

typedef struct command {
  const char *name, *operands;
  int least_operands, most_operands, groups;
  int (*run)(const flags *given);
  const char *help;
} command;

enum { FLAGS_CALLING = FLAGS_PROGRAM | FLAGS_DEVICE | FLAGS_CALLS | FLAGS_SEED };

static const command commands[] = {
    {"run", "FILE", 1, 1, FLAGS_CALLING | FLAGS_RUN | FLAGS_CHECK | FLAGS_JSON, command_run,
     "compile a function once and call it at each shape"},
    {"build", "FILE", 1, 1, FLAGS_BUILD | FLAGS_JSON, command_build,
     "compile ahead of time, to a C header and libraries"},
    {"explain", "FILE", 1, 1, FLAGS_CALLING | FLAGS_JSON, command_explain,
     "show the plan: its groups, variants, guards and workspace"},
    {"emit", "FILE", 1, 1, FLAGS_CALLING | FLAGS_EMIT, command_emit, "print one stage of compiling"},
    {"verify", "FILE", 1, 1, FLAGS_PROGRAM | FLAGS_SEED | FLAGS_VERIFY | FLAGS_JSON, command_verify,
     "check symbolic shapes against the interpreter's at sampled dims"},
    {"kernels", "[NAME]", 0, 1, FLAGS_JSON, command_kernels, "list the built-in kernels, or print one"},
    {"cache", "list|clear", 1, 1, FLAGS_JSON, command_cache, "show or empty the disk cache"},
    {"doctor", "", 0, 0, FLAGS_JSON, command_doctor, "show which compilers and devices work here"},
};

static void print_help(FILE *stream) {
  fputs("usage: cinnc COMMAND [FLAG]...\n\n", stream);
  for (const command *each = commands; each < commands + COUNT_OF(commands); each++)
    fprintf(stream, "  %s %-*s%s\n", each->name, 19 - (int)strlen(each->name), each->operands, each->help);
  fputs("\nFILE is a .cinn or .onnx file, or the name of a built-in kernel; run also takes a .so from build.\n"
        "'cinnc COMMAND --help' lists a command's flags, and 'cinnc --version' prints the release.\n"
        "Exit status: 0 done; 1 bad input, a refused call or a failed check; 2 bad usage.\n\n"
        "example: cinnc run add_rmsnorm --type T=bf16 --device sim --dim rows=0,1,7 --dim h=768 --check\n",
        stream);
}

static int run_command(const command *chosen, int count, char **words) {
  flags given = flags_parse(count, words, chosen->groups);
  int status = STATUS_DONE;
  if (given.help) {
    printf("usage: cinnc %s [FLAG]... %s\n%s\n\n", chosen->name, chosen->operands, chosen->help);
    flags_print_help(chosen->groups);
  } else if (given.operands.count < chosen->least_operands) {
    usage_error("%s needs %s", chosen->name, chosen->operands);
  } else if (given.operands.count > chosen->most_operands) {
    usage_error("unexpected argument '%s'", given.operands.items[chosen->most_operands]);
  } else {
    status = chosen->run(&given);
  }
  flags_release(&given);
  return status;
}

int main(int count, char **words) {
  process_start();
  if (count < 2) {
    print_help(stderr);
    return STATUS_USAGE;
  }
  for (int i = 0; i < COUNT_OF(commands); i++)
    if (strcmp(words[1], commands[i].name) == 0) return process_finish(run_command(&commands[i], count - 2, words + 2));
  if (strcmp(words[1], "--version") == 0)
    printf("cinnc %s\n", cinn_version());
  else if (strcmp(words[1], "--help") == 0 || strcmp(words[1], "-h") == 0 || strcmp(words[1], "help") == 0)
    print_help(stdout);
  else
    usage_error("unknown command '%s'", words[1]);
  return process_finish(STATUS_DONE);
}

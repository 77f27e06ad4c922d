// Linking a library with the system's tools. They run in a scratch folder, and see only names relative to it.
#include "codegen/aot/writer.h"
#include "runtime/abi.h"
#include "runtime/descriptor.h"

#include <errno.h>
#include <fcntl.h>
#include <ftw.h>
#include <spawn.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

typedef struct workshop {
  cinn_context *context;
  const cinn_aot_library *library;
  char *folder;
  FILE *file; // the one being written
} workshop;

static _Noreturn void cannot(const workshop *self, const char *action, const char *path) {
  cinn_raise(self->context, CINN_BAD_INPUT, CINN_NOWHERE, "cannot %s %s: %s", action, path, strerror(errno));
}

static char *path_of(const workshop *self, const char *name) {
  return cinn_format(self->context, "%s/%s", self->folder, name);
}

static void make_parents(const workshop *self, char *path) {
  for (char *slash = strchr(path + 1, '/'); slash; slash = strchr(slash + 1, '/')) {
    *slash = 0;
    if (mkdir(path, 0777) != 0 && errno != EEXIST) cannot(self, "make the folder", path);
    *slash = '/';
  }
}

static int remove_one(const char *path, const struct stat *status, int kind, struct FTW *walk) {
  (void)status, (void)kind, (void)walk;
  (void)remove(path);
  return 0;
}

static void clear_away(void *resource) {
  const workshop *self = resource;
  if (self->file) fclose(self->file);
  if (self->folder) nftw(self->folder, remove_one, 4, FTW_DEPTH | FTW_PHYS);
}

static void open_file(workshop *self, const char *name) {
  char *path = path_of(self, name);
  make_parents(self, path);
  self->file = fopen(path, "wbe");
  if (!self->file) cannot(self, "write", path);
}

static void close_file(workshop *self, const char *name) {
  bool failed = ferror(self->file);
  failed |= fclose(self->file) != 0;
  self->file = NULL;
  if (failed) cannot(self, "write", path_of(self, name));
}

static void write_bytes(workshop *self, const char *name, cinn_bytes bytes) {
  open_file(self, name);
  if (bytes.size) fwrite(bytes.data, 1, bytes.size, self->file);
  close_file(self, name);
}

static void write_text(workshop *self, const char *name, const char *text) {
  write_bytes(self, name, (cinn_bytes){(const unsigned char *)text, strlen(text)});
}

// Runs the program that `variable` names, else `usual`. Its words and the arguments are split at spaces; no shell runs.
static void run_tool(const workshop *self, const char *variable, const char *usual, const char *arguments) {
  cinn_context *context = self->context;
  const char *tool = secure_getenv(variable), *log = path_of(self, "log");
  if (!tool || !tool[strspn(tool, " ")]) tool = usual;
  CINN_VECTOR(char *) words = {0};
  char *line = cinn_format(context, "%s %s", tool, arguments), *rest = NULL;
  for (char *word = strtok_r(line, " ", &rest); word; word = strtok_r(NULL, " ", &rest))
    CINN_PUSH(context, words, word);
  CINN_PUSH(context, words, NULL);

  posix_spawn_file_actions_t actions;
  pid_t child = 0;
  int problem = posix_spawn_file_actions_init(&actions), status = 0;
  if (!problem) {
    problem = posix_spawn_file_actions_addopen(&actions, STDOUT_FILENO, log, O_WRONLY | O_CREAT | O_TRUNC, 0600);
    if (!problem) problem = posix_spawn_file_actions_adddup2(&actions, STDOUT_FILENO, STDERR_FILENO);
    if (!problem) problem = posix_spawn_file_actions_addchdir_np(&actions, self->folder);
    if (!problem) problem = posix_spawnp(&child, words.items[0], &actions, NULL, words.items, environ);
    posix_spawn_file_actions_destroy(&actions);
  }
  while (!problem && waitpid(child, &status, 0) < 0)
    if (errno != EINTR) problem = errno;
  if (problem)
    cinn_raise(context, CINN_UNSUPPORTED, CINN_NOWHERE,
               "cannot run %s: %s; building needs a C compiler and binutils, and $%s names another", tool,
               strerror(problem), variable);
  if (WIFEXITED(status) && WEXITSTATUS(status) == 0) return;
  cinn_bytes said = cinn_file_read(context, log);
  cinn_raise(context, CINN_UNSUPPORTED, CINN_NOWHERE, "%s failed: %.*s", tool,
             (int)(said.size < CINN_MESSAGE_BYTES ? said.size : CINN_MESSAGE_BYTES), (const char *)said.data);
}

// Joins a plan's object files, and gives their symbols the names that the tables use.
static void link_plan(workshop *self, const cinn_aot_plan *built, int number) {
  cinn_context *context = self->context;
  cinn_text objects = {0}, names = {0};
  write_bytes(self, "host.o", built->host);
  cinn_append(context, &names, "%s cinn_measure_%d\n%s cinn_run_%d\n", CINN_MEASURE_SYMBOL, number, CINN_RUN_SYMBOL,
              number);
  for (int i = 0; self->library->target == CINN_TARGET_CPU && i < built->routine->executable.form.kernel_count; i++) {
    if (!built->code.items[0].kernels[i].size) continue;
    const char *name = cinn_format(context, "kernel_%d.o", i);
    write_bytes(self, name, built->code.items[0].kernels[i]);
    cinn_append(context, &objects, "%s\n", name);
    cinn_append(context, &names, "%s cinn_kernel_%d_%d\n", built->routine->executable.form.kernels[i].name, number, i);
  }
  write_text(self, "names", cinn_text_chars(&names));
  if (objects.length) {
    write_text(self, "objects", cinn_text_chars(&objects));
    run_tool(self, "CC", "cc", "-r -nostdlib -o joined.o host.o @objects");
  }
  run_tool(self, "OBJCOPY", "objcopy",
           cinn_format(context, "--redefine-syms=names %s plan_%d.o", objects.length ? "joined.o" : "host.o", number));
}

// A C compiler's optimizer takes quadratic time in the length of a function.
static bool has_long_functions(const cinn_aot_library *library) {
  enum { MOST_OPTIMIZED = 512 };
  CINN_EACH (function, library->functions) {
    const cinn_graph *graph = function->graph;
    if (graph->parameters.count + graph->outputs.count + graph->conditions.count > MOST_OPTIMIZED) return true;
  }
  return false;
}

static void link_all(workshop *self) {
  cinn_context *context = self->context;
  const cinn_aot_library *library = self->library;
  cinn_text plans = {0};
  int number = 0;
  const cinn_aot_function *function;
  for (int i = 0; (function = cinn_aot_function_at(library, i)); i++)
    for (const cinn_aot_plan *plan = function->plans.items; plan < function->plans.items + function->plans.count;
         plan++, number++) {
      if (cinn_has_stages(plan->routine)) continue;
      link_plan(self, plan, number);
      cinn_append(context, &plans, "plan_%d.o\n", number);
    }
  write_text(self, "plans", cinn_text_chars(&plans));
  run_tool(self, "CC", "cc",
           cinn_format(context, "-std=gnu11 -O%d -g0 -w -fPIC -fvisibility=hidden -I. -c library.c -o library.o",
                       !has_long_functions(library)));
  run_tool(self, "CC", "cc", "-r -nostdlib -o joined.o library.o @plans libcinn_deployed.a");

  // Only the header's functions stay global, so that any number of libraries link into one program.
  const char *name = library->name;
  run_tool(
      self, "OBJCOPY", "objcopy",
      cinn_format(context,
                  "--localize-hidden --wildcard --keep-global-symbol=%s_* --keep-global-symbol=%s joined.o shared.o",
                  name, CINN_DESCRIPTOR_SYMBOL));
  run_tool(self, "OBJCOPY", "objcopy", "--localize-symbol=" CINN_DESCRIPTOR_SYMBOL " shared.o static.o");
  run_tool(self, "AR", "ar", "rcsD static.a static.o");
  // Threads and exit handlers of the driver and of OpenMP may outlive a dlclose.
  run_tool(self, "CC", "cc",
           cinn_format(context,
                       "-shared -o shared.so shared.o -Wl,-soname,lib%s.so,--gc-sections,--as-needed,-z,nodelete %s "
                       "-ldl -lm -pthread",
                       name, library->target == CINN_TARGET_CPU ? CINN_OPENMP_LIBRARIES : ""));
}

static void deliver(const workshop *self, const char *from, const char *to) {
  if (rename(path_of(self, from), to) != 0) cannot(self, "write", to);
}

void cinn_aot_write(cinn_context *context, const cinn_aot_library *library, const char *folder) {
  workshop *self = CINN_NEW(context, workshop);
  *self = (workshop){.context = context, .library = library};
  cinn_defer(context, clear_away, self);
  char *scratch = cinn_format(context, "%s/.cinn-XXXXXX", folder);
  make_parents(self, scratch);
  if (!mkdtemp(scratch)) cannot(self, "write in", folder);
  self->folder = scratch;

  for (const cinn_embedded_file *file = cinn_embedded_files; file < cinn_embedded_files + cinn_embedded_file_count;
       file++)
    write_bytes(self, file->path, (cinn_bytes){file->start, (size_t)(file->end - file->start)});
  write_text(self, "interface.h", cinn_aot_header(context, library));
  open_file(self, "data.bin");
  const char *source = cinn_aot_source(context, library, self->file);
  close_file(self, "data.bin");
  write_text(self, "library.c", source);
  link_all(self);
  // The header goes first and comes last, so that it never stands beside the libraries of another build.
  const char *header = cinn_format(context, "%s/%s.h", folder, library->name);
  const char *archive = cinn_format(context, "%s/lib%s.a", folder, library->name);
  const char *shared = cinn_format(context, "%s/lib%s.so", folder, library->name);
  unlink(header);
  deliver(self, "static.a", archive);
  deliver(self, "shared.so", shared);
  deliver(self, "interface.h", header);
}

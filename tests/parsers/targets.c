// One fuzz target for each format that cinn reads. Besides what the sanitizers see, these are findings: an internal
// error, a refusal with no message, and a result that breaks its reader's promises.
#include "targets.h"

#include "api/support/api.h"
#include "api/support/cache.h"
#include "import/npy.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#define XXH_INLINE_ALL
#include <xxhash.h>

#define REQUIRE(condition) ((condition) ? (void)0 : finding(#condition))

// Private and empty, so that a model's external data can name no file.
static char folder[PATH_MAX];

static _Noreturn void finding(const char *what) {
  fprintf(stderr, "finding: %s does not hold\nlast error: %s\n", what, cinn_last_error());
  rmdir(folder);
  abort();
}

static bool succeeds(cinn_status status) {
  REQUIRE(status != CINN_INTERNAL_ERROR);
  REQUIRE(status == CINN_OK || *cinn_last_error());
  return status == CINN_OK;
}

static const char *path_to(const char *name) {
  static char path[2 * PATH_MAX];
  snprintf(path, sizeof path, "%s/%s", folder, name);
  return path;
}

static void write_file(const char *path, cinn_bytes bytes) {
  FILE *file = fopen(path, "wbe");
  REQUIRE(file && fwrite(bytes.data, 1, bytes.size, file) == bytes.size && fclose(file) == 0);
}

// Much of a model is checked only when its graph is built, and later passes trust that graph. So it is also lowered.
static void read_model(const char *name, cinn_bytes bytes) {
  cinn_module *module = NULL;
  cinn_function *function = NULL;
  if (!succeeds(cinn_module_load_memory(path_to(name), bytes.data, bytes.size, NULL, &module))) return;
  char *graph = NULL, *plan = NULL;
  if (succeeds(cinn_compile(module, NULL, &(cinn_compile_options){sizeof(cinn_compile_options), .no_cache = true},
                            &function)) &&
      succeeds(cinn_emit(function, "ir", NULL, 0, NULL, &graph, NULL))) {
    cinn_input_example *examples = calloc((size_t)cinn_module_input_count(module) + 1, sizeof *examples);
    succeeds(cinn_module_example(module, NULL, 0, examples));
    free(examples);
    succeeds(cinn_emit(function, "fused", NULL, 0, NULL, &plan, NULL));
  }
  cinn_free(graph);
  cinn_free(plan);
  cinn_function_release(function);
  cinn_module_release(module);
}

static void read_text(cinn_context *context, cinn_bytes bytes) {
  (void)context;
  read_model("model.cinn", bytes);
}

static void read_onnx(cinn_context *context, cinn_bytes bytes) {
  (void)context;
  read_model("model.onnx", bytes);
}

// An array is as large as its shape says, and comes back the same from the .npy file that cinn would write.
static void check_array(cinn_context *context, cinn_array array) {
  uint64_t bytes = (uint64_t)cinn_type_bytes(array.type);
  for (int axis = 0; axis < array.rank; axis++) bytes *= (uint64_t)array.shape[axis];
  REQUIRE(array.data && bytes == array.bytes);
  cinn_bytes header = cinn_npy_header(context, array.type, array.rank, array.shape);
  unsigned char *file = memcpy(cinn_alloc(context, header.size + bytes, 1), header.data, header.size);
  memcpy(file + header.size, array.data, bytes);
  cinn_array again = cinn_npy_read(context, "again.npy", (cinn_bytes){file, header.size + bytes});
  REQUIRE(again.type == array.type || (again.is_unnamed && cinn_type_bytes(array.type) == 1));
  REQUIRE(again.rank == array.rank && !memcmp(again.shape, array.shape, (size_t)array.rank * sizeof *array.shape));
  REQUIRE(again.bytes == bytes && !memcmp(again.data, array.data, bytes));
}

static void read_tensor(cinn_context *context, cinn_bytes bytes) {
  bool is_npy = bytes.size && bytes.data[0] == 0x93;
  check_array(context, (is_npy ? cinn_npy_read : cinn_tensor_proto_read)(context, path_to("tensor"), bytes));
}

// No mutation would get past the checksum, so it is made right, except where the file's last byte is odd.
static void read_cache_entry(cinn_context *context, cinn_bytes bytes) {
  struct start {
    uint64_t magic, checksum;
    cinn_cache_key key;
  } *start = cinn_alloc(context, sizeof *start + bytes.size, 1);
  memcpy(start, bytes.data, bytes.size);
  if (bytes.size >= sizeof *start && bytes.data[bytes.size - 1] % 2 == 0)
    start->checksum = XXH3_64bits(&start->key, bytes.size - offsetof(struct start, key));
  const char *path =
      path_to(cinn_format(context, "%016" PRIx64 "%016" PRIx64 ".cinn-cache", start->key.high, start->key.low));
  write_file(path, (cinn_bytes){(const unsigned char *)start, bytes.size});

  cinn_cache cache;
  cinn_cache_item item;
  REQUIRE(cinn_cache_open(&cache, folder) == CINN_OK);
  if (cinn_cache_read(context, &cache, start->key, &item)) {
    REQUIRE(item.kind == CINN_CACHED_HOST || item.kind == CINN_CACHED_KERNEL);
    REQUIRE(item.name + strlen(item.name) < (const char *)item.parts[0].data);
    for (int i = 0; i < CINN_COUNT(item.parts); i++)
      REQUIRE((uintptr_t)item.parts[i].data % 16 == 0 && item.parts[i].data[item.parts[i].size] == 0);
  }
  char *report = NULL;
  REQUIRE(cinn_cache_list(folder, &report) == CINN_OK);
  cinn_free(report);
  REQUIRE(cinn_cache_clear(folder) == CINN_OK && access(path, F_OK) != 0);
}

// Any settings that a record may give must make a plan.
static void read_tuning_record(cinn_context *context, cinn_bytes bytes) {
  static const char text[] = "fn main(x: f32[n, m]) {\n  return x * 2, sum(x, axis=1), sum(x, axis=0)\n}\n";
  static cinn_module *module;
  if (!module) REQUIRE(cinn_module_load_memory("model.cinn", text, sizeof text - 1, NULL, &module) == CINN_OK);
  const char *path = cinn_format(context, "%s", path_to("record"));
  write_file(path, bytes);
  cinn_compile_options options = {sizeof options, .no_cache = true, .tuning = path};
  cinn_function *function = NULL;
  char *plan = NULL;
  if (succeeds(cinn_compile(module, NULL, &options, &function)))
    REQUIRE(cinn_emit(function, "fused", NULL, 0, NULL, &plan, NULL) == CINN_OK);
  cinn_free(plan);
  cinn_function_release(function);
  unlink(path);
}

static const struct parser {
  const char *flag;
  void (*read)(cinn_context *, cinn_bytes);
} parsers[] = {{"--parser=text", read_text},
               {"--parser=onnx", read_onnx},
               {"--parser=tensor", read_tensor},
               {"--parser=cache", read_cache_entry},
               {"--parser=tuning", read_tuning_record}},
  *chosen;

static void remove_folder(void) { rmdir(folder); }

int LLVMFuzzerInitialize(int *argc, char ***argv) {
  for (int i = 0; *argc > 1 && i < CINN_COUNT(parsers); i++)
    if (!strcmp((*argv)[1], parsers[i].flag)) chosen = &parsers[i];
  if (!chosen) {
    fprintf(stderr, "usage: fuzz_parser --parser=text|onnx|tensor|cache|tuning [FILE]...\n");
    exit(2);
  }
  umask(S_IRWXG | S_IRWXO); // the cache reads only private files
  const char *temporary = getenv("TMPDIR");
  snprintf(folder, sizeof folder, "%s/cinn-parser-XXXXXX", temporary ? temporary : "/tmp");
  REQUIRE(mkdtemp(folder) && atexit(remove_folder) == 0);
  return 0;
}

static void read_with_chosen(cinn_context *context, void *bytes) { chosen->read(context, *(cinn_bytes *)bytes); }

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
  succeeds(cinn_api_run(read_with_chosen, &(cinn_bytes){data, size}));
  return 0;
}

#include "codegen/cuda/nvrtc.h"

#include "codegen/cuda/exit_gate.h"

#include <dlfcn.h>
#include <glob.h>
#include <limits.h>
#include <nvrtc.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define ENTRY_POINTS(X)                                                                                                \
  X(nvrtcVersion)                                                                                                      \
  X(nvrtcGetErrorString)                                                                                               \
  X(nvrtcGetNumSupportedArchs)                                                                                         \
  X(nvrtcGetSupportedArchs)                                                                                            \
  X(nvrtcCreateProgram)                                                                                                \
  X(nvrtcDestroyProgram)                                                                                               \
  X(nvrtcCompileProgram)                                                                                               \
  X(nvrtcGetPTXSize)                                                                                                   \
  X(nvrtcGetPTX)                                                                                                       \
  X(nvrtcGetCUBINSize)                                                                                                 \
  X(nvrtcGetCUBIN)                                                                                                     \
  X(nvrtcGetProgramLogSize)                                                                                            \
  X(nvrtcGetProgramLog)

enum { MOST_ARCHITECTURES = 64, FIRST_VERSION_WITH_CACHE = 129, OLDEST_MAJOR = 12, NEWEST_MAJOR = 19 };

typedef struct cinn_nvrtc_library {
#define X(name) __typeof__(name) *name; // NOLINT(bugprone-macro-parentheses)
  ENTRY_POINTS(X)
#undef X
  char path[PATH_MAX];
  int version;
  int architecture_count, architectures[MOST_ARCHITECTURES];
} cinn_nvrtc_library;

#define PIP_FOLDERS "/lib/python3*/{site,dist}-packages/nvidia/{cu[0-9]*,cuda_nvrtc}/lib"

// Each is a pattern for folders, under the value of a variable if it names one. With neither, it is the loader's path.
static const struct {
  const char *variable, *folders;
} places[] = {
    {NULL, CINN_CUDA_INCLUDE_DIR "/../{lib64,lib}"},
    {"CUDA_HOME", "/{lib64,lib}"},
    {"CUDA_PATH", "/{lib64,lib}"},
    {"VIRTUAL_ENV", PIP_FOLDERS},
    {"CONDA_PREFIX", "{/lib," PIP_FOLDERS "}"},
    {NULL, NULL},
    {NULL, "{/usr/local,/opt}/cuda/lib64"},
    {"HOME", "/.local" PIP_FOLDERS},
    {NULL, "/usr{/local,}" PIP_FOLDERS},
};

// NVRTC stays loaded: it is large, and leaves exit handlers behind.
static void *open_library(const char *path) { return dlopen(path, RTLD_LAZY | RTLD_LOCAL | RTLD_NODELETE); }

static void *open_newest(const char *pattern) {
  glob_t found = {0};
  void *handle = NULL;
  if (glob(pattern, GLOB_BRACE, NULL, &found) == 0)
    for (size_t i = found.gl_pathc; i-- > 0 && !handle;) handle = open_library(found.gl_pathv[i]);
  globfree(&found);
  return handle;
}

static void *search(int newest) {
  void *handle = NULL;
  for (size_t i = 0; i < sizeof places / sizeof *places && !handle; i++) {
    const char *root = places[i].variable ? secure_getenv(places[i].variable) : "";
    if (!places[i].folders) {
      if (newest >= 13) handle = open_library("libnvrtc.so.13");
      if (!handle) handle = open_library("libnvrtc.so.12");
    } else if (root && (*root || !places[i].variable)) {
      char pattern[PATH_MAX];
      snprintf(pattern, sizeof pattern, "%s%s/libnvrtc.so.1[2-%d]", root, places[i].folders, newest % 10);
      handle = open_newest(pattern);
    }
  }
  return handle;
}

// NVRTC opens this companion by its bare name, which the loader cannot find inside a pip wheel.
static void open_builtins(const cinn_nvrtc_library *library, int major, int minor) {
  const char *slash = strrchr(library->path, '/');
  if (!slash) return;
  char path[PATH_MAX + 64];
  snprintf(path, sizeof path, "%.*s/libnvrtc-builtins.so.%d.%d", (int)(slash - library->path), library->path, major,
           minor);
  open_library(path);
}

static cinn_status load(cinn_nvrtc_library *library, int driver_version, cinn_error *error) {
  const char *chosen = secure_getenv("CINN_NVRTC");
  if (chosen && !*chosen) chosen = NULL;
  // A driver loads nothing from a later major version. Failing all else such an NVRTC still serves for inspection.
  int loadable = driver_version / 1000;
  void *handle = chosen ? open_library(chosen) : NULL;
  if (!chosen && loadable >= OLDEST_MAJOR && loadable < NEWEST_MAJOR) handle = search(loadable);
  if (!chosen && !handle) handle = search(NEWEST_MAJOR);
  if (!handle && chosen)
    return cinn_fail(error, CINN_DEVICE_ERROR, CINN_NOWHERE, "cannot open the NVRTC of CINN_NVRTC: %s", dlerror());
  if (!handle)
    return cinn_fail(error, CINN_DEVICE_ERROR, CINN_NOWHERE,
                     "cannot find NVRTC 12 or later: install the CUDA toolkit or the pip package nvidia-cuda-nvrtc, or "
                     "set CINN_NVRTC to the path of libnvrtc.so");
#define X(name)                                                                                                        \
  library->name = (__typeof__(library->name))dlsym(handle, #name);                                                     \
  if (!library->name) return cinn_fail(error, CINN_DEVICE_ERROR, CINN_NOWHERE, "this NVRTC lacks %s", #name);
  ENTRY_POINTS(X)
#undef X
  Dl_info place;
  if (dladdr((void *)library->nvrtcVersion, &place))
    snprintf(library->path, sizeof library->path, "%s", place.dli_fname);
  int major = 0, minor = 0;
  if (library->nvrtcVersion(&major, &minor) || library->nvrtcGetNumSupportedArchs(&library->architecture_count) ||
      library->architecture_count > MOST_ARCHITECTURES || library->nvrtcGetSupportedArchs(library->architectures))
    return cinn_fail(error, CINN_DEVICE_ERROR, CINN_NOWHERE, "%s does not say what it supports", library->path);
  library->version = major * 10 + minor;
  open_builtins(library, major, minor);
  return CINN_OK;
}

static cinn_status refuse_at_exit(cinn_error *error) {
  return cinn_fail(error, CINN_DEVICE_ERROR, CINN_NOWHERE, "cannot use NVRTC: the process is ending");
}

cinn_status cinn_nvrtc_open(cinn_nvrtc *nvrtc, const char **path, int *version, cinn_error *error) {
  if (!cinn_exit_gate_enter()) return refuse_at_exit(error);
  cinn_status status = CINN_OK;
  pthread_mutex_lock(&nvrtc->lock);
  cinn_nvrtc_library *library = nvrtc->library;
  if (!library) {
    library = calloc(1, sizeof *library);
    status = library ? load(library, nvrtc->driver_version, error)
                     : cinn_fail(error, CINN_OUT_OF_MEMORY, CINN_NOWHERE, "out of memory");
    if (status == CINN_OK) {
      nvrtc->library = library;
    } else {
      free(library);
      library = NULL;
    }
  }
  pthread_mutex_unlock(&nvrtc->lock);
  cinn_exit_gate_leave();
  if (library && path) *path = library->path;
  if (library && version) *version = library->version;
  return status;
}

static void *warm(void *nvrtc) {
  cinn_error ignored; // the first compilation meets it again
  cinn_nvrtc_open(nvrtc, NULL, NULL, &ignored);
  return NULL;
}

void cinn_nvrtc_warm_up(cinn_nvrtc *nvrtc) {
  if (pthread_mutex_trylock(&nvrtc->lock)) return; // it is being loaded
  if (!nvrtc->library && !nvrtc->warming) nvrtc->warming = pthread_create(&nvrtc->warmer, NULL, warm, nvrtc) == 0;
  pthread_mutex_unlock(&nvrtc->lock);
}

void cinn_nvrtc_release(cinn_nvrtc *nvrtc) {
  if (nvrtc->warming) pthread_join(nvrtc->warmer, NULL);
  free(nvrtc->library);
}

// Leaves a NUL after the bytes. The size includes NVRTC's own NUL, for text.
static nvrtcResult take(nvrtcProgram program, nvrtcResult (*get_size)(nvrtcProgram, size_t *),
                        nvrtcResult (*get)(nvrtcProgram, char *), char **bytes, size_t *size) {
  nvrtcResult result = get_size(program, size);
  if (result != NVRTC_SUCCESS) return result;
  *bytes = calloc(*size + 1, 1);
  return !*bytes ? NVRTC_ERROR_OUT_OF_MEMORY : *size ? get(program, *bytes) : NVRTC_SUCCESS;
}

// The PTX has the multiply-adds that are wanted, and is what the simulator runs. A driver's own ptxas would fuse more
// wherever a product names no rounding, such as x * s - max(x * s), which then overflows a softmax.
static bool keep_products_rounded(char **ptx) {
  static const char loose[] = "\tmul.f", rounded[] = "\tmul.rn.f";
  size_t size = strlen(*ptx) + 1;
  for (const char *found = *ptx; (found = strstr(found, loose)); found++) size += sizeof rounded - sizeof loose;
  char *copy = malloc(size), *end = copy;
  if (!copy) return false;
  const char *rest = *ptx;
  for (const char *found; (found = strstr(rest, loose)); rest = found + strlen(loose))
    end = stpcpy(mempcpy(end, rest, (size_t)(found - rest)), rounded);
  memcpy(end, rest, strlen(rest) + 1);
  free(*ptx);
  *ptx = copy;
  return true;
}

cinn_status cinn_nvrtc_compile(cinn_nvrtc *nvrtc, const char *name, const char *source, cinn_nvrtc_options options,
                               cinn_nvrtc_output *output, cinn_error *error) {
  *output = (cinn_nvrtc_output){0};
  CINN_TRY(cinn_nvrtc_open(nvrtc, NULL, NULL, error));
  const cinn_nvrtc_library *library = nvrtc->library;
  int nearest = 0;
  for (int i = 0; i < library->architecture_count; i++)
    if (library->architectures[i] <= options.architecture && library->architectures[i] > nearest)
      nearest = library->architectures[i];
  if (!nearest)
    return cinn_fail(error, CINN_DEVICE_ERROR, CINN_NOWHERE, "NVRTC %d.%d cannot compile for sm_%d",
                     library->version / 10, library->version % 10, options.architecture);
  bool native = nearest == options.architecture;

  char target[48];
  snprintf(target, sizeof target, "--gpu-architecture=%s_%d", native ? "sm" : "compute", nearest);
  // By default NVRTC raises the whole process's stack limit, and threads that overlap leave it raised.
  const char *flags[8] = {target, "--std=c++17", options.exact ? "--fmad=false" : "--fmad=true",
                          "--ptxas-options=--fmad=false", "--modify-stack-limit=false"};
  int count = 5;
  if (options.verbose) flags[count++] = "--ptxas-options=-v";
  // Its cache would start the real driver, and hide ptxas's report.
  if (library->version >= FIRST_VERSION_WITH_CACHE) flags[count++] = "--no-cache";

  if (!cinn_exit_gate_enter()) return refuse_at_exit(error);
  nvrtcProgram program = NULL;
  size_t size = 0;
  nvrtcResult result = library->nvrtcCreateProgram(&program, source, name, 0, NULL, NULL);
  if (result == NVRTC_SUCCESS) {
    result = library->nvrtcCompileProgram(program, count, flags);
    nvrtcResult logged =
        take(program, library->nvrtcGetProgramLogSize, library->nvrtcGetProgramLog, &output->log, &size);
    if (result == NVRTC_SUCCESS) result = logged;
    if (result == NVRTC_SUCCESS)
      result = take(program, library->nvrtcGetPTXSize, library->nvrtcGetPTX, &output->ptx, &size);
    if (result == NVRTC_SUCCESS && native)
      result = take(program, library->nvrtcGetCUBINSize, library->nvrtcGetCUBIN, &output->cubin, &output->cubin_size);
    library->nvrtcDestroyProgram(&program);
  }
  cinn_exit_gate_leave();
  if (result == NVRTC_SUCCESS && !keep_products_rounded(&output->ptx)) result = NVRTC_ERROR_OUT_OF_MEMORY;
  if (result == NVRTC_SUCCESS) return CINN_OK;
  // Its front end and ptxas tell of a lack of memory only in the log, and that is no reason to try a lower rung.
  const char *log = output->log ? output->log : "";
  bool lacks_memory = result == NVRTC_ERROR_OUT_OF_MEMORY || strstr(log, "error: out of memory") ||
                      strstr(log, "Memory allocation failure");
  return cinn_fail(error, lacks_memory ? CINN_OUT_OF_MEMORY : CINN_INTERNAL_ERROR, CINN_NOWHERE,
                   "NVRTC cannot compile %s (%s): %s", name, library->nvrtcGetErrorString(result), log);
}

void cinn_nvrtc_output_free(cinn_nvrtc_output *output) {
  free(output->cubin);
  free(output->ptx);
  free(output->log);
  *output = (cinn_nvrtc_output){0};
}

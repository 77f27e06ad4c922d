#include "codegen/cuda/nvrtc.h"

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

enum { MOST_ARCHITECTURES = 64, FIRST_VERSION_WITH_CACHE = 129 };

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

static void *search(void) {
  void *handle = NULL;
  for (size_t i = 0; i < sizeof places / sizeof *places && !handle; i++) {
    const char *root = places[i].variable ? secure_getenv(places[i].variable) : "";
    if (!places[i].folders) {
      handle = open_library("libnvrtc.so.13");
      if (!handle) handle = open_library("libnvrtc.so.12");
    } else if (root && (*root || !places[i].variable)) {
      char pattern[PATH_MAX];
      snprintf(pattern, sizeof pattern, "%s%s/libnvrtc.so.1[2-9]", root, places[i].folders);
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

static cinn_status load(cinn_nvrtc_library *library, cinn_error *error) {
  const char *chosen = secure_getenv("CINN_NVRTC");
  if (chosen && !*chosen) chosen = NULL;
  void *handle = chosen ? open_library(chosen) : search();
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

cinn_status cinn_nvrtc_open(cinn_nvrtc *nvrtc, const char **path, int *version, cinn_error *error) {
  cinn_status status = CINN_OK;
  pthread_mutex_lock(&nvrtc->lock);
  cinn_nvrtc_library *library = nvrtc->library;
  if (!library) {
    library = calloc(1, sizeof *library);
    status = library ? load(library, error) : cinn_fail(error, CINN_OUT_OF_MEMORY, CINN_NOWHERE, "out of memory");
    if (status == CINN_OK) {
      nvrtc->library = library;
    } else {
      free(library);
      library = NULL;
    }
  }
  pthread_mutex_unlock(&nvrtc->lock);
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
  const char *flags[8] = {target, "--std=c++17", options.exact ? "--fmad=false" : "--fmad=true"};
  int count = 3;
  if (options.verbose) flags[count++] = "--ptxas-options=-v";
  // Its cache would start the real driver, and hide ptxas's report.
  if (library->version >= FIRST_VERSION_WITH_CACHE) flags[count++] = "--no-cache";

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
  if (result == NVRTC_SUCCESS) return CINN_OK;
  cinn_status status = result == NVRTC_ERROR_OUT_OF_MEMORY ? CINN_OUT_OF_MEMORY : CINN_INTERNAL_ERROR;
  return cinn_fail(error, status, CINN_NOWHERE, "NVRTC cannot compile %s (%s): %s", name,
                   library->nvrtcGetErrorString(result), output->log ? output->log : "");
}

void cinn_nvrtc_output_free(cinn_nvrtc_output *output) {
  free(output->cubin);
  free(output->ptx);
  free(output->log);
  *output = (cinn_nvrtc_output){0};
}

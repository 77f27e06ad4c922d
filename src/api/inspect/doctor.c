// What this installation can do.
#include "api/support/api.h"
#include "api/support/cache.h"
#include "api/support/json.h"
#include "codegen/cuda/nvrtc.h"
#include "codegen/llvm/target.h"
#include "runtime/device/product.h"

#include <dlfcn.h>

static void release_nvrtc(void *nvrtc) { cinn_nvrtc_release(nvrtc); }
static void release_device(void *device) { cinn_device_release(device); }

static void report_nvrtc(cinn_json *json, int driver_version) {
  cinn_nvrtc *nvrtc = CINN_NEW(json->context, cinn_nvrtc);
  *nvrtc = (cinn_nvrtc){.lock = PTHREAD_MUTEX_INITIALIZER, .driver_version = driver_version};
  cinn_defer(json->context, release_nvrtc, nvrtc);
  const char *path = NULL;
  int version = 0;
  cinn_error error;
  bool ok = cinn_nvrtc_open(nvrtc, &path, &version, &error) == CINN_OK;
  cinn_json_open(json, "nvrtc", '{');
  cinn_json_bool(json, "ok", ok);
  if (ok) {
    cinn_json_string(json, "path", path);
    cinn_json_string(json, "version", cinn_format(json->context, "%d.%d", version / 10, version % 10));
  } else {
    cinn_json_string(json, "error", error.message);
  }
  cinn_json_close(json, '}');
}

// It is only found, since starting it needs a GPU.
static void report_cublas(cinn_json *json, int driver_version) {
  enum { MAJOR, MINOR };
  void *file = NULL;
  cinn_error error;
  Dl_info place;
  int major = 0, minor = 0;
  bool searched = cinn_cublas_find(driver_version, &file, &error) == CINN_OK;
  void *property = file ? dlsym(file, "cublasGetProperty") : NULL;
  int (*ask)(int, int *) = (int (*)(int, int *))property;
  bool ok = ask && dladdr(property, &place) && !ask(MAJOR, &major) && !ask(MINOR, &minor);
  cinn_json_open(json, "cublas", '{');
  cinn_json_bool(json, "ok", ok);
  if (ok) {
    cinn_json_string(json, "path", place.dli_fname);
    cinn_json_string(json, "version", cinn_format(json->context, "%d.%d", major, minor));
  } else {
    cinn_json_string(json, "error",
                     !searched ? error.message
                     : file    ? "the file that was found is not cuBLAS"
                               : "none is found, so a GPU's products run on generated kernels: install the CUDA "
                                 "toolkit or the pip package nvidia-cublas");
  }
  cinn_json_close(json, '}');
}

static void report_device(cinn_json *json, const char *kind) {
  cinn_device *device = NULL;
  bool ok = cinn_device_open(kind, NULL, &device) == CINN_OK;
  cinn_defer(json->context, release_device, device);
  cinn_json_open(json, NULL, '{');
  cinn_json_string(json, "kind", kind);
  cinn_json_bool(json, "ok", ok);
  if (ok) {
    const cinn_device_info *info = cinn_device_describe(device);
    cinn_json_string(json, "name", info->name);
    cinn_json_string(json, "architecture", info->architecture);
    cinn_json_string(json, "driver", info->driver);
    cinn_json_integer(json, "driver_version", info->driver_version);
  } else {
    cinn_json_string(json, "error", cinn_last_error());
  }
  cinn_json_close(json, '}');
}

static void examine(cinn_context *context, void *report) {
  static const char *const kinds[] = {"cuda", "cpu", "sim", "ref"};
  cinn_json json = {.context = context};
  cinn_json_open(&json, NULL, '{');
  cinn_json_string(&json, "version", cinn_version());
  cinn_json_string(&json, "llvm", cinn_llvm_version());
  cinn_device *gpu = NULL; // which decides the NVRTC, and stays open for its own report
  (void)cinn_device_open("cuda", NULL, &gpu);
  cinn_defer(context, release_device, gpu);
  int driver_version = gpu ? cinn_device_describe(gpu)->driver_version : 0;
  report_nvrtc(&json, driver_version);
  report_cublas(&json, driver_version);
  cinn_cache cache;
  cinn_raise_last_error(context, cinn_cache_open(&cache, NULL));
  cinn_json_open(&json, "cache", '{');
  cinn_json_string(&json, "folder", cache.folder);
  cinn_json_bool(&json, "writable", cinn_cache_is_writable(&cache));
  cinn_json_close(&json, '}');
  cinn_json_open(&json, "devices", '[');
  for (int i = 0; i < CINN_COUNT(kinds); i++) report_device(&json, kinds[i]);
  cinn_json_close(&json, ']');
  *(char **)report = cinn_json_finish(&json);
}

cinn_status cinn_doctor(char **report) {
  CINN_API_NEEDS(report);
  *report = NULL;
  return cinn_api_run(examine, (void *)report);
}

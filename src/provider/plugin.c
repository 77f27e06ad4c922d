// What ONNX Runtime sees: a factory, which lists the devices, and a provider for each session.
#include "provider/provider.h"

#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define NAME "CinnExecutionProvider"
#define OPTION_PREFIX "ep.cinnexecutionprovider."

enum { NVIDIA = 0x10de };

const OrtApi *cinn_ort;
const char *cinn_ort_version;

typedef struct provider {
  OrtEp ep; // first, so that its pointer finds the rest
  const OrtLogger *logger;
  cinn_device *device;
  cinn_compile_options options;
  char tuning[PATH_MAX];
} provider;

static const char *provider_name(const OrtEp *ep) { return (void)ep, NAME; }

static OrtStatus *claim(OrtEp *ep, const OrtGraph *graph, OrtEpGraphSupportInfo *claims) {
  return cinn_ort_claim(graph, claims, ((provider *)ep)->logger);
}

typedef struct compile_job {
  const provider *self;
  const OrtGraph *graph;
  const OrtNode *fused;
  OrtNodeComputeInfo **info;
} compile_job;

static void compile_one(cinn_context *context, void *argument) {
  const compile_job *job = argument;
  *job->info = cinn_ort_compile(context, job->graph, job->fused, job->self->device, &job->self->options);
}

static void release_all(OrtEp *ep, OrtNodeComputeInfo **infos, size_t count) {
  (void)ep;
  for (size_t i = 0; i < count; i++)
    if (infos[i]) cinn_ort_release(infos[i]);
}

static OrtStatus *compile(OrtEp *ep, const OrtGraph **graphs, const OrtNode **fused, size_t count,
                          OrtNodeComputeInfo **infos, OrtNode **saved) {
  (void)saved;
  OrtStatus *failure = NULL;
  memset((void *)infos, 0, count * sizeof(OrtNodeComputeInfo *));
  for (size_t i = 0; !failure && i < count; i++)
    failure = cinn_ort_run(compile_one, &(compile_job){(provider *)ep, graphs[i], fused[i], &infos[i]});
  if (!failure) return NULL;
  release_all(ep, infos, count);
  memset((void *)infos, 0, count * sizeof(OrtNodeComputeInfo *));
  return failure;
}

static void log_plan(void *state, const char *line) {
  cinn_ort->ReleaseStatus(cinn_ort->Logger_LogMessage(((provider *)state)->logger, ORT_LOGGING_LEVEL_INFO, line,
                                                      "plugin.c", __LINE__, __func__));
}

// Options.

typedef struct open_job {
  provider *self;
  const OrtSessionOptions *session;
  const char *device;
  cinn_device_options device_options;
} open_job;

static bool as_flag(cinn_context *context, const char *key, const char *value) {
  bool is_on = !strcmp(value, "1") || !strcasecmp(value, "true");
  if (is_on || !strcmp(value, "0") || !strcasecmp(value, "false")) return is_on;
  cinn_raise(context, CINN_BAD_INPUT, CINN_NOWHERE, "cinn's option %s is '%s': use true or false", key, value);
}

static int as_count(cinn_context *context, const char *key, const char *value, int least) {
  char *end = NULL;
  long count = strtol(value, &end, 10);
  if (end != value && !*end && count >= least && count <= INT_MAX) return (int)count;
  cinn_raise(context, CINN_BAD_INPUT, CINN_NOWHERE, "cinn's option %s is '%s': use a whole number from %d", key, value,
             least);
}

static void take_option(cinn_context *context, open_job *job, const char *key, const char *value) {
  cinn_compile_options *options = &job->self->options;
  static const char *const flag_names[] = {"strict", "exact", "batch_invariant", "tf32"};
  bool *const flags[] = {&options->strict, &options->exact, &options->batch_invariant, &options->tf32};
  for (int i = 0; i < CINN_COUNT(flags); i++) {
    if (strcmp(key, flag_names[i]) != 0) continue;
    *flags[i] = as_flag(context, key, value);
    return;
  }
  if (!strcmp(key, "device")) {
    job->device = value;
  } else if (!strcmp(key, "threads")) {
    job->device_options.threads = as_count(context, key, value, 1);
  } else if (!strcmp(key, "max_plans")) {
    options->max_plans = as_count(context, key, value, 1);
  } else if (!strcmp(key, "tuning")) {
    snprintf(job->self->tuning, sizeof job->self->tuning, "%s", value);
    options->tuning = job->self->tuning;
  } else {
    cinn_raise(
        context, CINN_BAD_INPUT, CINN_NOWHERE,
        "cinn has no option '%s': use device, threads, strict, exact, batch_invariant, tf32, max_plans or tuning", key);
  }
}

static void release_pairs(void *pairs) { cinn_ort->ReleaseKeyValuePairs(pairs); }

static void open_provider(cinn_context *context, void *argument) {
  open_job *job = argument;
  OrtKeyValuePairs *entries = NULL;
  const char *const *keys = NULL, *const *values = NULL;
  size_t count = 0;
  CINN_ORT(context, GetSessionOptionsConfigEntries, job->session, &entries);
  cinn_defer(context, release_pairs, entries);
  cinn_ort->GetKeyValuePairs(entries, &keys, &values, &count);
  for (size_t i = 0; i < count; i++)
    if (!strncmp(keys[i], OPTION_PREFIX, strlen(OPTION_PREFIX)))
      take_option(context, job, keys[i] + strlen(OPTION_PREFIX), values[i]);
  const char *ordinal = strchr(job->device, ':');
  if (ordinal) job->device_options.ordinal = as_count(context, "device", ordinal + 1, 0);
  const char *kind = cinn_format(context, "%.*s", (int)strcspn(job->device, ":"), job->device);
  cinn_api_check(context, cinn_device_open(kind, &job->device_options, &job->self->device));
}

// The factory.

static const char *factory_name(const OrtEpFactory *factory) { return (void)factory, NAME; }
static const char *vendor(const OrtEpFactory *factory) { return (void)factory, "cinn"; }
static uint32_t vendor_id(const OrtEpFactory *factory) { return (void)factory, 0; }
static const char *version(const OrtEpFactory *factory) { return (void)factory, cinn_version(); }

static bool gpu_works(int ordinal) {
  cinn_device *device = NULL;
  cinn_status status = cinn_device_open(
      "cuda", &(cinn_device_options){.size = sizeof(cinn_device_options), .ordinal = ordinal}, &device);
  cinn_device_release(device);
  return status == CINN_OK;
}

static OrtStatus *list_devices(OrtEpFactory *factory, const OrtHardwareDevice *const *devices, size_t count,
                               OrtEpDevice **offered, size_t most, size_t *offered_count) {
  OrtStatus *failure = NULL;
  int ordinal = 0;
  *offered_count = 0;
  for (size_t i = 0; !failure && i < count && *offered_count < most; i++) {
    OrtHardwareDeviceType type = cinn_ort->HardwareDevice_Type(devices[i]);
    char name[32] = "cpu";
    if (type != OrtHardwareDeviceType_CPU) {
      if (type != OrtHardwareDeviceType_GPU || cinn_ort->HardwareDevice_VendorId(devices[i]) != NVIDIA ||
          !gpu_works(ordinal++))
        continue;
      snprintf(name, sizeof name, "cuda:%d", ordinal - 1);
    }
    OrtKeyValuePairs *metadata = NULL;
    cinn_ort->CreateKeyValuePairs(&metadata);
    cinn_ort->AddKeyValuePair(metadata, "device", name);
    failure = cinn_ort->GetEpApi()->CreateEpDevice(factory, devices[i], metadata, NULL, &offered[*offered_count]);
    cinn_ort->ReleaseKeyValuePairs(metadata);
    *offered_count += !failure;
  }
  return failure;
}

static void release_provider(OrtEpFactory *factory, OrtEp *ep) {
  (void)factory;
  cinn_device_release(((provider *)ep)->device);
  free(ep);
}

static OrtStatus *create_provider(OrtEpFactory *factory, const OrtHardwareDevice *const *devices,
                                  const OrtKeyValuePairs *const *metadata, size_t count,
                                  const OrtSessionOptions *session, const OrtLogger *logger, OrtEp **ep) {
  (void)devices;
  if (count != 1) return cinn_ort->CreateStatus(ORT_INVALID_ARGUMENT, "cinn runs a session on one device");
  provider *self = calloc(1, sizeof *self);
  if (!self) return cinn_ort->CreateStatus(ORT_EP_FAIL, "out of memory");
  self->ep = (OrtEp){ORT_API_VERSION, .GetName = provider_name, .GetCapability = claim, .Compile = compile,
                     .ReleaseNodeComputeInfos = release_all};
  self->logger = logger;
  self->options = (cinn_compile_options){.size = sizeof self->options, .log = log_plan, .log_state = self};
  OrtStatus *failure = cinn_ort_run(
      open_provider,
      &(open_job){self, session, cinn_ort->GetKeyValue(*metadata, "device"), {.size = sizeof(cinn_device_options)}});
  if (failure) release_provider(factory, &self->ep);
  *ep = failure ? NULL : &self->ep;
  return failure;
}

// All tensors are in ONNX Runtime's own memory, and on no stream.

static OrtStatus *no_allocator(OrtEpFactory *factory, const OrtMemoryInfo *memory, const OrtKeyValuePairs *options,
                               OrtAllocator **allocator) {
  (void)factory, (void)memory, (void)options;
  *allocator = NULL;
  return NULL;
}

static OrtStatus *no_transfer(OrtEpFactory *factory, OrtDataTransferImpl **transfer) {
  (void)factory;
  *transfer = NULL;
  return NULL;
}

static bool no_streams(const OrtEpFactory *factory) { return (void)factory, false; }

// NOLINTBEGIN(readability-identifier-naming): ONNX Runtime looks these up
CINN_API OrtStatus *CreateEpFactories(const char *name, const OrtApiBase *base, const OrtLogger *logger,
                                      OrtEpFactory **factories, size_t most, size_t *count) {
  static OrtEpFactory factory = {ORT_API_VERSION,
                                 .GetName = factory_name,
                                 .GetVendor = vendor,
                                 .GetSupportedDevices = list_devices,
                                 .CreateEp = create_provider,
                                 .ReleaseEp = release_provider,
                                 .GetVendorId = vendor_id,
                                 .GetVersion = version,
                                 .CreateAllocator = no_allocator,
                                 .CreateDataTransfer = no_transfer,
                                 .IsStreamAware = no_streams};
  (void)name, (void)logger;
  cinn_ort = base->GetApi(ORT_API_VERSION);
  if (!cinn_ort) return base->GetApi(1)->CreateStatus(ORT_EP_FAIL, "cinn needs ONNX Runtime 1.24 or later");
  cinn_ort_version = base->GetVersionString();
  *count = most > 0;
  if (most) *factories = &factory;
  return NULL;
}

CINN_API OrtStatus *ReleaseEpFactory(OrtEpFactory *factory) { return (void)factory, NULL; }
// NOLINTEND(readability-identifier-naming)

// A built library on a device: opening it, and loading its kernels.
#include "runtime/instance.h"

#include "runtime/unpack.h"

#include <stdlib.h>
#include <string.h>

static bool describe(cinn_instance *instance, cinn_loaded_plan *plan) {
  const cinn_built_plan *built = plan->built;
  cinn_executable *executable = &plan->executable;
  executable->kernels = calloc((size_t)built->kernel_count + 1, sizeof *executable->kernels);
  executable->constants = calloc((size_t)built->constant_count + 1, sizeof *executable->constants);
  executable->constant_addresses = calloc((size_t)built->constant_count + 1, sizeof(uint64_t));
  if (!executable->kernels || !executable->constants || !executable->constant_addresses) return false;
  executable->storage = &instance->storage;
  executable->measure = built->measure;
  executable->run = built->run;
  executable->kernel_count = built->kernel_count;
  executable->constant_count = built->constant_count;
  executable->checks_indices = built->checks_indices;
  instance->checks_indices |= built->checks_indices;
  for (int i = 0; i < built->kernel_count; i++) {
    executable->kernels[i].first_divisor_slot = built->kernels[i].first_divisor_slot;
    executable->kernels[i].divisor_count = built->kernels[i].divisor_count;
    executable->kernels[i].wide = built->kernels[i].wide;
    executable->kernels[i].product = built->kernels[i].product;
  }
  for (int i = 0; i < built->constant_count; i++)
    executable->constants[i] = (cinn_constant_data){built->constants[i].data, built->constants[i].bytes};
  return true;
}

// The highest level among the library's that this machine runs, or -1.
static int choose_level(const cinn_built_library *library, int most) {
  int chosen = -1;
  for (int i = 0; i < library->plan_count; i++)
    if (library->plans[i].level <= most && library->plans[i].level > chosen) chosen = library->plans[i].level;
  return chosen;
}

cinn_status cinn_built_open(const cinn_built_library *library, const char *driver, int ordinal, int threads,
                            cinn_instance **instance) {
  int most = 0;
  CINN_TRY(cinn_processor_level(&most));
  int level = choose_level(library, most);
  if (level < 0)
    return CINN_BUILT_FAIL(CINN_UNSUPPORTED, "%s was built for newer processors than this one: add x86-64 to --arch",
                           library->descriptor->name);
  cinn_device *device = NULL;
  CINN_TRY(library->open_device(driver, ordinal, threads, &device));
  cinn_instance *made = calloc(1, sizeof *made + (size_t)library->plan_count * sizeof *made->plans);
  if (!made) {
    cinn_device_drop(device);
    return cinn_out_of_memory(cinn_built_error());
  }
  made->library = library;
  made->device = device;
  made->lock = (pthread_mutex_t)PTHREAD_MUTEX_INITIALIZER;
  cinn_storage_init(&made->storage, device);
  for (int i = 0; i < library->plan_count; i++) {
    if (library->plans[i].level != level) continue;
    cinn_loaded_plan *plan = &made->plans[made->plan_count++];
    plan->built = &library->plans[i];
    if (describe(made, plan)) continue;
    cinn_built_close(made);
    return cinn_out_of_memory(cinn_built_error());
  }
  *instance = made;
  return CINN_OK;
}

static void forget_images(cinn_loaded_plan *plan) {
  for (int i = 0; i < 2; i++) {
    free(plan->unpacked[i]);
    plan->unpacked[i] = NULL;
  }
}

void cinn_built_close(cinn_instance *instance) {
  for (cinn_loaded_plan *plan = instance->plans; plan < instance->plans + instance->plan_count; plan++) {
    cinn_executable_release(&plan->executable);
    free(plan->executable.kernels);
    free(plan->executable.constants);
    free(plan->executable.constant_addresses);
    forget_images(plan);
  }
  cinn_storage_release(&instance->storage);
  cinn_device_drop(instance->device);
  free(instance);
}

// A cubin runs on later GPUs of its major version, and PTX on all later ones.
static const cinn_built_images *choose_images(const cinn_built_plan *built, int architecture, bool is_ptx) {
  const cinn_built_images *best = NULL;
  for (int i = 0; i < built->images_count; i++) {
    const cinn_built_images *images = &built->images[i];
    if (images->is_ptx == is_ptx && images->architecture <= architecture &&
        (is_ptx || images->architecture / 10 == architecture / 10) &&
        (!best || images->architecture > best->architecture))
      best = images;
  }
  return best;
}

static cinn_status load_image(cinn_loaded_plan *plan, int variant, const cinn_built_images *images) {
  const cinn_built_plan *built = plan->built;
  unsigned char **bytes = &plan->unpacked[images->is_ptx];
  if (!*bytes) *bytes = cinn_unpack(images->packed, images->offsets[built->kernel_count]);
  if (!*bytes) return cinn_out_of_memory(cinn_built_error());
  cinn_kernel_image image = {.name = built->kernels[variant].name};
  if (images->is_ptx) {
    image.assembly = (const char *)*bytes + images->offsets[variant];
  } else {
    image.binary = *bytes + images->offsets[variant];
    image.binary_size = images->offsets[variant + 1] - images->offsets[variant];
  }
  return cinn_executable_load(&plan->executable, variant, &image, cinn_built_error());
}

static cinn_status load_kernel(const cinn_instance *instance, cinn_loaded_plan *plan, int variant) {
  const cinn_built_kernel *kernel = &plan->built->kernels[variant];
  if (plan->executable.kernels[variant].entry || kernel->product) return CINN_OK;
  if (kernel->original < 0)
    return CINN_BUILT_FAIL(CINN_INTERNAL_ERROR, "internal error: the library lacks the kernel %s", kernel->name);
  if (kernel->original != variant) {
    CINN_TRY(load_kernel(instance, plan, kernel->original));
    cinn_executable_share(&plan->executable, variant, kernel->original);
    return CINN_OK;
  }
  if (kernel->code)
    return cinn_executable_load(&plan->executable, variant,
                                &(cinn_kernel_image){.name = kernel->name, .function = kernel->code},
                                cinn_built_error());
  const char *name = instance->device->info.architecture;
  int architecture = (int)strtol(name + strlen("sm_"), NULL, 10);
  const cinn_built_images *cubins = choose_images(plan->built, architecture, false);
  const cinn_built_images *ptx = choose_images(plan->built, architecture, true);
  if (!cubins && !ptx)
    return CINN_BUILT_FAIL(CINN_UNSUPPORTED, "%s was built for newer GPUs than this one: add %s to --arch",
                           instance->library->descriptor->name, name);
  cinn_status status = cubins ? load_image(plan, variant, cubins) : CINN_DEVICE_ERROR;
  return status == CINN_DEVICE_ERROR && ptx ? load_image(plan, variant, ptx) : status;
}

typedef struct loading {
  const cinn_instance *instance;
  cinn_loaded_plan *plan;
  cinn_status status;
} loading;

static void load_launched(void *state, int variant, const cinn_geometry *geometry) {
  (void)geometry;
  loading *job = state;
  if (job->status == CINN_OK) job->status = load_kernel(job->instance, job->plan, variant);
}

cinn_status cinn_instance_load(cinn_instance *instance, cinn_loaded_plan *plan, const cinn_frame *frame) {
  loading job = {instance, plan, CINN_OK};
  pthread_mutex_lock(&instance->lock);
  if (frame) {
    cinn_executable_rehearse(&plan->executable, frame, load_launched, &job);
  } else {
    for (int i = 0; i < plan->built->kernel_count; i++)
      if (plan->built->kernels[i].original >= 0) load_launched(&job, i, NULL);
    forget_images(plan);
  }
  if (job.status == CINN_OK) job.status = cinn_executable_prepare(&plan->executable, cinn_built_error());
  pthread_mutex_unlock(&instance->lock);
  return job.status;
}

cinn_status cinn_built_prepare(cinn_instance *instance) {
  for (int i = 0; i < instance->plan_count; i++) CINN_TRY(cinn_instance_load(instance, &instance->plans[i], NULL));
  return CINN_OK;
}

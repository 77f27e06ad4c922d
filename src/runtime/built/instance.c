// A built library on a device: opening it, and loading its kernels.
#include "runtime/built/instance.h"

#include "base/fork_gate.h"
#include "runtime/built/unpack.h"

#include <stdlib.h>
#include <string.h>

static cinn_status add_plan(cinn_instance *instance, const cinn_built_plan *built) {
  cinn_loaded_plan *plan = &instance->plans[instance->plan_count++];
  cinn_loaded_function *function = &instance->functions[built->function];
  cinn_routine *routine = &plan->routine;
  plan->built = built;
  routine->layout = built->layout;
  routine->draws = built->draws;
  routine->steps = built->steps.count ? built->steps : cinn_only_launches;
  routine->callees = instance->callees + built->first_stage;
  const cinn_built_function *types = &instance->library->descriptor->functions[built->function];
  cinn_routine_set_ports(routine, types->ports, types->input_count, types->output_count);
  _Atomic(cinn_routine *) *end = &function->callee.routines;
  while (*end) end = &(*end)->next;
  *end = routine;
  return cinn_executable_init(&routine->executable, &built->form, &instance->storage, cinn_built_error());
}

static cinn_status fill_tables(cinn_instance *instance, int level) {
  const cinn_built_library *library = instance->library;
  instance->functions = calloc((size_t)library->function_count, sizeof *instance->functions);
  instance->callees = (cinn_callee **)calloc((size_t)library->function_count, sizeof(cinn_callee *));
  if (!instance->functions || !instance->callees) return cinn_out_of_memory(cinn_built_error());
  for (int i = 0; i < library->function_count; i++) {
    const cinn_built_function *built = &library->descriptor->functions[i];
    instance->functions[i] = (cinn_loaded_function){{.provider = &cinn_built_provider,
                                                     .storage = &instance->storage,
                                                     .input_count = built->input_count,
                                                     .processors = cinn_planned_processors(instance->storage.device)},
                                                    built,
                                                    instance};
    instance->callees[i] = &instance->functions[i].callee;
  }
  for (const cinn_built_plan *plan = library->plans; plan < library->plans + library->plan_count; plan++)
    if (plan->level == level || plan->steps.count) CINN_TRY(add_plan(instance, plan));
  return CINN_OK;
}

// The highest level among the library's that this machine runs, or -1.
static int choose_level(const cinn_built_library *library, int most) {
  int chosen = -1;
  for (int i = 0; i < library->plan_count; i++)
    if (!library->plans[i].steps.count && library->plans[i].level <= most && library->plans[i].level > chosen)
      chosen = library->plans[i].level;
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
  made->lock = (pthread_mutex_t)PTHREAD_MUTEX_INITIALIZER;
  cinn_storage_init(&made->storage, device);
  cinn_status status = fill_tables(made, level);
  if (status == CINN_OK)
    *instance = made;
  else
    cinn_built_close(made);
  return status;
}

static void forget_images(cinn_loaded_plan *plan) {
  for (int i = 0; i < 2; i++) {
    free(plan->unpacked[i]);
    plan->unpacked[i] = NULL;
  }
}

void cinn_built_close(cinn_instance *instance) {
  for (cinn_loaded_plan *plan = instance->plans; plan < instance->plans + instance->plan_count; plan++) {
    cinn_executable_release(&plan->routine.executable);
    forget_images(plan);
  }
  cinn_storage_release(&instance->storage);
  cinn_device_drop(instance->storage.device);
  free(instance->functions);
  free((void *)instance->callees);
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
  if (!*bytes) *bytes = cinn_unpack(images->packed, images->offsets[built->form.kernel_count]);
  if (!*bytes) return cinn_out_of_memory(cinn_built_error());
  cinn_kernel_image image = {.name = built->form.kernels[variant].name,
                             .shared_bytes = built->form.kernels[variant].shared_bytes};
  if (images->is_ptx) {
    image.assembly = (const char *)*bytes + images->offsets[variant];
  } else {
    image.binary = *bytes + images->offsets[variant];
    image.binary_size = images->offsets[variant + 1] - images->offsets[variant];
  }
  return cinn_executable_load(&plan->routine.executable, variant, &image, cinn_built_error());
}

static cinn_status load_kernel(const cinn_instance *instance, cinn_loaded_plan *plan, int variant) {
  cinn_executable *executable = &plan->routine.executable;
  const cinn_kernel_form *kernel = &executable->form.kernels[variant];
  const cinn_built_code *code = &plan->built->code[variant];
  if (executable->kernels[variant].entry || kernel->product) return CINN_OK;
  if (code->original < 0)
    return CINN_BUILT_FAIL(CINN_INTERNAL_ERROR, "internal error: the library lacks the kernel %s", kernel->name);
  if (code->original != variant) {
    CINN_TRY(load_kernel(instance, plan, code->original));
    executable->kernels[variant].entry = executable->kernels[code->original].entry;
    return CINN_OK;
  }
  if (code->code)
    return cinn_executable_load(executable, variant, &(cinn_kernel_image){.name = kernel->name, .function = code->code},
                                cinn_built_error());
  const char *name = instance->storage.device->info.architecture;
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
} loading;

static cinn_status load_launched(void *state, const cinn_launch_request *launch) {
  const loading *job = state;
  return load_kernel(job->instance, job->plan, launch->variant);
}

cinn_status cinn_instance_load(cinn_instance *instance, cinn_loaded_plan *plan, const cinn_frame *frame) {
  cinn_executable *executable = &plan->routine.executable;
  cinn_lock(&instance->lock);
  cinn_status status =
      frame ? cinn_executable_visit(executable, frame, load_launched, &(loading){instance, plan}) : CINN_OK;
  for (int i = 0; !frame && i < executable->form.kernel_count && status == CINN_OK; i++)
    if (plan->built->code[i].original >= 0) status = load_kernel(instance, plan, i);
  if (!frame) forget_images(plan);
  if (status == CINN_OK) status = cinn_executable_prepare(executable, cinn_built_error());
  cinn_unlock(&instance->lock);
  return status;
}

cinn_status cinn_built_prepare(cinn_instance *instance) {
  for (int i = 0; i < instance->plan_count; i++) CINN_TRY(cinn_instance_load(instance, &instance->plans[i], NULL));
  return CINN_OK;
}

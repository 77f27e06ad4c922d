// The device that runs kernels on this process's threads. A launch is done when it returns.
#include "base/fork_gate.h"
#include "runtime/device/device.h"
#include "runtime/device/team.h"

#include <inttypes.h>
#include <omp.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/utsname.h>
#include <unistd.h>

enum { MOST_THREADS = 1024 };

typedef struct cpu_device {
  cinn_device device; // first, so that the host device's functions serve
  cinn_backend backend;
  int threads;
  char name[128];
  struct utsname system;
} cpu_device;

// OpenMP's threads do not survive a fork, and it would wait for them for ever.
static atomic_bool has_forked;
static void note_fork(void) { has_forked = true; }

// LLVM's OpenMP, once started, takes its locks at a fork. A thread inside the gate needs them, so the gate goes first.
static void watch_forks(void) {
  (void)omp_get_max_threads();
  cinn_fork_gate_watch();
  pthread_atfork(NULL, NULL, note_fork);
}

static cinn_status load(cinn_device *device, const cinn_kernel_image *image, void **module, void **entry,
                        cinn_error *error) {
  (void)device;
  *module = NULL;
  *entry = (void *)image->function;
  return *entry ? CINN_OK
                : cinn_fail(error, CINN_BAD_INPUT, CINN_NOWHERE, "%s is not a kernel for the CPU", image->name);
}

static void unload(cinn_device *device, void *module) { (void)device, (void)module; }

int cinn_cpu_thread_limit(const cinn_device *device) { return has_forked ? 1 : ((const cpu_device *)device)->threads; }

int cinn_cpu_threads(const cinn_device *device, cinn_queue queue) {
  int wanted = has_forked ? 1 : queue.threads ? queue.threads : ((const cpu_device *)device)->threads;
  if (wanted <= 0) wanted = omp_get_max_threads();
  return wanted > MOST_THREADS ? MOST_THREADS : wanted;
}

// All threads come, however few the launches can use: OpenMP would end those that a smaller team leaves out.
static cinn_status keep_threads(cinn_device *device, cinn_queue queue, cinn_launch_series *series, void *state) {
  if (queue.team) return series(queue, state);
  return cinn_team_gather(cinn_cpu_threads(device, queue), queue, series, state);
}

typedef struct lone_launch {
  cinn_cpu_kernel *kernel;
  void **parameters;
  const cinn_geometry *geometry;
} lone_launch;

static cinn_status launch_alone(cinn_queue queue, void *state) {
  const lone_launch *own = state;
  cinn_team_launch(queue.team, own->kernel, own->parameters, own->geometry);
  return CINN_OK;
}

static cinn_status launch(cinn_device *device, void *entry, const cinn_geometry *geometry, void **parameters,
                          cinn_queue queue, cinn_error *error) {
  (void)error;
  cinn_cpu_kernel *kernel = (cinn_cpu_kernel *)entry;
  if (!queue.team && cinn_useful_threads(geometry) > 1)
    return keep_threads(device, queue, launch_alone, &(lone_launch){kernel, parameters, geometry});
  cinn_team_launch(queue.team, kernel, parameters, geometry);
  return CINN_OK;
}

static void destroy(cinn_device *device) { free(device); }

static void read_name(cpu_device *cpu) {
  FILE *file = fopen("/proc/cpuinfo", "re");
  char line[256];
  while (file && !*cpu->name && fgets(line, sizeof line, file)) (void)sscanf(line, "model name : %127[^\n]", cpu->name);
  if (file) fclose(file);
  if (!*cpu->name) snprintf(cpu->name, sizeof cpu->name, "%s", cpu->system.machine);
}

static uint64_t largest_cache(void) {
  long third = sysconf(_SC_LEVEL3_CACHE_SIZE), second = sysconf(_SC_LEVEL2_CACHE_SIZE);
  return (uint64_t)(third > 0 ? third : second > 0 ? second : 0);
}

cinn_status cinn_cpu_device_open(int64_t threads, cinn_device **device, cinn_error *error) {
  static pthread_once_t once = PTHREAD_ONCE_INIT;
  if (threads < 0 || threads > MOST_THREADS)
    return cinn_fail(error, CINN_BAD_INPUT, CINN_NOWHERE, "cannot use %" PRId64 " threads: give 1 to %d", threads,
                     MOST_THREADS);
  pthread_once(&once, watch_forks);
  cinn_device *host = NULL;
  CINN_TRY(cinn_host_device_open(&host, error));
  cpu_device *cpu = realloc(host, sizeof *cpu);
  if (!cpu) {
    cinn_device_drop(host);
    return cinn_out_of_memory(error);
  }
  memset(&cpu->backend, 0, sizeof *cpu - offsetof(cpu_device, backend));
  cpu->backend = *cpu->device.backend;
  cpu->backend.load = load;
  cpu->backend.unload = unload;
  cpu->backend.launch = launch;
  cpu->backend.keep_threads = keep_threads;
  cpu->backend.turn_threads = cinn_team_turn;
  cpu->backend.destroy = destroy;
  cpu->device.backend = &cpu->backend;
  cpu->threads = (int)threads;
  uname(&cpu->system);
  read_name(cpu);
  cinn_device_info *info = &cpu->device.info;
  info->kind = "cpu";
  info->name = cpu->name;
  info->note = cpu->device.note;
  info->architecture = cpu->system.machine;
  info->processors = threads ? cpu->threads : omp_get_max_threads();
  // A caller such as PyTorch may raise OpenMP's count later.
  int workers = threads || info->processors > omp_get_num_procs() ? info->processors : omp_get_num_procs();
  cpu->device.most_workers = workers < MOST_THREADS ? workers : MOST_THREADS;
  info->cache_bytes = largest_cache();
  *device = &cpu->device;
  return CINN_OK;
}

// Each worker has a share of a launch's tasks: neighbours, and the same from call to call, so that it finds their data
// in its core's cache. It takes them from the front. Once it has none left, it steals from the back of the others'
// shares.
#include "runtime/device/team.h"

#include "base/clock.h"
#include "runtime/device/crowding.h"
#include "runtime/device/watched.h"

#include <omp.h>
#include <stdalign.h>

enum {
  CACHE_LINE = 64,
  BATCH_BITS = 24,
  MOST_BATCHES = (1 << BATCH_BITS) - 1, // a batch is one task, unless there are more than this
  CLAIMED_PART = 8,                     // of what is left of a share: few claims, and small ones at the end
  DISMISSED = 1,                        // launches have even numbers
};

// The batches [first, end), for workers below `width`. One word holds it all, so a thread that is late and claims from
// a later launch than it meant to has still made a sound claim.
typedef struct share {
  alignas(CACHE_LINE) atomic_uint_least64_t word;
} share;

static inline uint64_t share_word(uint64_t first, uint64_t end, uint64_t width) {
  return first | end << BATCH_BITS | width << 2 * BATCH_BITS;
}

// Only a thread with a claim may read it: the leader writes the next one once all claims are done.
typedef struct launch {
  cinn_cpu_kernel *kernel;
  void **parameters;
  int64_t tasks, height, batch_size;
  int64_t batches; // 0 unless each share is taken from its end
} launch;

typedef struct cinn_team {
  alignas(CACHE_LINE) cinn_watched number; // of the launch
  atomic_int width;                        // its workers; a hint where to look, which may be stale
  launch launch;
  share *shares;
  alignas(CACHE_LINE) cinn_watched unfinished; // batches; after the last launch, threads that have yet to leave
  alignas(CACHE_LINE) int size;                // this line is the leader's
  unsigned launch_count;
  bool goes_backward;
} cinn_team;

static inline void run_tasks(const launch *own, int64_t first, int64_t end, int worker) {
  for (int64_t task = end - 1; own->batches && task >= first; task--)
    own->kernel(own->parameters, task / own->height, task % own->height, worker);
  if (own->batches) return;
  int64_t x = first / own->height, y = first % own->height;
  for (int64_t task = first; task < end; task++) {
    own->kernel(own->parameters, x, y, worker);
    if (++y == own->height) x++, y = 0;
  }
}

// Runs batches of that share until it has none for this worker.
static void drain(cinn_team *team, int owner, int worker) {
  atomic_uint_least64_t *shared = &team->shares[owner].word;
  unsigned done = 0;
  for (uint64_t word = atomic_load_explicit(shared, memory_order_relaxed);;) {
    uint64_t first = word & MOST_BATCHES, end = word >> BATCH_BITS & MOST_BATCHES, width = word >> 2 * BATCH_BITS;
    if (first == end || (uint64_t)worker >= width) break;
    uint64_t count = (end - first + CLAIMED_PART - 1) / CLAIMED_PART, start = owner == worker ? first : end - count;
    uint64_t rest = owner == worker ? share_word(first + count, end, width) : share_word(first, start, width);
    if (!atomic_compare_exchange_weak_explicit(shared, &word, rest, memory_order_acquire, memory_order_relaxed))
      continue;
    const launch *own = &team->launch;
    uint64_t all = (uint64_t)own->batches;
    if (all) start = all * (uint64_t)owner / width + all * (uint64_t)(owner + 1) / width - start - count;
    int64_t last = (int64_t)(start + count) * own->batch_size;
    run_tasks(own, (int64_t)start * own->batch_size, last < own->tasks ? last : own->tasks, worker);
    done += (unsigned)count;
    word = atomic_load_explicit(shared, memory_order_relaxed);
  }
  if (done) cinn_watched_subtract(&team->unfinished, done);
}

static void take_part(cinn_team *team, int worker) {
  int width = atomic_load_explicit(&team->width, memory_order_relaxed);
  if (worker >= width) return;
  drain(team, worker, worker);
  for (int i = 1; i < width && cinn_watched_value(&team->unfinished); i++) drain(team, (worker + i) % width, worker);
}

void cinn_team_launch(cinn_team *team, cinn_cpu_kernel *kernel, void **parameters, const cinn_geometry *geometry) {
  int64_t tasks = geometry->grid[0] * geometry->grid[1], width = cinn_useful_threads(geometry);
  if (!team || team->size == 1 || width <= 1) {
    for (int64_t x = 0; x < geometry->grid[0]; x++)
      for (int64_t y = 0; y < geometry->grid[1]; y++) kernel(parameters, x, y, 0);
    return;
  }
  if (width > team->size) width = team->size;
  int64_t batch_size = (tasks - 1) / MOST_BATCHES + 1, batches = (tasks - 1) / batch_size + 1;
  cinn_watched_set(&team->unfinished, (unsigned)batches);
  team->launch = (launch){kernel, parameters, tasks, geometry->grid[1], batch_size, team->goes_backward ? batches : 0};
  atomic_store_explicit(&team->width, (int)width, memory_order_relaxed);
  for (int64_t i = 0; i < width; i++)
    atomic_store_explicit(&team->shares[i].word, share_word(batches * i / width, batches * (i + 1) / width, width),
                          memory_order_release);
  cinn_watched_set(&team->number, 2 * ++team->launch_count);
  take_part(team, 0);
  cinn_watched_await_zero(&team->unfinished);
}

void cinn_team_turn(cinn_team *team) { team->goes_backward = !team->goes_backward; }

static void follow(cinn_team *team, int worker) {
  for (unsigned number = 0; (number = cinn_watched_await_change(&team->number, number)) != DISMISSED;)
    take_part(team, worker);
  cinn_watched_subtract(&team->unfinished, 1);
}

// OpenMP's own barrier follows, but that spins, perhaps on the very core that a late thread needs.
static void dismiss(cinn_team *team) {
  cinn_watched_set(&team->unfinished, (unsigned)team->size - 1);
  cinn_watched_set(&team->number, DISMISSED);
  cinn_watched_await_zero(&team->unfinished);
}

cinn_status cinn_team_gather(int threads, cinn_queue queue, cinn_launch_series *lead, void *state) {
  static _Thread_local cinn_crowding crowding; // as OpenMP's threads are
  cinn_team team = {.size = 1};
  queue.team = &team;
  if (threads == 1) return lead(queue, state);
  int64_t start = cinn_nanoseconds(), worked = 0;
  threads = cinn_crowding_allows(&crowding, threads, start);
  if (threads == 1) return lead(queue, state);
  share shares[threads];
  for (int i = 0; i < threads; i++) atomic_init(&shares[i].word, 0);
  team.shares = shares;
  cinn_status status = CINN_OK;
#pragma omp parallel num_threads(threads)
  if (omp_get_thread_num() > 0) {
    follow(&team, omp_get_thread_num());
  } else {
    team.size = omp_get_num_threads(); // OpenMP may give fewer, as inside another region
    int64_t gathered = cinn_nanoseconds();
    status = lead(queue, state);
    worked = cinn_nanoseconds() - gathered;
    dismiss(&team);
  }
  int64_t end = cinn_nanoseconds();
  cinn_crowding_note(&crowding, team.size, worked, end - start - worked, end);
  return status;
}

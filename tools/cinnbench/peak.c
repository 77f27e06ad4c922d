// This file alone is compiled with contraction, so that `a * b + c` is one instruction wherever there is such.
#include "cinnbench/peak.h"

#include <math.h>
#include <pthread.h>
#include <stdlib.h>
#include <string.h>

// Enough independent chains to fill every multiplier's pipeline, and few enough to stay in registers.
#ifdef __aarch64__
enum { CHAINS = 24 };
#else
enum { CHAINS = 12 };
#endif
enum { STEPS = 1024, WINDOWS = 40 };
static const double window_seconds = 2.5e-3;

// Does CHAINS * STEPS multiply-adds of vectors. The result depends on them all.
typedef double burst(double seed);

#define BURST(name, element, bytes, ...)                                                                               \
  __VA_ARGS__ static double name(double seed) {                                                                        \
    typedef element vector __attribute__((vector_size(bytes)));                                                        \
    vector zero = {0}, factor = zero + (element)0.75, term = zero + (element)seed, chains[CHAINS], total = zero;       \
    for (int i = 0; i < CHAINS; i++) chains[i] = term + (element)i;                                                    \
    for (int step = 0; step < STEPS; step++) {                                                                         \
      _Pragma("GCC unroll 24") for (int i = 0; i < CHAINS; i++) chains[i] = chains[i] * factor + term;                 \
    }                                                                                                                  \
    for (int i = 0; i < CHAINS; i++) total += chains[i];                                                               \
    double sum = 0;                                                                                                    \
    for (size_t lane = 0; lane < sizeof total / sizeof(element); lane++) sum += total[lane];                           \
    return sum;                                                                                                        \
  }

BURST(narrow_128, float, 16, )
BURST(wide_128, double, 16, )
#ifdef __x86_64__
BURST(narrow_256, float, 32, __attribute__((target("avx,fma"))))
BURST(wide_256, double, 32, __attribute__((target("avx,fma"))))
BURST(narrow_512, float, 64, __attribute__((target("avx512f"))))
BURST(wide_512, double, 64, __attribute__((target("avx512f"))))
#endif

typedef struct bursts {
  burst *narrow, *wide;
  int vector_bits;
} bursts;

static bursts widest_bursts(void) {
#ifdef __x86_64__
  if (__builtin_cpu_supports("avx512f")) return (bursts){narrow_512, wide_512, 512};
  if (__builtin_cpu_supports("fma")) return (bursts){narrow_256, wide_256, 256};
#endif
  return (bursts){narrow_128, wide_128, 128};
}

// All threads count in the same windows of time, so those that share a core are not counted twice.
typedef struct runner {
  pthread_t thread;
  burst *work;
  double start;
  int counts[WINDOWS];
} runner;

static void *run(void *state) {
  runner *self = state;
  volatile double seed = 1, result; // keeps each burst from being hoisted or dropped
  for (;;) {
    result = self->work(seed);
    double window = (clock_seconds() - self->start) / window_seconds;
    if (window >= WINDOWS) break;
    self->counts[(int)window]++;
  }
  (void)result;
  return NULL;
}

// Multiply-adds each second in the best window, which other work has disturbed the least.
static bool measure_rate(burst *work, int lanes, int threads, double *rate, failure *error) {
  runner *runners = allocate((size_t)threads, sizeof *runners);
  int started = 0, code = 0;
  for (double start = clock_seconds(); started < threads; started++) {
    runners[started] = (runner){.work = work, .start = start};
    code = pthread_create(&runners[started].thread, NULL, run, &runners[started]);
    if (code) break;
  }
  for (int i = 0; i < started; i++) pthread_join(runners[i].thread, NULL);
  *rate = 0;
  for (int window = 0; window < WINDOWS; window++) {
    double count = 0;
    for (int i = 0; i < started; i++) count += runners[i].counts[window];
    *rate = fmax(*rate, count * CHAINS * STEPS * lanes / window_seconds);
  }
  free(runners);
  return !code || FAIL(error, "cannot start a thread to measure the FMA peak: %s", strerror(code));
}

bool peak_measure(int threads, peak *result, failure *error) {
  bursts chosen = widest_bursts();
  peak found = {.vector_bits = chosen.vector_bits};
  bool ok = measure_rate(chosen.narrow, chosen.vector_bits / 32, threads, &found.narrow, error) &&
            measure_rate(chosen.wide, chosen.vector_bits / 64, threads, &found.wide, error);
  if (ok) *result = found;
  return ok;
}

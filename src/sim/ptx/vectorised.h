// Marks for the loops that the simulator spends its time in. What a VECTORISED function calls must be INLINE.
#pragma once

// The loader picks AVX2 code where the processor has it. It does so before ThreadSanitizer is ready.
#if defined(__x86_64__) && !defined(__clang__) && __GNUC__ >= 12 && !defined(__SANITIZE_THREAD__)
#define VECTORISED __attribute__((target_clones("arch=x86-64-v3", "default")))
#else
#define VECTORISED
#endif

#define INLINE static inline __attribute__((always_inline))

// A short loop that is unrolled first is no longer vectorised.
#define ROLLED _Pragma("GCC unroll 1")

#include "runtime/built/instance.h"

#if defined(__x86_64__)
#include <cpuid.h>
#include <stdlib.h>
#include <string.h>

enum { SAVES_AVX = 0x6, SAVES_AVX512 = 0xe6 }; // the registers that the operating system keeps

static bool has(unsigned bits, unsigned wanted) { return (bits & wanted) == wanted; }

static int detect(void) {
  unsigned a, b, c, d, basic = 0, extended = 0, seventh = 0, saved = 0;
  __get_cpuid(1, &a, &b, &basic, &d);
  __get_cpuid(0x80000001, &a, &b, &extended, &d);
  __get_cpuid_count(7, 0, &a, &seventh, &c, &d);
  if (!has(basic, bit_SSE3 | bit_SSSE3 | bit_SSE4_1 | bit_SSE4_2 | bit_POPCNT | bit_CMPXCHG16B) ||
      !has(extended, bit_LAHF_LM))
    return 1;
  if (has(basic, bit_OSXSAVE)) __asm__ volatile("xgetbv" : "=a"(saved), "=d"(d) : "c"(0));
  if (!has(saved, SAVES_AVX) || !has(basic, bit_AVX | bit_FMA | bit_F16C | bit_MOVBE) || !has(extended, bit_LZCNT) ||
      !has(seventh, bit_AVX2 | bit_BMI | bit_BMI2))
    return 2;
  unsigned avx512 = bit_AVX512F | bit_AVX512BW | bit_AVX512CD | bit_AVX512DQ | bit_AVX512VL;
  return has(saved, SAVES_AVX512) && has(seventh, avx512) ? 4 : 3;
}

cinn_status cinn_processor_level(int *level) {
  static const char *const names[] = {"native", "x86-64", "x86-64-v2", "x86-64-v3", "x86-64-v4"};
  const char *allowed = secure_getenv("CINN_CPU");
  *level = detect();
  if (!allowed || !*allowed) return CINN_OK;
  for (int i = 0; i < (int)(sizeof names / sizeof *names); i++) {
    if (strcmp(allowed, names[i]) != 0) continue;
    if (i && i < *level) *level = i;
    return CINN_OK;
  }
  return CINN_BUILT_FAIL(CINN_BAD_INPUT, "CINN_CPU is '%s': use native, x86-64, x86-64-v2, x86-64-v3 or x86-64-v4",
                         allowed);
}
#else
cinn_status cinn_processor_level(int *level) {
  *level = 0;
  return CINN_OK;
}
#endif

#include "codegen/llvm/processor.h"

#include "codegen/llvm/target.h"

#include <pthread.h>
#include <stdio.h>
#include <string.h>
#include <sys/auxv.h>

#if defined(__x86_64__)
#define SECOND_LEVEL "+sse2,+ssse3,+sse4.2,+popcnt,+cx16"
#define THIRD_LEVEL SECOND_LEVEL ",+avx2,+fma,+f16c,+bmi,+bmi2,+lzcnt,+movbe"
#define LEVEL_NAMES ", x86-64, x86-64-v2, x86-64-v3 or x86-64-v4"
static const cinn_processor levels[] = {
    {"x86-64", "+sse2", 16, 16, false, "llvm.x86.sse2.pmadd.wd", NULL, CINN_NO_DOTS},
    {"x86-64-v2", SECOND_LEVEL, 16, 16, false, "llvm.x86.sse2.pmadd.wd", "llvm.x86.ssse3.pmadd.ub.sw.128",
     CINN_NO_DOTS},
    {"x86-64-v3", THIRD_LEVEL, 32, 16, true, "llvm.x86.avx2.pmadd.wd", "llvm.x86.avx2.pmadd.ub.sw", CINN_NO_DOTS},
    {"x86-64-v4", THIRD_LEVEL ",+avx512f,+avx512bw,+avx512cd,+avx512dq,+avx512vl", 64, 32, true,
     "llvm.x86.avx512.pmaddw.d.512", "llvm.x86.avx512.pmaddubs.w.512", CINN_NO_DOTS},
};
#else
#define LEVEL_NAMES " or generic"
static const cinn_processor levels[] = {{"generic", "", 16, 32, true, NULL, NULL, CINN_NO_DOTS}};
#endif

static cinn_processor native;

static bool lists(const char *features, const char *feature, size_t length) {
  for (const char *at = features; (at = memmem(at, strlen(at), feature, length)); at += length)
    if (at[length] == ',' || !at[length]) return true;
  return false;
}

static bool has_all(const char *features, const char *wanted) {
  for (size_t length; (length = strcspn(wanted, ",")); wanted += length + (wanted[length] == ','))
    if (!lists(features, wanted, length)) return false;
  return true;
}

static void detect(void) {
  const char *features = LLVMGetHostCPUFeatures(), *name = LLVMGetHostCPUName();
  native = levels[0];
  if (!features || !name) return;
  for (int i = 0; i < CINN_COUNT(levels); i++)
    if (has_all(features, levels[i].features)) native = levels[i];
  if (strcmp(name, "generic") != 0) native.name = name; // else the processor is newer than LLVM
  native.features = features;
  if (has_all(features, native.vector_bytes == 64 ? "+avx512vnni" : "+avx2,+avxvnni")) native.dots = CINN_MIXED_DOTS;
#if defined(__aarch64__)
  // LLVM 14 does not report it.
  if (getauxval(AT_HWCAP) & HWCAP_ASIMDDP &&
      asprintf((char **)&native.features, "%s,+dotprod", *features ? features : "+neon") > 0)
    native.dots = CINN_SIGNED_DOTS;
#endif
}

const cinn_processor *cinn_processor_find(const char *name) {
  static pthread_once_t once = PTHREAD_ONCE_INIT;
  for (int i = 0; i < CINN_COUNT(levels); i++)
    if (!strcmp(name, levels[i].name)) return &levels[i];
  if (strcmp(name, "native") != 0) return NULL;
  pthread_once(&once, detect);
  return &native;
}

const char *cinn_processor_names(void) { return "native" LEVEL_NAMES; }

bool cinn_processor_is_present(const cinn_processor *processor) {
  const cinn_processor *own = cinn_processor_find("native");
  return processor == own || has_all(own->features, processor->features);
}

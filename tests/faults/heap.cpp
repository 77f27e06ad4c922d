#include "heap.h"

#include <atomic>
#include <cerrno>
#include <cstdlib>
#include <filesystem>
#include <mutex>
#include <pthread.h>
#include <sys/mman.h>
#include <unordered_map>

namespace {

struct Ledger {
  std::mutex lock;
  std::unordered_map<void *, size_t> sizes;
  Refusal refusal;
  long requests = 0;
  bool in_step = false, is_refusing = false;
};

// Never destroyed, since a thread may outlive main.
Ledger &ledger = *new Ledger;

bool Refuses(bool in_arena = false) {
  std::lock_guard<std::mutex> guard(ledger.lock);
  if (!ledger.in_step || (in_arena && !ledger.refusal.in_arenas)) return false;
  bool met = ++ledger.requests == ledger.refusal.nth;
  ledger.is_refusing |= met && ledger.refusal.lasts;
  if (met || ledger.is_refusing) errno = ENOMEM;
  return met || ledger.is_refusing;
}

void *Note(void *block, size_t size) {
  std::lock_guard<std::mutex> guard(ledger.lock);
  if (block && block != MAP_FAILED) ledger.sizes[block] = size;
  return block;
}

void *Forget(void *block) {
  std::lock_guard<std::mutex> guard(ledger.lock);
  ledger.sizes.erase(block);
  return block;
}

} // namespace

std::ostream &operator<<(std::ostream &out, const Holdings &held) {
  return out << held.bytes << " bytes in " << held.blocks << " blocks, and " << held.files << " files";
}

Holdings Held() {
  Holdings held;
  held.files = static_cast<size_t>(std::distance(std::filesystem::directory_iterator("/proc/self/fd"), {}));
  std::lock_guard<std::mutex> guard(ledger.lock);
  held.blocks = ledger.sizes.size();
  for (const auto &[block, size] : ledger.sizes) held.bytes += size;
  return held;
}

void Refuse(Refusal refusal) {
  std::lock_guard<std::mutex> guard(ledger.lock);
  ledger.refusal = refusal;
  ledger.requests = 0;
}

void BeginStep() {
  std::lock_guard<std::mutex> guard(ledger.lock);
  ledger.in_step = true;
}

void EndStep() {
  std::lock_guard<std::mutex> guard(ledger.lock);
  ledger.in_step = ledger.is_refusing = false;
}

long RequestsMade() {
  std::lock_guard<std::mutex> guard(ledger.lock);
  return ledger.requests;
}

// NOLINTBEGIN(bugprone-reserved-identifier): the linker's names
extern "C" {
void *cinn_arena_alloc(struct cinn_arena *arena, size_t size);
#define WRAP(name) decltype(name) __real_##name
WRAP(cinn_arena_alloc);
WRAP(malloc);
WRAP(calloc);
WRAP(realloc);
WRAP(aligned_alloc);
WRAP(posix_memalign);
WRAP(free);
WRAP(mmap);
WRAP(munmap);
WRAP(pthread_create);

void *__wrap_cinn_arena_alloc(cinn_arena *arena, size_t size) {
  return Refuses(true) ? nullptr : __real_cinn_arena_alloc(arena, size);
}

void *__wrap_malloc(size_t size) { return Refuses() ? nullptr : Note(__real_malloc(size), size); }

void *__wrap_calloc(size_t count, size_t size) {
  return Refuses() ? nullptr : Note(__real_calloc(count, size), count * size);
}

void *__wrap_realloc(void *old, size_t size) {
  return Refuses() ? nullptr : Note(__real_realloc(Forget(old), size), size);
}

void *__wrap_aligned_alloc(size_t alignment, size_t size) {
  return Refuses() ? nullptr : Note(__real_aligned_alloc(alignment, size), size);
}

int __wrap_posix_memalign(void **block, size_t alignment, size_t size) {
  int problem = Refuses() ? ENOMEM : __real_posix_memalign(block, alignment, size);
  if (!problem) Note(*block, size);
  return problem;
}

void __wrap_free(void *block) { __real_free(Forget(block)); }

void *__wrap_mmap(void *place, size_t size, int protection, int flags, int file, off_t offset) {
  return Refuses() ? MAP_FAILED : Note(__real_mmap(place, size, protection, flags, file, offset), size);
}

int __wrap_munmap(void *mapping, size_t size) { return __real_munmap(Forget(mapping), size); }

int __wrap_pthread_create(pthread_t *thread, const pthread_attr_t *attributes, void *(*work)(void *), void *argument) {
  return Refuses() ? EAGAIN : __real_pthread_create(thread, attributes, work, argument);
}
}
// NOLINTEND(bugprone-reserved-identifier)

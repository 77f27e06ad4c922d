#include "runtime/run/faults.h"

#include "base/fork_gate.h"
#include "runtime/device/driver.h"

#include <inttypes.h>
#include <sched.h>
#include <stdlib.h>

// The first two records belong to no stream. Streams beyond the last record share the first. Those that
// calls claim come after them.
enum { SHARED, FATAL, FIRST_STREAM, RECORDS = 64, CLAIMS = 64 };

struct cinn_fault_page {
  cinn_fault_page *next;
  cinn_fault_record *records;
  uint64_t address;
  _Atomic(uintptr_t) streams[RECORDS]; // taken in order
  atomic_bool is_claimed[CLAIMS];
  // The rest are under the storage's lock.
  bool is_taken, was_told[RECORDS];
  cinn_fault_sites sites;
};

cinn_status cinn_fault_error(cinn_fault_sites sites, const cinn_fault_record *fault, cinn_error *error) {
  return cinn_fail(error, CINN_BAD_INPUT,
                   fault->site <= (uint32_t)sites.count ? sites.items[fault->site - 1] : CINN_NOWHERE,
                   "index %" PRId64 " is out of range for an axis of size %" PRId64, fault->index, fault->size);
}

static bool has_fault(const cinn_fault_page *page, int place) {
  return __atomic_load_n(&page->records[place].site, __ATOMIC_ACQUIRE) != 0;
}

static bool is_free(const cinn_fault_page *page) {
  bool is_busy = page->is_taken;
  for (int i = 0; i < RECORDS; i++) is_busy |= has_fault(page, i);
  return !is_busy;
}

static cinn_status add_page(cinn_storage *storage, cinn_fault_page **added, cinn_error *error) {
  cinn_fault_page *page = calloc(1, sizeof *page);
  if (!page) return cinn_out_of_memory(error);
  void *records = NULL;
  cinn_status status = storage->device->backend->allocate_mapped(
      storage->device, (RECORDS + CLAIMS) * sizeof *page->records, &records, &page->address, error);
  if (status != CINN_OK) {
    free(page);
    return status;
  }
  page->records = records;
  page->records[FATAL].is_fatal = true;
  page->next = storage->fault_pages;
  storage->fault_pages = *added = page;
  return CINN_OK;
}

cinn_status cinn_fault_page_take(cinn_storage *storage, cinn_fault_sites sites, cinn_fault_page **page,
                                 cinn_error *error) {
  cinn_lock(&storage->lock);
  cinn_fault_page *found = storage->fault_pages;
  while (found && !is_free(found)) found = found->next;
  cinn_status status = found ? CINN_OK : add_page(storage, &found, error);
  if (found) {
    found->is_taken = true;
    found->sites = sites;
  }
  cinn_unlock(&storage->lock);
  *page = found;
  return status;
}

void cinn_fault_page_give_back(cinn_storage *storage, cinn_fault_page *page) {
  cinn_lock(&storage->lock);
  page->is_taken = false;
  page->sites = (cinn_fault_sites){0};
  cinn_unlock(&storage->lock);
}

void cinn_fault_pages_free(cinn_storage *storage) {
  for (cinn_fault_page *page = storage->fault_pages, *next; page; page = next) {
    next = page->next;
    storage->device->backend->free_mapped(storage->device, page->records);
    free(page);
  }
}

uint64_t cinn_fault_address(cinn_fault_page *page, void *stream, bool is_captured, bool is_fatal) {
  int place = is_fatal ? FATAL : SHARED;
  uintptr_t key = cinn_stream_key(stream);
  for (int i = FIRST_STREAM; i < RECORDS && place == SHARED && !is_captured; i++) {
    uintptr_t found = page->streams[i];
    if ((!found && atomic_compare_exchange_strong(&page->streams[i], &found, key)) || found == key) place = i;
  }
  return page->address + (uint64_t)place * sizeof *page->records;
}

uint64_t cinn_fault_claim(cinn_fault_page *page) {
  for (;; sched_yield())
    for (int i = 0; i < CLAIMS; i++)
      if (!atomic_exchange(&page->is_claimed[i], true))
        return page->address + (uint64_t)(RECORDS + i) * sizeof *page->records;
}

cinn_fault_record cinn_fault_end_claim(cinn_fault_page *page, uint64_t address) {
  size_t place = (address - page->address) / sizeof *page->records;
  cinn_fault_record found = page->records[place];
  page->records[place].site = 0;
  page->is_claimed[place - RECORDS] = false;
  return found;
}

static cinn_status take(cinn_fault_page *page, int place, bool is_own, cinn_error *error) {
  if (!has_fault(page, place) || (!is_own && page->was_told[place])) return CINN_OK;
  cinn_status status = cinn_fault_error(page->sites, &page->records[place], error);
  page->was_told[place] = !is_own;
  if (is_own) __atomic_store_n(&page->records[place].site, 0, __ATOMIC_RELEASE);
  return status;
}

cinn_status cinn_take_fault(cinn_storage *storage, cinn_occasion occasion, void *stream, cinn_error *error) {
  uintptr_t key = cinn_stream_key(stream);
  bool takes_all = occasion == CINN_ON_POLL || (occasion == CINN_ON_WAIT && key == (uintptr_t)CU_STREAM_LEGACY);
  for (cinn_fault_page *page = storage->fault_pages; page; page = page->next)
    for (int i = 0; i < RECORDS && (i < FIRST_STREAM || page->streams[i]); i++) {
      bool is_own = takes_all || i < FIRST_STREAM || page->streams[i] == key;
      if (!has_fault(page, i) || (!is_own && occasion == CINN_ON_CALL)) continue;
      cinn_lock(&storage->lock);
      cinn_status status = take(page, i, is_own, error);
      cinn_unlock(&storage->lock);
      CINN_TRY(status);
    }
  return CINN_OK;
}

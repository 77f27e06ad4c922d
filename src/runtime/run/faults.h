// How a kernel's index out of range becomes an error.
//
// On a CPU each call has a record of its own. A GPU's kernels run after their call has returned, so each plan has a
// page of mapped records, one for each stream, and the error waits there for someone to take it. Thread-safe.
#pragma once

#include "runtime/run/storage.h"

// Where each of a plan's index checks comes from.
typedef struct cinn_fault_sites {
  const cinn_location *items;
  int count;
} cinn_fault_sites;

cinn_status cinn_fault_error(cinn_fault_sites sites, const cinn_fault_record *fault, cinn_error *error);

typedef struct cinn_fault_page cinn_fault_page;

// The sites must live until the page is given back, once its kernels have run. An error that it holds then is kept.
cinn_status cinn_fault_page_take(cinn_storage *storage, cinn_fault_sites sites, cinn_fault_page **page,
                                 cinn_error *error);
void cinn_fault_page_give_back(cinn_storage *storage, cinn_fault_page *page);
void cinn_fault_pages_free(cinn_storage *storage);
// The record for a call's kernels. Those of a captured call may run on any stream.
uint64_t cinn_fault_address(cinn_fault_page *page, void *stream, bool is_captured, bool is_fatal);
// A record for one call alone, which waits for its kernels and then ends the claim and reads it.
uint64_t cinn_fault_claim(cinn_fault_page *page);
cinn_fault_record cinn_fault_end_claim(cinn_fault_page *page, uint64_t address);

// Who asks decides which streams' errors are taken. Built libraries are told this, so the values may not change.
typedef enum cinn_occasion {
  CINN_ON_POLL = 0, // all
  CINN_ON_CALL = 1, // the stream's own
  // The same, or for the legacy stream all. Events may have ordered the stream after another, so it is also told once
  // of another's error, which stays for that stream.
  CINN_ON_WAIT = 2,
  CINN_ON_COPY = 3, // the same, but one on the legacy stream leaves the others' errors too
} cinn_occasion;

cinn_status cinn_take_fault(cinn_storage *storage, cinn_occasion occasion, void *stream, cinn_error *error);

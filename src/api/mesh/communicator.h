// The ranks of a mesh, and how they keep in step.
//
// Before a rank waits for data from another, all ranks meet. One that has failed comes to the next meeting with its
// error, and then all return that error. So no rank waits for one that has given up.
#pragma once

#include "api/support/api.h"
#include "base/collectives.h"

#include <pthread.h>
#include <stdatomic.h>

struct cinn_communicator {
  atomic_int references;
  const cinn_collectives *table; // NULL for one process by itself
  cinn_membership own;
  pthread_mutex_t lock; // held for the whole of anything that all ranks do together
  cinn_error broken;    // why the table has failed, if it has
};

// `table` may be NULL.
cinn_status cinn_communicator_of(const cinn_collectives *table, const void *handle, cinn_communicator **communicator);

// One thing that all ranks do together, under the communicator's lock.
typedef struct cinn_session {
  cinn_communicator *communicator;
  uint64_t fingerprint; // of what this rank is doing; a meeting fails where they differ
  const char *mismatch; // the message for that
  bool is_over;         // the others know of this rank's failure
} cinn_session;

// Runs `work` in a context of its own, and has the ranks meet at its end. All get the same status.
cinn_status cinn_session_run(cinn_session *session, void (*work)(cinn_context *, void *), void *argument);
// Inside the work. Between a meeting and the table's next call nothing may fail.
void cinn_session_meet(cinn_context *context, cinn_session *session);
// Raises what a function of the table returned.
void cinn_session_check(cinn_context *context, cinn_session *session, cinn_status status);
void cinn_session_mix(cinn_session *session, const void *data, size_t bytes);

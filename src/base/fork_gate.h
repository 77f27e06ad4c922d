// Keeps a fork from copying a lock that another thread holds, which the child would wait on for ever.
//
// Code that takes locks, its own or LLVM's, runs inside the gate, and a fork waits until no other
// thread is inside. Entries nest. Inside, never wait for a thread that may have yet to enter, nor call a user's code,
// which may wait for the thread that forks: step out first.
#pragma once

#include <pthread.h>

void cinn_fork_gate_enter(void);
void cinn_fork_gate_leave(void);
// Leaves all of this thread's entries, and returns what the second needs to make them again.
int cinn_fork_gate_step_out(void);
void cinn_fork_gate_step_in(int entries);
// A fork runs the newest handlers first. Call this again once a library that is used inside has registered its own.
void cinn_fork_gate_watch(void);
// Differs between a process and its children.
unsigned cinn_fork_generation(void);

static inline void cinn_lock(pthread_mutex_t *lock) {
  cinn_fork_gate_enter();
  pthread_mutex_lock(lock);
}

static inline void cinn_unlock(pthread_mutex_t *lock) {
  pthread_mutex_unlock(lock);
  cinn_fork_gate_leave();
}

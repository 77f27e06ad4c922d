// Frees things on a thread of their own, since freeing a GPU's memory or code waits for all of its work.
#pragma once

#include <stdbool.h>

// Returns false, and does nothing, where no thread can be had. The process waits for the thread when it exits.
bool cinn_retire(void (*destroy)(void *), void *thing);
// Waits for those that have been handed over so far, and returns whether there were any.
bool cinn_await_retired(void);

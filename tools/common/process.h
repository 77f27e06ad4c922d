// What a command-line tool does as a process: exit statuses, failures, memory and the clock.
//
// A function that can fail returns false or NULL and fills a `failure`. Bad usage, and running out of memory for
// anything but a tensor, end the process.
#pragma once

#include "cinn/cinn.h"

#define TOOL_PRINTF(format_index) __attribute__((format(printf, format_index, (format_index) + 1)))
#define COUNT_OF(array) ((int)(sizeof(array) / sizeof *(array)))

enum { STATUS_DONE = 0, STATUS_FAILED = 1, STATUS_USAGE = 2, STATUS_REGRESSION = 3 };

typedef struct failure {
  char message[4096];
} failure;

// Turns the signals of a closed pipe and of a file size limit into write errors.
void process_start(void);
// Returns `status`, or STATUS_FAILED if standard output could not be written.
int process_finish(int status);

void failure_set(failure *error, const char *format, ...) TOOL_PRINTF(2);
#define FAIL(error, ...) (failure_set(error, __VA_ARGS__), false)
// Whether a call of the library succeeded. If not, takes its message.
static inline bool succeeded(cinn_status status, failure *error) {
  return status == CINN_OK || FAIL(error, "%s", cinn_last_error());
}
// Prints the message on standard error and returns STATUS_FAILED.
int failure_print(const failure *error);
_Noreturn void usage_error(const char *format, ...) TOOL_PRINTF(1);
// A bar on standard error, if that is a terminal. The last step erases it.
void progress_show(int done, int total, const char *what);

// Zeroed memory for free(), never NULL.
void *allocate(size_t count, size_t size);
void *reallocate(void *memory, size_t count, size_t size);
char *text_format(const char *format, ...) TOOL_PRINTF(1);

#define LIST(type)                                                                                                     \
  struct {                                                                                                             \
    type *items;                                                                                                       \
    int count;                                                                                                         \
  }
#define LIST_PUSH(list, ...)                                                                                           \
  ((list).items = reallocate((list).items, (size_t)(list).count + 1, sizeof *(list).items),                            \
   (list).items[(list).count] = (__VA_ARGS__), (void)(list).count++)

double clock_seconds(void);
// Sorts the values.
double quantile(double *values, int count, double share);

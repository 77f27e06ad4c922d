#include "common/process.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>
#include <unistd.h>

void process_start(void) {
  signal(SIGPIPE, SIG_IGN);
  signal(SIGXFSZ, SIG_IGN);
  // A closed standard stream stays unwritable, rather than becoming the next file that is opened.
  int spare;
  do spare = open("/dev/null", O_RDONLY);
  while (spare >= 0 && spare <= STDERR_FILENO);
  if (spare >= 0) close(spare);
}

int process_finish(int status) {
  if (fflush(stdout) == 0 && !ferror(stdout)) return status;
  // A reader that has gone, as `head` does, needs no message.
  struct pollfd output = {.fd = STDOUT_FILENO};
  if (poll(&output, 1, 0) == 1 && (output.revents & POLLERR)) return STATUS_FAILED;
  fprintf(stderr, "%s: cannot write to standard output\n", program_invocation_short_name);
  return STATUS_FAILED;
}

void failure_set(failure *error, const char *format, ...) {
  failure next; // the arguments may point into the old message
  va_list arguments;
  va_start(arguments, format);
  vsnprintf(next.message, sizeof next.message, format, arguments);
  va_end(arguments);
  *error = next;
}

int failure_print(const failure *error) {
  fflush(stdout);
  fprintf(stderr, "%s: %s\n", program_invocation_short_name, error->message);
  return STATUS_FAILED;
}

void usage_error(const char *format, ...) {
  va_list arguments;
  va_start(arguments, format);
  fprintf(stderr, "%s: ", program_invocation_short_name);
  vfprintf(stderr, format, arguments);
  fprintf(stderr, "\nTry '%s --help'.\n", program_invocation_short_name);
  va_end(arguments);
  exit(STATUS_USAGE);
}

void progress_show(int done, int total, const char *what) {
  static const char bar[] = "########################";
  int width = (int)sizeof bar - 1;
  if (!isatty(STDERR_FILENO)) return;
  fputs("\r\033[K", stderr);
  if (done < total) fprintf(stderr, "[%-*.*s] %d of %d %s", width, done * width / total, bar, done, total, what);
}

static _Noreturn void out_of_memory(void) {
  fprintf(stderr, "%s: out of memory\n", program_invocation_short_name);
  exit(STATUS_FAILED);
}

void *allocate(size_t count, size_t size) {
  void *memory = calloc(count ? count : 1, size);
  if (!memory) out_of_memory();
  return memory;
}

void *reallocate(void *memory, size_t count, size_t size) {
  memory = reallocarray(memory, count, size);
  if (!memory) out_of_memory();
  return memory;
}

char *text_format(const char *format, ...) {
  char *text;
  va_list arguments;
  va_start(arguments, format);
  int length = vasprintf(&text, format, arguments);
  va_end(arguments);
  if (length < 0) out_of_memory();
  return text;
}

double clock_seconds(void) {
  struct timespec now;
  clock_gettime(CLOCK_MONOTONIC, &now);
  return (double)now.tv_sec + (double)now.tv_nsec * 1e-9;
}

static int compare_doubles(const void *left, const void *right) {
  double a = *(const double *)left, b = *(const double *)right;
  return (a > b) - (a < b);
}

double quantile(double *values, int count, double share) {
  if (count == 0) return 0;
  qsort(values, (size_t)count, sizeof *values, compare_doubles);
  double position = share * (count - 1);
  int below = (int)position;
  return below + 1 < count ? values[below] + (position - below) * (values[below + 1] - values[below]) : values[below];
}

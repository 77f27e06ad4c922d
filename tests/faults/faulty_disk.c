// For LD_PRELOAD: spoils the process's Nth change under its working folder, where $FAULTY_DISK is "kill N" or "fill N".
// With " names" after that, only renaming and removing count.
//
// "kill" makes half of a write and then sends SIGKILL. "fill" makes half of it too, and from then on all that needs
// room fails with ENOSPC, which it says on standard error. Standard output and error, and child processes, are spared.
#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#define EXPORT __attribute__((visibility("default")))
#define REAL(name) ((__typeof__(&(name)))dlsym(RTLD_NEXT, #name))

typedef enum fate { SPARED, STRUCK, FULL } fate;

static atomic_long changes;
static long target;
static bool kills, names_only;
static char folder[PATH_MAX];

__attribute__((constructor)) static void start(void) {
  const char *setting = getenv("FAULTY_DISK");
  if (!setting || !strchr(setting, ' ') || !getcwd(folder, sizeof folder)) return;
  kills = setting[0] == 'k';
  names_only = strstr(setting, "names") != NULL;
  target = strtol(strchr(setting, ' '), NULL, 10);
  unsetenv("LD_PRELOAD");
}

static fate next_change(const char *path, bool of_a_name) {
  if (!target || (names_only && !of_a_name) || (path[0] == '/' && strncmp(path, folder, strlen(folder)) != 0))
    return SPARED;
  long number = ++changes;
  return number < target ? SPARED : number == target ? STRUCK : FULL;
}

static fate next_write(int descriptor) {
  char link[64], path[PATH_MAX] = "";
  snprintf(link, sizeof link, "/proc/self/fd/%d", descriptor);
  struct stat status;
  bool is_file = descriptor > STDERR_FILENO && fstat(descriptor, &status) == 0 && S_ISREG(status.st_mode) &&
                 (fcntl(descriptor, F_GETFL) & O_ACCMODE) != O_RDONLY && readlink(link, path, sizeof path - 1) > 0;
  return is_file ? next_change(path, false) : SPARED;
}

static void strike(void) {
  static const char note[] = "the disk is full\n";
  if (kills) raise(SIGKILL);
  REAL(write)(STDERR_FILENO, note, sizeof note - 1);
}

static bool fails(fate now) {
  if (now == STRUCK) strike();
  if (now != SPARED) errno = ENOSPC;
  return now != SPARED;
}

static bool lacks_room(const char *path) { return fails(next_change(path, false)); }

// The C library's streams write behind an interposer's back, so this one goes to /dev/full from now on.
static void fill(FILE *stream) {
  int full = open("/dev/full", O_WRONLY | O_CLOEXEC);
  dup2(full, fileno(stream));
  close(full);
}

// NOLINTBEGIN(readability-inconsistent-declaration-parameter-name)
EXPORT ssize_t write(int descriptor, const void *data, size_t size) {
  fate now = next_write(descriptor);
  if (now == FULL) return errno = ENOSPC, -1;
  ssize_t written = REAL(write)(descriptor, data, now == STRUCK ? size / 2 : size);
  if (now == STRUCK) strike();
  return written;
}

EXPORT size_t fwrite(const void *data, size_t size, size_t count, FILE *stream) {
  fate now = next_write(fileno(stream));
  size_t first = now == STRUCK ? REAL(fwrite)(data, size, count / 2, stream) : 0;
  if (now == STRUCK) {
    fflush(stream);
    strike();
  }
  if (now != SPARED) fill(stream);
  return first + REAL(fwrite)((const char *)data + first * size, size, count - first, stream);
}

EXPORT int fclose(FILE *stream) {
  if (fails(next_write(fileno(stream)))) fill(stream);
  return REAL(fclose)(stream);
}

EXPORT FILE *fopen(const char *path, const char *mode) {
  return mode[0] != 'r' && lacks_room(path) ? NULL : REAL(fopen)(path, mode);
}

EXPORT int mkostemps(char *path, int suffix, int flags) {
  return lacks_room(path) ? -1 : REAL(mkostemps)(path, suffix, flags);
}
EXPORT char *mkdtemp(char *path) { return lacks_room(path) ? NULL : REAL(mkdtemp)(path); }
EXPORT int mkdir(const char *path, mode_t mode) {
  return access(path, F_OK) != 0 && lacks_room(path) ? -1 : REAL(mkdir)(path, mode);
}
EXPORT int rename(const char *from, const char *to) {
  return fails(next_change(to, true)) ? -1 : REAL(rename)(from, to);
}

EXPORT int unlink(const char *path) {
  if (kills) fails(next_change(path, true));
  return REAL(unlink)(path);
}
// NOLINTEND(readability-inconsistent-declaration-parameter-name)

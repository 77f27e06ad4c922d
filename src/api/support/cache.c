#include "api/support/cache.h"

#include "api/support/api.h"
#include "api/support/json.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <link.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <time.h>
#include <unistd.h>

#define XXH_INLINE_ALL
#include <xxhash.h>

// Files without this ending are never listed or removed, whatever folder is named.
#define SUFFIX ".cinn-cache"

enum { DEFAULT_LIMIT = 512 << 20, KEY_DIGITS = 32, REFRESH_SECONDS = 3600 };

static const char magic[8] = "cinn-c1";

// The parts follow, each padded with at least one NUL to a multiple of 16 bytes.
typedef struct file_header {
  char magic[8];
  uint64_t checksum; // of all that follows it
  cinn_cache_key key;
  uint64_t sizes[2];
  uint32_t kind;
  char name[76];
} file_header;

static size_t padded(uint64_t size) { return (size + 16) & ~(size_t)15; }

static uint64_t checksum(const file_header *header, size_t size) {
  return XXH3_64bits((const char *)header + offsetof(file_header, key), size - offsetof(file_header, key));
}

static const char *variable(const char *name) {
  const char *value = secure_getenv(name);
  return value && *value ? value : NULL;
}

// As coreutils has it: K, M, G, T and KiB count in 1024s, and KB in 1000s. No strtod, whose point follows the locale.
static bool parse_bytes(const char *text, uint64_t *bytes) {
  static const char prefixes[] = "KMGTkmgt";
  double digits = 0, divisor = 1, unit = 1;
  const char *start = text += strspn(text, " "), *point = NULL;
  for (; (*text >= '0' && *text <= '9') || (*text == '.' && !point); text++) {
    if (*text == '.') {
      point = text;
      continue;
    }
    digits = 10 * digits + (*text - '0');
    if (point) divisor *= 10;
  }
  if (text - start == (point != NULL)) return false;
  text += strspn(text, " ");
  const char *prefix = *text ? strchr(prefixes, *text) : NULL;
  if (prefix) {
    double base = text[1] == 'B' || text[1] == 'b' ? 1000 : 1024;
    for (ptrdiff_t power = (prefix - prefixes) % 4; power >= 0; power--) unit *= base;
    text += text[1] == 'i' || text[1] == 'I' ? 2 : 1;
  }
  text += *text == 'B' || *text == 'b';
  double size = digits * unit / divisor;
  *bytes = size < 0x1p63 ? (uint64_t)size : INT64_MAX;
  return !text[strspn(text, " ")] && (prefix || !point);
}

cinn_status cinn_cache_open(cinn_cache *cache, const char *folder) {
  const char *limit = variable("CINN_CACHE_LIMIT"), *rest = "";
  *cache = (cinn_cache){.limit = DEFAULT_LIMIT};
  if (limit && !parse_bytes(limit, &cache->limit))
    return cinn_api_fail(CINN_BAD_INPUT, "CINN_CACHE_LIMIT is '%s': use a size such as 2G, 500MB or 1048576", limit);
  if (!folder || !*folder) {
    folder = variable("CINN_CACHE_DIR");
    if (folder && strlen(folder) >= sizeof cache->folder)
      return cinn_api_fail(CINN_BAD_INPUT, "CINN_CACHE_DIR is longer than a path can be");
  }
  if (!folder) folder = variable("XDG_CACHE_HOME"), rest = "/cinn";
  if (!folder) folder = variable("HOME"), rest = "/.cache/cinn";
  if (!folder || (size_t)snprintf(cache->folder, sizeof cache->folder, "%s%s", folder, rest) >= sizeof cache->folder)
    cache->folder[0] = 0;
  return CINN_OK;
}

cinn_cache_key cinn_cache_key_of(const char *settings, cinn_bytes content) {
  const XXH128_hash_t hashes[] = {XXH3_128bits(CINN_VERSION, sizeof CINN_VERSION),
                                  XXH3_128bits(settings, strlen(settings)), XXH3_128bits(content.data, content.size)};
  XXH128_hash_t hash = XXH3_128bits(hashes, sizeof hashes);
  return (cinn_cache_key){hash.high64, hash.low64};
}

// Hashes the notes of the binary that holds this code. The linker's build ID is among them.
static int hash_own_notes(struct dl_phdr_info *binary, size_t size, void *result) {
  (void)size;
  const ElfW(Phdr) *end = binary->dlpi_phdr + binary->dlpi_phnum;
  bool ours = false;
  for (const ElfW(Phdr) *segment = binary->dlpi_phdr; segment < end; segment++)
    ours |= segment->p_type == PT_LOAD && (uintptr_t)magic - (binary->dlpi_addr + segment->p_vaddr) < segment->p_memsz;
  uint64_t *hash = result;
  for (const ElfW(Phdr) *segment = binary->dlpi_phdr; ours && segment < end; segment++)
    if (segment->p_type == PT_NOTE)
      *hash = XXH3_64bits_withSeed((const void *)(binary->dlpi_addr + segment->p_vaddr), segment->p_memsz, *hash);
  return ours;
}

uint64_t cinn_build_id(void) {
  uint64_t hash = 0;
  dl_iterate_phdr(hash_own_notes, &hash);
  return hash;
}

static char *path_of(cinn_context *context, const cinn_cache *cache, cinn_cache_key key, const char *tag) {
  return cinn_format(context, "%s/%016" PRIx64 "%016" PRIx64 "%s" SUFFIX, cache->folder, key.high, key.low, tag);
}

// The code in a file is run, so only a file that nobody else could have written is read.
static int open_private(const char *path, struct stat *status) {
  int file = open(path, O_RDONLY | O_CLOEXEC | O_NOFOLLOW | O_NONBLOCK);
  if (file < 0) return -1;
  if (fstat(file, status) == 0 && S_ISREG(status->st_mode) && status->st_uid == geteuid() &&
      !(status->st_mode & (S_IWGRP | S_IWOTH)))
    return file;
  close(file);
  return -1;
}

bool cinn_cache_read(cinn_context *context, const cinn_cache *cache, cinn_cache_key key, cinn_cache_item *item) {
  struct stat status;
  int file = cache->folder[0] ? open_private(path_of(context, cache, key, ""), &status) : -1;
  if (file < 0) return false;
  size_t size = (size_t)status.st_size;
  file_header *header = size >= sizeof *header && size <= cache->limit ? cinn_arena_alloc(&context->arena, size) : NULL;
  bool whole = header && read(file, header, size) == (ssize_t)size;
  if (time(NULL) - status.st_mtime > REFRESH_SECONDS) futimens(file, NULL); // the oldest files go first
  close(file);
  if (!whole || memcmp(header->magic, magic, sizeof magic) != 0 || header->checksum != checksum(header, size) ||
      header->key.high != key.high || header->key.low != key.low || header->sizes[0] > size ||
      header->sizes[1] > size || sizeof *header + padded(header->sizes[0]) + padded(header->sizes[1]) != size)
    return false;
  const unsigned char *first = (const unsigned char *)(header + 1);
  const unsigned char *second = first + padded(header->sizes[0]);
  if (header->kind > CINN_CACHED_KERNEL || header->name[sizeof header->name - 1] || first[header->sizes[0]] ||
      second[header->sizes[1]])
    return false;
  *item = (cinn_cache_item){
      (cinn_cache_kind)header->kind, header->name, {{first, header->sizes[0]}, {second, header->sizes[1]}}};
  return true;
}

typedef struct listed_file {
  const char *name, *path;
  uint64_t bytes;
  struct timespec used;
} listed_file;

typedef struct listing {
  CINN_VECTOR(listed_file) files; // oldest first
  uint64_t bytes;
  int error; // an errno
} listing;

static int older(const void *left, const void *right) {
  const listed_file *a = left, *b = right;
  if (a->used.tv_sec != b->used.tv_sec) return a->used.tv_sec < b->used.tv_sec ? -1 : 1;
  if (a->used.tv_nsec != b->used.tv_nsec) return a->used.tv_nsec < b->used.tv_nsec ? -1 : 1;
  return strcmp(a->name, b->name);
}

static void close_folder(void *folder) { closedir(folder); }

// Files that a killed writer left half done are listed too, so they are trimmed in their turn.
static listing list_files(cinn_context *context, const cinn_cache *cache) {
  listing found = {0};
  DIR *folder = opendir(cache->folder);
  if (!folder) return (listing){.error = errno == ENOENT ? 0 : errno};
  cinn_defer(context, close_folder, folder);
  for (const struct dirent *file = readdir(folder); file; file = readdir(folder)) {
    const char *name = file->d_name, *suffix = strrchr(name, '.');
    struct stat status;
    if (!suffix || strcmp(suffix, SUFFIX) != 0 || strspn(name, "0123456789abcdef") != KEY_DIGITS ||
        fstatat(dirfd(folder), name, &status, AT_SYMLINK_NOFOLLOW) != 0 || !S_ISREG(status.st_mode))
      continue;
    const char *path = cinn_format(context, "%s/%s", cache->folder, name);
    CINN_PUSH(context, found.files,
              (listed_file){strrchr(path, '/') + 1, path, (uint64_t)status.st_size, status.st_mtim});
    found.bytes += (uint64_t)status.st_size;
  }
  if (found.files.count) qsort(found.files.items, (size_t)found.files.count, sizeof(listed_file), older);
  return found;
}

// Leaves room for `size` bytes and a sixteenth of the limit, so that the folder is not listed at every write.
static void make_room(cinn_context *context, cinn_cache *cache, uint64_t size) {
  if (size > cache->allowance) {
    cache->allowance = size > cache->limit / 16 ? size : cache->limit / 16;
    listing found = list_files(context, cache);
    CINN_EACH (file, found.files) {
      if (found.bytes + cache->allowance <= cache->limit) break;
      unlink(file->path);
      found.bytes -= file->bytes;
    }
  }
  cache->allowance -= size;
}

bool cinn_cache_is_writable(const cinn_cache *cache) {
  if (access(cache->folder, W_OK | X_OK) == 0) return true;
  char path[sizeof cache->folder];
  memcpy(path, cache->folder, sizeof path);
  for (char *slash = path[0] ? strchr(path + 1, '/') : NULL; slash; slash = strchr(slash + 1, '/')) {
    *slash = 0;
    mkdir(path, S_IRWXU);
    *slash = '/';
  }
  mkdir(path, S_IRWXU);
  return access(path, W_OK | X_OK) == 0;
}

void cinn_cache_write(cinn_context *context, cinn_cache *cache, cinn_cache_key key, const cinn_cache_item *item) {
  size_t size = sizeof(file_header) + padded(item->parts[0].size) + padded(item->parts[1].size);
  if (size > cache->limit || !cinn_cache_is_writable(cache)) return;
  file_header *header = cinn_alloc(context, size, 1);
  *header = (file_header){.key = key, .sizes = {item->parts[0].size, item->parts[1].size}, .kind = item->kind};
  memcpy(header->magic, magic, sizeof magic);
  snprintf(header->name, sizeof header->name, "%s", item->name);
  char *next = (char *)(header + 1);
  for (int i = 0; i < CINN_COUNT(item->parts); next += padded(item->parts[i++].size))
    if (item->parts[i].size) memcpy(next, item->parts[i].data, item->parts[i].size);
  header->checksum = checksum(header, size);

  make_room(context, cache, size);
  char *path = path_of(context, cache, key, ""), *partial = path_of(context, cache, key, "-XXXXXX");
  int file = mkostemps(partial, sizeof SUFFIX - 1, O_CLOEXEC);
  if (file < 0) return;
  bool whole = write(file, header, size) == (ssize_t)size;
  if (close(file) != 0 || !whole || rename(partial, path) != 0) unlink(partial);
}

typedef struct folder_job {
  cinn_cache cache;
  char **report;
} folder_job;

static listing list_or_raise(cinn_context *context, const cinn_cache *cache) {
  listing found = list_files(context, cache);
  if (found.error)
    cinn_raise(context, CINN_BAD_INPUT, CINN_NOWHERE, "%s: cannot read: %s", cache->folder, strerror(found.error));
  return found;
}

static void report_file(cinn_json *json, const listed_file *listed) {
  file_header header = {0};
  struct stat status;
  int file = open_private(listed->path, &status);
  bool is_partial = strcmp(listed->name + KEY_DIGITS, SUFFIX) != 0;
  bool known = file >= 0 && !is_partial && read(file, &header, sizeof header) == (ssize_t)sizeof header &&
               !memcmp(header.magic, magic, sizeof magic) &&
               sizeof header + padded(header.sizes[0]) + padded(header.sizes[1]) == listed->bytes;
  if (file >= 0) close(file);
  header.name[known ? sizeof header.name - 1 : 0] = 0;
  cinn_json_open(json, NULL, '{');
  cinn_json_string(json, "key", cinn_format(json->context, "%.*s", KEY_DIGITS, listed->name));
  cinn_json_string(json, "kind", !known ? "damaged" : header.kind == CINN_CACHED_HOST ? "host" : "kernel");
  cinn_json_string(json, "name", header.name);
  cinn_json_integer(json, "bytes", (int64_t)listed->bytes);
  cinn_json_close(json, '}');
}

static void report_folder(cinn_context *context, void *argument) {
  const folder_job *job = argument;
  listing found = list_or_raise(context, &job->cache);
  cinn_json json = {.context = context};
  cinn_json_open(&json, NULL, '{');
  cinn_json_string(&json, "folder", job->cache.folder);
  cinn_json_integer(&json, "bytes", (int64_t)found.bytes);
  cinn_json_integer(&json, "limit_bytes", (int64_t)job->cache.limit);
  cinn_json_open(&json, "entries", '[');
  CINN_EACH (file, found.files) report_file(&json, file);
  cinn_json_close(&json, ']');
  *job->report = cinn_json_finish(&json);
}

cinn_status cinn_cache_list(const char *folder, char **report) {
  CINN_API_NEEDS(report);
  *report = NULL;
  folder_job job = {.report = report};
  CINN_TRY(cinn_cache_open(&job.cache, folder));
  return cinn_api_run(report_folder, &job);
}

static void clear_folder(cinn_context *context, void *cache) {
  listing found = list_or_raise(context, cache);
  CINN_EACH (file, found.files)
    if (unlink(file->path) != 0 && errno != ENOENT)
      cinn_raise(context, CINN_BAD_INPUT, CINN_NOWHERE, "%s: cannot remove: %s", file->path, strerror(errno));
}

cinn_status cinn_cache_clear(const char *folder) {
  cinn_cache cache;
  CINN_TRY(cinn_cache_open(&cache, folder));
  return cinn_api_run(clear_folder, &cache);
}

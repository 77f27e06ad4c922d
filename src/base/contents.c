#include "base/contents.h"

#include <string.h>

enum { LARGEST_TEXT = 1 << 30 };

static bool starts_with(cinn_bytes bytes, const char *start) {
  return bytes.size >= strlen(start) && !memcmp(bytes.data, start, strlen(start));
}

void cinn_refuse_lfs_pointer(cinn_context *context, const char *name, cinn_bytes bytes) {
  if (starts_with(bytes, "version https://git-lfs."))
    cinn_raise(context, CINN_BAD_INPUT, CINN_NOWHERE,
               "%s: this is a Git LFS pointer, not the file itself; run 'git lfs pull' to fetch it", name);
}

const cinn_source *cinn_text_source(cinn_context *context, const char *name, cinn_bytes bytes) {
  static const char mark[] = "\xef\xbb\xbf";
  cinn_refuse_lfs_pointer(context, name, bytes);
  if (starts_with(bytes, "\xff\xfe") || starts_with(bytes, "\xfe\xff"))
    cinn_raise(context, CINN_BAD_INPUT, CINN_NOWHERE, "%s: this text is in UTF-16; save it as UTF-8", name);
  if (bytes.size > LARGEST_TEXT)
    cinn_raise(context, CINN_UNSUPPORTED, CINN_NOWHERE, "%s: the text has %zu bytes; the most is %d", name, bytes.size,
               LARGEST_TEXT);
  char *text = cinn_alloc(context, bytes.size + 1, 1);
  size_t size = 0;
  for (size_t i = starts_with(bytes, mark) ? strlen(mark) : 0; i < bytes.size; i++) {
    bool follows_return = i && bytes.data[i - 1] == '\r';
    if (bytes.data[i] != '\n' || !follows_return) text[size++] = (char)(bytes.data[i] == '\r' ? '\n' : bytes.data[i]);
  }
  return cinn_copy(context, &(cinn_source){cinn_format(context, "%s", name), text, size}, 1, sizeof(cinn_source));
}

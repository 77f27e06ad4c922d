#include "runtime/built/unpack.h"

#include <stdlib.h>
#include <string.h>

static size_t take_number(const unsigned char **at) {
  size_t number = 0;
  for (int shift = 0;; shift += 7) {
    unsigned char byte = *(*at)++;
    number |= (size_t)(byte & 0x7f) << shift;
    if (byte < 0x80) return number;
  }
}

unsigned char *cinn_unpack(const unsigned char *packed, size_t size) {
  unsigned char *bytes = malloc(size + 1);
  if (!bytes) return NULL;
  for (size_t done = 0; done < size;) {
    size_t count = take_number(&packed);
    memcpy(bytes + done, packed, count);
    packed += count;
    done += count;
    if (done == size) break;
    size_t length = take_number(&packed), distance = take_number(&packed);
    for (; length; length--, done++) bytes[done] = bytes[done - distance]; // a repeat may overlap itself
  }
  bytes[size] = 0;
  return bytes;
}

#include "common/library.h"

#include <stdlib.h>
#include <string.h>

const library_kernel *library_find(const char *name) {
  for (int i = 0; i < library_kernels_count; i++)
    if (strcmp(library_kernels[i].name, name) == 0) return &library_kernels[i];
  return NULL;
}

text_list library_words(const library_kernel *kernel, const char *key) {
  text_list words = {0};
  if (!kernel) return words;
  char *marker = text_format("\n# @%s ", key);
  for (const char *at = strstr(kernel->text, marker); at; at = strstr(at, marker)) {
    at += strlen(marker);
    while (*at && *at != '\n') {
      size_t length = strcspn(at, " \n");
      if (length) LIST_PUSH(words, text_format("%.*s", (int)length, at));
      at += length ? length : 1;
    }
  }
  free(marker);
  return words;
}

void text_list_release(text_list *list) {
  for (int i = 0; i < list->count; i++) free(list->items[i]);
  free(list->items);
}

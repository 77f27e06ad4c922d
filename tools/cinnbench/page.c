// A record as one self-contained web page: page.html, with the record in place of its marker.
#include "cinnbench/record.h"
#include "common/files.h"

#include <stdlib.h>
#include <string.h>

extern const char page_template[];

bool page_write(json_object *record, const char *path, failure *error) {
  static const char marker[] = "@RECORD@";
  const char *json = json_format(record), *place = strstr(page_template, marker);
  char *page = allocate(strlen(page_template) + 6 * strlen(json), 1);
  char *end = mempcpy(page, page_template, (size_t)(place - page_template));
  // Outside strings JSON has no <, and inside them its escape keeps a name from ending the script element.
  for (; *json; json++) end = *json == '<' ? stpcpy(end, "\\u003c") : mempcpy(end, json, 1);
  end = stpcpy(end, place + strlen(marker));
  bool ok = file_write(path, page, (size_t)(end - page), error);
  free(page);
  return ok;
}

#include "common/calls.h"

#include <inttypes.h>
#include <stdlib.h>

enum { MOST_CALLS = 100000 };

static void add_shape(call_list *calls, const char *shape) {
  LIST_PUSH(*calls, (call_request){.shape = text_format("%s", shape)});
}

static void cross_with_dim(call_list *calls, const char *setting) {
  integer_list sizes = {0};
  parse_sizes(setting_value(setting), &sizes);
  if ((int64_t)calls->count * sizes.count > MOST_CALLS) usage_error("--dim asks for more than %d calls", MOST_CALLS);
  call_list crossed = {0};
  for (int i = 0; i < calls->count; i++) {
    const char *before = calls->items[i].shape;
    for (int k = 0; k < sizes.count; k++)
      LIST_PUSH(crossed, (call_request){.shape = text_format("%s%s%.*s=%" PRId64, before, *before ? "," : "",
                                                             setting_name_length(setting), setting, sizes.items[k])});
  }
  free(sizes.items);
  calls_release(calls);
  *calls = crossed;
}

call_list calls_plan(const flags *given, const library_kernel *kernel, const char *default_preset) {
  call_list calls = {0};
  for (int i = 0; i < given->input_folders.count; i++)
    LIST_PUSH(calls, (call_request){.folder = given->input_folders.items[i]});
  if (calls.count) return calls;

  if (given->preset && !kernel) usage_error("--preset applies only to built-in kernels");
  const char *preset = calls_are_given(given) ? given->preset : default_preset;
  if (preset) {
    text_list shapes = library_words(kernel, preset);
    for (int i = 0; i < shapes.count; i++) add_shape(&calls, shapes.items[i]);
    text_list_release(&shapes);
  }
  for (int i = 0; i < given->shapes.count; i++) add_shape(&calls, given->shapes.items[i]);
  if (!calls.count) add_shape(&calls, "");
  for (int i = 0; i < given->dims.count; i++) cross_with_dim(&calls, given->dims.items[i]);
  return calls;
}

void calls_release(call_list *calls) {
  for (int i = 0; i < calls->count; i++) free(calls->items[i].shape);
  free(calls->items);
}

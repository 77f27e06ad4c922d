#include "common/inputs.h"

#include "common/input_files.h"

#include <errno.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

enum { CHUNK = 1024 };

// SplitMix64.
static uint64_t random_next(uint64_t *state) {
  uint64_t bits = *state += 0x9e3779b97f4a7c15U;
  bits = (bits ^ bits >> 30) * 0xbf58476d1ce4e5b9U;
  bits = (bits ^ bits >> 27) * 0x94d049bb133111ebU;
  return bits ^ bits >> 31;
}

typedef struct distribution {
  bool normal;
  double low, high;
} distribution;

static double draw(distribution from, bool integral, uint64_t *state) {
  uint64_t bits = random_next(state);
  if (from.normal) { // four uniform numbers are near enough, and much faster than a logarithm
    uint64_t sum = (bits & 0xffff) + (bits >> 16 & 0xffff) + (bits >> 32 & 0xffff) + (bits >> 48);
    return ((double)sum - 131070) * (1.7320508075688772 / 65536);
  }
  double share = (double)(bits >> 11) * 0x1p-53;
  if (!integral) return from.low * (1 - share) + from.high * share;
  return fmin(ceil(from.low) + floor(share * (floor(from.high) - ceil(from.low) + 1)), floor(from.high));
}

// Drawing would take most of a large benchmark's time, so the numbers repeat: after a prime count, lest rows be equal.
static void fill_random(array *values, distribution from, uint64_t seed) {
  enum { PERIOD = 4194301 };
  cinn_dtype dtype = values->type.dtype;
  double numbers[CHUNK];
  if (dtype.bits < 8) memset(values->data, 0, values->bytes);
  size_t period = PERIOD * dtype_bytes(dtype),
         drawn = values->bytes <= period ? values->count : period * 8 / dtype.bits;
  for (size_t done = 0; done < drawn; done += CHUNK) {
    size_t count = drawn - done < CHUNK ? drawn - done : CHUNK;
    for (size_t i = 0; i < count; i++) numbers[i] = draw(from, !dtype_is_float(dtype), &seed);
    cinn_dtype_convert(dtype, (char *)values->data + done / 8 * dtype.bits, DTYPE_F64, numbers, count);
  }
  for (size_t done = period; done < values->bytes; done += period)
    memcpy((char *)values->data + done, values->data, values->bytes - done < period ? values->bytes - done : period);
}

static uint64_t common_divisor(uint64_t a, uint64_t b) { return b ? common_divisor(b, a % b) : a; }

// Which of two stores to one place wins is left open, so results are comparable only if indices do not repeat.
static void fill_distinct(array *values, uint64_t limit, uint64_t seed) {
  uint64_t index = random_next(&seed) % limit, step = random_next(&seed) % limit;
  while (common_divisor(step, limit) != 1) step++;
  for (size_t i = 0; i < values->count; i++, index = (index + step) % limit) array_put(values, i, &index);
}

// Stores the number that `text` starts with, and says whether an element can hold it.
static bool store_number(cinn_dtype dtype, void *element, const char *text) {
  if (dtype_is_float(dtype)) {
    double number = strtod(text, NULL);
    return cinn_dtype_convert(dtype, element, DTYPE_F64, &number, 1) == CINN_OK;
  }
  char *end;
  errno = 0;
  bool is_signed = dtype.code == CINN_DTYPE_INT;
  int64_t number = is_signed ? strtoll(text, &end, 10) : (int64_t)strtoull(text, &end, 10), stored = 0;
  cinn_dtype_convert(dtype, element, DTYPE_I64, &number, 1);
  cinn_dtype_convert(DTYPE_I64, &stored, dtype, element, 1);
  return errno == 0 && (!*end || *end == ',') && stored == number && (is_signed || *text != '-');
}

static size_t count_numbers(const char *text) {
  size_t count = 1;
  for (; *text; text++) count += *text == ',';
  return count;
}

static bool fill_given(array *values, const char *name, const char *numbers, failure *error) {
  size_t count = count_numbers(numbers);
  if (count != 1 && count != values->count)
    return FAIL(error, "--set gives %s %zu values, but it has %zu elements", name, count, values->count);
  uint64_t element = 0;
  for (size_t i = 0; i < values->count; array_put(values, i++, &element)) {
    if (i >= count) continue;
    size_t length = strcspn(numbers, ",");
    if (!store_number(values->type.dtype, &element, numbers))
      return FAIL(error, "--set: %s is of type %s, which cannot hold %.*s", name, cinn_dtype_name(values->type.dtype),
                  (int)length, numbers);
    numbers += length + 1;
  }
  return true;
}

// The value of the flag's setting for this name, else of the library kernel's, else NULL. For free().
static char *steering(const program *loaded, const word_list *settings, const char *key, const char *name) {
  text_list defaults = library_words(loaded->kernel, key);
  const char *value = setting_find(settings, name);
  if (!value && !setting_find(&loaded->given->ranges, name))
    value = setting_find(&(word_list){(const char **)defaults.items, defaults.count}, name);
  char *copy = value ? text_format("%s", value) : NULL;
  text_list_release(&defaults);
  return copy;
}

static bool fill_input(const program *loaded, int index, const cinn_input_example *example, array *values,
                       failure *error) {
  const cinn_input_info *input = cinn_module_input(loaded->module, index);
  if (input->kind == CINN_INPUT_DIM) {
    memcpy(values->data, &example->value, sizeof example->value);
    return true;
  }
  char *numbers = steering(loaded, &loaded->given->values, "set", input->name);
  if (!numbers && input->default_value && !setting_find(&loaded->given->ranges, input->name))
    numbers = text_format("%s", input->default_value);
  if (numbers) {
    bool ok = fill_given(values, input->name, numbers, error);
    free(numbers);
    return ok;
  }
  cinn_dtype dtype = values->type.dtype;
  distribution from = {.normal = dtype_is_float(dtype), .high = dtype.code == CINN_DTYPE_BOOL ? 1 : 9};
  if (dtype.bits < 8 && !from.normal)
    from = dtype.code == CINN_DTYPE_INT ? (distribution){.low = -8, .high = 7} : (distribution){.high = 15};
  if (from.normal && input->kind == CINN_INPUT_SCALAR) from = (distribution){.low = 0.1, .high = 1};
  if (example->index_limit >= 0) from = (distribution){.high = fmax((double)example->index_limit - 1, 0)};
  char *range = steering(loaded, &loaded->given->ranges, "range", input->name);
  if (range) from.normal = !parse_range(range, &from.low, &from.high);
  bool distinct = !range && example->index_limit > 0 && values->count <= (uint64_t)example->index_limit &&
                  (dtype.bits == 64 || example->index_limit <= INT64_C(1) << (dtype.bits - 1));
  free(range);
  if (!dtype_is_float(dtype) && ceil(from.low) > floor(from.high))
    return FAIL(error, "--range: %s holds integers, and there is none from %g to %g", input->name, from.low, from.high);
  uint64_t seed = (uint64_t)loaded->given->seed * 1000003U + (uint64_t)index;
  if (distinct)
    fill_distinct(values, (uint64_t)example->index_limit, random_next(&seed));
  else
    fill_random(values, from, random_next(&seed));
  return true;
}

typedef LIST(cinn_symbol_value) symbol_list;

// A later size replaces an earlier one.
static bool bind_symbol(const program *loaded, const char *name, size_t length, int64_t value, symbol_list *symbols,
                        failure *error) {
  json_object *known = json_object_new_array();
  const char *symbol;
  for (int i = 0; (symbol = cinn_module_symbol(loaded->module, i)); i++) {
    if (strlen(symbol) == length && strncmp(symbol, name, length) == 0) break;
    json_object_array_add(known, json_text(symbol));
  }
  if (!symbol) {
    char *list = json_join(known, ", ");
    failure_set(error, "%s: %s has no dim named %.*s; it has %s", loaded->file, cinn_module_name(loaded->module),
                (int)length, name, *list ? list : "none");
    free(list);
  }
  json_object_put(known);
  if (!symbol) return false;
  int at = 0;
  while (at < symbols->count && strcmp(symbols->items[at].name, symbol) != 0) at++;
  if (at == symbols->count) LIST_PUSH(*symbols, (cinn_symbol_value){.name = symbol});
  symbols->items[at].value = value;
  return true;
}

static bool bind_symbols(const program *loaded, const char *shape, symbol_list *symbols, failure *error) {
  const cinn_input_info *input;
  for (int i = 0; (input = cinn_module_input(loaded->module, i)); i++)
    if (input->kind == CINN_INPUT_DIM && input->default_value &&
        !bind_symbol(loaded, input->name, strlen(input->name), strtoll(input->default_value, NULL, 10), symbols, error))
      return false;
  while (*shape) {
    size_t length = strcspn(shape, "=");
    if (!shape[length]) return FAIL(error, "'%s' is not NAME=SIZE", shape);
    char *end;
    if (!bind_symbol(loaded, shape, length, strtoll(shape + length + 1, &end, 10), symbols, error)) return false;
    shape = end + (*end == ',');
  }
  for (int i = 0; (input = cinn_module_input(loaded->module, i)); i++) {
    const char *number = input->kind == CINN_INPUT_DIM ? setting_find(&loaded->given->values, input->name) : NULL;
    int64_t value = 0;
    if (!number) continue;
    if (!store_number(DTYPE_I64, &value, number)) return FAIL(error, "--set: the dim %s is an integer", input->name);
    if (!bind_symbol(loaded, input->name, strlen(input->name), value, symbols, error)) return false;
  }
  return true;
}

static bool make_random(const program *loaded, const char *shape, bool shapes_only, host_arrays *inputs,
                        failure *error) {
  int count = cinn_module_input_count(loaded->module);
  cinn_input_example *examples = allocate((size_t)count, sizeof *examples);
  symbol_list symbols = {0};
  bool ok = bind_symbols(loaded, shape, &symbols, error) &&
            succeeded(cinn_module_example(loaded->module, symbols.items, symbols.count, examples), error);
  for (int i = 0; ok && i < count; i++) {
    array *values = array_add(inputs, &examples[i].type, error);
    ok = values && ((shapes_only && values->count > CHUNK) || fill_input(loaded, i, &examples[i], values, error));
  }
  free(symbols.items), free(examples);
  return ok;
}

static bool read_file(const char *path, cinn_dtype expected, host_arrays *inputs, failure *error) {
  cinn_tensor *tensor = NULL;
  if (!succeeded(cinn_tensor_read(path, expected, &tensor), error)) return false;
  cinn_tensor_type type = {.dtype = tensor->dtype, .ndim = tensor->ndim};
  for (int axis = 0; axis < type.ndim; axis++) type.shape[axis] = tensor->shape[axis];
  array *values = array_add(inputs, &type, error);
  if (values && values->bytes) memcpy(values->data, (char *)tensor->data + tensor->byte_offset, values->bytes);
  cinn_free(tensor);
  return values != NULL;
}

// The type of an input that only --set gives: of the declared sizes, or else a list of the numbers.
static bool type_for_numbers(const cinn_input_info *input, const char *numbers, cinn_tensor_type *type) {
  *type = (cinn_tensor_type){.dtype = input->dtype, .ndim = input->ndim};
  for (int axis = 0; axis < input->ndim; axis++) {
    char *end;
    type->shape[axis] = strtoll(input->dims[axis], &end, 10);
    if (*end && input->ndim > 1) return false;
    if (*end) type->shape[axis] = (int64_t)count_numbers(numbers);
  }
  return input->dtype.bits && input->ndim >= 0;
}

static bool read_input(const program *loaded, const char *folder, int index, host_arrays *inputs, failure *error) {
  const cinn_input_info *input = cinn_module_input(loaded->module, index);
  const char *numbers = setting_find(&loaded->given->values, input->name);
  char *path;
  cinn_tensor_type type;
  bool ok = input_file_find(loaded->plain, folder, input->name, index, &path, error);
  if (ok && path)
    ok = read_file(path, input->dtype, inputs, error);
  else if (ok && numbers && type_for_numbers(input, numbers, &type))
    ok = array_add(inputs, &type, error) != NULL;
  else if (ok && index < cinn_module_input_count(loaded->plain))
    ok = FAIL(error, "%s has no %s.npy, input_%d.npy or input_%d.pb", folder, input->name, index, index);
  else if (ok)
    ok = FAIL(error, "--set cannot tell the shape of %s, and %s has no %s.npy", input->name, folder, input->name);
  free(path);
  return ok && (!numbers || fill_given(&inputs->items[index], input->name, numbers, error));
}

bool inputs_make(const program *loaded, const call_request *request, bool shapes_only, host_arrays *inputs,
                 failure *error) {
  if (!request->folder) return make_random(loaded, request->shape, shapes_only, inputs, error);
  for (int i = 0; i < cinn_module_input_count(loaded->module); i++)
    if (!read_input(loaded, request->folder, i, inputs, error)) return false;
  return true;
}

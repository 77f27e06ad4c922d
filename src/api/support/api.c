#include "api/support/api.h"

#include <stdlib.h>
#include <string.h>

static _Thread_local cinn_error last_error;

int cinn_abi_version(void) { return CINN_ABI_VERSION; }
const char *cinn_version(void) { return CINN_VERSION; }
const char *cinn_last_error(void) { return last_error.message; }
void cinn_free(void *memory) { free(memory); }

cinn_error *cinn_api_error(void) { return &last_error; }

cinn_status cinn_api_result(cinn_status status, const cinn_error *error) {
  if (status != CINN_OK) last_error = *error;
  return status;
}

cinn_status cinn_api_fail(cinn_status status, const char *format, ...) {
  va_list args;
  va_start(args, format);
  cinn_vfail(&last_error, status, CINN_NOWHERE, format, args);
  va_end(args);
  return status;
}

cinn_status cinn_work_apart(void (*work)(cinn_context *, void *), void *argument, cinn_error *error) {
  cinn_context context = {0};
  cinn_status status = cinn_protect(&context, work, argument);
  cinn_context_release(&context);
  if (status != CINN_OK) *error = context.error;
  return status;
}

void cinn_work_in(cinn_context *context, cinn_context *home, void (*work)(cinn_context *, void *), void *argument) {
  if (cinn_protect(home, work, argument) == CINN_OK) return;
  context->error = home->error;
  cinn_reraise(context);
}

cinn_status cinn_api_options(void *options, size_t size, const void *given) {
  enum { LARGEST_OPTIONS = 4096 };
  memset(options, 0, size);
  if (!given) return CINN_OK;
  size_t given_size = *(const size_t *)given;
  if (given_size < sizeof given_size || given_size > LARGEST_OPTIONS)
    return cinn_api_fail(CINN_BAD_INPUT, "the options give their size as %zu: set it to their sizeof", given_size);
  for (size_t i = size; i < given_size; i++)
    if (((const char *)given)[i])
      return cinn_api_fail(CINN_UNSUPPORTED, "the options set a field that cinn %s does not have", CINN_VERSION);
  memcpy(options, given, given_size < size ? given_size : size);
  return CINN_OK;
}

char *cinn_api_copy(cinn_context *context, const void *bytes, size_t size) {
  char *copy = malloc(size + 1);
  if (!copy) cinn_raise(context, CINN_OUT_OF_MEMORY, CINN_NOWHERE, "out of memory for %zu bytes", size);
  if (size) memcpy(copy, bytes, size);
  copy[size] = 0;
  return copy;
}

cinn_dtype cinn_dtype_of(cinn_type type) {
  static const uint8_t codes[] = {[CINN_BOOLEAN] = CINN_DTYPE_BOOL,
                                  [CINN_SIGNED] = CINN_DTYPE_INT,
                                  [CINN_UNSIGNED] = CINN_DTYPE_UINT,
                                  [CINN_FLOAT] = CINN_DTYPE_FLOAT};
  uint8_t code = type == CINN_TYPE_BF16     ? CINN_DTYPE_BFLOAT
                 : type == CINN_TYPE_F8E4M3 ? CINN_DTYPE_F8E4M3
                 : type == CINN_TYPE_F8E5M2 ? CINN_DTYPE_F8E5M2
                 : type == CINN_TYPE_F8E8M0 ? CINN_DTYPE_F8E8M0
                 : type == CINN_TYPE_F4E2M1 ? CINN_DTYPE_F4E2M1
                                            : codes[cinn_types[type].class_];
  return (cinn_dtype){code, (uint8_t)cinn_type_bits(type), 1};
}

bool cinn_type_of(cinn_dtype dtype, cinn_type *type) {
  for (*type = 0; *type < CINN_TYPE_COUNT; ++*type)
    if (cinn_dtype_equal(cinn_dtype_of(*type), dtype)) return true;
  return false;
}

const char *cinn_dtype_name(cinn_dtype dtype) {
  cinn_type type;
  return cinn_type_of(dtype, &type) ? cinn_type_name(type) : NULL;
}

cinn_status cinn_dtype_parse(const char *name, cinn_dtype *dtype) {
  CINN_API_NEEDS(name && dtype);
  cinn_type type;
  if (!cinn_type_from_name(name, strlen(name), &type))
    return cinn_api_fail(CINN_BAD_INPUT, "no type is called '%s'", name);
  *dtype = cinn_dtype_of(type);
  return CINN_OK;
}

cinn_status cinn_dtype_convert(cinn_dtype to_type, void *to, cinn_dtype from_type, const void *from, size_t count) {
  CINN_API_NEEDS(count == 0 || (to && from));
  cinn_type source, target;
  if (!cinn_type_of(from_type, &source) || !cinn_type_of(to_type, &target))
    return cinn_api_fail(CINN_UNSUPPORTED, "cannot convert a type that cinn does not have");
  for (int64_t i = 0; i < (int64_t)count; i++)
    cinn_scalar_store(target, to, i, cinn_scalar_cast(source, target, cinn_scalar_load(source, from, i)));
  return CINN_OK;
}

#include "import/npy.h"

#include "base/arithmetic.h"
#include "base/contents.h"

#include <inttypes.h>
#include <string.h>

enum { MAGIC_BYTES = 6, HEADER_ALIGNMENT = 64, LONGEST_QUOTED = 40 };
static const char magic[] = "\x93NUMPY";

// In order of preference for writing.
static const struct {
  char code[3];
  cinn_type type;
} codes[] = {
    {"b1", CINN_TYPE_BOOL},   {"i1", CINN_TYPE_I8},     {"i2", CINN_TYPE_I16},    {"i4", CINN_TYPE_I32},
    {"i8", CINN_TYPE_I64},    {"u1", CINN_TYPE_U8},     {"u2", CINN_TYPE_U16},    {"u4", CINN_TYPE_U32},
    {"u8", CINN_TYPE_U64},    {"f2", CINN_TYPE_F16},    {"f4", CINN_TYPE_F32},    {"f8", CINN_TYPE_F64},
    {"V2", CINN_TYPE_BF16},   {"V1", CINN_TYPE_F8E4M3}, {"f1", CINN_TYPE_F8E4M3}, {"V1", CINN_TYPE_F8E5M2},
    {"V1", CINN_TYPE_F8E8M0}, {"V1", CINN_TYPE_I4},     {"V1", CINN_TYPE_U4},     {"V1", CINN_TYPE_F4E2M1},
};

// The header is a Python literal: {'descr': '<f4', 'fortran_order': False, 'shape': (2, 3), }
typedef struct parser {
  cinn_context *context;
  cinn_location at;
  const char *next, *end;
  cinn_array array;
  bool big_endian, fortran_order;
} parser;

typedef struct span {
  const char *chars;
  size_t length;
} span;

static _Noreturn void expected(const parser *p, const char *what) {
  cinn_raise(p->context, CINN_BAD_INPUT, p->at, "the .npy header is damaged: expected %s", what);
}

static bool accept(parser *p, const char *word) {
  while (p->next < p->end && (*p->next == ' ' || *p->next == '\t' || *p->next == '\n')) p->next++;
  size_t length = strlen(word);
  if ((size_t)(p->end - p->next) < length || memcmp(p->next, word, length) != 0) return false;
  p->next += length;
  return true;
}

static void expect(parser *p, const char *word) {
  if (!accept(p, word)) expected(p, cinn_format(p->context, "'%s'", word));
}

static span quoted(parser *p) {
  if (!accept(p, "'") && !accept(p, "\"")) expected(p, "a quoted word");
  const char *start = p->next, *close = memchr(start, start[-1], (size_t)(p->end - start));
  if (!close) expected(p, "a closing quote");
  p->next = close + 1;
  return (span){start, (size_t)(close - start)};
}

static bool spells(span text, const char *word) {
  return text.length == strlen(word) && !memcmp(text.chars, word, text.length);
}

static void parse_type(parser *p) {
  if (accept(p, "[")) cinn_raise(p->context, CINN_UNSUPPORTED, p->at, "arrays of records are not supported");
  span whole = quoted(p), code = whole;
  if (code.length && *code.chars && strchr("<>|=", *code.chars)) {
    p->big_endian = *code.chars == '>';
    code = (span){code.chars + 1, code.length - 1};
  }
  for (int i = 0; i < CINN_COUNT(codes); i++) {
    if (!spells(code, codes[i].code)) continue;
    p->array.type = codes[i].type;
    p->array.is_unnamed = codes[i].type == CINN_TYPE_F8E4M3;
    return;
  }
  cinn_raise(p->context, CINN_UNSUPPORTED, p->at, "the element type '%.*s' is not supported",
             (int)cinn_min((int64_t)whole.length, LONGEST_QUOTED), whole.chars);
}

static void parse_order(parser *p) {
  p->fortran_order = accept(p, "True");
  if (!p->fortran_order && !accept(p, "False")) expected(p, "True or False");
}

static int64_t parse_size(parser *p) {
  const char *start = p->next;
  int64_t size = 0;
  for (; p->next < p->end && *p->next >= '0' && *p->next <= '9'; p->next++)
    if (!cinn_checked_mul(size, 10, &size) || !cinn_checked_add(size, *p->next - '0', &size))
      expected(p, "a size below 2^63");
  if (p->next == start) expected(p, "a size");
  accept(p, "L"); // Python 2 wrote long integers so
  return size;
}

static void parse_shape(parser *p) {
  expect(p, "(");
  p->array.rank = 0;
  while (!accept(p, ")")) {
    if (p->array.rank == CINN_MAX_RANK)
      cinn_raise(p->context, CINN_UNSUPPORTED, p->at, "the array has more than %d axes", CINN_MAX_RANK);
    p->array.shape[p->array.rank++] = parse_size(p);
    if (accept(p, ",")) continue;
    expect(p, ")");
    break;
  }
}

static void parse_header(parser *p) {
  static const struct {
    const char *name;
    void (*parse)(parser *);
  } keys[] = {{"descr", parse_type}, {"fortran_order", parse_order}, {"shape", parse_shape}};
  bool seen[CINN_COUNT(keys)] = {false};
  expect(p, "{");
  while (!accept(p, "}")) {
    span name = quoted(p);
    int key = 0;
    while (key < CINN_COUNT(keys) && !spells(name, keys[key].name)) key++;
    if (key == CINN_COUNT(keys)) expected(p, "'descr', 'fortran_order' or 'shape'");
    expect(p, ":");
    keys[key].parse(p);
    seen[key] = true;
    accept(p, ",");
  }
  for (int key = 0; key < CINN_COUNT(keys); key++)
    if (!seen[key]) expected(p, cinn_format(p->context, "the key '%s'", keys[key].name));
}

// Copies the elements into row-major order and little-endian bytes.
static const void *rearranged(const parser *p) {
  const cinn_array *array = &p->array;
  size_t width = (size_t)cinn_type_bytes(array->type);
  int64_t strides[CINN_MAX_RANK] = {0}, index[CINN_MAX_RANK] = {0}, stride = (int64_t)width, offset = 0;
  for (int i = 0; i < array->rank; i++) {
    int axis = p->fortran_order ? i : array->rank - 1 - i;
    strides[axis] = stride;
    stride *= array->shape[axis];
  }
  unsigned char *copy = cinn_alloc(p->context, array->bytes, 1);
  for (size_t done = 0; done < array->bytes; done += width) {
    const unsigned char *element = (const unsigned char *)array->data + offset;
    for (size_t byte = 0; byte < width; byte++) copy[done + byte] = element[p->big_endian ? width - 1 - byte : byte];
    for (int axis = array->rank - 1; axis >= 0; axis--) {
      offset += strides[axis];
      if (++index[axis] < array->shape[axis]) break;
      offset -= strides[axis] * index[axis];
      index[axis] = 0;
    }
  }
  return copy;
}

// Points the parser at the header's text.
static void find_header(parser *p, cinn_bytes file) {
  if (!file.size) cinn_raise(p->context, CINN_BAD_INPUT, p->at, "the file is empty");
  if (file.size >= 2 && !memcmp(file.data, "PK", 2))
    cinn_raise(p->context, CINN_BAD_INPUT, p->at, "this is a .npz archive; save each array with numpy.save");
  if (memcmp(file.data, magic, (size_t)cinn_min((int64_t)file.size, MAGIC_BYTES)) != 0)
    cinn_raise(p->context, CINN_BAD_INPUT, p->at, "not a .npy file");
  int version = file.size > MAGIC_BYTES ? file.data[MAGIC_BYTES] : 1;
  if (version < 1 || version > 3)
    cinn_raise(p->context, CINN_UNSUPPORTED, p->at, ".npy version %d is not supported; 1 to 3 are", version);
  size_t length_bytes = version == 1 ? 2 : 4, start = MAGIC_BYTES + 2 + length_bytes, length = 0;
  if (file.size >= start) memcpy(&length, file.data + start - length_bytes, length_bytes);
  if (file.size < start + length) cinn_raise(p->context, CINN_BAD_INPUT, p->at, "cut off within the .npy header");
  p->next = (const char *)file.data + start;
  p->end = p->next + length;
}

cinn_array cinn_npy_read(cinn_context *context, const char *name, cinn_bytes file) {
  cinn_source source = {.name = name};
  parser p = {.context = context, .at = {.source = &source}};
  cinn_refuse_lfs_pointer(context, name, file);
  find_header(&p, file);
  parse_header(&p);
  cinn_array_measure(context, p.at, &p.array);
  size_t present = file.size - (size_t)(p.end - (const char *)file.data);
  if (present < p.array.bytes)
    cinn_raise(context, CINN_BAD_INPUT, p.at, "cut off: the shape needs %zu bytes of data, but the file has %zu",
               p.array.bytes, present);
  p.array.data = p.end;
  if (p.big_endian || (p.fortran_order && p.array.rank > 1)) p.array.data = rearranged(&p);
  cinn_array_tidy_bools(context, &p.array);
  return p.array;
}

cinn_bytes cinn_npy_header(cinn_context *context, cinn_type type, int rank, const int64_t *shape) {
  int code = 0;
  while (code < CINN_COUNT(codes) - 1 && codes[code].type != type) code++;
  CINN_ENSURE(context, codes[code].type == type && rank <= CINN_MAX_RANK);
  cinn_text text = {0};
  cinn_append(context, &text, "%s....{'descr': '%c%s', 'fortran_order': False, 'shape': (", magic,
              cinn_type_bytes(type) == 1 ? '|' : '<', codes[code].code);
  for (int axis = 0; axis < rank; axis++) cinn_append(context, &text, "%s%" PRId64, axis ? ", " : "", shape[axis]);
  cinn_append(context, &text, "%s), }", rank == 1 ? "," : "");
  cinn_append(context, &text, "%*s\n", (int)(HEADER_ALIGNMENT - 1 - text.length % HEADER_ALIGNMENT), "");
  size_t length = text.length - MAGIC_BYTES - 4;
  const unsigned char version_and_length[] = {1, 0, length & 0xff, length >> 8};
  memcpy(text.chars + MAGIC_BYTES, version_and_length, sizeof version_and_length);
  return (cinn_bytes){(const unsigned char *)text.chars, text.length};
}

#include "import/tensor_proto.h"

#include "import/npy.h"
#include "ir/conditions.h"

#include <inttypes.h>
#include <string.h>

enum {
  DIMS = 1,
  DATA_TYPE = 2,
  SEGMENT = 3,
  FLOAT_DATA = 4,
  INT32_DATA = 5,
  INT64_DATA = 7,
  NAME = 8,
  RAW_DATA = 9,
  DOUBLE_DATA = 10,
  UINT64_DATA = 11,
  EXTERNAL_DATA = 13,
  DATA_LOCATION = 14,
};

// By ONNX's number. `field` holds the elements when there is no raw data, and is 0 for the types that cinn lacks.
static const struct {
  const char *name;
  cinn_type type;
  int field;
} elements[] = {
    {.name = "undefined"},
    {"float", CINN_TYPE_F32, FLOAT_DATA},
    {"uint8", CINN_TYPE_U8, INT32_DATA},
    {"int8", CINN_TYPE_I8, INT32_DATA},
    {"uint16", CINN_TYPE_U16, INT32_DATA},
    {"int16", CINN_TYPE_I16, INT32_DATA},
    {"int32", CINN_TYPE_I32, INT32_DATA},
    {"int64", CINN_TYPE_I64, INT64_DATA},
    {.name = "string"},
    {"bool", CINN_TYPE_BOOL, INT32_DATA},
    {"float16", CINN_TYPE_F16, INT32_DATA},
    {"double", CINN_TYPE_F64, DOUBLE_DATA},
    {"uint32", CINN_TYPE_U32, UINT64_DATA},
    {"uint64", CINN_TYPE_U64, UINT64_DATA},
    {.name = "complex64"},
    {.name = "complex128"},
    {"bfloat16", CINN_TYPE_BF16, INT32_DATA},
    {"float8e4m3fn", CINN_TYPE_F8E4M3, INT32_DATA},
    {.name = "float8e4m3fnuz"},
    {"float8e5m2", CINN_TYPE_F8E5M2, INT32_DATA},
    {.name = "float8e5m2fnuz"},
    {"uint4", CINN_TYPE_U4, INT32_DATA},
    {"int4", CINN_TYPE_I4, INT32_DATA},
    {"float4e2m1", CINN_TYPE_F4E2M1, INT32_DATA},
    {"float8e8m0", CINN_TYPE_F8E8M0, INT32_DATA},
    {.name = "uint2"},
    {.name = "int2"},
};

static bool is_listed(int64_t element) { return element >= 0 && element < CINN_COUNT(elements); }

bool cinn_onnx_type_is_known(int64_t element) { return is_listed(element) && elements[element].field; }

cinn_type cinn_onnx_type(cinn_context *context, cinn_location at, int64_t element) {
  if (!is_listed(element)) cinn_raise(context, CINN_UNSUPPORTED, at, "element type %" PRId64 " is unknown", element);
  if (!elements[element].field)
    cinn_raise(context, CINN_UNSUPPORTED, at, "the element type %s is not supported", elements[element].name);
  return elements[element].type;
}

// Returns how many numbers the field holds, and stores the low bytes of each unless `out` is NULL.
static size_t unpack(cinn_wire wire, int number, size_t width, unsigned char *out) {
  cinn_wire_kind kind = number == FLOAT_DATA    ? CINN_WIRE_FIXED32
                        : number == DOUBLE_DATA ? CINN_WIRE_FIXED64
                                                : CINN_WIRE_VARINT;
  size_t count = 0;
  for (cinn_field field; cinn_wire_next(&wire, &field);) {
    if (field.number != number) continue;
    for (cinn_wire run = cinn_field_numbers(field, kind); run.next < run.end; count++) {
      uint64_t bits = cinn_wire_number(&run, kind);
      if (out) memcpy(out + count * width, &bits, width);
    }
  }
  return count;
}

// Counts first, so that a small file cannot ask for much memory.
static cinn_bytes listed_data(cinn_wire wire, int64_t element) {
  size_t width = (size_t)cinn_type_bytes(elements[element].type);
  size_t count = unpack(wire, elements[element].field, width, NULL);
  unsigned char *data = cinn_alloc(wire.file->context, count, width);
  unpack(wire, elements[element].field, width, data);
  return (cinn_bytes){data, count * width};
}

static void decode_external_entry(cinn_wire wire, cinn_external *external) {
  const char *key = "", *value = "";
  for (cinn_field field; cinn_wire_next(&wire, &field);) {
    if (field.number == 1) key = cinn_field_text(field);
    if (field.number == 2) value = cinn_field_text(field);
  }
  if (!strcmp(key, "location")) external->location = value;
  if (!strcmp(key, "offset")) external->offset = value;
  if (!strcmp(key, "length")) external->length = value;
}

cinn_onnx_tensor cinn_onnx_tensor_decode(cinn_wire wire, cinn_external_files *files) {
  cinn_context *context = wire.file->context;
  cinn_onnx_tensor tensor = {.name = ""};
  cinn_array *array = &tensor.array;
  cinn_wire rest = wire, raw = {0};
  cinn_external external = {0};
  bool is_external = false, is_segment = false;
  int64_t rank = 0;
  for (cinn_field field; cinn_wire_next(&rest, &field);) {
    switch (field.number) {
    case DIMS:
      for (cinn_wire run = cinn_field_numbers(field, CINN_WIRE_VARINT); run.next < run.end; rank++)
        array->shape[rank % CINN_MAX_RANK] = (int64_t)cinn_wire_number(&run, CINN_WIRE_VARINT);
      break;
    case DATA_TYPE: tensor.element = cinn_field_integer(field); break;
    case SEGMENT: is_segment = true; break;
    case NAME: tensor.name = cinn_field_text(field); break;
    case RAW_DATA: raw = cinn_field_message(field); break;
    case EXTERNAL_DATA: decode_external_entry(cinn_field_message(field), &external); break;
    case DATA_LOCATION: is_external = cinn_field_integer(field) == 1; break;
    default: break;
    }
  }
  if (!tensor.element) cinn_wire_damaged(&rest, "a tensor has no element type");
  if (!cinn_onnx_type_is_known(tensor.element)) return tensor;

  cinn_location at = {.source = wire.file->source};
  if (*tensor.name) at.item = cinn_format(context, "tensor '%s'", cinn_display_name(context, tensor.name));
  if (is_segment) cinn_raise(context, CINN_UNSUPPORTED, at, "tensors in segments are not supported");
  if (rank > CINN_MAX_RANK)
    cinn_raise(context, CINN_UNSUPPORTED, at, "%" PRId64 " axes are more than the limit of %d", rank, CINN_MAX_RANK);
  array->rank = (int)rank;
  array->type = elements[tensor.element].type;
  cinn_array_measure(context, at, array);
  cinn_bytes data = is_external ? cinn_external_read(context, at, files, &external, array->bytes)
                    : raw.next  ? (cinn_bytes){raw.next, (size_t)(raw.end - raw.next)}
                                : listed_data(wire, tensor.element);
  if (data.size != array->bytes)
    cinn_raise(context, CINN_BAD_INPUT, at, "the shape needs %zu bytes of data, but there are %zu", array->bytes,
               data.size);
  array->data = data.data;
  cinn_array_tidy_bools(context, array);
  return tensor;
}

cinn_array cinn_tensor_proto_read(cinn_context *context, const char *name, cinn_bytes file) {
  cinn_wire wire = cinn_wire_open(context, name, "an ONNX tensor", file);
  cinn_onnx_tensor tensor = cinn_onnx_tensor_decode(wire, &(cinn_external_files){0});
  cinn_onnx_type(context, (cinn_location){.source = wire.file->source}, tensor.element);
  return tensor.array;
}

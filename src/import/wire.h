// Protobuf's wire format, one field at a time. Nothing is read before its length has been checked against what is left.
#pragma once

#include "base/file.h"

#include <stdint.h>

typedef struct cinn_wire_file {
  cinn_context *context;
  const cinn_source *source;
  const unsigned char *start;
  const char *format; // for messages: "an ONNX model"
} cinn_wire_file;

// The unread part of a message.
typedef struct cinn_wire {
  const cinn_wire_file *file;
  const unsigned char *next, *end;
} cinn_wire;

typedef enum cinn_wire_kind {
  CINN_WIRE_VARINT = 0,
  CINN_WIRE_FIXED64 = 1,
  CINN_WIRE_BYTES = 2,
  CINN_WIRE_FIXED32 = 5,
} cinn_wire_kind;

typedef struct cinn_field {
  int number;
  cinn_wire_kind kind;
  cinn_wire body; // the encoded value, without tag or length
} cinn_field;

// Refuses an empty file and a Git LFS pointer.
cinn_wire cinn_wire_open(cinn_context *context, const char *name, const char *format, cinn_bytes bytes);
// Returns false at the end of the message.
bool cinn_wire_next(cinn_wire *wire, cinn_field *field);
// The next of a run of numbers, as its bits.
uint64_t cinn_wire_number(cinn_wire *wire, cinn_wire_kind kind);
_Noreturn void cinn_wire_damaged(const cinn_wire *wire, const char *cause);

// These raise where the field is of another kind.
int64_t cinn_field_integer(cinn_field field);
cinn_wire cinn_field_message(cinn_field field);
const char *cinn_field_text(cinn_field field);
// The run of numbers in a repeated field, packed or not.
cinn_wire cinn_field_numbers(cinn_field field, cinn_wire_kind kind);

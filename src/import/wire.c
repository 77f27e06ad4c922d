#include "import/wire.h"

#include "base/contents.h"

#include <string.h>

enum { LARGEST_FIELD_NUMBER = (1 << 29) - 1 };

cinn_wire cinn_wire_open(cinn_context *context, const char *name, const char *format, cinn_bytes bytes) {
  if (!bytes.size) cinn_raise(context, CINN_BAD_INPUT, CINN_NOWHERE, "%s: the file is empty", name);
  cinn_refuse_lfs_pointer(context, name, bytes);
  cinn_source *source = CINN_NEW(context, cinn_source);
  source->name = cinn_format(context, "%s", name);
  cinn_wire_file *file = CINN_NEW(context, cinn_wire_file);
  *file = (cinn_wire_file){context, source, bytes.data, format};
  return (cinn_wire){file, bytes.data, bytes.data + bytes.size};
}

void cinn_wire_damaged(const cinn_wire *wire, const char *cause) {
  const cinn_wire_file *file = wire->file;
  cinn_raise(file->context, CINN_BAD_INPUT, (cinn_location){.source = file->source},
             "cut off, damaged or not %s: %s at byte %td", file->format, cause, wire->next - file->start);
}

static const unsigned char *take(cinn_wire *wire, uint64_t size) {
  if (size > (uint64_t)(wire->end - wire->next)) cinn_wire_damaged(wire, "a field runs past the end");
  wire->next += size;
  return wire->next - size;
}

uint64_t cinn_wire_number(cinn_wire *wire, cinn_wire_kind kind) {
  uint64_t bits = 0;
  if (kind != CINN_WIRE_VARINT) {
    size_t size = kind == CINN_WIRE_FIXED32 ? 4 : 8;
    memcpy(&bits, take(wire, size), size);
    return bits;
  }
  for (int shift = 0; shift < 64; shift += 7) {
    unsigned char byte = *take(wire, 1);
    bits |= (uint64_t)(byte & 0x7f) << shift;
    if (byte < 0x80) return bits;
  }
  cinn_wire_damaged(wire, "a number is too long");
}

bool cinn_wire_next(cinn_wire *wire, cinn_field *field) {
  if (wire->next == wire->end) return false;
  uint64_t tag = cinn_wire_number(wire, CINN_WIRE_VARINT);
  if (tag >> 3 == 0 || tag >> 3 > LARGEST_FIELD_NUMBER) cinn_wire_damaged(wire, "a field's number is out of range");
  const unsigned char *start = wire->next;
  switch (tag & 7) {
  case CINN_WIRE_BYTES: start = take(wire, cinn_wire_number(wire, CINN_WIRE_VARINT)); break;
  case CINN_WIRE_VARINT:
  case CINN_WIRE_FIXED32:
  case CINN_WIRE_FIXED64: cinn_wire_number(wire, (cinn_wire_kind)(tag & 7)); break;
  default: cinn_wire_damaged(wire, "a field is of no known kind");
  }
  *field = (cinn_field){(int)(tag >> 3), (cinn_wire_kind)(tag & 7), {wire->file, start, wire->next}};
  return true;
}

static cinn_wire body_of_kind(cinn_field field, cinn_wire_kind kind) {
  if (field.kind != kind) cinn_wire_damaged(&field.body, "a field is of the wrong kind");
  return field.body;
}

int64_t cinn_field_integer(cinn_field field) {
  cinn_wire body = body_of_kind(field, CINN_WIRE_VARINT);
  return (int64_t)cinn_wire_number(&body, CINN_WIRE_VARINT);
}

cinn_wire cinn_field_message(cinn_field field) { return body_of_kind(field, CINN_WIRE_BYTES); }

const char *cinn_field_text(cinn_field field) {
  cinn_wire body = cinn_field_message(field);
  size_t size = (size_t)(body.end - body.next);
  // Two names that differ only after a zero byte would become one.
  if (memchr(body.next, 0, size)) cinn_wire_damaged(&body, "a name holds a zero byte");
  return memcpy(cinn_alloc(body.file->context, size + 1, 1), body.next, size);
}

cinn_wire cinn_field_numbers(cinn_field field, cinn_wire_kind kind) {
  return field.kind == CINN_WIRE_BYTES ? field.body : body_of_kind(field, kind);
}

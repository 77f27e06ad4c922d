// The ELF relocations of position-independent code, for x86-64 and AArch64.
#pragma once

#include <stdbool.h>
#include <stdint.h>

// Stands in for a symbol within reach of the code: a jump to it, and its entry in the global offset table.
typedef struct cinn_stub {
  uint32_t jump[2];
  uint64_t address;
} cinn_stub;

cinn_stub cinn_stub_to(uint64_t address);
// The bytes that a relocation changes.
int cinn_relocation_bytes(uint32_t type);
// False if the type is unknown, or the result does not fit.
bool cinn_relocate(uint32_t type, unsigned char *place, const cinn_stub *symbol, int64_t addend);

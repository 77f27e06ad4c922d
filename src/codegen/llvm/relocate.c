#include "codegen/llvm/relocate.h"

#include <elf.h>
#include <string.h>

cinn_stub cinn_stub_to(uint64_t address) {
#if defined(__x86_64__)
  return (cinn_stub){{0x000225FF, 0xCCCC0000}, address}; // jmp *2(%rip)
#elif defined(__aarch64__)
  return (cinn_stub){{0x58000050, 0xD61F0200}, address}; // ldr x16, .+8; br x16
#else
#error "cinn runs on x86-64 and AArch64"
#endif
}

int cinn_relocation_bytes(uint32_t type) { return type == R_X86_64_64 || type == R_AARCH64_ABS64 ? 8 : 4; }

static bool fits(uint64_t distance, int bits) { return (distance + (UINT64_C(1) << (bits - 1))) >> bits == 0; }

static void set_field(unsigned char *place, int lowest, int bits, uint64_t value) {
  uint32_t word = 0, mask = (uint32_t)(((UINT64_C(1) << bits) - 1) << lowest);
  memcpy(&word, place, sizeof word);
  word = (word & ~mask) | ((uint32_t)(value << lowest) & mask);
  memcpy(place, &word, sizeof word);
}

// The field counts units of 1 << shift bytes.
static bool set_distance(unsigned char *place, uint64_t target, int lowest, int bits, int shift) {
  uint64_t distance = target - (uintptr_t)place;
  set_field(place, lowest, bits, distance >> shift);
  return fits(distance, bits + shift);
}

static bool set_page(unsigned char *place, uint64_t target) {
  uint64_t pages = (target >> 12) - ((uintptr_t)place >> 12);
  set_field(place, 29, 2, pages);
  set_field(place, 5, 19, pages >> 2);
  return fits(pages, 21);
}

static bool set_place_in_page(unsigned char *place, uint64_t target, int shift) {
  set_field(place, 10, 12, (target & 0xFFF) >> shift);
  return target % (UINT64_C(1) << shift) == 0;
}

bool cinn_relocate(uint32_t type, unsigned char *place, const cinn_stub *symbol, int64_t addend) {
  uint64_t target = symbol->address + (uint64_t)addend, jump = (uintptr_t)symbol->jump,
           entry = (uintptr_t)&symbol->address;
  switch (type) {
  case R_X86_64_64:
  case R_AARCH64_ABS64: memcpy(place, &target, sizeof target); return true;
  case R_X86_64_PC32:
  case R_AARCH64_PREL32: return set_distance(place, target, 0, 32, 0);
  case R_X86_64_PLT32:
    return set_distance(place, target, 0, 32, 0) || set_distance(place, jump + (uint64_t)addend, 0, 32, 0);
  case R_X86_64_GOTPCREL:
  case R_X86_64_GOTPCRELX:
  case R_X86_64_REX_GOTPCRELX: return set_distance(place, entry + (uint64_t)addend, 0, 32, 0);
  case R_AARCH64_CALL26:
  case R_AARCH64_JUMP26:
    return set_distance(place, target, 0, 26, 2) || (!addend && set_distance(place, jump, 0, 26, 2));
  case R_AARCH64_ADR_PREL_PG_HI21: return set_page(place, target);
  case R_AARCH64_ADD_ABS_LO12_NC:
  case R_AARCH64_LDST8_ABS_LO12_NC: return set_place_in_page(place, target, 0);
  case R_AARCH64_LDST16_ABS_LO12_NC: return set_place_in_page(place, target, 1);
  case R_AARCH64_LDST32_ABS_LO12_NC: return set_place_in_page(place, target, 2);
  case R_AARCH64_LDST64_ABS_LO12_NC: return set_place_in_page(place, target, 3);
  case R_AARCH64_LDST128_ABS_LO12_NC: return set_place_in_page(place, target, 4);
  case R_AARCH64_ADR_GOT_PAGE: return !addend && set_page(place, entry);
  case R_AARCH64_LD64_GOT_LO12_NC: return !addend && set_place_in_page(place, entry, 3);
  default: return false;
  }
}

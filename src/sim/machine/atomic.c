// The arithmetic of atomics and warp reductions.
#include "sim/machine/machine.h"

static uint64_t add_halves(uint64_t old, uint64_t operand, sim_format format) {
  uint64_t result = 0;
  for (int shift = 0; shift < 32; shift += 16) {
    double sum = (double)sim_widen((uint16_t)(old >> shift), format) + sim_widen((uint16_t)(operand >> shift), format);
    result |= (uint64_t)sim_narrow(sum, format, SIM_NEAREST, false) << shift;
  }
  return result;
}

uint64_t sim_combine(sim_atomic operation, uint64_t old, uint64_t operand, uint64_t swap, int bytes, bool is_signed) {
  uint64_t kept = UINT64_MAX >> (64 - 8 * bytes), sign = is_signed ? kept ^ kept >> 1 : 0;
  old &= kept;
  operand &= kept;
  switch (operation) {
  case SIM_ATOMIC_EXCHANGE: return operand;
  case SIM_ATOMIC_COMPARE_SWAP: return old == operand ? swap : old;
  case SIM_ATOMIC_INCREMENT: return old >= operand ? 0 : old + 1;
  case SIM_ATOMIC_DECREMENT: return old == 0 || old > operand ? operand : old - 1;
  case SIM_ATOMIC_ADD: return old + operand;
  case SIM_ATOMIC_MIN: return (old ^ sign) < (operand ^ sign) ? old : operand;
  case SIM_ATOMIC_MAX: return (old ^ sign) > (operand ^ sign) ? old : operand;
  case SIM_ATOMIC_AND: return old & operand;
  case SIM_ATOMIC_OR: return old | operand;
  case SIM_ATOMIC_XOR: return old ^ operand;
  case SIM_ATOMIC_ADD_F16: return add_halves(old, operand, SIM_F16);
  case SIM_ATOMIC_ADD_BF16: return add_halves(old, operand, SIM_BF16);
  case SIM_ATOMIC_ADD_FLOAT: break;
  }
  if (bytes == 8) return sim_bits64(sim_float64(old) + sim_float64(operand));
  return sim_bits32(sim_flush(sim_flush(sim_float32((uint32_t)old)) + sim_flush(sim_float32((uint32_t)operand))));
}

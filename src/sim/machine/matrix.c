// The instructions in which a whole warp holds matrices: mma, ldmatrix and stmatrix.
#include "sim/machine/machine.h"

enum { SIDE = 8, ROW_BYTES = 2 * SIDE };

// A register holds an 8 × 8 matrix by rows, two elements to a lane. So as bytes it is the matrix itself.
typedef struct matrix {
  uint16_t rows[SIDE][SIDE];
} matrix;

static void multiply(sim_machine *machine, const sim_warp *warp, const sim_product *product) {
  sim_fragments fragments;
  for (int i = 0; i < 4; i++) {
    fragments.d[i] = sim_register_row(warp, product->d[i]);
    fragments.a[i] = sim_source_row(machine, warp, product->a[i]);
    fragments.c[i] = sim_source_row(machine, warp, product->c[i]);
  }
  for (int i = 0; i < 2; i++) fragments.b[i] = sim_source_row(machine, warp, product->b[i]);
  sim_multiply_fragments(&product->form, &fragments);
  machine->totals->matrix_multiply_adds += (uint64_t)product->form.depth * SIM_MMA_ROWS * SIM_MMA_COLUMNS;
}

static void copy_matrix(matrix *restrict to, const matrix *restrict from, bool transposed) {
  if (!transposed) {
    *to = *from;
    return;
  }
  for (int row = 0; row < SIDE; row++)
    for (int column = 0; column < SIDE; column++) to->rows[row][column] = from->rows[column][row];
}

// Lane 8i + r gives the address of row r of matrix i. Each matrix is thus one quarter-warp's 16-byte access.
static uint32_t find_rows(sim_machine *machine, sim_access *access) {
  const sim_step *step = access->step;
  const uint64_t *bases = sim_source_row(machine, access->warp, step->sources[0]);
  uint64_t window = step->space == SIM_GENERIC ? (uint64_t)SIM_SHARED << SIM_WINDOW_SHIFT : 0;
  for (int lane = 0; lane < SIM_LANES; lane++) access->addresses[lane] = bases[lane] + (uint64_t)step->offset - window;
  uint32_t rows = UINT32_MAX >> (SIM_LANES - SIDE * step->element_count);
  // Before sm_80 the addresses that are not used must be valid too.
  sim_find_in_variables(machine, access, machine->kernel->module->target < 80 ? UINT32_MAX : rows, SIM_SHARED);
  return sim_access_shared(machine, access, rows);
}

static void load(sim_machine *machine, sim_warp *warp, const sim_step *step) {
  sim_access access;
  sim_begin_access(&access, warp, step, ROW_BYTES, true, false);
  machine->totals->operand_bank_conflicts += find_rows(machine, &access);
  for (int i = 0; i < step->element_count; i++) {
    matrix found;
    for (int row = 0; row < SIDE; row++) memcpy(found.rows[row], access.bytes[SIDE * i + row], ROW_BYTES);
    copy_matrix(sim_register_row(warp, step->data[i]), &found, step->transposed);
  }
  // A lane that has its fragment knows that all rows have been read.
  sim_order_lanes(machine, warp, UINT32_MAX);
}

static void store(sim_machine *machine, sim_warp *warp, const sim_step *step) {
  sim_access access;
  sim_begin_access(&access, warp, step, ROW_BYTES, false, true);
  for (int i = 0; i < step->element_count; i++)
    copy_matrix((matrix *)access.stored + i, sim_source_row(machine, warp, step->data[i]), step->transposed);
  find_rows(machine, &access);
  for (int lane = 0; lane < SIDE * step->element_count; lane++)
    memcpy(access.bytes[lane], access.stored[lane], ROW_BYTES);
}

void sim_run_matrix(sim_machine *machine, sim_warp *warp, const sim_step *step, uint32_t mask) {
  if (mask != UINT32_MAX)
    sim_fault(machine, warp, (uint32_t)__builtin_ctz(mask), step, CUDA_ERROR_LAUNCH_FAILED,
              "the instruction needs lane %d, which is beyond the block's end", __builtin_ctz(~mask));
  if (step->mode == SIM_MULTIPLY_MATRICES)
    multiply(machine, warp, step->product);
  else if (step->mode == SIM_LOAD_MATRICES)
    load(machine, warp, step);
  else
    store(machine, warp, step);
}

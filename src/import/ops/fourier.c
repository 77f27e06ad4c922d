// A constant length is factored, and each small factor is a matrix product (Cooley and Tukey). Any other becomes a
// convolution at a power of two (Bluestein), which at a symbolic size is a loop of butterflies (Stockham).
#include "import/ops/fourier.h"

#include "import/ops/shorthand.h"
#include "ir/control.h"

enum { LARGEST_FACTOR = 64, LARGEST_PRIME = 256, LONGEST_LOG = 30 };

// Multiplies by `times`, which is a product of matrices or of elements. b is not real.
static cinn_complex product(cinn_graph *graph, cinn_node *(*times)(cinn_graph *, cinn_node *, cinn_node *),
                            cinn_complex a, cinn_complex b) {
  cinn_complex y = {times(graph, a.real, b.real), times(graph, a.real, b.imaginary)};
  if (!a.imaginary) return y;
  return (cinn_complex){subtract(graph, y.real, times(graph, a.imaginary, b.imaginary)),
                        add(graph, y.imaginary, times(graph, a.imaginary, b.real))};
}

// Does `expression` to each part, which is called z there.
#define EACH_PART(x, expression)                                                                                       \
  for (cinn_node **part = &(x).real, *z; part && (z = *part); part = part == &(x).real ? &(x).imaginary : NULL)        \
  (*part = (expression))

// exp(-2 pi i steps / period)
static cinn_complex rotation(cinn_graph *graph, cinn_node *steps, cinn_dim period) {
  cinn_node *turns = cinn_cast(graph, modulo(graph, steps, cinn_dim_value(graph, period)), CINN_TYPE_F64);
  cinn_node *angle = divide(graph, multiply_number(graph, turns, -2 * M_PI), cinn_dim_as(graph, period, CINN_TYPE_F64));
  return (cinn_complex){cinn_unary(graph, CINN_OP_COS, angle), cinn_unary(graph, CINN_OP_SIN, angle)};
}

static cinn_complex table(cinn_graph *graph, cinn_dim rows, cinn_dim columns, cinn_dim period) {
  return rotation(graph, multiply(graph, cinn_axis_iota(graph, rows, 0, 2), cinn_iota(graph, columns)), period);
}

static cinn_complex conjugate(cinn_graph *graph, cinn_complex x) {
  return (cinn_complex){x.real, cinn_unary(graph, CINN_OP_NEG, x.imaginary)};
}

// Sample a * rest + b goes to bin k + factor * l.
static cinn_complex by_factor(cinn_graph *graph, cinn_complex x, int64_t first) {
  cinn_dim rows = x.real->shape.dims[0], length = last_dim(x.real), factor = size(graph, first),
           rest = size(graph, length->constant / first);
  EACH_PART(x, swap_last_axes(graph, RESHAPE(graph, z, rows, factor, rest)));
  x = product(graph, multiply, product(graph, cinn_matmul, x, table(graph, factor, factor, factor)),
              table(graph, rest, factor, length));
  EACH_PART(x, RESHAPE(graph, swap_last_axes(graph, z), cinn_dim_scale(graph->dims, rows, first), rest));
  x = cinn_fourier(graph, x, rest);
  EACH_PART(x, RESHAPE(graph, swap_last_axes(graph, RESHAPE(graph, z, rows, factor, rest)), rows, length));
  return x;
}

// Trip t joins transforms of length 2^t in pairs. It captures the rotations of the whole length.
static cinn_node **butterflies(cinn_graph *graph, const void *state, const cinn_trip *trip) {
  (void)state;
  cinn_complex near = {trip->carried[0], trip->carried[1]}, far = near, turn = {trip->captured[0], trip->captured[1]};
  cinn_node *place = cinn_iota(graph, last_dim(near.real)), *level = cinn_dim_value(graph, trip->index);
  cinn_node *half =
      cinn_binary(graph, CINN_OP_SHIFT_RIGHT, cinn_dim_value(graph, last_dim(near.real)), integer(graph, 1));
  cinn_node *joined = cinn_binary(graph, CINN_OP_SHIFT_LEFT, integer(graph, 1), level);
  cinn_node *within_half = both(graph, place, add_number(graph, joined, -1)),
            *within_pair = both(graph, place, add_number(graph, add(graph, joined, joined), -1));
  cinn_node *source =
      add(graph, cinn_binary(graph, CINN_OP_SHIFT_RIGHT, subtract(graph, place, within_pair), integer(graph, 1)),
          within_half);
  EACH_PART(near, cinn_take(graph, z, source, 1));
  EACH_PART(far, cinn_take(graph, z, add(graph, source, half), 1));
  EACH_PART(turn,
            cinn_take(graph, z, multiply(graph, within_pair, cinn_binary(graph, CINN_OP_SHIFT_RIGHT, half, level)), 0));
  far = product(graph, multiply, far, turn);
  cinn_node *results[] = {add(graph, near.real, far.real), add(graph, near.imaginary, far.imaginary), NULL};
  return cinn_copy(graph->context, results, CINN_COUNT(results), sizeof *results);
}

static cinn_complex at_power_of_two(cinn_graph *graph, cinn_complex x, cinn_dim levels) {
  static const char *const names[] = {"real", "imaginary"};
  cinn_dim length = last_dim(x.real);
  if (cinn_dim_is_constant(length)) return cinn_fourier(graph, x, length);
  cinn_complex turn = rotation(graph, cinn_iota(graph, length), length);
  EACH_PART(turn, cinn_break(graph, z));
  cinn_body_source source = {
      butterflies, NULL,          (cinn_node *[]){turn.real, turn.imaginary}, (cinn_node *[]){x.real, x.imaginary}, 2,
      2,           .names = names};
  cinn_node **results = cinn_loop(graph, &source, levels, NULL);
  return (cinn_complex){results[0], results[1]};
}

static cinn_complex by_convolution(cinn_graph *graph, cinn_complex x) {
  cinn_dims *dims = graph->dims;
  cinn_dim length = last_dim(x.real), zero = size(graph, 0), one = size(graph, 1), levels = zero, padded = one,
           twice = cinn_dim_scale(dims, length, 2);
  cinn_require(graph, twice, CINN_AT_MOST, size(graph, INT64_C(1) << LONGEST_LOG),
               CINN_CAUSE("a transform cannot have the length {}", length));
  for (int level = 0; level < LONGEST_LOG; level++) {
    cinn_dim doubles =
        cinn_dim_min(dims, cinn_dim_max(dims, cinn_dim_offset(dims, twice, -(INT64_C(1) << level)), zero), one);
    levels = cinn_dim_add(dims, levels, doubles);
    padded = cinn_dim_add(dims, padded, cinn_dim_scale(dims, doubles, INT64_C(1) << level));
  }
  padded = cinn_bind_symbol(graph, "padded", padded);
  levels = cinn_bind_symbol(graph, "levels", levels);
  cinn_require(graph, twice, CINN_AT_MOST, padded, CINN_PLAIN_CAUSE("a transform has too little room"));
  cinn_node *place = cinn_axis_iota(graph, padded, 1, 2),
            *distance = minimum(graph, place, subtract(graph, cinn_dim_value(graph, padded), place));
  cinn_complex chirp = rotation(graph, cinn_square(graph, cinn_iota(graph, length)), twice);
  cinn_complex kernel = conjugate(graph, rotation(graph, cinn_square(graph, distance), twice));
  x = product(graph, multiply, x, chirp);
  EACH_PART(x, cinn_pad(graph, z, 1, zero, cinn_dim_sub(dims, padded, length), CINN_PAD_CONSTANT, NULL));
  x = at_power_of_two(graph, x, levels);
  x = product(graph, multiply, x, at_power_of_two(graph, kernel, levels));
  x = conjugate(graph, at_power_of_two(graph, conjugate(graph, x), levels));
  EACH_PART(x, divide(graph, cinn_slice(graph, z, 1, zero, length, 1), cinn_dim_as(graph, padded, CINN_TYPE_F64)));
  return product(graph, multiply, x, chirp);
}

// Near the square root, or 1.
static int64_t choose_factor(int64_t length) {
  int64_t best = 1;
  for (int64_t factor = 2; factor <= LARGEST_PRIME && factor * factor <= length; factor++)
    if (length % factor == 0 && (factor <= LARGEST_FACTOR || best == 1)) best = factor;
  return best;
}

cinn_complex cinn_fourier(cinn_graph *graph, cinn_complex x, cinn_dim bins) {
  cinn_dim length = last_dim(x.real);
  bool is_known = cinn_dim_is_constant(length);
  int64_t factor = is_known && length->constant > LARGEST_FACTOR ? choose_factor(length->constant) : 1;
  if (is_known && factor == 1 && length->constant <= LARGEST_PRIME)
    return product(graph, cinn_matmul, x, table(graph, length, bins, length));
  x = factor > 1 ? by_factor(graph, x, factor) : by_convolution(graph, x);
  EACH_PART(x, cinn_slice(graph, z, 1, size(graph, 0), bins, 1));
  return x;
}

// Transposed convolutions, by phases.
//
// With stride s, place s * q + r of the result takes only the taps r, r + s, r + 2s... So each phase r is a convolution
// of stride 1, and phases with equally many taps are one convolution with more output channels. An axis has at most two
// such classes. Zeros in the weights could make them one, but would turn an infinite input into NaN.
#include "ir/builder.h"
#include "ir/composite.h"
#include "ir/convolution.h"

// Phases from `first` on, which have `taps` each.
typedef struct phase_class {
  int64_t first, count;
  cinn_dim taps;
} phase_class;

// The result needs the steps q from `first_step` on.
typedef struct phased_axis {
  int64_t stride, dilation;
  cinn_dim taps, first_step, steps;
  phase_class chosen;
} phased_axis;

typedef struct transposed {
  cinn_graph *graph;
  cinn_node *x, *weights;
  cinn_dim groups;
  cinn_type type;
  int rank;
  phased_axis axes[CINN_MOST_WINDOW_AXES];
} transposed;

static void append(cinn_shape *shape, cinn_dim size) { shape->dims[shape->rank++] = size; }

// Follows each element with stride - 1 zeros.
static cinn_node *spread(cinn_graph *graph, cinn_node *x, int axis, int64_t stride) {
  cinn_shape shape = x->shape;
  shape.dims[axis] = cinn_dim_scale(graph->dims, shape.dims[axis], stride);
  x = cinn_expand_dims(graph, x, 2U << axis);
  x = cinn_pad(graph, x, axis + 1, cinn_size(graph, 0), cinn_size(graph, stride - 1), CINN_PAD_CONSTANT, NULL);
  return cinn_reshape(graph, x, &shape);
}

// The chosen classes' weights, as [groups * phases * outputs, inputs, taps...] with the taps reversed.
static cinn_node *weights_of_classes(const transposed *t) {
  cinn_graph *graph = t->graph;
  cinn_dims *dims = graph->dims;
  cinn_dim zero = cinn_size(graph, 0), phases = cinn_size(graph, 1), taps = phases;
  cinn_dim inputs = cinn_size_div(graph, t->weights->shape.dims[0], t->groups), outputs = t->weights->shape.dims[1];
  cinn_shape shape = {2, {NULL, inputs}};
  cinn_window window = {.rank = t->rank}; // a phase's taps are a dilated window over the weights
  for (int i = 0; i < t->rank; i++) {
    const phase_class *chosen = &t->axes[i].chosen;
    window.axes[i] = (cinn_window_axis){.taps = chosen->taps,
                                        .count = cinn_size(graph, chosen->count),
                                        .before = cinn_size(graph, -chosen->first),
                                        .after = zero,
                                        .stride = 1,
                                        .dilation = t->axes[i].stride};
    phases = cinn_dim_scale(dims, phases, chosen->count);
    taps = cinn_dim_mul(dims, taps, chosen->taps);
    append(&shape, chosen->taps);
  }
  shape.dims[0] = cinn_dim_mul(dims, t->groups, cinn_dim_mul(dims, phases, outputs));
  cinn_node *weights = cinn_windows(graph, t->weights, 2, &window, NULL);
  weights = cinn_reshape(graph, weights, &(cinn_shape){5, {t->groups, inputs, outputs, phases, taps}});
  weights = cinn_transpose(graph, cinn_flip(graph, weights, 1U << 4), (const int[]){0, 3, 2, 1, 4});
  return cinn_reshape(graph, weights, &shape);
}

// The chosen classes' part of the result, as [batch, steps..., groups, phases..., outputs].
static cinn_node *convolve_classes(const transposed *t) {
  cinn_graph *graph = t->graph;
  cinn_dims *dims = graph->dims;
  cinn_shape shape = {1, {t->x->shape.dims[0]}};
  bool has_taps = true;
  for (int i = 0; i < t->rank; i++) append(&shape, t->axes[i].steps);
  append(&shape, t->groups);
  for (int i = 0; i < t->rank; i++) {
    append(&shape, cinn_size(graph, t->axes[i].chosen.count));
    has_taps &= !cinn_dim_is(t->axes[i].chosen.taps, 0);
  }
  append(&shape, t->weights->shape.dims[1]);
  if (!has_taps) return cinn_broadcast(graph, cinn_number(graph, &(cinn_node){.type = t->type}, 0), &shape);
  cinn_node *x = t->x;
  cinn_dim zero = cinn_size(graph, 0);
  cinn_window window = {.rank = t->rank};
  for (int i = 0; i < t->rank; i++) {
    const phased_axis *phased = &t->axes[i];
    cinn_window_axis *axis = &window.axes[i];
    *axis = (cinn_window_axis){
        .taps = phased->chosen.taps, .count = phased->steps, .stride = 1, .dilation = phased->dilation};
    axis->before = cinn_dim_sub(dims, cinn_dim_offset(dims, cinn_window_span(graph, axis), -1), phased->first_step);
    axis->after = cinn_dim_sub(dims, cinn_dim_add(dims, phased->first_step, phased->steps), x->shape.dims[2 + i]);
    if (cinn_dim_holds(dims, zero, CINN_AT_MOST, axis->before)) continue;
    // The crop in front may take more than the input has.
    x = cinn_pad(graph, x, 2 + i, zero, axis->after, CINN_PAD_CONSTANT, NULL);
    axis->after = zero;
  }
  cinn_node *y = cinn_convolve(graph, x, weights_of_classes(t), &window, t->groups, t->type);
  return cinn_reshape(graph, cinn_move_axis(graph, y, 1, 1 + t->rank), &shape);
}

// All phases of the axes from `first` on.
static cinn_node *convolve_phases(transposed *t, int first) {
  if (first >= t->rank) return convolve_classes(t);
  phased_axis *axis = &t->axes[first];
  cinn_dims *dims = t->graph->dims;
  int64_t longer = axis->stride == 1 ? 0 : axis->taps->constant % axis->stride;
  cinn_dim fewest = cinn_dim_div(dims, axis->taps, cinn_size(t->graph, axis->stride));
  const phase_class classes[] = {{0, longer, cinn_dim_offset(dims, fewest, 1)},
                                 {longer, axis->stride - longer, fewest}};
  cinn_node *parts[2] = {0};
  int count = 0;
  for (int i = !longer; i < 2; i++) {
    axis->chosen = classes[i];
    parts[count++] = convolve_phases(t, first + 1);
  }
  return cinn_concat(t->graph, parts, count, 2 + t->rank + first);
}

// From [batch, steps..., groups, phases..., outputs] to [batch, places..., channels].
static cinn_node *interleaved(const transposed *t, cinn_node *y) {
  cinn_dims *dims = t->graph->dims;
  cinn_shape shape = {1, {y->shape.dims[0]}};
  int order[CINN_MAX_RANK] = {0}, count = 1;
  for (int i = 0; i < t->rank; i++) {
    order[count++] = 1 + i;
    order[count++] = 2 + t->rank + i;
    append(&shape, cinn_dim_scale(dims, t->axes[i].steps, t->axes[i].stride));
  }
  order[count] = 1 + t->rank;
  order[count + 1] = count + 1;
  append(&shape, cinn_dim_mul(dims, t->groups, t->weights->shape.dims[1]));
  return cinn_reshape(t->graph, cinn_transpose(t->graph, y, order), &shape);
}

cinn_node *cinn_convolve_transposed(cinn_graph *graph, cinn_node *x, cinn_node *weights, const cinn_window *window,
                                    const cinn_dim *sizes, cinn_dim groups, cinn_type type) {
  cinn_dims *dims = graph->dims;
  cinn_dim zero = cinn_size(graph, 0), channels = weights->shape.dims[0];
  cinn_check_product(graph, "a convolution", x->type, weights->type, type);
  cinn_require(graph, x->shape.dims[1], CINN_EQUAL, channels,
               CINN_CAUSE("the channels of the input and the weights are {} and {}", x->shape.dims[1], channels));
  cinn_require(graph, zero, CINN_LESS, groups, CINN_CAUSE("there cannot be {} groups", groups));
  cinn_require(graph, cinn_size_mod(graph, channels, groups), CINN_EQUAL, zero,
               CINN_CAUSE("{} input channels are not a multiple of {} groups", channels, groups));
  transposed t = {.graph = graph, .weights = weights, .groups = groups, .type = type, .rank = window->rank};
  int last = 1 + t.rank;
  x = cinn_move_axis(graph, x, 1, last);
  for (int i = 0; i < t.rank; i++) {
    const cinn_window_axis *given = &window->axes[i];
    cinn_require(graph, zero, CINN_AT_MOST, sizes[i],
                 CINN_CAUSE("the padding leaves a transposed convolution with the size {}", sizes[i]));
    phased_axis *axis = &t.axes[i];
    *axis = (phased_axis){.stride = given->stride, .dilation = given->dilation};
    axis->taps = cinn_resolved(graph, given->taps);
    if (axis->stride > 1 && (axis->dilation > 1 || !cinn_dim_is_constant(axis->taps))) {
      x = spread(graph, x, 1 + i, axis->stride);
      axis->stride = 1;
    }
    cinn_dim stride = cinn_size(graph, axis->stride), end = cinn_dim_add(dims, given->before, sizes[i]);
    axis->first_step = cinn_dim_div(dims, given->before, stride);
    axis->steps = cinn_dim_sub(dims, cinn_dim_ceil_div(dims, end, stride), axis->first_step);
  }
  t.x = cinn_move_axis(graph, x, last, 1);
  cinn_node *y = interleaved(&t, convolve_phases(&t, 0));
  for (int i = 0; i < t.rank; i++) {
    cinn_dim skipped = cinn_dim_mod(dims, window->axes[i].before, cinn_size(graph, t.axes[i].stride));
    y = cinn_slice(graph, y, 1 + i, skipped, sizes[i], 1);
  }
  return cinn_move_axis(graph, y, last, 1);
}

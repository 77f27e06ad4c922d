// Whether strided tensors share memory, decided exactly.
//
// Counted from its lowest address, an element lies at the sum of |stride| * index over the axes. Setting two such sums
// equal gives one linear equation in bounded natural numbers, once one side's indices are counted from their far end.
#include "base/arithmetic.h"
#include "runtime/run/tensor.h"

enum { MOST_TRIES = 1 << 26 };

typedef __int128 wide;

typedef struct term {
  int64_t step, most; // it adds step * x, for an x from 0 to most
  int64_t divisor;    // of the steps from this one on
  wide reach;         // of those terms together
} term;

typedef struct equation {
  term terms[2 * CINN_RANK_LIMIT + 1]; // by falling step
  int count;
  int64_t tries;
} equation;

static void add_term(equation *self, int64_t step, int64_t most) {
  if (!step || !most) return;
  int place = self->count++;
  for (; place && self->terms[place - 1].step < step; place--) self->terms[place] = self->terms[place - 1];
  self->terms[place] = (term){.step = step, .most = most};
}

static int64_t common_divisor(int64_t a, int64_t b) { return b ? common_divisor(b, a % b) : a; }

// A term whose smaller neighbour fills the gaps between its steps becomes part of that one.
static void simplify(equation *self) {
  term *terms = self->terms;
  int first = self->count;
  terms[first] = (term){0};
  for (int i = self->count - 1; i >= 0; i--) {
    term own = terms[i], *next = &terms[first];
    own.reach = next->reach + (wide)own.step * own.most;
    if (next->step && own.step % next->step == 0 && own.step / next->step <= next->most + 1) {
      next->most += own.step / next->step * own.most;
      next->reach = own.reach;
    } else {
      own.divisor = common_divisor(own.step, next->divisor);
      terms[--first] = own;
    }
  }
  for (int i = first; i <= self->count; i++) terms[i - first] = terms[i];
  self->count -= first;
}

// Whether the terms from `own` on can add up to a value from low to high. Only an x that leaves the rest within their
// reach is tried, which for nested strides is one or two, and the rest must make a multiple of their common divisor.
static bool has_solution(equation *self, const term *own, wide low, wide high) {
  if (low < 0) low = 0;
  if (high > own->reach) high = own->reach;
  if (low > high || !own->step) return low <= high;
  if (high / own->divisor * own->divisor < low) return false;
  const term *rest = own + 1;
  wide first = low > rest->reach ? (low - rest->reach + own->step - 1) / own->step : 0, last = high / own->step;
  for (wide x = first; x <= last && x <= own->most && ++self->tries < MOST_TRIES; x++)
    if (has_solution(self, rest, low - x * own->step, high - x * own->step)) return true;
  return false;
}

static cinn_overlap solve(equation *self, wide low, wide high) {
  simplify(self);
  return has_solution(self, self->terms, low, high) ? CINN_OVERLAPPING
         : self->tries < MOST_TRIES                 ? CINN_APART
                                                    : CINN_TOO_TANGLED;
}

// Adds the tensor's axes in bytes. Returns the address of its lowest element, or with `highest` of that.
static wide add_axes(equation *self, const cinn_tensor *tensor, bool highest) {
  wide address = (uintptr_t)cinn_tensor_data(tensor);
  int64_t width = tensor->dtype.bits / 8, dense = 1;
  if (!width) { // it is row-major
    for (int axis = 0; axis < tensor->ndim; axis++) dense *= tensor->shape[axis];
    add_term(self, 1, (dense - 1) / 2);
    return address + (highest ? (wide)(dense - 1) / 2 : 0);
  }
  for (int axis = tensor->ndim - 1; axis >= 0; dense *= tensor->strides ? 1 : tensor->shape[axis], axis--) {
    int64_t most = tensor->shape[axis] - 1;
    int64_t step = most ? width * (tensor->strides ? tensor->strides[axis] : dense) : 0;
    add_term(self, (int64_t)cinn_magnitude(step), most);
    if ((step > 0) == highest) address += (wide)step * most;
  }
  return address;
}

cinn_overlap cinn_tensors_overlap(const cinn_tensor *a, const cinn_tensor *b) {
  equation self;
  self.count = self.tries = 0;
  wide lowest = add_axes(&self, a, false), distance = add_axes(&self, b, true) - lowest;
  return solve(&self, distance - (cinn_dtype_width(a->dtype) - 1), distance + (cinn_dtype_width(b->dtype) - 1));
}

// Of two indices of one element, take the first axis in which they differ: there the difference is positive, and in
// each later axis it has either sign.
cinn_overlap cinn_tensor_overlaps_itself(const cinn_tensor *tensor) {
  for (int first = 0; tensor->strides && first < tensor->ndim; first++) {
    if (tensor->shape[first] == 1) continue;
    equation self;
    self.count = self.tries = 0;
    int64_t step = (int64_t)cinn_magnitude(tensor->strides[first]);
    wide total = -step;
    for (int axis = first + 1; axis < tensor->ndim; axis++) {
      int64_t most = tensor->shape[axis] - 1, later = most ? (int64_t)cinn_magnitude(tensor->strides[axis]) : 0;
      add_term(&self, later, 2 * most);
      total += (wide)later * most;
    }
    add_term(&self, step, tensor->shape[first] - 2);
    cinn_overlap found = total < 0 ? CINN_APART : solve(&self, total, total);
    if (found != CINN_APART) return found;
  }
  return CINN_APART;
}

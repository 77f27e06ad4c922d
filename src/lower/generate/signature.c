// What the host passes to a kernel, and how large the kernel's indices get.
#include "lower/generate/shortcuts.h"

void cinn_signature_add_buffer(cinn_context *context, cinn_signature *signature, cinn_buffer *buffer) {
  CINN_EACH (known, signature->buffers)
    if (*known == buffer) return;
  CINN_PUSH(context, signature->buffers, buffer);
}

static void add_size(cinn_context *context, cinn_signature *signature, cinn_size_slot size) {
  CINN_EACH (known, signature->sizes)
    if (known->value == size.value && known->is_data == size.is_data) return;
  CINN_PUSH(context, signature->sizes, size);
}

static void add_divider(cinn_dims *dims, cinn_signature *signature, cinn_dim divisor) {
  if (divisor->loops) cinn_signature_add_dim(dims, signature, divisor);
  if (cinn_dim_is_constant(divisor) || divisor->loops) return;
  CINN_EACH (known, signature->divisors)
    if (*known == divisor) return;
  CINN_PUSH(dims->context, signature->divisors, divisor);
}

void cinn_signature_add_divisor(cinn_dims *dims, cinn_signature *signature, cinn_dim divisor) {
  cinn_signature_add_dim(dims, signature, divisor);
  add_divider(dims, signature, divisor);
}

cinn_dim cinn_remainder_by_quotient(cinn_dims *dims, const cinn_atom *mod) {
  if (cinn_dim_is_constant(mod->right) && !(mod->right->constant & (mod->right->constant - 1))) return NULL;
  return cinn_dim_sub(dims, mod->left, cinn_dim_mul(dims, mod->right, cinn_dim_div(dims, mod->left, mod->right)));
}

static cinn_dim product_of(cinn_dims *dims, const cinn_term *term, bool of_indices) {
  cinn_dim product = cinn_dim_constant(dims, of_indices ? 1 : term->coefficient);
  for (int k = 0; k < term->monomial->degree; k++)
    if ((term->monomial->atoms[k]->loops != 0) == of_indices)
      product = cinn_dim_mul(dims, product, term->monomial->atoms[k]->self);
  return product;
}

cinn_dim_part cinn_take_part(cinn_dims *dims, cinn_dim *rest) {
  cinn_dim whole = *rest;
  cinn_dim_part part = {cinn_dim_constant(dims, 0), product_of(dims, whole->terms, true), true};
  for (const cinn_term *term = whole->terms; term < whole->terms + whole->term_count; term++) {
    if (product_of(dims, term, true) != part.indices) continue;
    part.sizes = cinn_dim_add(dims, part.sizes, product_of(dims, term, false));
    part.negative &= term->coefficient < 0;
  }
  *rest = cinn_dim_sub(dims, whole, cinn_dim_mul(dims, part.sizes, part.indices));
  if (part.negative) part.sizes = cinn_dim_scale(dims, part.sizes, -1);
  return part;
}

static void add_index(cinn_dims *dims, cinn_signature *signature, const cinn_atom *atom) {
  if (atom->kind == CINN_ATOM_INDEX) return;
  cinn_dim rewritten = atom->kind == CINN_ATOM_MOD ? cinn_remainder_by_quotient(dims, atom) : NULL;
  cinn_signature_add_dim(dims, signature, rewritten ? rewritten : atom->left);
  if (atom->kind == CINN_ATOM_DIV)
    add_divider(dims, signature, atom->right);
  else if (!rewritten)
    cinn_signature_add_dim(dims, signature, atom->right);
}

void cinn_signature_add_dim(cinn_dims *dims, cinn_signature *signature, cinn_dim dim) {
  while (dim->term_count) {
    cinn_dim_part part = cinn_take_part(dims, &dim);
    if (part.sizes->term_count) add_size(dims->context, signature, (cinn_size_slot){part.sizes, false});
    for (int k = 0; part.indices->term_count && k < part.indices->terms[0].monomial->degree; k++)
      add_index(dims, signature, part.indices->terms[0].monomial->atoms[k]);
  }
}

void cinn_signature_add_body(cinn_signature *signature, const cinn_body *body) {
  cinn_lowering *lowering = body->lowering;
  for (int loop = body->domain.loop_count - 1; loop >= 0; loop--)
    cinn_signature_add_dim(lowering->dims, signature, body->extents[loop]);
  CINN_EACH (item, body->values) {
    const cinn_value *value = *item;
    if (value->kind == CINN_VALUE_INDEX && !value->dim->loops)
      add_size(lowering->context, signature, (cinn_size_slot){value->dim, true});
    else if (value->dim)
      cinn_signature_add_dim(lowering->dims, signature, value->dim);
    cinn_dim divisor = cinn_size_dividing(body, value);
    if (divisor) add_divider(lowering->dims, signature, divisor);
    if (value->kind != CINN_VALUE_LOAD) continue;
    cinn_buffer *buffer = lowering->info[value->node->id].buffer;
    cinn_signature_add_buffer(lowering->context, signature, buffer);
  }
  CINN_EACH (result, body->results) {
    cinn_signature_add_buffer(lowering->context, signature, lowering->info[result->node->id].buffer);
    cinn_signature_add_dim(lowering->dims, signature, result->offset);
  }
  if (body->checks.count) cinn_signature_add_buffer(lowering->context, signature, cinn_fault_buffer(lowering));
}

cinn_signature *cinn_signature_of(const cinn_body *body) {
  cinn_signature *signature = CINN_NEW(body->lowering->context, cinn_signature);
  cinn_signature_add_body(signature, body);
  return signature;
}

typedef struct bounds {
  cinn_dims *dims;
  CINN_VECTOR(cinn_dim) list;
} bounds;

static cinn_dim note_bound(bounds *self, cinn_dim bound) {
  CINN_EACH (known, self->list)
    if (*known == bound) return bound;
  CINN_PUSH(self->dims->context, self->list, bound);
  return bound;
}

static cinn_dim bound_magnitude(bounds *self, cinn_dim dim);

static cinn_dim bound_atom(bounds *self, const cinn_atom *atom) {
  cinn_dims *dims = self->dims;
  if (!atom->loops) return cinn_dim_max(dims, atom->self, cinn_dim_scale(dims, atom->self, -1));
  if (atom->kind == CINN_ATOM_INDEX) return atom->left;
  cinn_dim left = bound_magnitude(self, atom->left), right = bound_magnitude(self, atom->right);
  if (atom->kind == CINN_ATOM_MOD) return right;
  if (atom->kind != CINN_ATOM_DIV) return cinn_dim_max(dims, left, right);
  return atom->right->loops ? left : cinn_dim_offset(dims, cinn_dim_div(dims, left, atom->right), 1);
}

static cinn_dim bound_magnitude(bounds *self, cinn_dim dim) {
  cinn_dims *dims = self->dims;
  cinn_dim sum = cinn_dim_scale(dims, cinn_dim_constant(dims, dim->constant), dim->constant < 0 ? -1 : 1);
  for (const cinn_term *term = dim->terms; term < dim->terms + dim->term_count; term++) {
    cinn_dim product = cinn_dim_constant(dims, term->coefficient);
    for (int k = 0; k < term->monomial->degree; k++)
      product = cinn_dim_mul(dims, product, bound_atom(self, term->monomial->atoms[k]));
    sum = (term->coefficient < 0 ? cinn_dim_sub : cinn_dim_add)(dims, sum, product);
  }
  return note_bound(self, sum);
}

// Offsets stay within the tensors that they walk, stored or not. Index arithmetic that is data has no such limit.
cinn_dim cinn_largest_index(const cinn_body *body) {
  bounds self = {body->lowering->dims, {0}};
  cinn_dim largest = cinn_shape_elements(self.dims, &body->domain.shape);
  note_bound(&self, largest);
  CINN_EACH (node, body->visited) {
    note_bound(&self, cinn_shape_elements(self.dims, &(*node)->shape));
    const cinn_buffer *buffer = cinn_buffer_of(body, (*node));
    if (!buffer || !buffer->strides) continue;
    cinn_dim span = cinn_dim_constant(self.dims, 0);
    for (int axis = 0; axis < (*node)->shape.rank; axis++) {
      cinn_dim stride = buffer->strides[axis], last = cinn_dim_offset(self.dims, (*node)->shape.dims[axis], -1);
      span = cinn_dim_add(
          self.dims, span,
          cinn_dim_mul(self.dims, last, cinn_dim_max(self.dims, stride, cinn_dim_scale(self.dims, stride, -1))));
    }
    note_bound(&self, span);
  }
  CINN_EACH (item, body->values) {
    const cinn_value *value = *item;
    bool is_data =
        value->kind == CINN_VALUE_INDEX ? value->dim->loops : value->kind == CINN_VALUE_HOLDS && !value->boundary;
    if (is_data) bound_magnitude(&self, value->dim);
  }
  CINN_EACH (bound, self.list) largest = cinn_dim_max(self.dims, largest, *bound);
  return largest;
}

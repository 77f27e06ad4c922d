// This room turns a body into kernel IR, in the same way for every target. A schedule opens the loops, and asks a site
// for the body's values at one step of them.
#pragma once

#include "lower/generate/lanes.h"
#include "lower/kernel/builder.h"

// Tensors whose current rows are in shared memory, for the accesses at `offset`.
typedef struct cinn_staged {
  const cinn_buffer *const *buffers;
  const cinn_ref *memories;
  int count;
  cinn_dim offset;
  cinn_ref row_start; // in each memory
} cinn_staged;

// A place in the kernel being written. What is generated at a site is reused there, and at the sites inside it.
typedef struct cinn_site {
  cinn_builder *builder;
  const cinn_body *body;
  const cinn_lanes *lanes;
  cinn_ref indices[CINN_LOOP_RUN + 1]; // each loop's position, in lane 0
  cinn_ref first, end;                 // the lanes that are inside the loop, or NULL for all
  cinn_ref is_wanted;                  // where it is false, loads give 0 and read nothing; or NULL
  cinn_ref *values;                    // by value id
  const cinn_staged *staged;           // or NULL
  bool streams;                        // stores go past the cache
} cinn_site;

cinn_site cinn_site_open(cinn_builder *builder, const cinn_lanes *lanes);
cinn_site cinn_site_enter(const cinn_site *outer);

// How many steps of the loop each lane is past lane 0.
cinn_ref cinn_site_lane_steps(const cinn_site *site);
// A dim in lane 0.
cinn_ref cinn_site_first(const cinn_site *site, cinn_dim dim);
cinn_ref cinn_site_extent(const cinn_site *site, int loop);
// n // divisor for n >= 0, where the divisor is a constant or one of the signature's.
cinn_ref cinn_site_divide(const cinn_site *site, cinn_ref n, cinn_dim divisor);
// Which lanes are inside the loop, or NULL for all.
cinn_ref cinn_site_mask(const cinn_site *site);
cinn_ref cinn_site_value(cinn_site *site, const cinn_value *value);
// Where a LOAD goes.
cinn_access cinn_site_access(cinn_site *site, const cinn_value *load);
void cinn_site_store(cinn_site *site, const cinn_result *result);

cinn_ref cinn_site_buffer(const cinn_site *site, const cinn_buffer *buffer);
cinn_ref cinn_site_setting(const cinn_site *site, int setting, const char *name);

// The slots that generating a body needs (signature.c). Schedules add their own before any variant is built.
cinn_signature *cinn_signature_of(const cinn_body *body);
void cinn_signature_add_body(cinn_signature *signature, const cinn_body *body);
void cinn_signature_add_buffer(cinn_context *context, cinn_signature *signature, cinn_buffer *buffer);
void cinn_signature_add_dim(cinn_dims *dims, cinn_signature *signature, cinn_dim dim);
void cinn_signature_add_divisor(cinn_dims *dims, cinn_signature *signature, cinn_dim divisor);
// A bound on every index that a body computes.
cinn_dim cinn_largest_index(const cinn_body *body);
// Takes from *rest the terms that have the same indices as its first: they are sizes * indices, and the host computes
// `sizes`. Either may be 1. *rest must have terms.
typedef struct cinn_dim_part {
  cinn_dim sizes, indices;
  bool negative;
} cinn_dim_part;
cinn_dim_part cinn_take_part(cinn_dims *dims, cinn_dim *rest);
// How kernels compute a remainder that is not by a power of two, so that it shares its quotient.
cinn_dim cinn_remainder_by_quotient(cinn_dims *dims, const cinn_atom *mod);

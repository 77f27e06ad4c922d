// Neighbouring groups that reduce the same tensors along their rows and down their columns, as the backward pass of a
// norm does. Their loops differ, so they cannot fuse, but the columns' totals can ride in the rows' reading.
#pragma once

#include "lower/generate/sweep.h"

typedef struct cinn_riding {
  const cinn_body *body;      // the rows', with a rider for each of the columns' reducers
  const cinn_sweeps *columns; // one round of plain reducers
} cinn_riding;

// For two groups in either order. The body is NULL unless that saves a reading.
cinn_riding cinn_find_riders(const cinn_group *first, const cinn_group *second);

// Whether a group may share a kernel, and each of its members has one of the op flags.
bool cinn_group_reads_from(const cinn_group *reader, const cinn_group *writer);

// What the schedules of scans and sorts share, on every target. INNER is their axis, and OUTER counts its lines.
#pragma once

#include "lower/schedule/schedule.h"

// The scan or sort of a body.
const cinn_value *cinn_ordered_value(const cinn_body *body);
// A site inside `line`, at a step of INNER.
cinn_site cinn_ordered_site(const cinn_site *line, cinn_ref position);
// The operand of the scan or sort, in every lane. Its indices are checked.
cinn_ref cinn_ordered_input(cinn_site *site);
// Stores all results, given the value of the scan or sort.
void cinn_ordered_store(cinn_site *site, cinn_ref value);

// The op with which a scan combines two values, and the value that changes nothing.
cinn_op cinn_scan_op(const cinn_body *body);
cinn_ref cinn_scan_identity(const cinn_site *site, cinn_type type);
// The type for a total that takes more than a chain of terms (generate/reducer.h).
cinn_type cinn_scan_total_type(const cinn_body *body);
// A variable that starts as the identity.
cinn_ref cinn_scan_variable(const cinn_site *site, const char *name, cinn_type type, int lanes);
// Combines x into a variable, and returns the new value.
cinn_ref cinn_scan_add(const cinn_site *site, cinn_ref variable, cinn_ref x);

// How many leading positions of each sorted line anything reads.
cinn_dim cinn_sort_wanted(const cinn_body *body);
// Keys are held in registers and memory as this type, which orders them alike.
cinn_type cinn_sort_key_type(const cinn_body *body);

// A key with its place in the line, or the memories that hold them.
typedef struct cinn_pair {
  cinn_ref key, position;
} cinn_pair;
cinn_pair cinn_pair_load(const cinn_site *site, cinn_pair memory, cinn_ref offset, cinn_type position_type);
void cinn_pair_store(const cinn_site *site, cinn_pair memory, cinn_ref offset, cinn_type position_type, cinn_pair x);

// Cheaper forms of an op, for operands that are fixed along the inner loop or known to be small.
#pragma once

#include "lower/generate/site.h"

// The op `value` of the operands `x`, or NULL where the plain form is best.
cinn_ref cinn_shortcut(const cinn_site *site, const cinn_value *value, const cinn_ref *x);
// The size that integer data is divided by, for which a kernel wants a divisor's slots. Otherwise NULL.
cinn_dim cinn_size_dividing(const cinn_body *body, const cinn_value *value);

// The values of one call's inputs: read from a folder, or drawn at random from a seed.
//
// Random floats are close to standard normal, float scalars lie in 0.1..1, integers in 0..9, and indices within the
// axis that they index. --set and --range replace that, and so do a library kernel's @set and @range.
#pragma once

#include "common/array.h"
#include "common/calls.h"

// `loaded` has chosen its inputs for the request's folder. With `shapes_only`, random inputs that are too large to
// decide a shape are left unset.
bool inputs_make(const program *loaded, const call_request *request, bool shapes_only, host_arrays *inputs,
                 failure *error);

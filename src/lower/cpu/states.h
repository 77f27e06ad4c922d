// Reducers whose states are vectors: taking several vectors at once, and merging a state's lanes.
#pragma once

#include "lower/generate/reducer.h"

// Adds `count` vectors, with one step of dependence on the state for all. Only a single one may have a mask.
cinn_state cinn_state_add_all(cinn_builder *builder, const cinn_reducer *reducer, cinn_state state, const cinn_ref *x,
                              const cinn_ref *positions, int count, cinn_ref mask);
cinn_state cinn_state_collapse(cinn_builder *builder, const cinn_reducer *reducer, cinn_state state);

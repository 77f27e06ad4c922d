// Taking the types of four bits out of a graph. They stay only on what is given, which is read as a u4 and cast to i32,
// and on outputs, each of which is a reshape of the bytes that hold it.
#pragma once

#include "lower/rewrite/rewrite.h"

cinn_type cinn_carrier_type(cinn_type type);
cinn_node *cinn_unpack_nibbles(cinn_rewriter *rewriter, cinn_node *stored);
// These take a node of the original graph, and x, which has been rewritten: a cast's or a bitcast's operand, or an
// output.
cinn_node *cinn_convert_nibbles(cinn_rewriter *rewriter, const cinn_node *original, cinn_node *x);
cinn_node *cinn_pack_nibbles(cinn_rewriter *rewriter, const cinn_node *original, cinn_node *x);

// Building a stage as a graph with dims and facts of its own. Only for the files of ir.
#pragma once

#include "ir/stages.h"

typedef struct cinn_translation {
  cinn_graph *graph;
  cinn_dim *atoms;   // by the id of the whole graph's atom
  cinn_node **nodes; // by the id of its node
} cinn_translation;

// Declares the feeds, which are the program's first parameters. The caller may declare more, and then fills it.
cinn_translation cinn_stage_declare(const cinn_stage *stage, const cinn_program *program, cinn_graph *graph);
void cinn_stage_fill(const cinn_stage *stage, cinn_translation *translation);
// A program's `build`, whose body is the stage.
void cinn_stage_build(const cinn_program *program, cinn_graph *graph);
cinn_dim cinn_translate_dim(cinn_translation *translation, cinn_dim dim);

// What a body needs of a graph that is still being built: copies of the nodes that cost nothing or need no data, feeds
// for the rest, and symbols for those and for `dims`. Replaces each of `captured` by its copy. Returns the graph's node
// for each feed that is no symbol.
typedef CINN_VECTOR(cinn_node *) cinn_node_list;
cinn_node_list cinn_stage_enclose(cinn_stage *stage, const cinn_graph *graph, cinn_node **captured, int count,
                                  const cinn_dim *dims, int dim_count);

// Sizes that depend on data, and running a graph that has pauses as a chain of ordinary programs.
//
// Each such size is a fresh symbol. A stage computes what one of graph->pauses needs, and the last stage the outputs.
// What a stage computes is never computed again, so later stages see exactly the values that gave the size. A stage
// assumes only the conditions made before its pause, which its caller checks first.
#pragma once

#include "ir/program.h"

// Symbols for the elements of an integer tensor of constant shape, row-major. They lie within CINN_LARGEST_SIZE of 0,
// and are never negative if `counts`. The same node gives the same symbols.
const cinn_dim *cinn_sizes_from_data(cinn_graph *graph, cinn_node *values, bool counts, const char *name);
// Adds a pause at `node`, after which `count` new symbols have values.
const cinn_dim *cinn_add_pause(cinn_graph *graph, cinn_node *node, int count, bool counts, const char *name);
// How many symbols all pauses have.
int cinn_data_size_count(const cinn_graph *graph);
// Whether a dim mentions one of those symbols.
bool cinn_depends_on_data(const cinn_graph *graph, cinn_dim dim);

typedef enum cinn_feed_kind {
  CINN_FEED_ABOVE,    // max(symbol, 0), where `index` is the id of the symbol's atom
  CINN_FEED_BELOW,    // max(-symbol, 0)
  CINN_FEED_CALLER,   // the graph's parameter `index`
  CINN_FEED_STAGE,    // output `index` of an earlier stage
  CINN_FEED_CONTROL,  // result `index` of the loop or branch after that stage
  CINN_FEED_CONSTANT, // the size `unit`
} cinn_feed_kind;

// Where one of a stage's arguments comes from.
typedef struct cinn_feed {
  cinn_feed_kind kind;
  int index, stage;
  const cinn_node *node; // what it stands for, unless it is a size
  int64_t unit;          // if above 1, the symbol is a multiple of it, and the stage takes the quotient
} cinn_feed;

typedef struct cinn_stage {
  cinn_program program;
  const cinn_graph *graph;
  CINN_VECTOR(cinn_feed) feeds;                // one for each of the program's parameters
  CINN_VECTOR(const cinn_node *) nodes;        // those that it computes, in order
  CINN_VECTOR(const cinn_node *) results;      // but for the last stage: its sizes, then what later stages read
  CINN_VECTOR(cinn_update) updates;            // those of the graph that it makes
  CINN_VECTOR(const cinn_condition *) assumed; // among the graph's first `condition_count`
  int condition_count, atom_count, node_count; // the last two are above all ids
  const struct cinn_control *control;          // that follows it, or NULL
  CINN_VECTOR(cinn_feed) control_feeds;        // for a body's parameters, with the count of trips for the last
  bool is_last;
} cinn_stage;

// One more than graph->pauses has. They live in the graph's context, and only read the graph from now on.
const cinn_stage *cinn_cut_stages(const cinn_graph *graph);
// The same for a graph with no such sizes: each stage but the last has one of `ends` as its first result. An `inout`
// parameter is updated by the stage that computes its last version, unless a later one reads an older version.
const cinn_stage *cinn_cut_stages_at(const cinn_graph *graph, const cinn_node *const *ends, int end_count);

#include "import/table.h"

#include "ir/conditions.h"

#include <inttypes.h>
#include <string.h>

static const cinn_onnx_family *const families[] = {
#define X(name) &cinn_onnx_##name##_ops,
    CINN_ONNX_FAMILIES(X)
#undef X
};

static const cinn_onnx_op *row_in(const cinn_onnx_family *family, const char *name) {
  for (int i = 0; i < family->count; i++)
    if (!strcmp(family->ops[i].name, name)) return &family->ops[i];
  return NULL;
}

const cinn_onnx_op *cinn_onnx_row(const char *name) {
  const cinn_onnx_op *row = NULL;
  for (int i = 0; !row && i < CINN_COUNT(families); i++) row = row_in(families[i], name);
  return row;
}

bool cinn_onnx_takes_containers(const cinn_onnx_op *row) {
  return row_in(&cinn_onnx_sequence_ops, row->name) || !strcmp(row->name, "Identity") || !strcmp(row->name, "Loop");
}

typedef struct gap {
  const char *what, *first_node;
  int count;
} gap;

typedef struct resolver {
  cinn_context *context;
  const cinn_onnx_model *model;
  cinn_map rows, reached, gaps_by_text;
  CINN_VECTOR(const cinn_onnx_function *) functions;
  CINN_VECTOR(gap *) gaps;
} resolver;

static void note_gap(resolver *r, const cinn_onnx_node *node, const char *what) {
  gap *found = cinn_map_get(&r->gaps_by_text, what, strlen(what));
  if (!found) {
    found = CINN_NEW(r->context, gap);
    *found = (gap){what, cinn_display_name(r->context, node->name), 0};
    cinn_map_put(r->context, &r->gaps_by_text, what, strlen(what), found);
    CINN_PUSH(r->context, r->gaps, found);
  }
  found->count++;
}

int cinn_onnx_word_place(const char *words, const char *word) {
  for (int place = 0; *words; place++) {
    size_t length = strcspn(words, " ");
    if (length == strlen(word) && !memcmp(words, word, length)) return place;
    words += length + (words[length] == ' ');
  }
  return -1;
}

static void check_counts(cinn_context *context, const cinn_onnx_node *node, int most_inputs, int most_outputs) {
  if (most_inputs != CINN_ONNX_MANY && node->inputs.count > most_inputs)
    cinn_raise(context, CINN_BAD_INPUT, node->at, "it has %d inputs, but takes at most %d", node->inputs.count,
               most_inputs);
  if (most_outputs != CINN_ONNX_MANY && node->outputs.count > most_outputs)
    cinn_raise(context, CINN_BAD_INPUT, node->at, "it has %d outputs, but gives at most %d", node->outputs.count,
               most_outputs);
  if (!node->outputs.count) cinn_raise(context, CINN_BAD_INPUT, node->at, "it has no output");
}

static void resolve_row(resolver *r, cinn_onnx_node *node, int64_t opset) {
  cinn_context *context = r->context;
  const char *name = cinn_format(context, "%s%s%s", node->domain, *node->domain ? "." : "", node->op);
  const cinn_onnx_op *row = node->row = strchr(node->op, '.') ? NULL : cinn_map_get(&r->rows, name, strlen(name));
  if (!row) {
    note_gap(r, node, cinn_display_name(context, name));
    return;
  }
  if (!*node->domain && opset < row->since) {
    note_gap(r, node, cinn_format(context, "%s in opset %" PRId64, row->name, opset));
    return;
  }
  CINN_EACH (attribute, node->attributes)
    if (cinn_onnx_word_place(row->attributes, attribute->name) < 0)
      note_gap(r, node, cinn_format(context, "%s with '%s'", row->name, cinn_display_name(context, attribute->name)));
  check_counts(context, node, row->most_inputs, row->most_outputs);
  for (int k = 0; k < row->required_inputs; k++)
    if (k >= node->inputs.count || !*node->inputs.items[k])
      cinn_raise(context, CINN_BAD_INPUT, node->at, "its input %d is missing", k);
}

static void resolve_graph(resolver *r, const cinn_onnx_graph *graph, int64_t opset);

static void resolve_subgraphs(resolver *r, cinn_onnx_attributes attributes, int64_t opset) {
  CINN_EACH (attribute, attributes)
    if (attribute->graph) resolve_graph(r, attribute->graph, opset);
}

static void resolve_graph(resolver *r, const cinn_onnx_graph *graph, int64_t opset) {
  if (opset > CINN_ONNX_NEWEST_OPSET)
    cinn_raise(r->context, CINN_UNSUPPORTED, (cinn_location){.source = r->model->source},
               "opset %" PRId64 " is newer than %d, the newest that cinn knows", opset, CINN_ONNX_NEWEST_OPSET);
  CINN_EACH (node, graph->nodes) {
    const cinn_onnx_function *callee = node->callee = cinn_onnx_callee(r->context, r->model, node);
    if (callee) {
      check_counts(r->context, node, callee->body.inputs.count, callee->body.outputs.count);
      if (!cinn_map_get(&r->reached, &callee, sizeof callee)) CINN_PUSH(r->context, r->functions, callee);
      cinn_map_put(r->context, &r->reached, &callee, sizeof callee, node);
    } else {
      resolve_row(r, node, opset);
    }
    resolve_subgraphs(r, node->attributes, opset);
  }
}

static _Noreturn void refuse(const resolver *r) {
  enum { MOST_WITH_NODES = 12 }; // beyond this the message has room only for the ops
  cinn_text text = {0};
  CINN_EACH (entry, r->gaps) {
    const gap *g = *entry;
    cinn_append(r->context, &text, "%s%s", text.length ? ", " : "", g->what);
    if (r->gaps.count > MOST_WITH_NODES) continue;
    cinn_append(r->context, &text, " (node '%s'", g->first_node);
    if (g->count > 1) cinn_append(r->context, &text, " and %d more", g->count - 1);
    cinn_append(r->context, &text, ")");
  }
  cinn_raise(r->context, CINN_UNSUPPORTED, (cinn_location){.source = r->model->source}, "unsupported op%s: %s",
             r->gaps.count > 1 ? "s" : "", text.chars);
}

void cinn_onnx_resolve(cinn_context *context, cinn_onnx_model *model) {
  resolver r = {.context = context, .model = model};
  for (int f = 0; f < CINN_COUNT(families); f++)
    for (const cinn_onnx_op *op = families[f]->ops; op < families[f]->ops + families[f]->count; op++)
      cinn_map_put(context, &r.rows, op->name, strlen(op->name), (void *)op);
  resolve_graph(&r, &model->graph, model->opset);
  for (int i = 0; i < r.functions.count; i++) {
    const cinn_onnx_function *function = r.functions.items[i];
    resolve_graph(&r, &function->body, function->opset);
    resolve_subgraphs(&r, function->defaults, function->opset);
  }
  if (r.gaps.count) refuse(&r);
}

const char *cinn_onnx_table_text(cinn_context *context) {
  cinn_text text = {0};
  cinn_append(context, &text, "| Family | Ops, each from the opset shown up to %d |\n|---|---|\n",
              CINN_ONNX_NEWEST_OPSET);
  for (int f = 0; f < CINN_COUNT(families); f++) {
    cinn_append(context, &text, "| %s | ", families[f]->title);
    for (int i = 0; i < families[f]->count; i++)
      cinn_append(context, &text, "%s`%s` %d", i ? ", " : "", families[f]->ops[i].name, families[f]->ops[i].since);
    cinn_append(context, &text, " |\n");
  }
  return text.chars;
}

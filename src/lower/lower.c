// The order of the passes from a graph to a plan.
#include "lower/cpu/cpu.h"
#include "lower/fuse/stores.h"
#include "lower/gpu/gpu.h"
#include "lower/plan/verify.h"
#include "lower/rewrite/rewrite.h"

// The choices with which an earlier step does the work of the next few groups.
typedef struct cover {
  const cinn_choice *choices;
  int choice_count, groups_left;
} cover;

static const cinn_schedules *schedules_for(const cinn_body *body) {
  return cinn_is_for_gpu(body) ? &cinn_gpu_schedules : &cinn_cpu_schedules;
}

static cinn_schedule *choose_schedule(const cinn_body *body) {
  const cinn_schedules *schedules = schedules_for(body);
  const cinn_node *leader = body->group->leader;
  if (cinn_ends_chain(leader)) return schedules->chain;
  if (leader->op == CINN_OP_MATMUL)
    return leader->product->library ? cinn_schedule_library_product : schedules->product;
  if (cinn_is_ordered(leader)) return leader->op == CINN_OP_ARGSORT ? schedules->sort : schedules->scan;
  if (!cinn_is_reduction(leader)) return schedules->pointwise;
  return cinn_contiguous_loop(body) == CINN_LOOP_OUTER ? schedules->columns : schedules->rows;
}

static void add_joint_choices(cinn_scheduler *scheduler, cover *joint, bool is_covered, int index) {
  cinn_lowering *lowering = scheduler->lowering;
  cinn_step *step = scheduler->step;
  for (int i = 0; is_covered && i < joint->choice_count; i++)
    CINN_PUSH(lowering->context, step->choices,
              (cinn_choice){"done by an earlier group", .tests = joint->choices[i].tests});
  int following = lowering->groups.count - index - 1;
  if (is_covered || !following) return;
  int covered = schedules_for(scheduler->body)->joint(scheduler, lowering->groups.items + index + 1, following);
  *joint = (cover){step->choices.items, step->choices.count, covered};
}

static void add_step(cinn_lowering *lowering, int index, cover *joint) {
  const cinn_group *group = lowering->groups.items[index];
  bool is_covered = joint->groups_left-- > 0;
  cinn_plan *plan = lowering->plan;
  const cinn_body *body = group->body;
  cinn_step step = {.work = body->extents[body->domain.loop_count - 1], .group = group};
  cinn_shape shape = body->domain.shape;
  if (cinn_is_tiled_product(group->leader) &&
      (cinn_group_reduces(group) || lowering->info[group->leader->id].row_results.count))
    shape.rank--; // empty rows have results too
  if (cinn_is_ordered(group->leader) || cinn_is_tiled_product(group->leader))
    step.work = cinn_shape_elements(lowering->dims, &shape);
  if (!body->results.count || cinn_dim_is(step.work, 0)) return;
  step.largest_index = cinn_largest_index(body);
  CINN_PUSH(lowering->context, plan->checked_sizes, step.largest_index);
  cinn_scheduler scheduler = {lowering, lowering->dims, &step, body, cinn_signature_of(body), {0}};
  add_joint_choices(&scheduler, joint, is_covered, index);
  cinn_schedule *schedule = choose_schedule(body);
  if (schedule == schedules_for(body)->pointwise && cinn_reads_across(body)) schedules_for(body)->tiles(&scheduler);
  schedule(&scheduler);

  CINN_PUSH(lowering->context, plan->steps, step);
}

static void release_arena(void *arena) { cinn_arena_release(arena); }

// Returns false if it has barred some. `barred` is by the ids from before the rewriting.
static bool place_chains(cinn_lowering *lowering, const cinn_graph *graph, const char **barred) {
  cinn_chain_part *parts = CINN_ARRAY(lowering->context, cinn_chain_part, (size_t)graph->nodes.count);
  const char **broken = CINN_ARRAY(lowering->context, const char *, (size_t)graph->nodes.count);
  CINN_EACH (node, graph->nodes)
    if ((*node)->op == CINN_OP_MATMUL) parts[(*node)->id].role = (*node)->product->role;
  bool holds = cinn_trace_chains(graph, parts, broken);
  CINN_EACH (node, graph->nodes) {
    lowering->info[(*node)->id].chain = parts[(*node)->id];
    if (broken[(*node)->id] && (*node)->op == CINN_OP_MATMUL) barred[(*node)->product->origin] = broken[(*node)->id];
  }
  return holds;
}

// The same.
static bool prepare_products(cinn_lowering *lowering, const char **barred) {
  bool holds = true;
  CINN_EACH (node, lowering->nodes) {
    if (!cinn_is_tiled_product(*node) || !lowering->info[(*node)->id].is_root || cinn_prepare_product(lowering, *node))
      continue;
    barred[(*node)->product->origin] = "its weights are not one term for each key times one factor for the row";
    holds = false;
  }
  return holds;
}

// The groups, not yet in their final order; or NULL if a chain has been barred, and the graph must be rewritten anew.
static cinn_lowering *make_groups(cinn_graph *original, cinn_lower_options options, cinn_dim processors,
                                  cinn_caution caution, const char **barred) {
  cinn_context *context = original->context;
  cinn_plan *plan = CINN_NEW(context, cinn_plan);
  *plan = (cinn_plan){.graph = original, .options = options, .processors = processors};
  plan->options.knobs = cinn_knobs_filled(options.knobs);
  const cinn_graph *graph = cinn_separate_stores(original, options.layout, caution);
  if (cinn_verifies()) cinn_verify_graph(graph);
  cinn_lowering *lowering = CINN_NEW(context, cinn_lowering);
  *lowering = (cinn_lowering){
      .context = context, .dims = graph->dims, .plan = plan, .keeps_stores_apart = caution == CINN_READ_COPIES};
  cinn_defer(context, release_arena, &lowering->tables);
  lowering->info = CINN_ARRAY(context, cinn_node_info,
                              (size_t)graph->nodes.count + (size_t)graph->outputs.count + (size_t)graph->updates.count);
  CINN_EACH (node, graph->nodes) CINN_PUSH(context, lowering->nodes, *node);
  if (!place_chains(lowering, graph, barred)) return NULL;
  cinn_place_outputs(lowering, graph);
  cinn_choose_roots(lowering);
  if (!prepare_products(lowering, barred)) return NULL;
  cinn_fuse(lowering);
  if (cinn_verifies()) cinn_verify_groups(lowering);
  return lowering;
}

// Takes more caution for as long as updating in place could disturb a read. NULL as for make_groups.
static cinn_lowering *rewrite_and_group(const cinn_graph *original, cinn_lower_options options, cinn_dim processors,
                                        const char **barred) {
  cinn_graph *graph = cinn_rewrite(original, &options, barred);
  if (cinn_verifies()) cinn_verify_graph(graph);
  for (cinn_caution caution = 0;; caution++) {
    CINN_ENSURE(graph->context, caution < CINN_CAUTION_COUNT);
    cinn_lowering *lowering = make_groups(graph, options, processors, caution, barred);
    if (!lowering || !graph->updates.count || cinn_order_stores(lowering)) return lowering;
  }
}

cinn_plan *cinn_lower(cinn_graph *graph, cinn_lower_options options) {
  enum { MOST_PROCESSORS = 4096 };
  cinn_context *context = graph->context;
  if (graph->pauses.count)
    cinn_raise(context, CINN_UNSUPPORTED, graph->pauses.items[0].at,
               "the function pauses here, so it has a plan for each stage rather than one");
  cinn_dim processors = cinn_dim_symbol_in(graph->dims, "processors", (cinn_range){1, MOST_PROCESSORS});
  const char **barred = CINN_ARRAY(context, const char *, (size_t)graph->nodes.count);
  cinn_lowering *lowering = NULL;
  while (!lowering) lowering = rewrite_and_group(graph, options, processors, barred);
  cinn_plan *plan = lowering->plan;
  CINN_EACH (node, graph->nodes)
    if (barred[(*node)->id])
      CINN_PUSH(context, plan->broken_chains, (cinn_broken_chain){(*node)->at, barred[(*node)->id]});
  if (graph->updates.count && options.target.kind == CINN_TARGET_GPU) cinn_gather_independent_groups(lowering);
  // Readers first, so that a group knows which of its members are wanted.
  for (int i = lowering->groups.count - 1; i >= 0; i--) {
    cinn_place_row_results(lowering, lowering->groups.items[i]);
    cinn_body_trim(lowering->groups.items[i]->body);
    cinn_place_reads(lowering, lowering->groups.items[i]->body);
  }
  if (cinn_verifies()) cinn_verify_groups(lowering);
  cover joint = {0};
  for (int i = 0; i < lowering->groups.count; i++) add_step(lowering, i, &joint);
  cinn_lay_out_workspace(plan);
  CINN_EACH (buffer, plan->buffers)
    CINN_PUSH(context, plan->checked_sizes,
              cinn_dim_scale(graph->dims, (*buffer)->elements, cinn_type_bytes((*buffer)->type)));
  if (cinn_verifies()) cinn_verify_plan(plan);
  return plan;
}

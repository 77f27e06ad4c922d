// Lowering's verifiers pass what it makes, and name the rule that a spoilt graph, group, plan or kernel breaks.
#include "support/shim.h"

extern "C" {
#include "lower/fuse/body.h"
#include "lower/kernel/kernel.h"
#include "lower/plan/verify.h"
}

#include <gtest/gtest.h>

namespace {

constexpr const char *text = R"(fn main(x: f32[m, 5000]) {
  a = break_graph(x * x)
  b = break_graph(a + 1)
  return sum(a * b, axis=1)
})";

cinn_instruction *Find(const cinn_block &block, cinn_opcode opcode, cinn_type type = CINN_TYPE_COUNT) {
  for (int i = 0; i < block.list.count; i++) {
    cinn_instruction *x = block.list.items[i];
    if (x->opcode == opcode && (type == CINN_TYPE_COUNT || x->type == type)) return x;
    if (cinn_instruction *inner = x->body ? Find(*x->body, opcode, type) : nullptr) return inner;
  }
  return nullptr;
}

// A plan, and the kernel in which a block sums a row.
struct Lowered {
  Shim shim;
  cinn_plan *plan = nullptr;
  cinn_lowering *lowering = nullptr;
  cinn_step *last = nullptr;
  const cinn_kernel *kernel = nullptr;

  Lowered() {
    cinn_graph *graph = nullptr;
    EXPECT_EQ(shim_graph(shim.context(), text, nullptr, &graph), CINN_OK) << shim.error();
    shim.Try([&] {
      cinn_lower_options options{};
      options.target = cinn_gpu_target(90, false);
      plan = cinn_lower(graph, options);
      last = &plan->steps.items[plan->steps.count - 1];
      lowering = last->group->body->lowering;
      kernel = cinn_kernel_build(plan, last->choices.items[0].launches.items[0].variant);
    });
  }

  cinn_instruction *First(cinn_opcode opcode, cinn_type type = CINN_TYPE_COUNT) const {
    return Find(kernel->body, opcode, type);
  }
  cinn_buffer *ResultOf(int step) const {
    const cinn_body *body = plan->steps.items[step].group->body;
    return cinn_buffer_of(body, body->results.items[0].node);
  }

  std::string Complaint() {
    shim.Try([&] {
      cinn_verify_graph(plan->graph);
      cinn_verify_groups(lowering);
      cinn_verify_plan(plan);
      cinn_verify_kernel(shim.context(), kernel, &plan->options.target);
    });
    return shim.error();
  }
};

void ExpectCaught(const char *rule, void (*spoil)(Lowered &)) {
  Lowered made;
  ASSERT_EQ(made.Complaint(), "");
  spoil(made);
  EXPECT_NE(made.Complaint().find(rule), std::string::npos) << rule << ", but: " << made.shim.error();
}

TEST(Verify, IsOnUnderCTest) { EXPECT_TRUE(cinn_verifies()); }

TEST(Verify, Graphs) {
  ExpectCaught("follows its operands",
               [](Lowered &l) { l.plan->graph->nodes.items[1]->operands[0] = l.plan->graph->nodes.items[2]; });
  ExpectCaught("given to tiles", [](Lowered &l) { l.plan->graph->nodes.items[1]->op = CINN_OP_MATMUL; });
}

TEST(Verify, Groups) {
  ExpectCaught("earlier groups",
               [](Lowered &l) { std::swap(l.lowering->groups.items[0], l.lowering->groups.items[1]); });
  ExpectCaught("in one group", [](Lowered &l) { l.lowering->groups.count--; });
  ExpectCaught("numbered in order", [](Lowered &l) { l.last->group->body->values.items[0]->id++; });
}

TEST(Verify, Plans) {
  ExpectCaught("has a choice", [](Lowered &l) { l.last->choices.count = 0; });
  ExpectCaught("has no tests", [](Lowered &l) { l.plan->steps.items[0].choices.count--; });
  ExpectCaught("variants exist", [](Lowered &l) { l.plan->variants.count--; });
  ExpectCaught("same slots", [](Lowered &l) { l.last->choices.items[0].launches.items[0].wide_variant = 1; });
  ExpectCaught("needs no index", [](Lowered &l) {
    l.last->choices.items[0].launches.items[0].grid[0] = l.last->group->body->indices[0];
  });
  ExpectCaught("not live together", [](Lowered &l) { l.ResultOf(0)->offset = l.ResultOf(1)->offset; });
}

TEST(Verify, Kernels) {
  ExpectCaught("come before it",
               [](Lowered &l) { l.First(CINN_DO_LOAD)->operands[CINN_ACCESS_OFFSET] = l.First(CINN_DO_SHUFFLE); });
  ExpectCaught("type follows", [](Lowered &l) { l.First(CINN_DO_OP, CINN_TYPE_F32)->type = CINN_TYPE_F64; });
  ExpectCaught("not stored to", [](Lowered &l) { l.ResultOf(2)->kind = CINN_BUFFER_PARAMETER; });
  ExpectCaught("target has each", [](Lowered &l) { l.plan->options.target = cinn_cpu_target(32, 16); });
  ExpectCaught("shared memory fits", [](Lowered &l) { l.First(CINN_DO_SHARED)->number = 1 << 16; });
  ExpectCaught("reach each barrier", [](Lowered &l) { l.First(CINN_DO_LOAD)->opcode = CINN_DO_BARRIER; });
}

} // namespace

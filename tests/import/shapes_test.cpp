// Shape subgraphs: what folds into dims, what is guarded and what is frozen.
#include "model_writer.h"

namespace {

int Guards(const cinn_graph *graph) {
  int count = 0;
  CINN_EACH (condition, graph->conditions) count += condition->guard;
  return count;
}

TEST(Shapes, LeaveNoNodes) {
  Loaded model(Model(Input("x", "m n") + List("minus", {-1}) + List("one", {1}) + Scalar("last", -1) +
                     Node("s", "Shape", "x") + Node("n", "Gather", "s last") + Node("v", "Unsqueeze", "n minus") +
                     Node("all", "ReduceProd", "s") + Node("t", "Concat", "minus all one", Int("axis", 0)) +
                     Node("open", "Equal", "t minus") + Node("u", "Where", "open v t") +
                     Node("y", "ConstantOfShape", "u") + Output("y")));
  EXPECT_EQ(model({{{2, 3}}}).shape, (Integers{3, 6, 1}));
  EXPECT_EQ(model({{{0, 1}}}).shape, (Integers{1, 0, 1}));
  ASSERT_EQ(model.graphs.size(), 1u);
  EXPECT_EQ(model.graphs[0]->nodes.count, 3); // x, a zero and its broadcast
  EXPECT_EQ(Guards(model.graphs[0]), 0);
}

TEST(Shapes, DivideTowardZero) {
  for (int64_t divisor : {3, -3}) {
    Loaded model(Model(Input("x", "n") + Scalar("ten", 10) + Scalar("d", divisor) + Node("n", "Size", "x") +
                       Node("a", "Sub", "n ten") + Node("q", "Div", "a d") + Node("f", "Mod", "a d", Int("fmod", 1)) +
                       Node("m", "Mod", "a d") + Output("q") + Output("f") + Output("m")));
    for (int64_t n = 0; n < 20; n++) {
      std::vector<Tensor> outputs = model.Run({{{n}}});
      ASSERT_EQ(outputs.size(), 3u) << model.error();
      int64_t quotient = (n - 10) / divisor, rest = (n - 10) % divisor;
      EXPECT_EQ(outputs[0].values[0], quotient);
      EXPECT_EQ(outputs[1].values[0], rest);
      EXPECT_EQ(outputs[2].values[0], (rest + divisor) % divisor);
    }
    EXPECT_EQ(model.graphs.size(), 1u);
  }
}

TEST(Shapes, SlicesTakeAnyBounds) {
  const int64_t bounds[] = {INT64_MIN, INT64_MIN + 1, -4, -1, 0, 2, INT64_MAX};
  for (int64_t step : Integers{1, 2, -1, -3, INT64_MAX, INT64_MIN})
    for (int64_t start : bounds)
      for (int64_t stop : bounds) {
        Loaded model(Model(Input("x", "n") + List("a", {start}) + List("b", {stop}) + List("c", {step}) +
                           Node("y", "Slice", "x a b _ c") + Output("y")));
        for (int64_t n : {0, 1, 3, 6}) {
          auto clamped = [&](int64_t bound, int64_t low) {
            return std::min(std::max(bound < 0 ? bound + n : bound, low), step > 0 ? n : n - 1);
          };
          Values want;
          int64_t end = clamped(stop, step > 0 ? 0 : -1), stride = std::clamp<int64_t>(step, -9, 9);
          for (int64_t i = clamped(start, 0); step > 0 ? i < end : i > end; i += stride) want.push_back((double)i);
          EXPECT_EQ(model({{{n}}}).values, want) << start << ":" << stop << ":" << step << " of " << n;
        }
        EXPECT_EQ(model.graphs.size(), 1u);
      }
}

Bytes ReshapeLike(const char *other) {
  return Model(Input("x", "a b") + Input("z", "c d") + Node("s", "Shape", other) + Node("y", "Reshape", "x s") +
               Output("y"));
}

TEST(Shapes, ReshapeToTheSameDimsNeedsNoGuard) {
  Loaded model(ReshapeLike("x"));
  ASSERT_TRUE(model.Usual());
  EXPECT_EQ(Guards(model.Usual()), 0);
}

TEST(Shapes, ReshapeGuardsOnlyAZeroThatWouldCopySomething) {
  Loaded model(ReshapeLike("z"));
  EXPECT_EQ(model({{{2, 3}}, {{3, 2}}}).shape, (Integers{3, 2}));
  EXPECT_EQ(model({{{0, 3}}, {{0, 7}}}).shape, (Integers{0, 7}));
  EXPECT_EQ(model.graphs.size(), 1u);
  EXPECT_EQ(model({{{2, 3}}, {{0, 3}}}).shape, (Integers{2, 3}));
  EXPECT_EQ(model.graphs.size(), 2u);
}

TEST(Shapes, OnlyTheInputThatGivesAxesIsFrozen) {
  Loaded model(Model(Input("x", "m n") + Input("axes", "1", INT64) +
                     Node("y", "ReduceSum", "x axes", Int("keepdims", 0)) + Output("y")));
  EXPECT_EQ(model({{{2, 2}}, {{1}, {0}, CINN_TYPE_I64}}).values, (Values{2, 4}));
  EXPECT_EQ(model({{{1, 3}}, {{1}, {0}, CINN_TYPE_I64}}).values, (Values{0, 1, 2}));
  EXPECT_EQ(model({{{2, 2}}, {{1}, {1}, CINN_TYPE_I64}}).values, (Values{1, 5}));
  ASSERT_EQ(model.graphs.size(), 2u);
  ASSERT_EQ(model.graphs[0]->frozen.count, 1);
  EXPECT_STREQ(model.graphs[0]->frozen.items[0].name, "axes");
}

Bytes ScaledThroughFloats(float factor) {
  return Model(Input("x", "n") + Floats("k", {}, {factor}) + Node("s", "Shape", "x") +
               Node("f", "Cast", "s", Int("to", FLOAT)) + Node("g", "Mul", "f k") + Node("h", "Floor", "g") +
               Node("i", "Cast", "h", Int("to", INT32)) + Node("t", "Cast", "i", Int("to", INT64)) +
               Node("y", "ConstantOfShape", "t") + Output("y"));
}

TEST(Shapes, WholeFloatsStaySymbolicAndOthersFreeze) {
  Loaded whole(ScaledThroughFloats(2)), fraction(ScaledThroughFloats(0.3f));
  for (int64_t n : {4, 7, 0}) {
    EXPECT_EQ(whole({{{n}}}).shape, Integers{2 * n});
    EXPECT_EQ(fraction({{{n}}}).shape, Integers{3 * n / 10});
  }
  EXPECT_EQ(whole.graphs.size(), 1u);
  EXPECT_EQ(fraction.graphs.size(), 3u);
}

TEST(Shapes, ANarrowCastOfASizeWraps) {
  Loaded model(Model(Input("x", "n") + Node("s", "Shape", "x") + Node("b", "Cast", "s", Int("to", UINT8)) +
                     Node("t", "Cast", "b", Int("to", INT64)) + Node("y", "ConstantOfShape", "t") + Output("y")));
  EXPECT_EQ(model({{{5}}}).shape, Integers{5});
  EXPECT_EQ(model({{{259}}}).shape, Integers{3});
}

TEST(Shapes, ALongChainNeedsNoDeepStack) {
  const int length = 100000;
  Bytes graph = Input("v0", "1", INT64);
  for (int i = 0; i < length; i++) graph += Node("v" + std::to_string(i + 1), "Neg", "v" + std::to_string(i));
  Loaded model(Model(graph + Node("y", "ConstantOfShape", "v" + std::to_string(length)) + Output("y")));
  EXPECT_EQ(model({{{1}, {3}, CINN_TYPE_I64}}).shape, Integers{3});
}

TEST(Shapes, AKnownIndexIsASliceAndAScalarIsALiteral) {
  Loaded model(Model(Input("x", "n 3") + Scalar("i", -1) + Floats("k", {}, {2}) +
                     Node("g", "Gather", "x i", Int("axis", 1)) + Node("y", "Mul", "g k") + Output("y")));
  EXPECT_EQ(model({{{2, 3}}}).values, (Values{4, 10}));
  CINN_EACH (node, model.graphs.at(0)->nodes)
    EXPECT_TRUE((*node)->op != CINN_OP_GATHER && (*node)->op != CINN_OP_CONSTANT);
}

} // namespace

TEST(SizesFromData, EndAStageWhereNoSmallInputCanBeFrozen) {
  Bytes longest = Input("lengths", "batch", INT64) + Scalar("zero", 0) + Scalar("one", 1) +
                  Node("most", "ReduceMax", "lengths", Int("keepdims", 0));
  Loaded range(Model(longest + Node("steps", "Range", "zero most one") + List("front", {0}) +
                     Node("listed", "Unsqueeze", "most front") + List("two", {2}) +
                     Node("shape", "Concat", "two listed", Int("axis", 0)) + Node("y", "ConstantOfShape", "shape") +
                     Output("steps") + Output("y")));
  const cinn_graph *graph = range.Usual();
  ASSERT_TRUE(graph) << range.error();
  EXPECT_EQ(graph->pauses.count, 1);
  EXPECT_EQ(graph->frozen.count, 0);
  EXPECT_TRUE(cinn_dim_is(graph->outputs.items[1].node->shape.dims[0], 2));

  Loaded setting(Model(Input("shape", "2", INT64) + Node("y", "ConstantOfShape", "shape") + Output("y")));
  EXPECT_EQ(setting({{{2}, {3, 4}, CINN_TYPE_I64}}).shape, (Integers{3, 4}));
  EXPECT_EQ(setting.graphs[0]->pauses.count, 0);
}

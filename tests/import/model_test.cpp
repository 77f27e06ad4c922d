// The structure of models: signatures, functions, control flow and refusals.
#include "model_writer.h"

namespace {

TEST(Model, ListsEveryUnsupportedOpAtOnce) {
  Bytes branch = Node("d", "Deep", "x") + Output("d");
  Loaded model(Model(Input("x", "n") + Node("a", "Odd", "x") + Node("b", "Odd", "a") +
                         Node("c", "Relu", "b", Field(7, "com.example")) + Node("e", "Gelu", "c") +
                         Node("f", "Relu", "e", Int("leak", 1)) + Node("y", "If", "x", Graph("then_branch", branch)) +
                         Output("y"),
                     17));
  EXPECT_EQ(model.status, CINN_UNSUPPORTED);
  EXPECT_EQ(model.error(), "model.onnx: unsupported ops: Odd (node 'a' and 1 more), com.example.Relu (node 'c'), "
                           "Gelu in opset 17 (node 'e'), Relu with 'leak' (node 'f'), Deep (node 'd')");
}

TEST(Model, NamesTheNodeAtFault) {
  const std::pair<Bytes, const char *> nodes[] = {
      {Node("y", "Add", "x", Field(3, "sum")), "node 'sum' (Add): its input 1 is missing"},
      {Node("y", "Relu", "x x"), "node 'y' (Relu): it has 2 inputs"},
      {Node("y", "Relu", "z"), "node 'y' (Relu): no input, initializer or earlier node gives 'z'"},
      {Node("y", "Softmax", "x", Int("axis", 3)), "node 'y' (Softmax): there is no axis 3"},
      {Node("y", "Softmax", "x", Text("axis", "0")), "'axis' must be an integer"},
      {Node("y", "Gelu", "x", Text("approximate", "fast")), "approximate 'fast' is not supported"},
      {Node("y", "Cast", "x", Int("to", 14)), "complex64 is not supported"},
      {Node("x", "Relu", "x"), "'x' already has a value"},
  };
  for (const auto &[node, words] : nodes) {
    Loaded model(Model(Input("x", "n") + node + Output("y")));
    EXPECT_FALSE(model.Usual());
    EXPECT_TRUE(model.Says(words)) << model.error();
  }
}

TEST(Model, RefusesAnOpsetFromTheFuture) { EXPECT_TRUE(Loaded(Model(Input("x", "") + Output("x"), 99)).Says("99")); }

TEST(Model, AnInitializerIsNoParameter) {
  Loaded model(
      Model(Input("w", "2") + Input("x", "2") + Floats("w", {2}, {5, 7}) + Node("y", "Add", "x w") + Output("y")));
  EXPECT_EQ(model({{{2}}}).values, (Values{5, 8}));
}

TEST(Model, WeightsStayInTheFile) {
  std::vector<float> weights(100, 1);
  Bytes file = Model(Floats("w", {100}, weights) + Output("w"));
  Shim shim;
  cinn_graph *graph = nullptr;
  cinn_context *context = shim.context();
  ASSERT_EQ(shim.Try([&] { graph = cinn_program_build(context, cinn_onnx_read(context, "m", View(file)), nullptr); }),
            CINN_OK);
  EXPECT_EQ(graph->outputs.items[0].node->data, file.data() + file.find(Raw(weights)));
}

TEST(Model, AnInputOfUnknownRankTakesTheCalls) {
  Loaded model(Model(Input("x", "*") + Node("y", "Shape", "x") + Output("y")));
  EXPECT_EQ(model({{{2, 3}}}).values, (Values{2, 3}));
  EXPECT_EQ(model({{{4}}}).values, Values{4});
  EXPECT_EQ(model({{{5, 1}}}).values, (Values{5, 1}));
  EXPECT_EQ(model.graphs.size(), 2u);
}

TEST(Model, EqualLabelsAreOnlyAGuard) {
  Loaded model(Model(Input("a", "n+1") + Input("b", "n+1") + Node("y", "Concat", "a b", Int("axis", 0)) + Output("y")));
  EXPECT_EQ(model({{{2}}, {{2}}}).values, (Values{0, 1, 0, 1}));
  EXPECT_EQ(model({{{1}}, {{2}}}).values, (Values{0, 0, 1}));
}

TEST(Model, ChecksOnlyTheConstantsOfADeclaredOutput) {
  auto declaring = [](const char *dims) {
    return Model(Input("x", "n 3") + Node("y", "Neg", "x") + Output("y", dims));
  };
  EXPECT_EQ(Loaded(declaring("7 other"))({{{2, 3}}}).shape, (Integers{2, 3}));
  Loaded wrong_size(declaring("n 4")), wrong_rank(declaring("n"));
  EXPECT_FALSE(wrong_size.Usual() || wrong_rank.Usual());
  EXPECT_TRUE(wrong_size.Says("output 'y': the file declares the shape [n, 4], but the graph gives [n, 3]"));
  EXPECT_TRUE(wrong_rank.Says("the shape [n], but the graph gives [n, 3]"));
}

Bytes Local() { return Field(7, "local"); }

Bytes Function(const std::string &name, const Bytes &rest) {
  return Field(25, Field(1, name) + Field(10, "local") + Field(4, "a") + Field(4, "b") + Field(5, "r") + rest);
}

TEST(Model, InlinesFunctionsWithTheirAttributesAndOptionalInputs) {
  Bytes reference = Field(5, Field(1, "keepdims") + Field(21, "keep") + Field(20, 2));
  Bytes inner = Function("Sum", Field(7, NodeBody("r", "ReduceSum", "a b", reference)) +
                                    Field(11, Field(1, "keep") + Field(3, 0) + Field(20, 2)));
  Loaded model(Model(Input("x", "m n") + List("axes", {1}) + Node("y", "Sum", "x axes", Local() + Int("keep", 1)) +
                     Node("z", "Sum", "x", Local()) + Output("y") + Output("z")) +
               inner);
  std::vector<Tensor> outputs = model.Run({{{2, 3}}});
  ASSERT_EQ(outputs.size(), 2u) << model.error();
  EXPECT_EQ(outputs[0].shape, (Integers{2, 1}));
  EXPECT_EQ(outputs[1].shape, Integers{});
  EXPECT_EQ(outputs[1].values, Values{15});
}

TEST(Model, RefusesAFunctionThatCallsItself) {
  Loaded model(Model(Input("x", "n") + Node("y", "Again", "x", Local()) + Output("y")) +
               Function("Again", Field(7, NodeBody("r", "Again", "a", Local()))));
  EXPECT_FALSE(model.Usual());
  EXPECT_TRUE(model.Says("nested more than 32 deep"));
}

TEST(Model, IfOnASizeIsAGuard) {
  Bytes branches = Graph("then_branch", Node("t", "Squeeze", "x") + Output("t")) +
                   Graph("else_branch", Node("e", "Neg", "x") + Output("e"));
  Loaded model(Model(Input("x", "n") + Scalar("one", 1) + Node("n", "Size", "x") + Node("c", "Equal", "n one") +
                     Node("y", "If", "c", branches) + Output("y")));
  EXPECT_EQ(model({{{2}}}).values, (Values{0, -1}));
  EXPECT_EQ(model({{{1}}}).shape, Integers{});
  EXPECT_EQ(model({{{5}}}).shape, Integers{5});
  ASSERT_EQ(model.graphs.size(), 2u);
  EXPECT_EQ(model.graphs[0]->frozen.count, 0);
}

TEST(Model, UnrollsALoop) {
  Bytes body = Input("i", "", INT64) + Input("go", "", BOOL) + Input("v", "n") + Node("w", "Add", "v v") +
               Output("go") + Output("w") + Output("i");
  Loaded model(Model(Input("x", "n") + Scalar("trips", 3) + Node("y all", "Loop", "trips _ x", Graph("body", body)) +
                     Output("y") + Output("all")));
  std::vector<Tensor> outputs = model.Run({{{2}}});
  ASSERT_EQ(outputs.size(), 2u) << model.error();
  EXPECT_EQ(outputs[0].values, (Values{0, 8}));
  EXPECT_EQ(outputs[1].values, (Values{0, 1, 2}));
}

} // namespace

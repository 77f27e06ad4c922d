// Ops over symbolic dims, and at corners that ONNX's node tests leave out.
#include "model_writer.h"

namespace {

Bytes Single(const std::string &op, const std::string &dims, const std::string &inputs, const Bytes &attributes,
             const Bytes &constants = "", int opset = 21) {
  return Model(Input("x", dims) + constants + Node("y", op, inputs, attributes) + Output("y"), opset);
}

TEST(Ops, SoftmaxFlattensBeforeOpset13) {
  Tensor ones{{1, 2, 2}, {1, 1, 1, 1}};
  EXPECT_EQ(Loaded(Single("Softmax", "a b c", "x", Int("axis", 1), "", 11))({ones}).values, Values(4, 0.25));
  EXPECT_EQ(Loaded(Single("Softmax", "a b c", "x", Int("axis", 1), "", 13))({ones}).values, Values(4, 0.5));
}

TEST(Ops, OldOpsetsPassListsAsAttributes) {
  Bytes bounds = Ints("starts", {1}) + Ints("ends", {3});
  EXPECT_EQ(Loaded(Single("Slice", "n", "x", bounds, "", 9))({{{4}}}).values, (Values{1, 2}));
  EXPECT_EQ(Loaded(Single("Pad", "n", "x", Ints("pads", {-1, 1}), "", 7))({{{3}}}).values, (Values{1, 2, 0}));
  EXPECT_EQ(Loaded(Single("Unsqueeze", "n", "x", Ints("axes", {0, 2}), "", 7))({{{3}}}).shape, (Integers{1, 3, 1}));
}

TEST(Ops, ConvServesEverySize) {
  Loaded model(Single("Conv", "n 2 w", "x k", Int("group", 2) + Ints("strides", {2}) + Ints("pads", {1, 0}),
                      Floats("k", {2, 1, 3}, {1, 10, 100, 1, 1, 1})));
  EXPECT_EQ(model({{{1, 2, 4}}}).values, (Values{100, 321, 9, 18}));
  EXPECT_EQ(model({{{1, 2, 2}}}).values, (Values{100, 5}));
  EXPECT_EQ(model({{{0, 2, 9}}}).shape, (Integers{0, 2, 4}));
  EXPECT_TRUE(model.Run({{{1, 2, 1}}}).empty());
  EXPECT_TRUE(model.Says("a window of 3 does not fit in 2 elements")) << model.error();
  EXPECT_EQ(model.graphs.size(), 1u);
}

TEST(Ops, ConvTransposeAddsWhereWindowsOverlap) {
  Loaded model(Single("ConvTranspose", "1 1 w", "x k", Ints("strides", {2}), Floats("k", {1, 1, 3}, {1, 10, 100})));
  EXPECT_EQ(model({{{1, 1, 2}, {1, 2}}}).values, (Values{1, 10, 102, 20, 200}));
}

TEST(Ops, AveragePoolCountsPadsButNotTheOverhang) {
  Bytes window = Ints("kernel_shape", {3}) + Ints("strides", {2}) + Ints("pads", {1, 0}) + Int("ceil_mode", 1);
  Tensor x{{1, 1, 3}, {6, 6, 6}};
  EXPECT_EQ(Loaded(Single("AveragePool", "1 1 w", "x", window))({x}).values, (Values{6, 6}));
  EXPECT_EQ(Loaded(Single("AveragePool", "1 1 w", "x", window + Int("count_include_pad", 1)))({x}).values,
            (Values{4, 6}));
}

TEST(Ops, MaxPoolNeverPointsAtPadding) {
  Loaded model(Model(Input("x", "1 c w", UINT8) +
                     Node("y at", "MaxPool", "x", Ints("kernel_shape", {2}) + Ints("pads", {1, 0})) + Output("at")));
  EXPECT_EQ(model({{{1, 2, 2}, {0, 0, 0, 5}, CINN_TYPE_U8}}).values, (Values{0, 0, 2, 3}));
}

TEST(Ops, ResizeByAPlainScaleServesEverySize) {
  Loaded model(Single("Resize", "n", "x _ k", Text("mode", "linear"), Floats("k", {1}, {2})));
  EXPECT_EQ(model({{{2}}}).values, (Values{0, 0.25, 0.75, 1}));
  EXPECT_EQ(model({{{1}, {7}}}).values, (Values{7, 7}));
  EXPECT_EQ(model({{{0}}}).shape, Integers{0});
  EXPECT_EQ(model.graphs.size(), 1u);
}

TEST(Ops, EinsumContractsPairByPair) {
  auto einsum = [](const char *equation, const char *inputs) {
    return Single("Einsum", "n n", inputs, Text("equation", equation));
  };
  EXPECT_EQ(Loaded(einsum("ij,jk,kl->li", "x x x"))({{{2, 2}}}).values, (Values{6, 22, 11, 39}));
  EXPECT_EQ(Loaded(einsum("ii", "x"))({{{3, 3}}}).values, Values{12});
  EXPECT_EQ(Loaded(einsum("...i, ...i -> ...", "x x"))({{{2, 2}}}).values, (Values{1, 13}));
  for (const char *equation : {"i", "ij,jk", "ij->k", "ij->ii", "i.j", "ij-"}) {
    Loaded model(einsum(equation, "x"));
    EXPECT_FALSE(model.Usual());
    EXPECT_EQ(model.status, CINN_BAD_INPUT) << equation;
  }
}

TEST(Ops, CausalAttentionSeesOnlyThePast) {
  Loaded model(Model(Input("q", "1 2 s 1") + Input("v", "1 1 s 1") +
                         Node("y", "Attention", "q v v", Int("is_causal", 1)) + Output("y"),
                     23));
  EXPECT_EQ(model({{{1, 2, 2, 1}, {0, 0, 0, 0}}, {{1, 1, 2, 1}, {2, 4}}}).values, (Values{2, 3, 2, 3}));
}

TEST(Ops, RecurrenceStopsAtEachLength) {
  Bytes attributes = Field(5, Field(1, "activations") + Field(9, "Relu") + Field(20, 8)) + Text("direction", "reverse");
  Loaded model(Model(Input("x", "2 b 1") + Input("lengths", "b", INT32) + Floats("w", {1, 1, 1}, {1}) +
                     Node("y", "RNN", "x w w _ lengths", attributes) + Output("y")));
  EXPECT_EQ(model({{{2, 2, 1}, {1, 2, 10, 20}}, {{2}, {2, 1}, CINN_TYPE_I32}}).values, (Values{11, 2, 10, 0}));
}

TEST(Ops, QuantizeRoundsToEvenAndSaturates) {
  Loaded model(Single("QuantizeLinear", "n", "x k", "", Floats("k", {}, {2})));
  EXPECT_EQ(model({{{4}, {-9, 3, 5, 1000}}}).values, (Values{0, 2, 2, 255}));
}

} // namespace

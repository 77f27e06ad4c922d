// Signatures, guards, broadcasts and freezing.
#include "run.h"

#include <cstring>

namespace {

TEST(Signature, ARepeatedSymbolIsARequirement) {
  const char *source = "fn f(x: f32[n, h],\n         w: f32[h]) { return x * w }";
  const char *message = "model.cinn:2:10: w has 7 elements, but h = 8 from x";
  Built built(source);
  EXPECT_EQ(built.Guards(), "");
  EXPECT_EQ(built.Verdict({"f32[2,8]", "f32[7]"}), CINN_CALL_INVALID);
  EXPECT_EQ(built.Evaluate({"f32[2,8]", "f32[7]"}), message);
  EXPECT_EQ(Evaluate(source, {"f32[2,8]", "f32[7]"}), message);
  EXPECT_HAS(Evaluate(source, {"f32[2,8]", "f16[8]"}), "w has type f16, but must be f32");
  EXPECT_HAS(Evaluate(source, {"f32[8]", "f32[8]"}), "x has rank 1, but must have rank 2");
}

TEST(Signature, SymbolsAreSolvedFromExpressions) {
  const char *source = "fn f(x: i8[a + 2 * b], y: i8[a + 1], z: i8[heads * d], d: dim) { return a, b, heads }";
  EXPECT_EQ(Evaluate(source, {"i8[9]", "i8[4]", "i8[12]", "i32[] 3"}), "i64[] 3 | i64[] 3 | i64[] 4");
  Built built(source);
  EXPECT_EQ(built.Evaluate({"i8[0]", "i8[1]", "i8[0]", "u8[] 5"}), "i64[] 0 | i64[] 0 | i64[] 0");
  EXPECT_HAS(built.Evaluate({"i8[8]", "i8[4]", "i8[12]", "i64[] 3"}), "x has 8 elements, which is not");
  EXPECT_HAS(built.Evaluate({"i8[1]", "i8[4]", "i8[12]", "i64[] 3"}), "for any size b, with a = 3");
  EXPECT_HAS(built.Evaluate({"i8[9]", "i8[0]", "i8[12]", "i64[] 3"}), "y has 0 elements, which is not a + 1");
  EXPECT_HAS(built.Evaluate({"i8[9]", "i8[4]", "i8[12]", "i64[] 7"}), "with d = 7");
  EXPECT_HAS(built.Evaluate({"i8[9]", "i8[4]", "i8[0]", "i64[] 0"}), "the divisor d must be positive, but is 0");
  EXPECT_HAS(built.Evaluate({"i8[9]", "i8[4]", "i8[0]", "i64[] -1"}), "d gives the size -1");
  EXPECT_EQ(Evaluate("fn f(x: i8[n - 2], y: i8[n // 2]) { return n, y }", {"i8[3]", "i8[2]"}), "i64[] 5 | i8[2] 0 1");
  EXPECT_HAS(Built("fn f(x: i8[a * b]) { return x }").error(), "add a parameter `a: dim`");
}

TEST(Signature, ADeclaredZeroStaysZero) {
  Built built("fn f(x: i8[0, ?], y: i8[m, h]) -> i8[m, h] { return concat([x, y]) }");
  EXPECT_EQ(built.Evaluate({"i8[0,2]", "i8[1,2]"}), "i8[1,2] 0 1");
  EXPECT_HAS(built.Evaluate({"i8[2,2]", "i8[1,2]"}), "x has 2 elements on axis 0, but is declared with 0");
  EXPECT_HAS(built.Evaluate({"i8[0,3]", "i8[1,2]"}), "sizes 3 and 2 on axis 1");
}

TEST(Signature, FactsAreRequiredAndUsed) {
  Built built("fn f(x: i8[h]) where 2 <= h <= 16, h % 4 == 0 { return squeeze(reshape(x, [h // 4 * 4, 1])) }");
  EXPECT_EQ(built.Guards(), "");
  EXPECT_EQ(built.Evaluate({"i8[4]"}), "i8[4] 0 1 2 3");
  EXPECT_HAS(built.Evaluate({"i8[6]"}), "f needs h % 4 == 0, but h = 6");
  EXPECT_HAS(built.Evaluate({"i8[20]"}), "f needs h <= 16, but h = 20");
}

TEST(Guards, TheSampleChoosesTheSideAndLeavesAGuard) {
  const char *source = "fn f(x: i8[a, b]) {\n  return squeeze(x)\n}";
  Built usual(source), other(source, {"i8[1,3]"});
  EXPECT_EQ(usual.Guards(), "a != 1, b != 1");
  EXPECT_EQ(other.Guards(), "a == 1, b != 1");
  EXPECT_EQ(usual.graph()->conditions.items[0].at.line, 2);
  EXPECT_EQ(usual.Verdict({"i8[0,2]"}), CINN_CALL_SERVED);
  EXPECT_EQ(usual.Verdict({"i8[1,2]"}), CINN_CALL_MISSED);
  EXPECT_EQ(other.Evaluate({"i8[1,2]"}), "i8[2] 0 1");
}

TEST(Guards, SizesZeroAndOneDoNotLeak) {
  const char *source = "fn f(x: f32[n, h], w: f32[k]) { return softmax(x * w)[:, 1:], mean(x, 0) }";
  std::string usual = Built(source).Text();
  EXPECT_EQ(Built(source, {"f32[1,1]", "f32[1]"}).Text(), usual);
  EXPECT_EQ(Built(source, {"f32[0,0]", "f32[0]"}).Text(), usual);
}

TEST(Broadcasts, TenInputsMakeTwoGraphs) {
  std::string parameters, sum = "0";
  for (int i = 0; i < 10; i++) {
    parameters += "x" + std::to_string(i) + ": i32[?], ";
    sum += " + x" + std::to_string(i);
  }
  std::string source = "fn f(" + parameters + ") { return " + sum + " }";
  Tensors last_differs(10, "i32[2] 1 2");
  last_differs[9] = "i32[1] 1";
  Built equal(source), loose(source, last_differs);
  EXPECT_EQ(equal.Verdict(last_differs), CINN_CALL_MISSED);
  EXPECT_EQ(loose.Guards(), "");
  EXPECT_EQ(Reprinted(loose.Text()), loose.Text());
  for (unsigned wide = 1; wide < 1024; wide++) {
    Tensors call;
    for (int i = 0; i < 10; i++) call.emplace_back(wide >> i & 1 ? "i32[2] 1 2" : "i32[1] 1");
    ASSERT_EQ(loose.Evaluate(call), "i32[2] 10 " + std::to_string(10 + __builtin_popcount(wide)));
  }
}

TEST(Broadcasts, ARunTimeBroadcastIsRequiredToBeValid) {
  Built built("fn f(x: i8[a], y: i8[b]) { return x + y, (x + y) * x }", {"i8[1]", "i8[3]"});
  EXPECT_EQ(built.Evaluate({"i8[1] 2", "i8[0]"}), "i8[0] | i8[0]");
  EXPECT_EQ(built.Evaluate({"i8[2] 2 3", "i8[1] 1"}), "i8[2] 3 4 | i8[2] 6 12");
  EXPECT_EQ(built.Verdict({"i8[0]", "i8[2]"}), CINN_CALL_INVALID);
  EXPECT_HAS(built.Evaluate({"i8[13]", "i8[17]"}), "sizes 13 and 17 do not broadcast");
  EXPECT_EQ(Evaluate("fn f(x: i8[a], y: i8[3]) { return x + y }", {"i8[1] 5", "i8[3]"}), "i8[3] 5 6 7");
  EXPECT_EQ(Evaluate("fn f(x: i8[n]) { return x[:2] + x[-2:] }", {"i8[5]"}), "i8[2] 3 5");
  EXPECT_HAS(Built("fn f(x: i8[2], y: i8[3]) { return x + y }").error(), "sizes 2 and 3 do not broadcast");
}

TEST(Freezing, OnlyTheStaticSymbolBecomesConstant) {
  const char *source = "fn f(x: i8[n, k]) where static(k) { return sum(x, 1) }";
  Built built(source, {"i8[2,3]"});
  EXPECT_EQ(built.Guards(), "frozen k == 3");
  ASSERT_EQ(built.graph()->frozen.count, 1);
  EXPECT_STREQ(built.graph()->frozen.items[0].name, "k");
  EXPECT_EQ(built.Evaluate({"i8[1,3]"}), "i64[1] 3");
  EXPECT_EQ(built.Verdict({"i8[2,4]"}), CINN_CALL_MISSED);
  EXPECT_EQ(Built(source).Guards(), "");
}

TEST(Freezing, AnInputThatAnOpNeedsBecomesConstant) {
  const char *source = "fn f(x: i8[n, m], axes: i64[?]) { return sum(x, axes) }";
  Built built(source, {"i8[2,3]", "i64[1] 0"});
  ASSERT_EQ(built.graph()->frozen.count, 1);
  EXPECT_STREQ(built.graph()->frozen.items[0].name, "axes");
  EXPECT_EQ(built.Evaluate({"i8[3,2]", "i64[1] 0"}), "i64[2] 6 9");
  EXPECT_EQ(built.Verdict({"i8[3,2]", "i64[1] 1"}), CINN_CALL_MISSED);
  EXPECT_EQ(built.Verdict({"i8[3,2]", "i64[2] 0 1"}), CINN_CALL_MISSED);
  EXPECT_EQ(Built(source).status(), CINN_UNSUPPORTED);
}

TEST(Freezing, ARequestFreezesByNameOrEverything) {
  const char *source = "fn f(x: i8[n, 2 * h], y: i8[?], s: i8) { return x[:, h:] * s, y }";
  Tensors call = {"i8[1,4]", "i8[1]", "i8[] 2"};
  const char *names[] = {"h", "s"};
  cinn_request some{}, all{};
  some.freeze = names;
  some.freeze_count = 2;
  all.freeze_symbols = true;
  Built partly(source, call, some), wholly(source, call, all);
  EXPECT_EQ(partly.Guards(), "frozen h == 2");
  EXPECT_EQ(partly.Verdict({"i8[1,4]", "i8[1]", "i8[] 3"}), CINN_CALL_MISSED);
  EXPECT_EQ(wholly.Guards(), "frozen n == 1, frozen h == 2, frozen y_0 == 1");
  EXPECT_EQ(partly.Evaluate(call), "i8[1,2] 4 6 | i8[1] 0");
  EXPECT_EQ(wholly.Evaluate(call), "i8[1,2] 4 6 | i8[1] 0");
  EXPECT_EQ(Reprinted(wholly.Text()), wholly.Text());
}

// A front end such as ONNX's: two tensors with one label, and names that are no identifiers.
void BuildLabelled(const cinn_program *, cinn_graph *graph) {
  cinn_shape pattern = {2, {nullptr, cinn_symbol_named(graph, "batch size\n{}")}};
  cinn_declare_tensor(graph, "0) {\xff", CINN_TYPE_I8, &pattern, true);
  cinn_declare_tensor(graph, "return", CINN_TYPE_I8, &pattern, true);
  cinn_signature_finish(graph);
  cinn_node *parts[] = {cinn_parameter_value(graph, 0), cinn_parameter_value(graph, 1)};
  cinn_node *product = cinn_binary(graph, CINN_OP_MUL, parts[0], parts[1]);
  product->name = "return";
  CINN_PUSH(graph->context, graph->outputs, cinn_output{product, "y"});
}

TEST(Labels, AreGuardsAndPrintAsIdentifiers) {
  cinn_program program{"a/b", nullptr, 2, nullptr, BuildLabelled, nullptr, nullptr, false};
  Call equal({"i8[2,3]", "i8[2,3]"}), differing({"i8[2,3]", "i8[2,1]"});
  cinn_request request{};
  for (const Call *sample : {&equal, &differing}) {
    Shim shim;
    cinn_graph *graph = nullptr;
    cinn_verdict verdict{};
    const char *text = nullptr;
    request.sample = sample->sample();
    ASSERT_EQ(shim_build(shim.context(), &program, &request, &graph), CINN_OK) << shim.error();
    ASSERT_EQ(shim_check(shim.context(), graph, differing.arguments(), &verdict), CINN_OK);
    EXPECT_EQ(verdict.kind, sample == &equal ? CINN_CALL_MISSED : CINN_CALL_SERVED);
    ASSERT_EQ(shim_print(shim.context(), graph, &text), CINN_OK);
    EXPECT_EQ(Reprinted(text), text);
  }
}

TEST(Samples, DataIsFetchedOnlyWhereItIsNeeded) {
  Call call({"f32[4]", "i64[] 0"});
  cinn_argument arguments[] = {call.arguments()[0], call.arguments()[1]};
  arguments[0].data = arguments[1].data = nullptr;
  std::vector<int> fetched;
  auto fetch = [](cinn_context *, void *state, int parameter, void *out, size_t size) {
    static_cast<std::vector<int> *>(state)->push_back(parameter);
    std::memset(out, 0, size);
  };
  cinn_sample sample{arguments, fetch, &fetched, nullptr, 0, 0};
  cinn_request request{};
  request.sample = &sample;
  EXPECT_EQ(Built("fn f(x: f32[n], axis: i64[]) { return sum(x, axis) }", request).status(), CINN_OK);
  EXPECT_EQ(fetched, std::vector<int>{1});
}

} // namespace

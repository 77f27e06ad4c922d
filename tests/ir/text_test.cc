// The language: syntax, numbers, calls, attributes and messages.
#include "run.h"

#include <fstream>
#include <random>
#include <sstream>

namespace {

TEST(Text, OperatorsBindAsInPython) {
  EXPECT_EQ(Compute("-2 ** 2, 2 ** 3 ** 2, 7 - 2 - 1, -7 // 2 * 2, 1 + 2 << 3 & 0x1f, 2 ** -1, 1 / 4"),
            "i64[] -4 | i64[] 512 | i64[] 4 | i64[] -8 | i64[] 24 | f32[] 0.5 | f32[] 0.25");
  EXPECT_EQ(Compute("0 < a < 3, not a == 1 and a < 3 or a == 3", {"i8[4]"}), "bool[4] 0 1 1 0 | bool[4] 1 0 1 1");
}

TEST(Text, NumbersTakeTheTypeBesideThem) {
  EXPECT_EQ(Compute("a / a0, a / sqrt(a0), a * (1 / a0) + .5e1", {"f64[4] 4 4 4 8"}),
            "f64[4] 1 1 1 2 | f64[4] 2 2 2 4 | f64[4] 6 6 6 7");
  EXPECT_EQ(Compute("a / b0", {"f16[] 35000", "i8[70000]"}), "f16[] 0.5");
  EXPECT_EQ(Compute("a + 18446744073709551614, b + -9223372036854775808", {"u64[] 1", "i64[] 0"}),
            "u64[] 18446744073709551615 | i64[] -9223372036854775808");
  EXPECT_EQ(Compute("a.shape[-1], a.size, a.ndim, zeros(a.shape[1:], a.dtype), min(a0, 1)", {"i8[2,3]"}),
            "i64[] 3 | i64[] 6 | i64[] 2 | i8[3] 0 0 0 | i64[] 1");
  EXPECT_HAS(Compute("a + 128", {"i8[]"}), "128 does not fit in i8");
  EXPECT_HAS(Compute("a + a0", {"i8[200]"}), "200 does not fit in i8");
  EXPECT_HAS(Compute("a * 0.5", {"i8[]"}), "must be a value of type i8, but is a real number");
}

TEST(Text, LayoutIsFree) {
  EXPECT_EQ(
      Evaluate("\xef\xbb\xbf# caf\xc3\xa9\r\nfn f(x: i8[n],\r\n)\r\n-> (i8[n], i8[])\r\nwhere n > 0,\r\n n < 9\r\n{\r\n"
               "\ty = x +\r\n 1; y *= 2 # twice\r\n\r\n  p, _ = y, 0\r\n  return p, p[0]}",
               {"i8[2]"}),
      "i8[2] 2 4 | i8[] 2");
}

TEST(Text, AFileMayNameItsVersion) {
  EXPECT_EQ(Evaluate("# A comment.\nversion 1\nfn f(version: i8[2]) { return version }", {"i8[2]"}), "i8[2] 0 1");
  EXPECT_HAS(Evaluate("version 2\nfn f() { return 1 }", {}), "model.cinn:1:9: the file is in another version");
}

const char *const CALLS = R"(
fn halves<T>(x: T[2 * h], scale: T) -> T[h], T[h] { return x[:h] * scale, x[h:] }
fn count<U>(x: f32[rows * d], d: dim) { return cast(rows, U) }
fn main(x: f32[n]) {
  a, b = halves(x, scale=10)
  return a + b, count(x, 3, U=u8)
}
fn exp(x: f32[]) { return exp(x) + 1 })";

TEST(Text, CallsSolveTheirCalleesSignatures) {
  EXPECT_EQ(Evaluate(CALLS, {"f32[6]"}), "f32[3] 3 14 25 | u8[] 2");
  EXPECT_HAS(Evaluate(CALLS, {"f32[3]"}), "model.cinn:5:10: x of halves has 3 elements on axis 0, but its type says 2");
  EXPECT_HAS(Evaluate(CALLS, {"f32[4]"}), "x of count has 4 elements");
}

TEST(Text, TheEntryIsNamedOrMainOrLast) {
  Shim shim;
  const cinn_program *program = nullptr;
  cinn_graph *graph = nullptr;
  ASSERT_EQ(shim_parse(shim.context(), CALLS, "exp", &program), CINN_OK);
  EXPECT_EQ(shim_build(shim.context(), program, nullptr, &graph), CINN_OK) << shim.error();
  ASSERT_EQ(shim_parse(shim.context(), CALLS, "halves", &program), CINN_OK);
  ASSERT_EQ(program->parameter_count, 2);
  EXPECT_STREQ(program->parameters[0].type_name, "T");
  EXPECT_EQ(program->parameters[1].kind, CINN_PARAMETER_SCALAR);
  EXPECT_EQ(shim_parse(shim.context(), CALLS, "absent", &program), CINN_BAD_INPUT);
  EXPECT_EQ(Evaluate("fn f() { return 1 }\nfn g() { return 2 }", {}), "i64[] 2");
}

TEST(Text, GenericTypesComeFromTheCallOrTheRequest) {
  const char *source = "fn f<T>(x: T[n], y: T[n]) { return x + y }";
  EXPECT_EQ(Evaluate(source, {"u8[2]", "u8[2]"}), "u8[2] 0 2");
  EXPECT_HAS(Evaluate(source, {"u8[2]", "i8[2]"}), "y has type i8, but must be u8");
  EXPECT_HAS(Built(source).error(), "--type T=");
  cinn_generic_choice choice = {"T", CINN_TYPE_BF16};
  cinn_request request{};
  request.types = &choice;
  request.type_count = 1;
  EXPECT_EQ(Built(source, request).Verdict({"bf16[1]", "bf16[1]"}), CINN_CALL_SERVED);
  EXPECT_EQ(Built(source, request).Verdict({"f16[1]", "f16[1]"}), CINN_CALL_MISSED);
}

TEST(Text, FallbackSparesCalleesUnlessRecursive) {
  const std::pair<const char *, int> rows[] = {{"", 0}, {"@fallback", 3}, {"@fallback(recursive=true)", 6}};
  for (const auto &[attribute, want] : rows) {
    Built built(std::string("fn inner(x: f32[n]) { return tanh(exp(x) + x) }\n") + attribute +
                "\nfn main(x: f32[n]) { return inner(sin(x) * x) - x }");
    ASSERT_EQ(built.status(), CINN_OK) << built.error();
    int unfused = 0;
    for (int i = 0; i < built.graph()->nodes.count; i++) unfused += built.graph()->nodes.items[i]->unfused;
    EXPECT_EQ(unfused, want);
    EXPECT_EQ(built.graph()->has_fallback, want > 0);
    EXPECT_EQ(built.graph()->fallback_at.line, want ? 2 : 0);
    EXPECT_EQ(Reprinted(built.Text()), built.Text());
  }
}

TEST(Text, PrintsOneLineForEachNeededNode) {
  EXPECT_EQ(
      Built("fn f(x: f32[n], y: f32[m]) { unused = sin(x); e = exp(x); return (e + exp(x[::1])) * 0.1 - y }").Text(),
      "@verbatim(n, m)\n"
      "fn f(x: f32[n], y: f32[m])\n"
      "  where n == m {\n"
      "  e = exp(x)  # f32[n]\n"
      "  v3 = e + e  # f32[n]\n"
      "  v4 = literal(0.1, f32)  # f32[]\n"
      "  v5 = v3 * v4  # f32[n]\n"
      "  v6 = v5 - y  # f32[n]\n"
      "  return v6\n"
      "}\n");
  EXPECT_EQ(Compute("asarray([-0.0, nan, -inf, 1e-45, 3e38]), asarray([true]), asarray([[]], u8)"),
            "f32[5] -0 nan -inf 1.4013e-45 3e+38 | bool[1] 1 | u8[1,0]");
}

TEST(Text, ErrorsQuoteTheLine) {
  EXPECT_EQ(Built("fn f(x: f32[n]) {\n\treturn x + y\n}").error(),
            "model.cinn:2:13: y is not defined\n\treturn x + y\n\t           ^");
}

TEST(Text, BadProgramsGetLocatedMessages) {
  const std::pair<const char *, const char *> rows[] = {
      {"", "1:1: expected `fn`, but found the end of the file"},
      {"fn f(x: f33[n]) {}", "1:9: there is no type called f33"},
      {"fn f(x: i8[n], x: i8) {}", "1:16: x is declared twice"},
      {"fn f(x: i8[x]) { return x }", "1:6: x names two things"},
      {"fn f(x: i8[-1]) { return x }", "a size cannot be -1"},
      {"fn f(x: i8[n]) { y = x }", "1:4: f returns nothing"},
      {"fn f(x: i8[n]) { return x", "1:26: expected `}`"},
      {"fn f(x: i8[n]) { return x $ }", "1:27: unexpected character `$`"},
      {"fn f(x: i8[n]) { return 1x }", "1:25: 1x is not a number"},
      {"fn f(x: i8[n]) { return 2 ** 62 * 2 }", "1:33: a size overflows"},
      {"fn f(x: i8[n]) { return exp(x) }", "1:25: exp does not take i8"},
      {"fn f(x: i8[n]) { return x + cast(x, f32) }", "1:27: add needs operands of one type, but has i8 and f32"},
      {"fn f(x: f8e4m3[n]) { return x + x }", "add does not take f8e4m3"},
      {"fn f(x: i8[n]) { return sum(x, axis=1) }", "there is no axis 1 in rank 1"},
      {"fn f(x: i8[n]) { return sum(x, axes=0) }", "1:32: sum has no parameter axes"},
      {"fn f(x: i8[n]) { return reshape(x) }", "reshape needs the argument shape"},
      {"fn f(x: i8[n]) { return x[0, 0] }", "2 indices are too many for rank 1"},
      {"fn f(x: i8[n]) { return x[::0] }", "step cannot be 0"},
      {"fn f(x: i8[n]) { return frob(x) }", "there is no function called frob"},
      {"fn f(x: i8[n]) { x[0] = 1 }", "x is not an inout parameter"},
      {"fn f(x: i8[n]) -> i8[n + 1] { return x }", "the result has n elements on axis 0, but its type says n + 1"},
      {"fn f(x: i8[n]) -> f32[n] { return x }", "the result has type i8, but must be f32"},
      {"fn f(x: i8[n]) where n < 0 { return x }", "f needs n < 0"},
      {"fn g() { return f() }\nfn f() { return g() }", "1:17: f calls itself"},
      {"@fast fn f() { return 1 }", "there is no attribute @fast"},
  };
  for (const auto &[source, message] : rows) {
    Built built(source);
    EXPECT_EQ(built.status(), CINN_BAD_INPUT) << source;
    EXPECT_HAS(built.error(), message);
  }
}

TEST(Text, SomeBuiltinsParseButAreUnsupported) {
  for (const char *source :
       {"fn f(x: f32[n]) { return searchsorted(x, x) }", "fn f(x: f32[n]) { return tensordot(x, x) }"}) {
    Built built(source);
    EXPECT_EQ(built.status(), CINN_UNSUPPORTED) << built.error();
    EXPECT_HAS(built.error(), "model.cinn:1:");
  }
}

TEST(Text, DeepAndExplosiveProgramsAreRefused) {
  EXPECT_HAS(Built("fn f() { return " + std::string(100000, '(')).error(), "nested too deeply");
  std::string chain = "fn f() { return 1", doubling = "fn g0() { return 1 }\n", tower = doubling;
  for (int i = 1; i < 2000; i++) {
    std::string head = "fn g" + std::to_string(i) + "() { return ", callee = "g" + std::to_string(i - 1) + "()";
    chain += " + 1";
    tower.append(head).append(callee).append(" }\n");
    if (i < 40) doubling.append(head).append(callee).append(" - ").append(callee).append(" }\n");
  }
  EXPECT_HAS(Built(chain + " }").error(), "too long");
  EXPECT_HAS(Built(tower).error(), "nested too deeply");
  EXPECT_HAS(Built(doubling).error(), "too large");
}

TEST(Text, DamagedProgramsFailCleanlyOrRoundTrip) {
  std::mt19937 random(1);
  const std::string marks = "()[]{},:=+-*/%@?.<> \n0129nxh";
  for (int round = 0; round < 5000; round++) {
    std::string source = CALLS;
    for (int edits = 1 + round % 2; edits > 0; edits--)
      source.replace(random() % source.size(), random() % 3, random() % 2, marks[random() % marks.size()]);
    Built built(source);
    if (built.status() == CINN_OK) {
      ASSERT_EQ(Reprinted(built.Text()), built.Text()) << source;
    } else {
      ASSERT_NE(built.status(), CINN_INTERNAL_ERROR) << source;
      ASSERT_EQ(built.error().rfind("model.cinn:", 0), 0U) << source;
    }
  }
}

TEST(Text, TheManualsExamplesBuild) {
  std::ifstream manual(CINN_LANGUAGE_MANUAL);
  int count = 0;
  for (std::string line; std::getline(manual, line);) {
    if (line != "```cinn") continue;
    std::ostringstream source;
    while (std::getline(manual, line) && line != "```") source << line << "\n";
    Built built(source.str());
    EXPECT_EQ(built.status(), CINN_OK) << built.error();
    count++;
  }
  EXPECT_GE(count, 3);
}

} // namespace

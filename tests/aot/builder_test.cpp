#include "support.h"

namespace {

class Builder : public testing::Test {
protected:
  void SetUp() override {
    ASSERT_EQ(cinn_draft_create("made", &draft), CINN_OK);
    ASSERT_EQ(cinn_draft_input(draft, "x", "f32[2 * h]", &x), CINN_OK);
  }
  void TearDown() override {
    cinn_module_release(module);
    cinn_draft_release(draft);
  }

  cinn_draft *draft = nullptr;
  cinn_module *module = nullptr;
  int x = -1;
};

cinn_tensor View(Floats &values, int64_t *size) {
  *size = static_cast<int64_t>(values.size());
  return {values.data(), {CINN_MEMORY_HOST, 0}, 1, {CINN_DTYPE_FLOAT, 32, 1}, size, nullptr, 0};
}

} // namespace

TEST_F(Builder, OpsFactsAndStores) {
  int total = -1, y = x;
  cinn_draft_op(draft, "$0[:h] * $0[h:]", &y, 1, &y);
  cinn_draft_input(draft, "total", "inout f32[h]", &total);
  cinn_draft_require(draft, "h <= 2");
  const int operands[] = {total, y};
  cinn_draft_op(draft, "$0[...] = $0 + $1", operands, 2, nullptr);
  ASSERT_EQ(cinn_draft_finish(draft, &y, 1, &module), CINN_OK) << cinn_last_error();
  EXPECT_STREQ(cinn_module_name(module), "made");
  EXPECT_STREQ(cinn_module_symbol(module, 0), "h");

  Device device = Open("ref");
  cinn_function *function = nullptr;
  ASSERT_EQ(cinn_compile(module, device.get(), nullptr, &function), CINN_OK);
  for (size_t h : {2, 3}) {
    Floats in(2 * h, 3), sums(h, 1), out(h);
    int64_t sizes[3];
    cinn_tensor inputs[] = {View(in, &sizes[0]), View(sums, &sizes[1])}, output = View(out, &sizes[2]);
    EXPECT_EQ(cinn_call(function, inputs, 2, &output, 1, nullptr), h == 2 ? CINN_OK : CINN_BAD_INPUT);
    EXPECT_EQ(out, Floats(h, h == 2 ? 9 : 0));
    EXPECT_EQ(sums, Floats(h, h == 2 ? 10 : 1));
  }
  cinn_function_release(function);
}

TEST_F(Builder, FinishingNamesTheOpAtFault) {
  int y = -1;
  cinn_draft_op(draft, "exp($0)", &x, 1, &y);
  cinn_draft_op(draft, "sum($0, axis=3)", &y, 1, &y);
  EXPECT_EQ(cinn_draft_finish(draft, &y, 1, &module), CINN_BAD_INPUT);
  EXPECT_EQ(module, nullptr);
  EXPECT_SAYS(cinn_last_error(), "made.cinn:3:");
  EXPECT_SAYS(cinn_last_error(), "_2 = sum(_1, axis=3)");
}

TEST_F(Builder, TheFirstFailureStays) {
  for (const char *op : {"$1", "$", "$0x", "a$0", "$0\nreturn x", "$0 # note", "$0)", "($0", "$0, $0", "_1 + $0"}) {
    cinn_draft *other = nullptr;
    int value = -1;
    ASSERT_EQ(cinn_draft_create("other", &other), CINN_OK);
    cinn_draft_input(other, "x", "f32[n]", &x);
    EXPECT_EQ(cinn_draft_op(other, op, &x, 1, &value), CINN_BAD_INPUT) << op;
    EXPECT_EQ(cinn_draft_op(other, "$0", &x, 1, &value), CINN_BAD_INPUT);
    EXPECT_EQ(cinn_draft_finish(other, &x, 1, &module), CINN_BAD_INPUT);
    EXPECT_SAYS(cinn_last_error(), op);
    cinn_draft_release(other);
  }
  int unknown = 7;
  EXPECT_EQ(cinn_draft_finish(draft, &unknown, 1, &module), CINN_BAD_INPUT);
  EXPECT_EQ(cinn_draft_input(draft, "a: f32, b", "f32", nullptr), CINN_BAD_INPUT);
  EXPECT_SAYS(cinn_last_error(), "is not an identifier");
}

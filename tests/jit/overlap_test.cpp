// What a call writes may share no byte with another argument, and may lie anywhere else.
#include "support.h"

#include <random>
#include <set>

namespace {

using Overlap = JitTest;

struct View {
  Shape shape, strides;
  int64_t start, width; // in bytes

  // Returns whether all are different.
  bool AddBytes(std::set<int64_t> &bytes) const {
    size_t before = bytes.size();
    for (int64_t i = 0; i < shape[0]; i++)
      for (int64_t j = 0; j < shape[1]; j++)
        for (int64_t k = 0; k < shape[2] * width; k++)
          bytes.insert(start + (i * strides[0] + j * strides[1] + k / width * strides[2]) * width + k % width);
    return bytes.size() - before == static_cast<size_t>(shape[0] * shape[1] * shape[2] * width);
  }

  cinn_tensor In(void *memory, cinn_dtype dtype) {
    return {memory, {CINN_MEMORY_HOST, 0}, 3, dtype, shape.data(), strides.data(), static_cast<uint64_t>(start)};
  }
};

TEST_F(Overlap, IsDecidedAsByListingTheBytes) {
  Function function("fn main(x: u8[a, b, c]) {\n  return cast(x, f32)\n}\n", {}, OpenDevice("cpu"));
  std::vector<float> memory(4096);
  std::mt19937 random(1);
  auto between = [&](int64_t low, int64_t high) { return low + static_cast<int64_t>(random() % (high - low + 1)); };
  int refused = 0, interleaved = 0;
  for (int round = 0; round < 20000 && !HasFailure(); round++) {
    Shape shape = {between(0, 4), between(1, 4), between(1, 3)};
    auto draw = [&](int64_t width, int64_t most) {
      return View{shape,
                  {between(-most, most), between(-most, most), between(-most, most)},
                  8192 + between(-9, 9) * width,
                  width};
    };
    View from = draw(1, 70), to = draw(4, round % 2 ? 30 : 8);
    std::set<int64_t> read, written;
    from.AddBytes(read);
    bool is_legal = to.AddBytes(written);
    for (int64_t byte : read) is_legal &= !written.count(byte);
    cinn_tensor in = from.In(memory.data(), {CINN_DTYPE_UINT, 8, 1}), out = to.In(memory.data(), kF32);
    EXPECT_EQ(cinn_call(function.get(), &in, 1, &out, 1, nullptr), is_legal ? CINN_OK : CINN_BAD_INPUT) << round;
    refused += !is_legal;
    interleaved += is_legal && !read.empty() && *read.begin() < *written.rbegin() && *written.begin() < *read.rbegin();
  }
  EXPECT_GT(refused, 4000);
  EXPECT_GT(interleaved, 3000);
}

TEST_F(Overlap, IsFoundAmongManyArgumentsOnEveryDevice) {
  const char *texts[] = {"fn main(inout a: f32[n], b: f32[n], c: f32[n]) {\n  a[...] = b\n  return -b, -c, c\n}\n",
                         "fn main(inout a: f32[n], b: f32[n], c: f32[n]) {\n  a[...] = b\n"
                         "  return -b, -c, c + sum(b[b > 0])\n}\n"};
  for (const char *kind : {"sim", "cpu", "ref"})
    for (const char *text : texts) {
      Function function(text, {}, OpenDevice(kind));
      Tensor memory = function.Input({64});
      int64_t n = 4;
      for (int moved = 0; moved < 6; moved++)
        for (int onto = 0; onto < 6; onto++) {
          cinn_tensor views[6];
          for (int i = 0; i < 6; i++) {
            views[i] = memory.view();
            views[i].shape = &n;
            views[i].byte_offset = ((i == moved ? onto : i) * 5 % 6 * 8 + (i == moved ? 3 : 0)) * sizeof(float);
          }
          bool is_legal = moved == onto || moved + onto == 3 * (moved && onto); // b and c are only read
          EXPECT_EQ(cinn_call(function.get(), views, 3, views + 3, 3, nullptr), is_legal ? CINN_OK : CINN_BAD_INPUT)
              << kind << ": " << moved << " onto " << onto;
          EXPECT_TRUE(is_legal || Mentions(cinn_last_error(), "is written, so it cannot share memory with"));
        }
    }
}

TEST_F(Overlap, IsFoundInWhatAnAllocatorGivesAfterASizeIsRead) {
  for (const char *kind : {"sim", "cpu"}) {
    Function function("fn main(x: f32[n]) { return flip(x)[:count_nonzero(x > 0)] }", {}, OpenDevice(kind));
    Tensor x = function.Input({64});
    cinn_tensor input = x.view();
    cinn_call_options options = {};
    options.size = sizeof options;
    options.allocate_state = input.data;
    options.allocate = [](void *state, int, const cinn_tensor_type *, size_t, void **memory) {
      *memory = state;
      return CINN_OK;
    };
    EXPECT_EQ(cinn_call(function.get(), &input, 1, nullptr, 0, &options), CINN_BAD_INPUT);
    EXPECT_TRUE(Mentions(cinn_last_error(), "is written, so it cannot share memory with"));
  }
}

TEST_F(Overlap, LargeInterleavedViewsAreToldApart) {
  Function function("fn main(x: f32[a, b]) {\n  return -x\n}\n", {}, OpenDevice("cpu"));
  Tensor memory = function.Input({3000, 1200});
  int64_t shape[] = {1000, 300}, even[] = {2400, 2}, odd[] = {3600, 4};
  cinn_tensor in = {memory.view().data, memory.view().device, 2, kF32, shape, even, 0}, out = in;
  out.strides = odd;
  out.byte_offset = sizeof(float);
  EXPECT_EQ(cinn_call(function.get(), &in, 1, &out, 1, nullptr), CINN_OK) << cinn_last_error();
  out.byte_offset = 2 * sizeof(float);
  EXPECT_EQ(cinn_call(function.get(), &in, 1, &out, 1, nullptr), CINN_BAD_INPUT);
}

} // namespace

// Prints how fast the simulator runs a few typical kernels, with every check on: the best of five runs, in CPU time.
#include "harness.h"

#include <algorithm>
#include <cstdio>
#include <ctime>
#include <stdexcept>

namespace {

const char *const source = R"(
__device__ float low(unsigned pair) { return __uint_as_float(pair << 16); }
__device__ float high(unsigned pair) { return __uint_as_float(pair & 0xffff0000); }
__device__ unsigned pack(float a, float b) {
  unsigned pair;
  asm("cvt.rn.bf16x2.f32 %0, %1, %2;" : "=r"(pair) : "f"(b), "f"(a));
  return pair;
}
template <class F> __device__ uint4 map(uint4 v, F f) {
  auto both = [&](unsigned pair) { return pack(f(low(pair)), f(high(pair))); };
  return {both(v.x), both(v.y), both(v.z), both(v.w)};
}
KERNEL copy(const uint4 *in, uint4 *out) { out[blockIdx.x * 256 + threadIdx.x] = in[blockIdx.x * 256 + threadIdx.x]; }
KERNEL gelu(const uint4 *in, uint4 *out) {
  int i = blockIdx.x * 256 + threadIdx.x;
  out[i] = map(in[i], [](float x) { return 0.5f * x * (1 + erff(x * 0.70710678f)); });
}
KERNEL rmsnorm(const uint4 *in, uint4 *out) {
  __shared__ float sums[8];
  int i = blockIdx.x * 256 + threadIdx.x;
  uint4 v = in[i];
  float sum = 0;
  map(v, [&](float x) { return sum += x * x; });
  for (int step = 16; step; step /= 2) sum += __shfl_xor_sync(~0u, sum, step);
  if (threadIdx.x % 32 == 0) sums[threadIdx.x / 32] = sum;
  __syncthreads();
  sum = 0;
  for (int warp = 0; warp < 8; warp++) sum += sums[warp];
  float scale = rsqrtf(sum / 2048 + 1e-6f);
  out[i] = map(v, [&](float x) { return x * scale; });
}
KERNEL transpose(const float *in, float *out) {
  __shared__ float tile[32][33];
  int x = threadIdx.x % 32, start = blockIdx.x * 1024;
  for (int y = threadIdx.x / 32; y < 32; y += 8) tile[y][x] = in[start + y * 32 + x];
  __syncthreads();
  for (int y = threadIdx.x / 32; y < 32; y += 8) out[start + y * 32 + x] = tile[x][y];
}
KERNEL mma(const uint4 *in, float4 *out) {
  int i = blockIdx.x * 256 + threadIdx.x;
  uint4 v = in[i];
  float4 d = {};
  for (int step = 0; step < 16; step++)
    asm("mma.sync.aligned.m16n8k16.row.col.f32.bf16.bf16.f32 {%0,%1,%2,%3}, {%4,%5,%6,%7}, {%5,%6}, {%0,%1,%2,%3};"
        : "+f"(d.x), "+f"(d.y), "+f"(d.z), "+f"(d.w) : "r"(v.x), "r"(v.y), "r"(v.z), "r"(v.w));
  out[i] = d;
})";

template <class Work> double BestSeconds(Work work) {
  double best = 1e9;
  for (int run = 0; run < 5; run++) {
    std::clock_t start = std::clock();
    work();
    best = std::min(best, double(std::clock() - start) / CLOCKS_PER_SEC);
  }
  return best;
}

void Measure() {
  using namespace sim;
  Context context;
  std::string ptx = Compile(source);
  std::printf("load       %6.2f ms for %zu KB of PTX\n", 1e3 * BestSeconds([&] { Module loaded(ptx); }),
              ptx.size() >> 10);
  Module module(ptx);
  const unsigned blocks = 4096;
  std::vector<unsigned> values(blocks * 1024);
  for (unsigned i = 0; i < values.size(); i++) values[i] = (i * 2654435761u & 0x81ff81ff) | 0x3e003e00;
  Buffer<unsigned> in(values, "in"), out(values.size(), "out");
  for (const char *kernel : {"copy", "gelu", "rmsnorm", "transpose", "mma"}) {
    double seconds = BestSeconds([&] {
      cinnsim_reset_counts();
      module.Run(kernel, {blocks, 256}, in, out);
    });
    uint64_t multiply_adds = Totals().matrix_multiply_adds;
    std::printf("%-10s %6.1f ms  %6.0f million %s a second\n", kernel, seconds * 1e3,
                double(multiply_adds ? multiply_adds : Totals().thread_instructions) / seconds / 1e6,
                multiply_adds ? "multiply-adds" : "thread-instructions");
  }
}

} // namespace

int main() try {
  Measure();
  return 0;
} catch (const std::exception &error) {
  std::fprintf(stderr, "%s\n", error.what());
  return 1;
}

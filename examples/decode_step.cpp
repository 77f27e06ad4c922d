// Captures one decoding step in a CUDA graph, and replays it on new data. The kernels are built from decode.cinn.
//
// A server's matrix products and attention go between these calls, on the same stream. Here their results are made up.
#include "decode.h"

#include <cmath>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <cuda.h>
#include <vector>

// The graph is for a batch of four. A smaller one is padded with the slot -1.
constexpr int64_t tokens = 4, hidden = 4096, intermediate = 14336, query_heads = 32, kv_heads = 8, head = 128;
constexpr int64_t qkv_width = (query_heads + 2 * kv_heads) * head, pages = 3, slots = pages * 16, span = 64;

static void check_cuda(CUresult result) {
  if (result == CUDA_SUCCESS) return;
  std::fprintf(stderr, "CUDA error %d\n", static_cast<int>(result));
  std::exit(1);
}

static void check(int status) {
  if (status == DECODE_OK) return;
  std::fprintf(stderr, "%s\n", decode_last_error());
  std::exit(1);
}

// A graph keeps addresses, so new data goes into the same buffers.
template <class T> class Buffer {
public:
  Buffer(size_t count, CUstream stream) : count_(count), stream_(stream) {
    check_cuda(cuMemAlloc(&address_, count * sizeof(T)));
    check_cuda(cuMemsetD8Async(address_, 0, count * sizeof(T), stream));
  }
  Buffer(const Buffer &) = delete;
  Buffer &operator=(const Buffer &) = delete;
  ~Buffer() { cuMemFree(address_); }

  T *data() const { return reinterpret_cast<T *>(address_); }

  template <class Function> void fill(Function value_at) {
    std::vector<T> values(count_);
    for (size_t i = 0; i < count_; i++) values[i] = value_at(i);
    check_cuda(cuMemcpyHtoDAsync(address_, values.data(), count_ * sizeof(T), stream_));
    check_cuda(cuStreamSynchronize(stream_));
  }

  std::vector<T> read() const {
    std::vector<T> values(count_);
    check_cuda(cuMemcpyDtoHAsync(values.data(), address_, count_ * sizeof(T), stream_));
    check_cuda(cuStreamSynchronize(stream_));
    return values;
  }

private:
  CUdeviceptr address_ = 0;
  size_t count_;
  CUstream stream_;
};

using bf16 = uint16_t;

static float widen(bf16 value) {
  uint32_t bits = static_cast<uint32_t>(value) << 16;
  float wide;
  std::memcpy(&wide, &bits, sizeof wide);
  return wide;
}

// Small multiples of 1/8, which bf16 holds exactly.
static auto made_up(size_t seed) {
  return [seed](size_t i) {
    float value = (static_cast<float>((i + seed) % 17) - 8) * static_cast<float>(1 + seed % 3) / 8;
    uint32_t bits;
    std::memcpy(&bits, &value, sizeof bits);
    return static_cast<bf16>(bits >> 16);
  };
}

struct Layer {
  explicit Layer(CUstream on) : stream(on) {
    weight.fill(made_up(2));
    table.fill([](size_t i) {
      size_t at = i / head;
      double angle = static_cast<double>(at) * std::pow(1e4, -static_cast<double>(i % 64) / 64);
      return static_cast<float>(i % head < 64 ? std::cos(angle) : std::sin(angle));
    });
  }

  decode_options options(const int64_t *const *strides = nullptr) const {
    decode_options made{};
    made.size = sizeof made;
    made.stream = stream;
    made.strides = strides;
    return made;
  }

  void queue_step() const {
    // q, k and v are views into the one result of their product.
    static const int64_t view[] = {qkv_width, head, 1};
    static const int64_t *const rope_strides[] = {nullptr, view, nullptr};
    static const int64_t *const cache_strides[] = {view, view, nullptr, nullptr, nullptr};
    const decode_options dense = options(), for_rope = options(rope_strides), for_cache = options(cache_strides);
    bf16 *k = qkv.data() + query_heads * head, *v = k + kv_heads * head;

    check(decode_add_rmsnorm(x.data(), residual.data(), weight.data(), tokens, &dense));
    check(decode_to_fp8(x.data(), x8.data(), x_scale.data(), tokens, &dense));
    check(decode_rope(position.data(), qkv.data(), table.data(), tokens, span, &for_rope));
    check(decode_write_cache(k, v, slot.data(), keys.data(), values.data(), tokens, pages, &for_cache));
    check(decode_silu_and_mul_fp8(gate_up.data(), y8.data(), y_scale.data(), tokens, &dense));
  }

  CUstream stream;
  Buffer<bf16> x{tokens * hidden, stream}, residual{tokens * hidden, stream}, weight{hidden, stream};
  Buffer<bf16> qkv{tokens * qkv_width, stream}, gate_up{tokens * 2 * intermediate, stream};
  Buffer<bf16> keys{slots * kv_heads * head, stream}, values{slots * kv_heads * head, stream};
  Buffer<uint8_t> x8{tokens * hidden, stream}, y8{tokens * intermediate, stream};
  Buffer<float> x_scale{tokens, stream}, y_scale{tokens, stream}, table{span * head, stream};
  Buffer<int64_t> position{tokens, stream}, slot{tokens, stream};
};

static void print_state(const Layer &layer) {
  std::printf("residual %g, scales %g %g, cache", widen(layer.residual.read()[0]), layer.x_scale.read()[0],
              layer.y_scale.read()[0]);
  const std::vector<bf16> keys = layer.keys.read(), values = layer.values.read();
  for (int64_t i = 0; i < slots; i++) {
    float key = widen(keys[i * kv_heads * head]), value = widen(values[i * kv_heads * head]);
    if (key != 0 || value != 0) std::printf(" %d:%g:%g", static_cast<int>(i), key, value);
  }
  std::printf("\n");
}

static void decode(CUstream stream) {
  Layer layer(stream);
  const decode_options options = layer.options();
  check(decode_prepare(&options)); // nothing may be loaded or allocated during the capture

  CUgraph graph;
  CUgraphExec step;
  check_cuda(cuStreamBeginCapture(stream, CU_STREAM_CAPTURE_MODE_GLOBAL));
  layer.queue_step();
  check_cuda(cuStreamEndCapture(stream, &graph));
  check_cuda(cuGraphInstantiateWithFlags(&step, graph, 0));

  // Three sequences, each in a page of its own. One ends at each step, and the last slot is a mistake.
  const int64_t schedule[][tokens] = {{5, 16, 39, -1}, {6, -1, 40, -1}, {7, -1, -1, -1}, {slots, -1, -1, -1}};
  size_t seed = 0;
  for (const auto &batch : schedule) {
    seed++;
    layer.x.fill(made_up(seed));
    layer.qkv.fill(made_up(seed + 1));
    layer.gate_up.fill(made_up(seed + 2));
    layer.slot.fill([&](size_t i) { return batch[i]; });
    layer.position.fill([&](size_t i) { return batch[i] < 0 ? 0 : batch[i] % 16; });
    check_cuda(cuGraphLaunch(step, stream));
    check_cuda(cuStreamSynchronize(stream));
    if (decode_poll_error(&options) == DECODE_OK)
      print_state(layer);
    else
      std::printf("refused: %s\n", decode_last_error());
  }
  check_cuda(cuGraphExecDestroy(step));
  check_cuda(cuGraphDestroy(graph));
}

int main() {
  CUdevice device;
  CUcontext context;
  CUstream stream;
  check_cuda(cuInit(0));
  check_cuda(cuDeviceGet(&device, 0));
  check_cuda(cuDevicePrimaryCtxRetain(&context, device));
  check_cuda(cuCtxSetCurrent(context));
  check_cuda(cuStreamCreate(&stream, CU_STREAM_NON_BLOCKING));
  decode(stream);
  decode_release();
  check_cuda(cuStreamDestroy(stream));
  check_cuda(cuDevicePrimaryCtxRelease(device));
}

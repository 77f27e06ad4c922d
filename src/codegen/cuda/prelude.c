// The helpers that kernels call. NVRTC is given no headers, since parsing them would take longer than the kernel does.
#include "codegen/cuda/writer.h"

#include <string.h>

static const char types[] =
    "typedef signed char i8;\ntypedef short i16;\ntypedef int i32;\ntypedef long long i64;\n"
    "typedef unsigned char u8, f8e4m3, f8e5m2, f8e8m0;\ntypedef unsigned short u16, f16, bf16;\n"
    "typedef unsigned u32;\ntypedef unsigned long long u64;\ntypedef float f32;\ntypedef double f64;\n"
    "#define INLINE __device__ __forceinline__\n"
    "#define LANES(n) _Pragma(\"unroll\") for (int l = 0; l < n; l++)\n"
    "template <class T, int N> struct alignas(sizeof(T) * N < 16 ? sizeof(T) * N : 16) Vec {\n"
    "  T e[N];\n"
    "  __device__ T &operator[](int l) { return e[l]; }\n"
    "  __device__ T operator[](int l) const { return e[l]; }\n"
    "};\n";

typedef struct helper {
  const char *name;
  const char *needs; // another helper, which stands before it
  const char *text;
} helper;

// clang-format off
static const helper helpers[] = {
    {"byte_at", NULL, "template <class V> INLINE u8 byte_at(const V &v, int l) { return v[l / 4] >> l % 4 * 8; }\n"},
    {"half_at", NULL,
     "template <class V> INLINE u16 half_at(const V &v, int l) {\n"
     "  u16 low, high;\n"
     "  asm(\"mov.b32 {%0, %1}, %2;\" : \"=h\"(low), \"=h\"(high) : \"r\"(v[l / 2]));\n"
     "  return l % 2 ? high : low;\n"
     "}\n"},
    {"bf16_at", NULL,
     "template <class V> INLINE f32 bf16_at(const V &v, int l) {\n"
     "  return __uint_as_float(l % 2 ? v[l / 2] & 0xffff0000 : v[l / 2] << 16);\n"
     "}\n"},
    {"pack", NULL,
     "template <class V, class T, int N> INLINE V pack(const Vec<T, N> &x) {\n"
     "  const int bits = 8 * sizeof(T);\n"
     "  V v = {};\n"
     "  LANES(N) v[l * bits / 32] |= ((u32)x[l] & ((1u << bits) - 1)) << l * bits % 32;\n"
     "  return v;\n"
     "}\n"},
    {"from_bf16", NULL,
     "INLINE f32 from_bf16(bf16 x) {\n"
     "  f32 y;\n"
     "  asm(\"mov.b32 %0, {0, %1};\" : \"=f\"(y) : \"h\"(x));\n"
     "  return y;\n"
     "}\n"},
    {"to_bf16", NULL,
     "INLINE bf16 to_bf16(f32 x) {\n"
     "#if __CUDA_ARCH__ >= 800\n"
     "  bf16 y;\n"
     "  asm(\"cvt.rn.bf16.f32 %0, %1;\" : \"=h\"(y) : \"f\"(x));\n"
     "  return y;\n"
     "#else\n"
     "  const u32 bits = __float_as_uint(x);\n"
     "  return x != x ? 0x7fff : (bits + 0x7fff + (bits >> 16 & 1)) >> 16;\n"
     "#endif\n"
     "}\n"},
    {"pack_bf16", "to_bf16",
     "template <class V, int N> INLINE V pack_bf16(const Vec<f32, N> &x) {\n"
     "  V v;\n"
     "#if __CUDA_ARCH__ >= 800\n"
     "  LANES(N / 2) asm(\"cvt.rn.bf16x2.f32 %0, %1, %2;\" : \"=r\"(v[l]) : \"f\"(x[2 * l + 1]), \"f\"(x[2 * l]));\n"
     "#else\n"
     "  LANES(N / 2) v[l] = (u32)to_bf16(x[2 * l + 1]) << 16 | to_bf16(x[2 * l]);\n"
     "#endif\n"
     "  return v;\n"
     "}\n"},
    {"from_f16", NULL,
     "INLINE f32 from_f16(f16 x) {\n"
     "  f32 y;\n"
     "  asm(\"cvt.f32.f16 %0, %1;\" : \"=f\"(y) : \"h\"(x));\n"
     "  return y;\n"
     "}\n"},
    {"to_f16", NULL,
     "INLINE f16 to_f16(f32 x) {\n"
     "  f16 y;\n"
     "  asm(\"cvt.rn.f16.f32 %0, %1;\" : \"=h\"(y) : \"f\"(x));\n"
     "  return y;\n"
     "}\n"},
    {"pack_f16", "to_f16",
     "template <class V, int N> INLINE V pack_f16(const Vec<f32, N> &x) {\n"
     "  V v;\n"
     "#if __CUDA_ARCH__ >= 800\n"
     "  LANES(N / 2) asm(\"cvt.rn.f16x2.f32 %0, %1, %2;\" : \"=r\"(v[l]) : \"f\"(x[2 * l + 1]), \"f\"(x[2 * l]));\n"
     "#else\n"
     "  LANES(N / 2) v[l] = (u32)to_f16(x[2 * l + 1]) << 16 | to_f16(x[2 * l]);\n"
     "#endif\n"
     "  return v;\n"
     "}\n"},
    {"from_f8e5m2", "from_f16", "INLINE f32 from_f8e5m2(f8e5m2 x) { return from_f16(x << 8); }\n"},
    {"from_f8e4m3", "from_f16",
     "INLINE f32 from_f8e4m3(f8e4m3 x) {\n"
     "  return 256 * from_f16((x & 0x7f) == 0x7f ? 0x7fff : (x & 0x80) << 8 | (x & 0x7f) << 7);\n"
     "}\n"},
    {"to_f8_pair", NULL,
     "template <int FRACTION> INLINE u8 round_to_f8(f32 x) {\n"
     "  const int bias = FRACTION == 3 ? 7 : 15, dropped = 23 - FRACTION;\n"
     "  const f32 size = ::fminf(::fabsf(x), FRACTION == 3 ? 448.0f : 57344.0f);\n"
     "  const u32 bits = __float_as_uint(size);\n"
     "  const u32 normal = ((bits + (1 << dropped - 1) - 1 + (bits >> dropped & 1)) >> dropped) - (127 - bias << FRACTION);\n"
     "  const u32 subnormal = __float2uint_rn(size * (1 << bias - 1 + FRACTION));\n"
     "  return x != x ? 0x7f : (__float_as_uint(x) >> 24 & 0x80) | (bits >> 23 > 127 - bias ? normal : subnormal);\n"
     "}\n"
     "template <int FRACTION> INLINE u16 to_f8_pair(f32 low, f32 high) {\n"
     "#if __CUDA_ARCH__ >= 890\n"
     "  u16 y;\n"
     "  if (FRACTION == 3) asm(\"cvt.rn.satfinite.e4m3x2.f32 %0, %1, %2;\" : \"=h\"(y) : \"f\"(high), \"f\"(low));\n"
     "  else asm(\"cvt.rn.satfinite.e5m2x2.f32 %0, %1, %2;\" : \"=h\"(y) : \"f\"(high), \"f\"(low));\n"
     "  return y;\n"
     "#else\n"
     "  return round_to_f8<FRACTION>(high) << 8 | round_to_f8<FRACTION>(low);\n"
     "#endif\n"
     "}\n"
     "template <class V, int FRACTION, int N> INLINE V pack_f8(const Vec<f32, N> &x) {\n"
     "  V v = {};\n"
     "  LANES(N / 2) v[l / 2] |= (u32)to_f8_pair<FRACTION>(x[2 * l], x[2 * l + 1]) << l % 2 * 16;\n"
     "  return v;\n"
     "}\n"},
    {"to_f8e4m3", "to_f8_pair", "INLINE f8e4m3 to_f8e4m3(f32 x) { return to_f8_pair<3>(x, 0); }\n"},
    {"to_f8e5m2", "to_f8_pair", "INLINE f8e5m2 to_f8e5m2(f32 x) { return to_f8_pair<2>(x, 0); }\n"},
    {"pack_f8e4m3", "to_f8_pair", "template <class V, class X> INLINE V pack_f8e4m3(const X &x) { return pack_f8<V, 3>(x); }\n"},
    {"pack_f8e5m2", "to_f8_pair", "template <class V, class X> INLINE V pack_f8e5m2(const X &x) { return pack_f8<V, 2>(x); }\n"},
    {"from_f8e8m0", NULL, "INLINE f32 from_f8e8m0(f8e8m0 x) { return __uint_as_float(x << 23 | (x == 0 || x == 255) << 22); }\n"},
    {"to_f8e8m0", NULL,
     "INLINE f8e8m0 to_f8e8m0(f32 x) {\n"
     "  const u32 size = __float_as_uint(x) & 0x7fffffff;\n"
     "  return x != x ? 255 : size < 3 << 21 ? 0 : ::min(size + (1 << 22) >> 23, 254u);\n"
     "}\n"},
    {"pack_f8e8m0", "to_f8e8m0",
     "template <class V, int N> INLINE V pack_f8e8m0(const Vec<f32, N> &x) {\n"
     "  V v = {};\n"
     "  LANES(N) v[l / 4] |= (u32)to_f8e8m0(x[l]) << l % 4 * 8;\n"
     "  return v;\n"
     "}\n"},
    {"saturate_to", NULL,
     "template <class T, class F> INLINE T saturate_to(F x) {\n"
     "  const bool is_signed = (T)-1 < 1, single = sizeof(F) == 4;\n"
     "  if (!single || sizeof(T) == 8) x = x != x ? 0 : x; // only f32 to 32 bits makes NaN 0 by itself\n"
     "  if (sizeof(T) == 8 && is_signed) return single ? __float2ll_rz(x) : __double2ll_rz(x);\n"
     "  if (sizeof(T) == 8) return single ? __float2ull_rz(x) : __double2ull_rz(x);\n"
     "  const u32 most = ~0u >> (32 - 8 * sizeof(T) + is_signed) % 32;\n"
     "  if (!is_signed) return ::min(single ? __float2uint_rz(x) : __double2uint_rz(x), most);\n"
     "  return ::max(::min(single ? __float2int_rz(x) : __double2int_rz(x), (i32)most), ~(i32)most);\n"
     "}\n"},
    {"larger", NULL,
     "template <class T> INLINE T larger(T a, T b) { return a > b || a != a ? a : b; }\n"
     "#if __CUDA_ARCH__ >= 800\n"
     "INLINE f32 larger(f32 a, f32 b) {\n"
     "  asm(\"max.NaN.f32 %0, %0, %1;\" : \"+f\"(a) : \"f\"(b));\n"
     "  return a;\n"
     "}\n"
     "#endif\n"},
    {"smaller", NULL,
     "template <class T> INLINE T smaller(T a, T b) { return a < b || a != a ? a : b; }\n"
     "#if __CUDA_ARCH__ >= 800\n"
     "INLINE f32 smaller(f32 a, f32 b) {\n"
     "  asm(\"min.NaN.f32 %0, %0, %1;\" : \"+f\"(a) : \"f\"(b));\n"
     "  return a;\n"
     "}\n"
     "#endif\n"},
    {"fast_exp", NULL,
     "INLINE f32 fast_exp(f32 x) {\n"
     "  asm(\"ex2.approx.ftz.f32 %0, %1;\" : \"=f\"(x) : \"f\"(x * 1.44269504f));\n"
     "  return x;\n"
     "}\n"},
    {"fast_divide", NULL,
     "INLINE f32 fast_divide(f32 a, f32 b) {\n"
     "  asm(\"div.full.f32 %0, %0, %1;\" : \"+f\"(a) : \"f\"(b));\n"
     "  return a;\n"
     "}\n"},
    {"fast_reciprocal", NULL,
     "INLINE f32 fast_reciprocal(f32 x) {\n"
     "  asm(\"rcp.approx.ftz.f32 %0, %0;\" : \"+f\"(x));\n"
     "  return x;\n"
     "}\n"},
    {"fast_sqrt", NULL,
     "INLINE f32 fast_sqrt(f32 x) {\n"
     "  asm(\"sqrt.approx.f32 %0, %0;\" : \"+f\"(x));\n"
     "  return x;\n"
     "}\n"},
    {"trunc_divide", NULL,
     "template <class T> INLINE T trunc_divide(T a, T b) { return b == 0 ? 0 : b < 1 && b == (T)-1 ? 0 - (u64)a : a / b; }\n"},
    {"trunc_remainder", NULL,
     "template <class T> INLINE T trunc_remainder(T a, T b) { return b == 0 || (b < 1 && b == (T)-1) ? 0 : a % b; }\n"},
    {"floor_divide", "trunc_divide",
     "template <class T> INLINE T floor_divide(T a, T b) {\n"
     "  const T quotient = trunc_divide(a, b), rest = (u64)a - (u64)quotient * (u64)b;\n"
     "  return quotient - (b != 0 && rest != 0 && (rest < 1) != (b < 1));\n"
     "}\n"},
    {"floor_remainder", "trunc_remainder",
     "template <class T> INLINE T floor_remainder(T a, T b) {\n"
     "  const T rest = trunc_remainder(a, b);\n"
     "  return rest != 0 && (rest < 1) != (b < 1) ? rest + b : rest;\n"
     "}\n"},
    {"float_remainder", NULL,
     "template <class T> INLINE T float_remainder(T a, T b) {\n"
     "  const T rest = ::fmod(a, b);\n"
     "  return rest == 0 ? ::copysign(rest, b) : (rest < 0) != (b < 0) ? rest + b : rest;\n"
     "}\n"},
    {"integer_power", NULL,
     "template <class T> INLINE T integer_power(T x, T y) {\n"
     "  if (y < 1 && y != 0) return x == 1 || x == (T)-1 ? (y & 1 ? x : 1) : 0;\n"
     "  u64 result = 1;\n"
     "  for (u64 base = x, left = y; left; left >>= 1, base *= base) result *= left & 1 ? base : 1;\n"
     "  return result;\n"
     "}\n"},
    {"shift_left", NULL, "template <class T> INLINE T shift_left(T x, T n) { return (u64)n < 8 * sizeof(T) ? (u64)x << n : 0; }\n"},
    {"shift_right", NULL,
     "template <class T> INLINE T shift_right(T x, T n) { return (u64)n < 8 * sizeof(T) ? x >> n : -(x < 1 && x != 0); }\n"},
    {"quotient", NULL,
     "INLINE i32 quotient(i32 n, i32 multiplier, i32 shift) { return (__umulhi(n, multiplier) + n) >> shift; }\n"
     "INLINE i64 quotient(i64 n, i64 multiplier, i64 shift) { return (__umul64hi(n, multiplier) + n) >> shift; }\n"},
    {"store_contended", NULL,
     "// Other threads may store to the same place.\n"
     "template <class V> INLINE void store_contended(void *to, const V &v) {\n"
     "  union { V vector; u16 half; u32 word; u64 pairs[(sizeof(V) + 7) / 8]; } bits{v};\n"
     "  if constexpr (sizeof(V) == 2) *(volatile u16 *)to = bits.half;\n"
     "  if constexpr (sizeof(V) == 4) *(volatile u32 *)to = bits.word;\n"
     "  if constexpr (sizeof(V) == 8) *(volatile u64 *)to = bits.pairs[0];\n"
     "  if constexpr (sizeof(V) >= 16)\n"
     "    LANES(sizeof(V) / 16) asm volatile(\"st.volatile.global.v2.u64 [%0], {%1, %2};\"\n"
     "        :: \"l\"(__cvta_generic_to_global((u64 *)to + 2 * l)), \"l\"(bits.pairs[2 * l]), \"l\"(bits.pairs[2 * l + 1]));\n"
     "}\n"},
    {"atomic_add", NULL,
     "template <class T> INLINE void atomic_add(T *to, T x) { atomicAdd(to, x); }\n"
     "INLINE void atomic_add(i64 *to, i64 x) { atomicAdd((u64 *)to, (u64)x); }\n"},
    {"atomic_apply", NULL,
     "template <class T, class F> INLINE void atomic_apply(T *to, T x, F combine) {\n"
     "  for (T old = *(volatile T *)to;;) {\n"
     "    union { T value; u32 word; u64 pair; } expected{old}, wanted{combine(old, x)}, found;\n"
     "    if constexpr (sizeof(T) == 4) {\n"
     "      if ((found.word = atomicCAS((u32 *)to, expected.word, wanted.word)) == expected.word) return;\n"
     "    } else {\n"
     "      if ((found.pair = atomicCAS((u64 *)to, expected.pair, wanted.pair)) == expected.pair) return;\n"
     "    }\n"
     "    old = found.value;\n"
     "  }\n"
     "}\n"},
    {"start_copy", NULL,
     "INLINE void start_copy(void *to, const void *from, bool is_inside) {\n"
     "#if __CUDA_ARCH__ >= 800\n"
     "  asm volatile(\"cp.async.cg.shared.global [%0], [%1], 16, %2;\"\n"
     "      :: \"r\"((u32)__cvta_generic_to_shared(to)), \"l\"(from), \"r\"(is_inside ? 16 : 0) : \"memory\");\n"
     "#else\n"
     "  *(Vec<u32, 4> *)to = is_inside ? *(const Vec<u32, 4> *)from : Vec<u32, 4>{};\n"
     "#endif\n"
     "}\n"},
    {"commit_copies", NULL,
     "INLINE void commit_copies() {\n"
     "#if __CUDA_ARCH__ >= 800\n"
     "  asm volatile(\"cp.async.commit_group;\" ::: \"memory\");\n"
     "#endif\n"
     "}\n"},
    {"await_copies", NULL,
     "template <int PENDING> INLINE void await_copies() {\n"
     "#if __CUDA_ARCH__ >= 800\n"
     "  asm volatile(\"cp.async.wait_group %0;\" :: \"n\"(PENDING) : \"memory\");\n"
     "#endif\n"
     "}\n"},
    {"load_fragment", NULL,
     "template <class V, bool TRANSPOSES> INLINE V load_fragment(const void *row) {\n"
     "  const u32 address = __cvta_generic_to_shared(row);\n"
     "  union { u32 w[4]; V v; } x;\n"
     "  if (TRANSPOSES)\n"
     "    asm volatile(\"ldmatrix.sync.aligned.m8n8.x4.trans.shared.b16 {%0, %1, %2, %3}, [%4];\"\n"
     "        : \"=r\"(x.w[0]), \"=r\"(x.w[1]), \"=r\"(x.w[2]), \"=r\"(x.w[3]) : \"r\"(address) : \"memory\");\n"
     "  else\n"
     "    asm volatile(\"ldmatrix.sync.aligned.m8n8.x4.shared.b16 {%0, %1, %2, %3}, [%4];\"\n"
     "        : \"=r\"(x.w[0]), \"=r\"(x.w[1]), \"=r\"(x.w[2]), \"=r\"(x.w[3]) : \"r\"(address) : \"memory\");\n"
     "  return x.v;\n"
     "}\n"},
    {"multiply_fragments", NULL,
     "#define MMA(shape, type) asm volatile( \\\n"
     "    \"mma.sync.aligned.\" shape \".row.col.f32.\" type \".\" type \".f32 {%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};\" \\\n"
     "    : \"+f\"(c[0]), \"+f\"(c[1]), \"+f\"(c[2]), \"+f\"(c[3]) : \"r\"(a[0]), \"r\"(a[1]), \"r\"(a[2]), \"r\"(a[3]), \"r\"(b[B]), \"r\"(b[B + 1]))\n"
     "// For the types that the tensor cores of sm_75 lack. Each of four neighbouring threads holds a part of the depth.\n"
     "template <bool PAIRS> __device__ __noinline__ Vec<f32, 4> multiply_fragments(Vec<u32, 4> a, u32 b0, u32 b1, Vec<f32, 4> c) {\n"
     "  for (int holder = 0; holder < 4; holder++)\n"
     "    LANES(8) {\n"
     "      const u32 x = __shfl_sync(~0u, a[l / 2], threadIdx.x & 28 | holder);\n"
     "      const u32 y = __shfl_sync(~0u, l / 4 ? b1 : b0, (threadIdx.x & 3) * 8 + l % 2 * 4 + holder);\n"
     "      if (PAIRS) c[l % 4] += __uint_as_float(x << 16) * __uint_as_float(y << 16);\n"
     "      c[l % 4] += __uint_as_float(PAIRS ? x & 0xffff0000 : x) * __uint_as_float(PAIRS ? y & 0xffff0000 : y);\n"
     "    }\n"
     "  return c;\n"
     "}\n"},
    {"multiply_f16", "multiply_fragments",
     "template <int B> INLINE Vec<f32, 4> multiply_f16(Vec<u32, 4> a, Vec<u32, 4> b, Vec<f32, 4> c) {\n"
     "#if __CUDA_ARCH__ >= 800\n"
     "  MMA(\"m16n8k16\", \"f16\");\n"
     "#else\n"
     "  LANES(2) asm volatile(\"mma.sync.aligned.m16n8k8.row.col.f32.f16.f16.f32 {%0, %1, %2, %3}, {%4, %5}, {%6}, {%0, %1, %2, %3};\"\n"
     "      : \"+f\"(c[0]), \"+f\"(c[1]), \"+f\"(c[2]), \"+f\"(c[3]) : \"r\"(a[2 * l]), \"r\"(a[2 * l + 1]), \"r\"(b[B + l]));\n"
     "#endif\n"
     "  return c;\n"
     "}\n"},
    {"multiply_bf16", "multiply_fragments",
     "template <int B> INLINE Vec<f32, 4> multiply_bf16(Vec<u32, 4> a, Vec<u32, 4> b, Vec<f32, 4> c) {\n"
     "#if __CUDA_ARCH__ >= 800\n"
     "  MMA(\"m16n8k16\", \"bf16\");\n"
     "  return c;\n"
     "#else\n"
     "  return multiply_fragments<true>(a, b[B], b[B + 1], c);\n"
     "#endif\n"
     "}\n"},
    {"multiply_f32", "multiply_fragments",
     "template <int B> INLINE Vec<f32, 4> multiply_f32(Vec<f32, 4> x, Vec<f32, 4> y, Vec<f32, 4> c) {\n"
     "  Vec<u32, 4> a, b;\n"
     "#if __CUDA_ARCH__ >= 800\n"
     "  LANES(4) asm(\"cvt.rna.tf32.f32 %0, %1;\" : \"=r\"(a[l]) : \"f\"(x[l]));\n"
     "  LANES(4) asm(\"cvt.rna.tf32.f32 %0, %1;\" : \"=r\"(b[l]) : \"f\"(y[l]));\n"
     "  MMA(\"m16n8k8\", \"tf32\");\n"
     "  return c;\n"
     "#else\n"
     "  LANES(4) a[l] = __float_as_uint(x[l]), b[l] = __float_as_uint(y[l]);\n"
     "  return multiply_fragments<false>(a, b[B], b[B + 1], c);\n"
     "#endif\n"
     "}\n"},
    {"word_at", NULL,
     "INLINE i32 word_at(const void *bytes, i64 index) {\n"
     "  const u8 *p = (const u8 *)bytes + 4 * index;\n"
     "  return (u64)bytes % 4 ? p[0] | p[1] << 8 | p[2] << 16 | (u32)p[3] << 24 : *(const i32 *)p;\n"
     "}\n"},
    {"multiply_words", NULL,
     "#define MMA_OF(sum, r, first, second, d) asm volatile( \\\n"
     "    \"mma.sync.aligned.m16n8k32.row.col.\" sum \".\" first \".\" second \".\" sum \" {%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};\" \\\n"
     "    : r(d[0]), r(d[1]), r(d[2]), r(d[3]) : \"r\"(a[0]), \"r\"(a[1]), \"r\"(a[2]), \"r\"(a[3]), \"r\"(b[B]), \"r\"(b[B + 1]))\n"
     "#define MMA_WORDS(sum, r, x, y, d) \\\n"
     "  if (KINDS == 0) MMA_OF(sum, r, x, x, d); \\\n"
     "  if (KINDS == 1) MMA_OF(sum, r, x, y, d); \\\n"
     "  if (KINDS == 2) MMA_OF(sum, r, y, x, d); \\\n"
     "  if (KINDS == 3) MMA_OF(sum, r, y, y, d)\n"},
    {"multiply_bytes", "multiply_words",
     "template <int B, int KINDS> INLINE Vec<i32, 4> multiply_bytes(Vec<i32, 4> a, Vec<i32, 4> b, Vec<i32, 4> c) {\n"
     "  MMA_WORDS(\"s32\", \"+r\", \"s8\", \"u8\", c);\n"
     "  return c;\n"
     "}\n"},
    {"multiply_f8", "multiply_words",
     "// These tensor cores keep too few bits of a running sum.\n"
     "template <int B, int KINDS> INLINE Vec<f32, 4> multiply_f8(Vec<i32, 4> a, Vec<i32, 4> b, Vec<f32, 4> c) {\n"
     "  Vec<f32, 4> part = {};\n"
     "  MMA_WORDS(\"f32\", \"+f\", \"e4m3\", \"e5m2\", part);\n"
     "  LANES(4) c[l] += part[l];\n"
     "  return c;\n"
     "}\n"},
    {"report_fault", NULL,
     "INLINE void report_fault(i64 *record, u32 site, i64 index, i64 size) {\n"
     "  volatile u32 *reported = (u32 *)record + 1;\n"
     "  if (*reported || atomicCAS((u32 *)record, 0, 1)) return;\n"
     "  __threadfence_system();\n"
     "  if (!*reported) {\n"
     "    record[1] = index;\n"
     "    record[2] = size;\n"
     "    __threadfence_system();\n"
     "    *reported = site;\n"
     "    __threadfence_system();\n"
     "  }\n"
     "  if (record[3]) __trap();\n"
     "  atomicExch((u32 *)record, 0);\n"
     "}\n"},
};
// clang-format on

_Static_assert(CINN_COUNT(helpers) <= 64, "one bit for each helper");

const char *cinn_cuda_helper(cinn_cuda_writer *writer, const char *name) {
  int index = 0;
  while (index < CINN_COUNT(helpers) && strcmp(helpers[index].name, name) != 0) index++;
  CINN_ENSURE(writer->context, index < CINN_COUNT(helpers));
  writer->helpers |= (uint64_t)1 << index;
  if (helpers[index].needs) cinn_cuda_helper(writer, helpers[index].needs);
  return helpers[index].name;
}

const char *cinn_cuda_prelude(const cinn_cuda_writer *writer) {
  cinn_text text = {0};
  cinn_append(writer->context, &text, "%s", types);
  for (int i = 0; i < CINN_COUNT(helpers); i++)
    if (writer->helpers >> i & 1) cinn_append(writer->context, &text, "%s", helpers[i].text);
  return cinn_text_chars(&text);
}

// Library functions are called as ::name, so a variable may hide them.
bool cinn_cuda_is_reserved(const char *name) {
  static const char words[] =
      " alignas alignof and and_eq asm auto bitand bitor bool break case catch char char8_t char16_t char32_t class "
      "compl"
      " concept const consteval constexpr constinit const_cast continue co_await co_return co_yield decltype default"
      " delete do double dynamic_cast else enum explicit export extern false float for friend goto if inline int long"
      " mutable namespace new noexcept not not_eq nullptr operator or or_eq private protected public register"
      " reinterpret_cast requires return short signed sizeof static static_assert static_cast struct switch template "
      "this"
      " thread_local throw true try typedef typeid typename typeof union unsigned using virtual void volatile wchar_t"
      " while xor xor_eq threadIdx blockIdx blockDim gridDim warpSize linux unix l Vec ";
  size_t length = strlen(name);
  for (const char *found = words; (found = strstr(found + 1, name));)
    if (found[-1] == ' ' && found[length] == ' ') return true;
  for (int i = 0; i < CINN_COUNT(helpers); i++)
    if (!strcmp(helpers[i].name, name)) return true;
  cinn_type type;
  bool shouts = length > 2 && !strpbrk(name, "abcdefghijklmnopqrstuvwxyz"); // as macros do
  return shouts || !strncmp(name, "cuda", 4) || !strncmp(name, "CUDA", 4) || cinn_type_from_name(name, length, &type);
}

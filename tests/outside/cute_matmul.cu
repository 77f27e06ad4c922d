// c = a × b in tiles of 64 × 64, two stages deep. Every index of a fragment or an ldmatrix comes from CuTe.
// cute_matmul.py puts the headers, the atoms Mma, LoadA, LoadB and Fetch<T>, and the options in front.

using Instruction = MMA_Atom<Mma>;
using A = Instruction::ValTypeA;
using B = Instruction::ValTypeB;
using Sum = Instruction::ValTypeC;
constexpr int side = 64, tile_k = 128 / sizeof(A), threads = 128;
using TileShape = Shape<Int<side>, Int<tile_k>>;

// A matrix with k as its second mode, as CuTe has both operands.
template <bool along_k, class T> __device__ auto operand(const T *data, int rows, int k) {
  if constexpr (along_k)
    return make_tensor(make_gmem_ptr(data), make_shape(rows, k), make_stride(k, _1{}));
  else
    return make_tensor(make_gmem_ptr(data), make_shape(rows, k), make_stride(_1{}, rows));
}

template <bool along_k, class T> __device__ auto stages(T *shared) {
  constexpr int wide = 16 / sizeof(T);
  using Order = conditional_t<along_k, Stride<Int<tile_k>, _1>, Stride<_1, Int<side>>>;
  auto tile = composition(Swizzle<3, log_2(unsigned(wide)), 3>{}, Layout<TileShape, Order>{});
  return make_tensor(make_smem_ptr(shared), tile_to_shape(tile, Shape<Int<side>, Int<tile_k>, _2>{}));
}

// Copies one tile to shared memory, with zeros for what lies beyond k.
template <bool along_k, class T, class Tile>
__device__ void fetch(const T *data, int rows, int k, int block, int step, Tile tile) {
  constexpr int wide = piece / sizeof(T), across = (along_k ? tile_k : side) / wide;
  using Threads = conditional_t<along_k, Layout<Shape<Int<threads / across>, Int<across>>, Stride<Int<across>, _1>>,
                                Layout<Shape<Int<across>, Int<threads / across>>>>;
  using Values = Layout<conditional_t<along_k, Shape<_1, Int<wide>>, Shape<Int<wide>, _1>>>;
  auto tiled = make_tiled_copy(Copy_Atom<Fetch<uint_byte_t<piece>>, T>{}, Threads{}, Values{});
  auto mine = tiled.get_slice(threadIdx.x);
  auto from = mine.partition_S(local_tile(operand<along_k>(data, rows, k), TileShape{}, make_coord(block, step)));
  auto places = mine.partition_S(make_identity_tensor(TileShape{}));
  auto to = mine.partition_D(tile);
  for (int i = 0; i < size<1>(to); i++) {
    for (int j = 0; j < size<2>(to); j++) {
      bool inside = step * tile_k + get<1>(places(0, i, j)) < k;
      if constexpr (asynchronous)
        copy(tiled.with(inside), from(_, i, j), to(_, i, j));
      else if (inside)
        copy(tiled, from(_, i, j), to(_, i, j));
      else
        clear(to(_, i, j));
    }
  }
}

template <class Tiled, class Tile, class Part> __device__ void load(Tiled tiled, Tile tile, Part &part) {
  auto mine = tiled.get_slice(threadIdx.x);
  copy(tiled, mine.partition_S(tile), mine.retile_D(part));
}

template <class Load, class Tiled, class Tile, class Part> __device__ void load_a(Tiled mma, Tile tile, Part &part) {
  if constexpr (is_same_v<Load, void>)
    copy(mma.get_slice(threadIdx.x).partition_A(tile), part);
  else
    load(make_tiled_copy_A(Copy_Atom<Load, A>{}, mma), tile, part);
}

template <class Load, class Tiled, class Tile, class Part> __device__ void load_b(Tiled mma, Tile tile, Part &part) {
  if constexpr (is_same_v<Load, void>)
    copy(mma.get_slice(threadIdx.x).partition_B(tile), part);
  else
    load(make_tiled_copy_B(Copy_Atom<Load, B>{}, mma), tile, part);
}

extern "C" __global__ void matmul(const A *a, const B *b, Sum *c, int m, int n, int k) {
  extern __shared__ __align__(128) char shared[];
  auto tiles_a = stages<!a_by_columns>(reinterpret_cast<A *>(shared));
  auto tiles_b = stages<b_by_columns>(reinterpret_cast<B *>(shared) + 2 * side * tile_k);
  auto start = [&](int step) {
    fetch<!a_by_columns>(a, m, k, blockIdx.x, step, tiles_a(_, _, step % 2));
    fetch<b_by_columns>(b, n, k, blockIdx.y, step, tiles_b(_, _, step % 2));
    cp_async_fence();
  };

  auto mma = make_tiled_mma(Instruction{}, Layout<Shape<_2, _2>>{}, Tile<_32, _32, Int<32 / sizeof(A)>>{});
  auto mine = mma.get_slice(threadIdx.x);
  auto whole = make_tensor(make_gmem_ptr(c), make_shape(m, n), make_stride(n, _1{}));
  auto result = local_tile(whole, Shape<Int<side>, Int<side>>{}, make_coord(blockIdx.x, blockIdx.y));
  auto sums = mine.partition_fragment_C(result);
  auto part_a = mine.partition_fragment_A(tiles_a(_, _, 0));
  auto part_b = mine.partition_fragment_B(tiles_b(_, _, 0));

  clear(sums);
  start(0);
  for (int step = 0; step * tile_k < k; step++) {
    start(step + 1);
    cp_async_wait<1>();
    __syncthreads();
    load_a<LoadA>(mma, tiles_a(_, _, step % 2), part_a);
    load_b<LoadB>(mma, tiles_b(_, _, step % 2), part_b);
    gemm(mma, part_a, part_b, sums);
    __syncthreads();
  }
  copy(sums, mine.partition_C(result));
}

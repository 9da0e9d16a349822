// All that kernels need from the GPU beyond plain C++, the thread indices, __syncthreads and C's math library.
// Nothing else uses inline PTX or a CUDA builtin, so replacing this one file lets the same kernels run on a CPU.

#define DEVICE __device__ __forceinline__

// ---- Bits and conversions

template <class To, class From>
DEVICE To bit_cast(From from) {
  static_assert(sizeof(To) == sizeof(From), "bit_cast keeps the size");
  To to;
  memcpy(&to, &from, sizeof(To));
  return to;
}

DEVICE float half_to_float(unsigned short bits) {
  float value;
  asm("cvt.f32.f16 %0, %1;" : "=f"(value) : "h"(bits));
  return value;
}

// Two floats, rounded to nearest even, in the low and the high half of a word.
DEVICE unsigned pack_half2(float low, float high) {
  unsigned bits;
#if __CUDA_ARCH__ >= 800
  asm("cvt.rn.f16x2.f32 %0, %2, %1;" : "=r"(bits) : "f"(low), "f"(high));
#else
  asm("{ .reg .b16 low, high; cvt.rn.f16.f32 low, %1; cvt.rn.f16.f32 high, %2; mov.b32 %0, {low, high}; }"
      : "=r"(bits)
      : "f"(low), "f"(high));
#endif
  return bits;
}

DEVICE unsigned pack_bfloat2(float low, float high) {
#if __CUDA_ARCH__ >= 800
  unsigned bits;
  asm("cvt.rn.bf16x2.f32 %0, %2, %1;" : "=r"(bits) : "f"(low), "f"(high));
  return bits;
#else
  auto rounded = [](float x) {
    unsigned bits = __float_as_uint(x);
    return x != x ? 0x7fffu : (bits + 0x7fffu + (bits >> 16 & 1)) >> 16;
  };
  return rounded(low) | rounded(high) << 16;
#endif
}

// ---- Arithmetic

// A product that is rounded by itself, never contracted into a fused multiply-add.
DEVICE float mul_rn(float a, float b) { return __fmul_rn(a, b); }
DEVICE double mul_rn(double a, double b) { return __dmul_rn(a, b); }

// NaN wins.
DEVICE float max_nan(float a, float b) {
#if __CUDA_ARCH__ >= 800
  float result;
  asm("max.NaN.f32 %0, %1, %2;" : "=f"(result) : "f"(a), "f"(b));
  return result;
#else
  return a != a || b != b ? a + b : fmaxf(a, b);
#endif
}

DEVICE float min_nan(float a, float b) {
#if __CUDA_ARCH__ >= 800
  float result;
  asm("min.NaN.f32 %0, %1, %2;" : "=f"(result) : "f"(a), "f"(b));
  return result;
#else
  return a != a || b != b ? a + b : fminf(a, b);
#endif
}

// The differences of two pairs of halves, or of bfloats.
DEVICE unsigned subtract_half2(unsigned a, unsigned b) {
  unsigned result;
  asm("sub.f16x2 %0, %1, %2;" : "=r"(result) : "r"(a), "r"(b));
  return result;
}

DEVICE unsigned subtract_bfloat2(unsigned a, unsigned b) {
#if __CUDA_ARCH__ >= 800
  unsigned result;
  asm("fma.rn.bf16x2 %0, %2, %3, %1;" : "=r"(result) : "r"(a), "r"(b), "r"(0xbf80bf80u));
  return result;
#else
  return pack_bfloat2(__uint_as_float(a << 16) - __uint_as_float(b << 16),
                      __uint_as_float(a & 0xffff0000u) - __uint_as_float(b & 0xffff0000u));
#endif
}

// `bits & mask | others`. From two constants, the compiler would make two instructions.
DEVICE unsigned and_or(unsigned bits, unsigned mask, unsigned others) {
  unsigned result;
  asm("lop3.b32 %0, %1, %2, %3, 0xea;" : "=r"(result) : "r"(bits), "r"(mask), "r"(others));
  return result;
}

// Digit k of `choice`, from 0 to 7, says which byte of `high:low` becomes byte k.
DEVICE unsigned choose_bytes(unsigned low, unsigned high, unsigned choice) { return __byte_perm(low, high, choice); }

// Within 2 ulp; a subnormal result becomes 0.
DEVICE float fast_exp2(float x) {
  float result;
  asm("ex2.approx.ftz.f32 %0, %1;" : "=f"(result) : "f"(x));
  return result;
}

// Within 2 ulp over the whole range.
DEVICE float fast_divide(float a, float b) {
  float result;
  asm("div.full.f32 %0, %1, %2;" : "=f"(result) : "f"(a), "f"(b));
  return result;
}

// Within 1 ulp; a subnormal operand or result counts as 0.
DEVICE float fast_reciprocal(float x) {
  float result;
  asm("rcp.approx.ftz.f32 %0, %1;" : "=f"(result) : "f"(x));
  return result;
}

DEVICE float fast_log2(float x) {
  float result;
  asm("lg2.approx.ftz.f32 %0, %1;" : "=f"(result) : "f"(x));
  return result;
}

DEVICE float fast_sqrt(float x) {
  float result;
  asm("sqrt.approx.ftz.f32 %0, %1;" : "=f"(result) : "f"(x));
  return result;
}

DEVICE float fast_sin(float x) {
  float result;
  asm("sin.approx.ftz.f32 %0, %1;" : "=f"(result) : "f"(x));
  return result;
}

DEVICE float fast_cos(float x) {
  float result;
  asm("cos.approx.ftz.f32 %0, %1;" : "=f"(result) : "f"(x));
  return result;
}

// The upper half of the full product.
DEVICE unsigned mul_high(unsigned a, unsigned b) { return __umulhi(a, b); }
DEVICE unsigned long long mul_high(unsigned long long a, unsigned long long b) { return __umul64hi(a, b); }

// The low word of `high:low >> (bits % 32)`.
DEVICE unsigned funnel_right(unsigned low, unsigned high, unsigned bits) {
  return __funnelshift_r(low, high, bits);
}

DEVICE int count_bits(unsigned bits) { return __popc(bits); }
DEVICE int leading_zeros(unsigned bits) { return __clz(bits); }

// ---- Warps, blocks and clusters

// The value of lane `lane ^ mask`. All 32 lanes take part.
DEVICE unsigned shuffle_xor(unsigned value, int mask) { return __shfl_xor_sync(0xffffffffu, value, mask); }

// The value of lane `lane % 32`. All 32 lanes take part, here and in the next three.
DEVICE unsigned shuffle_from(unsigned value, int lane) { return __shfl_sync(0xffffffffu, value, lane); }

// A bit for each lane that votes true, or that has the same value as this one.
DEVICE unsigned lanes_voting(bool vote) { return __ballot_sync(0xffffffffu, vote); }
DEVICE unsigned lanes_with_same(unsigned value) { return __match_any_sync(0xffffffffu, value); }

DEVICE void sync_warp() { __syncwarp(); }

// The block's dynamic shared memory.
DEVICE unsigned char* shared_memory() {
  extern __shared__ __align__(16) unsigned char dynamic_shared[];
  return dynamic_shared;
}

#if __CUDA_ARCH__ >= 900
#define CLUSTER_PTX(...) asm volatile(__VA_ARGS__)
#else
#define CLUSTER_PTX(...) __trap()
#endif

// A barrier in two halves, for all threads of the cluster: what a block wrote to its own shared memory before
// arriving is seen after waiting. A full release would also wait for every store to global memory.
DEVICE void cluster_arrive() {
#if __CUDACC_VER_MAJOR__ * 100 + __CUDACC_VER_MINOR__ >= 1208
  CLUSTER_PTX("fence.release.sync_restrict::shared::cta.cluster; barrier.cluster.arrive.relaxed;" : : : "memory");
#else
  CLUSTER_PTX("barrier.cluster.arrive.release;" : : : "memory");
#endif
}
DEVICE void cluster_wait() { CLUSTER_PTX("barrier.cluster.wait.acquire;" : : : "memory"); }

DEVICE unsigned cluster_rank() {
  unsigned rank = 0;
  CLUSTER_PTX("mov.u32 %0, %%cluster_ctarank;" : "=r"(rank));
  return rank;
}

DEVICE unsigned cluster_blocks() {
  unsigned blocks = 1;
  CLUSTER_PTX("mov.u32 %0, %%cluster_nctarank;" : "=r"(blocks));
  return blocks;
}

// The same place in the shared memory of block `rank`, which must have started and not yet ended.
template <class T>
DEVICE T* cluster_peer(T* shared_pointer, unsigned rank) {
  T* peer = nullptr;
  CLUSTER_PTX("mapa.u64 %0, %1, %2;" : "=l"(peer) : "l"(shared_pointer), "r"(rank));
  return peer;
}

#undef CLUSTER_PTX

// ---- Memory

// What one access moves. One or two bytes sit in the low bits of the word.
template <int Bytes>
struct Chunk {
  static_assert(Bytes == 1 || Bytes == 2 || Bytes == 4 || Bytes == 8 || Bytes == 16, "no access has this width");
  unsigned words[(Bytes + 3) / 4];
};

// One aligned load from global memory that this kernel does not write. It may cover bytes outside an array,
// within an aligned 16 bytes that hold one of its elements. This is plain C++ because the compiler hoists a
// non-volatile `asm` out of the condition that guards it, and cannot merge or move a volatile one.
template <int Bytes>
DEVICE Chunk<Bytes> load_chunk(const void* address) {
  __builtin_assume(__isGlobal(address));
  if constexpr (Bytes == 16) {
    const uint4 w = *static_cast<const uint4*>(address);
    return {{w.x, w.y, w.z, w.w}};
  } else if constexpr (Bytes == 8) {
    const uint2 w = *static_cast<const uint2*>(address);
    return {{w.x, w.y}};
  } else if constexpr (Bytes == 4) {
    return {{*static_cast<const unsigned*>(address)}};
  } else if constexpr (Bytes == 2) {
    return {{*static_cast<const unsigned short*>(address)}};
  } else {
    return {{*static_cast<const unsigned char*>(address)}};
  }
}

// The same for 16 bytes that will not be read again soon, and so are the first that the caches give up.
DEVICE Chunk<16> load_chunk_once(const void* address) {
#if __CUDA_ARCH__ >= 800
  uint4 w;
  unsigned long long policy;
  asm("createpolicy.fractional.L2::evict_first.b64 %0, 1.0;" : "=l"(policy));
  asm volatile("ld.global.nc.L1::no_allocate.L2::cache_hint.v4.u32 {%0, %1, %2, %3}, [%4], %5;"
               : "=r"(w.x), "=r"(w.y), "=r"(w.z), "=r"(w.w) : "l"(address), "l"(policy));
  return {{w.x, w.y, w.z, w.w}};
#else
  return load_chunk<16>(address);
#endif
}

// Asks the L2 cache to load whole, aligned 16 bytes of global memory. Before Hopper, it does nothing.
DEVICE void prefetch_chunks([[maybe_unused]] const void* address, [[maybe_unused]] unsigned bytes) {
#if __CUDA_ARCH__ >= 900
  asm volatile("cp.async.bulk.prefetch.L2.global [%0], %1;" : : "l"(address), "r"(bytes));
#endif
}

// One aligned store, to global or shared memory.
template <int Bytes>
DEVICE void store_chunk(void* address, Chunk<Bytes> chunk) {
  const unsigned* w = chunk.words;
  if constexpr (Bytes == 16) {
    *static_cast<uint4*>(address) = uint4{w[0], w[1], w[2], w[3]};
  } else if constexpr (Bytes == 8) {
    *static_cast<uint2*>(address) = uint2{w[0], w[1]};
  } else if constexpr (Bytes == 4) {
    *static_cast<unsigned*>(address) = w[0];
  } else if constexpr (Bytes == 2) {
    *static_cast<unsigned short*>(address) = w[0];
  } else {
    *static_cast<unsigned char*>(address) = w[0];
  }
}

DEVICE unsigned shared_address(const void* pointer) { return unsigned(__cvta_generic_to_shared(pointer)); }

// Starts an aligned copy. Unless `inside`, it reads nothing and writes zeros.
template <int Bytes>
DEVICE void copy_async(void* shared, const void* global, bool inside) {
  static_assert(Bytes == 4 || Bytes == 8 || Bytes == 16, "no copy has this width");
#if __CUDA_ARCH__ >= 800
  const unsigned to = shared_address(shared), size = inside ? Bytes : 0;
  if constexpr (Bytes == 16)
    asm volatile("cp.async.cg.shared.global [%0], [%1], 16, %2;" : : "r"(to), "l"(global), "r"(size) : "memory");
  else
    asm volatile("cp.async.ca.shared.global [%0], [%1], %3, %2;"
                 : : "r"(to), "l"(global), "r"(size), "n"(Bytes) : "memory");
#else
  store_chunk(shared, inside ? load_chunk<Bytes>(global) : Chunk<Bytes>{});
#endif
}

// Makes a group of the copies that this thread has started since the last one.
DEVICE void commit_copies() {
#if __CUDA_ARCH__ >= 800
  asm volatile("cp.async.commit_group;" : : : "memory");
#endif
}

// Waits for all of this thread's groups but the latest `Pending`. Other threads see the data after a barrier.
template <int Pending>
DEVICE void wait_copies() {
#if __CUDA_ARCH__ >= 800
  asm volatile("cp.async.wait_group %0;" : : "n"(Pending) : "memory");
#endif
}

// ---- Atomics, on integers of 32 and 64 bits in global or shared memory. Each returns the old value.

namespace detail {
  template <int Bytes> struct AtomicWord { using Type = unsigned; };
  template <> struct AtomicWord<8> { using Type = unsigned long long; };

  template <class T, class Word = typename AtomicWord<sizeof(T)>::Type>
  DEVICE Word* atomic_word(T* at) {
    static_assert(T(0.5) == 0 && sizeof(T) >= 4, "atomics are for integers of 32 and 64 bits");
    return reinterpret_cast<Word*>(at);
  }
}

template <class T> DEVICE T atomic_exchange(T* at, T value) { return atomicExch(detail::atomic_word(at), value); }
template <class T> DEVICE T atomic_add(T* at, T value) { return atomicAdd(detail::atomic_word(at), value); }
template <class T> DEVICE T atomic_min(T* at, T value) { return atomicMin(at, value); }
template <class T> DEVICE T atomic_max(T* at, T value) { return atomicMax(at, value); }

template <class T>
DEVICE T atomic_replace(T* at, T expected, T value) {
  return atomicCAS(detail::atomic_word(at), expected, value);
}

// Every block sees this thread's earlier writes before its later ones.
DEVICE void memory_fence() { __threadfence(); }

// ---- Tensor cores. All 32 lanes take part. Below, g = lane / 4 and t = lane % 4.

// Loads matrices of 8 rows of 16 bytes from shared memory. Lane 8*m + r gives the address of row r of matrix m.
// `words[m]` gets word t of row g; or, transposed, the 16-bit elements g of rows 2t and 2t + 1.
template <bool Transposed, int Count>
DEVICE void load_matrices(unsigned (&words)[Count], const void* row) {
  static_assert(Count == 2 || Count == 4, "two or four matrices are loaded at once");
  const unsigned at = shared_address(row);
#define LOAD_MATRICES(order)                                                                     \
  if constexpr (Count == 4)                                                                      \
    asm volatile("ldmatrix.sync.aligned.m8n8.x4" order ".shared.b16 {%0, %1, %2, %3}, [%4];"     \
                 : "=r"(words[0]), "=r"(words[1]), "=r"(words[2]), "=r"(words[3]) : "r"(at) : "memory"); \
  else                                                                                           \
    asm volatile("ldmatrix.sync.aligned.m8n8.x2" order ".shared.b16 {%0, %1}, [%2];"             \
                 : "=r"(words[0]), "=r"(words[1]) : "r"(at) : "memory");
  if constexpr (Transposed) {
    LOAD_MATRICES(".trans")
  } else {
    LOAD_MATRICES("")
  }
#undef LOAD_MATRICES
}

// c += a * b, for c of 16 by 8 floats. A row of a and a column of b are 8 words: 16 halves, or 8 floats.
//   c[0], c[1]: row g, columns 2t and 2t + 1       c[2], c[3]: the same of row g + 8
//   a[0], a[2]: row g, words t and t + 4           a[1], a[3]: the same of row g + 8
//   b0, b1: column g, words t and t + 4
// TF32 ignores the low 13 bits of each float. Sums are truncated, not rounded, so a long one drifts towards zero.
#if __CUDA_ARCH__ >= 800
#define MMA(name, shape, type)                                                                           \
  DEVICE void name(float (&c)[4], const unsigned (&a)[4], unsigned b0, unsigned b1) {                    \
    asm("mma.sync.aligned." shape ".row.col.f32." type "." type ".f32 "                                  \
        "{%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};"                                \
        : "+f"(c[0]), "+f"(c[1]), "+f"(c[2]), "+f"(c[3])                                                 \
        : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "r"(b0), "r"(b1));                                 \
  }
MMA(mma_half, "m16n8k16", "f16")
MMA(mma_bfloat, "m16n8k16", "bf16")
MMA(mma_tf32, "m16n8k8", "tf32")
#undef MMA
#else
DEVICE void mma_half(float (&c)[4], const unsigned (&a)[4], unsigned b0, unsigned b1) {
#pragma unroll
  for (int half = 0; half < 2; ++half)
    asm("mma.sync.aligned.m16n8k8.row.col.f32.f16.f16.f32 {%0, %1, %2, %3}, {%4, %5}, {%6}, {%0, %1, %2, %3};"
        : "+f"(c[0]), "+f"(c[1]), "+f"(c[2]), "+f"(c[3])
        : "r"(a[2 * half]), "r"(a[2 * half + 1]), "r"(half ? b1 : b0));
}

namespace detail {
  // For the types that these tensor cores lack. `product` multiplies two words.
  template <class Product>
  DEVICE void mma_by_shuffles(float (&c)[4], const unsigned (&a)[4], unsigned b0, unsigned b1, Product product) {
    const int lane = (threadIdx.x + blockDim.x * (threadIdx.y + blockDim.y * threadIdx.z)) % 32;
  #pragma unroll 1
    for (int word = 0; word < 8; ++word) {
      const int row = lane / 4 * 4 + word % 4, column = lane % 4 * 8 + word % 4;
      const unsigned upper = shuffle_from(word < 4 ? a[0] : a[2], row);
      const unsigned lower = shuffle_from(word < 4 ? a[1] : a[3], row);
      const unsigned even = shuffle_from(word < 4 ? b0 : b1, column);
      const unsigned odd = shuffle_from(word < 4 ? b0 : b1, column + 4);
      c[0] += product(upper, even), c[1] += product(upper, odd);
      c[2] += product(lower, even), c[3] += product(lower, odd);
    }
  }
}

DEVICE void mma_bfloat(float (&c)[4], const unsigned (&a)[4], unsigned b0, unsigned b1) {
  detail::mma_by_shuffles(c, a, b0, b1, [](unsigned x, unsigned y) {
    return bit_cast<float>(x << 16) * bit_cast<float>(y << 16) +
           bit_cast<float>(x & 0xffff0000u) * bit_cast<float>(y & 0xffff0000u);
  });
}

DEVICE void mma_tf32(float (&c)[4], const unsigned (&a)[4], unsigned b0, unsigned b1) {
  detail::mma_by_shuffles(c, a, b0, b1, [](unsigned x, unsigned y) {
    return bit_cast<float>(x & 0xffffe000u) * bit_cast<float>(y & 0xffffe000u);
  });
}
#endif

// Calls `product` with the names of the types of a and b, which are bytes with or without a sign.
#define BY_SIGNS(product)                                     \
  if constexpr (A(-1) < 0 && B(-1) < 0) { product("s8.s8") }  \
  else if constexpr (A(-1) < 0) { product("s8.u8") }          \
  else if constexpr (B(-1) < 0) { product("u8.s8") }          \
  else { product("u8.u8") }

// As `mma_half`, for 32 bytes of each row and column. The sums are exact, and wrap around.
template <class A, class B>
DEVICE void mma_bytes(int (&c)[4], const unsigned (&a)[4], unsigned b0, unsigned b1) {
#if __CUDA_ARCH__ >= 800
#define MMA(types)                                                                        \
  asm("mma.sync.aligned.m16n8k32.row.col.s32." types ".s32 "                              \
      "{%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};"                   \
      : "+r"(c[0]), "+r"(c[1]), "+r"(c[2]), "+r"(c[3])                                    \
      : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "r"(b0), "r"(b1));
#else
#define MMA(types)                                                                        \
  _Pragma("unroll") for (int k = 0; k < 4; ++k)                                           \
    asm("mma.sync.aligned.m8n8k16.row.col.s32." types ".s32 {%0, %1}, {%2}, {%3}, {%0, %1};" \
        : "+r"(c[k % 2 * 2]), "+r"(c[k % 2 * 2 + 1]) : "r"(a[k]), "r"(k < 2 ? b0 : b1));
#endif
  BY_SIGNS(MMA)
#undef MMA
}

// c[0], c[1] += a * b for 8 by 8 doubles, as above. a and b are element t of row g, and of column g.
#if __CUDA_ARCH__ >= 800
constexpr bool HAS_DOUBLE_MMA = true;
DEVICE void mma_double(double* c, double a, double b) {
  asm("mma.sync.aligned.m8n8k4.row.col.f64.f64.f64.f64 {%0, %1}, {%2}, {%3}, {%0, %1};"
      : "+d"(c[0]), "+d"(c[1]) : "d"(a), "d"(b));
}
#else
constexpr bool HAS_DOUBLE_MMA = false;
DEVICE void mma_double(double*, double, double) { __trap(); }
#endif

// ---- Hopper's tensor cores, which four neighbouring warps drive together. They need the target sm_90a.

#ifdef __CUDA_ARCH_FEAT_SM90_ALL
constexpr bool HAS_GROUP_MMA = true;
#define GROUP_PTX(...) asm volatile(__VA_ARGS__)
#else
constexpr bool HAS_GROUP_MMA = false;
#define GROUP_PTX(...) __trap()
#endif

// An operand in shared memory, `bytes` into a tile that starts at a multiple of 1024 bytes. Its rows have 128 bytes,
// and chunk k of 16 bytes of row r lies at k ^ r % 8.
struct GroupOperand {
  const void* tile;
  unsigned bytes;

  DEVICE GroupOperand(const void* tile, unsigned bytes = 0) : tile(tile), bytes(bytes) {}
  DEVICE unsigned long long descriptor() const {
    return 0x40000040ull << 32 | (0x10000 | shared_address(tile) >> 4 & 0x3fff) + bytes / 16;
  }
};

#define SUMS_64 "%0, %1, %2, %3, %4, %5, %6, %7, %8, %9, %10, %11, %12, %13, %14, %15, %16, %17, %18, %19, %20, %21, " \
                "%22, %23, %24, %25, %26, %27, %28, %29, %30, %31"
#define SUMS_128 SUMS_64 ", %32, %33, %34, %35, %36, %37, %38, %39, %40, %41, %42, %43, %44, %45, %46, %47, %48, " \
                 "%49, %50, %51, %52, %53, %54, %55, %56, %57, %58, %59, %60, %61, %62, %63"
#define FOUR(n) "+f"(c[n][0]), "+f"(c[n][1]), "+f"(c[n][2]), "+f"(c[n][3])
#define EIGHT(n) FOUR(n), FOUR(n + 1), FOUR(n + 2), FOUR(n + 3), FOUR(n + 4), FOUR(n + 5), FOUR(n + 6), FOUR(n + 7)
#define GROUP_MMA(columns, adds, rest, ...)                                                                   \
  if constexpr (IsBFloat)                                                                                     \
    GROUP_PTX("{ .reg .pred p; setp.ne.b32 p, " adds ", 0; wgmma.mma_async.sync.aligned.m64n" #columns        \
              "k16.f32.bf16.bf16 {" SUMS_##columns "}, " rest "; }" : __VA_ARGS__);                           \
  else                                                                                                        \
    GROUP_PTX("{ .reg .pred p; setp.ne.b32 p, " adds ", 0; wgmma.mma_async.sync.aligned.m64n" #columns        \
              "k16.f32.f16.f16 {" SUMS_##columns "}, " rest "; }" : __VA_ARGS__);

// Starts c = a * b, or c += a * b, for 16 halves of each of a's 64 rows and of b's 8 * Count columns, which are
// rows of its tile. Each warp has 16 rows of c, as for `mma_half`.
template <bool IsBFloat, int Count>
DEVICE void group_mma(float (&c)[Count][4], GroupOperand a, GroupOperand b, bool adds) {
  static_assert(Count == 8 || Count == 16, "there are 64 or 128 columns");
  if constexpr (Count == 8) {
    GROUP_MMA(64, "%34", "%32, %33, p, 1, 1, 0, 0", EIGHT(0) : "l"(a.descriptor()), "l"(b.descriptor()), "r"(int(adds)))
  } else {
    GROUP_MMA(128, "%66", "%64, %65, p, 1, 1, 0, 0",
              EIGHT(0), EIGHT(8) : "l"(a.descriptor()), "l"(b.descriptor()), "r"(int(adds)))
  }
}

// The same for 64 columns, with a in registers as for `mma_half`. If `Transposed`, 16 rows of the tile are b's rows.
// Make a anew for each run: ptxas 13.0 overwrites one that a loop means to keep.
template <bool IsBFloat, bool Transposed>
DEVICE void group_mma(float (*c)[4], const unsigned (&a)[4], GroupOperand b, bool adds) {
  GROUP_MMA(64, "%37", "{%32, %33, %34, %35}, %36, p, 1, 1, %38",
            EIGHT(0) : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "l"(b.descriptor()), "r"(int(adds)),
            "n"(int(Transposed)))
}

// The same for 8 floats of each row and column, as for `mma_tf32`.
DEVICE void group_mma_tf32(float (&c)[8][4], const unsigned (&a)[4], GroupOperand b, bool adds) {
  GROUP_PTX("{ .reg .pred p; setp.ne.b32 p, %37, 0; wgmma.mma_async.sync.aligned.m64n64k8.f32.tf32.tf32 {" SUMS_64
            "}, {%32, %33, %34, %35}, %36, p, 1, 1; }"
            : EIGHT(0) : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "l"(b.descriptor()), "r"(int(adds)));
}

#undef FOUR
#define FOUR(n) "+r"(c[n][0]), "+r"(c[n][1]), "+r"(c[n][2]), "+r"(c[n][3])
#define GROUP_MMA_BYTES(types)                                                                                   \
  if constexpr (Count == 8)                                                                                      \
    GROUP_PTX("{ .reg .pred p; setp.eq.b32 p, 0, 0; wgmma.mma_async.sync.aligned.m64n64k32.s32." types " {"      \
              SUMS_64 "}, %32, %33, p; }" : EIGHT(0) : "l"(a.descriptor()), "l"(b.descriptor()));                \
  else                                                                                                           \
    GROUP_PTX("{ .reg .pred p; setp.eq.b32 p, 0, 0; wgmma.mma_async.sync.aligned.m64n128k32.s32." types " {"     \
              SUMS_128 "}, %64, %65, p; }" : EIGHT(0), EIGHT(8) : "l"(a.descriptor()), "l"(b.descriptor()));

// Starts c += a * b, with both in shared memory, for 32 bytes of each row and column.
template <class A, class B, int Count>
DEVICE void group_mma_bytes(int (&c)[Count][4], GroupOperand a, GroupOperand b) {
  static_assert(Count == 8 || Count == 16, "there are 64 or 128 columns");
  BY_SIGNS(GROUP_MMA_BYTES)
}

#undef GROUP_MMA_BYTES
#undef BY_SIGNS
#undef GROUP_MMA
#undef EIGHT
#undef FOUR
#undef SUMS_128
#undef SUMS_64

// Keeps the compiler from moving a use of a register across this point.
DEVICE void pin(float& x) { asm volatile("" : "+f"(x) : : "memory"); }
DEVICE void pin(int& x) { asm volatile("" : "+r"(x) : : "memory"); }
DEVICE void pin(unsigned& x) { asm volatile("" : "+r"(x) : : "memory"); }

// A run of `group_mma` lies between the first two, and its results are there after the third.
// Pin its registers before the first and after the third.
DEVICE void begin_group_mma() { GROUP_PTX("wgmma.fence.sync.aligned;" : : : "memory"); }
DEVICE void commit_group_mma() { GROUP_PTX("wgmma.commit_group.sync.aligned;" : : : "memory"); }
DEVICE void wait_group_mma() { GROUP_PTX("wgmma.wait_group.sync.aligned 0;" : : : "memory"); }

// Lets `group_mma` see what this thread has written to shared memory, after the next barrier.
DEVICE void publish_to_group_mma() { GROUP_PTX("fence.proxy.async.shared::cta;" : : : "memory"); }

#undef GROUP_PTX

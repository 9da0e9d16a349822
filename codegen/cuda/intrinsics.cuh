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

// The upper half of the full product.
DEVICE unsigned mul_high(unsigned a, unsigned b) { return __umulhi(a, b); }
DEVICE unsigned long long mul_high(unsigned long long a, unsigned long long b) { return __umul64hi(a, b); }

// The low word of `high:low >> (bits % 32)`.
DEVICE unsigned funnel_right(unsigned low, unsigned high, unsigned bits) {
  return __funnelshift_r(low, high, bits);
}

// ---- Warps, blocks and clusters

// The value of lane `lane ^ mask`. All 32 lanes take part.
DEVICE unsigned shuffle_xor(unsigned value, int mask) { return __shfl_xor_sync(0xffffffffu, value, mask); }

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

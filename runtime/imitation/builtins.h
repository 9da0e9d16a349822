// CUDA's own names, for users' kernels. Ours need only intrinsics.h.

// Blocks run one after another, so a static variable serves each in turn.
#define __shared__ static
#define __constant__
#define __host__
#define __noinline__
#define __align__(bytes) __attribute__((aligned(bytes)))

using size_t = decltype(sizeof 0);
constexpr int warpSize = 32;

#define VECTORS(name, T) \
  struct alignas(2 * sizeof(T)) name##2 { T x, y; }; \
  struct alignas(sizeof(T) < 8 ? 4 * sizeof(T) : 16) name##4 { T x, y, z, w; }; \
  inline name##2 make_##name##2(T x, T y) { return {x, y}; } \
  inline name##4 make_##name##4(T x, T y, T z, T w) { return {x, y, z, w}; }
VECTORS(float, float) VECTORS(double, double) VECTORS(int, int) VECTORS(uint, unsigned)
#undef VECTORS

// ---- Arithmetic

template <class A, class B> auto min(A a, B b) -> decltype(a + b) { return b < a || a != a ? b : a; }
template <class A, class B> auto max(A a, B b) -> decltype(a + b) { return b > a || a != a ? b : a; }
template <class T> T abs(T x) { return x < 0 ? -x : x + T(0); }
#define __expf expf
#define __logf logf
#define __log2f log2f
#define __sinf sinf
#define __cosf cosf
#define __powf powf
#define __fdividef fast_divide
#define __fmul_rn mul_rn
#define __fmaf_rn fmaf
#define __popc count_bits
#define __clz leading_zeros
#define __float_as_int bit_cast<int, float>
#define __float_as_uint bit_cast<unsigned, float>
#define __int_as_float bit_cast<float, int>
#define __uint_as_float bit_cast<float, unsigned>
inline float __saturatef(float x) { return min(max(x, 0.f), 1.f); }
template <class T> T __ldg(const T* address) { return *address; }

// ---- Warps. All 32 lanes must take part.

template <class T>
T __shfl_sync(unsigned, T value, int lane, int width = 32) {
  struct Words { unsigned at[(sizeof(T) + 3) / 4]; } words = {};
  __builtin_memcpy(&words, &value, sizeof value);
  const int own = (threadIdx.x + blockDim.x * (threadIdx.y + blockDim.y * threadIdx.z)) % 32;
  for (unsigned& word : words.at) word = shuffle_from(word, (own & -width) | (lane & (width - 1)));
  __builtin_memcpy(static_cast<void*>(&value), &words, sizeof value);
  return value;
}

namespace imitation {
// A lane outside the group of `width` lanes stands for the caller's own.
template <class T, class Move>
T shuffled(T value, int width, Move move) {
  const int own = (threadIdx.x + blockDim.x * (threadIdx.y + blockDim.y * threadIdx.z)) % width, other = move(own);
  return __shfl_sync(~0u, value, other < 0 || other >= width ? own : other, width);
}
}  // namespace imitation

template <class T> T __shfl_xor_sync(unsigned, T value, int mask, int width = 32) {
  return imitation::shuffled(value, width, [=](int lane) { return lane ^ mask; });
}
template <class T> T __shfl_down_sync(unsigned, T value, int by, int width = 32) {
  return imitation::shuffled(value, width, [=](int lane) { return lane + by; });
}
template <class T> T __shfl_up_sync(unsigned, T value, int by, int width = 32) {
  return imitation::shuffled(value, width, [=](int lane) { return lane - by; });
}
inline unsigned __ballot_sync(unsigned, bool vote) { return lanes_voting(vote); }
inline bool __any_sync(unsigned, bool vote) { return lanes_voting(vote); }
inline bool __all_sync(unsigned, bool vote) { return !lanes_voting(!vote); }
inline void __syncwarp(unsigned = ~0u) { sync_warp(); }

// ---- Atomics. Threads take turns only at barriers, so plain code will do.

#define ATOMIC(name, result) \
  template <class T, class U> T name(T* at, U given) { \
    const T old = *at, value = given; \
    *at = result; \
    return old; \
  }
ATOMIC(atomicAdd, old + value) ATOMIC(atomicSub, old - value) ATOMIC(atomicExch, value)
ATOMIC(atomicMin, min(old, value)) ATOMIC(atomicMax, max(old, value))
ATOMIC(atomicAnd, old & value) ATOMIC(atomicOr, old | value) ATOMIC(atomicXor, old ^ value)
#undef ATOMIC
template <class T, class U, class V> T atomicCAS(T* at, U old, V value) { return atomic_replace(at, T(old), T(value)); }
inline void __threadfence() {}
inline void __threadfence_block() {}

// Stands in for codegen/cuda/intrinsics.cuh, after machine.h. It has no includes, which keeps builds short.

#define __global__
#define __device__
#define __forceinline__ inline
#define __launch_bounds__(...)
#define DEVICE __device__ __forceinline__

// ---- C's math library, with CUDA's additions

#define UNARY(name) extern "C" float name##f(float) noexcept; extern "C" double name(double) noexcept;
#define BINARY(name) extern "C" float name##f(float, float) noexcept; extern "C" double name(double, double) noexcept;
UNARY(exp) UNARY(exp2) UNARY(expm1) UNARY(log) UNARY(log1p) UNARY(log2) UNARY(log10) UNARY(sqrt) UNARY(cbrt)
UNARY(erf) UNARY(erfc) UNARY(sin) UNARY(cos) UNARY(tan) UNARY(asin) UNARY(acos) UNARY(atan) UNARY(sinh)
UNARY(cosh) UNARY(tanh) UNARY(asinh) UNARY(acosh) UNARY(atanh) UNARY(floor) UNARY(ceil) UNARY(trunc)
UNARY(round) UNARY(rint) UNARY(nearbyint) UNARY(fabs)
BINARY(pow) BINARY(atan2) BINARY(fmod) BINARY(fmax) BINARY(fmin) BINARY(copysign) BINARY(hypot) BINARY(nextafter)
#undef UNARY
#undef BINARY
extern "C" float fmaf(float, float, float) noexcept;
extern "C" double fma(double, double, double) noexcept;
inline double rsqrt(double x) { return 1 / sqrt(x); }
inline float rsqrtf(float x) { return rsqrt(x); }
template <class T> bool isnan(T x) { return __builtin_isnan(x); }
template <class T> bool isinf(T x) { return __builtin_isinf(x); }
template <class T> bool isfinite(T x) { return __builtin_isfinite(x); }
template <class T> bool signbit(T x) { return __builtin_signbit(x); }

// ---- Bits and conversions

template <class To, class From>
To bit_cast(From from) {
  return __builtin_bit_cast(To, from);
}

inline float half_to_float(unsigned short bits) {
  const unsigned exponent = bits >> 10 & 31, fraction = bits & 1023;
  const float magnitude =
      exponent ? bit_cast<float>((exponent == 31 ? 255 : exponent + 112) << 23 | fraction << 13) : fraction * 0x1p-24f;
  return bits >> 15 ? -magnitude : magnitude;
}

namespace imitation {
inline unsigned shift_to_nearest_even(unsigned bits, int by) {
  return (bits + (1u << (by - 1)) - 1 + (bits >> by & 1)) >> by;
}

inline unsigned to_half(float x) {
  if (x != x) return 0x7fff;
  const unsigned sign = bit_cast<unsigned>(x) >> 16 & 0x8000;
  x = fabsf(x);
  if (x >= 65520.f) return sign | 0x7c00;
  if (x < 0x1p-14f) return sign | unsigned(rintf(x * 0x1p24f));
  return sign | shift_to_nearest_even(bit_cast<unsigned>(x) - (112u << 23), 13);
}

inline unsigned to_bfloat(float x) { return x != x ? 0x7fff : shift_to_nearest_even(bit_cast<unsigned>(x), 16); }
inline float flushed(float x) { return fabsf(x) < 0x1p-126f ? copysignf(0, x) : x; }
}  // namespace imitation

inline unsigned pack_half2(float low, float high) { return imitation::to_half(low) | imitation::to_half(high) << 16; }
inline unsigned pack_bfloat2(float low, float high) {
  return imitation::to_bfloat(low) | imitation::to_bfloat(high) << 16;
}

// ---- Arithmetic

inline float mul_rn(float a, float b) { return a * b; }
inline double mul_rn(double a, double b) { return a * b; }
inline float max_nan(float a, float b) { return a != a || b != b ? a + b : a > b || (a == b && signbit(b)) ? a : b; }
inline float min_nan(float a, float b) { return -max_nan(-a, -b); }
inline float fast_exp2(float x) { return imitation::flushed(exp2f(x)); }
inline float fast_log2(float x) { return log2f(imitation::flushed(x)); }
inline float fast_sqrt(float x) { return sqrtf(imitation::flushed(x)); }
inline float fast_sin(float x) { return sinf(x); }
inline float fast_cos(float x) { return cosf(x); }
inline float fast_divide(float a, float b) { return a / b; }
inline float fast_reciprocal(float x) { return imitation::flushed(1 / imitation::flushed(x)); }

inline unsigned mul_high(unsigned a, unsigned b) { return static_cast<unsigned long long>(a) * b >> 32; }
inline unsigned long long mul_high(unsigned long long a, unsigned long long b) {
  return static_cast<unsigned __int128>(a) * b >> 64;
}
inline unsigned funnel_right(unsigned low, unsigned high, unsigned bits) {
  return (static_cast<unsigned long long>(high) << 32 | low) >> bits % 32;
}

inline unsigned subtract_half2(unsigned a, unsigned b) {
  return pack_half2(half_to_float(a) - half_to_float(b), half_to_float(a >> 16) - half_to_float(b >> 16));
}

inline unsigned subtract_bfloat2(unsigned a, unsigned b) {
  const auto upper = [](unsigned bits) { return bit_cast<float>(bits & 0xffff0000u); };
  return pack_bfloat2(upper(a << 16) - upper(b << 16), upper(a) - upper(b));
}

inline unsigned and_or(unsigned bits, unsigned mask, unsigned others) { return (bits & mask) | others; }

inline unsigned choose_bytes(unsigned low, unsigned high, unsigned choice) {
  unsigned result = 0;
  for (int k = 0; k < 4; ++k) result |= ((choice >> 4 * k & 4 ? high : low) >> (choice >> 4 * k & 3) * 8 & 255) << 8 * k;
  return result;
}

inline int count_bits(unsigned bits) { return __builtin_popcount(bits); }
inline int leading_zeros(unsigned bits) { return bits ? __builtin_clz(bits) : 32; }

// ---- Memory

template <class T>
T* cluster_peer(T* shared_pointer, unsigned rank) {
  return static_cast<T*>(machine_peer(shared_pointer, rank));
}

template <int Bytes>
struct Chunk {
  static_assert(Bytes == 1 || Bytes == 2 || Bytes == 4 || Bytes == 8 || Bytes == 16, "no access has this width");
  unsigned words[(Bytes + 3) / 4];
};

template <int Bytes>
Chunk<Bytes> load_chunk(const void* address) {
  Chunk<Bytes> chunk = {};
  machine_load(&chunk, address, Bytes);
  return chunk;
}

inline Chunk<16> load_chunk_once(const void* address) { return load_chunk<16>(address); }

// There is no cache, but both ends must be fit to load.
inline void prefetch_chunks(const void* address, unsigned bytes) {
  load_chunk<16>(address);
  load_chunk<16>(static_cast<const char*>(address) + bytes - 16);
}

template <int Bytes>
void store_chunk(void* address, Chunk<Bytes> chunk) {
  machine_store(address, &chunk, Bytes);
}

inline unsigned shared_address(const void* pointer) { return reinterpret_cast<unsigned long>(pointer); }

template <int Bytes>
void copy_async(void* shared, const void* global, bool inside) {
  static_assert(Bytes == 4 || Bytes == 8 || Bytes == 16, "no copy has this width");
  machine_copy_async(shared, global, Bytes, inside);
}

template <int Pending> void wait_copies() { machine_wait_copies(Pending); }

// ---- Atomics. Threads take turns only at barriers, so plain code will do.

template <class T>
T atomic_exchange(T* address, T value) {
  static_assert(T(0.5) == 0 && sizeof(T) >= 4, "atomics are for integers of 32 and 64 bits");
  const T old = *address;
  *address = value;
  return old;
}

template <class T> T atomic_add(T* at, T value) { return atomic_exchange(at, T(0ull + *at + value)); }
template <class T> T atomic_min(T* at, T value) { return atomic_exchange(at, *at < value ? *at : value); }
template <class T> T atomic_max(T* at, T value) { return atomic_exchange(at, *at > value ? *at : value); }
template <class T> T atomic_replace(T* at, T old, T value) { return atomic_exchange(at, *at == old ? value : *at); }
inline void memory_fence() {}

// ---- Tensor cores

template <bool Transposed, int Count>
void load_matrices(unsigned (&words)[Count], const void* row) {
  static_assert(Count == 2 || Count == 4, "two or four matrices are loaded at once");
  machine_load_matrices(words, Count, row, Transposed);
}

namespace imitation {
inline float from_half(unsigned word, int element) { return half_to_float(word >> 16 * element); }
inline float from_bfloat(unsigned word, int element) { return bit_cast<float>(word >> 16 * element << 16); }
inline float from_tf32(unsigned word, int) { return bit_cast<float>(word & 0xffffe000u); }

__attribute__((no_sanitize("address", "undefined"))) inline void mma(
    float* c, const unsigned* a, unsigned b0, unsigned b1, int per_word, float (*element)(unsigned, int)) {
  float left[8], right[4];
  for (int i = 0; i < 4 * per_word; ++i) left[i] = element(a[i / per_word], i % per_word);
  for (int i = 0; i < 2 * per_word; ++i) right[i] = element(i < per_word ? b0 : b1, i % per_word);
  machine_mma(c, left, right, per_word);
}
}  // namespace imitation

inline void mma_half(float (&c)[4], const unsigned (&a)[4], unsigned b0, unsigned b1) {
  imitation::mma(c, a, b0, b1, 2, imitation::from_half);
}
inline void mma_bfloat(float (&c)[4], const unsigned (&a)[4], unsigned b0, unsigned b1) {
  imitation::mma(c, a, b0, b1, 2, imitation::from_bfloat);
}
inline void mma_tf32(float (&c)[4], const unsigned (&a)[4], unsigned b0, unsigned b1) {
  imitation::mma(c, a, b0, b1, 1, imitation::from_tf32);
}

// Half of the bytes at a time. Floats hold their sums exactly.
template <class A, class B>
__attribute__((no_sanitize("address", "undefined"))) void mma_bytes(int (&c)[4], const unsigned (&a)[4], unsigned b0,
                                                                    unsigned b1) {
  float sums[4] = {}, left[8], right[4];
  for (int shift = 0; shift < 32; shift += 16) {
    for (int i = 0; i < 8; ++i) left[i] = A(a[i / 2] >> (shift + i % 2 * 8));
    for (int i = 0; i < 4; ++i) right[i] = B((i < 2 ? b0 : b1) >> (shift + i % 2 * 8));
    machine_mma(sums, left, right, 2);
  }
  for (int i = 0; i < 4; ++i) c[i] = unsigned(c[i]) + int(sums[i]);
}

constexpr bool HAS_DOUBLE_MMA = true, HAS_GROUP_MMA = true;

// A group's products are done at once here, so a missing wait shows only on a GPU.
struct GroupOperand {
  const char* start;

  GroupOperand(const void* tile, unsigned bytes = 0) : start(static_cast<const char*>(tile) + bytes) {
    if (shared_address(start) & 1023 & ~96) machine_fail("a misaligned GroupOperand");
  }
  const void* at(unsigned row, unsigned chunk) const {
    const unsigned long plain = reinterpret_cast<unsigned long>(start + 128 * row + 16 * chunk);
    return reinterpret_cast<const void*>(plain ^ (plain >> 3 & 0x70));
  }
};

template <bool IsBFloat, bool Transposed>
void group_mma(float (*c)[4], const unsigned (&a)[4], GroupOperand b, bool adds) {
  const unsigned lane = threadIdx.x % 32;
  for (int n = 0; n < 8; ++n) {
    unsigned right[2];
    load_matrices<Transposed>(right, Transposed ? b.at(lane % 16, n) : b.at(8 * n + lane % 8, lane / 8 % 2));
    if (!adds) c[n][0] = c[n][1] = c[n][2] = c[n][3] = 0;
    (IsBFloat ? mma_bfloat : mma_half)(c[n], a, right[0], right[1]);
  }
}

template <bool IsBFloat, int Count>
void group_mma(float (&c)[Count][4], GroupOperand a, GroupOperand b, bool adds) {
  unsigned left[4];
  load_matrices<false>(left, a.at(threadIdx.x / 32 % 4 * 16 + threadIdx.x % 16, threadIdx.x % 32 / 16));
  for (int n = 0; n < Count; n += 8) group_mma<IsBFloat, false>(c + n, left, {b.start, 1024u * n}, adds);
}

inline void group_mma_tf32(float (&c)[8][4], const unsigned (&a)[4], GroupOperand b, bool adds) {
  for (int n = 0; n < 8; ++n) {
    unsigned right[2];
    load_matrices<false>(right, b.at(8 * n + threadIdx.x % 8, threadIdx.x / 8 % 2));
    if (!adds) c[n][0] = c[n][1] = c[n][2] = c[n][3] = 0;
    mma_tf32(c[n], a, right[0], right[1]);
  }
}

template <class A, class B, int Count>
void group_mma_bytes(int (&c)[Count][4], GroupOperand a, GroupOperand b) {
  unsigned left[4], right[2];
  load_matrices<false>(left, a.at(threadIdx.x / 32 % 4 * 16 + threadIdx.x % 16, threadIdx.x % 32 / 16));
  for (int n = 0; n < Count; ++n) {
    load_matrices<false>(right, b.at(8 * n + threadIdx.x % 8, threadIdx.x / 8 % 2));
    mma_bytes<A, B>(c[n], left, right[0], right[1]);
  }
}

template <class T> void pin(T&) {}
inline void begin_group_mma() {}
inline void commit_group_mma() {}
inline void wait_group_mma() {}
inline void publish_to_group_mma() {}

// ---- Parameters

namespace imitation {
template <unsigned long... I>
struct Indices {};

// Where CUDA puts parameter `index`: each at the next multiple of its alignment. After the last, their size.
template <class... T>
constexpr unsigned long offset_of(unsigned long index) {
  const unsigned long sizes[] = {sizeof(T)..., 0}, alignments[] = {alignof(T)..., 1};
  unsigned long offset = 0;
  for (unsigned long i = 0; i < index; ++i) {
    offset += sizes[i];
    offset += -offset % alignments[i + 1];
  }
  return offset;
}

template <class... T, unsigned long... I>
__attribute__((no_sanitize("address", "undefined"))) void call(void (*kernel)(T...), Parameters given, Indices<I...>) {
  constexpr unsigned long size = offset_of<T...>(sizeof...(T)), offsets[] = {offset_of<T...>(I)..., 0};
  if (given.size != size) machine_fail("the kernel takes %lu bytes of parameters, but got %lu", size, given.size);
  kernel(*reinterpret_cast<const T*>(given.bytes + offsets[I])...);
}

template <class... T>
void call(void (*kernel)(T...), Parameters given) {
  call(kernel, given, Indices<__integer_pack(sizeof...(T))...>());
}
}  // namespace imitation

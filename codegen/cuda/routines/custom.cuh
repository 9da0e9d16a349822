// What users' kernels find in place of CUDA's headers, which NVRTC lacks.

#ifndef INFINITY
#define INFINITY infinity<float>()
#endif
#ifndef NAN
#define NAN bit_cast<float>(0x7fc00000u)
#endif
#ifndef FLT_MAX
#define FLT_MAX 3.402823466e+38f
#define FLT_MIN 1.175494351e-38f
#define FLT_EPSILON 1.192092896e-7f
#endif
#ifndef M_PI
#define M_PI 3.14159265358979323846
#endif

namespace custom {

// A 64-bit argument travels as two scalars, whatever their width.
DEVICE int64 joined(uint32 low, uint32 high) { return int64(uint64(high) << 32 | low); }

// It converts to and from float, in which all its arithmetic is done.
template <class Stored>
struct Short {
  Stored stored;

  Short() = default;
  DEVICE Short(float x) : stored(narrow<Stored>(x)) {}
  DEVICE operator float() const { return widen(stored); }
  DEVICE Short& operator+=(float x) { return *this = *this + x; }
  DEVICE Short& operator-=(float x) { return *this = *this - x; }
  DEVICE Short& operator*=(float x) { return *this = *this * x; }
  DEVICE Short& operator/=(float x) { return *this = *this / x; }

  // CUDA has a built-in `__hadd` too, which would take these for integers and average them.
  friend DEVICE Short __hadd(Short a, Short b) { return a + b; }
  friend DEVICE Short __hsub(Short a, Short b) { return a - b; }
  friend DEVICE Short __hmul(Short a, Short b) { return a * b; }
  friend DEVICE Short __hdiv(Short a, Short b) { return a / b; }
  friend DEVICE Short __hfma(Short a, Short b, Short c) { return a * b + c; }
  friend DEVICE Short __hneg(Short a) { return -a; }
  friend DEVICE Short __ldg(const Short* address) { return *address; }
};

using float16 = Short<Half>;
using bfloat16 = Short<BFloat>;
using half = float16;
using __half = float16;
using nv_bfloat16 = bfloat16;
using __nv_bfloat16 = bfloat16;
DEVICE float __half2float(half x) { return x; }
DEVICE half __float2half(float x) { return x; }
DEVICE half __float2half_rn(float x) { return x; }
DEVICE float __bfloat162float(bfloat16 x) { return x; }
DEVICE bfloat16 __float2bfloat16(float x) { return x; }
DEVICE bfloat16 __float2bfloat16_rn(float x) { return x; }

using uint = uint32;
using int8_t = int8;
using int16_t = int16;
using int32_t = int32;
using int64_t = int64;
using uint8_t = uint8;
using uint16_t = uint16;
using uint32_t = uint32;
using uint64_t = uint64;

}  // namespace custom

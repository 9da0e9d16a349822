// Element types, and the scalar ops whose meaning in C++ is not NumPy's.

#define EACH(i, count) _Pragma("unroll") for (int i = 0; i < (count); ++i)
#define EACH_ROLLED(i, count) _Pragma("unroll 1") for (int i = 0; i < (count); ++i)

using int8 = signed char;
using int16 = short;
using int32 = int;
using int64 = long long;
using uint8 = unsigned char;
using uint16 = unsigned short;
using uint32 = unsigned;
using uint64 = unsigned long long;

template <class A, class B> constexpr bool same = false;
template <class A> constexpr bool same<A, A> = true;
template <class T> constexpr bool is_float = same<T, float> || same<T, double>;
template <class T> constexpr bool is_signed = T(-1) < T(0);

template <class T> DEVICE T least(T a, T b) { return a < b ? a : b; }
template <class T> DEVICE T infinity() { return bit_cast<float>(0x7f800000u); }

// ---- Types that exist only in memory. They are computed with as float and bool.

struct Half { uint16 bits; };
struct BFloat { uint16 bits; };
struct Bool { uint8 bits; };

template <class T> DEVICE T widen(T x) { return x; }
DEVICE float widen(Half x) { return half_to_float(x.bits); }
DEVICE float widen(BFloat x) { return bit_cast<float>(uint32(x.bits) << 16); }
DEVICE bool widen(Bool x) { return x.bits != 0; }

template <class T, class Wide>
DEVICE T narrow(Wide x) {
  if constexpr (same<T, Half>) return {uint16(pack_half2(x, 0))};
  else if constexpr (same<T, BFloat>) return {uint16(pack_bfloat2(x, 0))};
  else return T{x};
}

template <class T, class Wide> DEVICE float round_to(Wide x) { return widen(narrow<T>(float(x))); }

// Rounding twice could go the wrong way from a tie that the first made, so an inexact float is made odd.
template <class T>
DEVICE float round_to(double x) {
  const float near = float(x);
  const uint32 towards_zero = bit_cast<uint32>(near) - (fabs(double(near)) > fabs(x));
  return widen(narrow<T>(bit_cast<float>(towards_zero | (near != x))));
}

// ---- Indices. They are unsigned, so that partial sums may wrap around.

DEVICE int32 offset(uint32 index) { return int32(index); }
DEVICE int64 offset(uint64 index) { return int64(index); }

// n / d for n below half the type's range, with the multiplier and the shift that the host made from d.
template <class Index>
DEVICE Index divide(Index n, Index multiplier, Index shift) {
  return (mul_high(n, multiplier) + n) >> shift;
}

// A position that was read from data. One out of range is reported, and reads element 0 meanwhile.
template <bool Wrap, class Index>
DEVICE Index lookup(int64 position, Index bound, int* fault, int code) {
  const uint64 wrapped = Wrap && position < 0 ? uint64(position) + bound : uint64(position);
  if (wrapped < bound) return Index(wrapped);
  *fault = code;
  return 0;
}

// ---- Arithmetic. Integers wrap around, and no operand is undefined behaviour.

template <class T>
DEVICE auto as_unsigned(T x) {
  if constexpr (sizeof(T) == 8) return uint64(x);
  else return uint32(x);
}

template <class T>
DEVICE T plus(T a, T b) {
  if constexpr (is_float<T>) return a + b;
  else return T(as_unsigned(a) + as_unsigned(b));
}

template <class T>
DEVICE T times(T a, T b) {
  if constexpr (is_float<T>) return mul_rn(a, b);
  else return T(as_unsigned(a) * as_unsigned(b));
}

template <class T> DEVICE T minus(T a, T b) { return T(as_unsigned(a) - as_unsigned(b)); }
template <class T> DEVICE T negative(T a) { return minus(T(0), a); }

template <class T>
DEVICE bool below_zero(T a) {
  if constexpr (is_signed<T>) return a < 0;
  else return false;
}

template <class T> DEVICE T absolute(T a) { return below_zero(a) ? negative(a) : a; }
template <class T> DEVICE T sign(T a) { return a != a ? a : T((a > T(0)) - below_zero(a)); }

template <class T>
DEVICE T maximum(T a, T b) {
  if constexpr (same<T, float>) return max_nan(a, b);
  else return a > b || a != a ? a : b;
}

template <class T>
DEVICE T minimum(T a, T b) {
  if constexpr (same<T, float>) return min_nan(a, b);
  else return a < b || a != a ? a : b;
}

template <class T>
DEVICE T truncated_quotient(T a, T b) {
  return b == 0 ? T(0) : is_signed<T> && b == T(-1) ? negative(a) : T(a / b);
}

template <class T>
DEVICE T truncated_remainder(T a, T b) {
  if constexpr (same<T, float>) return fmodf(a, b);
  else if constexpr (same<T, double>) return fmod(a, b);
  else return b == 0 || (is_signed<T> && b == T(-1)) ? T(0) : T(a % b);
}

template <class T>
DEVICE T floor_remainder(T a, T b) {
  const T rest = truncated_remainder(a, b);
  if (is_float<T> && rest == 0) return below_zero(b) ? T(-0.0) : T(0);
  return rest != 0 && below_zero(rest) != below_zero(b) ? T(rest + b) : rest;
}

template <class T>
DEVICE T floor_quotient(T a, T b) {
  const T rest = truncated_remainder(a, b);
  const bool overshot = rest != 0 && below_zero(rest) != below_zero(b);
  if constexpr (is_float<T>) {
    // floor(a / b) is wrong where the division rounds up to a whole number.
    if (b == 0) return a / b;
    const T near = (a - rest) / b - overshot, whole = floor(near);
    return near == 0 ? T(copysign(0.0, double(a / b))) : whole + (near - whole > T(0.5));
  } else {
    return T(truncated_quotient(a, b) - overshot);
  }
}

template <class T>
DEVICE T power(T base, T exponent) {
  if (below_zero(exponent)) return base == 1 || base == T(-1) ? (exponent & 1 ? base : T(1)) : T(0);
  T result = 1;
  for (; exponent; exponent >>= 1, base = times(base, base))
    if (exponent & 1) result = times(result, base);
  return result;
}

template <class T>
DEVICE T shift_left(T a, T count) {
  return uint64(count) < 8 * sizeof(T) ? T(as_unsigned(a) << count) : T(0);
}

template <class T>
DEVICE T shift_right(T a, T count) {
  return uint64(count) < 8 * sizeof(T) ? T(a >> count) : below_zero(a) ? T(-1) : T(0);
}

// ---- For results that are rounded to half precision. The relative error stays below 1e-5.

DEVICE float fast_exp(float x) { return fast_exp2(mul_rn(x, 1.44269504f)); }

// 1 + erf(x), to 1e-6 of the result or 2e-9. The polynomial is a fit of log2(erfc), and falls without end.
DEVICE float one_plus_erf(float x) {
  const float size = fabsf(x);
  float power = fmaf(-1.9360281e-05f, size, 2.123222e-04f);
  power = fmaf(fmaf(fmaf(power, size, -6.5518871e-04f), size, -2.2989086e-03f), size, 2.9762824e-02f);
  power = fmaf(fmaf(fmaf(power, size, -0.14926988f), size, -0.91822382f), size, -1.6279243f);
  const float tail = fast_exp2(mul_rn(power, size));
  return x < 0 ? tail : 2.f - tail;
}

DEVICE float quick_tanh(float x) {
  const float size = fabsf(x), far = fmaf(-2.f, fast_reciprocal(fast_exp2(mul_rn(size, 2.88539008f)) + 1.f), 1.f);
  return size < 0.0625f ? mul_rn(x, fmaf(mul_rn(x, x), -1.f / 3, 1.f)) : copysignf(far, x);
}

// ---- For `fast_math`. Near their zeros, only the absolute error is small.

DEVICE float fast_log(float x) { return mul_rn(fast_log2(x), 0.693147181f); }

DEVICE float fast_erf(float x) { return one_plus_erf(x) - 1.f; }

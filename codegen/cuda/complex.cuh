// Complex numbers. Branch cuts, signed zeros and infinities are those of C99, and division and powers are NumPy's.

template <class T>
struct alignas(2 * sizeof(T)) Complex {
  T re, im;

  Complex() = default;
  DEVICE Complex(T re, T im) : re(re), im(im) {}
  template <class Real> DEVICE explicit Complex(Real x) : re(T(x)), im(0) {}
  template <class Other> DEVICE explicit Complex(Complex<Other> z) : re(T(z.re)), im(T(z.im)) {}
};

using complex64 = Complex<float>;
using complex128 = Complex<double>;

#define ON_COMPLEX template <class T> DEVICE

ON_COMPLEX bool operator==(Complex<T> a, Complex<T> b) { return a.re == b.re && a.im == b.im; }
ON_COMPLEX bool operator!=(Complex<T> a, Complex<T> b) { return !(a == b); }
ON_COMPLEX Complex<T> plus(Complex<T> a, Complex<T> b) { return {a.re + b.re, a.im + b.im}; }
ON_COMPLEX Complex<T> minus(Complex<T> a, Complex<T> b) { return {a.re - b.re, a.im - b.im}; }
ON_COMPLEX Complex<T> negative(Complex<T> z) { return {-z.re, -z.im}; }

// Without fma it commutes bit for bit, and a number times its conjugate is real.
ON_COMPLEX Complex<T> times(Complex<T> a, Complex<T> b) {
  return {mul_rn(a.re, b.re) - mul_rn(a.im, b.im), mul_rn(a.re, b.im) + mul_rn(a.im, b.re)};
}

namespace complex {

// The C library's functions, each under one name for both widths.
namespace real {
#define UNARY(name) \
  DEVICE float name(float x) { return ::name##f(x); } \
  DEVICE double name(double x) { return ::name(x); }
#define BINARY(name) \
  DEVICE float name(float x, float y) { return ::name##f(x, y); } \
  DEVICE double name(double x, double y) { return ::name(x, y); }
UNARY(fabs) UNARY(sqrt) UNARY(exp) UNARY(log) UNARY(log1p) UNARY(sin) UNARY(cos) UNARY(tan) UNARY(sinh) UNARY(trunc)
BINARY(hypot) BINARY(atan2) BINARY(copysign) BINARY(fmax) BINARY(fmin)
#undef UNARY
#undef BINARY
}  // namespace real

ON_COMPLEX T not_a_number() { return bit_cast<float>(0x7fc00000u); }
ON_COMPLEX T larger_part(Complex<T> z) { return real::fmax(real::fabs(z.re), real::fabs(z.im)); }
ON_COMPLEX Complex<T> scaled(Complex<T> z, T factor) { return {mul_rn(z.re, factor), mul_rn(z.im, factor)}; }

// A power of 4 that moves `z` away from overflow, or out of the subnormal numbers. Usually it is 1.
template <class T>
struct Scale {
  T factor = 1, inverse = 1, inverse_root = 1, log_of_inverse = 0;

  DEVICE explicit Scale(Complex<T> z) {
    constexpr T huge = same<T, float> ? 0x1p124 : 0x1p1020, tiny = same<T, float> ? 0x1p-100 : 0x1p-960;
    constexpr double log_of_2 = 0.6931471805599453;
    const T size = larger_part(z);
    if (size > huge) factor = 0x1p-4, inverse = 0x1p4, inverse_root = 0x1p2, log_of_inverse = 4 * log_of_2;
    if (size < tiny) factor = 0x1p60, inverse = 0x1p-60, inverse_root = 0x1p-30, log_of_inverse = -60 * log_of_2;
  }
};

ON_COMPLEX Complex<T> conj(Complex<T> z) { return {z.re, -z.im}; }
ON_COMPLEX T angle(Complex<T> z) { return real::atan2(z.im, z.re); }

// CUDA's hypot may round up even where one part is negligible, which takes the largest number to infinity.
ON_COMPLEX T abs(Complex<T> z) {
  const T larger = larger_part(z);
  return real::fabs(z.re) + real::fabs(z.im) == larger ? larger : real::hypot(z.re, z.im);
}

// Smith's method, which squares nothing.
ON_COMPLEX Complex<T> div(Complex<T> a, Complex<T> b) {
  if (b.re == 0 && b.im == 0) return scaled(a, infinity<T>());
  const Scale<T> above(a), below(b);
  a = scaled(a, above.factor), b = scaled(b, below.factor);
  if (real::fabs(b.re) < real::fabs(b.im)) a = {a.im, -a.re}, b = {b.im, -b.re};
  const T ratio = b.im / b.re, divisor = b.re + b.im * ratio;
  return scaled<T>({(a.re + a.im * ratio) / divisor, (a.im - a.re * ratio) / divisor}, above.inverse * below.factor);
}

ON_COMPLEX Complex<T> sqrt(Complex<T> z) {
  if (isinf(z.im)) return {infinity<T>(), z.im};
  if (z.re == 0 && z.im == 0) return {0, z.im};
  const Scale<T> scale(z);
  const Complex<T> w = scaled(z, scale.factor);
  const T larger = real::sqrt((real::fabs(w.re) + abs(w)) / 2) * scale.inverse_root;
  const T smaller = real::fabs(z.im) / (2 * larger);
  if (z.re < 0) return {smaller, real::copysign(larger, z.im)};
  return {larger, real::copysign(smaller, z.im)};
}

ON_COMPLEX Complex<T> rsqrt(Complex<T> z) { return div(Complex<T>(1), sqrt(z)); }

ON_COMPLEX Complex<T> exp(Complex<T> z) {
  if (z.im == 0) return {real::exp(z.re), z.im};
  if (isinf(z.re) && !isfinite(z.im)) return z.re < 0 ? Complex<T>(0) : Complex<T>(z.re, not_a_number<T>());
  // The magnitude may overflow where a part does not, so a large one is applied in two steps.
  const bool is_large = z.re > 80;
  const T size = real::exp(is_large ? z.re / 2 : z.re);
  return scaled(scaled<T>({real::cos(z.im), real::sin(z.im)}, size), is_large ? size : T(1));
}

ON_COMPLEX Complex<T> log(Complex<T> z) {
  const Scale<T> scale(z);
  const T size = abs(scaled(z, scale.factor));
  if (!(T(0.7) < size && size < T(1.4))) return {real::log(size) + scale.log_of_inverse, angle(z)};
  // Rounding the magnitude would lose how far it is from 1.
  const T larger = larger_part(z), smaller = real::fmin(real::fabs(z.re), real::fabs(z.im));
  return {real::log1p((larger - 1) * (larger + 1) + smaller * smaller) / 2, angle(z)};
}

ON_COMPLEX Complex<T> pow(Complex<T> base, Complex<T> exponent) {
  if (exponent.re == 0 && exponent.im == 0) return Complex<T>(1);
  if (base.re == 0 && base.im == 0) return exponent.re > 0 ? Complex<T>(0) : scaled(base, not_a_number<T>());
  const T count = real::fabs(exponent.re);
  if (exponent.im != 0 || count != real::trunc(count) || count >= 100) return exp(times(exponent, log(base)));
  // A whole power is a product, which keeps a real or an imaginary number on its axis.
  if (exponent.re < 0) base = div(Complex<T>(1), base);
  int rest = int(count);
  for (; rest % 2 == 0; rest /= 2) base = times(base, base);
  Complex<T> result = base;
  while (rest /= 2) {
    base = times(base, base);
    if (rest % 2) result = times(result, base);
  }
  return result;
}

// In floats, the products overflow before the result does, and `exp` magnifies the rounding of the logarithm.
DEVICE complex64 pow(complex64 base, complex64 exponent) { return complex64(pow(complex128(base), complex128(exponent))); }

// Kahan's form, which does not cancel. Far from the imaginary axis it would overflow, and the real part is 1.
ON_COMPLEX Complex<T> tanh(Complex<T> z) {
  const T t = real::tan(z.im), secant2 = 1 + t * t, far = real::fabs(z.re), one = real::copysign(T(1), z.re);
  if (z.re == 0) return {z.re, t};
  if (isinf(z.re) && !isfinite(z.im)) return {one, 0};
  if (far > (same<T, float> ? 11 : 22) && t == t) return {one, 4 * t / secant2 * real::exp(-2 * far)};
  const T s = real::sinh(z.re), divisor = 1 + secant2 * s * s;
  return {secant2 * real::sqrt(1 + s * s) * s / divisor, z.im == 0 ? z.im : t / divisor};
}

}  // namespace complex

#undef ON_COMPLEX

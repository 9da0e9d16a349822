#include "program.h"

namespace dimfuse {

static void require_fit(bool overflows) {
  if (overflows) throw Error{MODEL_ERROR_UNSUPPORTED, "the sizes are too large for any GPU"};
}

int64_t Int::narrow() const {
  require_fit(value_ != static_cast<int64_t>(value_));
  return static_cast<int64_t>(value_);
}

Int operator+(Int a, Int b) { return require_fit(__builtin_add_overflow(a.value_, b.value_, &a.value_)), a; }
Int operator-(Int a, Int b) { return require_fit(__builtin_sub_overflow(a.value_, b.value_, &a.value_)), a; }

Int operator*(Int a, Int b) {
  require_fit(bit_length(a).value_ + bit_length(b).value_ > 127);
  a.value_ *= b.value_;
  return a;
}

bool operator<(Int a, Int b) { return a.value_ < b.value_; }
bool operator==(Int a, Int b) { return a.value_ == b.value_; }
bool operator>=(Int a, Int b) { return !(a < b); }
bool operator!=(Int a, Int b) { return !(a == b); }

Int floor_div(Int a, Int b) {
  if (!b) return 0;
  const __int128 quotient = a.value_ / b.value_;
  a.value_ = quotient - (quotient * b.value_ != a.value_ && (a.value_ < 0) != (b.value_ < 0));
  return a;
}

Int ceil_div(Int a, Int b) { return 0 - floor_div(0 - a, b); }
Int mod(Int a, Int b) { return b ? a - floor_div(a, b) * b : 0; }
Int min(Int a, Int b) { return b < a ? b : a; }
Int max(Int a, Int b) { return a < b ? b : a; }
Int bit_and(Int a, Int b) { return a.value_ &= b.value_, a; }
Int bit_or(Int a, Int b) { return a + b - bit_and(a, b); }

Int bit_length(Int a) {
  const unsigned __int128 size = a.value_ < 0 ? -static_cast<unsigned __int128>(a.value_) : a.value_;
  const uint64_t high = size >> 64, low = size;
  return high ? 128 - __builtin_clzll(high) : low ? 64 - __builtin_clzll(low) : 0;
}

Int two_to_the(Int a) {
  require_fit(100 < a);
  a.value_ = static_cast<__int128>(1) << max(a, 0).narrow();
  return a;
}

}  // namespace dimfuse

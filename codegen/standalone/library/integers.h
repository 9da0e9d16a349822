// The integers of sizes and schedules. They round as Python's do, and an overflow is an error.
#pragma once

#include <cstdint>

namespace dimfuse {

class Int {
 public:
  Int(int64_t value) : value_(value) {}
  explicit operator bool() const { return value_ != 0; }
  int64_t narrow() const;
  // The low 64 bits. A multiplier for division needs all of them.
  uint64_t bits() const { return static_cast<uint64_t>(value_); }

  friend Int operator+(Int a, Int b);
  friend Int operator-(Int a, Int b);
  friend Int operator*(Int a, Int b);
  friend bool operator<(Int a, Int b);
  friend bool operator==(Int a, Int b);
  friend Int floor_div(Int a, Int b);
  friend Int bit_and(Int a, Int b);
  friend Int bit_length(Int a);
  friend Int two_to_the(Int a);

 private:
  __int128 value_;
};

bool operator>=(Int a, Int b);
bool operator!=(Int a, Int b);
// A division by 0 gives 0.
Int floor_div(Int a, Int b);
Int ceil_div(Int a, Int b);
Int mod(Int a, Int b);
Int min(Int a, Int b);
Int max(Int a, Int b);
Int bit_and(Int a, Int b);
Int bit_or(Int a, Int b);
Int bit_length(Int a);
Int two_to_the(Int a);

}  // namespace dimfuse

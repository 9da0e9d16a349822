// Products of two tiles in shared memory, whose rows have 128 bytes: a step of the windows, and one of the filters.

// The place of vector `vector` of a row. The swizzle spreads that vector of 8 rows over all banks.
DEVICE unsigned swizzled(unsigned row, unsigned vector) { return row * 128 + (vector ^ row % 8) * 16; }

enum class Units { scalar, warp, group };  // Multiply-adds; or tensor cores, driven by one warp or by four.

template <class T> struct Summing { using Type = float; };
template <> struct Summing<int8> { using Type = int32; };
template <> struct Summing<uint8> { using Type = int32; };
template <class T> using SumOf = typename Summing<T>::Type;

// A warp's sums, as tensor cores hold them: `Down` by `Across` matrices of 16 pixels by 8 filters.
// Those of a column start `Apart` pixels apart. The filters' type `W` differs from `T` at most in its sign.
template <class T, class W, int Down, int Across, int Apart, Units By>
struct WarpSums {
  using Sum = SumOf<T>;
  static constexpr bool Split = By != Units::scalar && same<T, float>, Grouped = By == Units::group && HAS_GROUP_MMA;
  Sum sums[Down][Across][4] = {};
  float corrections[Split ? Down : 1][Across][4] = {};

  // An infinite operand has NaN for its low part, which must not spoil an infinite sum.
  DEVICE Sum total(int i, int j, int k) const {
    if constexpr (Split) return isinf(sums[i][j][k]) ? sums[i][j][k] : sums[i][j][k] + corrections[i][j][k];
    else return sums[i][j][k];
  }

  // A group reads filters only from shared memory, so their low parts must lie there too. Tensor cores truncate,
  // which makes the high parts, and rounds the low ones once half a unit is added.
  static DEVICE void split_filters(const uint8* filters, uint8* lows) {
    float vector[4];
    unstash<float>(vector, filters, 0);
    EACH(l, 4) {
      const float low = vector[l] - bit_cast<float>(bit_cast<unsigned>(vector[l]) & 0xffffe000u);
      vector[l] = bit_cast<float>(bit_cast<unsigned>(low) + 0x1000u);
    }
    stash<float>(lows, 0, vector);
  }

  template <class Work>
  DEVICE void add_step(const uint8* windows, const uint8* filters, const uint8* lows, unsigned lane, Work meanwhile) {
    if constexpr (Grouped && Split) {
      EACH(i, Down)
        multiply_floats_in_group(i, windows + i * Apart * 128, filters, lows, lane, [&] { if (i == 0) meanwhile(); });
    } else if constexpr (Grouped) {
      windows -= threadIdx.x / 32 % 4 * 16 * 128;  // To those of the group's first warp.
      EACH(i, Down) pin_all(sums[i]);
      begin_group_mma();
      EACH(pair, 4) EACH(i, Down) {
        const GroupOperand a(windows, i * Apart * 128u + pair * 32u), b(filters, pair * 32u);
        if constexpr (sizeof(T) == 1) group_mma_bytes<T, W>(sums[i], a, b);
        else group_mma<same<T, BFloat>>(sums[i], a, b, true);
      }
      commit_group_mma();
      meanwhile();
      wait_group_mma();
      EACH(i, Down) pin_all(sums[i]);
    } else if constexpr (By != Units::scalar) {
      EACH(pair, 4) {
        unsigned a[Down][4], b[Across / 2][4];
        EACH(i, Down) load_matrices<false>(a[i], windows + i * Apart * 128 + swizzled(lane % 16, 2 * pair + lane / 16));
        EACH(j, Across / 2)
          load_matrices<false>(b[j], filters + j * 16 * 128 + swizzled(lane % 8 + lane / 16 * 8, 2 * pair + lane / 8 % 2));
        if (pair == 0) meanwhile();
        if constexpr (Split) multiply_floats(a, b);
        else multiply_narrow(a, b);
      }
    } else {
      meanwhile();
      EACH_ROLLED(vector, 8) multiply_by_lane(windows, filters, vector, lane);
    }
  }

 private:
  template <class Word, int Count>
  static DEVICE void pin_all(Word (&matrices)[Count][4]) {
    EACH(j, Count) EACH(l, 4) pin(matrices[j][l]);
  }

  DEVICE void multiply_narrow(const unsigned (&a)[Down][4], const unsigned (&b)[Across / 2][4]) {
    EACH(i, Down) EACH(j, Across) {
      const unsigned b0 = b[j / 2][j % 2 * 2], b1 = b[j / 2][j % 2 * 2 + 1];
      if constexpr (sizeof(T) == 1) mma_bytes<T, W>(sums[i][j], a[i], b0, b1);
      else if constexpr (same<T, Half>) mma_half(sums[i][j], a[i], b0, b1);
      else mma_bfloat(sums[i][j], a[i], b0, b1);
    }
  }

  // Each float is two TF32 numbers, and the product of the two low ones is below the precision of float32.
  // Tensor cores truncate their sums, so the leading products are added up outside them.
  DEVICE void multiply_floats(unsigned (&a)[Down][4], unsigned (&b)[Across / 2][4]) {
    unsigned a_low[Down][4], b_low[Across / 2][4];
    EACH(i, Down) split(a[i], a_low[i]);
    EACH(j, Across / 2) split(b[j], b_low[j]);
    EACH(i, Down) EACH(j, Across) {
      const int k = j % 2 * 2;
      float leading[4] = {};
      mma_tf32(corrections[i][j], a_low[i], b[j / 2][k], b[j / 2][k + 1]);
      mma_tf32(leading, a[i], b[j / 2][k], b[j / 2][k + 1]);
      mma_tf32(corrections[i][j], a[i], b_low[j / 2][k], b_low[j / 2][k + 1]);
      EACH(l, 4) sums[i][j][l] += leading[l];
    }
  }

  template <class Work>
  DEVICE void multiply_floats_in_group(int i, const uint8* windows, const uint8* filters, const uint8* lows,
                                       unsigned lane, Work meanwhile) {
    unsigned a[4][4], a_low[4][4];
    float leading[Across][4] = {};
    EACH(pair, 4) {
      load_matrices<false>(a[pair], windows + swizzled(lane % 16, 2 * pair + lane / 16));
      split(a[pair], a_low[pair]);
    }
    pin_all(a), pin_all(a_low), pin_all(leading), pin_all(corrections[i]);
    begin_group_mma();
    EACH(pair, 4) {
      group_mma_tf32(corrections[i], a_low[pair], {filters, pair * 32u}, true);
      group_mma_tf32(leading, a[pair], {filters, pair * 32u}, pair > 0);
      group_mma_tf32(corrections[i], a[pair], {lows, pair * 32u}, true);
    }
    commit_group_mma();
    meanwhile();
    wait_group_mma();
    pin_all(leading), pin_all(corrections[i]);
    EACH(j, Across) EACH(l, 4) sums[i][j][l] += leading[j][l];
  }

  static DEVICE void split(unsigned (&high)[4], unsigned (&low)[4]) {
    EACH(l, 4) {
      const float whole = bit_cast<float>(high[l]);
      high[l] = (high[l] + 0x1000u) & 0xffffe000u;
      low[l] = bit_cast<unsigned>(whole - bit_cast<float>(high[l]));
    }
  }

  DEVICE void multiply_by_lane(const uint8* windows, const uint8* filters, unsigned vector, unsigned lane) {
    constexpr int V = 16 / sizeof(T);
    float a[Down][2][V];
    EACH(i, Down) EACH(h, 2) unstash<T>(a[i][h], windows + swizzled(i * Apart + h * 8 + lane / 4, vector), 0);
    EACH(j, Across) EACH(k, 2) {
      float b[V];
      unstash<T>(b, filters + swizzled(j * 8 + lane % 4 * 2 + k, vector), 0);
      EACH(i, Down) EACH(h, 2) EACH(l, V) sums[i][j][2 * h + k] = fmaf(a[i][h][l], b[l], sums[i][j][2 * h + k]);
    }
  }
};

// Weights of 4 bits, in the tiles that shapes/ops/int4.py describes. Lane 4g + t of a warp holds, of each block,
// a word for each of the columns 4g to 4g + 3, with the weights 8t to 8t + 7.

namespace nibbles {

// The largest power of two that divides `number`, up to the power of two `most`.
constexpr DEVICE unsigned even_share(unsigned number, unsigned most) { return (number | most) & (0 - (number | most)); }

// The first `valid` bytes at an address, and then zeros. If `Aligned`, that is all of them or none.
template <int Bytes, bool Aligned>
DEVICE Chunk<Bytes> fetch(const void* address, int valid = Bytes) {
  if constexpr (Aligned) return valid > 0 ? load_chunk<Bytes>(address) : Chunk<Bytes>{};
  Chunk<Bytes> chunk{};
  EACH(b, Bytes) if (b < valid) chunk.words[b / 4] |= unsigned(static_cast<const uint8*>(address)[b]) << b % 4 * 8;
  return chunk;
}

template <class T, class Index>
struct Tiled {
  const T* start;
  Index tile_stride, stride;

  DEVICE const T* at(Index tile, unsigned line) const { return start + offset(tile * tile_stride + line * stride); }
};

template <class T, class Index>
DEVICE Tiled<T, Index> tiled(const T* start, Index tile_stride, Index stride) {
  return {start, tile_stride, stride};
}

// The scales and the zeros of a lane's four columns.
template <class T>
struct Factors {
  Chunk<4 * sizeof(T)> scales;
  unsigned zeros;

  DEVICE float scale(int column) const {
    if constexpr (same<T, float>) return bit_cast<float>(scales.words[column]);
    else return widen(T{uint16(scales.words[column / 2] >> column % 2 * 16)});
  }
  DEVICE unsigned zero(int column) const { return zeros >> column * 8 & 15; }
};

template <class Element, class Offset, unsigned N, unsigned K, unsigned Group, bool HasZeros, bool Aligned>
struct Matrix {
  using T = Element;
  using Index = Offset;
  static constexpr unsigned Columns = N, Depth = K, Blocks = (K + 31) / 32, BlocksInGroup = Group / 32;

  Tiled<T, Index> scales;
  Tiled<uint8, Index> levels, zeros;

  DEVICE Chunk<16> words(Index tile, unsigned block, unsigned lane) const {
    const uint8* const address = levels.at(tile, block) + lane * 16;
    return Aligned ? load_chunk_once(address) : fetch<16, false>(address);
  }

  DEVICE Factors<T> factors(Index tile, unsigned block, unsigned lane) const {
    const unsigned group = block / BlocksInGroup, first = lane / 4 * 4;
    return {fetch<4 * sizeof(T), Aligned>(scales.at(tile, group) + first),
            HasZeros ? fetch<4, Aligned>(zeros.at(tile, group) + first).words[0] : 0x08080808u};
  }
};

template <unsigned N, unsigned K, unsigned Group, bool HasZeros, bool Aligned, class T, class Index>
DEVICE auto matrix(Tiled<T, Index> scales, Tiled<uint8, Index> levels, Tiled<uint8, Index> zeros = {}) {
  return Matrix<T, Index, N, K, Group, HasZeros, Aligned>{scales, levels, zeros};
}

// Writes the weights as a dense `[Columns, Depth]`. Each warp takes one block.
template <class Matrix>
DEVICE void unpack(const Matrix& matrix, typename Matrix::T* weights) {
  using T = typename Matrix::T;
  using Index = typename Matrix::Index;
  constexpr int Width = even_share(Matrix::Depth, 16 / sizeof(T));
  const Index number = Index(blockIdx.x) * (blockDim.x / 32) + threadIdx.x / 32, tile = number / Matrix::Blocks;
  const unsigned block = number % Matrix::Blocks, lane = threadIdx.x % 32, first = block * 32 + lane % 4 * 8;
  if (tile * 32 >= Matrix::Columns) return;
  const Chunk<16> words = matrix.words(tile, block, lane);
  const Factors<T> factors = matrix.factors(tile, block, lane);
  EACH(c, 4) {
    const Index column = tile * 32 + lane / 4 * 4 + c;
    if (column >= Matrix::Columns) break;
    // As the last digit of 2^23, a level needs no conversion.
    const auto as_float = [](unsigned level) { return bit_cast<float>(and_or(level, 15, 0x4b000000u)); };
    EACH(v, 8 / Width) if (first + v * Width < Matrix::Depth) {
      float values[Width];
      EACH(l, Width)
        values[l] = (as_float(words.words[c] >> 4 * (v * Width + l)) - as_float(factors.zero(c))) * factors.scale(c);
      store_chunk(weights + column * Matrix::Depth + first + v * Width, pack<T>(values));
    }
  }
}

template <class T, class Index, bool Aligned>
struct Rows {
  const T* start;
  Index stride, count;

  // Eight neighbours in a row, of which `valid` exist.
  struct Octet {
    Chunk<16> chunks[sizeof(T) / 2];
  };

  DEVICE Octet octet(Index row, unsigned first, int valid) const {
    const T* const address = start + offset(least(row, count - 1) * stride + first);
    Octet found;
    EACH(k, sizeof(T) / 2) found.chunks[k] = fetch<16, Aligned>(address + 4 * k, (valid - 4 * k) * int(sizeof(T)));
    return found;
  }
};

template <bool Aligned, class T, class Index>
DEVICE Rows<T, Index, Aligned> rows_at(const T* start, Index stride, Index count) {
  return {start, stride, count};
}

// Tensor cores multiply 16-bit numbers. A level is exact in either type, and a float is the sum of three bfloats.
// One mask takes levels l and l + 4 out of a word, so the rows are paired in the same way.
template <class T>
struct Operands {
  static constexpr int Parts = same<T, float> ? 3 : 1;
  static constexpr unsigned Base = same<T, Half> ? 0x64006400u : 0x43004300u;  // Whose last digit is worth 1.

  static DEVICE unsigned weights(unsigned word, int l, unsigned zero) {
    const unsigned raised = and_or(word >> 4 * l, 0x000f000fu, Base), origin = Base + zero * 0x10001u;
    return same<T, Half> ? subtract_half2(raised, origin) : subtract_bfloat2(raised, origin);
  }

  static DEVICE void pair_up(unsigned (&pairs)[Parts][4], const Chunk<16> (&chunks)[sizeof(T) / 2]) {
    EACH(l, 4) {
      if constexpr (Parts == 1) {
        pairs[0][l] = choose_bytes(chunks[0].words[l / 2], chunks[0].words[l / 2 + 2], l % 2 ? 0x7632 : 0x5410);
      } else {
        unsigned low = chunks[0].words[l], high = chunks[1].words[l];
        EACH(part, Parts) {
          pairs[part][l] = choose_bytes(low, high, 0x7632);
          low = remainder(low, part == 0), high = remainder(high, part == 0);
        }
      }
    }
  }

  static DEVICE void multiply(float (&sums)[4], const unsigned (&weights)[4], unsigned first, unsigned second) {
    if constexpr (same<T, Half>) mma_half(sums, weights, first, second);
    else mma_bfloat(sums, weights, first, second);
  }

 private:
  // What a float has beyond its upper half. For an infinity that is nothing, and not NaN.
  static DEVICE unsigned remainder(unsigned bits, bool may_be_infinite) {
    const float whole = bit_cast<float>(bits);
    return may_be_infinite && isinf(whole) ? 0 : bit_cast<unsigned>(whole - bit_cast<float>(bits & 0xffff0000u));
  }
};

// All that a lane loads for `Blocks` blocks of weights and `Bands` times eight rows.
template <class Rows, class Matrix, int Bands, int Blocks>
struct Step {
  using T = typename Matrix::T;
  using Index = typename Matrix::Index;
  static constexpr int Run = even_share(Matrix::BlocksInGroup, Blocks);  // So many blocks share their scales.

  Chunk<16> words[Blocks];
  Factors<T> factors[Blocks / Run];
  typename Rows::Octet octets[Blocks][Bands];

  // Blocks beyond the last repeat it, and meet zeros.
  DEVICE void load(const Rows& rows, const Matrix& matrix, Index first_row, Index tile, unsigned step, unsigned lane) {
    constexpr bool Whole = Matrix::Depth % (32 * Blocks) == 0;
    const auto block = [&](int b) { return Whole ? step * Blocks + b : least(step * Blocks + b, Matrix::Blocks - 1); };
    EACH(b, Blocks) words[b] = matrix.words(tile, block(b), lane);
    EACH(r, Blocks / Run) factors[r] = matrix.factors(tile, block(r * Run), lane);
    EACH(b, Blocks) EACH(band, Bands) {
      const unsigned first = (step * Blocks + b) * 32 + lane % 4 * 8;
      octets[b][band] = rows.octet(first_row + band * 8 + lane / 4, first, Whole ? 8 : Matrix::Depth - first);
    }
  }

  // `totals[band][c][k]` is of row 2t + k and column 4g + c. Scales are applied outside the tensor cores, in float32.
  DEVICE void add_to(float (&totals)[Bands][4][2]) const {
    EACH(r, Blocks / Run) {
      float sums[Bands][2][4] = {};
      EACH(b, Run) multiply_block(sums, r * Run + b, factors[r]);
      EACH(band, Bands) EACH(c, 4) EACH(k, 2)
        totals[band][c][k] = fmaf(sums[band][c / 2][c % 2 * 2 + k], factors[r].scale(c), totals[band][c][k]);
    }
  }

 private:
  DEVICE void multiply_block(float (&sums)[Bands][2][4], int b, const Factors<T>& factor) const {
    using As = Operands<T>;
    unsigned pairs[Bands][As::Parts][4];
    EACH(band, Bands) As::pair_up(pairs[band], octets[b][band].chunks);
    EACH(half, 2) EACH(i, 2) {
      unsigned weights[4];
      EACH(k, 4) weights[k] = As::weights(words[b].words[2 * i + k % 2], 2 * half + k / 2, factor.zero(2 * i + k % 2));
      EACH(band, Bands) EACH(part, As::Parts)
        As::multiply(sums[band][i], weights, pairs[band][part][2 * half], pairs[band][part][2 * half + 1]);
    }
  }
};

// A block makes `Bands` times eight rows of `Tiles` tiles, which find each other's rows in the first-level cache.
// The `Shares` warps of a tile take its steps in turn, each with two in flight, and add up in a fixed order.
// The `passes` blocks that read the same weights are neighbours.
template <int Bands, int Tiles, int Shares, int Blocks, class Rows, class Matrix, class Index, class Write>
DEVICE void multiply(const Rows& rows, const Matrix& matrix, Index passes, Write write) {
  constexpr unsigned Ahead = 2, Steps = (Matrix::Blocks + Blocks - 1) / Blocks, Results = Tiles * Bands * 8 * 32;
  const unsigned lane = threadIdx.x % 32, own_tile = threadIdx.x / 32 % Tiles, share = threadIdx.x / 32 / Tiles;
  const Index strip = passes == 1 ? blockIdx.x : blockIdx.x / passes, first_row = (blockIdx.x - strip * passes) * Bands * 8;
  const Index tile = least<Index>(strip * Tiles + own_tile, (Matrix::Columns - 1) / 32);
  Step<Rows, Matrix, Bands, Blocks> steps[Ahead];
  float totals[Bands][4][2] = {};
  const auto start = [&](int slot, unsigned step) {
    if (step < Steps) steps[slot].load(rows, matrix, first_row, tile, step, lane);
  };
  EACH(slot, Ahead) start(slot, share + slot * Shares);
  _Pragma("unroll 1") for (unsigned step = share; step < Steps; step += Ahead * Shares) EACH(slot, Ahead) {
    if (Steps % (Ahead * Shares) == 0 || step + slot * Shares < Steps) steps[slot].add_to(totals);
    start(slot, step + (slot + Ahead) * Shares);
  }

  EACH(band, Bands) EACH(k, 2) {
    const float four[4] = {totals[band][0][k], totals[band][1][k], totals[band][2][k], totals[band][3][k]};
    const unsigned row = band * 8 + lane % 4 * 2 + k, at = (row * Tiles + own_tile) * 32 + lane / 4 * 4;
    if (first_row + row < rows.count) stash<float>(shared_memory(), (share * Results + at) / 4, four);
  }
  __syncthreads();
  for (unsigned at = threadIdx.x; at < Results; at += Tiles * Shares * 32) {
    const Index row = first_row + at / (Tiles * 32), column = (strip * Tiles + own_tile) * 32 + lane;
    if (row >= rows.count || column >= Matrix::Columns) break;
    float sum = 0;
    EACH(s, Shares) sum += reinterpret_cast<const float*>(shared_memory())[s * Results + at];
    write(row, column, sum);
  }
}

}  // namespace nibbles

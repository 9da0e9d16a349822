// Finds the keys that a mask leaves to each row, so that attention may skip the others and change no result.
//
// A first launch bounds the products. For a score that is monotone in its product, a second then knows the least
// and the most that each can be, and so which weights must be 0. It does that once for each line of the mask,
// which many heads share. If any operand is not finite there is no bound, and no key is skipped.

namespace attention {

constexpr int SURVEY_BLOCKS = 256;

template <class Index>
struct Survey {
  uint32 largest[SURVEY_BLOCKS][2];  // The bits of the largest query and key, for each block of the first launch.

  DEVICE Range<Index>* lines() { return reinterpret_cast<Range<Index>*>(this + 1); }
};

template <class Index>
DEVICE Survey<Index>& survey_in(uint8* scratch) {
  return *reinterpret_cast<Survey<Index>*>(scratch);
}

// Of the ranges of a warp.
template <class Index>
DEVICE Range<Index> hull(Range<Index> own) {
  return {across<32>(own.first, [](Index a, Index b) { return least(a, b); }), greatest<32>(own.end)};
}

// As bits, magnitudes keep their order, and NaN is the greatest. `address` takes a problem, a row and a column.
template <class T, class Index, class Address>
DEVICE uint32 largest_bits(Address address, Index problems, Index rows, Index width) {
  constexpr int V = 16 / sizeof(T);
  uint32 largest = 0;
  const unsigned team = (blockIdx.x * blockDim.x + threadIdx.x) / 8, teams = SURVEY_BLOCKS * blockDim.x / 8;
  for (Index row = team; row < problems * rows; row += teams)
    for (Index column = threadIdx.x % 8 * V; column < width; column += 8 * V) {
      float lanes[V];
      unpack<T>(lanes, load_chunk<16>(address(row / rows, row % rows, column)));
      EACH(l, V) largest = maximum(largest, bit_cast<uint32>(lanes[l]) & 0x7fffffffu);
    }
  return greatest<32>(largest);
}

template <class T, class Index, class Query, class Key, class Value>
DEVICE void bound_products(const Sizes<Index>& sizes, uint8* scratch, Query query, Key key, Value value) {
  uint32* const largest = survey_in<Index>(scratch).largest[blockIdx.x];
  if (threadIdx.x < 2) largest[threadIdx.x] = 0;
  __syncthreads();
  const uint32 queries = largest_bits<T>(query, sizes.problems, sizes.rows, sizes.depth);
  const uint32 keys = largest_bits<T>(key, sizes.problems, sizes.keys, sizes.depth);
  const uint32 values = largest_bits<T>(value, sizes.problems, sizes.keys, sizes.width);
  if (threadIdx.x % 32) return;
  atomic_max(largest, queries);
  atomic_max(largest + 1, isfinite(bit_cast<float>(values)) ? keys : values);
}

// A warp for each line. `score` takes a mask, a position, a key and a product.
template <class Index, class Score>
DEVICE void survey_lines(const Sizes<Index>& sizes, Index masks, Index positions, float slope, uint8* scratch,
                         Score score) {
  Survey<Index>& survey = survey_in<Index>(scratch);
  const Index lane = threadIdx.x % 32, line = Index(blockIdx.x) * (blockDim.x / 32) + threadIdx.x / 32;
  if (line >= masks * positions) return;
  const Index mask = line / positions, position = line % positions;
  float limit = 1.01f * sizes.depth;
  EACH(operand, 2) {
    uint32 largest = 0;
    EACH(k, SURVEY_BLOCKS / 32) largest = maximum(largest, survey.largest[32 * k + lane][operand]);
    limit *= bit_cast<float>(greatest<32>(largest));
  }

  const auto vanishes = [&](float score, float beside) { return (beside - score) * slope > 160; };
  float floor = -infinity<float>(), ceiling = floor;  // The peak of this lane's scores lies between them.
  Range<Index> needed{0, 0};
#pragma unroll 4
  for (Index key = lane; key < sizes.keys; key += 32) {
    const float a = score(mask, position, key, limit), b = score(mask, position, key, -limit);
    const float low = minimum(a, b), high = maximum(a, b);
    if (vanishes(ceiling, low)) needed.first = key;
    if (!vanishes(high, floor)) needed.end = key + 1;
    floor = larger(floor, low), ceiling = maximum(ceiling, high);
  }
  if (vanishes(ceiling, greatest<32>(floor))) needed = {sizes.keys, 0};
  needed = hull(needed);
  if (lane == 0) survey.lines()[line] = limit < infinity<float>() ? needed : Range<Index>{0, sizes.keys};
}

// The keys that any of a block's rows needs.
template <int Rows, class Index, class Line>
DEVICE Range<Index> surveyed(const Sizes<Index>& sizes, const Portion<Index>& at, uint8* scratch, Line line) {
  Range<Index> all{sizes.keys, 0};
  EACH(k, Rows / 32) {
    const Index row = least<Index>(at.row + 32 * k + threadIdx.x % 32, sizes.rows - 1);
    const Range<Index> one = survey_in<Index>(scratch).lines()[line(at.problem, row)];
    all = {least(all.first, one.first), maximum(all.end, one.end)};
  }
  return hull(all);
}

}  // namespace attention

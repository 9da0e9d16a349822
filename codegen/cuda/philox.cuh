// Philox4x32-10. Place `i` of a stream has word `i % 4` of block `i / 4`.

DEVICE Chunk<16> philox_block(uint64 seed, uint64 stream, uint64 block) {
  uint32 a = stream, b = stream >> 32, c = block, d = block >> 32, key0 = seed, key1 = seed >> 32;
  EACH(round, 10) {
    const uint64 first = uint64(a) * 0xD2511F53u, second = uint64(c) * 0xCD9E8D57u;
    a = uint32(second >> 32) ^ b ^ key0, b = second, c = uint32(first >> 32) ^ d ^ key1, d = first;
    key0 += 0x9E3779B9u, key1 += 0xBB67AE85u;
  }
  return {{a, b, c, d}};
}

DEVICE uint32 philox(uint64 seed, uint64 stream, uint64 place) {
  const Chunk<16> block = philox_block(seed, stream, place / 4);
  return place & 2 ? (place & 1 ? block.words[3] : block.words[2]) : (place & 1 ? block.words[1] : block.words[0]);
}

// The words of a vector whose lane `v.first` is at place `i`. One that starts within a block may need one more.
template <int V, class Index>
DEVICE void philox(uint32 (&lanes)[V], uint64 seed, uint64 stream, Index i, Span<V, Index> v) {
  constexpr int Blocks = (V + 3) / 4;
  const int64 start = int64(offset(i)) - v.first, first = start >> 2;
  const int shift = start & 3;
  uint32 words[4 * Blocks + 4] = {};
  EACH(k, Blocks + 1) {
    if (k < Blocks || shift + V > 4 * Blocks) {
      const Chunk<16> block = philox_block(seed, stream, Index(first + k));
      EACH(w, 4) words[4 * k + w] = block.words[w];
    }
  }
  if (shift) {
    EACH(w, V + 1) words[w] = shift & 2 ? words[w + 2] : words[w];
    EACH(w, V) words[w] = shift & 1 ? words[w + 1] : words[w];
  }
  EACH(l, V) lanes[l] = words[l];
}

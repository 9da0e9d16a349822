// Vectors: V neighbouring positions of one axis, which a thread moves with one access.

// Lanes `first` to `last` lie on the axis, and lane `first` is at position `at`. A vector that is not `inside` the axis
// stands in for its first one, so that it can be loaded without a branch. Only one that is `live` is stored.
template <int V, class Index>
struct Span {
  Index at;
  int first, last;
  bool inside, live;

  DEVICE Index end() const { return at + (last - first); }
  DEVICE Index position(int lane) const { return at + (lane - first); }
  DEVICE Index nearest(int lane) const { return position(lane < first ? first : least(lane, last)); }
  DEVICE bool has(int lane) const { return first <= lane && lane <= last; }
  DEVICE bool whole() const { return last - first == V - 1; }
  DEVICE unsigned mask() const { return (2u << last) - (1u << first); }
  DEVICE Span after(Index start) const { return {start + at, first, last, inside, live}; }
  // What may be read through the address of lane `first`: no other lane, if the address jumps within the vector.
  DEVICE Span readable(bool steady) const { return {at, first, steady ? last : first, inside, live}; }
};

// Vector `number` of an axis whose first `peel` lanes lie before its start. Unless `Ragged`, all are whole.
template <int V, bool Ragged, class Index>
DEVICE Span<V, Index> span(Index number, Index size, Index peel, bool wanted) {
  const bool inside = number * V < size + peel;
  const Index start = inside ? number * V : 0;
  if constexpr (!Ragged) return {start, 0, V - 1, inside, inside && wanted};
  const int first = start == 0 ? int(peel) : 0;
  return {start + first - peel, first, int(least<Index>(size + peel - start, V)) - 1, inside, inside && wanted};
}

// How many elements `p` lies past the start of an aligned vector.
template <int V, class T>
DEVICE unsigned phase(const T* p) {
  return unsigned(reinterpret_cast<uint64>(p)) / unsigned(sizeof(T)) % V;
}

template <class T, int V, class Wide>
DEVICE void unpack(Wide (&lanes)[V], Chunk<V * sizeof(T)> chunk) {
  EACH(l, V) {
    const unsigned word = chunk.words[l * sizeof(T) / 4];
    if constexpr (same<T, BFloat>) lanes[l] = bit_cast<float>(l % 2 ? word & 0xffff0000u : word << 16);
    else if constexpr (sizeof(T) == 16) lanes[l] = bit_cast<T>(chunk);
    else if constexpr (sizeof(T) == 8) lanes[l] = bit_cast<T>(uint64(chunk.words[2 * l + 1]) << 32 | word);
    else if constexpr (sizeof(T) == 4) lanes[l] = bit_cast<T>(word);
    else if constexpr (sizeof(T) == 2) lanes[l] = widen(bit_cast<T>(uint16(word >> l % 2 * 16)));
    else lanes[l] = widen(bit_cast<T>(uint8(word >> l % 4 * 8)));
  }
}

template <class T, int V, class Wide>
DEVICE Chunk<V * sizeof(T)> pack(const Wide (&lanes)[V]) {
  Chunk<V * sizeof(T)> chunk = {};
  if constexpr (same<T, Half> || same<T, BFloat>) {
    EACH(w, (V + 1) / 2) {
      const float low = lanes[2 * w], high = lanes[(2 * w + 1) % V];
      chunk.words[w] = same<T, Half> ? pack_half2(low, high) : pack_bfloat2(low, high);
    }
  } else if constexpr (sizeof(T) == 16) {
    chunk = bit_cast<Chunk<16>>(lanes[0]);
  } else {
    EACH(l, V) {
      const T lane = narrow<T>(lanes[l]);
      unsigned* word = chunk.words + l * sizeof(T) / 4;
      if constexpr (sizeof(T) == 8) word[0] = uint32(bit_cast<uint64>(lane)), word[1] = bit_cast<uint64>(lane) >> 32;
      else if constexpr (sizeof(T) == 4) *word = bit_cast<uint32>(lane);
      else if constexpr (sizeof(T) == 2) *word |= uint32(bit_cast<uint16>(lane)) << l % 2 * 16;
      else *word |= uint32(bit_cast<uint8>(lane)) << l % 4 * 8;
    }
  }
  return chunk;
}

// In loads and stores, `p[i]` is the element of lane `v.first`. The width suits the types that make up most of
// the traffic, so a vector of another may be too long for one access.

template <int V, class Wide, class T, class Index>
DEVICE void load_by_lane(Wide (&lanes)[V], const T* p, Index i, Span<V, Index> v) {
  EACH(l, V) lanes[l] = widen(p[offset(i + v.nearest(l) - v.at)]);
}

template <int V, class Wide, class T, class Index>
DEVICE void load(Wide (&lanes)[V], const T* p, Index i, Span<V, Index> v) {
  if constexpr (V * sizeof(T) > 16) load_by_lane(lanes, p, i, v);
  else unpack<T>(lanes, load_chunk<V * sizeof(T)>(p + offset(i - v.first)));
}

// For a vector at any address: load the aligned chunks that hold its two ends, and shift them into place.
template <int V, class Wide, class T, class Index>
DEVICE void load_shifted(Wide (&lanes)[V], const T* p, Index i, Span<V, Index> v) {
  constexpr int Bytes = V * sizeof(T), Words = Bytes / 4;
  if constexpr (Bytes < 4 || Bytes > 16) {
    load_by_lane(lanes, p, i, v);
  } else {
    const int ahead = (phase<V>(p) + unsigned(i)) % V, reach = (ahead + v.last - v.first) & V;
    const Chunk<Bytes> low = load_chunk<Bytes>(p + offset(i - ahead));
    const Chunk<Bytes> high = load_chunk<Bytes>(p + offset(i - ahead + reach));
    const unsigned shift = ((ahead - v.first) & (V - 1)) * sizeof(T);
    unsigned words[2 * Words];
    EACH(w, Words) words[w] = low.words[w], words[Words + w] = high.words[w];
    if constexpr (Words == 4) EACH(w, 6) words[w] = shift & 8 ? words[w + 2] : words[w];
    if constexpr (Words >= 2 && sizeof(T) < 8) EACH(w, Words + 1) words[w] = shift & 4 ? words[w + 1] : words[w];
    Chunk<Bytes> shifted;
    EACH(w, Words) shifted.words[w] = sizeof(T) < 4 ? funnel_right(words[w], words[w + 1], 8 * shift) : words[w];
    unpack<T>(lanes, shifted);
  }
}

// Asks the L2 cache for `count` elements from `first` on, as far as they are among the `total` of `p`.
template <class Index, class T>
DEVICE void prefetch(const T* p, Index first, Index count, Index total) {
  if (first >= total) return;
  const uint64 start = reinterpret_cast<uint64>(p);
  const uint64 begin = (start + uint64(first) * sizeof(T) + 15) / 16 * 16;
  const uint64 end = (start + uint64(least(first + count, total)) * sizeof(T)) / 16 * 16;
  if (begin < end) prefetch_chunks(reinterpret_cast<const void*>(begin), end - begin);
}

// Unless `Aligned` promises it, the address decides between one access and one for each lane.
template <bool Aligned, int V, class Wide, class T, class Index>
DEVICE void store(T* p, Index i, const Wide (&lanes)[V], Span<V, Index> v) {
  if (!v.live) return;
  p += offset(i - v.first);
  constexpr int N = V * sizeof(T) > 16 ? 16 / sizeof(T) : V;
  if (v.whole() && (Aligned || phase<N>(p) == 0)) {
    EACH(k, V / N) {
      Wide part[N];
      EACH(l, N) part[l] = lanes[k * N + l];
      store_chunk(p + k * N, pack<T>(part));
    }
  } else {
    EACH(l, V) if (v.has(l)) p[l] = narrow<T>(lanes[l]);
  }
}

// `lanes[lane] = x` in a loop that is not unrolled, where that would move the lanes out of registers.
template <int V, class T>
DEVICE void set_lane(T (&lanes)[V], int lane, T x) {
  EACH(l, V) lanes[l] = l == lane ? x : lanes[l];
}

// Skips a place after every 32, so that the same lane of neighbouring vectors lies in different banks.
DEVICE unsigned padded(unsigned position) { return position + position / 32; }

// A thread's own copy of a vector in shared memory, for a later pass.
template <class T, int V, class Wide>
DEVICE void stash(uint8* cells, unsigned cell, const Wide (&lanes)[V]) {
  store_chunk(cells + cell * unsigned(V * sizeof(T)), pack<T>(lanes));
}

template <class T, int V>
struct alignas(V * sizeof(T)) Cell { T elements[V]; };

template <class T, int V, class Wide>
DEVICE void unstash(Wide (&lanes)[V], const uint8* cells, unsigned cell) {
  const Cell<T, V> found = reinterpret_cast<const Cell<T, V>*>(cells)[cell];
  if constexpr (sizeof(found) >= 4) unpack<T>(lanes, bit_cast<Chunk<sizeof(found)>>(found));
  else EACH(l, V) lanes[l] = widen(found.elements[l]);
}

// Elements that a block collects in shared memory, at the alignment of their target, and then writes as whole vectors.
template <class T, int V>
struct Run {
  T* target;
  T* copy;

  DEVICE void flush(unsigned count) const {
    const int ahead = phase<V>(target), end = count;
    const int threads = blockDim.x * blockDim.y, mine = threadIdx.y * blockDim.x + threadIdx.x;
    const int first = least((V - ahead) % V, end), last = first + (end - first) / V * V;
    for (int i = first + mine * V; i < last; i += threads * V)
      *reinterpret_cast<Cell<T, V>*>(target + i) = *reinterpret_cast<const Cell<T, V>*>(copy + i);
    const int stray = mine < first ? mine : last + mine - first;
    if (stray < end) target[stray] = copy[stray];
  }
};

template <int V, class T>
DEVICE Run<T, V> run_of(T* target, uint8* shared) {
  return {target, reinterpret_cast<T*>(shared) + phase<V>(target)};
}

// A convolution as a product of windows and filters. A block makes a tile of pixels by filters. It goes through the
// depth in steps of 128 bytes, which are copied from the image to shared memory several steps ahead of their use.
// A product of matrices of bytes is the same work, with a group for each matrix of the batch.

// The sizes of a layer. Those of its weight are mostly literals, which the compiler folds into the code.
template <class Index>
struct Layer {
  Index pixels, groups, filters, depth;
};

// One block's work. The `parts` blocks of a cluster share a tile, and each takes a part of the depth.
// The sums end up in shared memory, as lines along the filters, or with `Planar` along the pixels.
template <class T, class W, class Index, int Pixels, int Filters, int WarpsDown, int WarpsAcross, bool Planar>
struct ConvolutionTile {
  using Sum = SumOf<T>;
  static constexpr int Threads = 32 * WarpsDown * WarpsAcross, Vector = 16 / sizeof(T), Step = 8 * Vector;
  static constexpr int Lines = Planar ? Filters : Pixels, Length = Planar ? Pixels : Filters;
  static constexpr int Pitch = Length + (Planar ? 4 : 8);

  Layer<Index> layer;
  Index first_pixel, first_filter;
  unsigned parts, part, group;

  DEVICE ConvolutionTile(Layer<Index> sizes, unsigned part_count) : layer(sizes), parts(part_count) {
    const unsigned across = (layer.filters + Filters - 1) / Filters, groups = layer.groups;
    const unsigned tile = blockIdx.x >> count_bits(parts - 1);
    part = blockIdx.x & (parts - 1);
    first_filter = Index(tile % across) * Filters;
    group = tile / across % groups;
    first_pixel = Index(tile / across / groups) * Pixels;
  }

  // `window(group, pixel, position)` and `filter(group, filter, position)` give a `Place`.
  template <int Stages, Units By, class Window, class Filter>
  DEVICE void multiply(Window window, Filter filter) const {
    constexpr int Down = Pixels / WarpsDown / 16, Across = Filters / WarpsAcross / 8;
    constexpr unsigned StageBytes = (Pixels + Filters) * 128;
    const unsigned steps = (layer.depth + Step - 1) / Step;
    const unsigned lane = threadIdx.x % 32, warp = threadIdx.x / 32;
    const unsigned top = warp % WarpsDown * 16, left = warp / WarpsDown * Across * 8;
    uint8* const stages = shared_memory() + -shared_address(shared_memory()) % 1024;
    const unsigned first = steps * part >> count_bits(parts - 1), end = steps * (part + 1) >> count_bits(parts - 1);
    const auto start_step = [&](unsigned step, unsigned stage) {
      if (step < end) {
        uint8* const target = stages + stage * StageBytes;
        copy<Pixels>(target, window, first_pixel, layer.pixels, step);
        copy<Filters>(target + Pixels * 128, filter, first_filter, layer.filters, step);
      }
      commit_copies();
    };

    using Sums = WarpSums<T, W, Down, Across, 16 * WarpsDown, By>;
    Sums mine;
    EACH(stage, Stages - 1) start_step(first + stage, stage);
    _Pragma("unroll 1") for (unsigned step = first, stage = 0; step < end; ++step) {
      wait_copies<Stages - 2>();
      const uint8* const operands = stages + stage * StageBytes;
      uint8* const lows = stages + least<unsigned>(Stages, steps) * StageBytes + step % 2 * Filters * 128;
      if constexpr (Sums::Grouped && Sums::Split) EACH(k, Filters * 8 / Threads)
        Sums::split_filters(operands + Pixels * 128 + own_vector(k), lows + own_vector(k));
      if constexpr (Sums::Grouped) publish_to_group_mma();
      __syncthreads();
      mine.add_step(operands + top * 128, operands + (Pixels + left) * 128, lows + left * 128, lane,
                    [&] { start_step(step + Stages - 1, stage ? stage - 1 : Stages - 1); });
      stage = stage + 1 < Stages ? stage + 1 : 0;
    }

    __syncthreads();
    EACH(i, Down) EACH(j, Across) EACH(h, 2) {
      const unsigned pixel = top + i * 16 * WarpsDown + h * 8 + lane / 4, even = left + j * 8 + lane % 4 * 2;
      const Cell<Sum, 2> two = {{mine.total(i, j, 2 * h), mine.total(i, j, 2 * h + 1)}};
      if constexpr (Planar) EACH(k, 2) *sums<1>(even + k, pixel) = {{two.elements[k]}};
      else *sums<2>(pixel, even) = two;
    }
    if (parts > 1) add_parts();
    __syncthreads();
  }

  // `finish(values, vector, lines, wanted)` gets the same vector, of `Width` sums, of each of `Unroll` lines.
  template <int Width, int Unroll, class Finish>
  DEVICE void store(Finish finish) const {
    constexpr int Vectors = Length / Width, Abreast = Threads / Vectors, Piece = Width < 4 ? Width : 4;
    const Index first = Planar ? first_filter : first_pixel, count = Planar ? layer.filters : layer.pixels;
    const Index base = Index(group) * layer.filters;
    const unsigned along = threadIdx.x % Vectors * Width;
    const bool is_filter = Planar || first_filter + along < layer.filters;
    const Index vector = ((Planar ? first_pixel : base + first_filter) + along) / Width;
    _Pragma("unroll 1") for (unsigned top = first_line(part) + threadIdx.x / Vectors; top < first_line(part + 1);
                             top += Unroll * Abreast) {
      Sum values[Unroll][Width];
      Index lines[Unroll];
      bool wanted[Unroll];
      EACH(u, Unroll) {
        const bool is_ours = top + u * Abreast < first_line(part + 1);
        const unsigned line = is_ours ? top + u * Abreast : top;
        wanted[u] = is_ours && is_filter && first + line < count;
        lines[u] = (Planar ? base : 0) + least<Index>(first + line, count - 1);
        EACH(k, Width / Piece) {
          const Cell<Sum, Piece> piece = *sums<Piece>(line, along + k * Piece);
          EACH(l, Piece) values[u][k * Piece + l] = piece.elements[l];
        }
      }
      finish(values, vector, lines, wanted);
    }
    if (parts > 1) cluster_wait();  // Its sums must stay until the others have read them.
  }

 private:
  DEVICE unsigned first_line(unsigned of_part) const { return Lines * of_part >> count_bits(parts - 1); }

  template <int V>
  DEVICE Cell<Sum, V>* sums(unsigned line, unsigned along) const {
    return reinterpret_cast<Cell<Sum, V>*>(shared_memory() + 4 * (line * Pitch + along));
  }

  // Where the vectors lie that this thread copies.
  static DEVICE unsigned own_vector(int k) { return k * Threads * 16 + swizzled(threadIdx.x / 8, threadIdx.x % 8); }

  // Rows beyond the last repeat it, which costs no test in each step. But a product of bytes may have a single row,
  // and all blocks would then queue for the same line of the cache.
  template <int Rows, class Source>
  DEVICE void copy(uint8* target, Source source, Index first, Index count, unsigned step) const {
    const unsigned row = threadIdx.x / 8, vector = threadIdx.x % 8;
    const Index position = Index(step) * Step + vector * Vector;
    const bool exists = layer.depth % Step == 0 || position < layer.depth;
    EACH(k, Rows * 8 / Threads) {
      const Index line = first + row + k * Threads / 8;
      const auto from = source(group, least<Index>(line, count - 1), position);
      copy_async<16>(target + own_vector(k), from.address, from.inside && exists && (sizeof(T) > 1 || line < count));
    }
  }

  // Each block adds up its own share of the lines, always in the order of the parts.
  DEVICE void add_parts() const {
    cluster_arrive();
    cluster_wait();
    for (unsigned at = first_line(part) * Length + threadIdx.x * 4; at < first_line(part + 1) * Length; at += Threads * 4) {
      Cell<Sum, 4>* const own = sums<4>(at / Length, at % Length);
      Cell<Sum, 4> shares[8] = {};
      EACH(k, 8) if (k < parts) shares[k] = *cluster_peer(own, k);
      EACH(k, 7) EACH(l, 4) shares[0].elements[l] = plus(shares[0].elements[l], shares[k + 1].elements[l]);
      *own = shares[0];
    }
    cluster_arrive();
  }
};

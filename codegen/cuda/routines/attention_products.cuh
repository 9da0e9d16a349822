// Two ways to multiply attention's tiles: queries with keys, and weights with values.
//
// `start` and `fetch` begin to load what `advance` then waits for; all threads call these three. `multiply` and
// `weigh` are called by teams of TEAM_ROWS rows. Operands come as functions that give the address of an element.

namespace attention {

// Rows in shared memory, cut into panels of 128 bytes. Their chunks of 16 bytes are permuted, so that eight rows
// have the same chunk in different banks.
template <class T, int Rows, int Width>
struct Tile {
  static constexpr int V = 16 / sizeof(T), CHUNKS = Width / V, PANEL = Rows * 128, BYTES = (CHUNKS + 7) / 8 * PANEL;
  uint8* base;

  DEVICE uint8* at(unsigned row, unsigned chunk) const {
    return base + chunk / 8 * PANEL + row * 128 + (chunk % 8 ^ row % 8) * 16;
  }

  DEVICE GroupOperand operand(unsigned row, unsigned chunk) const {
    return {base, chunk / 8 * PANEL + row * 128 + chunk % 8 * 16};
  }

  // All beyond `rows` and `width` becomes 0.
  template <bool Aligned, int Threads, class Address, class Index>
  DEVICE void fill(Address address, Index rows, Index width) const {
    constexpr int Across = CHUNKS % 8 ? 4 : 8, Down = Threads / Across;
    const unsigned top = threadIdx.x % Threads / Across, left = threadIdx.x % Across;
    EACH(pass, (Rows + Down - 1) / Down) {
      const unsigned r = top + pass * Down;
      if (Rows % Down && r >= Rows) break;
      const T* source = address(unsigned(least<Index>(r, rows - 1)), left * V);
      EACH(k, CHUNKS / Across) {
        const unsigned chunk = left + k * Across;
        T* target = reinterpret_cast<T*>(Down % 8 ? at(r, chunk) : at(top, chunk) + pass * Down * 128);
        const auto is_inside = [&](int l) { return r < rows && chunk * V + l < width; };
        if constexpr (Aligned) copy_async<16>(target, source + k * Across * V, is_inside(0));
        else EACH_ROLLED(l, V) target[l] = is_inside(l) ? source[k * Across * V + l] : T{};
      }
    }
  }
};

// A float is the sum of its leading bits, which are all that TF32 sees, and this.
DEVICE unsigned trailing(unsigned bits) {
  return bit_cast<unsigned>(bit_cast<float>(bits) - bit_cast<float>(bits & 0xffffe000u));
}

// A product of floats as three in TF32. The two small ones have a sum of their own, which keeps them from being
// truncated, and an infinite product from becoming NaN.
struct Compensated {
  float large[4] = {}, small[4] = {};

  DEVICE void add(const unsigned (&a)[4], unsigned b0, unsigned b1) {
    mma_tf32(large, a, b0, b1);
    mma_tf32(small, a, trailing(b0), trailing(b1));
    mma_tf32(small, {trailing(a[0]), trailing(a[1]), trailing(a[2]), trailing(a[3])}, b0, b1);
  }
  DEVICE float sum(int i) const { return isinf(large[i]) ? large[i] : large[i] + small[i]; }
};

// On tensor cores, from two stages of shared memory. With `Grouped`, four warps work as one if the target allows.
template <class T, int Rows, int Keys, int Depth, int Width, bool Aligned, bool Grouped>
class TensorCores {
  using QueryTile = Tile<T, Rows, Depth>;
  using KeyTile = Tile<T, Keys, Depth>;
  using ValueTile = Tile<T, Keys, Width>;
  static constexpr int THREADS = 2 * Rows, STEPS = KeyTile::CHUNKS / 2, STAGE = KeyTile::BYTES + ValueTile::BYTES;
  static constexpr bool GROUPED = Grouped && HAS_GROUP_MMA;
  // Queries that fit into registers only pass through the second stage. Others stay behind it.
  static constexpr bool HELD = !Grouped && STEPS <= 8;

  const unsigned lane = threadIdx.x % 32, team = shuffle_from(threadIdx.x / 128 * 64, 0);
  uint8* const memory = shared_memory() + -shared_address(shared_memory()) % 1024;
  unsigned stage = STAGE;  // The offset of the current one.
  unsigned held[HELD ? STEPS : 1][4];

  DEVICE QueryTile queries() const { return {memory + (HELD ? 1 : 2) * STAGE}; }
  DEVICE KeyTile keys(unsigned of) const { return {memory + of}; }
  DEVICE ValueTile values(unsigned of) const { return {memory + of + KeyTile::BYTES}; }

  DEVICE void load_queries(unsigned (&a)[4], int step) const {
    load_matrices<false>(a, queries().at(threadIdx.x / 32 * 16 + lane % 16, 2 * step + lane / 16));
  }

  static DEVICE void mma(float (&c)[4], const unsigned (&a)[4], unsigned b0, unsigned b1) {
    if constexpr (same<T, Half>) mma_half(c, a, b0, b1);
    else mma_bfloat(c, a, b0, b1);
  }

  template <class Word, int Count>
  static DEVICE void pin_all(Word (&fragments)[Count][4]) {
    EACH(n, Count) EACH(i, 4) pin(fragments[n][i]);
  }

  // Calls `take(n, a, b0, b1)` for each step of the product with keys 8*n to 8*n + 7.
  template <class Take>
  DEVICE void each_step(Take take) const {
    EACH(step, STEPS) {
      unsigned a[4], b[4];
      if constexpr (HELD) EACH(i, 4) a[i] = held[step][i];
      else load_queries(a, step);
      EACH(n, Keys / 16) {
        load_matrices<false>(b, keys(stage).at(16 * n + lane / 16 * 8 + lane % 8, 2 * step + lane / 8 % 2));
        EACH(k, 2) take(2 * n + k, a, b[2 * k], b[2 * k + 1]);
      }
    }
  }

  DEVICE void weigh_halves(float (&weighted)[Width / 8][4], const float (&weights)[Keys / 8][4]) const {
    unsigned a[Keys / 16][4], b[4];
    EACH(step, Keys / 16) EACH(i, 4) {
      const float* pair = weights[2 * step + i / 2] + i % 2 * 2;
      a[step][i] = pack<T, 2, float>({pair[0], pair[1]}).words[0];
    }
    if constexpr (GROUPED) {
      pin_all(a), pin_all(weighted), begin_group_mma();
      EACH(step, Keys / 16) EACH(n, Width / 64)
        group_mma<same<T, BFloat>, true>(weighted + 8 * n, a[step], values(stage).operand(16 * step, 8 * n), true);
      commit_group_mma(), wait_group_mma(), pin_all(weighted);
    } else {
      EACH(step, Keys / 16) EACH(n, Width / 16) {
        load_matrices<true>(b, values(stage).at(16 * step + lane % 16, 2 * n + lane / 16));
        EACH(k, 2) mma(weighted[2 * n + k], a[step], b[2 * k], b[2 * k + 1]);
      }
    }
  }

  // The keys are taken in the order in which lanes hold their weights. Each tile has a sum of its own, because
  // a long one would drift.
  DEVICE void weigh_floats(float (&weighted)[Width / 8][4], const float (&weights)[Keys / 8][4]) const {
    EACH(n, Width / 8) {
      Compensated product;
      EACH(step, Keys / 8) {
        unsigned a[4], b[2];
        EACH(i, 4) a[i] = bit_cast<unsigned>(weights[step][i % 2 * 2 + i / 2]);
        EACH(k, 2) {
          const uint8* chunk = values(stage).at(8 * step + lane % 4 * 2 + k, 2 * n + lane / 16);
          b[k] = reinterpret_cast<const unsigned*>(chunk)[lane / 4 % 4];
        }
        product.add(a, b[0], b[1]);
      }
      EACH(i, 4) weighted[n][i] += product.sum(i);
    }
  }

 public:
  using Element = T;
  static constexpr int ROWS = Rows, KEYS = Keys, WIDTH = Width, TEAM_ROWS = GROUPED ? 64 : 16;
  static constexpr bool ALIGNED = Aligned;

  template <class Query, class Index, class Fetch>
  DEVICE void start(Query query, Index depth, Fetch fetch_first) {
    queries().template fill<Aligned, THREADS>(query, Index(Rows), depth);
    commit_copies();
    fetch_first();
    if constexpr (HELD) {
      wait_copies<1>();
      __syncthreads();
      EACH(step, STEPS) load_queries(held[step], step);
    }
  }

  template <class Key, class Value, class Index>
  DEVICE void fetch(Key key, Value value, Index first, Index end, Index depth, Index width) const {
    const auto fill = [&](Index rows) {
      const auto tile_key = [&](unsigned j, unsigned column) { return key(first + j, column); };
      const auto tile_value = [&](unsigned j, unsigned column) { return value(first + j, column); };
      keys(STAGE - stage).template fill<Aligned, THREADS>(tile_key, rows, depth);
      values(STAGE - stage).template fill<Aligned, THREADS>(tile_value, rows, width);
    };
    if (Aligned && first + Keys <= end) fill(Keys);  // A copy of the code that needs no checks.
    else if (first < end) fill(end - first);
    commit_copies();
  }

  DEVICE void advance() {
    wait_copies<0>();
    if constexpr (GROUPED) publish_to_group_mma();
    __syncthreads();
    stage = STAGE - stage;
  }

  template <class Query, class Key, class Index, class Work>
  DEVICE void multiply(float (&scores)[Keys / 8][4], Query, Key, Index, Work meanwhile) {
    if constexpr (GROUPED) {
      const QueryTile own{queries().at(team, 0)};
      begin_group_mma();
      EACH(step, STEPS)
        group_mma<same<T, BFloat>>(scores, own.operand(0, 2 * step), keys(stage).operand(0, 2 * step), step > 0);
      commit_group_mma();
      meanwhile();
      wait_group_mma(), pin_all(scores);
    } else if constexpr (sizeof(T) == 2) {
      meanwhile();
      EACH(n, Keys / 8) EACH(i, 4) scores[n][i] = 0;
      each_step([&](int n, const unsigned (&a)[4], unsigned b0, unsigned b1) { mma(scores[n], a, b0, b1); });
    } else {
      meanwhile();
      Compensated products[Keys / 8];
      each_step([&](int n, const unsigned (&a)[4], unsigned b0, unsigned b1) { products[n].add(a, b0, b1); });
      EACH(n, Keys / 8) EACH(i, 4) scores[n][i] = products[n].sum(i);
    }
  }

  template <class Value, class Index>
  DEVICE void weigh(float (&weighted)[Width / 8][4], const float (&weights)[Keys / 8][4], Value, Index, Index) const {
    if constexpr (sizeof(T) == 2) weigh_halves(weighted, weights);
    else weigh_floats(weighted, weights);
  }
};

// c += a * b for 8 by 8 sums and a depth of 4. A lane has element lane % 4 of row, and of column, lane / 4.
template <class R>
DEVICE void add_product(R* c, R a, R b) {
  if constexpr (same<R, double> && HAS_DOUBLE_MMA) {
    mma_double(c, a, b);
  } else {
    const auto from = [](R x, unsigned lane) {
      Chunk<sizeof(R)> bits = bit_cast<Chunk<sizeof(R)>>(x);
      for (unsigned& word : bits.words) word = shuffle_from(word, lane);
      return bit_cast<R>(bits);
    };
    EACH_ROLLED(k, 4) {
      const R left = from(a, threadIdx.x / 4 * 4 + k);
      EACH(e, 2) c[e] += left * from(b, threadIdx.x % 4 * 8 + 4 * e + k);
    }
  }
}

// Straight from global memory, at full precision: for any type and any depth.
template <class T, int Rows, int Keys, int Width>
struct Unstaged {
  using Element = T;
  using R = Real<T>;
  static constexpr int ROWS = Rows, KEYS = Keys, WIDTH = Width, TEAM_ROWS = 16;
  static constexpr bool ALIGNED = false;

  const unsigned line = threadIdx.x % 32 / 4, member = threadIdx.x % 4;

  template <class... Unused> DEVICE void start(Unused...) const {}
  template <class... Unused> DEVICE void fetch(Unused...) const {}
  DEVICE void advance() const {}

  template <class Query, class Key, class Index, class Work>
  DEVICE void multiply(R (&scores)[Keys / 8][4], Query query, Key key, Index depth, Work) const {
    EACH(n, Keys / 8) EACH(i, 4) scores[n][i] = 0;
#pragma unroll 2
    for (Index d = member; d - member < depth; d += 4) {
      R a[2];
      EACH(h, 2) a[h] = d < depth ? widen(*query(threadIdx.x / 32 * 16 + line + 8 * h, d)) : 0;
      EACH(n, Keys / 8) {
        const R b = d < depth ? widen(*key(8 * n + line, d)) : 0;
        EACH(h, 2) add_product(scores[n] + 2 * h, a[h], b);
      }
    }
  }

  // The keys are taken in the order in which lanes hold their weights.
  template <class Value, class Index>
  DEVICE void weigh(R (&weighted)[Width / 8][4], const R (&weights)[Keys / 8][4], Value value, Index keys,
                    Index width) const {
    EACH(step, Keys / 8) EACH(e, 2) EACH(n, Width / 8) {
      const unsigned j = 8 * step + 2 * member + e, column = 8 * n + line;
      const R b = j < keys && column < width ? widen(*value(j, column)) : 0;
      EACH(h, 2) add_product(weighted[n] + 2 * h, weights[step][2 * h + e], b);
    }
  }
};

}  // namespace attention

// Attention without its matrix of scores: a block takes some rows through the keys tile by tile, and keeps for
// each row the greatest score so far, and the sum of weights and of weighted values relative to it.
//
// A warp has 16 rows, laid out as the tensor cores have them: element [n][2*h + e] of a lane is in row
// lane/4 + 8*h and in column 8*n + 2*(lane % 4) + e.

namespace attention {

template <class T> using Real = decltype(widen(T{}));

// The rows whose result is 0, where a softmax would give NaN.
enum class Zeros { NONE, HIDDEN, UNDEFINED };

template <class Index>
struct Sizes {
  Index problems, rows, keys, depth, width;
  Index splits;  // So many blocks share the keys of a row.
};

// The work of one block.
template <class Index>
struct Portion {
  Index problem, row, column, split;
};

// Under a causal mask the last rows take longest, so they go first: those of `together` problems side by side,
// or else the long blocks of the last problem would start late and end alone.
template <int Rows, int Width, class Index>
DEVICE Portion<Index> portion(const Sizes<Index>& sizes, Index together) {
  const Index tiles = (sizes.rows + Rows - 1) / Rows;
  const Index first = blockIdx.x / (tiles * together) * together, turn = blockIdx.x - first * tiles;
  const Index count = together == 1 ? 1 : least(together, sizes.problems - first);
  const Index part = blockIdx.y / sizes.splits, split = blockIdx.y % sizes.splits;
  return {first + turn % count, (tiles - 1 - turn / count) * Rows, part * Width, split};
}

// Of keys.
template <class Index>
struct Range {
  Index first, end;
};

template <class Index>
DEVICE Range<Index> clamped(int64 first, int64 end, Index keys) {
  return {first < 0 ? 0 : Index(least<int64>(first, keys)), end < 0 ? 0 : Index(least<int64>(end, keys))};
}

DEVICE float two_to(float x) { return fast_exp2(x); }
DEVICE double two_to(double x) { return exp2(x); }

// A NaN score need not win here, since it spoils the sum.
DEVICE float larger(float a, float b) { return fmaxf(a, b); }
DEVICE double larger(double a, double b) { return fmax(a, b); }
template <class Integer> DEVICE Integer larger(Integer a, Integer b) { return a > b ? a : b; }

// Over each `Lanes` neighbours. Four of them share a row.
template <int Lanes, class X, class Combine>
DEVICE X across(X x, Combine combine) {
  EACH(step, 5) if (1 << step < Lanes) x = combine(x, shuffled(x, 1 << step));
  return x;
}

template <int Lanes, class X>
DEVICE X greatest(X x) {
  return across<Lanes>(x, [](X a, X b) { return larger(a, b); });
}

// What scores are measured from. While all are hidden, any finite number gives them the weight 0.
template <class R> DEVICE R origin(R peak) { return peak == -infinity<R>() ? R(0) : peak; }

template <Zeros Which, class R>
DEVICE R normalised(R weighted, R total) {
  if (Which == Zeros::UNDEFINED && total != total) return 0;
  return weighted * (Which != Zeros::NONE && total == 0 ? R(0) : 1 / total);
}

// The running softmax of a lane's two rows. A weight is 2^(slope * (score - peak)).
template <class T, int Width>
struct State {
  using R = Real<T>;
  R peak[2] = {-infinity<R>(), -infinity<R>()}, total[2] = {};
  R weighted[Width / 8][4] = {};

  // Turns a tile of scores into weights.
  template <int Count>
  DEVICE void take(R (&scores)[Count][4], R slope) {
    R top[2], shift[2];
    EACH(h, 2) {
      top[h] = peak[h];
      EACH(n, Count) top[h] = larger(top[h], larger(scores[n][2 * h], scores[n][2 * h + 1]));
      top[h] = greatest<4>(top[h]);
      shift[h] = origin(top[h]) * slope;
    }
    if (lanes_voting(top[0] != peak[0] || top[1] != peak[1])) {
      EACH(h, 2) {
        const R decay = two_to((peak[h] - origin(top[h])) * slope);
        peak[h] = top[h], total[h] *= decay;
        EACH(n, Width / 8) EACH(e, 2) weighted[n][2 * h + e] *= decay;
      }
    }
    // The rounding error of `shift` hides behind that of half precision, unless the peak is large.
    if (sizeof(T) > 2 || lanes_voting(fabsf(shift[0]) + fabsf(shift[1]) > 512)) {
      EACH(n, Count) EACH(i, 4) scores[n][i] -= origin(peak[i / 2]);
      shift[0] = shift[1] = 0;
    }
    EACH(n, Count) EACH(i, 4) total[i / 2] += scores[n][i] = two_to(scores[n][i] * slope - shift[i / 2]);
  }
};

// Stores row `h` of a lane's two, in columns up to `width`.
template <bool Aligned, class T, int Count, class Index>
DEVICE void store_row(T* row, const Real<T> (&results)[Count][4], int h, Index width, bool wanted) {
  const unsigned member = threadIdx.x % 4;
  if constexpr (Aligned && sizeof(T) == 2) {
    // Neighbours swap pairs, so that each store fills whole sectors.
    EACH(n, Count / 2) {
      unsigned pairs[2];
      EACH(k, 2) pairs[k] = pack<T, 2, float>({results[2 * n + k][2 * h], results[2 * n + k][2 * h + 1]}).words[0];
      const bool odd = member % 2;
      const unsigned got = shuffle_xor(odd ? pairs[0] : pairs[1], 1), column = 16 * n + 8 * odd + member / 2 * 4;
      if (wanted && column < width) store_chunk<8>(row + column, {{odd ? got : pairs[0], odd ? pairs[1] : got}});
    }
  } else {
    EACH(n, Count) {
      const Real<T> pair[2] = {results[n][2 * h], results[n][2 * h + 1]};
      const unsigned column = 8 * n + 2 * member;
      if constexpr (Aligned) {
        if (wanted && column < width) store_chunk(row + column, pack<T>(pair));
      } else {
        EACH(e, 2) if (wanted && column + e < width) row[column + e] = narrow<T>(pair[e]);
      }
    }
  }
}

// Where a block that saw only some keys leaves a row: the weighted values, then the peak and the total.
template <class R, class Index>
DEVICE R* partial(uint8* scratch, const Sizes<Index>& sizes, Index problem, Index row, Index split) {
  const uint64 number = (uint64(problem) * sizes.rows + row) * sizes.splits + split;
  return reinterpret_cast<R*>(scratch) + number * (sizes.width + 2);
}

// `Products` multiplies the tiles. The operands and `result` give the address of [problem, row, column].
// A row sees the keys `visible(row)`, neither end of which falls from one row to the next; and the block may
// leave out those that are not `needed`. `score(problem, row, key, product)` is called only at places that
// exist, and so is `score_pair(problem, row, key, products)`, which does the same in place for an even key and
// the next. With `Split` the results go to `scratch`, for `merge` to finish.
template <class Products, Zeros Which, bool Split, class Index, class Query, class Key, class Value, class Visible,
          class Score, class ScorePair, class Result>
DEVICE void attend(const Sizes<Index>& sizes, const Portion<Index>& at, Range<Index> needed,
                   Real<typename Products::Element> slope, uint8* scratch, Query query, Key key, Value value,
                   Visible visible, Score score, ScorePair score_pair, Result result) {
  using T = typename Products::Element;
  using R = Real<T>;
  constexpr int Keys = Products::KEYS, Width = Products::WIDTH, Team = Products::TEAM_ROWS;
  const unsigned lane = threadIdx.x % 32, warp = shuffle_from(threadIdx.x / 32, 0), team = warp * 16 / Team * Team;
  const auto row_at = [&](unsigned r) { return least<Index>(at.row + r, sizes.rows - 1); };
  const Index rows[2] = {row_at(warp * 16 + lane / 4), row_at(warp * 16 + lane / 4 + 8)};
  const Range<Index> top = visible(row_at(team)), bottom = visible(row_at(team + Team - 1));

  const Index start = larger(visible(at.row).first, needed.first) / Keys * Keys;
  const Index end = least(visible(row_at(Products::ROWS - 1)).end, (needed.end + Keys - 1) / Keys * Keys);

  const auto keys = [&](Index j, Index column) { return key(at.problem, j, column); };
  const auto values = [&](Index j, Index column) { return value(at.problem, j, at.column + column); };
  const Index width = sizes.width - at.column;
  Products products;
  const auto fetch = [&](Index first) { products.fetch(keys, values, first, end, sizes.depth, width); };
  const auto queries = [&](unsigned r, Index column) { return query(at.problem, row_at(r), column); };
  products.start(queries, sizes.depth, [&] { fetch(start); });

  State<T, Width> state;
  for (Index first = start; first < end; first += Keys) {
    products.advance();
    const auto fetch_next = [&] { fetch(first + Keys); };
    if (at.row + team >= sizes.rows || first >= bottom.end || first + Keys <= top.first) {
      fetch_next();
      continue;
    }
    R scores[Keys / 8][4];
    const auto key_at = [&](unsigned j) { return least<Index>(first + j, end - 1); };
    const auto tile_keys = [&](unsigned j, Index column) { return keys(key_at(j), column); };
    products.multiply(scores, queries, tile_keys, sizes.depth, fetch_next);
    const unsigned own = lane % 4 * 2;
    if (first >= bottom.first && first + Keys <= top.end) {
      EACH(n, Keys / 8) EACH(h, 2) score_pair(at.problem, rows[h], first + own + 8 * n, scores[n] + 2 * h);
    } else {
      const auto in_tile = [&](Index j) { return int(j < first ? 0 : least<Index>(j - first, Keys)) - int(own); };
      EACH(h, 2) {
        const int low = in_tile(visible(rows[h]).first), high = in_tile(visible(rows[h]).end);
        EACH(n, Keys / 8) EACH(e, 2) {
          R& x = scores[n][2 * h + e];
          const R found = score(at.problem, rows[h], key_at(own + 8 * n + e), x);
          x = low <= 8 * n + e && 8 * n + e < high ? found : -infinity<R>();
        }
      }
    }
    state.take(scores, slope);
    const auto tile_values = [&](unsigned j, Index column) { return values(first + j, column); };
    products.weigh(state.weighted, scores, tile_values, end - first, width);
  }

  wait_copies<0>();  // For the queries, if there was no key.
  EACH(h, 2) {
    const R total = across<4>(state.total[h], [](R a, R b) { return a + b; });
    const bool exists = at.row + warp * 16 + lane / 4 + 8 * h < sizes.rows;
    if constexpr (Split) {
      R* part = partial<R>(scratch, sizes, at.problem, rows[h], at.split);
      store_row<false>(part + at.column, state.weighted, h, width, exists);
      if (exists && at.column == 0 && lane % 4 == 0) part[sizes.width] = state.peak[h], part[sizes.width + 1] = total;
    } else {
      EACH(n, Width / 8) EACH(e, 2)
        state.weighted[n][2 * h + e] = normalised<Which>(state.weighted[n][2 * h + e], total);
      store_row<Products::ALIGNED>(result(at.problem, rows[h], at.column), state.weighted, h, width, exists);
    }
  }
}

// A block for each row.
template <class T, Zeros Which, class Index, class Result>
DEVICE void merge(const Sizes<Index>& sizes, Real<T> slope, uint8* scratch, Result result) {
  using R = Real<T>;
  const Index problem = blockIdx.x / sizes.rows, row = blockIdx.x % sizes.rows;
  const auto part = [&](Index split) { return partial<const R>(scratch, sizes, problem, row, split); };
  R peak = -infinity<R>();
  for (Index split = threadIdx.x % 32; split < sizes.splits; split += 32) peak = larger(peak, part(split)[sizes.width]);
  peak = greatest<32>(peak);
  for (Index column = threadIdx.x; column < sizes.width; column += blockDim.x) {
    R weighted = 0, total = 0;
#pragma unroll 8
    for (Index split = 0; split < sizes.splits; ++split) {
      const R decay = two_to((part(split)[sizes.width] - origin(peak)) * slope);
      weighted += decay * part(split)[column], total += decay * part(split)[sizes.width + 1];
    }
    *result(problem, row, column) = narrow<T>(normalised<Which>(weighted, total));
  }
}

}  // namespace attention

// Running totals. `State` is a reduction's state with a `value`; its merges must commute, bit for bit.

namespace ordered {

enum class Stage { WHOLE, TOTALS, PARTS };

template <class T>
struct LogSum {
  T value = lowest<T>();

  DEVICE void merge(LogSum other) {
    const T gap = value == other.value ? T(0) : value - other.value;  // Equal infinities must not give NaN.
    if constexpr (same<T, float>) value = maximum(value, other.value) + log1pf(expf(-fabsf(gap)));
    else value = maximum(value, other.value) + log1p(exp(-fabs(gap)));
  }
};

// The states of V neighbouring columns.
template <class State, int V>
struct Strip {
  State at[V];

  DEVICE void merge(const Strip& other) { EACH(l, V) at[l].merge(other.at[l]); }
};

template <class State>
DEVICE State merged(State first, const State& second) {
  first.merge(second);
  return first;
}

// The total of the lanes before this one, in each aligned group of `width`. `total` becomes that of the group.
template <class State>
DEVICE State before_lane(State& total, unsigned width) {
  State before;
  EACH(step, 5) if (1u << step < width) {
    const State other = shuffled(total, 1 << step);
    if (threadIdx.x >> step & 1) before.merge(other);
    total.merge(other);
  }
  return before;
}

// The same over the warps of a row. Calls take turns with two sets of slots, so each needs one barrier.
template <class State>
DEVICE State before_warp(State& total, unsigned& turn) {
  State before;
  if (blockDim.x <= 32) return before;
  const unsigned warps = blockDim.x / 32, lane = threadIdx.x % 32;
  State* slots = reinterpret_cast<State*>(shared_memory()) + turn++ % 2 * 32 + threadIdx.y * warps;
  if (lane == 0) slots[threadIdx.x / 32] = total;
  __syncthreads();
  total = slots[lane % warps];
  if (lane % warps < threadIdx.x / 32) before = total;
  merge_lanes(before, warps);
  merge_lanes(total, warps);
  return before;
}

// The same over the threads of equal threadIdx.x.
template <class State, int V>
DEVICE Strip<State, V> before_thread(Strip<State, V>& total, unsigned& turn) {
  const unsigned threads = blockDim.x * blockDim.y, mine = threadIdx.y * blockDim.x + threadIdx.x;
  Strip<State, V> before;
  for (unsigned bit = blockDim.x; bit < threads; bit *= 2) {
    State* slots = reinterpret_cast<State*>(shared_memory()) + turn++ % 2 * threads * V;
    EACH(l, V) slots[l * threads + mine] = total.at[l];
    __syncthreads();
    Strip<State, V> other;
    EACH(l, V) other.at[l] = slots[l * threads + (mine ^ bit)];
    if (mine & bit) before.merge(other);
    total.merge(other);
  }
  return before;
}

// The second launch takes the parts backwards, since the cache still holds those that the first read last.
template <Stage S>
DEVICE unsigned own_part() {
  return S == Stage::PARTS ? gridDim.y - 1 - blockIdx.y : blockIdx.y;
}

// The threads of equal threadIdx.y take `part_vectors` of a row, and each warp a run of neighbouring vectors.
template <class State, Stage S, int V, int U, bool Ragged, class Index, class Peel, class Read, class Write>
DEVICE void scan_rows(Index rows, Index length, Index part_vectors, uint8* scratch, Peel peel_of, Read read,
                      Write write) {
  const Index wanted = Index(blockIdx.x) * blockDim.y + threadIdx.y, row = least<Index>(wanted, rows - 1);
  const Index part = own_part<S>(), peel = peel_of(row);
  const unsigned lanes = least(blockDim.x, 32u), mine = threadIdx.x / 32 * 32 * U + threadIdx.x % 32;
  State* totals = reinterpret_cast<State*>(scratch);
  unsigned turn = 0;

  State carried;
  if constexpr (S == Stage::PARTS) {
    for (Index k = threadIdx.x; k < part; k += blockDim.x) carried.merge(totals[row * gridDim.y + k]);
    merge_lanes(carried, lanes);
    before_warp(carried, turn);
  }
  for (Index first = part * part_vectors; first < (part + 1) * part_vectors; first += blockDim.x * U) {
    const auto vector = [&](int u) {
      return span<V, Ragged, Index>(first + mine + u * lanes, length, peel, wanted < rows);
    };
    decltype(carried.value) x[U][V];
    EACH(u, U) read(row, vector(u), x[u]);
    State before[U], total;
    EACH(u, U) {
      const auto v = vector(u);
      State own;
      EACH(l, V) {
        if (v.inside && (!Ragged || v.has(l))) own.merge({x[u][l]});
        x[u][l] = own.value;
      }
      if constexpr (S == Stage::TOTALS) carried.merge(own);
      else before[u] = merged(total, before_lane(own, lanes)), total.merge(own);
    }
    if constexpr (S != Stage::TOTALS) {
      const State start = merged(carried, before_warp(total, turn));
      carried.merge(total);
      EACH(u, U) if (vector(u).live) {
        before[u].merge(start);
        EACH(l, V) x[u][l] = merged(before[u], {x[u][l]}).value;
        write(row, vector(u), x[u]);
      }
    }
  }
  if constexpr (S == Stage::TOTALS) {
    merge_lanes(carried, lanes);
    before_warp(carried, turn);
    if (threadIdx.x == 0 && wanted < rows) totals[row * gridDim.y + part] = carried;
  }
}

// The threads of equal threadIdx.x take `part_length` of V columns, and each of them U neighbouring rows.
template <class State, Stage S, int V, int U, class Index, class Read, class Write>
DEVICE void scan_columns(Index matrices, Index length, Index columns, Index part_length, uint8* scratch, Read read,
                         Write write) {
  const Index across = columns / V, lines = matrices * across;
  const Index wanted = Index(blockIdx.x) * blockDim.x + threadIdx.x, line = least<Index>(wanted, lines - 1);
  const Index matrix = line / across, part = own_part<S>(), end = least<Index>((part + 1) * part_length, length);
  const auto v = span<V, false, Index>(line % across, columns, 0, wanted < lines);
  auto* totals = reinterpret_cast<Strip<State, V>*>(scratch);
  unsigned turn = 0;

  Strip<State, V> carried;
  if constexpr (S == Stage::PARTS) {
    for (Index k = threadIdx.y; k < part; k += blockDim.y) carried.merge(totals[k * lines + line]);
    before_thread(carried, turn);
  }
  for (Index first = part * part_length; first < end; first += blockDim.y * U) {
    const Index top = first + threadIdx.y * U;
    decltype(State().value) x[U][V];
    EACH(u, U) read(matrix, least<Index>(top + u, end - 1), v, x[u]);
    Strip<State, V> total;
    EACH(u, U) EACH(l, V) {
      if (top + u < end) total.at[l].merge({x[u][l]});
      x[u][l] = total.at[l].value;
    }
    if constexpr (S != Stage::TOTALS) {
      const auto start = merged(carried, before_thread(total, turn));
      EACH(u, U) if (v.live && top + u < end) {
        EACH(l, V) x[u][l] = merged(start.at[l], {x[u][l]}).value;
        write(matrix, top + u, v, x[u]);
      }
    }
    carried.merge(total);
  }
  if constexpr (S == Stage::TOTALS) {
    before_thread(carried, turn);
    if (threadIdx.y == 0 && v.live) totals[part * lines + line] = carried;
  }
}

}  // namespace ordered

// The running states of reductions. Each starts empty, takes in the values that `mask` marks, and merges with another.

template <class T>
DEVICE T highest() {
  if constexpr (is_float<T>) return infinity<T>();
  else if constexpr (same<T, bool>) return true;
  else return T(~0ull >> (64 - 8 * sizeof(T) + is_signed<T>));
}

template <class T>
DEVICE T lowest() {
  if constexpr (is_float<T>) return -infinity<T>();
  else return is_signed<T> ? T(-highest<T>() - 1) : T(0);
}

#define PLAIN_STATE(Name, identity, combine)                             \
  template <class T>                                                     \
  struct Name {                                                          \
    T value = identity;                                                  \
    DEVICE void merge(Name other) { value = combine(value, other.value); } \
    template <int N>                                                     \
    DEVICE void take(const T (&x)[N], unsigned mask) {                   \
      T batch = mask & 1 ? x[0] : identity;                              \
      EACH(k, N - 1) if (mask >> (k + 1) & 1) batch = combine(batch, x[k + 1]); \
      value = combine(value, batch);                                     \
    }                                                                    \
  };

PLAIN_STATE(Sum, T(0), plus)
PLAIN_STATE(Prod, T(1), times)
PLAIN_STATE(Max, lowest<T>(), maximum)
PLAIN_STATE(Min, highest<T>(), minimum)
#undef PLAIN_STATE

// The first NaN, or else the first extreme, in whatever order the values arrive.
template <class T, class Index, class Best>
struct Extreme {
  Best best;
  Index at = ~Index(0);

  DEVICE int64 position() const { return at; }

  DEVICE void merge(Extreme other) {
    const T ours = best.value, theirs = other.best.value;
    best.merge(other.best);
    const Index first = ours == best.value || ours != ours ? at : ~Index(0);
    at = theirs == best.value || theirs != theirs ? least(first, other.at) : first;
  }

  template <int N>
  DEVICE void take(const T (&x)[N], const int64 (&positions)[N], unsigned mask) {
    Extreme batch;
    batch.best.take(x, mask);
    const T winner = batch.best.value;
    if (winner == winner) {
      EACH(k, N) if (mask >> k & 1 && x[k] == winner) batch.at = least(batch.at, Index(positions[k]));
    } else {
      EACH(k, N) if (mask >> k & 1 && x[k] != x[k]) batch.at = least(batch.at, Index(positions[k]));
    }
    merge(batch);
  }
};

template <class T, class Index> using ArgMax = Extreme<T, Index, Max<T>>;
template <class T, class Index> using ArgMin = Extreme<T, Index, Min<T>>;

// The peak and sum(exp(x - shift)) in one pass. The shift follows the peak but stays finite, so that no inf - inf arises.
template <class T>
struct Exponentials {
  T peak = lowest<T>(), total = 0;

  static DEVICE T weight(T x) {
    if constexpr (same<T, float>) return fast_exp(x);
    else return exp(x);
  }

  DEVICE T shift() const {
    const T most = same<T, float> ? T(3.402823466e38) : T(1.7976931348623157e308);
    return maximum(minimum(peak, most), -most);
  }

  DEVICE void raise(T candidate) {
    const T before = shift();
    peak = maximum(peak, candidate);
    total = mul_rn(total, weight(before - shift()));
  }

  DEVICE void merge(Exponentials other) {
    raise(other.peak);
    other.raise(peak);
    total += other.total;
  }

  template <int N>
  DEVICE void take(const T (&x)[N], unsigned mask) {
    Max<T> batch;
    batch.take(x, mask);
    raise(batch.value);
    T weights[N];
    EACH(k, N) weights[k] = weight(x[k] - shift());
    Sum<T> sum{total};
    sum.take(weights, mask);
    total = sum.value;
  }
};

// The mean and sum((x - mean)**2) in one pass, without cancellation: Welford's method, in Chan's form for batches.
template <class T>
struct Moments {
  T count = 0, mean = 0, spread = 0;

  static DEVICE T ratio(T a, T b) {
    if constexpr (same<T, float>) return mul_rn(a, fast_reciprocal(b));
    else return a / b;
  }

  DEVICE void merge(Moments other) {
    const T both = count + other.count, distance = other.mean - mean;
    const T share = count == 0 ? T(1) : ratio(other.count, both);
    spread += other.spread + (distance * share) * (distance * count);
    mean += distance * share;
    count = both;
  }

  template <int N>
  DEVICE void take(const T (&x)[N], unsigned mask) {
    Moments batch;
    EACH(k, N) if (mask >> k & 1) batch.count += 1, batch.mean += x[k];
    batch.mean = ratio(batch.mean, batch.count);
    EACH(k, N) if (mask >> k & 1) batch.spread += (x[k] - batch.mean) * (x[k] - batch.mean);
    merge(batch);
  }
};

// Takes in the values that `mask` marks, of which there is at least one. Usually that is all, and no test is paid for.
template <int N, class State, class... Lanes>
DEVICE void take_some(State& state, unsigned mask, const Lanes&... lanes) {
  if (mask == ~0u >> (32 - N)) state.take(lanes..., ~0u);
  else state.take(lanes..., mask);
}

// Takes in a vector, if it is inside its axis. Only a partial one pays for a test in each lane.
template <class State, int V, class Index, class... Lanes>
DEVICE void take(State& state, Span<V, Index> v, const Lanes&... lanes) {
  State taken = state;
  if (v.whole()) taken.take(lanes..., ~0u);
  else taken.take(lanes..., v.mask());
  // Under a branch, the assembler would move the vector's load there too, to wait for the vector before it.
  state = v.inside ? State(taken) : State(state);
}

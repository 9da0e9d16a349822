// Updates of whole rows. The threads of equal threadIdx.y take one update, each of them U vectors at a time.

namespace ordered {

constexpr int GROUP_BITS = 5;

template <class T>
struct Latest {
  T value = T();

  DEVICE void merge(Latest other) { value = other.value; }
};

// `target` gives the row of an update, which is negative if it has none.
template <class StateType, int Lanes, int Unroll, class IndexType, class Target, class Update, class Old, class Write>
struct ScatterJob {
  using State = StateType;
  using Index = IndexType;
  using T = decltype(State().value);
  static constexpr int V = Lanes, U = Unroll;
  Index count, width;
  Target target;
  Update update;
  Old old;
  Write write;

  // What a thread has in hand of a row: U vectors, from number `first` on.
  struct Piece {
    Index first, width;
    State at[U][V];

    DEVICE auto vector(int u) const { return span<V, false, Index>(first + u * blockDim.x, width, 0, true); }

    template <class Read>
    DEVICE void take(Read read, Index row) {
      T x[U][V];
      EACH(u, U) read(row, vector(u), x[u]);
      EACH(u, U) EACH(l, V) at[u][l].merge({x[u][l]});
    }

    template <class Store>
    DEVICE void give(Store store, Index row) const {
      EACH(u, U) {
        T x[V];
        EACH(l, V) x[l] = at[u][l].value;
        if (vector(u).live) store(row, vector(u), x);
      }
    }
  };

  static DEVICE Index mine() { return Index(blockIdx.x) * blockDim.y + threadIdx.y; }

  template <class Work>
  DEVICE void each_piece(Work work) const {
    const Index step = blockDim.x * U;
    for (Index first = blockIdx.y * step + threadIdx.x; first < width / V; first += gridDim.y * step)
      work(Piece{first, width});
  }

  // With `Latest`, the compiler drops the load of the old row.
  DEVICE void apply(Index number, Index row) const {
    each_piece([&](Piece piece) {
      piece.take(old, row);
      piece.take(update, number);
      piece.give(write, row);
    });
  }
};

template <class State, int V, int U, class Index, class... Functions>
DEVICE ScatterJob<State, V, U, Index, Functions...> scatter_job(Index count, Index width, Functions... functions) {
  return {count, width, functions...};
}

template <class Job>
DEVICE void scatter_distinct(Job job) {
  if (job.mine() >= job.count) return;
  const int64 row = job.target(job.mine());
  if (row >= 0) job.apply(job.mine(), row);
}

// A claim is an update's number plus 1. Round 0 clears all rows if they are few, or else leaves any one of its
// claims in each row that has some. Round 1 leaves the greatest. It goes backwards, so that few claims on a crowded row
// need an atomic.
template <class Index, class Target>
DEVICE void claim_rows(Index count, Target target, uint8* scratch, Index first_round, Index end_round, Index cleared) {
  Index* claims = reinterpret_cast<Index*>(scratch);
  const Index mine = Index(blockIdx.x) * blockDim.x + threadIdx.x, threads = Index(gridDim.x) * blockDim.x;
  if (cleared && first_round == 0) {
    for (Index row = mine; row < cleared; row += threads) claims[row] = 0;
    return;
  }
  const bool mostly_win = count / 2 < cleared;
  for (Index round = first_round; round < end_round; ++round) {
    for (Index k = mine; k < count; k += threads) {
      const Index claim = count - k;
      const int64 row = target(claim - 1);
      if (row < 0) continue;
      if (round == 0) claims[row] = claim;
      else if (mostly_win || claims[row] < claim) atomic_max(claims + row, claim);
    }
    __syncthreads();
  }
}

template <class Job>
DEVICE void scatter_winners(Job job, const uint8* scratch) {
  if (job.mine() >= job.count) return;
  const int64 row = job.target(job.mine());
  const auto* claims = reinterpret_cast<const typename Job::Index*>(scratch);
  if (row >= 0 && claims[row] == job.mine() + 1) job.apply(job.mine(), row);
}

template <class Job, class Index>
DEVICE void fetch_winners(Job job, const uint8* scratch, Index rows) {
  if (job.mine() >= rows) return;
  if (const Index claim = reinterpret_cast<const Index*>(scratch)[job.mine()]) job.apply(claim - 1, job.mine());
}

// Level 0 has the updates in sorted order. A member of a higher level is the total of 32 below it, if they share a row.
template <class Job, class Order>
struct Tree {
  using Index = typename Job::Index;
  const Job& job;
  Order order;
  uint8* scratch;

  DEVICE int64 row(Index rank) const { return job.target(order(rank)); }

  DEVICE auto* totals(Index level) const {
    uint64 below = 0;
    for (Index lower = 1; lower < level; ++lower) below += job.count >> GROUP_BITS * lower;
    return reinterpret_cast<typename Job::T*>(scratch) + below * job.width;
  }

  DEVICE void take(typename Job::Piece& piece, Index level, Index first, Index end) const {
    if (level == 0) {
#pragma unroll 4
      for (Index rank = first; rank < end; ++rank) piece.take(job.update, order(rank));
    } else {
      const auto* members = totals(level);
      const auto read = [&](Index member, auto v, auto& x) {
        EACH(l, Job::V) x[l] = members[member * job.width + v.at + l];
      };
#pragma unroll 4
      for (Index member = first; member < end; ++member) piece.take(read, member);
    }
  }

  // The first rank after `start` that has another row: steps double until one goes too far, and then halve.
  DEVICE Index end_of_row(Index start, int64 own) const {
    Index last = start, step = 1;
    const auto reaches = [&] { return step < job.count - last && row(last + step) == own; };
    for (; reaches(); step *= 2) last += step;
    while (step /= 2)
      if (reaches()) last += step;
    return last + 1;
  }
};

template <class Job, class Order, class Index>
DEVICE void total_groups(Job job, Order order, uint8* scratch, Index level) {
  const Tree<Job, Order> tree{job, order, scratch};
  const Index group = job.mine(), shift = GROUP_BITS * level;
  if (group >= job.count >> shift || tree.row(group << shift) != tree.row(((group + 1) << shift) - 1)) return;
  auto* total = tree.totals(level) + group * job.width;
  job.each_piece([&](auto piece) {
    tree.take(piece, level - 1, group << GROUP_BITS, (group + 1) << GROUP_BITS);
    piece.give([&](Index, auto v, auto& x) { EACH(l, Job::V) total[v.at + l] = x[l]; }, group);
  });
}

template <class Job, class Order, class Index>
DEVICE void scatter_sorted(Job job, Order order, uint8* scratch, Index levels) {
  const Tree<Job, Order> tree{job, order, scratch};
  const Index start = job.mine();
  if (start >= job.count) return;
  const int64 row = tree.row(start), previous = tree.row(start ? start - 1 : 0);
  if (row < 0 || (start && previous == row)) return;
  const Index end = tree.end_of_row(start, row);
  job.each_piece([&](auto piece) {
    piece.take(job.old, row);
    for (Index at = start; at < end;) {
      // The highest members that start here and fit, up to where a higher one starts.
      Index level = 0;
      const auto above = [&] { return Index(1) << GROUP_BITS * (level + 1); };
      while (level < levels && (at & (above() - 1)) == 0 && above() <= end - at) ++level;
      const Index shift = GROUP_BITS * level;
      const Index stop = level < levels ? least<Index>(end, (at | (above() - 1)) + 1) : end;
      tree.take(piece, level, at >> shift, stop >> shift);
      at = stop >> shift << shift;
    }
    piece.give(job.write, row);
  });
}

}  // namespace ordered

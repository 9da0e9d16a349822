// The few least items of a row, without sorting the rest.

namespace ordered {

// Part of a warp holds a row, and takes out its least item `count` times.
template <int Held, class Job>
DEVICE void pick(Job job) {
  using Index = typename Job::Index;
  const Index wanted = Index(blockIdx.x) * blockDim.y + threadIdx.y, row = least<Index>(wanted, job.rows - 1);
  typename Job::Key keys[Held];
  unsigned left = 0;
  EACH(e, Held) {
    const Index place = e * blockDim.x + threadIdx.x;
    keys[e] = job.key(row, least<Index>(place, job.length - 1));
    left |= unsigned(place < job.length) << e;
  }
  for (Index rank = 0; rank < job.count; ++rank) {
    typename Job::Item best;
    int at = 0;
    EACH(from_end, Held) {
      const int e = Held - 1 - from_end;
      if (left >> e & 1 && keys[e] <= best.key) at = e, best.key = keys[e];
    }
    const Index place = at * blockDim.x + threadIdx.x;
    if (left) best.place = place;
    merge_lanes(best, blockDim.x);
    if (left && best.place == place) {
      left ^= 1u << at;
      if (wanted < job.rows) job.put(row, rank, best);
    }
  }
}

// Leaves the `count` least of `length` items sorted in the block's cells, which have room for four times as many.
// Only an item within a threshold is kept. When enough are, they are sorted, and the last one needed replaces it.
template <class Item, class Index, class Source>
DEVICE void select(Cells<Item> cells, Index length, unsigned count, Source item) {
  constexpr int Loaded = sizeof(Item) == 8 ? 16 : 8;
  const unsigned capacity = blockDim.x * ITEMS, enough = 2 * count + 64;
  unsigned* kept = reinterpret_cast<unsigned*>(shared_memory());
  Item threshold;
  if (threadIdx.x == 0) *kept = 0;
  for (Index first = 0; first < length; first += blockDim.x * Loaded) {
    Item mine[Loaded];
    unsigned waiting = 0;
    EACH(e, Loaded) {
      const Index at = first + e * blockDim.x + threadIdx.x;
      mine[e] = item(least<Index>(at, length - 1));
      waiting |= unsigned(at < length) << e;
    }
    if (first == 0) {
      // The least items of a few groups in each thread already hold a good threshold.
      const unsigned groups = 2 * count <= blockDim.x ? 1 : 4;
      Item leaders[4];
      EACH(e, Loaded) if (waiting >> e & 1) leaders[e % 4].merge(mine[e]);
      if (groups == 1) EACH(g, 3) leaders[0].merge(leaders[g + 1]);
      EACH(g, 4) cells[g * blockDim.x + threadIdx.x] = leaders[g];
      sort_cells(cells, groups * blockDim.x);
      threshold = cells[count - 1];
      __syncthreads();
    }
    const bool is_last = length - first <= blockDim.x * Loaded;
    for (bool overflows = true; overflows;) {
      EACH(e, Loaded) if (threshold < mine[e]) waiting &= ~(1u << e);
      unsigned slot = waiting ? atomic_add(kept, unsigned(count_bits(waiting))) : 0;
      if (waiting) EACH(e, Loaded) if (waiting >> e & 1 && slot < capacity) cells[slot++] = mine[e], waiting ^= 1u << e;
      __syncthreads();
      const unsigned offered = *kept;
      overflows = offered > capacity;
      if (offered >= enough || is_last) {
        sort_cells(cells, least(offered, capacity));
        threshold = cells[count - 1];
        if (threadIdx.x == 0) *kept = count;
      }
      __syncthreads();
    }
  }
}

template <class Job>
DEVICE void select_in_row(Job job) {
  const Cells<typename Job::Item> cells;
  select(cells, job.length, job.count, [&](auto place) { return job.item(blockIdx.x, place); });
  for (unsigned rank = threadIdx.x; rank < job.count; rank += blockDim.x) job.put(blockIdx.x, rank, cells[rank]);
}

// Each part has at least `count` items.
template <class Job, class Index>
DEVICE void select_in_parts(Job job, uint8* scratch, Index parts) {
  const Index start = uint64(job.length) * blockIdx.y / parts, end = uint64(job.length) * (blockIdx.y + 1) / parts;
  const Cells<typename Job::Item> cells;
  select(cells, end - start, job.count, [&](Index k) { return job.item(blockIdx.x, start + k); });
  auto* best = reinterpret_cast<typename Job::Item*>(scratch) + blockIdx.x * parts * job.count + blockIdx.y;
  for (unsigned rank = threadIdx.x; rank < job.count; rank += blockDim.x) best[rank * parts] = cells[rank];
}

// It meets the best of each part first, then the second best, and so on, so that the threshold is soon final.
template <class Job, class Index>
DEVICE void select_among_parts(Job job, uint8* scratch, Index parts) {
  const auto* best = reinterpret_cast<typename Job::Item*>(scratch) + blockIdx.x * parts * job.count;
  const Cells<typename Job::Item> cells;
  select(cells, parts * job.count, job.count, [&](Index k) { return best[k]; });
  for (unsigned rank = threadIdx.x; rank < job.count; rank += blockDim.x) job.put(blockIdx.x, rank, cells[rank]);
}

}  // namespace ordered

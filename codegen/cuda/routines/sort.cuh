// Merge sort. A thread sorts a few items in registers. Then runs merge in pairs, first in shared memory and then in
// global memory, and each thread or block finds its share of a merge by a search along a diagonal ("merge path").

namespace ordered {

constexpr int ITEMS = 8;

// As many bits as `Stored` has, which compare as `x` does, with NaN the greatest and -0.0 equal to 0.0.
template <class Key, class Stored, class T>
DEVICE Key sort_key(T x) {
  constexpr Key top = Key(1) << (8 * sizeof(Stored) - 1), all = top | (top - 1);
  if constexpr (is_float<T>) {
    Key bits;
    if constexpr (sizeof(Stored) == 2) bits = narrow<Stored>(x).bits;
    else bits = bit_cast<Key>(x);
    return x != x ? all : x < 0 ? bits ^ all : bits | top;
  } else {
    return (is_signed<T> ? Key(x) ^ top : Key(x)) & all;
  }
}

// By default it follows every item of a row.
template <class Key, class Index>
struct alignas(sizeof(Key) + sizeof(Index) == 8 ? 8 : 16) Ranked {
  Index place = ~Index(0);
  Key key = ~Key(0);

  DEVICE bool operator<(Ranked other) const {
    if constexpr (sizeof(Ranked) == 8) return (uint64(key) << 32 | place) < (uint64(other.key) << 32 | other.place);
    else return key < other.key || (key == other.key && place < other.place);
  }

  DEVICE void merge(Ranked other) { *this = least(*this, other); }
};

// For each of `rows`, write the places of the `count` least of its `length` keys.
template <class IndexType, class KeyOf, class Write>
struct SortJob {
  using Index = IndexType;
  Index rows, length, count;
  KeyOf key;
  Write write;
  using Key = decltype(key(rows, length));
  using Item = Ranked<Key, Index>;

  DEVICE Item item(Index row, Index place) const { return {place, key(row, place)}; }
  DEVICE void put(Index row, Index rank, Item found) const { write(row, rank, int64(found.place)); }
};

template <class Index, class KeyOf, class Write>
DEVICE SortJob<Index, KeyOf, Write> sort_job(Index rows, Index length, Index count, KeyOf key, Write write) {
  return {rows, length, count, key, write};
}

// The shared memory of the threads of equal threadIdx.y. The block's first 16 bytes are left for counters.
template <class Item>
struct Cells {
  Item* first = reinterpret_cast<Item*>(shared_memory() + 16) + threadIdx.y * blockDim.x * (ITEMS + 1);

  DEVICE Item& operator[](unsigned at) const { return first[at + at / ITEMS]; }
  DEVICE Item before(unsigned at, unsigned end) const { return at < end ? (*this)[at] : Item(); }
  DEVICE void keep(const Item (&mine)[ITEMS]) const { EACH(e, ITEMS) first[threadIdx.x * (ITEMS + 1) + e] = mine[e]; }
};

// Batcher's odd-even merge sort.
template <class Item>
DEVICE void sort_registers(Item (&mine)[ITEMS]) {
  const auto order = [&](int a, int b) {
    const Item first = mine[a], second = mine[b];
    const bool swap = second < first;
    mine[a] = swap ? second : first, mine[b] = swap ? first : second;
  };
  order(0, 1), order(2, 3), order(4, 5), order(6, 7);
  order(0, 2), order(1, 3), order(4, 6), order(5, 7), order(1, 2), order(5, 6);
  order(0, 4), order(1, 5), order(2, 6), order(3, 7), order(2, 4), order(3, 5), order(1, 2), order(3, 4), order(5, 6);
}

// This thread's items in the merge of the sorted cells from `start` to `middle` with those from there to `end`.
template <class Item>
DEVICE void merge_cells(Item (&mine)[ITEMS], Cells<Item> cells, unsigned start, unsigned middle, unsigned end) {
  const unsigned diagonal = threadIdx.x * ITEMS + middle;  // The sum of where it starts in the two runs.
  unsigned a = diagonal > start + end ? diagonal - end : start, high = least(diagonal - middle, middle);
  while (a < high) {
    const unsigned probe = (a + high) / 2;
    if (cells[probe] < cells[diagonal - 1 - probe]) a = probe + 1;
    else high = probe;
  }
  unsigned b = diagonal - a;
  Item left = cells.before(a, middle), right = cells.before(b, end);
  EACH(e, ITEMS) {
    const bool is_left = left < right;
    mine[e] = is_left ? left : right;
    a += is_left, b += !is_left;
    const Item next = cells.before(is_left ? a : b, is_left ? middle : end);
    left = is_left ? next : left, right = is_left ? right : next;
  }
}

// Sorts the first `count` cells, between two barriers of its own. The whole block calls it with the same `count`.
template <class Item>
DEVICE void sort_cells(Cells<Item> cells, unsigned count) {
  const unsigned own = threadIdx.x * ITEMS;
  Item mine[ITEMS];
  __syncthreads();
  if (own < count) {
    EACH(e, ITEMS) mine[e] = cells.before(own + e, count);
    sort_registers(mine);
    cells.keep(mine);
  }
  __syncthreads();
  for (unsigned run = ITEMS; run < count; run *= 2) {
    const unsigned start = own & ~(2 * run - 1);
    if (own < count) merge_cells(mine, cells, start, least(start + run, count), least(start + 2 * run, count));
    __syncthreads();
    if (own < count) cells.keep(mine);
    __syncthreads();
  }
}

// Fills the first `count` cells, with all loads in flight at once.
template <class Item, class Source>
DEVICE void fill_cells(Cells<Item> cells, unsigned count, Source item) {
  Item loaded[ITEMS];
  EACH(e, ITEMS) loaded[e] = item(least(threadIdx.x + e * blockDim.x, count - 1));
  EACH(e, ITEMS) cells[threadIdx.x + e * blockDim.x] = loaded[e];
}

template <class Job>
DEVICE void sort_rows(Job job) {
  using Index = typename Job::Index;
  const Index wanted = Index(blockIdx.x) * blockDim.y + threadIdx.y, row = least<Index>(wanted, job.rows - 1);
  const Cells<typename Job::Item> cells;
  fill_cells(cells, job.length, [&](unsigned place) { return job.item(row, place); });
  sort_cells(cells, job.length);
  if (wanted < job.rows)
    for (unsigned rank = threadIdx.x; rank < job.count; rank += blockDim.x) job.put(row, rank, cells[rank]);
}

// The part of a row that a block sorts or merges, and that row in the two halves of the scratch memory.
template <class Job>
struct Tile {
  using Index = typename Job::Index;
  Index row, start;
  unsigned size = blockDim.x * ITEMS;

  DEVICE Tile(const Job& job) {
    const Index tiles = (job.length + size - 1) / size;
    row = blockIdx.x / tiles, start = blockIdx.x % tiles * size;
    size = least<Index>(size, job.length - start);
  }

  DEVICE auto* items(const Job& job, uint8* scratch, Index half) const {
    return reinterpret_cast<typename Job::Item*>(scratch) + uint64(half * job.rows + row) * job.length;
  }
};

template <class Job>
DEVICE void sort_tiles(Job job, uint8* scratch) {
  const Tile<Job> tile(job);
  const Cells<typename Job::Item> cells;
  fill_cells(cells, tile.size, [&](unsigned k) { return job.item(tile.row, tile.start + k); });
  sort_cells(cells, tile.size);
  auto* sorted = tile.items(job, scratch, 0) + tile.start;
  for (unsigned k = threadIdx.x; k < tile.size; k += blockDim.x) sorted[k] = cells[k];
}

// How many of the first `rank` items in the merge of `a` and `b` come from `a`. A warp tries 32 answers at a time.
template <class Item, class Index>
DEVICE Index share_of_first(const Item* a, Index a_length, const Item* b, Index b_length, Index rank) {
  Index low = rank > b_length ? rank - b_length : 0, high = least(rank, a_length);
  while (low < high) {
    const Index step = (high - low + 31) / 32, probe = low + threadIdx.x % 32 * step;
    const unsigned taken = count_bits(lanes_voting(probe < high && a[probe] < b[rank - 1 - probe]));
    high = least<Index>(high, low + taken * step);
    if (taken) low += (taken - 1) * step + 1;
  }
  return low;
}

// From half `turn` of the scratch memory to the other, or to the result. Only the first `count` of a run matter.
template <class Job, class Index>
DEVICE void merge_runs(Job job, uint8* scratch, Index run, Index turn) {
  using Item = typename Job::Item;
  const Tile<Job> tile(job);
  const Index pair = tile.start & ~(2 * run - 1), rank = tile.start - pair;
  const Index middle = least<Index>(pair + run, job.length);
  if (rank >= job.count) return;
  const Item *a = tile.items(job, scratch, turn) + pair, *b = tile.items(job, scratch, turn) + middle;
  const Index a_length = least<Index>(middle - pair, job.count);
  const Index b_length = least<Index>(least<Index>(run, job.length - middle), job.count);
  const unsigned size = least<Index>(tile.size, job.count - rank);
  Index* shares = reinterpret_cast<Index*>(shared_memory());
  if (threadIdx.x < 64) {
    const Index share = share_of_first<Item, Index>(a, a_length, b, b_length, rank + threadIdx.x / 32 * size);
    if (threadIdx.x % 32 == 0) shares[threadIdx.x / 32] = share;
  }
  __syncthreads();
  const unsigned from_a = shares[1] - shares[0];
  a += shares[0], b += rank - shares[0];
  const Cells<Item> cells;
  fill_cells(cells, size, [&](unsigned k) { return *(k < from_a ? a + k : b + (k - from_a)); });
  __syncthreads();
  Item mine[ITEMS];
  if (threadIdx.x * ITEMS < size) merge_cells(mine, cells, 0, from_a, size);
  __syncthreads();
  cells.keep(mine);
  __syncthreads();
  Item* merged = tile.items(job, scratch, 1 - turn) + tile.start;
  for (unsigned k = threadIdx.x; k < size; k += blockDim.x) {
    if (2 * run < job.length) merged[k] = cells[k];
    else job.put(tile.row, rank + k, cells[k]);
  }
}

}  // namespace ordered

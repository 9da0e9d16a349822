// Radix sort of long rows, from the lowest byte of the keys to the highest. For each, the digits of every tile are
// counted, the counts are added up over the tiles, and the items move from one half of the scratch memory to the other.

namespace ordered {

constexpr unsigned DIGITS = 256;

// `[rows][tiles][DIGITS]`, after the two halves.
template <class Job>
DEVICE auto* digit_counts(const Job& job, uint8* scratch) {
  const uint64 half = uint64(job.rows) * job.length * sizeof(typename Job::Item);
  return reinterpret_cast<typename Job::Index*>(scratch + 2 * half);
}

// A tile's items before a pass. Each warp has a run of them, so that its lanes meet them in their order.
template <class Job>
struct Pass {
  using Item = typename Job::Item;
  Tile<Job> tile;
  unsigned shift, first = threadIdx.x / 32 * 32 * ITEMS + threadIdx.x % 32;
  Item mine[ITEMS];  // One beyond the tile has the last digit, and so follows the rest.

  DEVICE Pass(const Job& job, uint8* scratch, unsigned digit) : tile(job), shift(8 * digit) {
    const auto place = [&](int e) { return tile.start + least(first + 32 * e, tile.size - 1); };
    if (digit == 0) EACH(e, ITEMS) mine[e] = job.item(tile.row, place(e));
    else EACH(e, ITEMS) mine[e] = tile.items(job, scratch, digit % 2)[place(e)];
    EACH(e, ITEMS) if (!has(e)) mine[e] = Item();
  }

  DEVICE bool has(int e) const { return first + 32 * e < tile.size; }
  DEVICE unsigned digit_of(Item item) const { return unsigned(item.key >> shift) % DIGITS; }
};

template <class Job, class Index>
DEVICE void count_digits(Job job, uint8* scratch, Index digit) {
  const Pass<Job> pass(job, scratch, digit);
  unsigned* counts = reinterpret_cast<unsigned*>(shared_memory());
  if (threadIdx.x < DIGITS) counts[threadIdx.x] = 0;
  __syncthreads();
  EACH(e, ITEMS) if (pass.has(e)) atomic_add(counts + pass.digit_of(pass.mine[e]), 1u);
  __syncthreads();
  if (threadIdx.x < DIGITS) digit_counts(job, scratch)[uint64(blockIdx.x) * DIGITS + threadIdx.x] = counts[threadIdx.x];
}

template <class Job, class Index>
DEVICE void scan_digits(Job job, uint8* scratch, Index tiles) {
  const auto count = [&](Index row, Index tile, Span<1, Index> v) -> Index& {
    return digit_counts(job, scratch)[uint64(row * tiles + tile) * DIGITS + v.at];
  };
  const auto read = [&](Index row, Index tile, Span<1, Index> v, Index (&x)[1]) { x[0] = count(row, tile, v); };
  const auto write = [&](Index row, Index tile, Span<1, Index> v, Index (&x)[1]) { count(row, tile, v) = x[0]; };
  scan_columns<Sum<Index>, Stage::WHOLE, 1, ITEMS, Index>(job.rows, tiles, DIGITS, tiles, nullptr, read, write);
}

// How many items with digit `own` this warp has met before. `counts` is the warp's.
DEVICE unsigned rank_in_warp(unsigned own, unsigned* counts) {
  unsigned peers = ~0u;
  EACH(bit, 8) {
    const bool is_set = own >> bit & 1;
    peers &= lanes_voting(is_set) ^ (is_set ? 0u : ~0u);
  }
  const unsigned lane = threadIdx.x % 32, leader = 31 - leading_zeros(peers);
  const unsigned before = lane == leader ? atomic_add(counts + own, unsigned(count_bits(peers))) : 0;
  return shuffle_from(before, leader) + count_bits(peers & ((1u << lane) - 1));
}

// The block sorts its tile by the digit in shared memory, so that items of one digit leave it as a run.
template <class Job, class Index>
DEVICE void move_by_digit(Job job, uint8* scratch, Index digit, Index digits) {
  using Item = typename Job::Item;
  const Pass<Job> pass(job, scratch, digit);
  const unsigned warps = blockDim.x / 32, own = threadIdx.x;
  Index* offsets = reinterpret_cast<Index*>(shared_memory()) + 4 * 32;
  unsigned* counts = reinterpret_cast<unsigned*>(offsets + DIGITS);
  unsigned* warp_counts = counts + own / 32 * DIGITS;
  Item* sorted = reinterpret_cast<Item*>(counts + warps * DIGITS);

  Strip<Sum<Index>, 2> total;  // Of the digit `own`: in this tile, and in the row.
  Index earlier = 0;           // In the tiles before this one.
  if (own < DIGITS) {
    const Index tiles = gridDim.x / job.rows, *running = digit_counts(job, scratch) + own;
    total.at[1].value = running[uint64((pass.tile.row + 1) * tiles - 1) * DIGITS];
    if (pass.tile.start) earlier = running[uint64(blockIdx.x - 1) * DIGITS];
  }
  EACH(k, int(DIGITS / 32)) warp_counts[k * 32 + own % 32] = 0;
  sync_warp();
  unsigned ranks[ITEMS], turn = 0;
  EACH(e, ITEMS) ranks[e] = rank_in_warp(pass.digit_of(pass.mine[e]), warp_counts);
  __syncthreads();
  if (own < DIGITS)
    for (unsigned warp = 0; warp < warps; ++warp) total.at[0].value += counts[warp * DIGITS + own];
  auto before = before_lane(total, 32);
  before.merge(before_warp(total, turn));
  if (own < DIGITS) {
    unsigned start = before.at[0].value;
    offsets[own] = before.at[1].value + earlier - start;
    for (unsigned warp = 0; warp < warps; ++warp) {
      const unsigned count = counts[warp * DIGITS + own];
      counts[warp * DIGITS + own] = start, start += count;
    }
  }
  __syncthreads();
  EACH(e, ITEMS) sorted[warp_counts[pass.digit_of(pass.mine[e])] + ranks[e]] = pass.mine[e];
  __syncthreads();
  Item* moved = pass.tile.items(job, scratch, 1 - digit % 2);
  EACH(e, ITEMS) if (const unsigned k = e * blockDim.x + own; k < pass.tile.size) {
    const Item item = sorted[k];
    const Index rank = offsets[pass.digit_of(item)] + k;
    if (digit + 1 < digits) moved[rank] = item;
    else if (rank < job.count) job.put(pass.tile.row, rank, item);
  }
}

}  // namespace ordered

// Merging the states of the threads that share a reduction. All of them get the result, and in a fixed order of merges.

template <class State>
DEVICE State shuffled(State state, int mask) {
  struct alignas(alignof(State) < 4 ? 4 : alignof(State)) Padded { State state; };
  struct Words { unsigned at[sizeof(Padded) / 4]; };
  Words words = bit_cast<Words>(Padded{state});
  EACH(w, int(sizeof(Padded) / 4)) words.at[w] = shuffle_xor(words.at[w], mask);
  return bit_cast<Padded>(words).state;
}

// Over each aligned group of `width` lanes, a power of two.
template <class State>
DEVICE void merge_lanes(State& state, unsigned width) {
  EACH(step, 5) if (1u << step < width) state.merge(shuffled(state, 1 << step));
}

// Agreeing on the peak first costs one exponential, and not two at each step.
template <class T>
DEVICE void merge_lanes(Exponentials<T>& state, unsigned width) {
  Max<T> peak{state.peak};
  merge_lanes(peak, width);
  state.raise(peak.value);
  Sum<T> total{state.total};
  merge_lanes(total, width);
  state.total = total.value;
}

// Over the threads of equal threadIdx.y: part of a warp, or whole warps. It uses 32 slots of shared memory.
template <class State>
DEVICE void merge_row(State& state, State* slots) {
  merge_lanes(state, blockDim.x);
  if (blockDim.x <= 32) return;
  const unsigned warps = blockDim.x / 32, lane = threadIdx.x % 32;
  slots += threadIdx.y * warps;
  if (lane == 0) slots[threadIdx.x / 32] = state;
  __syncthreads();
  state = lane < warps ? slots[lane] : State();
  merge_lanes(state, 32);
}

// Over the blocks of a cluster, each of whole warps that agree already. Peers read `slot` after this returns,
// so a block must pass one more cluster barrier before it ends or writes there again.
template <class State>
DEVICE void merge_cluster(State& state, State* slot) {
  const unsigned lane = threadIdx.x % 16;
  if (threadIdx.x == 0) *slot = state;
  cluster_arrive();
  cluster_wait();
  state = lane < cluster_blocks() ? *cluster_peer(slot, lane) : State();
  merge_lanes(state, 16);
}

// Over the threads of equal threadIdx.x, for each of V lanes. blockDim.y is a power of two, and there is a slot for
// each lane of each thread.
template <int V, class State>
DEVICE void merge_columns(State (&states)[V], State* slots) {
  if (blockDim.y == 1) return;
  const unsigned threads = blockDim.x * blockDim.y, mine = threadIdx.y * blockDim.x + threadIdx.x;
  EACH(l, V) slots[l * threads + mine] = states[l];
  __syncthreads();
  for (unsigned half = threads / 2; half >= blockDim.x; half /= 2) {
    if (mine < half) EACH(l, V) {
      states[l].merge(slots[l * threads + mine + half]);
      slots[l * threads + mine] = states[l];
    }
    __syncthreads();
  }
  EACH(l, V) states[l] = slots[l * threads + threadIdx.x];
  __syncthreads();
}

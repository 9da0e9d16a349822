// Runs a grid, one cluster at a time, with a fiber for each thread.
//
// Each warp runs as far as it can before the next gets a turn, and each block likewise. That is the order in which
// a missing barrier does the most harm; `reversed` gives the opposite one.

#include <algorithm>
#include <cstring>
#include <memory>
#include <vector>

struct Launch {
  void (*kernel)(Parameters);
  Parameters parameters;
  Dim3 grid, block;
  unsigned cluster, shared_bytes;
  unsigned char poison;
  bool reversed;
};

// Counts arrivals. Phase `n` is over once `completed > n`.
struct Barrier {
  const char* name;
  unsigned expected, arrived = 0;
  unsigned long completed = 0;

  unsigned long arrive() {
    const unsigned long phase = completed;
    if (++arrived == expected) arrived = 0, ++completed;
    return phase;
  }
};

// A copy to shared memory that has been started, and that lands only when its thread waits for it.
struct Copy {
  void* to;
  int bytes;
  unsigned long group;
  unsigned char data[16];
};

struct Thread {
  Dim3 index;
  unsigned lane;
  void** stack = nullptr;
  void* resume_at = nullptr;
  bool ended = false;
  const Barrier* awaited = nullptr;
  unsigned long awaited_phase = 0;
  bool has_arrived = false;  // At the cluster's barrier, and has yet to wait.
  unsigned long cluster_phase = 0;
  std::vector<Copy> copies;
  unsigned long committed_groups = 0;

  bool can_run() const { return !ended && (!awaited || awaited->completed > awaited_phase); }
};

// What one lane shows to the others.
union Offer {
  unsigned words[12];
  float values[12];
  double doubles[2];
};

struct Warp {
  std::vector<Thread> threads;
  Barrier shuffle{"a shuffle", 32};
  Offer offered[2][32];  // By phase: a lane may offer its next value before the others have read this one.
};

struct Block {
  Dim3 index;
  unsigned rank, alive;
  std::vector<Warp> warps;
  Barrier barrier;
  std::unique_ptr<Allocation> shared;  // Accessible from the start of the block's first thread to the end of its last.
  bool started = false;
};

class Cluster {
 public:
  static inline Cluster* current = nullptr;

  const Launch& launch;
  std::vector<Block> blocks;
  Barrier barrier;
  Block* block = nullptr;  // These three are the running thread's.
  Warp* warp = nullptr;
  Thread* thread = nullptr;

  Cluster(const Launch& launch, Dim3 first) : launch(launch), blocks(launch.cluster) {
    const Dim3 size = launch.block;
    const unsigned threads = size.x * size.y * size.z;
    barrier = {"the cluster's barrier", threads * launch.cluster};
    for (unsigned rank = 0; rank < launch.cluster; ++rank) {
      Block& made = blocks[rank];
      made.index = {first.x + rank, first.y, first.z};
      made.rank = rank;
      made.alive = threads;
      made.barrier = {"__syncthreads", threads};
      made.shared = std::make_unique<Allocation>(launch.shared_bytes, launch.poison);
      made.shared->forbid();
      made.warps.resize((threads + 31) / 32);
      for (Warp& warp : made.warps) warp.threads.reserve(32);
      for (unsigned t = 0; t < threads; ++t)
        made.warps[t / 32].threads.push_back({{t % size.x, t / size.x % size.y, t / size.x / size.y}, t % 32});
    }
  }

  void run() {
    current = this;
    exhaust(blocks, [&](Block& b) {
      return exhaust(b.warps, [&](Warp& w) { return exhaust(w.threads, [&](Thread& t) { return resume(b, w, t); }); });
    });
    for (Block& b : blocks)
      for (Warp& w : b.warps)
        for (Thread& t : w.threads)
          if (!t.ended) report_deadlock(b, t);
    current = nullptr;
  }

  // Suspends the running thread until a phase of `awaited` is over, and at least until its next turn.
  void wait(const Barrier& awaited, unsigned long phase) {
    thread->awaited = &awaited;
    thread->awaited_phase = phase;
    switch_stacks(&thread->resume_at, scheduler_);
  }

 private:
  static inline Stacks stacks_;
  void* scheduler_ = nullptr;

  // Gives each item turns until none gets any further, and tells whether any did.
  template <class Item, class Turn>
  bool exhaust(std::vector<Item>& items, Turn turn) {
    for (bool ever = false;; ever = true) {
      bool moved = false;
      for (size_t i = 0; i < items.size(); ++i) moved |= turn(items[launch.reversed ? items.size() - 1 - i : i]);
      if (!moved) return ever;
    }
  }

  bool resume(Block& b, Warp& w, Thread& t) {
    if (!t.can_run()) return false;
    block = &b, warp = &w, thread = &t;
    blockIdx = b.index, threadIdx = t.index;
    if (!b.started) b.started = true, b.shared->allow();
    if (!t.stack) t.stack = stacks_.take(), t.resume_at = Stacks::entry(t.stack, body);
    switch_stacks(&scheduler_, t.resume_at);
    if (t.ended) {
      stacks_.give_back(t.stack);
      if (--b.alive == 0) b.shared->forbid();
    }
    return true;
  }

  static void body() {
    current->launch.kernel(current->launch.parameters);
    current->thread->ended = true;
    switch_stacks(&current->thread->resume_at, current->scheduler_);
  }

  static void report_deadlock(const Block& b, const Thread& t) {
    blockIdx = b.index, threadIdx = t.index;
    machine_fail("deadlock at %s: %u of %u threads arrived, and the others have exited or wait elsewhere",
                 t.awaited->name, t.awaited->arrived, t.awaited->expected);
  }
};

inline void run_grid(const Launch& launch) {
  gridDim = launch.grid, blockDim = launch.block;
  const unsigned long across = gridDim.x / launch.cluster, count = across * gridDim.y * gridDim.z;
  for (unsigned long i = 0; i < count; ++i) {
    const unsigned long n = launch.reversed ? count - 1 - i : i, row = n / across;
    Cluster(launch, {unsigned(n % across * launch.cluster), unsigned(row % gridDim.y), unsigned(row / gridDim.y)}).run();
  }
}

void __syncthreads() {
  Barrier& barrier = Cluster::current->block->barrier;
  Cluster::current->wait(barrier, barrier.arrive());
}

inline unsigned own_lane() { return Cluster::current->thread->lane; }

// Waits for the whole warp, and gives the offer of each lane.
inline const Offer* exchange(const Offer& offer) {
  Warp& warp = *Cluster::current->warp;
  const unsigned long phase = warp.shuffle.arrive();
  warp.offered[phase % 2][own_lane()] = offer;
  Cluster::current->wait(warp.shuffle, phase);
  return warp.offered[phase % 2];
}

void sync_warp() { exchange({}); }
unsigned shuffle_from(unsigned value, int lane) { return exchange({{value}})[lane & 31].words[0]; }

unsigned shuffle_xor(unsigned value, int mask) {
  if (mask < 0 || mask > 31) machine_fail("a shuffle's mask is %d", mask);
  return shuffle_from(value, own_lane() ^ mask);
}

unsigned lanes_with_same(unsigned value) {
  const Offer* offers = exchange({{value}});
  unsigned lanes = 0;
  for (int lane = 0; lane < 32; ++lane) lanes |= unsigned(offers[lane].words[0] == value) << lane;
  return lanes;
}

unsigned lanes_voting(bool vote) { return vote ? lanes_with_same(1) : ~lanes_with_same(0); }

void cluster_arrive() {
  Thread& thread = *Cluster::current->thread;
  if (thread.has_arrived) machine_fail("cluster_arrive twice without cluster_wait");
  thread.has_arrived = true;
  thread.cluster_phase = Cluster::current->barrier.arrive();
}

void cluster_wait() {
  Thread& thread = *Cluster::current->thread;
  if (!thread.has_arrived) machine_fail("cluster_wait without cluster_arrive");
  thread.has_arrived = false;
  Cluster::current->wait(Cluster::current->barrier, thread.cluster_phase);
}

unsigned char* shared_memory() { return Cluster::current->block->shared->bytes; }
unsigned cluster_rank() { return Cluster::current->block->rank; }
unsigned cluster_blocks() { return Cluster::current->launch.cluster; }

void* machine_peer(const void* shared_pointer, unsigned rank) {
  if (rank >= cluster_blocks()) machine_fail("block %u is not in a cluster of %u", rank, cluster_blocks());
  if (!Cluster::current->block->shared->holds(shared_pointer)) machine_fail("cluster_peer of memory that is not shared");
  return Cluster::current->blocks[rank].shared->bytes + (static_cast<const unsigned char*>(shared_pointer) - shared_memory());
}

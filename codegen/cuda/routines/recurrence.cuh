// The steps of a recurrent layer. A group is one direction of `Tile` samples. A team of lanes shares the products of
// one hidden unit of a group, and then lane `l` advances that unit for sample `l % Tile`.

namespace ordered {

template <class CellType, class StoredType, int Samples, int Lanes, class IndexType, class Projected, class Weight,
          class Extra, class First, class Length, class Activate, class Write>
struct Layer {
  using Kind = CellType;
  using Stored = StoredType;
  using Index = IndexType;
  using T = decltype(widen(Stored()));
  static constexpr int Tile = Samples, V = Lanes;
  Index steps, directions, batch, hidden;
  unsigned backwards;  // A bit for each direction.
  Projected projected;
  Weight weight;
  Extra extra;
  First first;
  Length length;
  Activate activate;
  Write write;
};

template <class Kind, class Stored, int Tile, int V, class Index, class... Functions>
DEVICE Layer<Kind, Stored, Tile, V, Index, Functions...> layer(Index steps, Index directions, Index batch, Index hidden,
                                                             unsigned backwards, Functions... functions) {
  return {steps, directions, batch, hidden, backwards, functions...};
}

// One thread's part in a layer. One without a unit or a sample of its own repeats the last, and writes no result.
template <class Layer>
struct Worker {
  using Kind = typename Layer::Kind;
  using Index = typename Layer::Index;
  using Stored = typename Layer::Stored;
  using T = typename Layer::T;
  static constexpr int Gates = Kind::Gates, Tile = Layer::Tile, V = Layer::V;
  struct Gated { T at[Gates]; };

  const Layer& layer;
  unsigned lanes, lane;
  Index direction, sample, unit, length;
  bool offers, writes;
  T extras[Kind::Extras + 1];
  Unit<T> state = {};

  // The block's teams take the units from `first_unit` to `end_unit`.
  DEVICE Worker(const Layer& layer, Index group, Index first_unit, Index end_unit, unsigned lanes)
      : layer(layer), lanes(lanes), lane(threadIdx.x % lanes), direction(group % layer.directions) {
    sample = group / layer.directions * Tile + lane % Tile, unit = first_unit + threadIdx.x / lanes;
    offers = lane < Tile && unit < least(end_unit, layer.hidden), writes = offers && sample < layer.batch;
    sample = least<Index>(sample, layer.batch - 1), unit = least<Index>(unit, layer.hidden - 1);
    length = least<uint64>(layer.length(sample), layer.steps);
    EACH(e, Kind::Extras) extras[e] = layer.extra(direction, e * layer.hidden + unit);
  }

  // Where its offer lies among the group's, which are `[Tile][hidden]`.
  DEVICE Index place() const { return lane % Tile * layer.hidden + unit; }
  DEVICE Index time(Index step) const {
    return layer.backwards >> direction & 1 && step < length ? length - 1 - step : step;
  }

  DEVICE void start() {
    state.hidden = layer.first(0, direction, sample, unit);
    if constexpr (Kind::States == 2) state.kept = layer.first(1, direction, sample, unit);
  }

  DEVICE void finish() const {
    const T last[2] = {state.hidden, state.kept};
    EACH(k, Kind::States) if (writes) layer.write(layer.steps + k, direction, sample, unit, length ? last[k] : T(0));
  }

  DEVICE Gated inputs(Index step) const {
    Gated x;
    EACH(g, Gates) x.at[g] = layer.projected(time(step), direction, sample, g * layer.hidden + unit);
    return x;
  }

  DEVICE void load_weights(int gate, Index unit, Index vector, T (&weights)[V]) const {
    layer.weight(direction, gate * layer.hidden + unit, span<V, false, Index>(vector, layer.hidden, 0, true), weights);
  }

  // `weights(gate, turn, vector, lanes)` fills in a vector of the unit's row.
  template <class Weights>
  DEVICE Gated products(int phase, const T* offered, Weights weights) const {
    T sums[Tile][Gates] = {};
    unsigned turn = 0;
#pragma unroll(Tile == 1 ? 4 : Tile <= 4 ? 2 : 1)
    for (Index vector = lane; vector < layer.hidden / V; vector += lanes, ++turn) {
      T w[Gates][V];
      EACH(g, Gates) if (Kind::uses(phase, g)) weights(g, turn, vector, w[g]);
      EACH(s, Tile) {
        const Cell<T, V> h = reinterpret_cast<const Cell<T, V>*>(offered + s * layer.hidden)[vector];
        EACH(g, Gates) if (Kind::uses(phase, g)) EACH(l, V) sums[s][g] += w[g][l] * h.elements[l];
      }
    }
    EACH(g, Gates) if (Kind::uses(phase, g)) {
      // Each exchange halves the samples that a lane adds up, until it has its own.
      EACH(round, 4) {
        const int half = Tile >> (round + 1);
        EACH(s, Tile / 2) if (s < half) {
          const T low = sums[s][g], high = sums[s + half][g];
          sums[s][g] = (lane & half ? high : low) + shuffled(lane & half ? low : high, half);
        }
      }
      EACH(round, 5) if (Tile << round < 32 && Tile << round < lanes) sums[0][g] += shuffled(sums[0][g], Tile << round);
    }
    Gated total;
    EACH(g, Gates) total.at[g] = sums[0][g];
    return total;
  }

  // The same for a block of 8 units and 32 samples, whose warps each take a part of the rows. Any order of the terms
  // will do if both factors have it, so the vectors that lanes load serve as fragments.
  DEVICE Gated products_on_tensor_cores(int phase, Index first_unit, const Stored* offered) const {
    const unsigned warp = threadIdx.x / 32, row = lane / 4, vectors = layer.hidden / 8;
    float sums[2][4][4] = {};
#pragma unroll 2
    for (unsigned start = warp * 4; start < vectors; start += 8 * 4) {
      const unsigned vector = least(start + lane % 4, vectors - 1);
      Chunk<16> w[4] = {}, h[4];
      EACH(g, Gates) if (Kind::uses(phase, g)) {
        T loaded[8];
        load_weights(g, least<Index>(first_unit + row, layer.hidden - 1), vector, loaded);
        w[g] = pack<Stored>(loaded);
      }
      EACH(n, 4) h[n] = load_chunk<16>(offered + (8 * n + row) * layer.hidden + 8 * vector);
      if (start + lane % 4 >= vectors) EACH(k, 4) w[k] = h[k] = {};
      EACH(m, 2) if (2 * m < Gates && Kind::uses(phase, 2 * m)) EACH(n, 4) EACH(j, 2) {
        const unsigned *upper = w[2 * m].words + 2 * j, *lower = w[2 * m + 1].words + 2 * j, *b = h[n].words + 2 * j;
        const unsigned a[4] = {upper[0], lower[0], upper[1], lower[1]};
        if constexpr (same<Stored, Half>) mma_half(sums[m][n], a, b[0], b[1]);
        else mma_bfloat(sums[m][n], a, b[0], b[1]);
      }
    }
    auto* parts = reinterpret_cast<float(*)[Gates][8][33]>(shared_memory());
    EACH(g, Gates) EACH(n, 4) EACH(k, 2) parts[warp][g][row][8 * n + lane % 4 * 2 + k] = sums[g / 2][n][g % 2 * 2 + k];
    __syncthreads();
    Gated total = {};
    EACH(g, Gates) EACH(part, 8) total.at[g] += parts[part][g][warp][lane];
    return total;
  }

  // Returns the next offer.
  DEVICE T advance(int phase, Index step, const Gated& x, const Gated& sums) {
    Unit<T> next = state;
    const auto activate = [&](int which, T y) { return layer.activate(direction, which, y); };
    const T offer = Kind::advance(phase, next, x.at, sums.at, extras, activate);
    if (step < length) state = next;
    if (phase == Kind::Phases - 1 && writes)
      layer.write(time(step), direction, sample, unit, step < length ? state.hidden : T(0));
    return offer;
  }
};

// A block or a cluster takes a group through all steps. Each block keeps the weights of `units`, and all offers twice.
template <bool Clustered, class Layer, class Index>
DEVICE void recur_in_place(const Layer& layer, Index units, Index lanes) {
  using T = typename Layer::T;
  constexpr int Gates = Layer::Kind::Gates, V = Layer::V;
  const Index blocks = Clustered ? cluster_blocks() : 1, rank = blockIdx.x % blocks;
  Worker<Layer> worker(layer, blockIdx.x / blocks, rank * units, (rank + 1) * units, lanes);
  const unsigned vectors = layer.hidden / V, turns = (vectors + lanes - 1) / lanes, size = Layer::Tile * layer.hidden;
  T* offers = reinterpret_cast<T*>(shared_memory() + turns * Gates * blockDim.x * V * sizeof(typename Layer::Stored));
  const auto cell = [&](int gate, unsigned turn) { return (turn * Gates + gate) * blockDim.x + threadIdx.x; };
  for (unsigned turn = 0; turn < turns; ++turn) {
    T w[Gates][V];
    EACH(g, Gates) worker.load_weights(g, worker.unit, turn * lanes + worker.lane, w[g]);
    EACH(g, Gates) stash<typename Layer::Stored>(shared_memory(), cell(g, turn), w[g]);
  }
  const auto weights = [&](int gate, unsigned turn, Index, T (&w)[V]) {
    unstash<typename Layer::Stored>(w, shared_memory(), cell(gate, turn));
  };

  unsigned side = 0;
  const auto share = [&](T offer) {
    T* all = offers + (side ^= 1) * size;
    if (worker.offers) all[worker.place()] = offer;
    if constexpr (Clustered) {
      cluster_arrive();
      cluster_wait();
      Cell<T, V>* cells = reinterpret_cast<Cell<T, V>*>(all);
      for (unsigned k = threadIdx.x; k < Layer::Tile * vectors; k += blockDim.x) {
        const unsigned owner = k % vectors * V / unsigned(units);
        if (owner != rank) cells[k] = *cluster_peer(cells + k, owner);
      }
    }
    __syncthreads();
    return all;
  };
  worker.start();
  auto x = worker.inputs(0);
  T offer = worker.state.hidden;
  for (Index step = 0; step < layer.steps; ++step) {
    const auto next = worker.inputs(least<Index>(step + 1, layer.steps - 1));  // It has a whole step to arrive.
    EACH(phase, Layer::Kind::Phases)
      offer = worker.advance(phase, step, x, worker.products(phase, share(offer), weights));
    x = next;
  }
  worker.finish();
  if constexpr (Clustered) cluster_arrive(), cluster_wait();  // Peers may still be reading.
}

template <bool Narrow, class Layer> struct OfferType { using Type = typename Layer::T; };
template <class Layer> struct OfferType<true, Layer> { using Type = typename Layer::Stored; };

// Tick 0 sets up the states, and each later one is a phase. For each group, `scratch` has all offers twice and then
// the states. A team is a warp.
template <bool TensorCores, class Layer, class Index>
DEVICE void recur_once(const Layer& layer, uint8* scratch, Index tick) {
  using T = typename Layer::T;
  using Offer = typename OfferType<TensorCores, Layer>::Type;
  constexpr int Phases = Layer::Kind::Phases;
  const Index units = blockDim.x / 32, blocks = (layer.hidden + units - 1) / units, size = Layer::Tile * layer.hidden;
  const Index group = blockIdx.x / blocks, first = blockIdx.x % blocks * units;
  Worker<Layer> worker(layer, group, first, first + units, 32);
  T* own = reinterpret_cast<T*>(scratch) + uint64(group) * 4 * size;
  Offer* offers = reinterpret_cast<Offer*>(own);
  Unit<T>* states = reinterpret_cast<Unit<T>*>(own + 2 * size) + worker.unit * Layer::Tile + worker.lane;
  const auto products = [&](int phase, const Offer* offered) {
    if constexpr (TensorCores) {
      return worker.products_on_tensor_cores(phase, first, offered);
    } else {
      return worker.products(phase, offered, [&](int gate, unsigned, Index vector, T (&w)[Layer::V]) {
        worker.load_weights(gate, worker.unit, vector, w);
      });
    }
  };
  T offer = 0;
  if (tick == 0) {
    worker.start();
    offer = worker.state.hidden;
  } else {
    const Index step = (tick - 1) / Phases;
    const auto x = worker.inputs(step);
    if (worker.offers) worker.state = *states;
    EACH(phase, Phases) if ((tick - 1) % Phases == phase)
      offer = worker.advance(phase, step, x, products(phase, offers + (tick - 1) % 2 * size));
  }
  if (worker.offers) offers[tick % 2 * size + worker.place()] = narrow<Offer>(offer), *states = worker.state;
  if (tick == layer.steps * Phases) worker.finish();
}

}  // namespace ordered

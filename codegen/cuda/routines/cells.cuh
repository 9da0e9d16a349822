// What one hidden unit of a recurrent cell does in one phase of a step.
//
// A phase multiplies the rows of the gates that it `uses` with what all units offered in the phase before. `advance`
// gets those `sums` and the projected input `x`, and returns the unit's next offer. `f(k, x)` is activation k.

namespace ordered {

template <class T>
struct Unit {
  T hidden, kept;  // `kept` is the cell state of an LSTM, or a GRU's update gate between its phases.
};

template <int G, int S, int E>
struct OnePhase {
  static constexpr int Gates = G, States = S, Extras = E, Phases = 1;
  static DEVICE bool uses(int phase, int gate) { return true; }
};

struct Rnn : OnePhase<1, 1, 0> {
  template <class T, class F>
  static DEVICE T advance(int, Unit<T>& unit, const T* x, const T* sums, const T*, F f) {
    return unit.hidden = f(0, x[0] + sums[0]);
  }
};

template <class T>
DEVICE T blend(T update, T candidate, T hidden) { return (1 - update) * candidate + update * hidden; }

struct GruResetAfter : OnePhase<3, 1, 1> {
  template <class T, class F>
  static DEVICE T advance(int, Unit<T>& unit, const T* x, const T* sums, const T* bias, F f) {
    const T update = f(0, x[0] + sums[0]), reset = f(0, x[1] + sums[1]);
    return unit.hidden = blend(update, f(1, x[2] + reset * (sums[2] + bias[0])), unit.hidden);
  }
};

struct Gru {
  static constexpr int Gates = 3, States = 1, Extras = 1, Phases = 2;
  static DEVICE bool uses(int phase, int gate) { return gate / 2 == phase; }

  template <class T, class F>
  static DEVICE T advance(int phase, Unit<T>& unit, const T* x, const T* sums, const T* bias, F f) {
    if (phase == 1) return unit.hidden = blend(unit.kept, f(1, x[2] + (sums[2] + bias[0])), unit.hidden);
    unit.kept = f(0, x[0] + sums[0]);
    return f(0, x[1] + sums[1]) * unit.hidden;
  }
};

template <bool Coupled>
struct Lstm : OnePhase<4, 2, 3> {
  template <class T, class F>
  static DEVICE T advance(int, Unit<T>& unit, const T* x, const T* sums, const T* peepholes, F f) {
    const T enter = f(0, x[0] + sums[0] + peepholes[0] * unit.kept);
    const T forget = Coupled ? 1 - enter : f(0, x[2] + sums[2] + peepholes[2] * unit.kept);
    unit.kept = forget * unit.kept + enter * f(1, x[3] + sums[3]);
    return unit.hidden = f(0, x[1] + sums[1] + peepholes[1] * unit.kept) * f(2, unit.kept);
  }
};

}  // namespace ordered

// y[i] = factor[i] * y[i - 1] + term[i]. Each step is an affine map, and a warp composes 32 of them at a time.

namespace ordered {

template <class T>
struct Affine {
  T factor, term;

  DEVICE T of(T x) const { return plus(times(factor, x), term); }
  DEVICE Affine after(Affine earlier) const { return {times(factor, earlier.factor), of(earlier.term)}; }
};

template <class Index, class Factor, class Term, class Write>
DEVICE void linear_scan(Index matrices, Index length, Index columns, Factor factor, Term term, Write write) {
  using T = decltype(term(0, 0, 0));
  const Index wanted = Index(blockIdx.x) * blockDim.y + threadIdx.y;
  const Index line = least<Index>(wanted, matrices * columns - 1), matrix = line / columns, column = line % columns;
  T carried(0);
  for (Index first = 0; first < length; first += 32) {
    const Index at = first + threadIdx.x;
    Affine<T> own{T(1), T(0)};
    if (at < length) own = {at ? factor(matrix, at, column) : T(0), term(matrix, at, column)};
    Affine<T> group = own;  // Of the aligned lanes around this one, twice as many at each step.
    EACH(step, 5) {
      const Affine<T> other = shuffled(group, 1 << step);
      if (threadIdx.x >> step & 1) own = own.after(other), group = group.after(other);
      else group = other.after(group);
    }
    if (at < length && line == wanted) write(matrix, at, column, own.of(carried));
    carried = group.of(carried);
  }
}

}  // namespace ordered

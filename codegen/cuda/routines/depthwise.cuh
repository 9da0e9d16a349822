// A depthwise convolution. A thread makes `Pixels` neighbours in a row of the result, for `V` channels.

template <int V, class T>
DEVICE void load_place(float (&lanes)[V], Place<T> from) {
  Chunk<V * sizeof(T)> chunk = {};
  if (from.inside) chunk = load_chunk<V * sizeof(T)>(from.address);
  unpack<T>(lanes, chunk);
}

// `image(strip, row of taps, column, channel)` and `weight(row of taps, tap, channel)` give a `Place`.
// `finish(sums, vector, pixels, wanted)` gets the same vector of channels of each pixel.
template <int V, unsigned Channels, int TapRows, int Taps, int Pixels, int Stride, int Dilation, class Index, class Image,
          class Weight, class Finish>
DEVICE void convolve_depthwise(Index strips, Index width, Image image, Weight weight, Finish finish) {
  constexpr int Span = (Pixels - 1) * Stride + (Taps - 1) * Dilation + 1;
  const Index thread = Index(blockIdx.x) * blockDim.x + threadIdx.x;
  const Index strip = thread / (Channels / V), vector = thread % (Channels / V);
  if (strip >= strips) return;

  float sums[Pixels][V] = {};
  const auto add_row = [&](int row) {
    float columns[Span][V];  // Those that a dilation skips are never loaded.
    EACH(column, Span) load_place(columns[column], image(strip, row, column, vector * V));
    EACH(tap, Taps) {
      float factors[V];
      load_place(factors, weight(row, tap, vector * V));
      EACH(p, Pixels) EACH(l, V) sums[p][l] = fmaf(columns[p * Stride + tap * Dilation][l], factors[l], sums[p][l]);
    }
  };
  if constexpr (TapRows <= 3) EACH(row, TapRows) add_row(row);
  else EACH_ROLLED(row, TapRows) add_row(row);

  const Index strips_in_row = (width + Pixels - 1) / Pixels, first = strip % strips_in_row * Pixels;
  Index pixels[Pixels];
  bool wanted[Pixels];
  EACH(p, Pixels) {
    wanted[p] = first + p < width;
    pixels[p] = strip / strips_in_row * width + least<Index>(first + p, width - 1);
  }
  finish(sums, vector, pixels, wanted);
}

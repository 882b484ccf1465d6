// One cycle of the matrix array. simulation/model/datapaths.py defines its sizes and its PEs.
//
// The elements along K are reduced in the hardware's order, which matters for floats.
#pragma once

struct Step {
  const A *a;
  const B *b;
  const uint64_t *scalars;
  int depth, window;
};

// So many columns share one of the host's vector registers.
constexpr int Width = N >= 16 ? 16 : N >= 8 ? 8 : N >= 4 ? 4 : 1;

// With a window, each column has its own channel of `a`, and the taps slide down the rows.
// Whatever would slide off the block belongs to a result that is out of bounds.
INLINE Sum element(const Step &step, int i, int j, int k) {
  int row = i * step.window + k < M ? i * step.window + k : 0;
  bool slides = step.window && k < Taps && j < K;
  return combine(step.a[slides ? row * K + j : i * K + k], step.b[k * N + j], step.scalars);
}

// Only these loops run along a row, so that no branch on the depth lies in them.
#define EACH_COLUMN(j) \
  _Pragma("clang loop unroll(disable) interleave(disable) vectorize_width(Width)") \
  for (int j = 0; j < N; j++)

template <int First, int Stop>
INLINE void tree(Sum *__restrict row, const Step &step, int i) {
  if constexpr (Stop - First == 1) {
    EACH_COLUMN(j) row[j] = element(step, i, j, First);
  } else {
    constexpr int Middle = Chained ? Stop - 1 : (First + Stop + 1) / 2;
    tree<First, Middle>(row, step, i);
    if (Middle >= step.depth) return;
    Sum right[N];
    tree<Middle, Stop>(right, step, i);
    EACH_COLUMN(j) row[j] = reduce(row[j], right[j], step.scalars);
  }
}

INLINE void accumulate(Sum *__restrict sums, const Step step) {
#pragma clang loop unroll(disable) vectorize(disable)
  for (int i = 0; i < M; i++, sums += N) {
    if constexpr (Reorders && K > 1) {
      Sum row[N];
      tree<0, K>(row, step, i);
      EACH_COLUMN(j) sums[j] = reduce(sums[j], row[j], step.scalars);
    } else {
      for (int k = 0; k < step.depth; k++)
        EACH_COLUMN(j) sums[j] = reduce(sums[j], element(step, i, j, k), step.scalars);
    }
  }
}

// A whole block and a whole line of taps are by far the commonest, so they have code of their own.
extern "C" void datapath(Sum *__restrict sums, const A *__restrict a, const B *__restrict b,
                         const uint64_t *__restrict scalars, int depth, int window) {
  if (Taps && window && depth == Taps) accumulate(sums, {a, b, scalars, Taps, window});
  else if (Taps && window) accumulate(sums, {a, b, scalars, depth, window});
  else if (depth == K || K == 1) accumulate(sums, {a, b, scalars, K, 0});
  else accumulate(sums, {a, b, scalars, depth, 0});
}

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

// With a window, each column has its own channel of `a`, and the taps slide down the rows.
INLINE Sum element(const Step &step, int i, int j, int k) {
  int row = i * step.window + k;
  bool slides = step.window && k < Taps && j < K && row < M;
  return combine(step.a[slides ? row * K + j : i * K + k], step.b[k * N + j], step.scalars);
}

template <int First, int Stop>
INLINE Sum tree(const Step &step, int i, int j) {
  if constexpr (Stop - First == 1) {
    return element(step, i, j, First);
  } else {
    constexpr int Middle = Chained ? Stop - 1 : (First + Stop + 1) / 2;
    Sum left = tree<First, Middle>(step, i, j);
    return Middle < step.depth ? reduce(left, tree<Middle, Stop>(step, i, j), step.scalars) : left;
  }
}

INLINE void accumulate(Sum *__restrict sums, const Step &step) {
#pragma clang loop unroll(disable) vectorize(disable)
  for (int i = 0; i < M; i++, sums += N) {
#pragma clang loop unroll(disable)
    for (int j = 0; j < N; j++) {
      if constexpr (Reorders) sums[j] = reduce(sums[j], tree<0, K>(step, i, j), step.scalars);
      else
        for (int k = 0; k < step.depth; k++)
          sums[j] = reduce(sums[j], element(step, i, j, k), step.scalars);
    }
  }
}

// A whole block is by far the commonest, so it has code of its own.
extern "C" void datapath(Sum *__restrict sums, const A *a, const B *b, const uint64_t *scalars,
                         int depth, int window) {
  if (Taps && window) accumulate(sums, {a, b, scalars, depth, window});
  else if (depth == K) accumulate(sums, {a, b, scalars, K, 0});
  else accumulate(sums, {a, b, scalars, depth, 0});
}

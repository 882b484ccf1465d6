// Values side by side in one of the host's vector registers. A width of 1 is the plain type.
#pragma once

#include "machine.h"

template <class T, u32 Width>
struct SimdOf {
  using Type = T __attribute__((ext_vector_type(Width)));
};

template <class T>
struct SimdOf<T, 1> {
  using Type = T;
};

template <class T, u32 Width>
using Simd = typename SimdOf<T, Width>::Type;

// An array of vectors is also an array of their elements.
template <class T, class V>
HOT T &element(V &values, u32 n) {
  return reinterpret_cast<T *>(&values)[n];
}

template <class T, u32 Width, class V>
HOT Simd<T, Width> resized(V values) {
  if constexpr (Width == 1) return values;
  else return __builtin_convertvector(values, Simd<T, Width>);
}

// This is 0, 1, 2 and so on.
template <u32 Width>
HOT Simd<u32, Width> counting() {
  Simd<u32, Width> numbers;
#pragma unroll
  EACH(n, Width) element<u32>(numbers, n) = n;
  return numbers;
}

// Gives a bit for each element that is not 0.
template <u32 Width, class V>
HOT u32 bits(V values) {
  if constexpr (Width == 1) return values != 0;
  else return __builtin_bit_cast(u8, resized<bool, Width>(values)) & ((1u << Width) - 1);
}

template <u32 Width, class V>
HOT auto united(V masks) {
  if constexpr (Width == 1) return masks;
  else return __builtin_reduce_or(masks);
}

// Also sets `overlap` if two of the masks share a bit.
template <u32 Width, class V>
HOT auto united(V masks, bool &overlap) {
  if constexpr (Width == 1) {
    return masks;
  } else {
    overlap |= bits<Width / 2>(masks.lo & masks.hi) != 0;
    return united<Width / 2>(masks.lo | masks.hi, overlap);
  }
}

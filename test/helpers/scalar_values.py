"""The meaning of a generic's body, in NumPy alone. It shares no code with the compiler."""

import re

import ml_dtypes
import numpy as np

DTYPES = {
    **{f"i{bits}": np.dtype(f"int{bits}") for bits in (8, 16, 32, 64)},
    **{f"f{bits}": np.dtype(f"float{bits}") for bits in (16, 32, 64)},
    "bf16": np.dtype(ml_dtypes.bfloat16),
    "index": np.dtype(np.int64),
}
ROUNDINGS = ("to_nearest_even", "to_nearest_away", "toward_zero", "upward", "downward")


def is_float(element):
    return "f" in element


def unsigned(x):
    return np.asarray(x).view(f"u{x.dtype.itemsize}")


def maximum(a, b):
    """NumPy leaves the order of the two zeros open, but IEEE 754 does not."""
    return np.where(a == b, np.where(np.signbit(a), b, a), np.maximum(a, b))


def minimum(a, b):
    return -maximum(-a, -b)


def rounded(exact, dtype, mode):
    """Rounds f64 by choosing between the two neighbours that `dtype` has for its magnitude."""
    size, negative = np.abs(exact), np.signbit(exact)
    near = np.asarray(size.astype(dtype))
    bits = unsigned(near) - (near.astype(float) > size)
    below, above = (np.asarray(each).view(dtype).astype(float) for each in (bits, bits + 1))
    beyond = np.where(np.isinf(above), np.ldexp(1.0, ml_dtypes.finfo(dtype).maxexp), above)
    excess = (size - below) - (beyond - size)
    grows = {
        "to_nearest_even": (excess > 0) | (excess == 0) & (bits % 2 == 1),
        "to_nearest_away": excess >= 0,
        "toward_zero": False,
        "upward": ~negative,
        "downward": negative,
    }[mode]
    return np.copysign(np.where(grows & (size > below), above, below), exact).astype(dtype)


OPERATIONS = {
    **dict.fromkeys(("addi", "addf"), np.add),
    **dict.fromkeys(("subi", "subf"), np.subtract),
    **dict.fromkeys(("muli", "mulf"), np.multiply),
    "divf": np.divide,
    "divsi": np.floor_divide,  # The programs divide no negative number.
    "xori": np.bitwise_xor,
    "andi": np.bitwise_and,
    "maxsi": np.maximum,
    "minsi": np.minimum,
    "minui": lambda a, b: np.where(unsigned(a) < unsigned(b), a, b),
    "maximumf": maximum,
    "minimumf": minimum,
    "maxnumf": np.fmax,  # The programs use these two only where the sign of a zero is lost.
    "minnumf": np.fmin,
    "select": np.where,
}
PREDICATES = {"slt": np.less, "olt": np.less, "oeq": np.equal, "une": np.not_equal}
CASTS = ("bitcast", "extsi", "trunci", "index_cast", "extf", "fptosi")


def converted(x, element):
    """A cast between signed integers and floats, as linalg's named operations make it."""
    if is_float(element):
        return rounded(np.asarray(x).astype(float), DTYPES[element], "to_nearest_even")
    return np.asarray(x).astype(DTYPES[element])


def statement_function(text):
    """Turns "%y = arith.addi %a, %b : i8" into "%y" and a function of the values so far.

    The position in loop 0 is the value "0", and so on.
    """
    result, name, rest = re.fullmatch(r"\s*(%\w+) = \w+\.(\w+) (.*?)\s*", text).groups()
    words, _, types = rest.partition(" :")
    operands, word = re.findall(r"%[\w#]+", words), words.split()[0].strip(",")
    element = types.split()[-1]
    mode = next((each for each in ROUNDINGS if each in words), None)

    def apply(*values):
        if name == "constant":
            return np.asarray(float(word) if is_float(element) else int(word), DTYPES[element])
        if name in ("load", "extract"):
            return values[0][tuple(values[1:])]
        if name in ("cmpi", "cmpf"):
            return PREDICATES[word](*values)
        if name in CASTS:
            return values[0].astype(DTYPES[element])
        if name in ("truncf", "sitofp"):
            return rounded(values[0].astype(float), DTYPES[element], mode or ROUNDINGS[0])
        if mode:  # The programs give a mode only where f64 holds the exact result.
            exact = OPERATIONS[name](*(each.astype(float) for each in values))
            return rounded(exact, DTYPES[element], mode)
        return OPERATIONS[name](*values)

    if name == "index":
        return result, lambda known: known[word]
    return result, lambda known: np.asarray(apply(*(known[each] for each in operands)))


def random_array(rng, shape, element):
    """Integers cover their range. Floats are often special, and at times nothing but that."""
    dtype = DTYPES[element]
    if not is_float(element):
        limits = np.iinfo(dtype)
        return np.asarray(rng.integers(limits.min, limits.max, shape, dtype, endpoint=True))
    tiny, huge = (float(getattr(ml_dtypes.finfo(dtype), n)) for n in ("smallest_subnormal", "max"))
    special = [0.0, -0.0, np.inf, -np.inf, np.nan, tiny, -tiny, huge, -huge, 1.0]
    special = rng.choice(special, rng.choice([1, 2, 10]))
    ordinary = rng.standard_normal(shape) * 10.0 ** rng.integers(-2, 3, shape)
    is_special = rng.random(shape) < rng.choice([0, 0.02, 0.2, 0.2, 0.9])
    return np.where(is_special, rng.choice(special, shape), ordinary).astype(dtype)

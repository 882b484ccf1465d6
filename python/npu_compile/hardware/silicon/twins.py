"""Mapping forgets the names between registers, and this finds the nets that they still have.

The netlists before and after mapping are given the same random registers and inputs. Two nets are
twins if they are equal in every case, or opposite in every case. That is evidence, not proof.
"""

import numpy as np
from numpy.typing import NDArray

from npu_compile.hardware.silicon.logic import Numbers, Words, packed
from npu_compile.hardware.silicon.netlist import Netlist

NONE = -1
# Cases are drawn with each of these chances of a 1, so that wide ANDs and ORs change too.
_CHANCES, _CASES = (0.02, 0.1, 0.3, 0.5, 0.5, 0.7, 0.9, 0.98), 256
_LEAST_CHANGES = 16  # A net that is nearly constant in the cases could be taken for any other.


def twins(mapped: Netlist, named: Netlist) -> Numbers:
    """Gives each net of `mapped` a net of `named`, with a name if possible, or else NONE."""
    random, sources = np.random.default_rng(0), named.sources
    draws = (random.random((len(sources), _CASES), np.float32) < chance for chance in _CHANCES)
    cases = np.hstack([packed(draw) for draw in draws])
    by_source, words = dict(zip(sources, cases, strict=True)), int(cases.shape[1])
    weights = random.integers(1 << 64, size=words, dtype=np.uint64) | np.uint64(1)

    def hashes(netlist: Netlist) -> tuple[Words, NDArray[np.bool_]]:
        values = np.zeros((netlist.size, words), np.uint64)
        for place in netlist.sources.keys() & by_source.keys():
            values[netlist.sources[place]] = by_source[place]
        netlist.logic.evaluate(values)
        values ^= -(values[:, :1] & np.uint64(1))  # A net and its inverse become equal.
        ones = np.bitwise_count(values).sum(axis=1)
        values ^= values >> np.uint64(32)  # A product would lose most changes to the top bits.
        return values @ weights, np.minimum(ones, 64 * words - ones) >= _LEAST_CHANGES

    (known, _), (wanted, is_telling) = hashes(named), hashes(mapped)
    is_nameless = np.ones(named.size, bool)
    is_nameless[list(named.names)] = False
    order = np.lexsort((is_nameless, known))
    nearest = order[np.searchsorted(known[order], wanted).clip(max=named.size - 1)]
    return np.where(is_telling & (known[nearest] == wanted), nearest, NONE).astype(np.int32)

"""Proves a long kernel a step at a time, by finding the source's values inside the circuit."""

import random
from collections.abc import Callable, Sequence

import z3

from npu_compile.hardware.prove.terms import OpaqueArithmetic, Term, resize

SAMPLES = 12
LEAST_BITS = 8  # A shorter agreement between two wide values is chance.


def samples(inputs: Sequence[Term]) -> list[z3.ModelRef]:
    """Random values for the inputs, large and small, the same every time."""
    rng, models = random.Random(0), [z3.Model() for _ in range(SAMPLES)]
    for model in models:
        for each in inputs:
            bits = rng.getrandbits(rng.choice([each.size(), rng.randint(1, each.size())]))
            model.update_value(each, z3.BitVecVal(bits, each.size()))
    return models


class Sweep:
    """Puts a source value in the place of a circuit's, once the two are proved equal.

    The next comparison then only has to look at the step in between.
    """

    def __init__(
        self,
        values: Sequence[Term],
        arithmetic: OpaqueArithmetic,
        models: Sequence[z3.ModelRef],
        is_impossible: Callable[[z3.BoolRef], bool],
    ) -> None:
        self.arithmetic, self.models, self.is_impossible = arithmetic, models, is_impossible
        self.evaluated = 0  # The models hold so many of the unknowns.
        signed = [(value, self._signature(value)) for value in values]
        self.values = [(value, signature) for value, signature in signed if len(set(signature)) > 1]

    def __call__(self, term: Term) -> Term:
        mine = self._signature(term)
        matches = []
        for value, theirs in self.values:
            differences = 1 << min(term.size(), value.size())
            for a, b in zip(mine, theirs, strict=True):
                differences |= a ^ b
            matches.append(((differences & -differences).bit_length() - 1, value))
        bits, value = max(matches, key=lambda match: match[0], default=(0, term))
        if bits < min(LEAST_BITS, term.size()):
            return term
        known = resize(value, bits)
        if not self.is_impossible(resize(term, bits) != known):
            return term
        rest = [z3.Extract(term.size() - 1, bits, term)] if bits < term.size() else []
        return z3.Concat(*rest, known) if rest else known

    def _signature(self, term: Term) -> list[int]:
        for unknown, meaning in self.arithmetic.meanings[self.evaluated :]:
            for model in self.models:
                model.update_value(unknown, model.eval(meaning, model_completion=True))
        self.evaluated = len(self.arithmetic.meanings)
        return [model.eval(term, model_completion=True).as_long() for model in self.models]

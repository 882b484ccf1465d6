"""Gives the plain form to an argmax that settles ties by comparing places, as JAX's does.

Such a body suits terms in any order. A nest takes them in rising order, so the place that it holds
is never the later one. The body only compares and selects, and so a few values show what it does.
"""

from collections.abc import Callable, Iterator
from dataclasses import replace

import numpy as np
from torch_mlir import ir

from npu_compile.dialects import marks
from npu_compile.dialects.base import defining_op, replace_op, users
from npu_compile.fusion.extremes import only_compares, rising, samples_of
from npu_compile.kernel.bodies import constant_of
from npu_compile.kernel.evaluate import evaluate
from npu_compile.kernel.formats import FORMATS
from npu_compile.kernel.kernel import Constant, Input, Kernel, KernelBuilder, Operation
from npu_compile.kernel.operations import spelled
from npu_compile.nest.contraction import cut, dependents, fed_to_accumulators
from npu_compile.nest.inline import inline_producer
from npu_compile.nest.nest import Nest
from npu_compile.nest.read import UnreadableError, read_nest
from npu_compile.nest.tables import Index, Tensor
from npu_compile.nest.write import write_nest

_ON_INTEGERS = tuple(f"arith.cmpi {name}" for name in ("sgt", "slt", "ugt", "ult"))
_ON_FLOATS = tuple(f"arith.cmpf {name}" for name in ("ogt", "olt", "ugt", "ult"))


def without_tie_breaks(op: ir.Operation, is_one_job: Callable[[Nest[Tensor]], bool]) -> None:
    if len(op.results) != 2 or (nest := _read(op)) is None or None in nest.accumulators:
        return
    nest = _with_places_inlined(nest)
    for value in (0, 1):
        plain = _plain(nest, value, is_read=bool(users(op.results[value])))
        if plain and is_one_job(plain):
            with op.location, ir.InsertionPoint(op):
                made, _ = write_nest(plain)
            for key, attribute in marks.all_of(op).items():
                made.attributes[key] = attribute
            replace_op(op, *made.results)
            return


def _read(op: ir.Operation | None) -> Nest[Tensor] | None:
    try:
        return read_nest(op).simplified() if op else None
    except UnreadableError:
        return None


def _maker(source: Tensor) -> Nest[Tensor] | None:
    """The nest that computes all of a tensor, element by element."""
    nest = _read(defining_op(source)) if isinstance(source, ir.Value) else None
    if nest is None or nest.reduced or len(nest.outputs) > 1:
        return None
    return nest if nest.size == np.prod(nest.outputs[0].source.type.shape) else None


def _counts(source: Tensor) -> bool:
    maker = _maker(source)
    inputs = [operand.source for operand in maker.inputs] if maker else []
    return bool(inputs) and all(isinstance(each, Index) or _counts(each) for each in inputs)


def _with_places_inlined(nest: Nest[Tensor]) -> Nest[Tensor]:
    """JAX makes a tensor of the places, and may broadcast that."""
    for number in nest.streamed:
        source = nest.inputs[number].source
        maker = _maker(source) if _counts(source) else None
        if maker and (inlined := inline_producer(nest, number, maker, 0)):
            return _with_places_inlined(inlined.simplified())
    return nest


def _starts_at_zero(source: Tensor) -> bool:
    if (fill := _maker(source)) is None or not fill.is_copy:
        return False
    value = fill.kernel.nodes[fill.kernel.results[0]]
    if fill.inputs and isinstance(scalar := fill.inputs[0].source, ir.Value):
        value = constant_of(defining_op(scalar)) or value
    return isinstance(value, Constant) and not value.bits


def _plain(nest: Nest[Tensor], value: int, is_read: bool) -> Nest[Tensor] | None:
    """`value` is the result that may be the best value, of which only `is_read` needs all bits."""
    loops = [loop for loop in nest.reduced if nest.bounds[loop] > 1]
    fed, kernel = fed_to_accumulators(nest), nest.kernel
    offered = [n for n in fed if len(loops) == 1 and rising(nest, n, loops[0]) is not None]
    best, place = (nest.accumulators[n] or 0 for n in (value, 1 - value))
    if len(fed) != 2 or len(offered) != 1 or not _starts_at_zero(nest.inputs[place].source):
        return None
    (term,) = set(fed) - set(offered)
    inputs, results = (
        [term, best, offered[0], place],
        [kernel.results[n] for n in (value, 1 - value)],
    )
    others = [number for number in range(len(kernel.inputs)) if number not in inputs]
    body = cut(kernel, inputs + others, results)
    if any(len(inputs) <= number < len(body.inputs) for number in body.cone(body.results)):
        return None
    body = cut(body, range(len(inputs)), body.results)
    if not _breaks_ties(body):
        return None
    wanted = _behaviour(body, is_read)
    for form in _forms(body.nodes[0].type, body.nodes[2].type):
        if np.array_equal(_behaviour(form, is_read), wanted):
            b = KernelBuilder()
            arguments = [b.add(kind) for kind in kernel.inputs]
            made = b.inline(form, b.inline(replace(kernel, results=tuple(inputs)), arguments))
            return replace(nest, kernel=b.finish(made[::-1] if value else made)).simplified()
    return None


def _breaks_ties(body: Kernel) -> bool:
    """It takes the new and the best value, and their places, and must compare like with like."""
    types = [each.type for each in body.inputs]
    if types[0] != types[1] or types[2] != types[3] or not only_compares(body):
        return False
    wide = [op for op in body.operations if body.nodes[op.operands[-1]].type != "i1"]
    pairs = [set(op.operands[-2:]) for op in wide]
    apart = all(pair <= {0, 1} or pair <= {2, 3} for pair in pairs)
    of_places = dependents(body, [2, 3])
    return apart and any(body.nodes[number].type == "i1" for number in of_places)


def _behaviour(body: Kernel, is_read: bool) -> np.ndarray:
    """Its results for a later place, and for the same, which only the first step can offer."""
    kind, places = body.nodes[0].type, np.array([1, 2], np.uint64)
    samples = samples_of(kind)
    found = evaluate(body, [samples[:, None, None], samples[:, None], places, places[:1]]) or []
    if found and kind in FORMATS and not is_read:  # The two zeros compare alike.
        found[0] = np.where(found[0] == samples[4], 0, found[0])
    return np.array(found, np.uint64)


def _forms(kind: str, place: str) -> Iterator[Kernel]:
    """The first of equal values wins. With an unordered comparison, so does the first NaN."""
    for relation in _ON_FLOATS if kind in FORMATS else _ON_INTEGERS:
        b = KernelBuilder()
        new, best, here, there = (b.add(Input(each)) for each in (kind, kind, place, place))
        wins = b.add(spelled(relation, (new, best), "i1"))
        if relation.startswith("arith.cmpf u"):
            is_number = b.add(spelled("arith.cmpf ord", (best, best), "i1"))
            wins = b.add(spelled("arith.andi", (wins, is_number), "i1"))
        pairs = (new, best, kind), (here, there, place)
        yield b.finish([b.add(Operation("arith.select", (wins, *two), t)) for *two, t in pairs])

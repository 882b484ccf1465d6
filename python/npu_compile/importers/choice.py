"""Chooses the tensors that a framework's quantiser is to round to bytes."""

from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from enum import Enum, auto


class Role(Enum):
    PRODUCT = auto()  # a convolution or a matrix product
    ARITHMETIC = auto()  # a sum or a product, element by element
    FUNCTION = auto()  # an activation, a mean or a concatenation
    MOVE = auto()  # Its result has its operand's scale.
    LOOK_UP = auto()  # It picks rows of a constant table, as an embedding does.
    NORM = auto()
    SOFTMAX = auto()
    FLOAT = auto()


@dataclass(frozen=True)
class Step:
    role: Role
    inputs: tuple[str, ...]  # Constants are left out.
    outputs: tuple[str, ...]
    is_linear: bool = False  # It only adds, multiplies by a number, reshapes or transposes.
    is_formula: bool = False  # It works element by element, and its constants are single numbers.


@dataclass(frozen=True)
class Choice:
    """What a quantiser is to do."""

    steps: set[Step]  # Their operands and results become bytes,
    sums: set[str]  # except these results of products, which stay sums of 32 bits.
    others: set[str]  # These become bytes too. They lie around steps that have no bytes within.
    centred: set[str]  # These get a zero point of 0.


def worth_quantising(steps: Sequence[Step], results: Collection[str]) -> Choice:
    """Every product, look-up, norm and softmax, and the layers between them that read only bytes.

    What is only added up for a norm or a softmax is not rounded to bytes on its way: a mask and a
    residual sum are too wide for 8 bits. Neither is arithmetic whose result a float layer reads.
    """
    formulas = _formulas(steps)
    inside = {step for parts in formulas.values() for step in parts}
    last = {parts[-1]: whole for whole, parts in formulas.items()}
    steps = [last.get(step, step) for step in steps if step in last or step not in inside]
    readers = _readers(steps)
    summing, normed = _summing(steps, readers)
    made = {name for step in summing for name in step.outputs}
    sums = {
        name
        for step in steps
        for name in step.outputs
        if step.role == Role.PRODUCT and readers[name] and summing.issuperset(readers[name])
    }
    rows = (Role.NORM, Role.SOFTMAX)
    others = {name for step in steps if step.role in rows for name in step.outputs[:1]}
    others |= {name for step in normed for name in step.inputs} - made - sums
    chosen = {step for step in steps if step.role != Role.FLOAT} - summing
    while True:
        in_bytes = {name for step in chosen if step.role == Role.PRODUCT for name in step.inputs}
        in_bytes |= others
        as_floats = {name for step in set(steps) - chosen - normed for name in step.inputs}
        kept = set()
        for step in filter(chosen.__contains__, steps):
            is_wasted = step.role == Role.ARITHMETIC and not as_floats.isdisjoint(step.outputs)
            is_first = step.role in (Role.PRODUCT, Role.LOOK_UP)
            if is_first or (in_bytes.issuperset(step.inputs) and not is_wasted):
                kept.add(step)
                in_bytes.update(step.outputs)
        if kept == chosen:
            break
        chosen = kept
    if not any(step.role == Role.PRODUCT for step in chosen):
        return Choice(set(), set(), set(), set())
    others.update(name for step in chosen & formulas.keys() for name in step.inputs + step.outputs)
    chosen -= formulas.keys()
    others -= {name for step in chosen for name in step.outputs}
    sums |= _branches(steps, chosen).difference(results)
    return Choice(chosen, sums, others, _centred(steps, chosen))


def _branches(steps: Sequence[Step], chosen: set[Step]) -> set[str]:
    """The last product that goes only into each residual sum. Unrounded, both are one job."""
    products = (step for step in steps if step in chosen and step.role == Role.PRODUCT)
    readers, last = _readers(steps), {}
    for name in (name for step in products for name in step.outputs):
        match readers[name]:
            case [Step(Role.ARITHMETIC, [_, _], is_linear=True) as total] if total in chosen:
                last[total] = name
    return set(last.values())


def _readers(steps: Sequence[Step]) -> Mapping[str, list[Step]]:
    readers = defaultdict(list)
    for step in steps:
        for name in step.inputs:
            readers[name].append(step)
    return readers


def _formulas(steps: Sequence[Step]) -> dict[Step, list[Step]]:
    """Functions of one tensor that take several steps, such as GELU's, each with those steps.

    The importer makes one table of such a function, if nothing is rounded within it.
    """
    roots: dict[str, str] = {}
    parts: defaultdict[str, list[Step]] = defaultdict(list)
    for step in steps:
        sources = {roots.get(name, name) for name in step.inputs}
        if step.is_formula and len(sources) == 1:
            roots[step.outputs[0]] = root = sources.pop()
            parts[root].append(step)
    readers, found = _readers(steps), {}
    for root, own in parts.items():
        after = [readers[step.outputs[0]] for step in own[:-1]]
        is_closed = all(each and set(each) <= set(own) for each in after)
        if len(own) > 1 and is_closed and not all(step.is_linear for step in own):
            found[Step(Role.FUNCTION, (root,), own[-1].outputs)] = own
    return found


def _summing(
    steps: Sequence[Step], readers: Mapping[str, list[Step]]
) -> tuple[set[Step], set[Step]]:
    """The norms, the softmaxes and the linear steps that feed only those.

    The second set has those that are a norm or lead to one.
    """
    summing: set[Step] = set()
    normed: set[Step] = set()
    for step in reversed(steps):
        after = {reader for name in step.outputs for reader in readers[name]}
        leads = step.is_linear and after and after <= summing
        if leads or step.role in (Role.NORM, Role.SOFTMAX):
            summing.add(step)
        if step.role == Role.NORM or (leads and after & normed):
            normed.add(step)
    return summing, normed


def _centred(steps: Sequence[Step], chosen: set[Step]) -> set[str]:
    """The factors of a product of two activations, if products made them, and all in between.

    A zero point on both sides would take the lanes one more pass over the result.
    """
    makers = {name: step for step in chosen for name in step.outputs}
    found: set[str] = set()
    for step in (each for each in steps if each.role == Role.PRODUCT and len(each.inputs) > 1):
        for name in step.inputs:
            path = [name]
            while (maker := makers.get(path[-1])) and (
                maker.role == Role.MOVE or (maker.is_linear and len(maker.inputs) == 1)
            ):
                path.append(maker.inputs[0])
            if maker and maker.role == Role.PRODUCT:
                found.update(path)
    return found

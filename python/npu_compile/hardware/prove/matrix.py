"""Proves that the matrix PE's module wires its `combine` and `reduce` PEs into the source's loop.

The two PEs are proved on their own, so here they are uninterpreted functions of their settings and
streams. For each number `n` of active positions, the `active` bits become constants and the
bypasses fold away. What is left must be an expression such as, for n = 3,

    reduce(accumulator, reduce(reduce(combine(a0, b0), combine(a1, b1)), combine(a2, b2)))

with the accumulator and the first `n` elements in order, and the right settings everywhere. If its
brackets are not the loop's, as here, every kernel of `reduce` must also be associative.
A PE that only adds has no `reduce` PEs; matrix_sum.py has the algebra for that.
"""

import math

import z3

from npu_compile.hardware.arrays.matrix_pe import MatrixPe
from npu_compile.hardware.arrays.matrix_sum import Integer
from npu_compile.hardware.circt import ir
from npu_compile.hardware.pe.module import Pe
from npu_compile.hardware.pe.netlist import padded
from npu_compile.hardware.prove.circuit import Circuit, ModuleReader, PeReader, Signal
from npu_compile.hardware.prove.matrix_sum import (
    Algebra,
    ExactProducts,
    always_adds,
    always_multiplies,
    times,
    weighted,
    wired_wrongly,
    wrapped,
)
from npu_compile.hardware.prove.proof import OUR_FAULT, Status
from npu_compile.hardware.prove.semantics import KernelTerms
from npu_compile.hardware.prove.terms import Term
from npu_compile.kernel.bits import ONE, ZERO, Bits, source_of, wire
from npu_compile.kernel.kernel import Kernel
from npu_compile.kernel.operations import bit_width, uses_floats
from npu_compile.pe.datapath import Datapath, Supported
from npu_compile.support.errors import CompileError

SCALAR_BITS = 64  # Firmware writes each scalar as two words.
FLOAT_EXTREMES = ("arith.minimumf", "arith.maximumf", "arith.minnumf", "arith.maxnumf")


def prove_matrix(pe: MatrixPe, depth: int, reduce: Datapath, seconds: float = 10) -> Status:
    """Proves a PE that reduces `depth` elements a cycle. A fault in the wiring is an error."""
    reader, verdicts = MatrixReader(pe), []
    if pe.reduce:
        regroups = [Reduction(reader, pe.reduce, depth, n).check() for n in range(1, depth + 1)]
        verdicts += [_is_associative(each, seconds) for each in reduce.kernels if any(regroups)]
    else:
        _check_sum(reader, depth)
    if pe.arithmetic.adds:  # The drain, too, counts on this when it adds the initial values.
        verdicts.append(always_adds(reduce, seconds))
    if pe.factors:
        verdicts.append(always_multiplies(pe.arithmetic.combine, pe.factors, seconds))
    return "proved" if all(verdicts) else "not proved"


class MatrixReader(ModuleReader):
    """Each port carries a step's value in the cycle in which the array provides or takes it."""

    def __init__(self, pe: MatrixPe) -> None:
        self.pe = pe
        self.parts = {part.op.name.value: part for part in (pe.combine, pe.reduce) if part}
        super().__init__(pe.op, pe.cycles)

    def _read(self, op: ir.Operation) -> Signal:
        signals = [self.signals[value] for value in op.operands]
        if op.name == "seq.compreg" and len(signals) == 2:
            data, clock = signals
            if clock.bits != self.ports["clk_i"] or data.age is None:
                return Signal(self._unknown(len(data.bits)), None)
            return Signal(data.bits, data.age + 1)
        if op.name == "hw.instance":
            part = self.parts[op.attributes["moduleName"].value]
            return self._instance(part, dict(zip(part.op.type.input_names, signals, strict=True)))
        return super()._read(op)

    def _instance(self, part: Pe, ports: dict[str, Signal]) -> Signal:
        """A PE is a function with a delay only if all of its stages advance in every cycle."""
        age = ports["stream_0_i"].age
        runs = not part.stages or (
            ports["clk_i"].bits == self.ports["clk_i"] and set(ports["enable_i"].bits) == {ONE}
        )
        bits = self.call(part, {name: self._at(signal, age) for name, signal in ports.items()})
        if not runs or age is None:
            return Signal(self._unknown(len(bits)), None)
        return Signal(bits, age + part.stages)

    def element(self, k: int) -> Bits:
        """Gives `combine(a[k], b[k])`, with the settings that firmware writes for it."""
        assert self.pe.combine
        streams = {"stream_0_i": self.ports[f"a_{k}_i"], "stream_1_i": self.ports[f"b_{k}_i"]}
        return self.call(self.pe.combine, streams | _settings(self.ports["settings_i"], self.pe)[0])

    def call(self, part: Pe, ports: dict[str, Bits]) -> Bits:
        """Equal calls are one cell. Its operands are the two streams, and then the settings."""
        operands = [ports[name] for name in _widths(part) if name not in ("clk_i", "enable_i")]
        return self.net.cell(part.op.name.value, operands, part.op.type.output_types[0].width)


def _check_sum(reader: MatrixReader, depth: int) -> None:
    pe, ports = reader.pe, reader.ports
    aliases: dict[int, int] = {}
    if pe.combine:  # The bits that only extend its result are left out of the sum.
        (made,) = PeReader(pe.combine).circuit.results
        for element in map(reader.element, range(depth)):
            for bit, source in zip(element, made, strict=True):
                aliases[bit] = source if source <= ONE else element[made.index(source)]
    algebra = Algebra(reader.net.cells, aliases)
    terms = [algebra.number(ports["accumulator_i"], False)]
    for k in range(depth):
        if pe.factors:
            pairs = zip("ab", pe.factors, strict=True)
            terms.append(times(*(algebra.number(ports[f"{s}_{k}_i"], f.signed) for s, f in pairs)))
        else:
            active = algebra.bit(ports[f"active_{k}_i"][0] if k else ONE)
            terms.append(times(active, algebra.number(reader.element(k), False)))
    (found,) = reader.circuit.results
    difference = weighted([(-1, algebra.congruent(found)), *((1, term) for term in terms)])
    if wrapped(difference, Integer(len(ports["accumulator_i"]), False)):
        raise wired_wrongly("it does not add the accumulator and each element once")


class Reduction:
    """What the module computes when the first `active` of its `depth` positions are in bounds."""

    def __init__(self, reader: MatrixReader, reduce: Pe, depth: int, active: int) -> None:
        pe, ports = reader.pe, reader.ports
        _, for_reduce = _settings(ports["settings_i"], pe)
        terms = {"the accumulator": ports["accumulator_i"]}
        terms |= {f"element {k}": reader.element(k) for k in range(depth)}
        flags = {ports[f"active_{k}_i"][0]: ONE if k < active else ZERO for k in range(1, depth)}
        # The terms and the settings are rebuilt with the sum, so that they can be found in it.
        watched = [*reader.circuit.results, *terms.values(), *for_reduce.values()]
        circuit = Circuit(reader.net, watched).rebuilt(flags)
        self.sum, *others = circuit.results
        self.names = dict(zip(others, terms, strict=False))
        self.settings = others[len(terms) :]
        self.cells, self.reduce = circuit.net.cells, reduce.op
        self.expected = list(terms)[: 1 + active]
        self.regroups = False

    def check(self) -> bool:
        """Raises if the terms are wrong. Returns whether they are bracketed unlike the loop's."""
        width = max(len(self.sum), self.reduce.type.output_types[0].width)
        found = self._terms(padded(self.sum, width))
        if found != self.expected:
            raise wired_wrongly(
                f"it reduces ({', '.join(found)}), not ({', '.join(self.expected)})"
            )
        return self.regroups

    def _terms(self, bits: Bits) -> list[str]:
        """Names the values that `bits` reduce, from left to right."""
        source = source_of(bits[0])
        if source >= 0:
            cell = self.cells[source]
            whole = wire(source, cell.width)
            if bits == padded(whole, len(bits)):
                if whole in self.names:
                    return [self.names[whole]]
                is_reduce = cell.operation == self.reduce.name.value
                if is_reduce and list(cell.operands[2:]) == self.settings:
                    left, right = map(self._terms, cell.operands[:2])
                    self.regroups |= len(right) > 1
                    return left + right
        return ["something else"]


def _widths(part: Pe) -> dict[str, int]:
    signature = part.op.type
    return {n: t.width for n, t in zip(signature.input_names, signature.input_types, strict=True)}


def _settings(settings: Bits, pe: MatrixPe) -> list[dict[str, Bits]]:
    """Firmware writes the scalars of `combine`, those of `reduce`, and then both PEs' switches."""
    parts = [_widths(part) if part else {} for part in (pe.combine, pe.reduce)]
    found: list[dict[str, Bits]] = [{}, {}]
    for kind in ("register", "switches"):
        for widths, ports in zip(parts, found, strict=True):
            for name, width in widths.items():
                if name.startswith(kind):
                    ports[name] = settings[:width]
                    settings = settings[SCALAR_BITS if kind == "register" else width :]
    return found


def _is_associative(supported: Supported, seconds: float) -> bool:
    """Raises if the kernel is not, and returns False if the solver cannot tell in time."""
    kernel = supported.kernel
    types = [each.type for each in kernel.inputs]
    if types != [kernel.nodes[kernel.results[0]].type] * 2:
        verdict = z3.sat
    elif uses_floats(kernel):
        verdict = z3.unsat if _may_regroup_floats(kernel) else z3.sat
    else:
        arithmetic, solver = ExactProducts(), z3.SolverFor("QF_BV")

        def reduced(left: Term, right: Term) -> Term:
            return KernelTerms(kernel, [left, right], arithmetic).results[0][0]

        a, b, c = z3.BitVecs("a b c", bit_width(types[0]))
        solver.add(reduced(reduced(a, b), c) != reduced(a, reduced(b, c)))
        solver.set(timeout=max(1, math.ceil(1000 * seconds)))
        verdict = solver.check(*arithmetic.known, *arithmetic.definitions)
    if verdict == z3.sat:
        raise CompileError(
            f"the matrix PE regroups the reduction '{supported.name}', which is not associative",
            remedy=OUR_FAULT,
        )
    return bool(verdict == z3.unsat)


def _may_regroup_floats(kernel: Kernel) -> bool:
    """An extreme is associative, and the source may declare a sum or a product so."""
    op, *others = kernel.operations
    licensed = op.name in ("arith.addf", "arith.mulf") and "reassoc" in op.fastmath
    return not others and sorted(op.operands) == [0, 1] and (licensed or op.name in FLOAT_EXTREMES)

"""Proves that a PE's CIRCT module, under each kernel's settings, computes that kernel."""

import math
import time
import typing
from collections.abc import Iterable
from typing import NamedTuple

import z3

from npu_compile.dialects.elements import storage_bits
from npu_compile.hardware.pe.module import Pe
from npu_compile.hardware.pe.netlist import REGISTER, STREAM, Cell
from npu_compile.hardware.prove.circuit import Circuit, PeReader
from npu_compile.hardware.prove.lemmas import with_multiples, with_units
from npu_compile.hardware.prove.semantics import KernelTerms
from npu_compile.hardware.prove.sweep import Sweep, samples
from npu_compile.hardware.prove.terms import CircuitTerms, OpaqueArithmetic, Term, resize
from npu_compile.kernel.bits import literal, wire
from npu_compile.kernel.operations import bit_width, uses_floats
from npu_compile.pe.datapath import Argument, Datapath, Literal, Supported
from npu_compile.support.errors import CompileError
from npu_compile.support.progress import step
from npu_compile.toolchain import tools

GLANCE_SECONDS, STEP_SECONDS = 0.5, 2.5  # These limit the attempts that have others after them.
OUR_FAULT = "this is a fault in npu-compile: do not use this hardware, and please report it"
Status = typing.Literal["proved", "not proved", "not covered"]  # Floats are not covered.


class Comparison(NamedTuple):
    wrong: z3.BoolRef  # This claims that a defined result is stored wrongly.
    results: list[tuple[Term, Term]]  # Each pair is a result of the circuit and of the kernel.
    arithmetic: OpaqueArithmetic


def prove(pe: Pe, datapath: Datapath, seconds: float = 10) -> list[tuple[str, Status]]:
    """Gives each supported kernel's status after at most `seconds`. A counterexample raises."""
    tools.record("z3", z3.get_version_string())
    with step("proving the PE"):
        reader = PeReader(pe)
        units = with_units(reader)
        statuses: dict[object, Status] = {}
        for each in datapath.kernels:
            if uses_floats(each.kernel):
                statuses[each.kernel, each.mapping] = "not covered"
            elif (each.kernel, each.mapping) not in statuses:
                proof = KernelProof(datapath, each, time.monotonic() + seconds)
                statuses[each.kernel, each.mapping] = proof.run(reader.circuit, units)
    return [(each.name, statuses[each.kernel, each.mapping]) for each in datapath.kernels]


class KernelProof:
    def __init__(self, datapath: Datapath, supported: Supported, deadline: float) -> None:
        self.name, self.kernel, self.mapping = supported.name, supported.kernel, supported.mapping
        self.switches = datapath.switch_value(self.mapping)
        self.deadline = deadline
        self.entries = datapath.table.entries if datapath.table else 0
        # An element comes with all of its storage, though only its type's bits mean anything.
        self.elements = [
            z3.BitVec(f"input_{number}", storage_bits(bit_width(each.type)))
            for number, each in enumerate(self.kernel.inputs)
        ]
        self.feeds = {
            f"{kind}_{number}_i": feed
            for kind, feeds in ((STREAM, self.mapping.streams), (REGISTER, self.mapping.registers))
            for number, feed in enumerate(feeds)
        }

    def run(self, gates: Circuit, units: Circuit) -> Status:
        """Tries one quick query, then a value at a time, then with products and quotients exact."""
        circuit = with_multiples(self._switched(units), self.kernel)
        glance = self._compare(circuit)
        if self._solve([glance.wrong, *glance.arithmetic.facts()], GLANCE_SECONDS)[0] == z3.unsat:
            return "proved"
        switched = self._switched(gates)
        for suspect in samples(self.elements)[:3]:  # A broken multiplier stumps the solver.
            self._confirm(switched, suspect)
        wrong, _, arithmetic = self._compare(circuit, sweeps=True)
        for more in ([], arithmetic.definitions):
            verdict, solver = self._solve([wrong, *arithmetic.facts(), *more])
            if verdict == z3.unsat:
                return "proved"
            if verdict == z3.sat:
                self._confirm(switched, solver.model())
        return "not proved"

    def _switched(self, circuit: Circuit) -> Circuit:
        replaced: dict[int, int] = {}
        for number, cell in enumerate(circuit.net.cells):
            if cell.name == "switches_i":
                bits = literal(self.switches, cell.width)
                replaced |= zip(wire(number, cell.width), bits, strict=True)
        used = Circuit(circuit.net, [circuit.results[port] for port in self.mapping.results])
        return used.rebuilt(replaced).rebuilt({})  # The second pass drops what was switched off.

    def _compare(
        self, circuit: Circuit, pinned: z3.ModelRef | None = None, sweeps: bool = False
    ) -> Comparison:
        def value(term: Term) -> Term:
            return term if pinned is None else pinned.eval(term, model_completion=True)

        def port(cell: Cell) -> Term:
            feed = self.feeds.get(cell.name)
            if isinstance(feed, Argument):
                return value(resize(self.elements[feed.number], cell.width))
            if isinstance(feed, Literal):
                return z3.BitVecVal(feed.bits, cell.width)
            return value(z3.BitVec(cell.name, cell.width))

        def table_byte(entry: int, byte: int) -> Term:
            if entry >= self.entries:
                return value(z3.BitVec(f"absent_{entry}_{byte}", 8))
            plane = z3.BitVec(f"table_{byte}_i", 8 * self.entries)
            return value(z3.Extract(8 * entry + 7, 8 * entry, plane))

        def is_impossible(claim: z3.BoolRef) -> bool:
            claims = [claim, *source.defined, *arithmetic.facts()]
            return bool(self._solve(claims, STEP_SECONDS)[0] == z3.unsat)

        arithmetic = OpaqueArithmetic()
        widths = [bit_width(node.type) for node in self.kernel.nodes]
        inputs = [value(resize(x, width)) for x, width in zip(self.elements, widths, strict=False)]
        source = KernelTerms(self.kernel, inputs, arithmetic, table_byte)
        sweep = (
            Sweep(source.values, arithmetic, samples(self.elements), is_impossible)
            if sweeps
            else None
        )
        hardware = CircuitTerms(circuit, port, arithmetic, max(widths, default=0), sweep)
        pairs, wrong = [], []
        for got, (expected, poisoned) in zip(hardware.results, source.results, strict=True):
            stored = storage_bits(expected.size())
            pairs.append((resize(got, stored), resize(expected, stored)))
            wrong.append(z3.And(z3.Not(poisoned), pairs[-1][0] != pairs[-1][1]))
        return Comparison(z3.And(*source.defined, z3.Or(wrong)), pairs, arithmetic)

    def _solve(
        self, claims: list[z3.BoolRef], seconds: float = math.inf
    ) -> tuple[z3.CheckSatResult, z3.Solver]:
        solver = z3.SolverFor("QF_BV")
        left = min(seconds, self.deadline - time.monotonic())
        if left <= 0:
            return z3.unknown, solver
        solver.set(timeout=math.ceil(left * 1000))
        solver.add(claims)
        return solver.check(), solver

    def _confirm(self, gates: Circuit, suspect: z3.ModelRef) -> None:
        """Raises if the module's own gates go wrong on the suspect's inputs."""
        if time.monotonic() >= self.deadline:
            return
        wrong, pairs, arithmetic = self._compare(gates, suspect)
        verdict, solver = self._solve([wrong, *arithmetic.known, *arithmetic.definitions])
        if verdict != z3.sat:
            return
        got, expected = (_shown(solver.model(), terms) for terms in zip(*pairs, strict=True))
        raise CompileError(
            f"the PE does not compute '{self.name}': for the inputs "
            f"({_shown(suspect, self.elements)}) it gives {got}, not {expected}",
            remedy=OUR_FAULT,
        )


def _shown(model: z3.ModelRef, terms: Iterable[Term]) -> str:
    return ", ".join(f"{model.eval(term, model_completion=True).as_long():#x}" for term in terms)

"""Proves that a PE's CIRCT module, under each kernel's settings, computes that kernel."""

import math
import random
import time
from collections.abc import Callable, Iterable, Iterator
from typing import Literal as Choice

import z3

from npu_compile.errors import CompileError
from npu_compile.hardware.pe import Pe
from npu_compile.hardware.pe_netlist import REGISTER, STREAM, Cell
from npu_compile.hardware.prove_circuit import Circuit, ModuleReader
from npu_compile.hardware.prove_lemmas import with_multiples, with_units
from npu_compile.hardware.prove_terms import Arithmetic, CircuitTerms, KernelTerms, Term, resize
from npu_compile.phs.bits import literal, wire
from npu_compile.phs.datapath import Argument, Datapath, Literal, Supported
from npu_compile.phs.operations import bit_width, storage_bits
from npu_compile.progress import step
from npu_compile.toolchain import tools

SAMPLES = 4
Status = Choice["proved", "not proved"]


def prove(pe: Pe, datapath: Datapath, seconds: float = 10) -> list[tuple[str, Status]]:
    """A status for each supported kernel, given `seconds` each. A counterexample is an error."""
    tools.record("z3", z3.get_version_string())
    with step("proving the PE"):
        reader = ModuleReader(pe)
        units = with_units(reader)
        statuses: dict[object, Status] = {}
        for each in datapath.kernels:
            if (each.kernel, each.mapping) not in statuses:
                proof = Proof(datapath, each, time.monotonic() + seconds)
                statuses[each.kernel, each.mapping] = proof.run(reader.circuit, units)
    return [(each.name, statuses[each.kernel, each.mapping]) for each in datapath.kernels]


class Proof:
    def __init__(self, datapath: Datapath, supported: Supported, deadline: float) -> None:
        self.name, self.kernel, self.mapping = supported.name, supported.kernel, supported.mapping
        self.switches = datapath.switch_value(self.mapping)
        self.deadline = deadline
        self.random = random.Random(0)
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
        """First with products and quotients as unknowns; if that leaves doubt, with them whole."""
        arithmetic = Arithmetic()
        circuit = with_multiples(self._switched(units), self.kernel)
        wrong, _ = self._mismatch(circuit, arithmetic, lambda term: term)
        for knowledge in (arithmetic.facts(), arithmetic.facts() + arithmetic.definitions):
            verdict, solver = self._solve([wrong, *knowledge])
            if verdict == z3.unsat:
                return "proved"
            switched = self._switched(gates)
            if verdict == z3.sat:
                self._confirm(switched, solver.model())
            for suspect in self._samples():  # broken gates in a multiplier stump the solver
                self._confirm(switched, suspect)
        return "not proved"

    def _samples(self) -> Iterator[z3.ModelRef]:
        for _ in range(SAMPLES):
            model = z3.Model()
            for element in self.elements:
                bits = self.random.getrandbits(element.size())
                model.update_value(element, z3.BitVecVal(bits, element.size()))
            yield model

    def _switched(self, circuit: Circuit) -> Circuit:
        replaced = {
            old: new
            for number, cell in enumerate(circuit.net.cells)
            if cell.name == "switches_i"
            for old, new in zip(
                wire(number, cell.width), literal(self.switches, cell.width), strict=True
            )
        }
        return circuit.rebuilt(replaced).rebuilt({})  # the second pass drops what was switched off

    def _mismatch(
        self, circuit: Circuit, arithmetic: Arithmetic, value: Callable[[Term], Term]
    ) -> tuple[z3.BoolRef, list[tuple[Term, Term]]]:
        """That a defined result is stored wrongly; and each result, as it is and should be."""

        def port(cell: Cell) -> Term:
            feed = self.feeds.get(cell.name)
            if isinstance(feed, Argument):
                return value(resize(self.elements[feed.number], cell.width))
            if isinstance(feed, Literal):
                return z3.BitVecVal(feed.bits, cell.width)
            return value(z3.BitVec(cell.name, cell.width))

        widths = [bit_width(node.type) for node in self.kernel.nodes]
        inputs = [value(resize(x, width)) for x, width in zip(self.elements, widths, strict=False)]
        source = KernelTerms(self.kernel, inputs, arithmetic)
        ports = Circuit(circuit.net, [circuit.results[port] for port in self.mapping.results])
        hardware = CircuitTerms(ports.rebuilt({}), port, arithmetic, max(widths, default=0))
        pairs, wrong = [], []
        for got, (expected, poisoned) in zip(hardware.results, source.results, strict=True):
            stored = storage_bits(expected.size())
            pairs.append((resize(got, stored), resize(expected, stored)))
            wrong.append(z3.And(z3.Not(poisoned), pairs[-1][0] != pairs[-1][1]))
        return z3.And(*source.defined, z3.Or(wrong)), pairs

    def _solve(self, claims: list[z3.BoolRef]) -> tuple[z3.CheckSatResult, z3.Solver]:
        solver = z3.SolverFor("QF_BV")
        left = self.deadline - time.monotonic()
        if left <= 0:
            return z3.unknown, solver
        solver.set(timeout=math.ceil(left * 1000))
        solver.add(claims)
        return solver.check(), solver

    def _confirm(self, gates: Circuit, suspect: z3.ModelRef) -> None:
        """Raises if the module's own gates go wrong on the suspect's inputs."""

        def value(term: Term) -> Term:
            return suspect.eval(term, model_completion=True)

        arithmetic = Arithmetic()
        wrong, pairs = self._mismatch(gates, arithmetic, value)
        solver = z3.SolverFor("QF_BV")
        solver.add(wrong, *arithmetic.known, *arithmetic.definitions)
        if solver.check() != z3.sat:
            return

        def show(terms: Iterable[Term]) -> str:
            values = (solver.model().eval(term, model_completion=True) for term in terms)
            return ", ".join(f"{each.as_long():#x}" for each in values)

        got, expected = zip(*pairs, strict=True)
        raise CompileError(
            f"the PE does not compute '{self.name}': for the inputs ({show(map(value, self.elements))}) "
            f"it gives {show(got)}, not {show(expected)}",
            remedy="this is a fault in npu-compile: do not use this hardware, and please report it",
        )

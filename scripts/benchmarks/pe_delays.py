"""The PE's table of delays beside static timing in the osu018 library.

scripts/measure pe_delays [NAME ...]    compares; a NAME is a regular expression
scripts/measure pe_delays --fit         also prints the table that fits best

Each sample is synthesised between registers, as --timing would. New stages follow from a new table,
so compare again after a fit.

The mapper counts gates, and lets every path grow to as many as the longest has. A sample of many
quick gates thus slows the whole NPU, and the fit goes by that delay where it is the longer.
"""

import random
import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import asdict, astuple, dataclass
from functools import cache, partial
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from benchmarks.measure import parser_of
from benchmarks.pe_area import OPSETS, read_kernels
from npu_compile.hardware import circt
from npu_compile.hardware.export.verilog import export
from npu_compile.hardware.pe.delays import DELAYS, STRETCHED_GATE, Delays, Margins, logic_levels
from npu_compile.hardware.pe.module import GateBuilder, Pe, pipelined
from npu_compile.hardware.pe.multiplier import multiply, multiply_significands
from npu_compile.hardware.pe.netlist import STREAM, Netlist
from npu_compile.hardware.pe.stages import cut_into_stages
from npu_compile.hardware.pe.timing import OUTPUT, Timing
from npu_compile.hardware.pe.units import UNITS, Modes, Switch
from npu_compile.hardware.pe.words import aligned, less, normalised, reduced, shifted
from npu_compile.hardware.silicon.netlist import Netlist as Mapped
from npu_compile.kernel.bits import Bits
from npu_compile.kernel.kernel import Input, Kernel
from npu_compile.kernel.operations import OPERATIONS, spelled
from npu_compile.pe.merge.merger import merge
from npu_compile.toolchain import flat
from npu_compile.toolchain.technologies import Liberty

BETWEEN_REGISTERS = Margins(0, 0, 0)
DAMPING = 0.15
Primitive = Callable[..., Bits]


def _unit(kind: str, mode: str, net: Netlist, a: Bits, b: Bits) -> Bits:
    return UNITS[kind](net, Modes((mode,), Switch(net, ())), len(a), a, b)


def _gates(net: Netlist, value: Bits, *others: Bits) -> Bits:
    for number, other in enumerate(others):
        value = net.gate("and" if number % 2 else "or", value, other)
    return value


def _table(net: Netlist, index: Bits) -> Bits:
    rng = random.Random(0)
    return net.table([rng.getrandbits(16) for _ in range(1 << len(index))], index, 16)


def _steps(net: Netlist, rest: Bits, divisor: Bits) -> Bits:
    for _ in range(2):
        fits, left = reduced(net, rest, divisor)
        rest = (fits, *left[:-1])
    return rest


def _product(net: Netlist, a: Bits, b: Bits) -> Bits:
    return multiply(net, a, b, len(a) + len(b))


# Each primitive is measured with these widths of its operands.
PRIMITIVES: dict[str, tuple[Primitive, list[tuple[int, ...]]]] = {
    "wire": (lambda _, a: a, [(1,)]),
    "gates": (_gates, [(2,) * n for n in (5, 9, 17)]),
    "xor": (lambda net, a, b: net.gate("xor", a, b), [(4, 4)]),
    "mux": (lambda net, s, a, b: net.mux(s[0], a, b), [(1, n, n) for n in (2, 16, 128)]),
    "add": (lambda net, *rows: net.sum(rows, len(rows[0])), [
        *((n, n) for n in (8, 16, 32, 64)), (16, 1), (64, 1), (12, 12, 12, 12),
    ]),
    "less": (lambda net, a, b: (less(net, a, b),), [(n, n) for n in (8, 64)]),
    "comparator": (partial(_unit, "comparator", "lt"), [(32, 32)]),
    "any": (lambda net, a: (net.any(a),), [(8,), (64,)]),
    "shift": (lambda net, a, n: shifted(net, "shru", a, n), [(16, 4), (64, 6)]),
    "shifter": (partial(_unit, "shifter", "shr"), [(64, 6)]),
    "align": (aligned, [(26, 8)]),
    "normalise": (lambda net, a: sum(normalised(net, a, len(a) - 1, len(a)), ()), [(12,), (28,)]),
    "rows": (lambda net, *rows: sum(net.compressed(rows, 12), ()), [(12,) * n for n in (3, 6, 13)]),
    "booth": (_product, [(16, 16)]),
    "times": (multiply_significands, [(8, 8), (24, 6), (11, 11), (24, 12), (53, 7)]),
    "divide": (_steps, [(12, 12), (32, 32)]),
    "table": (_table, [(4,), (7,)]),
}  # fmt: skip

# Each operation, and each set of them in examples/opsets, is measured at these delay targets.
PES = {
    "addi i64": (20,), "shrsi i64": (20,), "muli i32": (28, 48), "muli i64": (48,),
    "divui i16": (48,), "activations": (32, 48), "filters": (48,), "pixels": (48,), "bits": (48,),
    "addf f16": (48,), "mulf bf16": (48,), "addf f32": (24, 36, 48, 64), "mulf f32": (48,),
    "math.fma f16": (48,), "divf f16": (48,), "math.sqrt f16": (48,), "addf f64": (48,),
    "mulf f64": (48,), "math.exp f32": (48,), "math.tanh f16": (48,), "math.log bf16": (48,),
    "divf f32": (48,), "math.sqrt f32": (48,), "math.erf f32": (48,), "math.rsqrt f32": (48,),
}  # fmt: skip


@dataclass(frozen=True)
class Sample:
    name: str
    net: Netlist
    results: list[Bits]
    target: int | None  # With None, it is not pipelined.


def samples(wanted: Callable[[str], bool]) -> Iterator[Sample]:
    for kind, (build, sizes) in PRIMITIVES.items():
        for widths in sizes:
            shown = f"{len(widths)} of {widths[0]}" if len(widths) > 3 else str(list(widths))
            if wanted(name := f"{kind} {shown}"):
                net = Netlist()
                ports = [net.input(STREAM, f"stream_{k}_i", n) for k, n in enumerate(widths)]
                yield Sample(name, net, [build(net, *ports)], None)
    for pe, targets in PES.items():
        for target in targets:
            if wanted(name := f"{pe} at {target}"):
                datapath = merge([(str(k), kernel) for k, kernel in enumerate(_kernels(pe))])
                gates = GateBuilder(datapath, logic_levels(target, enabled=True))
                yield Sample(name, gates.net, gates.results, target)


def _kernels(pe: str) -> list[Kernel]:
    name, _, element = pe.partition(" ")
    if not element:
        return read_kernels(OPSETS / f"{name}.mlir")
    key = name if "." in name else f"arith.{name}"
    arity = OPERATIONS[key].arity
    return [
        Kernel((*[Input(element)] * arity, spelled(key, tuple(range(arity)), element)), (arity,))
    ]


@dataclass(frozen=True)
class Measured:
    sample: Sample
    stages: dict[int, int]
    period: float
    gates: int

    @property
    def levels(self) -> float:
        return max(self.period, DELAYS.register + STRETCHED_GATE * self.gates)

    def modelled(self, delays: Delays) -> float:
        delays = delays if self.sample.net.delays == DELAYS else delays.stretched()
        timing = Timing(self.sample.net, self.sample.results, BETWEEN_REGISTERS, delays)
        stages = {cell: self.stages.get(cell, 0) for cell in timing.inputs}
        return max(timing.ends(stages).values()) + delays.overhead(self.sample.target is not None)


def measure(sample: Sample, liberty: Liberty) -> Measured:
    registers, target = (None, sample.target) if sample.target else (0, 48)
    timing = Timing(sample.net, sample.results, BETWEEN_REGISTERS)
    staging = cut_into_stages(timing, registers, logic_levels(target, enabled=True))
    with circt.design() as top:
        pe = pipelined(sample.net, sample.results, "pe", registers, target, BETWEEN_REGISTERS)
        _between_registers(pe, enabled=sample.target is not None)
        text = "".join(export(top).values())
    with TemporaryDirectory() as scratch:
        folder = Path(scratch)
        (folder / "sample.sv").write_text(text)
        (folder / "files.f").write_text("sample.sv\n")
        netlists = flat.synthesise(flat.Design(folder, (folder / "sample.sv",), "sample"), liberty)
    period = max(flat.time(netlists, liberty, input_delay=0).ends.values())
    stages = staging.stages | {OUTPUT: staging.registers}
    return Measured(sample, stages, 10 * period, _most_gates(netlists, liberty))


def _most_gates(netlists: Path, liberty: Liberty) -> int:
    """Counts the gates on the longest path. Buffers come after the mapping, and do not count."""
    drivers: dict[int, tuple[bool, list[int]]] = {}
    for each in Mapped(netlists / flat.MAPPED, liberty).instances:
        for pin in () if each.cell.clock else each.cell.outputs:
            is_buffer = len(each.cell.inputs) == 1 and each.cell.truth(pin) == 0b10
            for row, net in enumerate(each.nets[pin].tolist()):
                drivers[net] = not is_buffer, [int(each.nets[p][row]) for p in each.cell.inputs]

    @cache
    def depth(net: int) -> int:
        counts, inputs = drivers.get(net, (False, []))
        return counts + max(map(depth, inputs), default=0)

    return max(map(depth, drivers), default=0)


def _between_registers(pe: Pe, enabled: bool) -> None:
    ports = zip(pe.op.type.input_names, pe.op.type.input_types, strict=True)
    inputs = {name: kind.width for name, kind in ports} | {"clk_i": 1, "last_i": 1}
    with circt.module("sample", inputs) as module:
        clock = module["clk_i"]
        held = {name: circt.register(module[name], clock) for name in inputs if name != "clk_i"}
        results = circt.instance(pe.op, "u_pe", held | {"clk_i": clock})
        enable = held["last_i"] if enabled else None
        module.outputs({port: circt.register(v, clock, enable) for port, v in results.items()})


def fit(measured: Sequence[Measured]) -> Delays:
    """Minimises the relative errors. It takes steps, since longest paths change with the table."""
    table = np.array(astuple(DELAYS))

    def errors(values: np.ndarray) -> np.ndarray:
        delays = Delays(*values.tolist())
        return np.array([np.log(each.modelled(delays) / each.levels) for each in measured])

    for _ in range(4):
        now, unit = errors(table), np.eye(len(table))
        # Each step is a factor, so no delay turns negative.
        slopes = np.array([(errors(table * (1 + 0.01 * row)) - now) / 0.01 for row in unit]).T
        damped = np.vstack([slopes, DAMPING * unit]), np.concatenate([-now, 0 * table])
        table *= np.exp(np.linalg.lstsq(*damped)[0])
    return Delays(*table.round(2).tolist())


def main() -> None:
    parser = parser_of("pe_delays", __doc__)
    parser.add_argument("names", nargs="*", metavar="NAME", default=[""])
    parser.add_argument("--fit", action="store_true")
    options = parser.parse_args()
    print(f"{'sample':24}{'stages':>7}{'model':>7}{'period':>8}{'gates':>6}{'ratio':>7}")
    measured, liberty = [], Liberty.open_library()
    for sample in samples(lambda name: any(re.search(each, name) for each in options.names)):
        measured.append(each := measure(sample, liberty))
        model = each.modelled(DELAYS)
        print(
            f"{sample.name:24}{each.stages[OUTPUT]:7}{model:7.1f}{each.period:8.1f}{each.gates:6}"
            f"{each.levels / model:7.2f}",
            flush=True,
        )
    if options.fit:
        fitted = fit(measured)
        print(*(f"{name}: float = {value}" for name, value in asdict(fitted).items()), sep="\n")
        ratios = (
            f"{each.sample.name}: {each.levels / each.modelled(fitted):.2f}" for each in measured
        )
        print("with this table:", "; ".join(ratios))


if __name__ == "__main__":
    main()

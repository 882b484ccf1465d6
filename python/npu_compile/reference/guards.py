"""Makes a program's undefined behaviour visible, and harmless to the host.

Each guarded place has a row in one table. An operation without a defined result yields what its row
says, so that running with several tables shows which outputs depend on it. Anything worse marks its
row and ends the process.
"""

from dataclasses import dataclass
from enum import IntEnum

from torch_mlir import ir
from torch_mlir.dialects import arith, func, linalg, math, memref, scf

from npu_compile.dialects.base import defining_op, source_location, walk
from npu_compile.lowering.codegen.numerics import declare
from npu_compile.support.errors import Location

TABLE = "npu.guards"
_SCRAMBLE = 0x2545F4914F6CDD1D

_DIVISIONS = ("divsi", "divui", "remsi", "remui", "ceildivsi", "ceildivui", "floordivsi")
_SHIFTS = ("shli", "shrsi", "shrui")
_Is = arith.CmpIPredicate


class Column(IntEnum):
    """An undefined result is (what hardware tends to give & KEEP) ^ VALUE ^ (NOISE >> 24)."""

    HIT = 0
    KEEP = 1
    VALUE = 2  # for a loop: the steps that it has left
    NOISE = 3


@dataclass(frozen=True)
class Site:
    what: str
    location: Location | None
    kind: str  # "value", "unwritten", "loop" or "fatal"
    bits: int = 64


def add_guards(module: ir.Module) -> list[Site]:
    """Takes a bufferized module. Returns what each row of the table stands for."""
    guards, ops = _Guards(), walk(module)
    for op in ops:
        dialect, _, name = op.name.partition(".")
        if dialect == "arith" and isinstance(op.results[0].type, ir.IntegerType):
            if name in _DIVISIONS + _SHIFTS:
                guards.second_operand(op, name)
            elif name in ("fptosi", "fptoui"):
                guards.conversion(op, signed=name == "fptosi")
        elif op.name in ("memref.load", "memref.store", "memref.subview"):
            guards.access(op)
        elif op.name in ("memref.alloc", "memref.alloca"):
            guards.unwritten(op)
        elif op.name in ("scf.for", "scf.while"):
            guards.loop(op)
        elif op.name == "cf.assert":
            guards.assertion(op)
    declare(module, "_exit", [ir.IntegerType.get_signless(32)], [])
    with ir.InsertionPoint.at_block_begin(module.body):
        memref.global_(TABLE, guards.table)
    return guards.sites


class _Guards:
    def __init__(self) -> None:
        self.sites: list[Site] = []
        self.word = ir.IntegerType.get_signless(64)
        self.table = ir.MemRefType.get([2**31, len(Column)], self.word)  # the caller sizes it

    def second_operand(self, op: ir.Operation, name: str) -> None:
        a, b = op.operands
        bits, known = b.type.width, _known(b)
        if known is not None and (0 <= known < bits if name in _SHIFTS else known not in (0, -1)):
            return
        with ir.InsertionPoint(op):
            if name in _SHIFTS:
                what = f"a shift by {bits} bits or more"
                bad = arith.cmpi(_Is.uge, b, _like(b, bits))
                op.operands[1] = arith.remui(b, _like(b, bits))
            else:
                what, bad = "a division by zero", arith.cmpi(_Is.eq, b, _like(b, 0))
                if name.endswith("si"):
                    what += ", or of the least integer by -1"
                    least = arith.cmpi(_Is.eq, a, _like(a, 1 << bits - 1))
                    bad = arith.ori(bad, arith.andi(least, arith.cmpi(_Is.eq, b, _like(b, -1))))
                op.operands[1] = arith.select(bad, _like(b, 1), b)
        self._override(op, bad, what)

    def conversion(self, op: ir.Operation, signed: bool) -> None:
        value, double, bits = op.operands[0], ir.F64Type.get(), op.result.type.width
        with ir.InsertionPoint(op):
            whole = math.trunc(value if value.type == double else arith.extf(double, value))
            low = arith.constant(double, -(2.0 ** (bits - 1)) if signed else 0.0)
            end = arith.constant(double, 2.0 ** (bits - signed))
            bad = arith.ori(
                arith.cmpf(arith.CmpFPredicate.ULT, whole, low),
                arith.cmpf(arith.CmpFPredicate.UGE, whole, end),
            )
            op.operands[0] = arith.select(bad, arith.constant(value.type, 0.0), value)
        self._override(op, bad, f"a conversion of a float that does not fit i{bits}")

    def access(self, op: ir.Operation) -> None:
        buffer = op.operands[op.name == "memref.store"]
        with ir.InsertionPoint(op):
            is_slice = op.name == "memref.subview"
            for axis, index in _slice_ends(op) if is_slice else enumerate(op.opview.indices):
                bad = arith.cmpi(_Is.uge, index, memref.dim(buffer, _index(axis)))
                what = f"{'a slice' if is_slice else 'an index'} is out of range on axis {axis}"
                self._stop(bad, self._site(op, what, "fatal"))

    def unwritten(self, op: ir.Operation) -> None:
        element = op.result.type.element_type
        if not isinstance(element, ir.FloatType) and not _is_signless(element):
            return
        row = self._site(op, "a read of an element that nothing wrote", "unwritten", element.width)
        with ir.InsertionPoint.after(op):
            junk = self._load(row, Column.VALUE)
            junk = _resized(junk, element) if _is_signless(element) else arith.sitofp(element, junk)
            linalg.fill(junk, outs=[op.result])

    def loop(self, op: ir.Operation) -> None:
        if op.name == "scf.for" and None not in map(_known, list(op.operands)[:3]):
            return
        row = self._site(op, "this loop does not end in time", "loop")
        with ir.InsertionPoint.at_block_begin(op.regions[0].blocks[0]):
            left = self._load(row, Column.VALUE)
            self._store(row, Column.VALUE, arith.subi(left, _like(left, 1)))
            self._stop(arith.cmpi(_Is.eq, left, _like(left, 0)), row)

    def assertion(self, op: ir.Operation) -> None:
        row = self._site(op, f"an assertion fails: {op.attributes['msg'].value}", "fatal")
        with ir.InsertionPoint(op):
            self._stop(arith.xori(op.operands[0], _like(op.operands[0], 1)), row)
        op.erase()

    def _override(self, op: ir.Operation, bad: ir.Value, what: str) -> None:
        kind = op.result.type
        row = self._site(op, what, "value", kind.width)
        with ir.InsertionPoint(op):
            usual = op.clone().result
            choice = scf.IfOp(bad, [kind], has_else=True)
        with ir.InsertionPoint(choice.then_block):
            keep, value, noise = (self._load(row, c) for c in list(Column)[1:])
            self._store(row, Column.HIT, _like(noise, 1))
            self._store(row, Column.NOISE, arith.muli(noise, _like(noise, _SCRAMBLE)))
            junk = _resized(arith.xori(value, arith.shrui(noise, _like(noise, 24))), kind)
            scf.yield_([arith.xori(arith.andi(usual, _resized(keep, kind)), junk)])
        with ir.InsertionPoint(choice.else_block):
            scf.yield_([usual])
        op.result.replace_all_uses_with(choice.result)
        op.erase()

    def _stop(self, bad: ir.Value, row: int) -> None:
        with ir.InsertionPoint(scf.IfOp(bad).then_block):
            self._store(row, Column.HIT, arith.constant(self.word, 1))
            func.call([], "_exit", [arith.constant(ir.IntegerType.get_signless(32), 0)])
            scf.yield_([])

    def _site(self, op: ir.Operation, what: str, kind: str, bits: int = 64) -> int:
        self.sites.append(Site(what, source_location(op.location), kind, min(bits, 64)))
        return len(self.sites) - 1

    def _load(self, row: int, column: Column) -> ir.Value:
        return memref.load(memref.get_global(self.table, TABLE), [_index(row), _index(column)])

    def _store(self, row: int, column: Column, value: ir.Value) -> None:
        memref.store(value, memref.get_global(self.table, TABLE), [_index(row), _index(column)])


def _slice_ends(op: ir.Operation) -> list[tuple[int, ir.Value]]:
    """A subview's first and last index on each axis, unless MLIR has checked them already."""
    if len(op.operands) == 1:
        return []

    def mixed(name: str) -> list[ir.Value]:
        given = iter(getattr(op.opview, name))
        static = op.attributes[f"static_{name}"]
        return [next(given) if ir.ShapedType.is_dynamic_size(n) else _index(n) for n in static]

    ends = []
    for axis, (first, size, step) in enumerate(zip(*map(mixed, ("offsets", "sizes", "strides")))):
        last = arith.addi(first, arith.muli(arith.subi(size, _index(1)), step))
        empty = arith.cmpi(_Is.eq, size, _index(0))
        ends += [(axis, arith.select(empty, _index(0), end)) for end in (first, last)]
    return ends


def _known(value: ir.Value) -> int | None:
    maker = defining_op(value)
    if maker is None or maker.name != "arith.constant":
        return None
    return int(maker.attributes["value"].value)


def _is_signless(kind: ir.Type) -> bool:
    return isinstance(kind, ir.IntegerType) and kind.is_signless


def _like(value: ir.Value, number: int) -> ir.Value:
    half = 1 << value.type.width - 1
    return arith.constant(value.type, (number + half) % (2 * half) - half)


def _index(number: int) -> ir.Value:
    return arith.constant(ir.IndexType.get(), int(number))


def _resized(word: ir.Value, kind: ir.Type) -> ir.Value:
    if kind.width == word.type.width:
        return word
    return arith.trunci(kind, word) if kind.width < word.type.width else arith.extsi(kind, word)

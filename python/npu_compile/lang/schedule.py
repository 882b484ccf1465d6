"""Schedules in Python. Each call only records keys of the schedule and architecture files."""

import inspect
import json
from collections.abc import Mapping, Sequence
from dataclasses import astuple
from numbers import Integral
from typing import TYPE_CHECKING, Any, Self

from npu_compile.lang.kernel import Kernel
from npu_compile.lang.loops.affine import Affine
from npu_compile.lang.loops.assignments import Assignment
from npu_compile.lang.loops.order import assignments_in, loops_in_order, ordered
from npu_compile.lang.read.program import read_program
from npu_compile.support.errors import CompileError, Location, did_you_mean

if TYPE_CHECKING:
    from torch_mlir import ir

_AXES = ("rows", "columns", "depth")


def _caller() -> Location:
    """The line outside this file that led here."""
    frame = inspect.currentframe()
    while frame and frame.f_code.co_filename == __file__:
        frame = frame.f_back
    assert frame is not None
    at = inspect.getframeinfo(frame, 0)
    return Location(at.filename, at.lineno, 1 + ((at.positions and at.positions.col_offset) or 0))


def _refusal(message: str, remedy: str = "") -> CompileError:
    return CompileError(message, _caller(), remedy)


def _count(what: str, value: object, least: int = 1) -> int:
    if not isinstance(value, Integral) or isinstance(value, bool) or int(value) < least:
        raise _refusal(f"{what} cannot be {value!r}", f"it must be a whole number from {least} up")
    return int(value)


class Schedule:
    """`schedule.c` is the assignment to `c` that has the most loops, and `schedule["c#2"]` the
    second one that computes. Compile the schedule in place of its kernel."""

    def __init__(self, kernel: Kernel) -> None:
        if not isinstance(kernel, Kernel):
            raise _refusal(f"a schedule needs a @kernel, not a {type(kernel).__name__}")
        self._program = read_program(kernel)
        self._steps = ordered(self._program)
        self._assignments = list(assignments_in(self._steps))
        self._stages: dict[str, Stage] = {}
        self._architecture: dict[str, tuple[object, Location]] = {}
        self._apart: set[str] = set()  # Fusion must leave these, since their keys need them.

    def __getitem__(self, name: str) -> "Stage":
        computing = [each for each in self._assignments if not each.only_moves]
        array, _, number = str(name).partition("#")
        found = [each for each in computing if each.target.buffer.name == array]
        if number:
            found = [each for each in found if each.name == name.removesuffix("#1")]
        copies = [each for each in self._assignments if each.target.buffer.name == name]
        if not found and (sources := [p.buffer for each in copies for p in each.reads]):
            # In `total += ...` and then `c[i] = total`, it is the sum that computes `c`.
            found = [each for each in computing if each.target.buffer is sources[-1]]
        if not found:
            names = [each.name for each in computing]
            remedy = (
                did_you_mean(str(name), names) or f"it computes {', '.join(names) or 'nothing'}"
            )
            raise _refusal(f"{self._program.name} has no assignment that computes '{name}'", remedy)
        chosen = max(found, key=lambda each: len(each.loops))
        stage = self._stages.setdefault(chosen.name, Stage(self, chosen))
        stage._results.add(array)
        return stage

    def __getattr__(self, name: str) -> "Stage":
        if name.startswith("_"):
            raise AttributeError(name)
        return self[name]

    def __repr__(self) -> str:
        return f"<Schedule of {self._program.name}>"

    def build_module(self) -> "ir.Module":
        from npu_compile.lang.write.function import write_program

        given = {
            "op": {
                name: {"keys": stage.keys, "loops": stage.loops, "place": astuple(stage.place)}
                for name, stage in self._stages.items()
                if stage.place
            },
            "architecture": {
                key: {"value": value, "place": astuple(place)}
                for key, (value, place) in self._architecture.items()
            },
        }
        return write_program(self._program, self._steps, json.dumps(given), self._apart)

    def _ask_of_the_hardware(self, key: str, value: object) -> None:
        earlier, place = self._architecture.setdefault(key, (value, _caller()))
        if earlier != value:
            message = f"this needs {key} = {value}, but line {place.line} needs {earlier}"
            raise _refusal(message, "all operations share one NPU")


def whole_schedule(value: object) -> object:
    """`Schedule(k).c.tile(i=4)` ends in a stage, but whoever compiles that means its schedule."""
    return value._schedule if isinstance(value, Stage) else value


class Stage:
    """One assignment of a kernel. Each method returns it, so that calls can be chained."""

    def __init__(self, schedule: Schedule, assignment: Assignment) -> None:
        self._schedule, self._assignment = schedule, assignment
        self._in_order = loops_in_order(schedule._steps, assignment)
        loops = [loop for loop in assignment.loops if loop not in self._in_order]
        indices = [each for each in assignment.target.indices if isinstance(each, Affine)]
        # The parallel loops are listed as the target lies in memory, the finest last.
        self._parallel = [n.name for index in indices for n in index.loops if n in loops]
        self.name, self.loops = assignment.name, [loop.name for loop in loops]
        self._results = {assignment.target.buffer.name}
        self.keys: dict[str, Any] = {}
        self.place: Location | None = None

    def tile(self, **sizes: int) -> Self:
        """Cuts these loops into tiles of so many steps. The others stay whole."""
        tile = {self._loop(name): _count(f"the tile of {name}", n) for name, n in sizes.items()}
        return self._record(tile=self.keys.get("tile", {}) | tile)

    def reorder(self, *loops: str) -> Self:
        """Nests the tiles of these loops in this order, in the places that they had."""
        given = [self._loop(name) for name in loops]
        if len(set(given)) < len(given):
            raise _refusal("the order names a loop twice")
        order, moved = self.keys.get("order") or map(self._loop, self.loops), iter(given)
        return self._record(order=[next(moved) if each in given else each for each in order])

    def compute_at(self, consumer: "Stage | str", loop: str) -> Self:
        """Computes only what each tile of the consumer's loop needs, just before that tile."""
        other = consumer if isinstance(consumer, Stage) else self._schedule[consumer]
        if other._schedule is not self._schedule:
            raise _refusal(f"'{other.name}' belongs to another schedule")
        outermost = other
        while outermost is not self and (inside := outermost.keys.get("inside")):
            outermost = self._schedule._stages[inside]
        if outermost is self:
            raise _refusal(f"'{self.name}' cannot be computed inside itself")
        other._record()
        return self._record(inside=other.name, at=outermost._loop(loop))

    def buffer_at(self, array: "Stage | str", loop: str, buffers: int | None = None) -> Self:
        """Moves each element at most once in a tile of the loop, with so many buffers."""
        return self._of_operand(array, buffer_at=self._loop(loop), buffers=buffers)

    def reuse_at(self, array: "Stage | str", loop: str, buffers: int | None = None) -> Self:
        """Keeps what neighbouring tiles of the loop share, in a line buffer of so many tiles."""
        return self._of_operand(array, reuse_at=self._loop(loop), buffers=buffers)

    def partition(
        self,
        array: "Stage | str",
        banks: int | None = None,
        padding: int | None = None,
        transpose: bool | None = None,
    ) -> Self:
        """Lays the array's tiles over the scratchpad's banks. Unless `padding` gives the bytes
        between rows, the planner picks them so that the rows fall into different banks."""
        if banks is not None:
            self._schedule._ask_of_the_hardware("scratchpad.banks", _count("banks", banks))
        padding = None if padding is None else _count("padding", padding, 0)
        return self._of_operand(array, padding=padding, transpose=transpose)

    def unroll(self, loop: str | None = None, factor: int | None = None, /, **factors: int) -> Self:
        """Does so many steps at once: of one parallel loop in the vector engine's lanes, and of
        any other choice of loops on the matrix engine."""
        factors |= {} if loop is None else {loop: _count("the factor", factor)}
        if len(factors) != 1 or (name := next(iter(factors))) not in self._parallel:
            self._on_the_array(factors, [])
            return self
        self._schedule._ask_of_the_hardware("vector.lanes", _count("the factor", factors[name]))
        return self._record(unit="vector", array={"columns": self._loop(name)})

    def space_time(self, space: Mapping[str, int], time: Sequence[int] | Mapping[str, int]) -> Self:
        """Makes a systolic array, with so many PEs along each loop of `space`. `time` gives the
        cycles from one step of each loop to the next, in the loops' order or by their names."""
        if not isinstance(time, Mapping):
            if len(time) != len(self.loops):
                loops = ", ".join(self.loops)
                raise _refusal(f"time needs a number for each of {loops}, but has {len(time)}")
            time = dict(zip(self.loops, time, strict=True))
        if missing := [name for name in space if name not in time and self._loop(name)]:
            raise _refusal(f"time has no number for {missing[0]}")
        axes = self._on_the_array(space, list(time))
        delays = [_count(f"the time of {n}", time[n], -64) if n else 1 for n in axes]
        links = [[int(other == name) for other in axes] for name in axes if name in space]
        self._schedule._ask_of_the_hardware("matrix.dataflow", [*links, delays])
        return self

    def _on_the_array(self, sizes: Mapping[str, int], others: list[str]) -> list[str | None]:
        """Gives the loops that lie along the matrix engine's M, N and K."""
        named = {name: self._loop(name) for name in (*sizes, *others)}
        parallel = [name for name in dict.fromkeys(self._parallel) if name in named]
        summed = [name for name in named if name not in parallel]
        if not sizes or len(parallel) > 2 or len(summed) > 1:
            remedy = "name at most two parallel loops and one that is reduced"
            raise _refusal(f"the matrix engine has no place for ({', '.join(named)})", remedy)
        # A lone parallel loop lies along N only if it shares the work with one along M.
        lone = len(parallel) == 1 and len(self._parallel) > 1 and parallel == self._parallel[-1:]
        axes: list[str | None] = [*[None] * lone, *parallel, None, None][:2]
        axes.append(summed[0] if summed else None)
        shape = [_count(f"the size of {n}", sizes[n]) if n and n in sizes else 1 for n in axes]
        self._schedule._ask_of_the_hardware("matrix.shape", "x".join(map(str, shape)))
        array = {axis: named[name] for axis, name in zip(_AXES, axes) if name and name in sizes}
        self._record(unit="matrix", array=array)
        return axes

    def _record(self, **keys: object) -> Self:
        self.keys, self.place = self.keys | keys, _caller()
        self._schedule._apart.add(self.name)
        return self

    def _loop(self, name: str) -> str:
        if name in self.loops:
            return f"d{len(self.loops) - 1 - self.loops[::-1].index(name)}"
        remedy = f"a schedule may name {', '.join(self.loops) or 'none of its loops'}"
        if any(loop.name == name for loop in self._in_order):
            raise _refusal(
                f"the steps of '{name}' depend on each other, so they run in order", remedy
            )
        raise _refusal(f"'{self.name}' has no loop {name!r}", remedy)

    def _of_operand(self, array: "Stage | str", buffers: int | None = None, **keys: object) -> Self:
        keys["buffers"] = None if buffers is None else _count("buffers", buffers)
        operand = self._operand(array if isinstance(array, str) else array.name.partition("#")[0])
        given = {key: value for key, value in keys.items() if value is not None}
        return self._record(**{operand: self.keys.get(operand, {}) | given})

    def _operand(self, name: str) -> str:
        """Fusion renumbers an operation's inputs, so they are named by where they come from."""
        assignment, program = self._assignment, self._schedule._program
        arrays = {place.buffer.name: place.buffer for place in assignment.reads}
        if name in self._results:
            return "out0"
        if name not in arrays:
            remedy = f"it reads {', '.join(arrays) or 'no array'}"
            raise _refusal(f"'{self.name}' does not touch {name!r}", remedy)
        before = self._schedule._assignments[: self._schedule._assignments.index(assignment)]
        writers = [each for each in before if each.target.buffer is arrays[name]]
        if computing := [each.name for each in writers if not each.only_moves]:
            self._schedule._apart.add(computing[-1])
            return f"from {computing[-1]}"
        if arrays[name] not in program.arguments:
            raise _refusal(f"'{name}' is neither an argument nor computed, so it takes no keys")
        return f"arg{program.arguments.index(arrays[name])}"

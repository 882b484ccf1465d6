"""Runs an executable on the model in lib/model, inside this process."""

import ctypes
from contextlib import ExitStack
from pathlib import Path

import numpy as np

from npu_compile.dialects.elements import Array
from npu_compile.simulation.model.datapaths import source_of
from npu_compile.simulation.model.library import MOST_SPANS, Known, Report, model_library, native
from npu_compile.simulation.model.sizes import StreamerSizes, sizes_of, vector_streamers
from npu_compile.simulation.platform import NO_LIMIT, ArrayMachine, Conditions, Simulated, Span
from npu_compile.simulation.stops import Ending, check_platform, explain
from npu_compile.support import memory_map, progress
from npu_compile.support.errors import CompileError
from npu_compile.target.architecture import Memory
from npu_compile.target.existing import find_description, read_description
from npu_compile.target.registers import COUNTER_NAMES, Queue

_SLICE = 1 << 18  # Python sees a signal after at most so many cycles.
_START_UP_CYCLES = 1 << 26
_ARENA_BYTES = 1 << 28  # The largest NPU needs less beside its scratchpad. Unused pages are free.
_MESSAGE_BYTES = 1 << 16
_QUEUES = tuple(Queue)


class ModelledMachine(ArrayMachine):
    def __init__(self, executable: Path, hw: Path | None, memory: Memory) -> None:
        super().__init__(executable)
        self._memory = memory
        self._npu = read_description(find_description(hw)) if hw else None
        if self._npu:
            check_platform(memory)
        self._sizes, streamers = sizes_of(self._npu, memory), vector_streamers(self._npu)
        self._streamers = (StreamerSizes * len(streamers))(*streamers)
        self._library = model_library(max(64, self._sizes.banks))
        self._arena = np.empty(_ARENA_BYTES + self._sizes.address_mask, np.uint8)
        self.regions = {memory_map.MAIN_MEMORY: np.zeros(memory.mib << 20, np.uint8)}
        self._known: list[Known] = []

    def clear(self, conditions: Conditions) -> None:
        """Zeroes only what the executable uses. Fresh pages would cost more than a short run."""
        end = self.symbols.get("__bss_end", 2**32)
        self.regions[memory_map.MAIN_MEMORY][: end - memory_map.MAIN_MEMORY] = 0

    def run(self, conditions: Conditions) -> Simulated:
        for flag in ("stress", "waves"):
            if getattr(conditions, flag):
                remedy = f"drop --{flag}, or use --simulator rtl"
                raise CompileError(f"--{flag} needs the RTL, not the model", remedy=remedy)
        memory = self.regions[memory_map.MAIN_MEMORY]
        report, spans = self._run(memory, conditions.max_cycles or NO_LIMIT)
        if report.stop != b"exit" or report.value:
            raise self._explain(report, memory, spans)
        counters = dict(zip(COUNTER_NAMES, report.counters, strict=True))
        return Simulated(_cycles(report), counters, tuple(spans))

    def _run(self, memory: Array, limit: int) -> tuple[Report, list[Span]]:
        report, spans = Report(), list[Span]()
        report.known = ctypes.addressof(self._known[-1]) if self._known else None
        places = (ctypes.c_void_p(each.ctypes.data) for each in (memory, self._arena))
        given = (ctypes.byref(each) for each in (self._sizes, self._streamers, report))
        platform = ctypes.c_void_p(self._library.model_create(*given, *places))
        status = progress.repeating(lambda: f"the model has run {_cycles(report):,} cycles")
        with progress.step("running the model"), ExitStack() as stack:
            short = True
            while not report.stop:
                end = report.called + limit + (1 if report.called else _START_UP_CYCLES)
                if report.now >= end and not report.returned:
                    report.stop = b"limit"
                    break
                until = report.now + min(_SLICE, limit)
                until = until if report.returned else min(until, end)
                self._library.model_run(platform, ctypes.c_uint64(until))
                if report.span_count > MOST_SPANS // 2:
                    spans += _take_spans(report)
                if short and report.now >= _SLICE:  # A short run is spared the status's thread.
                    short = False
                    stack.enter_context(status)
                if report.needed_unit:
                    self._library.model_supply(platform, self._datapath(report))
        return report, spans + _take_spans(report)

    def _datapath(self, report: Report) -> ctypes.c_void_p:
        assert self._npu
        name = _QUEUES[report.needed_unit].name.lower()
        switches = ctypes.string_at(report.switches, 4 * getattr(self._sizes, name).switch_words)
        made = native(source_of(getattr(self._npu, name), int.from_bytes(switches, "little")))
        self._known.append(Known(report.needed_unit, switches, made, report.known))
        report.known = ctypes.addressof(self._known[-1])
        return made

    def _explain(self, report: Report, memory: Array, spans: list[Span]) -> CompileError:
        if report.stop == b"table":
            return CompileError(
                "the firmware stored to the lanes' table while they had a job",
                remedy="load the table with npu_table, which waits for them",
            )
        start = (report.value - memory_map.MAIN_MEMORY) % 2**32
        message = memory[start : start + _MESSAGE_BYTES].tobytes().partition(b"\0")[0]
        ending = Ending(
            stop=report.stop.decode(),
            detail=(report.detail or b"").decode(),
            cycles=_cycles(report),
            message=message.hex(),
            **{n: getattr(report, n) for n in ("value", "pc", "trap_value", "pending", "running")},
        )
        faults = self._npu.registers.describe_faults(report.faults) if self._npu else []
        return explain(ending, faults, [span.queue for span in spans])


def _cycles(report: Report) -> int:
    return int((report.returned or report.now) - report.called)


def _take_spans(report: Report) -> list[Span]:
    numbers, called, report.span_count = report.spans[: 4 * report.span_count], report.called, 0
    rows = zip(*(numbers[k::4] for k in range(4)), strict=True)
    return [Span(_QUEUES[u], a - called, b - called, n) for u, a, b, n in rows if a >= called > 0]

"""One exploration: import, merge, estimate many designs, measure the best, and write them out."""

import logging
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path

from npu_compile.builtin.sets import check_name, refuse_as_source
from npu_compile.driver.folders import MANIFEST, output_folder
from npu_compile.explore import evaluation, executors
from npu_compile.explore.output import write_output
from npu_compile.explore.points import Candidate, Estimated, Failure, Measured, Point, briefly
from npu_compile.explore.request import ExploreRequest
from npu_compile.explore.results import Results, results_of
from npu_compile.explore.runner import Runner
from npu_compile.explore.search import FrontSearch, to_measure
from npu_compile.explore.sources import Source, read_source
from npu_compile.explore.space import Pes, designs, fixed_by, summary
from npu_compile.support import progress
from npu_compile.support.errors import CompileError, Location, counted
from npu_compile.target.given import with_settings

_LOG = logging.getLogger(__name__)


def explore(request: ExploreRequest) -> Results:
    """Writes the output folder at the end, or nothing. Results so far are in the cache."""
    _check_not_compiled(request.output)
    for name in request.ops:
        check_name(name)
    inputs = [*request.sources, *filter(None, [request.base_file])]
    with output_folder(request.output, inputs) as folder:
        timer = evaluation.timer() if request.timing else ""
        sources = tuple(_read(request, path) for path in request.sources)
        settings = tuple(setting for source in sources for setting in source.settings)
        base, axes = with_settings(request.base, settings), fixed_by(settings, request.axes)
        request = replace(request, base=base, axes=axes)
        workload = evaluation.Workload(
            sources,
            request.base,
            request.strict,
            request.fast_math,
            request.operands,
            timer,
            request.ops,
        )
        workers = executors.cluster(request.dask) if request.dask else executors.local(request.jobs)
        with workers as submit:
            results = _Exploration(request, workload, Runner(submit)).run()
        write_output(results, request.base, folder)
    return results


def _check_not_compiled(output: Path) -> None:
    if (output / MANIFEST).exists() and any((output / name).exists() for name in ("hw", "sw")):
        message = "this folder holds an output of npu-compile, which would be lost"
        raise CompileError(message, Location(str(output)), "choose another folder with -o")


def _read(request: ExploreRequest, path: Path) -> Source:
    refuse_as_source(path)
    if path == request.sources[0]:
        return read_source(path, request.base.memory, request.entry, request.shapes, request.state)
    try:
        return read_source(path, request.base.memory, None, {})
    except CompileError as error:
        if "--shape" in error.remedy or "--entry" in error.remedy:
            error.remedy += "; that flag is for the first SOURCE, so give this one first"
        raise


@dataclass
class _Exploration:
    request: ExploreRequest
    workload: evaluation.Workload
    runner: Runner
    known: dict[Candidate, Point] = field(default_factory=dict)

    def run(self) -> Results:
        request = self.request
        merged = self._merge()
        space = designs(request.axes, merged, max(s.data_bytes for s in self.workload.sources))
        self._warn_of_unused_axes(space)
        progress.note(f"{counted(len(space), 'design')}: {summary(space)}")
        search = FrontSearch(space, request.estimates, request.budget)
        while batch := search.to_estimate(self.known):
            self._estimate(batch, merged)
            progress.note(f"estimated {len(self.known)} of them")
        points = self.known.values()
        if not any(point.estimated for point in points):
            roomiest = max(points, key=lambda point: point.design.kib)
            assert roomiest.failure
            context = f"no design that was tried compiles; for {roomiest.design.name}, "
            raise roomiest.failure.as_error(context)
        while batch := to_measure(self.known, request.measurements, request.budget):
            self._measure(batch, merged)
        if self.runner.reused:
            progress.note(f"{counted(self.runner.reused, 'result')} came from an earlier run")
        return results_of(request, list(points), len(space), self.runner.tools)

    def _merge(self) -> dict[bool, Pes]:
        """Merges the PEs with and without fusion. Drops a setting that fails or adds nothing."""
        work = {f: partial(evaluation.merge, self.workload, f) for f in self.request.axes.fusions}
        found = dict(self.runner.run("merging the PEs", Pes, work))
        merged: dict[bool, Pes] = {}
        for fuse in work:
            pes = found[fuse]
            if isinstance(pes, Pes) and pes not in merged.values():
                merged[fuse] = pes
            elif isinstance(pes, Failure):
                if all(isinstance(other, Failure) for other in found.values()):
                    raise pes.as_error()
                _LOG.warning("no design can be %s: %s", "fused" if fuse else "unfused", pes.reason)
        return merged

    def _warn_of_unused_axes(self, space: Sequence[Candidate]) -> None:
        axes = self.request.axes
        if len(axes.lanes) > 1 and not any(design.lanes for design in space):
            _LOG.warning("the NPU needs no vector engine, so lanes are not searched")
        if max(len(axes.shapes), len(axes.dataflows)) > 1 and not any(d.shape for d in space):
            _LOG.warning("the NPU needs no matrix engine, so arrays are not searched")

    def _estimate(self, batch: Sequence[Candidate], merged: Mapping[bool, Pes]) -> None:
        work = {d: partial(evaluation.estimate, self.workload, merged[d.fuse], d) for d in batch}
        found = dict(self.runner.run("estimating", Estimated, work))
        for design in batch:  # The order in which workers finish must not affect the search.
            self.known[design] = Point(design=design).knowing(found[design])

    def _measure(self, batch: Sequence[Candidate], merged: Mapping[bool, Pes]) -> None:
        progress.note(f"measuring {counted(len(batch), 'design')} on RTL and with Yosys")
        # The largest take longest, so they go first.
        batch = sorted(batch, key=lambda design: -(design.macs + 16 * (design.lanes or 0)))
        work = {d: partial(evaluation.measure, self.workload, merged[d.fuse], d) for d in batch}
        with progress.repeating(lambda: "  still measuring"):
            for design, found in self.runner.run("measuring", Measured, work):
                self.known[design] = self.known[design].knowing(found)
                if isinstance(found, Measured):
                    time = f"{found.cycles:,} cycles of {found.period_ns:.2f} ns"
                    progress.note(f"  {design.name}: {time}, {briefly(found.area)} transistors")
                else:
                    _LOG.warning("%s failed: %s", design.name, found.reason)

"""What report.html says, and how it is written."""

import errno
import json
from itertools import combinations, pairwise
from pathlib import Path

import pytest

from helpers.flow import EXAMPLES
from helpers.linalg_text import Function
from helpers.pages import Page, add_made_up_run, made_up_run
from npu_compile import driver
from npu_compile.cli.run import main
from npu_compile.hardware.area.estimate import estimate
from npu_compile.report.bottleneck import bottleneck, spending
from npu_compile.report.layers import Layer, layers
from npu_compile.report.model import Proof
from npu_compile.report.page import update_page, write_page
from npu_compile.report.page.pes import read_pes
from npu_compile.report.page.timeline import MOST_BARS, joined
from npu_compile.report.timeline import read_report
from npu_compile.report.tracks import Bar
from npu_compile.simulation.machine import Span
from npu_compile.target.existing import load_npu
from npu_compile.target.registers import Queue

COMPILED = ["npu", "pes", "operations", "scratchpad"]
RUN = ["bottleneck", "timeline", "layers", "roofline", "units"]


def test_before_a_run_cycles_are_an_estimate(alu):
    page = Page(alu)
    assert page.sections == COMPILED
    assert f"the compiler's estimate≈ {read_report(alu).estimate.cycles}" in page.text
    assert "measured" not in page.text


def test_a_run_adds_its_cycles_and_a_compile_takes_them_away(copy, capsys):
    before = (copy / "report.html").read_bytes()
    assert main([str(copy), "--json", "--stress"]) == 0
    figures, page = json.loads(capsys.readouterr().out), Page(copy)
    assert page.sections == RUN + COMPILED
    assert f"measured on RTL, with random stalls{figures['cycles']:,}" in page.text
    driver.compile(driver.Request(output=copy, source=EXAMPLES / "alu.mlir", strict=True))
    assert (copy / "report.html").read_bytes() == before


def test_a_page_that_cannot_be_written_stays_whole(copy, monkeypatch, caplog):
    def half(path, text, *_):
        path.write_bytes(text[:100].encode())
        raise OSError(errno.ENOSPC, "No space left on device")

    before = {path: path.read_bytes() for path in copy.iterdir() if path.is_file()}
    monkeypatch.setattr(Path, "write_text", half)
    add_made_up_run(copy)
    assert {path: path.read_bytes() for path in copy.iterdir() if path.is_file()} == before
    assert "report.html does not show this run: No space left on device" in caplog.text


@pytest.mark.parametrize(
    "edit",
    [lambda text: text[:50], lambda text: text.replace('"last": 0', '"last": 9')],
)
def test_a_damaged_report_leaves_the_page_and_the_run(copy, edit):
    before, file = (copy / "report.html").read_bytes(), copy / "report.json"
    file.write_text(edit(file.read_text()))
    assert main([str(copy)]) == 0
    assert (copy / "report.html").read_bytes() == before


@pytest.mark.parametrize(
    ("target", "label"), [("cpu", "measured on RTL"), ("snitch", "modelled, not from RTL")]
)
def test_targets_without_an_npu(target, label, tmp_path):
    driver.compile(driver.Request(output=tmp_path, source=EXAMPLES / "alu.mlir", target=target))
    counters = {"instructions": 900, "fpu_operations": 0}
    run = made_up_run([], 1234, has_npu=False, modelled=target == "snitch", counters=counters)
    update_page(tmp_path, run, [])
    page = Page(tmp_path)
    assert page.sections == ["estimate"] * (target == "cpu") + ["operations"]
    assert f"cycles, {label}1,234" in page.text


def test_an_operation_that_the_pe_was_not_made_for_gets_a_path(tmp_path):
    def program(name, body):
        f, path = Function(), tmp_path / f"{name}.mlir"
        path.write_text(f.returning(f.map([f.argument((64,), "i32") for _ in "abc"], body)))
        return path

    product = "%s = arith.{} %a, %b : T; %y0 = arith.muli %s, %c : T".format
    ops = program("one", product("addi")), program("other", "%y0 = arith.subi %a, %b : T")
    source, npu = program("both", product("subi")), tmp_path / "npu"
    driver.compile(driver.Request(output=npu, ops=ops))
    report = driver.compile(driver.Request(output=tmp_path / "out", source=source, npu=npu))
    (pe,) = read_pes(load_npu(npu).description, report.ops)
    assert [path.ops for path in pe.paths] == [[report.ops[0].name], [], []]
    assert sorted(mode for _, mode in pe.paths[0].route.modes) == ["mul", "sub"]
    assert "the compiler found a way through it" in Page(tmp_path / "out").text


def test_area_proofs_and_a_mismatch(copy):
    report = read_report(copy)
    report.area = estimate(load_npu(copy).description)
    report.proofs = [Proof(kernel="a", status="proved"), Proof(kernel="b", status="not proved")]
    (copy / "report.json").write_text(report.model_dump_json())
    write_page(copy)
    text = Page(copy).text
    assert f"{report.area.logic:,.0f} transistors of logic" in text
    assert all(words in text for words in ("An estimate", "interconnect", "1 of 2 proved"))
    update_page(copy, made_up_run([], 10, mismatches=("result 0 is wrong",)), [])
    assert "Mismatch: result 0 is wrong" in Page(copy).text


def test_buffers_that_live_together_lie_apart(model):
    occupancy = read_report(model).scratchpad
    assert {"whole", "constants", "in", "out"} <= {buffer.kind for buffer in occupancy.buffers}
    for one, other in combinations(occupancy.buffers, 2):
        if one.first <= other.last and other.first <= one.last:
            low, high = sorted((one, other), key=lambda buffer: buffer.address)
            assert low.address + low.bytes <= high.address
    assert "head in1: constants" in Page(model).text


def test_every_cycle_has_one_cause(model):
    run = add_made_up_run(model)
    assert sum(spending(layers(model, read_report(model), run)).values()) == run.cycles


def test_the_estimate_is_there_by_layer(model):
    expected = read_report(model).estimate
    assert sum(layer.cycles for layer in expected.layers) == expected.cycles
    measured = layers(model, read_report(model), add_made_up_run(model))
    assert {layer.name for layer in measured} <= {layer.name for layer in expected.layers}
    assert "estimate" in Page(model).sections
    assert f"≈ {max(layer.cycles for layer in expected.layers):,}" in Page(model).text


@pytest.mark.parametrize(("beats", "cause"), [(900, "the bus"), (300, "stalls")])
def test_a_layer_that_fills_the_bus_is_held_back_by_it(alu, beats, cause):
    report = read_report(alu)
    report.estimate.queues = {queue: [(report.ops[0].name, 1)] for queue in ("dma_in", "vector")}
    spans = [Span(Queue.DMA_IN, 0, 950, beats), Span(Queue.VECTOR, 20, 1000, 4)]
    (layer,) = layers(alu, report, made_up_run(spans, 1000))
    assert layer.held_back_by == cause


def test_work_hidden_in_the_job_before_is_not_above_the_peak(alu):
    report = read_report(alu)
    report.estimate.queues = {"vector": [(report.ops[0].name, 1)]}
    (layer,) = layers(alu, report, made_up_run([Span(Queue.VECTOR, 0, 3, 3)], 3))
    assert layer.share_of_peak == 1


def test_waiting_for_an_engine_counts_with_its_own_work():
    product = Layer("conv", ("matrix",), 700, 0.5, 0, None, losses={"the vector engine": 300})
    pool = Layer("pool", ("vector",), 300, 0.7, 0, None, losses={"stalls": 90})
    said = bottleneck(made_up_run([Span(Queue.MATRIX, 0, 1, 1)], 1000), [product, pool])
    assert said[:2] == [
        "The bottleneck is the vector engine.",
        "51% of the cycles go to the vector engine: in 210 it worked at its peak, and in 300 the"
        " matrix engine waited for it. The largest part, 300, is in 'conv'."
        " What may help: more --lanes.",
    ]
    assert [text.partition(":")[0] for text in said[2:]] == [
        "40% of the cycles go to the matrix engine"
    ]


def test_a_full_bus_is_the_bottleneck_though_an_engine_always_has_a_job():
    dense = Layer("dense", ("matrix",), 1000, 0.1, 0, None, losses={"idle PEs": 700, "stalls": 200})
    spans = [Span(Queue.DMA_IN, 0, 900, 850), Span(Queue.MATRIX, 0, 1000, 800)]
    verdict, why, *_ = bottleneck(made_up_run(spans, 1000), [dense])
    assert verdict == "The bottleneck is main memory."
    assert why.startswith("In 85% of the cycles DMA in moved data")
    assert bottleneck(made_up_run(spans[1:], 1000), [dense])[0] == "The bottleneck is idle PEs."


def test_jobs_that_depend_on_data_still_get_a_timeline(copy):
    update_page(copy, made_up_run([Span(Queue.DMA_IN, 0, 80, 60)], 100), [])
    page = Page(copy)
    assert page.sections == ["bottleneck", "timeline", "units", *COMPILED]
    assert "The busiest unit is DMA in.It moved data in 60% of the cycles." in page.text


def test_100_000_jobs_share_bars_but_not_across_a_pause():
    bars = [Bar("a", 10 * n, 10 * n + 9, 5, 1) for n in range(110_000) if not 500 <= n < 10_500]
    few = joined(bars, 1_100_000)
    assert len(few) <= 2 * MOST_BARS
    assert (sum(bar.jobs for bar in few), sum(bar.moving for bar in few)) == (100_000, 500_000)
    assert (4999, 105_000) in {(one.end, other.start) for one, other in pairwise(few)}


def test_slices_on_a_track_of_the_trace_never_overlap(awkward):
    events = json.loads((awkward / "trace.json").read_text())["traceEvents"]
    names = {e["tid"]: e["args"]["name"] for e in events if e["name"] == "thread_name"}
    assert list(names.values()) == [
        "call", "layer", "core alone", "DMA in", "vector engine", "DMA out",
    ]  # fmt: skip
    for track in names:
        own = [(e["ts"], e["dur"]) for e in events if e["ph"] == "X" and e["tid"] == track]
        assert all(ts >= 0 and duration > 0 for ts, duration in own)
        assert all(ts + duration <= later for (ts, duration), (later, _) in pairwise(own))

"""Which operation each cycle goes to, on timelines that are written out here."""

from npu_compile.cli.layer_table import layer_table
from npu_compile.report.layers import Layer
from npu_compile.report.model import ReportedOp
from npu_compile.report.timeline import NamedSpan, stretches
from npu_compile.simulation.machine import Span
from npu_compile.target.registers import Queue


def operation(name, unit, **fields):
    return ReportedOp(name=name, layer=name, unit=unit, location="", reason="", **fields)


def charged(ops, spans, cycles):
    jobs = [NamedSpan(op, Span(unit, start, end, 0)) for op, unit, start, end in spans]
    return [
        (s.ops[0].name, s.job.span.queue.name if s.job else "core", s.cycles)
        for s in stretches(ops, jobs, cycles)
    ]


def test_an_epilogue_that_starts_early_does_not_hide_the_dma():
    product, bias = operation("product", "matrix"), operation("bias", "vector", takes_handover=True)
    spans = [(product, Queue.DMA_IN, 5, 30), (product, Queue.MATRIX, 30, 80)]
    spans += [(bias, Queue.VECTOR, 10, 84)]
    assert charged([product, bias], spans, 90) == [
        ("product", "core", 5),
        ("product", "DMA_IN", 25),
        ("product", "MATRIX", 50),
        ("bias", "VECTOR", 4),
        ("bias", "core", 6),
    ]


def test_the_core_computes_after_the_next_weights_were_fetched():
    first, own, last = map(operation, ("first", "own", "last"), ("vector", "core", "vector"))
    spans = [
        (first, Queue.VECTOR, 0, 10),
        (last, Queue.DMA_IN, 10, 20),
        (last, Queue.VECTOR, 90, 99),
    ]
    assert charged([first, own, last], spans, 99)[2] == ("own", "core", 70)


def test_long_and_unprintable_names():
    names = ["net/" * 20 + "Relu;net/BiasAdd", "a\nb"]
    rows = layer_table([Layer(name, ("core",), 1, None, 0, None) for name in names]).splitlines()
    assert [row.split()[0] for row in rows[1:]] == ["..." + ("net/" * 20 + "Relu")[-33:], "a?b"]

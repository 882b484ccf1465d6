"""Reads report.html without a browser, and makes up runs that would take long to simulate."""

from collections import Counter
from html.parser import HTMLParser

from npu_compile.report.layers import layers
from npu_compile.report.page import update_page
from npu_compile.report.timeline import read_report
from npu_compile.simulation import Run
from npu_compile.simulation.machine import Span
from npu_compile.target.registers import COUNTER_NAMES, Queue

# Ends a comment, a string or an element in each language, and then says something of its own.
AWKWARD = (
    "</title></script></svg>\"'><b id=injected onclick=x>&amp; é */ \\\n"
    "#error injected\nmodule injected; endmodule `injected ${x} %s \u202e /*"
)


def quoted(text):
    """As an MLIR string."""
    return '"' + "".join(f"\\{byte:02X}" for byte in text.encode()) + '"'


class Page(HTMLParser):
    def __init__(self, folder):
        super().__init__()
        self.tags, self.attributes, self.sections, self.text = Counter(), set(), [], ""
        self.feed((folder / "report.html").read_text("utf-8"))

    def handle_starttag(self, tag, attributes):
        self.tags[tag] += 1
        self.attributes.update(attributes)
        if tag == "section":
            self.sections.append(dict(attributes)["id"])

    def handle_data(self, text):
        if self.lasttag not in ("script", "style"):
            self.text += text


def made_up_run(spans, cycles, **fields):
    counters = dict.fromkeys(COUNTER_NAMES, 0)
    for span in spans:
        counters[f"{span.queue.name.lower()}_busy"] += span.moving
    given = {"name": "f", "has_npu": True, "modelled": False, "tolerances": (), "undefined": 0}
    given |= dict.fromkeys(("inputs", "outputs", "expected", "mismatches", "notes"), ())
    return Run(**given | {"counters": counters} | fields, cycles=cycles, spans=tuple(spans))


def add_made_up_run(folder):
    """The jobs that the compiler expects, one after another."""
    report, spans = read_report(folder), []
    for unit in Queue:
        for _ in range(sum(count for _, count in report.estimate.queues[unit.name.lower()])):
            spans.append(Span(unit, 500 * len(spans), 500 * len(spans) + 490, 400))
    run = made_up_run(spans, 500 * len(spans))
    update_page(folder, run, layers(folder, report, run))
    return run

"""report.html: one file that needs no network, made from an output folder and perhaps a run."""

import logging
import os
from base64 import b64encode
from collections.abc import Iterator, Sequence
from hashlib import sha256
from pathlib import Path

from npu_compile.report.layers import Layer
from npu_compile.report.model import Report
from npu_compile.report.page import (
    block_diagram,
    cycles,
    energy,
    evidence,
    operations,
    pes,
    roofline,
    scratchpad,
    timeline,
)
from npu_compile.report.page.headline import headline, title
from npu_compile.report.page.markup import Markup, tag
from npu_compile.report.page.parts import Section
from npu_compile.report.timeline import read_report
from npu_compile.simulation import Run
from npu_compile.target.description import Npu
from npu_compile.target.existing import load_npu

PAGE = "report.html"

_LOG = logging.getLogger(__name__)


def write_page(folder: Path) -> None:
    """Writes the page into a folder that is still being made, and has its report.json."""
    (folder / PAGE).write_text(_page(folder, read_report(folder)), "utf-8")


def update_page(folder: Path, run: Run, layers: Sequence[Layer], stress: bool = False) -> None:
    """Adds a run. The page is replaced whole or not at all, and the run stands either way."""
    report = read_report(folder).of(run.entry)
    if report.source is None:  # report.json is missing or damaged.
        return
    draft = folder / f".{PAGE}.{os.urandom(6).hex()}"
    try:
        try:
            draft.write_text(_page(folder, report, run, layers, stress), "utf-8")
            draft.replace(folder / PAGE)
        finally:
            draft.unlink(missing_ok=True)
    except OSError as error:
        _LOG.warning("%s does not show this run: %s", folder / PAGE, error.strerror)
    except (LookupError, ValueError, ArithmeticError):
        _LOG.warning("%s does not show this run: report.json is not this program's", folder / PAGE)


def _page(
    folder: Path,
    report: Report,
    run: Run | None = None,
    layers: Sequence[Layer] = (),
    stress: bool = False,
) -> str:
    npu = load_npu(folder).description if (folder / "hw").exists() else None
    found = pes.read_pes(npu, report.ops) if npu else []
    measured = _of_the_run(report, npu, run, layers) if npu and run else ()
    sections = [each for each in (*measured, *_of_the_compile(report, npu, found)) if each]
    style, script = (
        Path(__file__).with_name(n).read_text("utf-8") for n in ("page.css", "page.js")
    )
    # The browser then runs no other script, and fetches nothing.
    policy = f"script-src 'sha256-{b64encode(sha256(script.encode()).digest()).decode()}'"
    policy += "; style-src 'unsafe-inline'; img-src data:; default-src 'none'"
    head = [
        tag("meta", charset="utf-8"),
        tag("meta", http_equiv="Content-Security-Policy", content=policy),
        tag("meta", name="viewport", content="width=device-width, initial-scale=1"),
        tag("title", f"{title(report, npu)}: npu-compile report"),
        tag("link", rel="icon", href="data:,"),
        tag("style", Markup(style), pes.lighting(found)),
    ]
    tools = ", ".join(f"{tool} {version}" for tool, version in report.tools.items())
    body = [
        headline(report, npu, run, stress),
        tag("nav", (tag("a", s.title, href=f"#{s.id}") for s in sections))
        if sections[1:]
        else None,
        tag("main", (tag("section", tag("h2", s.title), s.content, id=s.id) for s in sections)),
        tag("footer", f"Made by npu-compile with {tools}."),
        tag("script", Markup(script)),
    ]
    return f"<!doctype html>\n{tag('html', tag('head', head), tag('body', body), lang='en').html}\n"


def _of_the_run(
    report: Report, npu: Npu, run: Run, layers: Sequence[Layer]
) -> Iterator[Section | None]:
    yield cycles.verdict(run, layers)
    if run.spans:
        yield timeline.section(report, run)
        yield cycles.by_layer(layers) if layers else None
        yield roofline.section(npu, layers)
        yield cycles.by_unit(run)
    if run.estimates and run.estimates.energy:
        yield energy.section(run.estimates)


def _of_the_compile(report: Report, npu: Npu | None, found: list[pes.Card]) -> Iterator[Section]:
    if report.estimate and len(report.estimate.layers) > 1:
        yield cycles.estimate_by_layer(report.estimate)
    if npu:
        yield block_diagram.section(npu)
    if found:
        yield pes.section(found)
    if report.ops:
        yield operations.section(report, pes.anchors(found))
    if npu and report.scratchpad and report.scratchpad.buffers:
        yield scratchpad.section(report.scratchpad, npu.scratchpad.bytes, report.ops)
    if npu and report.board:
        yield evidence.board(report.board, npu)
    if clock := report.timing or (report.board and report.board.timing):
        yield evidence.timing(clock)
    if report.area:
        yield evidence.area(report.area)
    if report.proofs:
        yield evidence.proofs(report.proofs)

"""The docs' links lead somewhere, and the repository's paths that they name exist."""

import re
from pathlib import Path

import pytest
from markdown_it import MarkdownIt

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]
PACKAGE = ROOT / "python/npu_compile"

# A page names a path from the repository's root, or from the Python package.
TOP = (".ci", "cmake", "docs", "examples", "lib", "python", "scripts", "td", "test", "tools")
BASES = dict.fromkeys(TOP, ROOT) | {file.parent.name: PACKAGE for file in PACKAGE.glob("*/*.py")}


def tokens(page):
    for block in MarkdownIt().enable("table").parse(page.read_text(encoding="utf-8")):
        yield block
        yield from block.children or ()


def anchors(page):
    """The ids that GitHub gives to the page's headings."""
    found = list(tokens(page))
    titles = [found[i + 1].content for i, token in enumerate(found) if token.type == "heading_open"]
    return {re.sub(r"[^\w -]", "", title.lower()).replace(" ", "-") for title in titles}


def broken_links(page):
    for token in tokens(page):
        link = token.attrs.get("href") or token.attrs.get("src")
        if link and "://" not in link:
            file, _, anchor = link.partition("#")
            target = page.parent / file if file else page
            if not target.exists() or (anchor and anchor not in anchors(target)):
                yield link


def missing_paths(page):
    code = [token.content for token in tokens(page) if token.type in ("code_inline", "fence")]
    for path in re.findall(r"[\w.*-]+/[\w.*/-]*", " ".join(code)):
        base = BASES.get(path.split("/")[0], PACKAGE if path.endswith(".py") else None)
        if base and not any(base.glob(path.replace("NAME", "*").rstrip("/"))):
            yield path


@pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))
def test_links_and_paths_lead_somewhere(page):
    assert [*broken_links(page), *missing_paths(page)] == []


def test_faults_are_found(tmp_path):
    page = tmp_path / "page.md"
    page.write_text(
        "# The `npu.json` file\n"
        "[a](#the-npujson-file) [b](page.md#other) ![c](gone.png) `td/NAME.td` `gone/pe.py`\n"
        "```\nscripts/test test/gone build/alu\n```\n"
    )
    assert list(broken_links(page)) == ["page.md#other", "gone.png"]
    assert list(missing_paths(page)) == ["gone/pe.py", "test/gone"]

"""Builds HTML and SVG. Every string is escaped on its way in, so a user's name stays text."""

from collections.abc import Iterable
from dataclasses import dataclass
from html import escape
from typing import TypeAlias

from npu_compile.report.names import printable

_VOID = ("meta", "input", "link")


@dataclass(frozen=True)
class Markup:
    """Text that is HTML already. Only `tag` and the page's own files make one."""

    html: str


Content: TypeAlias = "Markup | str | Iterable[Content] | None"
Value = str | float | bool | None


def tag(name: str, /, *content: Content, **attributes: Value) -> Markup:
    """`tag("td.number", text, aria_label=name)`. An attribute of None or False is left out."""
    name, *classes = name.split(".")
    attributes["class"] = " ".join(filter(None, [*classes, str(attributes.pop("class_", ""))]))
    written = "".join(
        f" {key.rstrip('_').replace('_', '-')}{_value(value)}"
        for key, value in attributes.items()
        if value is not None and value is not False and (key, value) != ("class", "")
    )
    return Markup(f"<{name}{written}>" + ("" if name in _VOID else f"{_html(content)}</{name}>"))


def number(value: float) -> str:
    """Writes a coordinate to a tenth of a pixel."""
    return f"{value:.1f}".removesuffix(".0")


def percent(part: float, whole: float) -> str:
    return f"{100 * part / whole:.7g}%"


def _value(value: Value) -> str:
    if value is True:
        return ""
    return f'="{_html(value if isinstance(value, str) else number(value or 0))}"'


def _html(content: Content) -> str:
    if isinstance(content, Markup):
        return content.html
    if isinstance(content, str):
        return escape(printable(content))
    return "".join(map(_html, content or ()))

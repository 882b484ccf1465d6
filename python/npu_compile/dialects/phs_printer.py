"""Respells the `phs` operations in what MLIR printed, from generic form to their custom syntax."""

import re
from dataclasses import dataclass
from textwrap import indent

from npu_compile.dialects.tokens import Scanner


@dataclass
class _Region:
    names: list[str]
    types: list[str]
    body: str  # The braces and the block's label are left out.


@dataclass
class _Generic:
    operands: list[str]
    attributes: dict[str, str]  # Each name maps to its entry's whole text.
    regions: list[_Region]
    types: list[str]
    results: list[str]

    def pop(self, name: str) -> str:
        return self.attributes.pop(name).partition(" = ")[2]

    def symbol(self) -> str:
        quoted = self.pop("sym_name")
        is_bare = re.fullmatch(r'"[A-Za-z_][\w$.]*"', quoted)
        return "@" + (quoted[1:-1] if is_bare else quoted)

    def extra(self) -> str:
        return f" attributes {{{', '.join(self.attributes.values())}}}" if self.attributes else ""

    def switched_operands(self) -> str:
        data = _typed(self.operands[:-1], self.types)
        return f"with {self.operands[-1]} ({data}) -> {', '.join(self.results) or '()'}"


def to_custom(text: str) -> str:
    """`text` must be valid IR as MLIR prints it."""
    return _respell(Scanner(text), 0) if '"phs.' in text else text


def _respell(scan: Scanner, start: int) -> str:
    """The text from `start` to the end of the region or the file."""
    pieces, depth = [], 0
    while scan.token and not (depth == 0 and scan.token == "}"):
        here, token = scan.start, scan.take()
        depth += (token == "{") - (token == "}")
        if token in _PRINTERS and scan.token == "(":
            pieces += [scan.text[start:here], _PRINTERS[token](_generic(scan))]
            start = scan.end
    return "".join([*pieces, scan.text[start : scan.start]])


def _generic(scan: Scanner) -> _Generic:
    operands, entries = scan.enclosed(scan.item), []
    if scan.accept("<"):
        entries += scan.enclosed(scan.item, "{")
        scan.expect(">")
    regions = scan.enclosed(lambda: _region(scan)) if scan.token == "(" else []
    if scan.token == "{":
        entries += scan.enclosed(scan.item, "{")
    scan.expect(":")
    types = scan.enclosed(scan.item)
    scan.expect("->")
    results = scan.enclosed(scan.item) if scan.token == "(" else [scan.type()]
    attributes = {entry.partition(" = ")[0]: entry for entry in entries}
    return _Generic(operands, attributes, regions, types, results)


def _region(scan: Scanner) -> _Region:
    region = _Region([], [], "")

    def argument() -> None:
        region.names.append(scan.take())
        scan.expect(":")
        region.types.append(scan.type())
        scan.skip_location()

    scan.expect("{")
    if scan.token.startswith("^"):
        scan.take()
        scan.enclosed(argument)
        scan.expect(":")
    region.body = _respell(scan, scan.end)
    scan.expect("}")
    return region


def _pe(op: _Generic) -> str:
    (region,) = op.regions
    name = op.symbol()
    op.pop("function_type")
    data = len(region.names) - int(op.pop("switch_no").split()[0])
    switches = f" with {', '.join(region.names[data:])}" if region.names[data:] else ""
    arguments = _typed(region.names[:data], region.types)
    return f"phs.pe {name}{switches} ({arguments}){op.extra()} {{{region.body}}}"


def _choose(op: _Generic) -> str:
    text = f"phs.choose {op.symbol()} {op.switched_operands()}{op.extra()}"
    for number, case in enumerate(op.regions):
        margin = case.body.rpartition("\n")[2]
        arguments = f" ({', '.join(case.names)})" if case.names else ""
        text += "\n" + indent(f"{margin}{number}){arguments} {{{case.body}}}", "  ")
    return text


def _mux(op: _Generic) -> str:
    return f"phs.mux {op.switched_operands()}{op.extra()}"


def _yield(op: _Generic) -> str:
    values = f" {', '.join(op.operands)} : {', '.join(op.types)}" if op.operands else ""
    return f"phs.yield{values}{op.extra()}"


def _typed(names: list[str], types: list[str]) -> str:
    return ", ".join(f"{name} : {type_}" for name, type_ in zip(names, types))


_PRINTERS = {'"phs.pe"': _pe, '"phs.choose"': _choose, '"phs.mux"': _mux, '"phs.yield"': _yield}

"""Reads the entry points that a request names, and gives them the state that they share."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from contextlib import nullcontext
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import TypeVar

from torch_mlir import ir

from npu_compile.dialects import marks
from npu_compile.dialects.base import entry_function, error_at, walk
from npu_compile.dialects.side_by_side import side_by_side
from npu_compile.driver.request import Request
from npu_compile.frontend import state
from npu_compile.frontend.checks import check_first
from npu_compile.importers.masks import stop_at_masks
from npu_compile.importers.numbers import Numbers
from npu_compile.importers.read import has_one_function, is_a_network, read_source
from npu_compile.lowering.entries import EntryPoint, Library
from npu_compile.lowering.signature import c_name, read_signature
from npu_compile.lowering.state import mark_state, written_globals
from npu_compile.support import progress
from npu_compile.support.errors import CompileError

T = TypeVar("T")


def read_library(request: Request, source: Path, numbers: Numbers) -> Library:
    names = [name.removeprefix("@") for name in request.entries]
    if len(names) > 1:
        _check_several(request, names)

    def read(name: str) -> ir.Module:
        path = request.sources.get(name, source)
        chosen = None if len(names) > 1 and has_one_function(path) else name or None
        shapes = dict(_meant_for(name, names, request.shapes.items()))
        return read_source(path, chosen, shapes, numbers)

    readers = {name: partial(read, name) for name in names or [""]}
    if has_one_function(source):
        with progress.step("importing the model") if len(names) > 1 else nullcontext():
            modules = dict(zip(readers, side_by_side(list(readers.values())), strict=True))
    else:
        modules = {name: reader() for name, reader in readers.items()}
    bind_state(modules, request.state)
    for module in modules.values() if is_a_network(source) else ():
        if walk(module, "ml_program.global"):
            stop_at_masks(entry_function(module))
    _share(modules)
    if len(names) <= 1:
        (module,) = modules.values()
        return Library.of(module, read_signature(module, source.stem))
    for module in modules.values():
        marks.put(module.operation, marks.SHARES_CONSTANTS, ir.UnitAttr.get())
    library = c_name(source.stem)[:32].rstrip("_")
    entries = [
        EntryPoint(name, module, read_signature(module, name=f"{library}_{name}"))
        for name, module in modules.items()
    ]
    in_c = Counter(entry.signature.name for entry in entries)
    if same := [entry.name for entry in entries if in_c[entry.signature.name] > 1]:
        message = f"the entry points '{same[0]}' and '{same[1]}' would have one name in C"
        raise CompileError(message, remedy="rename one of them")
    return Library(library, tuple(entries))


def _check_several(request: Request, names: Sequence[str]) -> None:
    for name, count in Counter(names).items():
        if count > 1 or not name.strip("_"):
            message = f"--entry names '{name}' twice" if count > 1 else "--entry needs a name"
            raise CompileError(message, remedy="give each entry point a name of its own")
    if request.target == "snitch":
        remedy = "compile each with its own command, and link the libraries"
        raise CompileError("a library for Snitch has one entry point", remedy=remedy)
    if request.quantize:
        remedy = "use --weights, quantise the model in its framework, or compile one entry point"
        raise CompileError("--quantize cannot go with several entry points", remedy=remedy)


def schedule_file(first: Path, library: Library, number: int) -> Path:
    """Each later entry point has its schedule beside the first one's, with its name in C added."""
    name = library.entries[number].signature.name
    return first.with_stem(f"{first.stem}-{name}") if number else first


def requests_by_entry(request: Request, library: Library) -> list[Request]:
    """They differ only in their schedules. A later entry point need not have one."""
    first, later = request.schedule, range(1, len(library.entries))
    files = [first and schedule_file(first, library, number) for number in later]
    return [request, *(replace(request, schedule=f if f and f.exists() else None) for f in files)]


def _meant_for(
    entry: str, entries: Sequence[str], given: Iterable[tuple[state.Key, T]]
) -> list[tuple[state.Key, T]]:
    """A key such as `decode:0` is for that entry point alone, and any other is for all."""
    common, own = [], []
    for key, value in given:
        prefix, colon, rest = str(key).partition(":")
        if not colon or prefix not in entries:
            common.append((key, value))
        elif prefix == entry:
            own.append((int(rest) if rest.isdecimal() else rest, value))
    return [*common, *own]


def bind_state(modules: Mapping[str, ir.Module], pairs: Sequence[state.Pair]) -> None:
    """An entry point that takes a state's argument, but lacks its result, only reads the state."""
    ports = {name: state.Ports(module) for name, module in modules.items()} if pairs else {}
    asked = {name: _meant_for(name, list(modules), pairs) for name in ports}
    somewhere = {pair for name in ports for pair in asked[name] if ports[name].has(pair)}
    written = {
        name: own.states([pair for pair in asked[name] if own.has(pair) or pair not in somewhere])
        for name, own in ports.items()
    }
    every = {each.name: None for states in written.values() for each in states}
    for name, own in ports.items():
        taken = {each.argument for each in written[name]}
        found = {own.find("argument", shared): shared for shared in every}
        read = [state.State(found[n], n, None) for n in found if n is not None and n not in taken]
        state.bind(modules[name], [*written[name], *read])
    for module in modules.values():
        state.forget_result_names(module)


def _share(modules: Mapping[str, ir.Module]) -> None:
    """A global is state if any entry point writes it. All must then agree on what it is."""
    names = dict.fromkeys(name for module in modules.values() for name in written_globals(module))
    known: dict[str, tuple[str, ir.Operation]] = {}
    for entry, module in modules.items() if names else ():
        symbols = ir.SymbolTable(module.operation)
        own = {name: symbols[name].operation for name in names if name in symbols}
        for name, op in own.items():
            first, other = known.setdefault(name, (entry, op))
            kinds = [each.attributes["type"].value for each in (other, op)]
            if kinds[0] != kinds[1]:
                raise error_at(
                    entry_function(module),
                    f"the state '{state.spoken(name)}' is {kinds[0]} in '{first}',"
                    f" but {kinds[1]} in '{entry}'",
                    "entry points share the state that has one name, so give it one type",
                )
        mark_state(module, own)
        check_first(entry_function(module))

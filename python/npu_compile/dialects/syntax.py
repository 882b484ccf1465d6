"""Parses and prints modules. MLIR does the work, and we translate the custom syntax of `phs`."""

import re
from bisect import bisect_right
from collections.abc import Callable
from functools import cached_property

from torch_mlir import ir

from npu_compile.dialects.base import error_from, layer_name, source_location, walk
from npu_compile.dialects.nesting import check_nesting
from npu_compile.dialects.phs_printer import to_custom
from npu_compile.dialects.phs_reader import to_generic
from npu_compile.dialects.tokens import SyntaxFault
from npu_compile.dialects.verify import unknown_operation, verify
from npu_compile.support.errors import CompileError, Location
from npu_compile.toolchain import process

BYTECODE_MAGIC = b"ML\xefR"
_BUFFER = "-"  # MLIR gives this name to the text that it parses.


def parse(text: str, filename: str = "<string>") -> ir.Module:
    """A verified module, whose locations name `filename`."""
    check_nesting(text, filename)
    original = _Lines(text, filename)
    try:
        _check_names(text)
        generic = to_generic(text)
    except SyntaxFault as fault:
        raise CompileError(str(fault), original.location(fault.offset)) from None
    if generic is None:
        module = _parse(text, filename, lambda at: Location(filename, at.line, at.column))
    else:
        lines = _Lines(generic.text, filename)
        module = _parse(
            generic.text, filename, lambda at: original.location(generic.origin(lines.offset(at)))
        )
        _infer_signatures(module)
    verify(module)
    return module


def parse_bytecode(data: bytes, filename: str) -> ir.Module:
    def damaged(sign: str) -> CompileError:
        message = f"the bytecode is damaged, or from another version of MLIR: {sign}"
        return CompileError(message, Location(filename), "export it again, as text")

    def read() -> ir.Module:
        try:
            module = _parse(data, filename, lambda _: Location(filename))
        except CompileError as error:
            raise damaged(error.message) from None
        verify(module)
        return module

    try:  # MLIR's reader trusts its input, so a copy of this process tries the file first.
        process.call_isolated(lambda: bool(read()), quiet=True)
    except process.Crash as crash:
        raise damaged(f"its reader {crash}") from None
    except (RuntimeError, UnicodeError):  # The bindings raise these.
        raise damaged("a name in it is not text") from None
    return read()


def to_text(
    root: ir.Module | ir.Operation | ir.OpView, generic: bool = False, debug_info: bool = False
) -> str:
    text: str = root.operation.get_asm(print_generic_op_form=generic, enable_debug_info=debug_info)
    return text if generic else to_custom(text)


def _parse(source: str | bytes, filename: str, place: Callable[[Location], Location]) -> ir.Module:
    """`place` says where a position in `source` is in the user's file."""

    def placed(at: Location | None) -> Location:
        if at is None or not at.line:
            return at if at and at.file != _BUFFER else Location(filename)
        return place(at) if at.file == _BUFFER else at

    def relocated(location: ir.Location) -> ir.Location:
        old = source_location(location)
        if (new := placed(old)) == old:
            return location
        made = ir.Location.file(new.file, new.line, new.column)
        name = layer_name(location)
        return ir.Location.name(name, made) if name else made

    try:
        module = ir.Module.parse(source)
    except ir.MLIRError as failure:
        error = error_from(failure)
        raise _reworded(error.message, placed(error.location)) from None
    for op in walk(module):
        op.location = relocated(op.location)
        for region in op.regions:
            for block in region.blocks:
                for argument in block.arguments:
                    argument.set_location(relocated(argument.location))
    return module


def _check_names(text: str) -> None:
    """MLIR aborts on a huge result number, and its bindings on escapes that do not spell UTF-8."""
    if result := re.search(r"%[\w$.-]++\s*+#0*+\d{7}", text):
        raise SyntaxFault("no operation has so many results", result.start())
    for name in re.finditer(r'(?:@|loc\()"([^"\n]*\\[^"\n]*)"', text) if "\\" in text else ():
        escapes = re.findall(r"\\([0-9A-Fa-f]{2})|\\?.", name[1])
        try:
            bytes.fromhex("".join(byte or "20" for byte in escapes)).decode()
        except UnicodeDecodeError:
            raise SyntaxFault("this name is not valid UTF-8", name.start()) from None


def _reworded(message: str, location: Location) -> CompileError:
    if found := re.match(r"Dialect `.*' not found for custom op '(.*?)'", message):
        return unknown_operation(found[1], location)
    if found := re.match(r"(?:custom op|unregistered operation) '(.*?)' (is unk|found)", message):
        remedy = "check its spelling; the file may be for another version of MLIR"
        return CompileError(f"unknown operation '{found[1]}'", location, remedy)
    return CompileError(message.strip(), location)


def _infer_signatures(module: ir.Module) -> None:
    """The custom syntax of a PE has no result types: they are what it yields."""
    for op in walk(module, "phs.pe"):
        signature = dict(op.attributes).get("function_type")
        if isinstance(signature, ir.UnitAttr) and len(op.regions) and len(op.regions[0].blocks):
            body = op.regions[0].blocks[0]
            results = [value.type for last in list(body.operations)[-1:] for value in last.operands]
            inferred = ir.FunctionType.get(body.arguments.types, results)
            op.attributes["function_type"] = ir.TypeAttr.get(inferred)


class _Lines:
    """Converts between offsets and locations. Columns count bytes, as MLIR's do."""

    def __init__(self, text: str, filename: str) -> None:
        self.text = text
        self.filename = filename

    @cached_property
    def starts(self) -> list[int]:
        return [0, *(newline.end() for newline in re.finditer("\n", self.text))]

    def location(self, offset: int) -> Location:
        line = bisect_right(self.starts, offset)
        before = self.text[self.starts[line - 1] : offset]
        return Location(self.filename, line, len(before.encode()) + 1)

    def offset(self, location: Location) -> int:
        start = self.starts[min(location.line, len(self.starts)) - 1]
        before = self.text[start : start + location.column].encode()[: max(location.column - 1, 0)]
        return start + len(before.decode(errors="ignore"))

"""The pass that moves what streams reach into a part of the scratchpad that the caller gives."""

from dataclasses import dataclass
from typing import ClassVar

from torch_mlir import ir
from torch_mlir.dialects import func, memref

from npu_compile.dialects import marks
from npu_compile.dialects.base import entry_function, error_at, index, walk
from npu_compile.dialects.passes import Pass
from npu_compile.lowering.allocate import ALIGNMENT, ARENA, Allocate
from npu_compile.lowering.memrefs import buffer_bytes, memories_of
from npu_compile.lowering.packing import aligned
from npu_compile.support.errors import in_units

SCRATCHPAD_BYTES = 128 << 10
CORES = 9
STACK_BYTES = 1 << 10  # snRuntime gives each core so much, unless it is built for more.
RUNTIME_BYTES = 1 << 10  # This covers its own variables and margins.
WORD = 8
SMALLER_TILE = "compile it for a tile that fits, and call that for each tile"
LOADER = "npu.snitch.load"  # This function copies the constants into the scratchpad.


@dataclass(frozen=True)
class PlaceInScratchpad(Pass):
    """Allocates, and puts the arena and the globals that stream in one more parameter."""

    name: ClassVar[str] = "snitch-place"

    def apply(self, module: ir.Module) -> None:
        _erase_unused_buffers(module)
        Allocate(memory_mib=1 << 32).apply(module)  # The limit that counts is checked below.
        moved = _globals_to_move(module)
        sizes = {name: aligned(_bytes(op), WORD) for name, op in moved.items()}
        arena, size = sizes.get(ARENA, 0), sum(sizes.values())
        check_fits(module, constants=size - arena, buffers=arena)
        if not size:
            return
        marks.put(module.operation, marks.SCRATCH_BYTES, size)
        offsets = {name: sum(list(sizes.values())[:n]) for n, name in enumerate(sizes)}
        entry = entry_function(module)
        kind = ir.MemRefType.get([size], ir.IntegerType.get_signless(8))
        scratch = _add_parameter(entry, kind)
        for op in walk(module, "memref.get_global"):
            name = op.attributes["name"].value
            if name in moved and op in walk(entry, "memref.get_global"):
                with op.location, ir.InsertionPoint(op):
                    op.result.replace_all_uses_with(_part(scratch, offsets[name], op.result.type))
                op.erase()
            elif name in moved and "constant" not in moved[name].attributes:
                message = f"'{name}' streams, so a recursive function cannot use it"
                raise error_at(op, message, "pass it as an argument")
        loaded = {name: op for name, op in moved.items() if _has_values(op)}
        for name in moved.keys() - loaded.keys():
            moved[name].erase()
        if loaded:
            with ir.InsertionPoint(module.body):
                _build_loader(kind, [(name, op, offsets[name]) for name, op in loaded.items()])


def usable_bytes(stack_bytes: int = STACK_BYTES) -> int:
    """What snRuntime leaves of the scratchpad if each core's stack has this size."""
    return SCRATCHPAD_BYTES - CORES * stack_bytes - RUNTIME_BYTES


def check_fits(module: ir.Module, constants: int = 0, buffers: int = 0) -> None:
    sizes = {
        "arguments and results": _parameter_bytes(module),
        "constants": constants,
        "intermediate buffers": buffers,
    }
    if (total := sum(sizes.values())) > usable_bytes():
        parts = ", ".join(f"{in_units(size)} of {what}" for what, size in sizes.items() if size)
        raise error_at(
            entry_function(module),
            f"the program needs {in_units(total)} of scratchpad ({parts}),"
            f" but snRuntime leaves {in_units(usable_bytes())} of {in_units(SCRATCHPAD_BYTES)}",
            SMALLER_TILE,
        )


def spare_bytes(module: ir.Module) -> int:
    """How much of the scratchpad is left, even if no two buffers share their space."""
    buffers = [op.result.type for op in walk(module, "memref.alloc", "memref.alloca")]
    taken = sum(aligned(buffer_bytes(kind), ALIGNMENT) for kind in buffers if kind.has_static_shape)
    taken += sum(aligned(_bytes(op), WORD) for op in _globals_to_move(module).values())
    return usable_bytes() - _parameter_bytes(module) - taken


def _parameter_bytes(module: ir.Module) -> int:
    kinds = entry_function(module).attributes["function_type"].value.inputs
    sizes = (buffer_bytes(kind) if isinstance(kind, ir.MemRefType) else 0 for kind in kinds)
    return sum(aligned(max(size, 1), WORD) for size in sizes)


def _bytes(op: ir.Operation) -> int:
    return buffer_bytes(op.attributes["type"].value)


def _has_values(op: ir.Operation) -> bool:
    return not isinstance(op.attributes["initial_value"], ir.UnitAttr)


def _erase_unused_buffers(module: ir.Module) -> None:
    """A pooling window is one such buffer: it only gave its loops their sizes."""
    for op in [*walk(module, "memref.dealloc"), *walk(module, "memref.alloc")]:
        if not any(list(result.uses) for result in op.results):
            op.erase()


def _globals_to_move(module: ir.Module) -> dict[str, ir.Operation]:
    streams = walk(module, "stream.strided_read", "stream.strided_write")
    memories = {memory for op in streams for memory in memories_of(op.operands[0])}
    names = {ARENA} | {m.value for m in memories if isinstance(m, ir.FlatSymbolRefAttr)}
    found = {op.attributes["sym_name"].value: op for op in walk(module, "memref.global")}
    for name in names & found.keys():
        if "initial_value" not in found[name].attributes:
            message = f"'{name}' streams, but is defined elsewhere"
            raise error_at(found[name], message, "pass it as an argument")
    return {name: op for name, op in found.items() if name in names}


def _add_parameter(function: ir.Operation, kind: ir.Type) -> ir.Value:
    old = function.attributes["function_type"].value
    new = ir.FunctionType.get([*old.inputs, kind], old.results)
    function.attributes["function_type"] = ir.TypeAttr.get(new)
    if "arg_attrs" in function.attributes:
        attributes = [*function.attributes["arg_attrs"], ir.DictAttr.get({})]
        function.attributes["arg_attrs"] = ir.ArrayAttr.get(attributes)
    return function.regions[0].blocks[0].add_argument(kind, function.location)


def _part(scratch: ir.Value, offset: int, kind: ir.Type) -> ir.Value:
    return memref.view(kind, scratch, index(offset), [])


def _build_loader(scratch: ir.Type, parts: list[tuple[str, ir.Operation, int]]) -> None:
    loader = func.FuncOp(LOADER, ([scratch], []))
    loader.attributes["llvm.bareptr"] = ir.UnitAttr.get()
    with ir.InsertionPoint(loader.add_entry_block()):
        for name, op, offset in parts:
            kind = op.attributes["type"].value
            memref.copy(memref.get_global(kind, name), _part(loader.arguments[0], offset, kind))
        func.ReturnOp([])

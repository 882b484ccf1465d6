"""Reads the tasks of a bufferized function."""

from collections import Counter, defaultdict
from dataclasses import replace
from math import prod

from torch_mlir import ir

from npu_compile.dialects import marks
from npu_compile.dialects.base import DYNAMIC, defining_op, layer_name, linalg_operations, users
from npu_compile.dialects.marks import SCRATCHPAD_OFFSET
from npu_compile.fusion.gathers import Gather, find_gather
from npu_compile.fusion.intents import TINY_ITERATIONS
from npu_compile.kernel.kernel import Input, Kernel, Operation
from npu_compile.lowering.memrefs import (
    PASSIVE,
    VIEWS,
    argument_mark,
    base_of,
    before_casts,
    in_memory,
    is_static,
    memories_of,
    root_of,
)
from npu_compile.lowering.overlap import OUT_OF_STEP, is_out_of_step
from npu_compile.nest.access import Access
from npu_compile.nest.limits import read_limited
from npu_compile.nest.nest import Nest, Operand, elementwise_nest
from npu_compile.nest.read import UnreadableError, is_shaped, shape_of
from npu_compile.nest.tables import Tensor, fits_a_word, read_bits
from npu_compile.npu.pe_settings import Settings
from npu_compile.npu.plan.counted import with_one_tile_of_indices
from npu_compile.npu.plan.limited import with_limits
from npu_compile.npu.plan.tasks import Buffer, Picks, Source, Task, TaskPart, unused
from npu_compile.support.units import Unit


class TaskReader:
    def __init__(self, module: ir.Module, function: ir.Operation, strict: bool) -> None:
        self.symbols = ir.SymbolTable(module.operation)
        self.buffers: dict[ir.Value, Buffer] = {}
        self.names: Counter[str] = Counter()
        self.parts: dict[ir.Operation, TaskPart] = {}
        for op in linalg_operations(function):
            if marks.unit(op) != Unit.CORE:
                try:
                    self.parts[op] = self._part(op)
                except UnreadableError as reason:
                    marks.assign(op, Unit.CORE, str(reason))
        if not strict:
            self._leave_small_moves_to_the_core()
        self.sequences: list[list[Task]] = []  # Each has the whole scratchpad to itself.
        self._read_regions(function)
        self._find_private_buffers()

    def _leave_small_moves_to_the_core(self) -> None:
        """Where no engine touches the data, the core moves a few elements sooner than it waits."""
        tasks = [Task((part,), op, 0) for op, part in self.parts.items()]
        streamed = {use.buffer.root for t in tasks if t.unit != Unit.DMA for use in t.uses}
        for task in tasks:
            tiny = task.main.nest.size <= TINY_ITERATIONS
            apart = streamed.isdisjoint(use.buffer.root for use in task.uses)
            if tiny and apart and _read_by_the_core(task.writes[0].buffer):
                del self.parts[task.anchor]
                marks.assign(task.anchor, Unit.CORE, "it moves a few elements for the core")

    def _read_regions(self, parent: ir.Operation) -> bool:
        """Groups the tasks into sequences, and says whether `parent` has any."""
        before = len(self.sequences)
        for block in (block for region in parent.regions for block in region.blocks):
            tasks: list[Task] = []
            run = 0
            for op in (view.operation for view in block.operations):
                if op in self.parts:
                    if not tasks:
                        self.sequences.append(tasks)
                    tasks.append(Task((self.parts[op],), op, run))
                elif op.name not in PASSIVE:
                    run += 1
                    if self._read_regions(op):
                        tasks = []
        return len(self.sequences) > before

    def _find_private_buffers(self) -> None:
        """Marks the allocations that only the tasks of one sequence touch."""
        sequence_of = {t.anchor: n for n, tasks in enumerate(self.sequences) for t in tasks}
        parts_of = defaultdict(list)
        for buffer in self.buffers.values():
            parts_of[buffer.root].append(buffer)
        for value, buffer in self.buffers.items():
            maker = defining_op(value)
            if maker and maker.name == "memref.alloc" and parts_of[value] == [buffer]:
                touching = users(value, VIEWS)
                sequences = {sequence_of.get(user) for user in touching}
                same_block = all(user.block == maker.block for user in touching)
                buffer.private = len(sequences) == 1 and None not in sequences and same_block

    def _part(self, op: ir.Operation) -> TaskPart:
        nest, limits = read_limited(op)
        settings = None
        if marks.unit(op) == Unit.DMA and not limits and (gather := find_gather(nest)):
            return self._gather(op, gather)
        if marks.SETTINGS in op.attributes:
            settings = Settings.read(op.attributes[marks.SETTINGS])
        elif not nest.is_copy or len(nest.inputs) > len(op.operands) + _captures_a_scalar(nest):
            raise UnreadableError("it computes its elements one by one")
        else:
            kind = "copy" if nest.kernel.results[0] in nest.streamed else "fill"
            marks.put(op, marks.NAME, self._unique(op, kind))
            marks.assign(op, Unit.DMA, "it only moves data")
        used = settings.arguments if settings else nest.kernel.results
        inputs = [
            self._operand(operand, nest.bounds) if n in used else unused(len(nest.bounds))
            for n, operand in enumerate(nest.inputs)
        ]
        outputs = tuple(self._operand(operand, nest.bounds) for operand in nest.outputs)
        accumulators = tuple(n if n in used else None for n in nest.accumulators)
        placed = Nest(nest.bounds, nest.reduced, tuple(inputs), outputs, accumulators, nest.kernel)
        if is_out_of_step(nest):
            raise UnreadableError(OUT_OF_STEP)
        name, unit = marks.text(op, marks.NAME) or "", marks.unit(op)
        assert unit is not None
        placed = with_one_tile_of_indices(placed) if unit == Unit.VECTOR else placed
        part = TaskPart(name, unit, placed, settings, marks.all_of(op), op.location)
        return with_limits(part, limits) if limits else part

    def _gather(self, op: ir.Operation, gather: Gather) -> TaskPart:
        nest, indices = gather.nest, gather.stored_indices
        if indices is None or nest.kernel.results != (gather.load,):
            raise UnreadableError("it computes its elements one by one")
        if is_out_of_step(nest):
            raise UnreadableError(OUT_OF_STEP)
        shape = shape_of(gather.table)
        next_row = Access(0, (Access.row_major(shape).strides[gather.axis],))
        (stride,) = in_memory(before_casts(gather.table), next_row, (shape[gather.axis],)).strides
        table, listed, target = (
            self._operand(operand, nest.bounds)
            for operand in (Operand(gather.table, gather.first_row), indices, nest.outputs[0])
        )
        if isinstance(table.source, Buffer) and table.source.given_on_chip:
            raise UnreadableError("it gathers rows from the scratchpad, which the DMA cannot")
        element, index = (Input(nest.kernel.nodes[n].type) for n in (gather.load, gather.index))
        kernel = Kernel((element, index, Operation("memref.load", (0, 1), element.type)), (2,))
        placed = elementwise_nest(nest.bounds, [table, listed], [target], kernel)
        name, picks = marks.text(op, marks.NAME) or "", Picks(gather.rows, stride)
        return TaskPart(name, Unit.DMA, placed, None, marks.all_of(op), op.location, picks=picks)

    def _unique(self, op: ir.Operation, kind: str) -> str:
        """Bufferization makes copies and fills that have no name, and repeats others."""
        name = marks.text(op, marks.NAME) or f"{layer_name(op.location) or 'buffer'}/{kind}"
        self.names[name] += 1
        return name if self.names[name] == 1 else f"{name}/{self.names[name]}"

    def _operand(self, operand: Operand[Tensor], bounds: tuple[int, ...]) -> Operand[Source]:
        value = operand.source
        if not is_shaped(value):
            return Operand(value, operand.access)
        if not fits_a_word(element := value.type.element_type):
            raise UnreadableError(f"streams carry elements of up to 8 bytes, not {element}")
        value = before_casts(value)
        access = in_memory(value, operand.access, bounds)
        offset = value.type.get_strides_and_offset()[1]
        root = root_of(value)
        on_chip = (argument_mark(each, SCRATCHPAD_OFFSET) for each in memories_of(value))
        if root is None and any(place is not None for place in on_chip):
            raise UnreadableError("only the run decides whether an operand is in the scratchpad")
        if root is None or offset == DYNAMIC or not _is_plain(value, root):
            buffer, offset = self._buffer(value, root), 0
        else:
            buffer = self._buffer(root, root)
        return Operand(buffer, replace(access, offset=access.offset + offset))

    def _buffer(self, value: ir.Value, root: ir.Value | None) -> Buffer:
        if value not in self.buffers:
            shape, element = shape_of(value), str(value.type.element_type)
            row = next((extent for extent in reversed(shape) if extent > 1), 1)
            buffer = Buffer(element, prod(shape), value, root, memories_of(value), row=row)
            buffer.given_on_chip = argument_mark(root, SCRATCHPAD_OFFSET) is not None
            maker = defining_op(value)
            if maker and maker.name == "memref.get_global":
                attributes = self.symbols[maker.attributes["name"].value].attributes
                if "constant" in attributes and "initial_value" in attributes:
                    buffer.data = read_bits(attributes["initial_value"], element).reshape(-1)
            self.buffers[value] = buffer
        return self.buffers[value]


def _read_by_the_core(buffer: Buffer) -> bool:
    touching = users(buffer.root, VIEWS) if buffer.root is not None else []
    return any(marks.unit(user) == Unit.CORE for user in touching)


def _is_plain(value: ir.Value, root: ir.Value) -> bool:
    """Says whether the offset in the type of `value` counts from the first element of `root`."""
    same = is_static(root) and base_of(value) == root
    return bool(same and root.type.get_strides_and_offset()[1] == 0)


def _captures_a_scalar(nest: Nest[Tensor]) -> bool:
    return isinstance(nest.inputs[-1].source, ir.Value)

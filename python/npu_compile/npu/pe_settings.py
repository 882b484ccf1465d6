"""Finds what firmware sets so that a PE computes a body, and records it in an attribute."""

from collections.abc import Callable
from dataclasses import dataclass, replace

from torch_mlir import ir

from npu_compile.dialects import marks
from npu_compile.dialects.base import element_bytes, i64
from npu_compile.kernel.bits import as_signed
from npu_compile.kernel.float_forms import cheapest_form
from npu_compile.kernel.kernel import Kernel, Operation
from npu_compile.kernel.learned import with_learned_constants
from npu_compile.kernel.lookups import table_words
from npu_compile.kernel.operations import scalar_of
from npu_compile.kernel.queries import reduction_identity
from npu_compile.nest.contraction import Separated, cut
from npu_compile.pe.datapath import Argument, Datapath, Feed, Literal, Mapping
from npu_compile.pe.mapping.mapper import map_kernel
from npu_compile.target.description import MatrixEngine, VectorEngine


@dataclass(frozen=True)
class Settings:
    """Feeds name the body's arguments. The matrix engine's streams are a, b and initial."""

    switches: tuple[int, ...]  # These are 32-bit words.
    streams: tuple[Feed, ...]
    registers: tuple[Feed, ...]
    results: tuple[int, ...]  # Each result leaves through this writer.
    symmetric: bool = False  # The streams a and b may change places.
    table: tuple[int, ...] = ()  # The lanes' table must hold these words.

    def renumbered(self, number: Callable[[int], int]) -> "Settings":
        def moved(feeds: tuple[Feed, ...]) -> tuple[Feed, ...]:
            return tuple(
                Argument(number(f.number)) if isinstance(f, Argument) else f for f in feeds
            )

        return replace(self, streams=moved(self.streams), registers=moved(self.registers))

    @property
    def arguments(self) -> list[int]:
        return [f.number for f in (*self.streams, *self.registers) if isinstance(f, Argument)]

    def attribute(self) -> ir.Attribute:
        def feed(value: Feed) -> ir.Attribute:
            if isinstance(value, Argument):
                return ir.IntegerAttr.get(ir.IndexType.get(), value.number)
            return ir.UnitAttr.get() if value is None else i64(as_signed(value.bits, 64))

        fields = {
            "switches": ir.DenseI64ArrayAttr.get(list(self.switches)),
            "streams": ir.ArrayAttr.get([feed(value) for value in self.streams]),
            "registers": ir.ArrayAttr.get([feed(value) for value in self.registers]),
            "results": ir.DenseI64ArrayAttr.get(list(self.results)),
        }
        if self.table:
            fields["table"] = ir.DenseI32ArrayAttr.get(list(self.table))
        return ir.DictAttr.get(
            fields | ({"symmetric": ir.UnitAttr.get()} if self.symmetric else {})
        )

    @staticmethod
    def read(attribute: ir.Attribute) -> "Settings":
        def feed(value: ir.Attribute) -> Feed:
            if isinstance(value, ir.UnitAttr):
                return None
            is_argument = isinstance(value.type, ir.IndexType)
            return Argument(value.value) if is_argument else Literal(value.value % 2**64)

        return Settings(
            tuple(attribute["switches"]),
            tuple(map(feed, attribute["streams"])),
            tuple(map(feed, attribute["registers"])),
            tuple(attribute["results"]),
            "symmetric" in attribute,
            tuple(attribute["table"]) if "table" in attribute else (),
        )


def table_of(op: ir.Operation) -> tuple[int, ...]:
    """The words that the lanes' table must hold for a job."""
    if marks.SETTINGS not in op.attributes:
        return ()
    settings = op.attributes[marks.SETTINGS]
    return tuple(settings["table"]) if "table" in settings else ()


def vector_settings(engine: VectorEngine | None, kernel: Kernel) -> Settings | None:
    mapping = mapped(engine.datapath, kernel) if engine else None
    return settings_of(engine, mapping, kernel) if engine and mapping else None


def settings_of(engine: VectorEngine, mapping: Mapping, kernel: Kernel) -> Settings:
    words, table = (
        engine.datapath.switch_words(mapping),
        table_words(kernel, engine.datapath.table_read(kernel, mapping)),
    )
    return Settings(words, mapping.streams, mapping.registers, mapping.results, table=table)


def matrix_settings(engine: MatrixEngine, parts: Separated, accumulator: int) -> Settings | None:
    """The feeds of the result name the inputs of the nest that `parts` came from."""
    combine, reduce = mapped(engine.combine, parts.combine), mapped(engine.reduce, parts.reduce)
    if combine is None or reduce is None or set(combine.streams) != {Argument(0), Argument(1)}:
        return None
    in_order = reduce.streams == (Argument(0), Argument(1))
    commutes = reduction_identity(parts.reduce) is not None or _is_symmetric(parts.reduce)
    if not (in_order or (commutes and reduce.streams == (Argument(1), Argument(0)))):
        return None
    if element_bytes(ir.Type.parse(parts.reduce.nodes[0].type)) > engine.result.bytes:
        return None
    bits = _joined(engine.combine.switch_words(combine))
    bits |= _joined(engine.reduce.switch_words(reduce)) << engine.combine.switch_bits
    count = -(-(engine.combine.switch_bits + engine.reduce.switch_bits) // 32)
    words = tuple(bits >> 32 * word & 0xFFFF_FFFF for word in range(count))
    settings = Settings(
        words, combine.streams, combine.registers, (0,), _is_symmetric(parts.combine)
    )
    settings = settings.renumbered(parts.inputs.__getitem__)
    return replace(
        settings,
        streams=(*settings.streams, Argument(accumulator)),
        registers=(*settings.registers, *reduce.registers),
    )


def forms_of(kernel: Kernel, datapath: Datapath) -> list[Kernel]:
    """Lists equal forms of a kernel to try. A model's NPU holds learned constants in registers."""
    forms = [cheapest_form(kernel), kernel]
    learned = [with_learned_constants(form) for form in forms if datapath.registers]
    return list(dict.fromkeys(learned + forms))


def mapped(datapath: Datapath, kernel: Kernel) -> Mapping | None:
    mappings = (map_kernel(datapath, form) for form in forms_of(kernel, datapath))
    return next(filter(None, mappings), None)


def _is_symmetric(kernel: Kernel) -> bool:
    """Says whether swapping the first two inputs gives the same expression."""

    def form(kernel: Kernel, forms: dict[object, int]) -> int:
        numbers: list[int] = []
        for number, node in enumerate(kernel.nodes):
            key: object = (number, node) if number < len(kernel.inputs) else node
            if isinstance(node, Operation):
                operands = [numbers[operand] for operand in node.operands]
                commutes = (scalar := scalar_of(node, kernel)) and scalar.commutative
                key = replace(node, operands=tuple(sorted(operands) if commutes else operands))
            numbers.append(forms.setdefault(key, len(forms)))
        return numbers[kernel.results[0]]

    forms: dict[object, int] = {}
    swapped = cut(kernel, [1, 0, *range(2, len(kernel.inputs))], kernel.results)
    return form(kernel, forms) == form(swapped, forms)


def _joined(words: tuple[int, ...]) -> int:
    return sum(word << 32 * place for place, word in enumerate(words))

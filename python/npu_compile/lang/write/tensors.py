"""The value that each buffer has at the insertion point, and what is known of the loops there."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from torch_mlir import ir
from torch_mlir.dialects import arith, tensor

from npu_compile.dialects.constants import constant_attribute
from npu_compile.lang.loops.affine import Affine, Loop
from npu_compile.lang.loops.expressions import Buffer, Expr, Place
from npu_compile.lang.write.scalars import Scalars, element_type, scalar_type

Margins = dict[Buffer, list[tuple[int, int]]]  # Each axis has so many elements before and after.


@dataclass
class Tensors:
    margins: Margins  # Masked steps touch these, so that no loop pads an array again and again.
    lacking: Margins = field(default_factory=dict)
    arguments: dict[str, ir.Value] = field(default_factory=dict)
    values: dict[Buffer, ir.Value] = field(default_factory=dict)
    copies: dict[Buffer, list[Loop]] = field(default_factory=dict)  # Its first axes count these.
    steps: dict[Loop, ir.Value] = field(default_factory=dict)
    facts: tuple[Affine, ...] = ()

    def __getitem__(self, buffer: Buffer) -> ir.Value:
        if buffer.data is None:
            return self.values[buffer]
        attribute = constant_attribute(buffer.data, scalar_type(buffer.element))
        return arith.ConstantOp(attribute.type, attribute).result

    def create(self, buffer: Buffer) -> None:
        """It needs no copies for the loops that are running."""
        self.copies[buffer] = [loop for loop in buffer.spread if loop not in self.steps]
        shape = [*(loop.size for loop in self.copies[buffer]), *buffer.shape]
        for axis, margin in enumerate(self.margins.get(buffer, ())):
            shape[axis] += sum(margin)
        self.values[buffer] = tensor.empty(shape, element_type(buffer.element))

    def take(self, argument: Buffer, value: ir.Value) -> None:
        if argument in self.margins:
            self.create(argument)
            value = tensor.insert_slice(value, self[argument], *self._inside(argument))
        self.values[argument] = value

    def result(self, buffer: Buffer) -> ir.Value:
        if buffer not in self.margins:
            return self[buffer]
        kind = ir.RankedTensorType.get(list(buffer.shape), element_type(buffer.element))
        return tensor.extract_slice(kind, self[buffer], *self._inside(buffer))

    def note_padding(self, buffer: Buffer, padding: Sequence[tuple[int, int]]) -> None:
        if self.steps and buffer.data is None and any(map(any, padding)):
            pairs = zip(self.lacking.get(buffer, padding), padding, strict=True)
            self.lacking[buffer] = [(max(a[0], b[0]), max(a[1], b[1])) for a, b in pairs]

    def indices(self, place: Place) -> list[Affine | Expr]:
        indices = [*map(Affine.of, self.copies.get(place.buffer, ())), *place.subscripts]
        for axis, (before, _) in enumerate(self.margins.get(place.buffer, ())):
            if isinstance(index := indices[axis], Affine):
                indices[axis] = index.shifted(before)
        return indices

    def scalars(self) -> Scalars:
        return Scalars(self.arguments, self.steps, self.extract)

    def extract(self, scalars: Scalars, place: Place) -> ir.Value:
        indices = [scalars.subscript(each) for each in self.indices(place)]
        return tensor.extract(self[place.buffer], indices)

    def _inside(self, buffer: Buffer) -> tuple[list[int], ...]:
        starts = [before for before, _ in self.margins[buffer]]
        return [], [], [], starts, list(buffer.shape), [1] * len(starts)

"""The value that each buffer has at the insertion point, and what is known of the loops there."""

from dataclasses import dataclass, field

from torch_mlir import ir
from torch_mlir.dialects import arith, tensor

from npu_compile.dialects.constants import constant_attribute
from npu_compile.lang.loops.affine import Affine, Loop
from npu_compile.lang.loops.expressions import Buffer, Expr, Place
from npu_compile.lang.write.scalars import Scalars, element_type, scalar_type


@dataclass
class Tensors:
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
        self.values[buffer] = tensor.empty(shape, element_type(buffer.element))

    def indices(self, place: Place) -> list[Affine | Expr]:
        return [*map(Affine.of, self.copies.get(place.buffer, ())), *place.subscripts]

    def scalars(self) -> Scalars:
        return Scalars(self.arguments, self.steps, self.extract)

    def extract(self, scalars: Scalars, place: Place) -> ir.Value:
        indices = [scalars.subscript(each) for each in self.indices(place)]
        return tensor.extract(self[place.buffer], indices)

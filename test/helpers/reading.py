"""What a program computes once the front end has read it."""

from npu_compile.dialects.base import context
from npu_compile.frontend.read import read_program
from npu_compile.lowering.signature import read_signature
from npu_compile.reference.host import Reference
from npu_compile.simulation.program import SOURCE, save_program
from npu_compile.target.architecture import Memory


def evaluated(folder, text, *inputs, shapes=None):
    """The results on the host. None of their elements may be undefined."""
    (folder / "f.mlir").write_text(text)
    with context():
        module = read_program(folder / "f.mlir", shapes=shapes)
        signature = read_signature(module)
        save_program(module, signature, folder, Memory())
    expected = Reference(folder / SOURCE, signature).evaluate(inputs)
    assert not any(mask.any() for mask in expected.undefined)
    return expected.outputs

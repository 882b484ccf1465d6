"""Names the wires and registers that CIRCT would otherwise only number."""

import re
from collections import Counter

from npu_compile.hardware.circt import ir

HINT = "sv.namehint"


def name_signals(top: ir.Module) -> None:
    for module in top.body:
        if module.operation.name == "hw.module":
            operations = [op.operation for op in module.regions[0].blocks[0].operations]
            _name_registers(operations)
            _name_wires(operations, module.type.output_names)


def _name_registers(operations: list[ir.Operation]) -> None:
    """Registers that share a bare name take that of what they delay: x_q, then x_q2."""
    registers = [op for op in operations if op.name.startswith("seq.compreg")]
    sharing = Counter(map(_name, registers))
    for op in [op for op in registers if sharing[_name(op)] > 1 and _name(op).endswith("_q")]:
        maker = op.operands[0].owner
        if not isinstance(maker, ir.Block) and (source := _name(maker.operation)):
            if delayed := re.fullmatch(r"(.*)_q(\d*)", source):
                name = f"{delayed[1]}_q{int(delayed[2] or 1) + 1}"
            else:
                name = f"{source.removeprefix('u_')}_q"
            op.attributes["name"] = ir.StringAttr.get(name)


def _name_wires(operations: list[ir.Operation], outputs: list[str]) -> None:
    """Names a value after what it feeds. The leading underscore lets CIRCT still inline it."""
    feeds: dict[ir.Value, str] = {}
    for op in reversed(operations):
        name = _name(op)
        if not name and op.name.startswith("comb.") and (name := feeds.get(op.result, "")):
            op.attributes[HINT] = ir.StringAttr.get(f"_to_{name}")
        names = outputs if op.name == "hw.output" else [name] * len(op.operands)
        feeds |= {value: to for value, to in zip(op.operands, names, strict=True) if to}


def _name(op: ir.Operation) -> str:
    keys = (key for key in (HINT, "name", "instanceName") if key in op.attributes)
    return next((str(op.attributes[key].value) for key in keys), "")

"""The cases of several operators: control flow, variables, and the idioms of exporters."""

from dataclasses import replace

import numpy as np

from tflite_sweep.parts import chained, ints, like, number, one
from tflite_writer import Tensor, constant


def _scalar(name, dtype="int32"):
    return Tensor(name, (), dtype)


def _handle(name="memory"):
    handle = Tensor("handle", (), "resource")
    return handle, one("VAR_HANDLE", [], handle, "VarHandle", Container="", SharedName=name)


def _adding_to_variable(x):
    """Operators that add `x` to the variable."""
    (handle, find), old, new = _handle(), like(x, x.shape, "old"), like(x, x.shape, "new")
    read, add = one("READ_VARIABLE", [handle], old), one("ADD", [old, x], new, "Add")
    return chained(find, read, add, one("ASSIGN_VARIABLE", [handle, new], []))


def _counting_loop(x, step):
    """A WHILE that applies `step` to `x` until the input `count` has risen to 5, and its graphs."""
    n, following, going = _scalar("count"), _scalar("following"), _scalar("going", "bool")
    test = one("LESS", [n, number(5)], going)
    body = chained(one("ADD", [n, number(1)], following, "Add"), step)
    results = [_scalar("last"), like(x, x.shape)]
    loop = one("WHILE", [n, x], results, "While", CondSubgraphIndex=1, BodySubgraphIndex=2)
    changed = step.outputs[0] if step.outputs else x
    return loop, [([n, x], test.operators, [going]), ([n, x], body.operators, [following, changed])]


def control_flow(make):
    counts = {"count": lambda n: n % 7}
    for dtype in ("float32", "int8"):
        x, y = make.tensor(dtype, (2, 5)), make.result(dtype, (2, 5))
        branches = [([x], one(k, [x, x], y, k.title()).operators, [y]) for k in ("ADD", "MUL")]
        operands = [Tensor("condition", (1,), "bool"), x]
        case = one("IF", operands, y, "If", ThenSubgraphIndex=1, ElseSubgraphIndex=2)
        for holds in (False, True):
            domains = {"condition": lambda c, holds=holds: np.full_like(c, holds)}
            yield f"IF {dtype} {holds}", replace(case, more_graphs=branches, domains=domains)
        loop, graphs = _counting_loop(x, one("ADD", [x, x], like(x, x.shape, "twice"), "Add"))
        yield f"WHILE {dtype}", replace(loop, more_graphs=graphs, domains=counts)

        handle, find = _handle()
        first = replace(like(x, x.shape, "first"), data=np.arange(10).astype(dtype))
        start = ([], chained(find, one("ASSIGN_VARIABLE", [handle, first], [])).operators, [])
        (handle, find), final = _handle(), like(x, x.shape, "final")
        read = chained(find, one("READ_VARIABLE", [handle], final))
        once = one("CALL_ONCE", [], [], "CallOnce", InitSubgraphIndex=1)
        case = chained(once, _adding_to_variable(x), read)
        yield f"ASSIGN_VARIABLE {dtype}", replace(case, more_graphs=[start])
        loop, graphs = _counting_loop(x, _adding_to_variable(x))
        case = chained(one("CALL_ONCE", [], [], "CallOnce", InitSubgraphIndex=3), loop, read)
        yield (
            f"WHILE {dtype} with a variable",
            replace(case, more_graphs=[*graphs, start], domains=counts),
        )


def keras_flatten(make):
    """A reshape whose size is computed from the dynamic batch, and then a dense layer."""
    x = make.tensor("int8", (-1, 2, 3, 4))
    flat, w = like(x, (-1, 24), "flat"), make.weights(x, (5, 24))
    shape, batch, sizes = (
        Tensor("shape", (4,), "int32"),
        _scalar("batch"),
        Tensor("sizes", (2,), "int32"),
    )
    return chained(
        one("SHAPE", [x], shape, "Shape", OutType=2),
        one(
            "STRIDED_SLICE",
            [shape, ints(0), ints(1), ints(1)],
            batch,
            "StridedSlice",
            ShrinkAxisMask=1,
        ),
        one(
            "PACK", [batch, constant("rest", np.array(24, np.int32))], sizes, "Pack", ValuesCount=2
        ),
        one("RESHAPE", [x, sizes], flat),
        one("FULLY_CONNECTED", [flat, w, None], make.result("int8", (-1, 5)), "FullyConnected"),
    )


def idioms(make):
    yield "RESHAPE as Keras flattens", keras_flatten(make)
    for dtype in ("float32", "uint8"):
        inner, w = make.tensor("int8", (2, 8), "inner"), make.weights(make.tensor("int8"), (5, 8))
        dense = one(
            "FULLY_CONNECTED",
            [inner, w, None],
            make.tensor("int8", (2, 5), "dense"),
            "FullyConnected",
        )
        leave = one(
            "DEQUANTIZE" if dtype == "float32" else "QUANTIZE",
            dense.outputs,
            make.result(dtype, (2, 5)),
        )
        enter = one("QUANTIZE", [make.tensor(dtype, (2, 8))], inner)
        yield f"QUANTIZE for an interface of {dtype}", chained(enter, dense, leave)

"""The cases that move data. NumPy gives the shape of each result."""

from dataclasses import replace
from itertools import product

import numpy as np

from tflite_sweep.parts import IMAGE, REALS, ints, like, number, one
from tflite_writer import Tensor, constant

TYPES = (*REALS, "int32", "int64", "bool")
MARGINS = ints([0, 0], [1, 2], [2, 0], [0, 0])


def _index(name, shape, dtype="int32"):
    return Tensor(name, shape, dtype)


def _below(limits):
    return {"index": lambda x: x % np.array(limits)}


def _in_every_type(x):
    """Each gives a variant's name, the operands, the shapes of the results, and the options."""
    other = like(x, IMAGE, "b")
    filler = replace(like(x, (), "filler"), data=np.array(17).astype(x.dtype))
    yield "RESHAPE", [x, ints(-1, 4)], [(42, 4)], "", {}
    yield "RESHAPE by its options", [x], [(6, 28)], "Reshape", {"NewShape": np.int32([6, -1])}
    yield "SQUEEZE", [x], [IMAGE[1:]], "Squeeze", {"SqueezeDims": np.int32([-4])}
    yield "EXPAND_DIMS", [x, number(-1)], [(*IMAGE, 1)], "", {}
    yield "TRANSPOSE", [x, ints(2, 3, 0, 1)], [(6, 4, 1, 7)], "", {}
    yield "CONCATENATION", [x, other, x], [(1, 7, 18, 4)], "Concatenation", {"Axis": -2}
    yield "PACK", [x, other], [(*IMAGE, 2)], "Pack", {"ValuesCount": 2, "Axis": -1}
    yield "UNPACK", [x], [(1, 7, 6)] * 4, "Unpack", {"Num": 4, "Axis": 3}
    yield "SPLIT", [number(-2), x], [(1, 7, 2, 4)] * 3, "Split", {"NumSplits": 3}
    sizes = [(1, n, 6, 4) for n in (1, 4, 2)]
    yield "SPLIT_V", [x, ints(1, -1, 2), number(1)], sizes, "SplitV", {"NumSplits": 3}
    yield "SLICE", [x, ints(0, 1, 2, 0), ints(1, 3, -1, 4)], [(1, 3, 4, 4)], "", {}
    yield "REVERSE_V2", [x, ints(1, 2)], [IMAGE], "", {}
    yield "PAD", [x, MARGINS], [(1, 10, 8, 4)], "", {}
    yield "PADV2", [x, MARGINS, filler], [(1, 10, 8, 4)], "", {}
    yield "PADV2 with a computed value", [x, MARGINS, like(x, (1,), "b")], [(1, 10, 8, 4)], "", {}
    for mode in (0, 1):
        yield f"MIRROR_PAD {mode}", [x, MARGINS], [(1, 10, 8, 4)], "MirrorPad", {"Mode": mode}
    yield "DEPTH_TO_SPACE", [x], [(1, 14, 12, 1)], "DepthToSpace", {"BlockSize": 2}
    even, stack = like(x, (2, 4, 6, 3), "x"), like(x, (12, 3, 2, 3), "x")
    yield "SPACE_TO_DEPTH", [even], [(2, 2, 3, 12)], "SpaceToDepth", {"BlockSize": 2}
    none, some = ints([0, 0], [0, 0]), ints([1, 1], [0, 3])
    yield "SPACE_TO_BATCH_ND", [even, ints(2, 3), none], [(12, 2, 2, 3)], "", {}
    yield "BATCH_TO_SPACE_ND", [stack, ints(2, 3), some], [(2, 4, 3, 3)], "", {}
    yield "BROADCAST_TO", [like(x, (6, 1), "x"), ints(*IMAGE)], [IMAGE], "", {}
    yield "FILL", [ints(2, 3), like(x, (), "x")], [(2, 3)], "", {}
    yield "ZEROS_LIKE", [x], [IMAGE], "", {}
    yield "GATHER", [x, ints([5, 0], [2, 2])], [(1, 2, 2, 6, 4)], "Gather", {"Axis": 1}


def moves(make):
    for dtype in TYPES:
        x = make.tensor(dtype)
        for name, operands, shapes, options, fields in _in_every_type(x):
            results = [like(x, shape, f"y{n}") for n, shape in enumerate(shapes)]
            yield f"{name} {dtype}", one(name.split()[0], operands, results, options, **fields)
    for dtype in REALS[:2]:
        x = make.tensor(dtype, (2, 5, 3))
        operands = [x, ints(2), ints([1, 2])]
        case = one("SPACE_TO_BATCH_ND", operands, like(x, (4, 4, 3)))
        yield f"SPACE_TO_BATCH_ND {dtype} padded", replace(case, is_defined=False)
        operands = [like(x, (4, 4, 3), "x"), *operands[1:]]
        yield (
            f"BATCH_TO_SPACE_ND {dtype} of rank 3",
            one("BATCH_TO_SPACE_ND", operands, like(x, x.shape)),
        )
    yield "SHAPE", one("SHAPE", [make.tensor("int8")], _index("y", (4,)), "Shape", OutType=2)
    for dtype in ("int32", "int64"):
        a, y = _index("index", (3,), dtype), _index("y", (3,), dtype)
        sizes = {"index": lambda x: np.where(x % 2, 1, [2, 5, 3])}
        yield (
            f"BROADCAST_ARGS {dtype}",
            one("BROADCAST_ARGS", [a, ints(5, 1, dtype=dtype)], y, "", sizes),
        )


def strided_slices(make):
    expressions = [
        np.s_[0:2, 1:8:3, 0:4],
        np.s_[:, 7:0:-2, ::-2],
        np.s_[::-1, -2::-1, -3:99],
        np.s_[1, -99:-1:4, -1],
        np.s_[-1:, :-4:-1, 2],
    ]
    for dtype, (n, expression) in product((*REALS, "int32", "bool"), enumerate(expressions)):
        x = make.tensor(dtype, (2, 9, 4))
        yield f"STRIDED_SLICE {dtype} {n}", strided_slice(x, expression)


def strided_slice(x, expression):
    def mask(holds):
        return sum(bool(holds(entry)) << n for n, entry in enumerate(expression))

    entries = [
        slice(e, e + 1) if isinstance(e, int) else e if isinstance(e, slice) else slice(0, 0)
        for e in expression
    ]
    bounds = zip(*((e.start or 0, e.stop or 0, e.step or 1) for e in entries))
    fields = {
        "BeginMask": mask(lambda e: isinstance(e, slice) and e.start is None),
        "EndMask": mask(lambda e: isinstance(e, slice) and e.stop is None),
        "ShrinkAxisMask": mask(lambda e: isinstance(e, int)),
        "EllipsisMask": mask(lambda e: e is ...),
        "NewAxisMask": mask(lambda e: e is None),
    }
    y = like(x, np.zeros(x.shape)[expression].shape)
    return one("STRIDED_SLICE", [x, *(ints(*each) for each in bounds)], y, "StridedSlice", **fields)


def lookups(make):
    for dtype in (*REALS, "int32"):
        x = make.tensor(dtype, (2, 7, 3))
        for axis, batch, shape, result in [
            (1, 0, (4, 2), (2, 4, 2, 3)),
            (-1, 1, (2, 5), (2, 7, 5)),
            (0, 0, (), (7, 3)),
        ]:
            operands, limit = [x, _index("index", shape)], _below(x.shape[axis])
            case = one(
                "GATHER", operands, like(x, result), "Gather", limit, Axis=axis, BatchDims=batch
            )
            yield f"GATHER {dtype} computed {axis} {batch}", case
        for depth in (1, 2, 3):
            operands, y = [x, _index("index", (4, depth))], like(x, (4, *x.shape[depth:]))
            yield (
                f"GATHER_ND {dtype} {depth}",
                one("GATHER_ND", operands, y, "", _below(x.shape[:depth])),
            )
        for kind in ("int32", "int64"):
            starts, box = _index("index", (3,), kind), like(x, (1, 3, 2), "box")
            case = one("SLICE", [x, starts, ints(1, 3, 2, dtype=kind)], box, "", _below([2, 5, 2]))
            yield f"SLICE {dtype} from a computed {kind}", case
            beyond = {"index": lambda x: x % 9 - 2}
            case = one("DYNAMIC_UPDATE_SLICE", [x, box, starts], like(x, x.shape), "", beyond)
            yield f"DYNAMIC_UPDATE_SLICE {dtype} {kind}", case
    for dtype, result in [("float32", "float32"), ("int8", "int8"), ("int8", "float32")]:
        table = constant(
            "table",
            make.rng.integers(-99, 99, (9, 2, 3)).astype(dtype),
            0.02 if dtype == "int8" else None,
        )
        y = like(table, (5, 2, 3)) if dtype == result else Tensor("y", (5, 2, 3), result)
        case = one("EMBEDDING_LOOKUP", [_index("index", (5,)), table], y, "", _below(9))
        yield f"EMBEDDING_LOOKUP {dtype} to {result}", case

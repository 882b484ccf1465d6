"""The operations that the shared NPUs are made for, beyond those of the random programs."""

from benchmarks.float_workloads import encoder_layer
from helpers.linalg_text import Function

ENCODER_LAYER = encoder_layer(5, 6, 2, 7)
WIDTHS = (1, 8, 16, 32, 64)
BINARY = ("addi", "subi", "muli", "andi", "ori", "xori", "minsi", "maxsi", "minui", "maxui")
SHIFTS = ("shli", "shrsi", "shrui")
DIVISIONS = ("divsi", "divui", "remsi", "remui", "ceildivsi", "ceildivui", "floordivsi")
PREDICATES = ("eq", "ne", "slt", "sle", "sgt", "sge", "ult", "ule", "ugt", "uge")

MULTIPLY_ADD = (
    "%u = arith.extsi %a : i8 to i32; %w = arith.extsi %b : i8 to i32;"
    "%m = arith.muli %u, %w : i32; %y0 = arith.addi %o0, %m : i32"
)
MIN_PLUS = "%s = arith.addi %a, %b : i16; %y0 = arith.minsi %o0, %s : i16"
ARGMAX = (
    "%n = linalg.index 1 : index; %i = arith.index_cast %n : index to i32;"
    "%g = arith.cmpi sgt, %a, %o0 : i8; %y0 = arith.select %g, %a, %o0 : i8;"
    "%y1 = arith.select %g, %i, %o1 : i32"
)


def arithmetic(width, size=37):
    """Every integer operation of `arith` at one width."""
    f, element = Function(), f"i{width}"
    a, b, c = (f.argument((size,), each) for each in (element, element, "i1"))
    results = [f.map([a, b], f"%y0 = arith.{op} %a, %b : T") for op in BINARY]
    results += [f.map([a, b], f"%y0 = arith.cmpi {p}, %a, %b : T", "i1") for p in PREDICATES]
    results.append(f.map([a, b, c], "%y0 = arith.select %c, %a, %b : T"))
    for op, second in ("mulsi", element), ("mului", element), ("addui", "i1"):
        body = f"%y0, %y1 = arith.{op}_extended %a, %b : {element}" + ", i1" * (op == "addui")
        outs = [f.empty((size,), element), f.empty((size,), second)]
        results += f.generic("i; i -> i", [a, b], outs, body)
    if width > 1:
        distance, divisor = (f.argument((size,), element) for _ in range(2))
        results += [f.map([a, distance], f"%y0 = arith.{op} %a, %b : T") for op in SHIFTS]
        results += [f.map([a, divisor], f"%y0 = arith.{op} %a, %b : T") for op in DIVISIONS]
    for other in WIDTHS:
        for op in ["extsi", "extui"] * (other > width) + ["trunci"] * (other < width):
            results.append(f.map([a], f"%y0 = arith.{op} %a : T to i{other}", f"i{other}"))
    return f.returning(*results)


def matmul(m, n, k):
    f = Function()
    a, b = f.argument((m, k), "i8"), f.argument((k, n), "i8")
    return f.returning(f.named("matmul", [a, b], f.filled((m, n), "i32")))


def convolution(size, channels):
    f = Function()
    x = f.argument((1, size + 2, size + 2, channels), "i8")
    w = f.argument((3, 3, channels, channels), "i8")
    y = f.named("conv_2d_nhwc_hwcf", [x, w], f.filled((1, size, size, channels), "i32"))
    return f.returning(y)


def add(size, element="i32"):
    f = Function()
    a, b = (f.argument((size,), element) for _ in range(2))
    return f.returning(f.named("add", [a, b], f.empty((size,), element)))


def min_plus(m, n, k):
    f = Function()
    a, b = f.argument((m, k), "i16"), f.argument((k, n), "i16")
    first = f.filled((m, n), "i16", 32767)
    return f.returning(f.generic("i, k; k, j -> i, j", [a, b], [first], MIN_PLUS))


def argmax(rows, columns):
    f = Function()
    outs = [f.filled((rows,), "i8", -128), f.filled((rows,), "i32")]
    return f.returning(*f.generic("i, j -> i", [f.argument((rows, columns), "i8")], outs, ARGMAX))

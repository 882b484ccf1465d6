"""Reads the spellings of MLIR 15 to 21 that today's parser refuses, or names the new ones.

Text that does not parse has no structure to edit, so these rules are regular expressions. All but
one apply only once a parse has failed, and they keep every line in its place.
"""

import re
from collections.abc import Callable

from torch_mlir import ir

from npu_compile.dialects.syntax import parse
from npu_compile.support.errors import CompileError

_VALUE = r"%[\w$.#-]++"
_SIZES = r"(?:tensor|memref)<((?:\d++x)++)(?!\?)"  # Its group is "2x3x", if all sizes are static.

_QUOTED_MODE = re.compile(r'\b(nan_|rounding_|)mode *+= *+"([A-Z_]++)"')

_RENAMED = {
    "arith.maxf": "arith.maximumf",
    "arith.minf": "arith.minimumf",
    "arith.addui_carry": "arith.addui_extended",
    "math.abs": "math.absf",
    "tensor.pack": "linalg.pack",
    "tensor.unpack": "linalg.unpack",
    "tosa.div": "tosa.intdiv",
    "tosa.int_div": "tosa.intdiv",
    "operand_segment_sizes": "operandSegmentSizes",
}


def _transposed_matmul(found: re.Match[str]) -> str:
    batch, transposed = "b, " * bool(found[1]), found[2]
    operands = ["k, m" if transposed == "a" else "m, k", "n, k" if transposed == "b" else "k, n"]
    maps = [f"affine_map<({batch}m, n, k) -> ({batch}{each})>" for each in (*operands, "m, n")]
    return f"linalg.{found[1]}matmul indexing_maps = [{', '.join(maps)}]"


def _mode(found: re.Match[str]) -> str:
    return f"{found[1]}mode = #tosa.{found[1] or 'resize_'}mode<{found[2]}>"


def _empty(found: re.Match[str]) -> str:
    return f"tensor.empty({', '.join(re.findall(_VALUE, found[1]))})"


def _expand_shape(found: re.Match[str]) -> str:
    return f"{found[1]} output_shape [{', '.join(found[3].split('x')[:-1])}]{found[2]}"


_RULES: dict[str, str | Callable[[re.Match[str]], str]] = {
    **{rf"(?<![\w.@%$]){re.escape(old)}(?![\w.])": new for old, new in _RENAMED.items()},
    r"(vector\.(?:multi_)?reduction\s*+<m(?:ax|in))f>": r"\1imumf>",
    r"linalg\.(batch_|)matmul_transpose_([ab])\b": _transposed_matmul,
    r"linalg\.matmul_unsigned\b": "linalg.matmul {cast = #linalg.type_fn<cast_unsigned>}",
    r"linalg\.elemwise_(?:un|bin)ary *+\{fun = #linalg\.(?:un|bin)ary_fn<(\w++)>\}": (
        r"linalg.elementwise kind=#linalg.elementwise_kind<\1>"
    ),
    r"linalg\.init_tensor *+\[([^]\n]*+)\]": _empty,
    rf"(\.expand_shape {_VALUE} *+\[[\[\]\d, ]*+)(\s*+:.{{0,400}}?\sinto\s++{_SIZES})": (
        _expand_shape
    ),
    r"offset: *+([\d?]++), *+strides: *+(\[[\d?, ]*+\])": r"strided<\2, offset: \1>",
    # JAX writes these in the dialect CHLO, which this build of MLIR cannot load.
    rf"chlo\.(erfc?|a?(?:sin|cos|tan)h?) ({_VALUE}) : (\S++) -> \S++": r"math.\1 \2 : \3",
    rf"chlo\.square ({_VALUE}) : (\S++) -> \S++": r"stablehlo.multiply \1, \1 : \2",
}  # fmt: skip

# No rule can rewrite these. The first whose pattern is in the faulty line gives the remedy.
_ADVICE = {
    r"\.expand_shape\b(?!.*output_shape)": "give the result's sizes before the colon, as in"
    " output_shape [%n, 4]",
    r"linalg\.elemwise_": "write linalg.add, linalg.exp and so on, or linalg.elementwise"
    " kind=#linalg.elementwise_kind<add>",
    r"linalg\.fill *\(": "write linalg.fill ins(%value : f32) outs(%tensor : T) -> T",
    r"linalg\.map\b(?! *\{)": "the body now has an argument for the output too, after the inputs'",
    r"bufferization\.to_memref\b": "write bufferization.to_buffer %tensor : TENSOR to MEMREF",
    r"bufferization\.to_tensor\b(?!.* to )": "give both types, as in : MEMREF to TENSOR",
    r"memref\.tensor_store\b": "write bufferization.materialize_in_destination %tensor in"
    " writable %memref : (TENSOR, MEMREF) -> ()",
    r"scf\.foreach_thread\b": "write scf.forall, and scf.forall.in_parallel at its end",
    r"scf\.reduce *\([^:)]*\)": "write scf.reduce(%value : f32) { ... } and no scf.yield after it",
    r"vector\.splat\b": "write vector.broadcast %value : f32 to vector<4xf32>",
    r"vector\.extractelement\b": "write vector.extract %vector[%i] : f32 from vector<4xf32>",
    r"vector\.insertelement\b": "write vector.insert %value, %vector[%i] : f32 into vector<4xf32>",
    r"vector\.extract\b(?!.* from )": "give both types, as in : f32 from vector<4xf32>",
    r"^\s*func\s": "write func.func",
    r"tosa\.const\b.*\bvalue *=": "since TOSA 1.0, its attribute is called 'values'",
    r"tosa\.fully_connected\b": "since TOSA 1.0, write it as a 1x1 tosa.conv2d or a tosa.matmul",
    r"tosa\.clamp\b.*\bmin_(?:fp|int)\b": "since TOSA 1.0, it has min_val and max_val, of the"
    " element's type",
    r"tosa\..*\b(?:new_shape|start|multiples|border) *=": "since TOSA 1.0, shapes, starts and sizes"
    " are operands, which tosa.const_shape makes",
    r"tosa\..*\b(?:quantization_info|input_zp|multiplier|shift) *=": "since TOSA 1.0, zero points,"
    " multipliers and shifts are operands, which tosa.const makes",
    r"tosa\.transpose\b(?!.*\bperms *=)": "since TOSA 1.0, write {perms = array<i32: 1, 0>}",
    r"tosa\.(?:\w*conv[23]d|avg_pool2d)\b(?!.*acc_type)": "since TOSA 1.0, it has an acc_type, and"
    " two zero points as its last operands",
}  # fmt: skip


def parse_any_version(text: str, filename: str) -> ir.Module:
    if "tosa." in text:  # MLIR would take a NaN mode in quotes, and silently drop it.
        text = _QUOTED_MODE.sub(_mode, text)
    try:
        return parse(text, filename)
    except CompileError:
        for pattern, new in _RULES.items():
            text = re.sub(pattern, new, text)
    try:
        return parse(text, filename)
    except CompileError as error:
        if error.location and error.location.file == filename and error.location.line:
            number, column = error.location.line, error.location.column
            *before, line = ["", *text.split("\n")[:number]]
            if not line[: column - 1].strip():  # MLIR looked here for the rest of the line above.
                line = before[-1]
            line = line[:2000]  # A line of weights would take too long to search.
            advice = (remedy for pattern, remedy in _ADVICE.items() if re.search(pattern, line))
            if found := next(advice, None):
                error.remedy = f"this is the spelling of an older MLIR: {found}"
        raise

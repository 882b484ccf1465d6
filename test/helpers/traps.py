"""Small valid programs on which MLIR's folds and bufferization, or our fusion, can go wrong."""

from pathlib import Path

PRELUDE = """
!V = tensor<8xi32>
!H = tensor<4xi32>
!M = tensor<4x4xi32>
!B = memref<8xi32>
#i = affine_map<(i) -> (i)>
#ii = affine_map<(i) -> (i, i)>
#row0 = affine_map<(i) -> (0, i)>
#ij = affine_map<(i, j) -> (i, j)>
#rows = affine_map<(i, j) -> (i)>
#make = {indexing_maps = [#i], iterator_types = ["parallel"]}
#map = {indexing_maps = [#i, #i], iterator_types = ["parallel"]}
#three = {indexing_maps = [#i, #i, #i], iterator_types = ["parallel"]}
#diagonal = {indexing_maps = [#i, #ii], iterator_types = ["parallel"]}
#sums = {indexing_maps = [#ij, #rows], iterator_types = ["parallel", "reduction"]}
"""
START = """
%c0 = arith.constant 0 : index  %c1 = arith.constant 1 : index  %c2 = arith.constant 2 : index
%c3 = arith.constant 3 : index  %c4 = arith.constant 4 : index  %c8 = arith.constant 8 : index
%zero = arith.constant 0 : i32  %seven = arith.constant 7 : i32
%e = tensor.empty() : !V  %eh = tensor.empty() : !H  %em = tensor.empty() : !M
%square = arith.muli %a, %a : !V  %mm = arith.muli %m, %m : !M
"""
ARGUMENTS = "%a: !V, %b: !V, %h: !H, %m: !M, %x: !B, %y: !B, %flag: i1"


def program(body):
    """Wraps a body. What follows its first `return` line stands outside the function."""
    body, _, rest = body.partition("\nreturn")
    end, _, outside = rest.partition("\n")
    head = f"func.func @f({ARGUMENTS}) -> ({end.partition(':')[2]})"
    return f"{PRELUDE}{head} {{{START}{body}\nreturn{end} }}\n{outside}"


def concatenation(count):
    """Its parts are computed, repeated, updated afterwards, or arguments."""
    lines = [f"%p{n + 1} = arith.addi %h, %p{n} : !H" for n in range(3)]
    lines += [f"%q{n} = arith.muli %p{n % 3 + 1}, %p{n % 2 + 1} : !H" for n in range(count - 4)]
    parts = ["%h", "%p3", "%p3", "%f", *(f"%q{n}" for n in range(count - 4))]
    whole = f"tensor<{4 * count}xi32>"
    return f"""%p0 = arith.muli %h, %h : !H
      {" ".join(lines)}
      %g = linalg.fill ins(%seven : i32) outs(%eh : !H) -> !H
      %f = linalg.generic #make outs(%g : !H) {{ ^bb0(%o: i32):
        %s = arith.muli %o, %o : i32  linalg.yield %s : i32 }} -> !H
      %r = tensor.concat dim(0) {", ".join(parts)} : ({", ".join(["!H"] * count)}) -> {whole}
      %u = tensor.insert %zero into %q0[%c0] : !H
      %w = tensor.insert %zero into %r[%c1] : {whole}
return %r, %w, %u, %g : {whole}, {whole}, !H, !H"""


_CHUNKS = (Path(__file__).parent / "traps.mlir").read_text().split("\n// --- ")[1:]
TRAPS = {name: program(body) for name, _, body in (chunk.partition("\n") for chunk in _CHUNKS)}
TRAPS["a long concatenation"] = program(concatenation(40))

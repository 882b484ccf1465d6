"""Sizes that only the run knows stay on the NPU, give exact answers, and set the cost."""

import numpy as np
import pytest

from helpers.random_sizes import SizedProgram
from npu_compile import simulation
from npu_compile.report.layers import layers
from npu_compile.support.errors import CompileError

MOST = 150
SIZES = (0, 1, 2, 7, 16, 33, 64, 97, MOST - 1, MOST)
ROWS, COLUMNS = f"tensor<{MOST}x6xi8>", f"tensor<6x{MOST}xi8>"

# The first %n rows are a product's parallel loop, and then another's sum, as in attention.
PRODUCTS = f"""
func.func @f(%n: index, %q: tensor<3x6xi8>, %k: {COLUMNS}, %v: {ROWS}) -> tensor<3x6xi32> {{
  %zero = arith.constant 0 : i32
  %keys = tensor.extract_slice %k[0, 0] [6, %n] [1, 1] : {COLUMNS} to tensor<6x?xi8>
  %values = tensor.extract_slice %v[0, 0] [%n, 6] [1, 1] : {ROWS} to tensor<?x6xi8>
  %room = tensor.empty(%n) : tensor<3x?xi32>
  %zeros = linalg.fill ins(%zero : i32) outs(%room : tensor<3x?xi32>) -> tensor<3x?xi32>
  %s = linalg.matmul ins(%q, %keys : tensor<3x6xi8>, tensor<6x?xi8>)
      outs(%zeros : tensor<3x?xi32>) -> tensor<3x?xi32>
  %bytes = tensor.empty(%n) : tensor<3x?xi8>
  %p = linalg.map ins(%s : tensor<3x?xi32>) outs(%bytes : tensor<3x?xi8>) (%x: i32, %o: i8) {{
    %y = arith.trunci %x : i32 to i8
    linalg.yield %y : i8
  }}
  %out = tensor.empty() : tensor<3x6xi32>
  %start = linalg.fill ins(%zero : i32) outs(%out : tensor<3x6xi32>) -> tensor<3x6xi32>
  %y = linalg.matmul ins(%p, %values : tensor<3x?xi8>, tensor<?x6xi8>)
      outs(%start : tensor<3x6xi32>) -> tensor<3x6xi32>
  return %y : tensor<3x6xi32>
}}
"""
LONG = f"tensor<{4 * MOST}xi32>"
# Only the first %n of the squares are needed, and the lanes share their sum.
SUM = f"""
func.func @f(%size: index, %x: {LONG}, %first: tensor<i32>) -> tensor<i32> {{
  %four = arith.constant 4 : index
  %n = arith.muli %size, %four : index
  %squares = arith.muli %x, %x : {LONG}
  %part = tensor.extract_slice %squares[0] [%n] [1] : {LONG} to tensor<?xi32>
  %sum = linalg.reduce {{ arith.addi }} ins(%part : tensor<?xi32>) outs(%first : tensor<i32>)
      dimensions = [0]
  return %sum : tensor<i32>
}}
"""
WHOLE, PART = f"memref<{MOST}x5xi32>", "memref<?x5xi32, strided<[5, 1], offset: ?>>"
# The last %n rows are changed, through a temporary, and the others must stay.
WINDOW = f"""
func.func @f(%n: index, %x: {WHOLE}, %y: {WHOLE}) {{
  %most = arith.constant {MOST} : index
  %at = arith.subi %most, %n : index
  %a = memref.subview %x[%at, 0] [%n, 5] [1, 1] : {WHOLE} to {PART}
  %b = memref.subview %y[%at, 0] [%n, 5] [1, 1] : {WHOLE} to {PART}
  %t = memref.alloc(%n) : memref<?x5xi32>
  linalg.add ins(%a, %b : {PART}, {PART}) outs(%t : memref<?x5xi32>)
  memref.copy %t, %b : memref<?x5xi32> to {PART}
  return
}}
"""
ROW = "memref<5xi32, strided<[1], offset: ?>>"
# Each step needs the one before it, and what follows the loop needs the last.
LOOP = f"""
func.func @f(%n: index, %x: {WHOLE}, %sum: memref<5xi32>) {{
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %most = arith.constant {MOST} : index
  %end = arith.minsi %n, %most : index
  linalg.add ins(%sum, %sum : memref<5xi32>, memref<5xi32>) outs(%sum : memref<5xi32>)
  scf.for %i = %c0 to %end step %c1 {{
    %row = memref.subview %x[%i, 0] [1, 5] [1, 1] : {WHOLE} to {ROW}
    linalg.add ins(%row, %sum : {ROW}, memref<5xi32>) outs(%sum : memref<5xi32>)
    linalg.mul ins(%row, %sum : {ROW}, memref<5xi32>) outs(%sum : memref<5xi32>)
  }}
  linalg.mul ins(%sum, %sum : memref<5xi32>, memref<5xi32>) outs(%sum : memref<5xi32>)
  return
}}
"""
TILE = "tensor<4xi32>"
# Both loops become nests. One fills a tensor tile by tile, and the other sums its tiles.
TILES = f"""
func.func @f(%size: index, %x: {LONG}, %y: {LONG}, %first: {TILE}) -> ({LONG}, {TILE}) {{
  %c0 = arith.constant 0 : index
  %c4 = arith.constant 4 : index
  %n = arith.muli %size, %c4 : index
  %z = scf.for %i = %c0 to %n step %c4 iter_args(%all = %y) -> {LONG} {{
    %tile = tensor.extract_slice %x[%i] [4] [1] : {LONG} to {TILE}
    %square = arith.muli %tile, %tile : {TILE}
    %more = tensor.insert_slice %square into %all[%i] [4] [1] : {TILE} into {LONG}
    scf.yield %more : {LONG}
  }}
  %sum = scf.for %i = %c0 to %n step %c4 iter_args(%total = %first) -> {TILE} {{
    %tile = tensor.extract_slice %x[%i] [4] [1] : {LONG} to {TILE}
    %more = arith.addi %total, %tile : {TILE}
    scf.yield %more : {TILE}
  }}
  return %z, %sum : {LONG}, {TILE}
}}
"""
SUMS = f"tensor<{MOST}x5xi32>"
# Each step starts a sum of its own in the result, whose other rows must stay.
ROW_SUMS = f"""
func.func @f(%n: index, %x: tensor<{MOST}x3x5xi32>, %y: {SUMS}, %first: tensor<5xi32>) -> {SUMS} {{
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %z = scf.for %i = %c0 to %n step %c1 iter_args(%all = %y) -> {SUMS} {{
    %rows = tensor.extract_slice %x[%i, 0, 0] [1, 3, 5] [1, 1, 1]
        : tensor<{MOST}x3x5xi32> to tensor<3x5xi32>
    %sum = linalg.reduce {{ arith.addi }} ins(%rows : tensor<3x5xi32>) outs(%first : tensor<5xi32>)
        dimensions = [0]
    %more = tensor.insert_slice %sum into %all[%i, 0] [1, 5] [1, 1] : tensor<5xi32> into {SUMS}
    scf.yield %more : {SUMS}
  }}
  return %z : {SUMS}
}}
"""
FIVES, FEW = "tensor<?x5xi32>", "tensor<7x5xi32>"
# Only the insertion bounds the new tensors. They stay on chip, and the copy between two of them
# passes through main memory, in two stages that a size of 0 skips.
REPEATED = f"""
func.func @f(%n: index, %x: tensor<5xi32>, %y: {FEW}) -> {FEW} {{
  %wide = tensor.empty(%n) : tensor<5x?xi32>
  %columns = linalg.broadcast ins(%x : tensor<5xi32>) outs(%wide : tensor<5x?xi32>) dimensions = [1]
  %squares = arith.muli %columns, %columns : tensor<5x?xi32>
  %tall = tensor.empty(%n) : {FIVES}
  %rows = linalg.transpose ins(%squares : tensor<5x?xi32>) outs(%tall : {FIVES})
      permutation = [1, 0]
  %z = tensor.insert_slice %rows into %y[0, 0] [%n, 5] [1, 1] : {FIVES} into {FEW}
  return %z : {FEW}
}}
"""
PROGRAMS = {
    "row sums": ROW_SUMS,
    "tiles": TILES,
    "products": PRODUCTS,
    "sum": SUM,
    "window": WINDOW,
    "loop": LOOP,
}


@pytest.mark.parametrize(
    ("name", "npu"),
    [*((name, "cramped") for name in PROGRAMS), ("products", "roomy"), ("sum", "roomy")],
    indirect=["npu"],
)
def test_answers_and_cost_follow_the_size(compiler, npu, name):
    built, rng = compiler(PROGRAMS[name], npu), np.random.default_rng(0)
    with simulation.Session(built.folder, "model") as session:
        ports = session.program.signature.arguments[1:]
        arrays = [rng.integers(-99, 99, port.shape, port.element.dtype) for port in ports]
        runs = [session.call([np.int32(size), *arrays]) for size in SIZES]
    assert all(run.match and not run.undefined for run in runs)
    moved = [run.dma_bytes for run in runs]
    assert moved == sorted(set(moved))
    assert runs[1].cycles < runs[-1].cycles / 1.5
    assert name == "loop" or runs[-1].jobs < MOST
    assert built.report.estimate.at_most
    for run in runs if name in ("products", "loop") else ():
        rows = layers(built.folder, built.report, run)
        assert sum(row.cycles for row in rows) == run.cycles
        assert any(row.share_of_peak is None and row.units != ("dma",) for row in rows)
    if "cramped" in str(npu):
        built.check([np.int32(33), *arrays])


@pytest.mark.parametrize(("seed", "npu"), [*enumerate(["cramped", "roomy"] * 2)], indirect=["npu"])
def test_a_random_program_matches_the_host_at_each_size(compiler, npu, seed):
    program, rng = SizedProgram(seed), np.random.default_rng(seed)
    with simulation.Session(compiler(program.text, npu, strict=False).folder, "model") as session:
        ports = session.program.signature.arguments[1:]
        for size in (program.most, 0, 1, 3, program.most // 2 + 1, program.most - 1):
            arrays = [rng.integers(-99, 99, port.shape, port.element.dtype) for port in ports]
            run = session.call([np.int32(size), *arrays])
            assert run.match
            assert not run.undefined


def test_an_insertion_gives_a_maximum(compiler, cramped):
    x, y = np.arange(5, dtype=np.int32), np.full((7, 5), -1, np.int32)
    with simulation.Session(compiler(REPEATED, cramped).folder, "model") as session:
        for size in (0, 3, 7):
            (got,) = session.call([np.int32(size), x, y]).outputs
            np.testing.assert_array_equal(got, np.where(np.arange(7)[:, None] < size, x * x, y))


def test_both_sides_of_a_choice_need_the_same_size(compiler, cramped):
    text = """
    func.func @f(%n: index, %m: index, %c: i1, %x: tensor<9xi32>, %y: tensor<9xi32>,
                 %first: tensor<i32>) -> tensor<i32> {
      %a = tensor.extract_slice %x[0] [%n] [1] : tensor<9xi32> to tensor<?xi32>
      %b = tensor.extract_slice %y[0] [%m] [1] : tensor<9xi32> to tensor<?xi32>
      %chosen = arith.select %c, %a, %b : tensor<?xi32>
      %sum = linalg.reduce { arith.addi } ins(%chosen : tensor<?xi32>) outs(%first : tensor<i32>)
          dimensions = [0]
      return %sum : tensor<i32>
    }"""
    with pytest.raises(CompileError, match="is not known until the program runs"):
        compiler(text, cramped)
    x, y = np.arange(9, dtype=np.int32), np.arange(100, 109, dtype=np.int32)
    built = compiler(text.replace("[%m]", "[%n]"), cramped, strict=False)
    with simulation.Session(built.folder, "model") as session:
        for first in (True, False):
            run = session.call([np.int32(3), np.int32(0), np.bool_(first), x, y, np.int32(0)])
            assert run.outputs[0] == (x if first else y)[:3].sum()


def test_a_size_that_a_branch_guards_shortens_nothing_outside_it(compiler, cramped):
    text = f"""
    func.func @f(%n: index, %fits: i1, %x: {LONG}, %first: tensor<i32>) -> tensor<i32> {{
      %squares = arith.muli %x, %x : {LONG}
      %y = scf.if %fits -> tensor<i32> {{
        %part = tensor.extract_slice %squares[0] [%n] [1] : {LONG} to tensor<?xi32>
        %sum = linalg.reduce {{ arith.addi }} ins(%part : tensor<?xi32>)
            outs(%first : tensor<i32>) dimensions = [0]
        scf.yield %sum : tensor<i32>
      }} else {{
        scf.yield %first : tensor<i32>
      }}
      return %y : tensor<i32>
    }}"""
    before, inside = compiler.to("dispatch", text, cramped).split("scf.if")
    assert "tensor<?xi32>" in inside
    assert "tensor<?xi32>" not in before

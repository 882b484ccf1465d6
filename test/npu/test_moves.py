"""Changes of layout and gathered rows run on the DMA, near its rate, if the NPU needs them."""

import json
import random

import numpy as np
import pytest

from helpers.flow import Compiler, make_npu
from npu_compile import driver

LANES = 4  # The bus has 16 bytes.
SETTINGS = {"memory.bus_bits": 128, "scratchpad.kib": 16, "matrix.shape": "4x4x4"}


def tensor(shape, element):
    return f"tensor<{''.join(f'{n}x' for n in shape)}{element}>"


def move(source, target, indices, element="i8"):
    """`y[d0, d1, ...] = x[indices]`."""
    x, y = tensor(source, element), tensor(target, element)
    loops = ", ".join(f"d{n}" for n in range(len(target)))
    return f"""func.func @f(%x: {x}) -> {y} {{
      %e = tensor.empty() : {y}
      %y = linalg.generic {{
        indexing_maps = [affine_map<({loops}) -> ({indices})>, affine_map<({loops}) -> ({loops})>],
        iterator_types = {json.dumps(["parallel"] * len(target))}
      }} ins(%x : {x}) outs(%e : {y}) {{ ^bb0(%a: {element}, %o: {element}):
        linalg.yield %a : {element}
      }} -> {y}
      return %y : {y}
    }}"""


def look_up(rows, count, length, element="i8", index="i32", before="", after=""):
    """`y[i, j] = table[indices[i], j]`, where the body may do more before and after."""
    table, y = tensor((rows, length), element), tensor((count, length), element)
    picks = tensor((count,), index)
    k, r = "%k" if before else "%n", "%r" if after else "%v"
    return f"""func.func @f(%t: {table}, %p: {picks}) -> {y} {{
      %e = tensor.empty() : {y}
      %y = linalg.generic {{
        indexing_maps = [affine_map<(i, j) -> (i)>, affine_map<(i, j) -> (i, j)>],
        iterator_types = ["parallel", "parallel"]
      }} ins(%p : {picks}) outs(%e : {y}) {{ ^bb0(%n: {index}, %o: {element}):
        {before}
        %i = arith.index_cast {k} : {index} to index
        %j = linalg.index 1 : index
        %v = tensor.extract %t[%i, %j] : {table}
        {after}
        linalg.yield {r} : {element}
      }} -> {y}
      return %y : {y}
    }}"""


HALVED = "%c = arith.constant 1 : i32\n%k = arith.shrui %n, %c : i32"
SQUARED = "%r = arith.muli %v, %v : i32"
BUSY_LOOK_UP = look_up(50, 30, 21, "i32", before=HALVED, after=SQUARED)
TRANSPOSED_PRODUCT = """
func.func @f(%a: tensor<64x64xi8>, %b: tensor<64x64xi8>) -> tensor<64x64xi32> {
  %e = tensor.empty() : tensor<64x64xi32>
  %c = arith.constant 0 : i32
  %z = linalg.fill ins(%c : i32) outs(%e : tensor<64x64xi32>) -> tensor<64x64xi32>
  %m = linalg.matmul ins(%a, %b : tensor<64x64xi8>, tensor<64x64xi8>)
       outs(%z : tensor<64x64xi32>) -> tensor<64x64xi32>
  %r = linalg.transpose ins(%m : tensor<64x64xi32>) outs(%e : tensor<64x64xi32>)
       permutation = [1, 0]
  return %r : tensor<64x64xi32>
}"""


@pytest.fixture(scope="module")
def npu(tmp_path_factory):
    programs = [TRANSPOSED_PRODUCT, BUSY_LOOK_UP]
    return make_npu(tmp_path_factory.mktemp("moves"), programs, SETTINGS)


def values(shape, element, seed=0):
    dtype = np.dtype(f"i{int(element[1:]) // 8}")
    limits = np.iinfo(dtype)
    return np.random.default_rng(seed).integers(limits.min, limits.max, shape, dtype)


def outcome(compiled, inputs, expected, stress=False):
    done = compiled.check(inputs, stress=stress)
    np.testing.assert_array_equal(done.outputs[0], expected)
    return done.cycles


@pytest.mark.parametrize(
    ("source", "target", "indices", "element", "oracle"),
    [
        ((96, 128), (128, 96), "d1, d0", "i8", np.transpose),
        ((64, 96), (96, 64), "d1, d0", "i32", np.transpose),
        ((3, 64, 64), (64, 64, 3), "d2, d0, d1", "i8", lambda x: x.transpose(1, 2, 0)),
        ((64, 64, 3), (3, 64, 64), "d1, d2, d0", "i16", lambda x: x.transpose(2, 0, 1)),
        ((1000,), (1000, 12), "d0", "i8", lambda x: x[:, None].repeat(12, 1)),
        ((64, 128), (64, 128), "d0, 127 - d1", "i16", lambda x: x[:, ::-1]),
        ((64, 256), (64, 128), "d0, 2 * d1", "i8", lambda x: x[:, ::2]),
    ],
    ids=["i8", "i32", "interleave", "planes", "repeat", "mirror", "stride"],
)
def test_a_shuffle_moves_an_element_for_each_lane(
    tmp_path, npu, source, target, indices, element, oracle
):
    compiled = Compiler(tmp_path)(move(source, target, indices, element), npu)
    x = values(source, element)
    cycles = outcome(compiled, [x], oracle(x))
    assert compiled.units == {"dma"}
    group = min(LANES, target[-1])  # Three channels leave a lane idle.
    assert cycles <= 1.5 * np.prod(target) / group
    assert compiled.report.estimate.cycles == pytest.approx(cycles, rel=0.25)


@pytest.mark.parametrize("seed", range(4))
def test_random_layouts(tmp_path, npu, seed):
    rng, element = random.Random(seed), f"i{8 << seed % 4}"
    target = [rng.choice([2, 3, 5, 13, 20]) for _ in range(rng.randint(3, 4))]
    loops = rng.sample(range(len(target)), len(target) - rng.randint(0, 1))
    steps = [rng.choice([1, 1, 2, -1, -3]) for _ in loops]
    starts = [rng.randint(0, 2) - min(0, s) * (target[n] - 1) for n, s in zip(loops, steps)]
    picks = [b + s * np.indices(target)[n] for n, s, b in zip(loops, steps, starts)]
    indices = ", ".join(f"{s} * d{n} + {b}" for n, s, b in zip(loops, steps, starts))
    x = values([each.max() + 1 for each in picks], element, seed)
    compiled = Compiler(tmp_path)(move(x.shape, target, indices, element), npu)
    outcome(compiled, [x], x[tuple(picks)], stress=True)


def test_a_transposition_hides_behind_the_product_before_it(tmp_path, npu):
    a, b = values((64, 64), "i8"), values((64, 64), "i8", 1)
    cycles = outcome(Compiler(tmp_path)(TRANSPOSED_PRODUCT, npu), [a, b], (np.int32(a) @ b).T)
    assert cycles <= 1.2 * 64**3 / 64


@pytest.mark.parametrize(
    ("rows", "count", "length", "element", "index"),
    [(300, 200, 128, "i8", "i32"), (7, 3, 5000, "i32", "i64"), (40, 1, 9, "i16", "i32")],
)
def test_gathered_rows_fill_the_bus(tmp_path, npu, rows, count, length, element, index):
    compiled = Compiler(tmp_path)(look_up(rows, count, length, element, index), npu)
    table, picks = values((rows, length), element), values(count, index) % rows
    assert compiled.units == {"dma"}
    assert outcome(compiled, [table, picks], table[picks]) <= 1.4 * table[picks].nbytes / 16 + 200
    outcome(compiled, [table, picks], table[picks], stress=True)


def test_a_body_is_cut_around_its_gather(tmp_path, npu):
    compiled = Compiler(tmp_path)(BUSY_LOOK_UP, npu)
    table, picks = values((50, 21), "i32"), values(30, "i32") % 100
    assert compiled.units == {"dma", "vector"}
    outcome(compiled, [table, picks], table[picks // 2] ** 2, stress=True)


def test_indices_and_rows_may_come_from_other_operations(tmp_path, npu):
    """The indices are a constant, the table is a result, and the rows are transposed."""
    picks = [7, 0, 3, 3, 19, 11] * 5
    program = f"""func.func @f(%x: tensor<20x40xi32>) -> tensor<40x30xi32> {{
      %p = arith.constant dense<{picks}> : tensor<30xi32>
      %t = linalg.mul ins(%x, %x : tensor<20x40xi32>, tensor<20x40xi32>)
           outs(%x : tensor<20x40xi32>) -> tensor<20x40xi32>
      %e = tensor.empty() : tensor<40x30xi32>
      %y = linalg.generic {{
        indexing_maps = [affine_map<(j, i) -> (i)>, affine_map<(j, i) -> (j, i)>],
        iterator_types = ["parallel", "parallel"]
      }} ins(%p : tensor<30xi32>) outs(%e : tensor<40x30xi32>) {{ ^bb0(%n: i32, %o: i32):
        %i = arith.index_cast %n : i32 to index
        %j = linalg.index 0 : index
        %v = tensor.extract %t[%i, %j] : tensor<20x40xi32>
        linalg.yield %v : i32
      }} -> tensor<40x30xi32>
      return %y : tensor<40x30xi32>
    }}"""
    x = values((20, 40), "i32")
    outcome(Compiler(tmp_path)(program, npu), [x], (x * x)[picks].T, stress=True)


@pytest.mark.parametrize(
    ("program", "moves"),
    [
        (move((64, 64), (64, 64), "d1, d0"), "shuffles"),
        (look_up(10, 64, 16), "gathers"),
        (move((8, 8), (8, 8), "d1, d0"), None),
        (move((64, 64, 32), (64, 64, 32), "d1, d0, d2"), "copies"),
        (look_up(10, 64, 2), None),
    ],
    ids=["transposition", "embedding", "small", "long-runs", "short-rows"],
)
def test_an_npu_gets_only_the_moves_that_it_needs(tmp_path, program, moves):
    request = Compiler(tmp_path).request(program, None, strict=False)
    text = driver.compile_to(request, "phs-aggregate")
    assert f'npu.moves = "{moves}"' in text if moves else "npu.moves" not in text

"""Kernels that stream, run on the model. It treats every broken limit of Snitch's as an error."""

import itertools
import re

import numpy as np
import pytest

from helpers.snitch_programs import PREDICATES, SPECIAL, Doubles, RandomDoubles

MULTIPLY_ADD = "%m = arith.mulf %a, %b : f64; %y0 = arith.addf %o0, %m : f64"


def reductions(*cases, body=MULTIPLY_ADD, first=0):
    """Each case is indices, then the operands' shapes. A `first` of None is an argument."""
    f, results = Doubles(), []
    for indices, *shapes, out in cases:
        ins = [f.argument(shape, "f64") for shape in shapes]
        start = f.argument(out, "f64") if first is None else f.filled(out, "f64", first)
        results.append(f.generic(indices, ins, [start], body))
    return f.returning(*results)


def elementwise(count, inputs, *bodies):
    f = Doubles()
    ins = [f.argument((count,), "f64") for _ in range(inputs)]
    return f.returning(*(f.map(ins, body) for body in bodies))


def polynomial(degree):
    lines = ["%p0 = arith.constant 0.3 : T"]
    for n in range(degree):
        lines += [
            f"%k{n} = arith.constant {1 / (n + 3):.9f} : T; %m{n} = arith.mulf %p{n}, %a : T",
            f"%p{n + 1} = arith.addf %m{n}, %k{n} : T",
        ]
    return ";".join(lines).replace(f"%p{degree} ", "%y0 ")


def instructions(build):
    text = (build.folder / "sw/kernel.s").read_text()
    return re.findall(r"(?m)^\t\s*([a-z][a-z.]*) ", text)


@pytest.mark.parametrize("seed", range(12))
def test_random_programs_match_the_host(snitch, seed):
    program, fast = RandomDoubles(seed, steps=2), seed % 3 == 0
    build = snitch(program.text, fast_math=fast, extensions="ssr" if seed % 5 == 0 else "frep")
    build.check(program.inputs(special=not fast), seed=seed)


def test_contractions_keep_the_sources_order(snitch):
    text = reductions(
        ("i, k; k, j -> i, j", (17, 5), (5, 19), (17, 19)),
        ("k, i; j, k -> i, j", (2, 4), (6, 2), (4, 6)),
        ("n, i, k; n, k, j -> n, i, j", (2, 3, 1), (2, 1, 20), (2, 3, 20)),
        ("i, k; k -> i", (23, 7), (7,), (23,)),
        ("k; k -> ", (33,), (33,), ()),
    )
    build = snitch(text)
    assert build.check().tolerance == 0
    assert "fmadd.d" not in instructions(build)


@pytest.mark.parametrize("first", [0, None])
def test_convolutions_with_more_loops_than_levels(snitch, first):
    planes = "n, c, 2 * h + r, 2 * w + s; f, c, r, s -> n, f, h, w"
    volume = "c, d + q, h + r, w + s; f, c, q, r, s -> f, d, h, w"
    text = reductions(
        (planes, (2, 3, 7, 9), (3, 3, 3, 3), (2, 3, 3, 4)),
        (volume, (2, 3, 4, 7), (3, 2, 2, 3, 3), (3, 2, 2, 5)),
        first=first,
    )
    snitch(text, fast_math=True).check()


@pytest.mark.parametrize("fast_math", [False, True])
def test_more_steps_than_one_frep_takes(snitch, fast_math):
    text = reductions(("k; l -> ", (1259 if fast_math else 139,), (499,), ()))
    build = snitch(text, fast_math=fast_math)
    build.check(stress=False)
    assert instructions(build).count("frep.o") == 2


def test_an_accumulator_is_never_moved_or_waited_for(snitch):
    """Each multiply-add is one cycle of the FPU, with sizes that are prime."""
    text = reductions(("i, k; k, j -> i, j", (17, 19), (19, 23), (17, 23)))
    run = snitch(text, fast_math=True).check(stress=False)
    assert run.counters["fpu_operations"] <= 17 * 19 * 23 + 8  # constants and fences
    assert run.cycles < 1.05 * 17 * 19 * 23


def test_long_bodies_and_many_operands_are_split(snitch):
    five = "%s = arith.mulf %a, %b : T; %t = arith.subf %c, %s : T; %u = arith.mulf %d, %e : T"
    text = elementwise(301, 5, polynomial(20), f"{five}; %y0 = arith.addf %t, %u : T")
    build = snitch(text)
    assert build.check(stress=False).cycles < 1.1 * 301 * 44
    assert "fsd" not in instructions(build)[instructions(build).index("csrsi") :]


def test_four_operands_that_leave_no_room_for_a_fifth(snitch):
    text = elementwise(3776, 3, "%s = arith.mulf %a, %b : T; %y0 = arith.addf %s, %c : T")
    snitch(text).check(stress=False)


def test_comparisons_and_extremes_are_exact_on_special_values(snitch):
    bodies = [
        f"%k = arith.constant {fixed} : T; %c = arith.cmpf {predicate}, {pair} : T;"
        "%y0 = arith.select %c, %a, %b : T"
        for predicates, pair, fixed in (
            (PREDICATES, "%a, %b", 0.0),
            (("olt", "oge"), "%a, %k", -0.0),
            (("olt", "ueq"), "%k, %b", -0.0),
            (("ogt", "ule"), "%a, %k", 1.0),
        )
        for predicate in predicates
    ]
    bodies += [f"%y0 = arith.{x}{y}f %a, %b : T" for x in ("max", "min") for y in ("num", "imum")]
    bodies += [
        "%p = arith.cmpf olt, %a, %b : T; %q = math.isnan %b : T; %t = arith.constant true;"
        f"%n = arith.xori %q, %t : i1; %c = arith.{name} %p, %n : i1;"
        "%y0 = arith.uitofp %c : i1 to T"
        for name in ("andi", "ori", "xori")
    ]
    bodies.append("%k = arith.constant -4.0 : T; %y0 = arith.divf %a, %k : T")
    pairs = np.array(list(itertools.product(SPECIAL, repeat=2)))
    snitch(elementwise(len(pairs), 2, *bodies)).check(list(pairs.T.copy()))


def test_each_extension_is_faster(snitch):
    text, cycles = elementwise(128, 2, "%y0 = arith.addf %a, %b : T"), []
    for extensions in ("none", "ssr", "frep"):
        build = snitch(text, extensions=extensions, strict=False)
        used = {"scfgwi", "frep.o"} & set(instructions(build))
        assert len(used) == len(cycles)
        cycles.append(build.check(stress=False).cycles)
    assert cycles[0] > cycles[1] > cycles[2]


def test_tensors_of_one_value_take_no_room(snitch):
    f = Doubles()
    x, zeros = f.argument((5, 5), "f64"), f.op((5, 5), "f64", "arith.constant dense<0.0> : $")
    build = snitch(f.returning(f.named("matmul", [x, x], zeros), zeros, x))
    assert [op.name for op in build.report.ops] == ["fill", "matmul", "copy"]
    assert "kernel_scratch_bytes 0u" in (build.folder / "sw/kernel.h").read_text()
    build.check()


MEMREFS = """
!row = memref<9xf64, strided<[1], offset: ?>>
memref.global "private" @state : memref<9xf64> = dense<1.5>
func.func @kernel(%x: memref<6x9xf64>, %y: memref<9xf64>, %scale: f64, %total: memref<f64>) {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %c6 = arith.constant 6 : index
  %state = memref.get_global @state : memref<9xf64>
  scf.for %i = %c0 to %c6 step %c1 {
    %row = memref.subview %x[%i, 0] [1, 9] [1, 1] : memref<6x9xf64> to !row
    memref.store %scale, %y[%i] : memref<9xf64>
    linalg.generic {indexing_maps = [#each, affine_map<(i) -> ()>, #each, #each],
      iterator_types = ["parallel"]}
      ins(%y, %total : memref<9xf64>, memref<f64>) outs(%row, %state : !row, memref<9xf64>) {
    ^bb0(%a: f64, %t: f64, %old: f64, %kept: f64):
      %factor = arith.mulf %t, %scale : f64
      %scaled = arith.mulf %kept, %factor : f64
      %sum = arith.addf %old, %a : f64
      linalg.yield %scaled, %sum : f64, f64
    }
    %first = memref.load %state[%c0] : memref<9xf64>
    memref.store %first, %total[] : memref<f64>
  }
  return
}
""".replace("#each", "affine_map<(i) -> (i)>")


def test_memrefs_in_place_between_the_cores_own_accesses(snitch):
    build = snitch(MEMREFS)
    for seed in range(3):
        build.check(seed=seed)

"""The check for reads and writes out of step, against visiting every step."""

import random
from collections import defaultdict
from itertools import product

import pytest
from torch_mlir import ir

from npu_compile.dialects.base import context, walk
from npu_compile.lowering.overlap import is_out_of_step
from npu_compile.nest.read import UnreadableError, read_nest


def some_view(rng, loops):
    """An offset and a stride for each of `loops`, inside a buffer of 200 elements."""
    strides = [rng.choice([1, 1, 2, 3, 4, 8, 9, -1, -4]) for _ in loops]
    return rng.randint(40, 52), dict(zip(loops, strides))


def program(bounds, reads, writes):
    """Each result is the sum of all reads and of its own old value."""
    lines, types, maps = [], [], []
    dims = ", ".join(f"d{n}" for n in range(len(bounds)))
    for n, (offset, strides) in enumerate([*reads, *writes]):
        sizes, steps = [bounds[loop] for loop in strides], list(strides.values())
        shape = "".join(f"{size}x" for size in sizes)
        types.append(f"memref<{shape}i32, strided<{steps}, offset: {offset}>>")
        maps.append(f"affine_map<({dims}) -> ({', '.join(f'd{loop}' for loop in strides)})>")
        lines.append(
            f"%v{n} = memref.reinterpret_cast %m to offset: [{offset}], sizes: {sizes},"
            f" strides: {steps} : memref<200xi32> to {types[-1]}"
        )

    def operands(numbers):
        return f"{', '.join(f'%v{n}' for n in numbers)} : {', '.join(types[n] for n in numbers)}"

    ins, outs = range(len(reads)), range(len(reads), len(types))
    kinds = ['"parallel"' if n in writes[0][1] else '"reduction"' for n in range(len(bounds))]
    return f"""func.func @f(%m: memref<200xi32>) {{
      {" ".join(lines)}
      linalg.generic {{indexing_maps = [{", ".join(maps)}], iterator_types = [{", ".join(kinds)}]}}
        ins({operands(ins)}) outs({operands(outs)}) {{
      ^bb0({", ".join(f"%a{n}: i32" for n in range(len(types)))}):
        %s = arith.addi %a0, %a{ins[-1]} : i32
        {" ".join(f"%y{n} = arith.addi %s, %a{n} : i32" for n in outs)}
        linalg.yield {", ".join(f"%y{n}" for n in outs)} : {", ".join("i32" for _ in outs)} }}
      return }}"""


def visit(bounds, view):
    """The steps that touch each element."""
    offset, strides = view
    steps = defaultdict(set)
    for step in product(*map(range, bounds)):
        steps[offset + sum(stride * step[loop] for loop, stride in strides.items())].add(step)
    return steps


@pytest.fixture(autouse=True)
def one_context():
    with context():
        yield


def verdict(text):
    module = ir.Module.parse(text)
    return is_out_of_step(read_nest(walk(module, "linalg.generic")[0]))


def test_it_agrees_with_visiting_every_step():
    rng, seen = random.Random(0), defaultdict(int)
    for _ in range(700):
        bounds = [rng.randint(2, 4) for _ in range(rng.randint(1, 2))]
        loops = list(range(len(bounds)))
        parallel = loops[: rng.choice([len(loops), len(loops), 1, 0])]
        writes = [some_view(rng, parallel) for _ in range(rng.choice([1, 1, 2]))]
        reads = [some_view(rng, loops) for _ in range(rng.choice([1, 1, 2]))]
        if parallel == loops and rng.random() < 0.3:
            reads[0] = writes[0]
        try:
            found = verdict(program(bounds, reads, writes))
        except UnreadableError:  # One result writes an element twice.
            continue
        written, read = ([visit(bounds, view) for view in views] for views in (writes, reads))
        twice = len(writes) == 2 and written[0].keys() & written[1].keys()
        shared = [(w[at], r[at]) for w in written for r in read for at in w.keys() & r.keys()]
        if twice or any(len(writers | readers) > 1 for writers, readers in shared):
            kind, right = "out of step", True
        elif not shared:
            kind, right = "apart", False
        elif all(
            v in writes or not any(r.keys() & w.keys() for w in written)
            for v, r in zip(reads, read)
        ):
            kind, right = "in step", False
        else:  # Different accesses happen to meet only within a step. Either answer is safe.
            continue
        assert found == right, (bounds, reads, writes)
        seen[kind] += 1
    assert min(seen[kind] for kind in ("out of step", "apart", "in step")) > 30


@pytest.mark.parametrize(
    ("source", "body", "right"),
    [
        ("%here", "%y = arith.addi %a, %a : i32", False),
        ("%there", "%y = arith.addi %a, %a : i32", True),
        ("%there", "%y = arith.addi %old, %old : i32", False),
        ("%here", "%y = memref.load %m[%j] : memref<64xi32>", True),
    ],
)
def test_what_only_the_run_can_tell_is_out_of_step(source, body, right):
    view = "memref<8xi32, strided<[1], offset: ?>>"
    text = f"""func.func @f(%m: memref<64xi32>, %i: index, %j: index) {{
      %here = memref.subview %m[%i] [8] [1] : memref<64xi32> to {view}
      %there = memref.subview %m[%j] [8] [1] : memref<64xi32> to {view}
      linalg.generic {{indexing_maps = [affine_map<(i) -> (i)>, affine_map<(i) -> (i)>],
        iterator_types = ["parallel"]}} ins({source} : {view}) outs(%here : {view}) {{
      ^bb0(%a: i32, %old: i32):
        {body}
        linalg.yield %y : i32 }}
      return }}"""
    assert verdict(text) == right

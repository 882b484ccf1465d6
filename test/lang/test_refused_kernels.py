"""Whatever the language lacks is refused at its line. In each case, that line ends with `# !`."""

import re
import runpy

import pytest

from helpers.loops import text_of
from npu_compile import CompileError

HEAD = """\
import math
from npu_compile.lang import *
WEIGHTS = [1, 2]
def helper(x): return x
@kernel
def bump(a): a[0] += 1; return a[0]
@kernel
def f(a: i32[8], x: f32[4, 4], n: i32):
"""
KERNELS = [
    ("while n: pass # !", "cannot have a while loop"),
    ("for i in range(8):|  if a[i]:|    break # !", "cannot have a break"),
    ("for i in range(8):|  return a[i] # !", "a return inside a loop"),
    ("import os # !", "cannot have 'import'"),
    ("for i in range(8):|  a[i] = a[i + 1] # !", "subscript 1 of 'a' is 8 when i = 7"),
    ("for i in range(8):|  a[i] = a[i - 1] # !", "subscript 1 of 'a' is -1 when i = 0"),
    ("for i, j in grid(4, 4):|  if i != j:|    x[i, i + j] = 0 # !", "is 4 when i = 1, j = 3"),
    ("a[8] = 0 # !", "subscript 1 of 'a' is 8"),
    ("a[0, 0] = 0 # !", "too many subscripts"),
    ("x[0] = 0 # !", "'x' is an array here"),
    ("a[0] = a + 1 # !", "'a' is an array here"),
    ("a[1:3] = 0 # !", "cannot slice"),
    ("a[x[0, 0]] = 0 # !", "a subscript of 'a' is a float"),
    ("for i in range(n): # !|  a[0] += i", "bound depends on the data"),
    ("for i in range(0, 8, n): # !|  a[i] = 0", "step must be a constant"),
    ("for i in range(8):|  a[i] = t # !|  t = i", "'t' may have no value here"),
    ("if n:|  t = 1|a[0] = t # !", "'t' may have no value here"),
    ("a[0] = WEIGHT[0] # !", "there is no 'WEIGHT'.*did you mean 'WEIGHTS'"),
    ("WEIGHTS[0] = n # !", "cannot assign to"),
    ("a[0] = helper(n) # !", "cannot call 'helper' on its data.*@kernel"),
    ("a[0] = math.sqrt(-1) # !", "ValueError: math domain error"),
    ("a[0] = a[0] + bump(a) # !", "bump writes an argument in the middle"),
    ("a[0] = n // 0 # !", "divides by zero"),
    ("a[0] = n << 32 # !", "cannot be shifted by 32"),
    ("a[0] = x[0, 0] % 2 # !", "'%' takes integers"),
    ("a[0] = n ** n # !", "exponent must be a constant"),
    ("a[0] = [n for _ in range(2)][0] # !", "cannot have"),
    ("t = 1|for i in range(99):|  t *= 3 # !|a[0] = t % 7", "no bound on it.*t = i32"),
    ("t = n|for i in range(4):|  t += x[i, i] # !|a[0] = t", "gets an f32 here, and an i32"),
    ("t = -1|for i in range(8): # !|  if u32(a[i]) > t:|    t = u32(a[i])|return t", "'t' is u32"),
    ("t = 1 << 40|for i in range(8): # !|  if a[i] < t:|    t = a[i]|return t", "t: i64 ="),
    ("t = math.inf|for i in range(8):|  if a[i] < t:|    t = a[i] # !|return t", "hold each i32"),
    ("t = -1|if n: # !|  t = u32(n)|return t", "cannot hold each int"),
    ("a[0] = a[0] if n else x[0, 0] # !", "between i32 and f32"),
    ("a[0] = (u32(n) if a[0] else -1) > 5 # !", "between u32 and int"),
    ("for i in range(8):|  WEIGHTS.append(1) # !", "'WEIGHTS.append' has an effect"),
    ("for i in range(2):|  a[i] = WEIGHTS.pop() # !", "'WEIGHTS.pop' has an effect"),
    ("a[0] = a[0] or x[0, 0] # !", "between i32 and f32"),
    ("steps = enumerate(x[a[0]]) # !", "a row that the data choose"),
    ("steps = range(min(a[0], 8)) # !", "a range that the data bound"),
    ("b = zeros(i32[8])|if n:|  a = b # !|return a", "only a number can be chosen"),
    ("b = zeros(8) # !", "needs a type with a shape"),
    ("b = zeros(i32[8])|for i in range(999): # !|  a, b = b, a|return a", "more than 256 steps"),
]
GEMM = """\
from npu_compile.lang import *
@kernel
def f(a: f32[4, 4], b: f32[4, 4]):
    c = zeros(f32[4, 4])
    for i, j, k in grid(4, 4, 4):
        c[i, j] += a[i, k] * b[k, j]
    for t, x in grid(3, 4):
        b[t + 1, x] += b[t, x] * c[t, x]
s = Schedule(f)
"""
SCHEDULES = [
    ("s.d", "no assignment that computes 'd'.*c, b"),
    ("s.c.tile(x=2)", "'c' has no loop 'x'.*i, j, k"),
    ("s.c.tile(i=0)", "the tile of i cannot be 0"),
    ("s.b.tile(t=2)", "the steps of 't' depend on each other"),
    ("s.c.reorder('i', 'i')", "names a loop twice"),
    ("s.c.reuse_at('x', 'i')", "does not touch 'x'"),
    ("s.c.compute_at(s.c, 'i')", "inside itself"),
    ("s.c.space_time({'i': 2}, (1, 1))", "a number for each of i, j, k"),
    ("s.c.unroll(j=2); s.b.unroll(x=4)", "needs vector.lanes = 4, but line 10 needs 2"),
]


def assert_refused(tmp_path, text, message):
    (path := tmp_path / "k.py").write_text(text)
    with pytest.raises(CompileError) as refusal:
        text_of(runpy.run_path(str(path))["f"])
    assert re.search(message, str(refusal.value), re.S)
    line = next(n for n, each in enumerate(text.split("\n"), 1) if each.endswith("# !"))
    assert (refusal.value.location.file, refusal.value.location.line) == (str(path), line)


@pytest.mark.parametrize(("body", "message"), KERNELS)
def test_a_kernel_is_refused_at_its_line(tmp_path, body, message):
    assert_refused(tmp_path, HEAD + "".join(f"  {line}\n" for line in body.split("|")), message)


@pytest.mark.parametrize(("line", "message"), SCHEDULES)
def test_a_schedule_is_refused_at_its_line(tmp_path, line, message):
    assert_refused(tmp_path, f"{GEMM}{line} # !", message)


@pytest.mark.parametrize(
    ("head", "message"),
    [("a", "'a' has no type"), ("a: i32[4]", "returns nothing, and writes none")],
)
def test_an_entry_needs_types_and_results(tmp_path, head, message):
    text = f"from npu_compile.lang import *\n@kernel\ndef f({head}): # !\n  pass"
    assert_refused(tmp_path, text, message)

"""At a limit a program is read, and past it the refusal names the limit."""

import os
from pathlib import Path

import pytest

from npu_compile.frontend.read import read_program
from npu_compile.lowering.allocate import check_fits
from npu_compile.support import limits
from npu_compile.support.errors import CompileError
from npu_compile.support.files import read_bytes
from npu_compile.target.architecture_file import load_architecture

ALL = {name: value for name, value in vars(limits).items() if isinstance(value, limits.Limit)}


def function(body="", arguments="", attribute="0"):
    return f"func.func @f({arguments}) attributes {{x = {attribute}}} {{\n{body}\nreturn\n}}\n"


def generic(loops=1, operations=0):
    dims = ", ".join(f"d{n}" for n in range(loops))
    halves = [dims.split(", ")[k::2] for k in (0, 1)]
    maps = ", ".join(f"affine_map<({dims}) -> ({', '.join(half)})>" for half in halves)
    a, b = (f"memref<{'1x' * len(half)}i8>" for half in halves)
    kinds = ", ".join(['"reduction"'] * loops)
    steps = "".join(f"%v{n + 1} = arith.addi %v{n}, %o : i8\n" for n in range(operations))
    op = f"""linalg.generic {{indexing_maps = [{maps}], iterator_types = [{kinds}]}}
        ins(%a : {a}) outs(%b : {b}) {{ ^bb0(%v0: i8, %o: i8): {steps}
        linalg.yield %v{operations} : i8 }}"""
    return function(op, f"%a: {a}, %b: {b}")


def called(times, body):
    """A few lines that inline to `times` copies of `body`: each function calls the last twice."""
    call = "call @g{}(%m) : (memref<1xi8>) -> ()\n".format
    bodies = [body, *(call(n) * 2 for n in range(times.bit_length() - 1))]
    texts = (
        f"func.func private @g{n}(%m: memref<1xi8>) {{\n{b}\nreturn }}\n"
        for n, b in enumerate(bodies)
    )
    calls = "".join(call(n) for n in range(times.bit_length()) if times >> n & 1)
    return "".join(texts) + function(calls, "%m: memref<1xi8>")


def aliases(depth):
    chain = "".join(f"#a{n + 1} = [#a{n}]\n" for n in range(depth - 1))
    return f"#a0 = 1\n{chain}{function(attribute=f'#a{depth - 1}')}"


PROGRAMS = [
    ("NESTING", lambda n: function(attribute="[" * (n - 1) + "]" * (n - 1))),
    ("NESTING", lambda n: function("scf.execute_region {" * (n - 1) + "scf.yield }" * (n - 1))),
    ("NESTING", aliases),
    ("OPERATORS", lambda n: function(attribute=f"affine_map<(i) -> ({'- ' * n}i)>")),
    ("OPERATORS", lambda n: function(attribute=f"affine_map<(i) -> (i{' floordiv 2' * n})>")),
    (
        "LINALG_OPERATIONS",
        lambda n: called(n, "linalg.copy ins(%m : memref<1xi8>) outs(%m : memref<1xi8>)"),
    ),
    ("BODY_OPERATIONS", lambda n: generic(operations=n)),
    ("LOOPS", lambda n: generic(loops=n)),
    ("RANK", lambda n: function(arguments=f"%a: tensor<{'1x' * n}i8>")),
    ("ELEMENTS", lambda n: function(f"%e = tensor.empty() : tensor<{n}xi8>")),
    ("CONSTANT_BYTES", lambda n: function(f"%c = arith.constant dense<3> : tensor<{n}xi8>")),
    ("VECTOR_ELEMENTS", lambda n: function(arguments=f"%a: vector<{n}xi8>")),
    ("INTEGER_BITS", lambda n: function(arguments=f"%a: tensor<2xi{n}>")),
]


def read(folder, text, **options):
    (folder / "f.mlir").write_text(text)
    return read_program(folder / "f.mlir", **options)


def refusal(name):
    return pytest.raises(CompileError, match=f"limit is {ALL[name].most:,} {ALL[name].what}, but")


@pytest.mark.parametrize(("name", "program"), PROGRAMS)
def test_at_and_past_a_limit(mlir, tmp_path, name, program):
    read(tmp_path, program(ALL[name].most))
    with refusal(name) as refused:
        read(tmp_path, program(ALL[name].most + 1))
    assert refused.value.location.line > 0
    assert refused.value.remedy


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("NESTING", "[" * 1_000_000),
        ("OPERATIONS", called(2**60, "")),
        ("ELEMENTS", function(f"%c = arith.constant dense<3> : tensor<{2**32}x{2**32}x4xi32>")),
        ("ELEMENTS", function(f"%e = tensor.empty() : tensor<{2**40}x0xi32>")),
    ],
    ids=range(4),
)
def test_far_past_a_limit(mlir, tmp_path, name, text):
    with refusal(name):
        read(tmp_path, text)


@pytest.mark.parametrize(("mib", "remedy"), [(100, "memory.mib=101"), (1024, "the limit is 1,024")])
def test_a_splat_larger_than_memory_is_not_spelt_out(mlir, tmp_path, mib, remedy):
    module = read(tmp_path, function(f"%c = arith.constant dense<3> : tensor<{mib << 18}xi32>"))
    with pytest.raises(CompileError, match=f"but memory.mib is 64\nnote: .*{remedy}"):
        check_fits(module, 64)


def test_a_pinned_shape_is_checked_too(mlir, tmp_path):
    with refusal("ELEMENTS"):
        read(tmp_path, function(arguments="%a: tensor<?x?xi8>"), shapes={0: (2**20, 2**20)})


def test_what_only_looks_deep_is_read(mlir, tmp_path):
    numbers = ", ".join(["-1.0e-3"] * 1000)
    sets = "".join(f"#s{n} = affine_set<(i) : (i - {n} >= 0, i <= 9)>\n" for n in range(200))
    body = f"%c = arith.constant dense<[{numbers}]> : tensor<1000xf32> // {'(-' * 1000}"
    read(tmp_path, sets + function(body, attribute=f'"\\"{"[+" * 1000}"'))


def test_a_huge_result_number_does_not_exhaust_mlirs_memory(mlir, tmp_path):
    with pytest.raises(CompileError, match=r"f\.mlir:2:17: error: no operation has so many"):
        read(tmp_path, function("%b = arith.addi %a#2147483648, %a : i8", "%a: i8"))


def test_recursion_is_not_counted_for_ever(mlir, tmp_path):
    other = "func.func private @g() { call @f() : () -> ()\ncall @g() : () -> ()\nreturn }\n"
    read(tmp_path, other + function("call @g() : () -> ()"))


def test_a_huge_file_is_refused_unread(tmp_path):
    (tmp_path / "f.mlir").touch()
    os.truncate(tmp_path / "f.mlir", 1 << 40)
    with refusal("FILE_BYTES"):
        read_bytes(tmp_path / "f.mlir")


@pytest.mark.parametrize("text", ["a = " + "[" * 5000, "a." * 100_000 + "a = 1"], ids=range(2))
def test_deep_toml(tmp_path, text):
    (tmp_path / "a.toml").write_text(text)
    with refusal("NESTING"):
        load_architecture(tmp_path / "a.toml")


def test_the_page_states_every_limit():
    page = (Path(__file__).parents[2] / "docs/guide/limits.md").read_text()
    assert [n for n, limit in ALL.items() if f"| {limit.most:,} | {limit.what} |" not in page] == []

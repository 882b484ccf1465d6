"""What a compile costs at or towards each limit of docs/guide/limits.md."""

from collections.abc import Iterator

from benchmarks import workloads
from benchmarks.measure import EXAMPLES, Bench, table

STEPS = ("addi {x}, %b", "xori {x}, %v0", "subi {x}, %b", "maxsi {x}, %v0")


def measure(bench: Bench) -> Iterator[str]:
    alu, matmul = EXAMPLES / "alu.mlir", EXAMPLES / "matmul.mlir"
    largest = ("--set", "memory.mib=1024", "--set", "scratchpad.kib=16384")
    cases = {
        "512 MB of text: 256 MB of weights": (
            bench.source(workloads.matvec(16_000, 16_000)),
            *largest,
        ),
        "750 linalg operations": (bench.source(workloads.dense_layers(250, 16, 64)),),
        "1,000 operations in a body": (bench.source(_elementwise([64], 1000)),),
        "rank 16": (bench.source(_elementwise([2] * 16, 1)),),
        "256 lanes": (alu, "--lanes", "256"),
        "a 64x64x4 array": (matmul, "--matrix", "64x64x4"),
    }
    costs = {name: bench.compile(*flags, "--strict").cost for name, flags in cases.items()}
    rows = [(name, f"{cost.cpu_seconds:.0f}", cost.peak_mib) for name, cost in costs.items()]
    yield table(("Program or NPU", "CPU seconds", "Peak MiB"), rows)


def _elementwise(shape: list[int], operations: int) -> Iterator[str]:
    kind = f"tensor<{'x'.join(map(str, shape))}xi32>"
    yield f"""func.func @kernel(%x: {kind}, %y: {kind}) -> {kind} {{
      %empty = tensor.empty() : {kind}
      %r = linalg.map ins(%x, %y : {kind}, {kind}) outs(%empty : {kind})
        (%v0: i32, %b: i32, %old: i32) {{\n"""
    for n in range(operations):
        yield f"%v{n + 1} = arith.{STEPS[n % len(STEPS)].format(x=f'%v{n}')} : i32\n"
    yield f"linalg.yield %v{operations} : i32 }}\nreturn %r : {kind}\n}}\n"

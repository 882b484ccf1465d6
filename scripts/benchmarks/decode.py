"""A small Llama with random weights: a token's cycles, beside what its weights cost the bus."""

import json
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import onnx
from onnx import numpy_helper, parser

from benchmarks.measure import Bench, execute, table

WIDTH, HIDDEN, LAYERS, HEADS, KV_HEADS, WORDS, CONTEXT = 256, 768, 2, 8, 4, 1024, 32
HEAD = WIDTH // HEADS
MATRICES = {
    "q": (WIDTH, WIDTH),
    "k": (WIDTH, KV_HEADS * HEAD),
    "v": (WIDTH, KV_HEADS * HEAD),
    "o": (WIDTH, WIDTH),
    "gate": (WIDTH, HIDDEN),
    "up": (WIDTH, HIDDEN),
    "down": (HIDDEN, WIDTH),
}
SHAPES = [*list(MATRICES.values()) * LAYERS, (WIDTH, WORDS)]
BUS_BYTES, MACS, PROMPT, TOKENS = 16, 32, 8, 2
NPU = ("--matrix", f"1x{MACS}x1", "--lanes", "8", "--set", f"memory.bus_bits={8 * BUS_BYTES}")
# A layer's names end in its number, which stands where @ does. It turns x@ into x#.
LAYER = f"""
    a@ = RMSNormalization (x@, gain)
    q@ = MatMul (a@, wq@)  k@ = MatMul (a@, wk@)  v@ = MatMul (a@, wv@)
    y@, new_keys@, new_values@ = com.microsoft.GroupQueryAttention
        <num_heads={HEADS}, kv_num_heads={KV_HEADS}, do_rotary=1>
        (q@, k@, v@, keys@, values@, last, total, cos, sin)
    o@ = MatMul (y@, wo@)  h@ = Add (x@, o@)  b@ = RMSNormalization (h@, gain)
    g@ = MatMul (b@, wgate@)  s@ = Sigmoid (g@)  t@ = Mul (g@, s@)
    u@ = MatMul (b@, wup@)  m@ = Mul (t@, u@)  d@ = MatMul (m@, wdown@)  x# = Add (h@, d@)
"""


def measure(bench: Bench) -> Iterator[str]:
    npu, rows = bench.compile("--ops", "builtin:f32", *NPU).folder, []
    for weights in ("int8", "int4"):
        cycles = _cycles(bench, npu, weights, 1, TOKENS)
        bound = sum(stored_bytes(shape, weights) for shape in SHAPES) // BUS_BYTES
        rows.append((f"a token, {weights}", "the bus", cycles, bound, f"{bound / cycles:.2f}"))
    cycles = _cycles(bench, npu, "int4", PROMPT, 1)
    bound = PROMPT * sum(rows * columns for rows, columns in SHAPES) // MACS
    rows.append(
        (f"{PROMPT} tokens at once, int4", "the array", cycles, bound, f"{bound / cycles:.2f}")
    )
    yield table(("Step", "Bound by", "Cycles (RTL)", "The bound's cycles", "Share"), rows, 2)


def stored_bytes(shape: tuple[int, int], weights: str) -> int:
    """A scale is an f32, for each column or for each block of 32 weights."""
    rows, columns = shape
    column = {"f32": 4 * rows, "int8": rows + 4, "int4": rows // 2 + 4 * rows // 32}
    return column[weights] * columns


def _cycles(bench: Bench, npu: Path, weights: str, count: int, calls: int) -> int:
    """Those of the last call. Each takes `count` tokens."""
    folder = bench.folder()
    onnx.save(model(count), source := folder / "llama.onnx")
    state = [f"--state=new_{name}={name}" for name in _caches()]
    build = bench.compile(source, "--npu", npu, "--weights", weights, "--strict", *state)
    np.save(tokens := folder / "tokens.npy", np.arange(calls * count).reshape(calls, 1, count))
    np.save(lasts := folder / "lasts.npy", np.arange(calls, dtype=np.int32)[:, None] + count - 1)
    np.save(totals := folder / "totals.npy", np.load(lasts) + 1)
    given = "--input", tokens, "--input", lasts, "--input", totals, "--calls", str(calls)
    figures = json.loads(execute("npu-run", build.folder, "--json", *given).stdout)
    return int(figures["calls"][-1]["cycles"])


def _caches() -> list[str]:
    return [f"{kind}{layer}" for layer in range(LAYERS) for kind in ("keys", "values")]


def model(count: int) -> onnx.ModelProto:
    """It takes `count` tokens, the last one's position and the length so far."""
    caches = ", ".join(f"float[1,{KV_HEADS},{CONTEXT},{HEAD}] {name}" for name in _caches())
    layers = (LAYER.replace("@", str(n)).replace("#", str(n + 1)) for n in range(LAYERS))
    made = parser.parse_model(f"""
        <ir_version: 11, opset_import: ["" : 23, "com.microsoft" : 1]>
        llama (int64[1,{count}] tokens, int32[1] last, int32[1] total, {caches})
            => (logits, {", ".join(f"new_{name}" for name in _caches())}) {{
            x0 = Gather (words, tokens)
            {"".join(layers)}
            z = RMSNormalization (x{LAYERS}, gain)  head = Transpose (words)
            logits = MatMul (z, head)
        }}""")
    rng = np.random.default_rng(0)
    shapes: dict[str, tuple[int, ...]] = {
        f"w{name}{n}": shape for name, shape in MATRICES.items() for n in range(LAYERS)
    }
    shapes |= {"words": (WORDS, WIDTH), "gain": (WIDTH,)}
    values = {name: rng.normal(0, WIDTH**-0.5, shape) for name, shape in shapes.items()}
    angles = np.outer(np.arange(CONTEXT), np.geomspace(1, 1e-4, HEAD // 2))
    values |= {"gain": 1 + values["gain"], "cos": np.cos(angles), "sin": np.sin(angles)}
    constants = [numpy_helper.from_array(x.astype(np.float32), name) for name, x in values.items()]
    made.graph.initializer.extend(constants)
    return made

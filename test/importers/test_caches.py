"""Buffers that a PyTorch module writes, and the usual ways to update a cache of keys."""

import numpy as np
import pytest

import npu_compile
from npu_compile import CompileError
from npu_compile.simulation.model.machine import ModelledMachine
from npu_compile.simulation.platform import Conditions
from npu_compile.simulation.program import load_program

torch = pytest.importorskip("torch")

HEADS, PLACES, WIDTH = 2, 512, 4


def spread(at):
    return at.view(1, -1, 1).expand(HEADS, -1, WIDTH)


def by_tuples(cache, at, keys):
    cache[torch.arange(HEADS)[:, None], at[None, :]] = keys


def by_slices(cache, _, keys):
    cache[:, 3 : 3 + keys.shape[1]] = keys
    cache[:, -1] = keys[:, 0]


def from_a_number(cache, at, keys):
    start = at[0].item()
    cache[:, start : start + keys.shape[1]] = keys


UPDATES = (
    lambda cache, at, keys: cache.index_copy_(1, at, keys),
    lambda cache, at, keys: cache.scatter_(1, spread(at), keys),
    lambda cache, at, keys: cache.index_add_(1, at[:1] + torch.arange(len(at)), keys),
    by_tuples,
    by_slices,
    from_a_number,
)


class Caches(torch.nn.Module):
    def __init__(self):
        super().__init__()
        for number in range(len(UPDATES)):
            self.register_buffer(f"keys{number}", torch.zeros(HEADS, PLACES, WIDTH))

    def forward(self, at, keys):
        for cache, update in zip(self.buffers(), UPDATES, strict=True):
            update(cache, at, keys)

    def peek(self):
        return [
            cache[:, kept] * 2 for cache in self.buffers() for kept in (slice(8), slice(-8, None))
        ]


def test_updates_move_only_their_rows_and_a_wrong_position_writes_nothing():
    block = torch.tensor([1, 0, 2, 7, 4, 5]), torch.randn(HEADS, 6, WIDTH)
    one = torch.tensor([PLACES - 1]), torch.randn(HEADS, 1, WIDTH)
    inputs, eager = {"block": block, "one": one, "peek": ()}, Caches()
    model = npu_compile.compile(
        Caches(), entry=list(inputs), inputs=inputs, lanes=2, strict=True, simulator="model"
    )
    for entry in ("block", "one"):
        eager(*inputs[entry])
        assert model.run(*inputs[entry], entry=entry).dma_bytes < HEADS * PLACES * WIDTH * 4
    with pytest.raises(
        CompileError, match="past the end of 'keys0', which has 512 places; it is 512"
    ):
        model(torch.tensor([3, 3, 3, 3, 3, PLACES]), block[1], entry="block")
    np.testing.assert_array_equal(model(entry="peek"), eager.peek())

    # The host refused that call, so the firmware is shown it here.
    program = load_program(model.folder)
    machine = ModelledMachine(program.executable(model.folder), model.folder / "hw", program.memory)
    loads = {"argument0": np.int64(range(6)).tobytes(), "argument1": block[1].numpy().tobytes()}
    machine.simulate(loads, {}, Conditions())
    wrong = {"argument0": np.int64(range(PLACES - 5, PLACES + 1)).tobytes()}
    machine.write(machine.symbols["npu_fresh"], bytes(4))
    before = machine.state()
    with pytest.raises(CompileError, match="past the end of 'keys0'"):
        machine.call(wrong, {}, Conditions())
    assert machine.state() == before


class Attention(torch.nn.Module):
    """The prompt's mask comes from a table. A token's is added, and it counts its own position."""

    def __init__(self):
        super().__init__()
        self.register_buffer("keys", torch.zeros(1, HEADS, PLACES, WIDTH))
        self.register_buffer("values", torch.zeros(1, HEADS, PLACES, WIDTH))
        self.register_buffer("length", torch.tensor([0]))
        self.register_buffer("mask", torch.ones(PLACES, PLACES, dtype=torch.bool).tril())

    def prefill(self, x, at):
        self.keys[:, :, at], self.values[:, :, at] = x, x.flip(-1)
        self.length.copy_(at[-1:] + 1)
        scores = (x @ self.keys.transpose(-1, -2)).masked_fill(~self.mask[at], -torch.inf)
        return scores.softmax(-1) @ self.values

    def forward(self, x):
        self.keys.index_copy_(2, self.length, x)
        self.values.index_copy_(2, self.length, x)
        self.length += 1
        mask = torch.where(torch.arange(PLACES) < self.length, 0, torch.finfo(x.dtype).min)
        return (x @ self.keys.transpose(-1, -2) / 2 + mask).softmax(-1) @ self.values


def test_attention_costs_what_the_cache_holds_so_far():
    torch.manual_seed(0)
    prompt, token = torch.randn(1, HEADS, 3, WIDTH), torch.randn(1, HEADS, 1, WIDTH)
    inputs, eager = {"prefill": (prompt, torch.arange(3)), "decode": token}, Attention()
    hardware = {"matrix": "1x4x1", "lanes": 2, "settings": {"pipeline.depth": 120}}
    model = npu_compile.compile(
        Attention(), entry=list(inputs), inputs=inputs, strict=True, simulator="model", **hardware
    )
    cycles = []
    for first in (0, 40, PLACES - 4):
        at = torch.arange(first, first + 3)
        runs = model.run(prompt, at, entry="prefill"), model.run(token, entry="decode")
        for run, expected in zip(runs, (eager.prefill(prompt, at), eager(token)), strict=True):
            np.testing.assert_allclose(run.outputs[0], expected, atol=1e-4)
        cycles.append(np.array([run.cycles for run in runs]))
    assert (4 * cycles[0] < cycles[-1]).all()
    with pytest.raises(CompileError, match="which has 512 places; it is 512"):
        model(token, entry="decode")

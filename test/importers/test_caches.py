"""Buffers that a PyTorch module writes, and the usual ways to update a cache of keys."""

import numpy as np
import pytest

import npu_compile
from npu_compile import CompileError

torch = pytest.importorskip("torch")

HEADS, PLACES, WIDTH = 2, 512, 4


def spread(at):
    return at.view(1, -1, 1).expand(HEADS, -1, WIDTH)


def by_tuples(cache, at, keys):
    cache[torch.arange(HEADS)[:, None], at[None, :]] = keys


def by_slices(cache, _, keys):
    cache[:, 3 : 3 + keys.shape[1]] = keys
    cache[:, -1] = keys[:, 0]


UPDATES = (
    lambda cache, at, keys: cache.index_copy_(1, at, keys),
    lambda cache, at, keys: cache.scatter_(1, spread(at), keys),
    lambda cache, at, keys: cache.index_add_(1, at[:1] + torch.arange(len(at)), keys),
    by_tuples,
    by_slices,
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

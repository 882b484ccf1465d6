from itertools import combinations

from hypothesis import given, settings
from hypothesis import strategies as st

from npu_compile.lowering.packing import Block, pack

BLOCKS = st.builds(
    lambda size, first, length: Block(size, first, first + length),
    st.integers(0, 300),
    st.integers(0, 12),
    st.integers(0, 5),
)


@settings(derandomize=True, database=None, deadline=None)
@given(st.lists(BLOCKS, max_size=20), st.sampled_from([1, 8, 128]))
def test_live_blocks_never_overlap(blocks, alignment):
    packing = pack(blocks, alignment)
    placed = [(b, set(range(at, at + b.size))) for b, at in zip(blocks, packing.offsets)]
    assert all(at % alignment == 0 for at in packing.offsets)
    assert all(max(cells, default=-1) < packing.size for _, cells in placed)
    for (a, a_cells), (b, b_cells) in combinations(placed, 2):
        assert a.last < b.first or b.last < a.first or not a_cells & b_cells


def test_a_chain_needs_two_buffers():
    assert pack([Block(100, step, step + 1) for step in range(50)], 4).size == 200

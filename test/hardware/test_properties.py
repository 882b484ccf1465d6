"""Yosys proves the FIFO and the arbiter, and finds a counterexample in each mutant of them."""

import shutil
import subprocess
from pathlib import Path

import pytest

from helpers.npu_designs import design

PROPERTIES = Path(__file__).parent / "properties"
USED = ["params_pkg", "pkg", "stall", "handshake", "fifo", "prefix", "arbiter"]


def proves(folder, block, parameters="", lemma="", mutation=None):
    """By induction from reset. An attempt that ends without a verdict fails the test."""
    files = [Path(shutil.copy(design("broadcast").hw / f"rtl/npu_{n}.sv", folder)) for n in USED]
    files.append(Path(shutil.copy(PROPERTIES / f"{block}_properties.sv", folder)))
    if mutation:
        source = (folder / f"npu_{block}.sv").read_text()
        assert source.count(mutation[0]) == 1
        (folder / f"npu_{block}.sv").write_text(source.replace(*mutation))
    names = " ".join(path.name for path in files)
    script = f"""
        read_slang -D SYNTHESIS --top {block}_properties {parameters} {names}
        memory_collect; memory_map; opt -fast; async2sync; dffunmap
        sat -tempinduct -maxsteps 8 -set-at 1 rst_ni 0 -prove holds_o 1 {lemma}
    """
    (folder / "proof.ys").write_text(script)
    done = subprocess.run(["yosys", "proof.ys"], cwd=folder, capture_output=True, text=True)
    proven = "Induction step proven: SUCCESS" in done.stdout
    assert proven or "model found for base case: FAIL" in done.stdout, done.stdout[-2000:]
    return proven


@pytest.mark.parametrize("falls_through", [0, 1])
@pytest.mark.parametrize("depth", [1, 2, 3, 8])
def test_fifo_keeps_order_and_bounds(tmp_path, depth, falls_through):
    parameters = f"-G Depth={depth} -G FallThrough={falls_through}"
    assert proves(tmp_path, "fifo", parameters, lemma="-prove lemma_o 1")


@pytest.mark.parametrize(
    "mutation",
    [
        ("entries_q[head_q]", "entries_q[tail_q]"),
        ("if (push) entries_q", "if (valid_i) entries_q"),
        ("push && following(tail_q) == head_q", "1'b0"),
    ],
    ids=["order", "loss", "bounds"],
)
def test_broken_fifo_is_refuted(tmp_path, mutation):
    assert not proves(tmp_path, "fifo", "-G Depth=3", mutation=mutation)


def test_arbiter_keeps_its_rules(tmp_path):
    assert proves(tmp_path, "arbiter")


@pytest.mark.parametrize(
    "mutation",
    [
        ("bids[p] & ~claimed[p-1]", "bids[p] & ~bids[p-1]"),
        ("same[p] = requests_i[p].banks & ", "same[p] = "),
        ("bids[p] &= ~urgent", "bids[p] &= '1"),
        ("~(requests_i[p].ahead & pressing)", "~requests_i[p].ahead"),
    ],
    ids=["two-grants", "unasked", "priority", "idle"],
)
def test_broken_arbiter_is_refuted(tmp_path, mutation):
    assert not proves(tmp_path, "arbiter", mutation=mutation)

"""Space-time matrices: which are refused, and the links that the others get."""

import re

import pytest

from helpers.npu_designs import design
from npu_compile.hardware.arrays.dataflow import PRESETS, check_shape, read_dataflow
from npu_compile.support.errors import CompileError


@pytest.mark.parametrize("name", PRESETS)
def test_preset_is_a_legal_matrix(name):
    assert read_dataflow([list(row) for row in PRESETS[name]]) == read_dataflow(name)


@pytest.mark.parametrize(
    ("setting", "message"),
    [
        ("row-stationary", "there is no dataflow 'row-stationary'"),
        ([], "has 1 to 4 rows of 3 integers"),
        ([[1, 0], [0, 1]], "has 1 to 4 rows of 3 integers"),
        ([[1, 0, 0], [0, 1, 0], [1, 1, -1]], r"accumulation along K \(0, 0, 1\): a value would be"),
        ([[0, 0, 1], [0, 1, 0], [1, 1, -1]], r"accumulation along K \(0, 0, 1\): a value would be"),
        ([[1, 0, 0], [0, 1, 0], [1, 1, 0]], "accumulation along K .* one PE in one cycle"),
        ([[0, 1, 0], [0, 0, 1], [0, 1, 1]], "reuse of b along M .* one PE in one cycle"),
        ([[1, 0, 0], [0, 2, 0], [1, 1, 1]], r"reuse of a along N .* link of \(0, 2\)"),
        ([[1, 0, 0], [0, 1, 0], [9, 1, 1]], "reuse of b along M .* at most 8 registers, not 9"),
        ([[1, 0, -1], [0, 1, -1], [1, 1, 1]], "points of one block would share a PE"),
    ],
)
def test_illegal_matrix(setting, message):
    with pytest.raises(CompileError, match=message):
        read_dataflow(setting)


def test_a_loop_that_runs_in_time_cannot_be_unrolled():
    with pytest.raises(CompileError, match=r"(?s)runs the K loop in time.*such as 8x4x1"):
        check_shape(read_dataflow("output-stationary"), (8, 4, 2))


def operand_wires(name, port):
    """For each PE, the wire on one of its ports, and for each register, its input."""
    (path,) = (design(name).hw / "rtl").glob("*_matrix_array.sv")
    text = path.read_text()
    found = re.findall(rf"u_pe_(\d)_(\d) \(.*?\.{port} +\((.*?)\)", text, re.DOTALL)
    return {(int(i), int(j)): wire for i, j, wire in found}, dict(
        re.findall(r"(\w+) <= (.*);", text)
    )


def test_systolic_operands_come_from_the_neighbour():
    a, registers = operand_wires("output-stationary", "a_0_i")
    b, _ = operand_wires("output-stationary", "b_0_i")
    for i in range(4):
        for j in range(1, 4):
            assert registers[a[i, j]] == a[i, j - 1]
            assert registers[b[j, i]] == b[j - 1, i]


def test_negative_delay_runs_backwards():
    b, registers = operand_wires("backwards", "b_0_i")
    assert registers[b[0, 1]] == b[1, 1]


def test_broadcast_operands_share_a_wire():
    a, _ = operand_wires("broadcast", "a_3_i")  # The window has the first three.
    assert [len({a[i, j] for j in range(4)}) for i in range(4)] == [1] * 4

"""Space-time matrices: where in the array, and when, each point of a block is computed.

A matrix has one column for each of the loops M, N and K. Its last row gives a point's delay in
cycles, and the rows above give the coordinates of its PE.
"""

from dataclasses import dataclass

import numpy as np

from npu_compile.support.errors import CompileError

LOOPS = "MNK"
PRESETS = {
    "broadcast": ((1, 0, 0), (0, 1, 0), (0, 0, 1), (0, 0, 0)),
    "output-stationary": ((1, 0, 0), (0, 1, 0), (1, 1, 1)),
    "weight-stationary": ((0, 1, 0), (0, 0, 1), (1, 1, 1)),
}
# Along each loop, this passes from one point to the next.
DEPENDENCES = (
    "the reuse of b along M (1, 0, 0)",
    "the reuse of a along N (0, 1, 0)",
    "the accumulation along K (0, 0, 1)",
)
LONGEST_LINK = 8  # A link holds at most so many registers.

Shape = tuple[int, int, int]


@dataclass(frozen=True)
class Dataflow:
    matrix: tuple[tuple[int, ...], ...]

    @property
    def delays(self) -> tuple[int, ...]:
        """Counts the registers on each loop's links. 0 is a shared wire; less runs backwards."""
        return self.matrix[-1]

    def link(self, loop: int) -> tuple[int, ...]:
        """The step between the PEs of neighbouring points along `loop`."""
        return tuple(row[loop] for row in self.matrix[:-1])

    def in_space(self, loop: int) -> bool:
        return any(self.link(loop))

    def path(self, loop: int, size: int) -> list[int]:
        """The positions along `loop`, in the order in which an operand visits them."""
        return list(range(size))[:: -1 if self.delays[loop] < 0 else 1]


def read_dataflow(setting: str | list[list[int]]) -> Dataflow:
    """The dataflow that `matrix.dataflow` names, if an array can have it."""
    if isinstance(setting, str):
        if setting not in PRESETS:
            raise CompileError(
                f"matrix.dataflow: there is no dataflow '{setting}'",
                remedy=f"choose {', '.join(PRESETS)}, or give a space-time matrix",
            )
        return Dataflow(PRESETS[setting])
    if not 1 <= len(setting) <= 4 or any(len(row) != len(LOOPS) for row in setting):
        raise CompileError(
            "matrix.dataflow: a space-time matrix has 1 to 4 rows of 3 integers",
            remedy="give a row for each axis of the array and a last one for time, with columns "
            "for M, N and K: [[1, 0, 0], [0, 1, 0], [1, 1, 1]] is output-stationary",
        )
    dataflow = Dataflow(tuple(map(tuple, setting)))
    for loop in range(len(LOOPS)):
        _check_dependence(dataflow, loop)
    _check_placement(dataflow)
    return dataflow


def check_shape(dataflow: Dataflow, shape: Shape) -> None:
    for loop, size in enumerate(shape):
        if size > 1 and not dataflow.in_space(loop):
            fitting = (n if dataflow.in_space(k) else 1 for k, n in enumerate(shape))
            raise CompileError(
                f"matrix.dataflow runs the {LOOPS[loop]} loop in time, within one PE, "
                f"but matrix.shape unrolls it {size} times",
                remedy=f"use a shape such as {'x'.join(map(str, fitting))}, or another dataflow",
            )


def _check_dependence(dataflow: Dataflow, loop: int) -> None:
    delay, link, name = dataflow.delays[loop], dataflow.link(loop), LOOPS[loop]

    def broken(why: str, remedy: str) -> CompileError:
        return CompileError(f"matrix.dataflow breaks {DEPENDENCES[loop]}: {why}", remedy=remedy)

    if delay < 0 and (name == "K" or not any(link)):
        raise broken(
            "a value would be used before the step that comes first in the source",
            f"make the {name} entry of the last row positive",
        )
    if delay == 0 and not any(link):
        raise broken(
            "both of its ends fall on one PE in one cycle",
            f"give {name} a delay in the last row, or an axis of the array in another",
        )
    if any(abs(step) > 1 for step in link):
        raise broken(
            f"it would need a link of {link}, which does not join neighbouring PEs",
            f"keep the {name} entries of all rows but the last between -1 and 1",
        )
    if abs(delay) > LONGEST_LINK:
        raise broken(
            f"a link holds at most {LONGEST_LINK} registers, not {abs(delay)}",
            f"make the {name} entry of the last row smaller",
        )


def _check_placement(dataflow: Dataflow) -> None:
    """The array takes a whole block every cycle, so no two of its points may share a PE."""
    loops = [loop for loop in range(len(LOOPS)) if dataflow.in_space(loop)]
    if loops and np.linalg.matrix_rank([dataflow.link(loop) for loop in loops]) < len(loops):
        raise CompileError(
            f"matrix.dataflow puts {' and '.join(DEPENDENCES[loop] for loop in loops)} on links "
            "that are not independent, so points of one block would share a PE",
            remedy="add a row for another axis of the array, or run one loop in time: "
            "zeros in its column but for the last row",
        )

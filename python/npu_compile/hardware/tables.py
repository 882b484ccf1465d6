"""Gives the lanes a table where that makes area times time smaller."""

from collections.abc import Sequence
from itertools import product

from npu_compile.fusion.graph import NestNode
from npu_compile.fusion.lookups import CORE_PER_LOOKUP, cycles_saved, table_size
from npu_compile.hardware.worth import Weigher
from npu_compile.kernel.lookups import TableSize
from npu_compile.pe.cost import LEG

STORED_BIT = 30  # A flip-flop with an enable has so many transistors.


def earning_a_table(weigher: Weigher, nodes: Sequence[NestNode]) -> list[NestNode]:
    """Tries each size of table, and none. It returns the look-ups that the best one serves."""
    if not nodes:
        return []
    lanes = weigher.architecture.vector.lanes
    area = weigher.area(())
    cycles = weigher.cycles(weigher.graph) + CORE_PER_LOOKUP * sum(node.nest.size for node in nodes)

    def served(table: TableSize) -> list[NestNode]:
        fitting = (node for node in nodes if table.holds(table_size(node)))
        return [node for node in fitting if cycles_saved(node, table, lanes) > 0]

    def cost(table: TableSize) -> float:
        more = 32 * table.words * (STORED_BIT + LEG * lanes)
        return (area + more) * (cycles - sum(cycles_saved(n, table, lanes) for n in served(table)))

    entries, planes = (sorted(set(each)) for each in zip(*map(table_size, nodes), strict=True))
    best = min((TableSize(*size) for size in product(entries, planes)), key=cost)
    return served(best) if cost(best) < area * cycles else []

"""Minimises a weighted sum of integers that must keep their distances: the problem of retiming.

It is the dual of a minimum-cost flow. A node of negative weight gains by rising, but takes along
every node that is already at its least distance above it. So it sends its gain along those tight
links, to pay off nodes of positive weight or to be lost at a fixed node. The nodes that a gain can
reach without being used up are one side of a minimum cut, and they rise together.

For example, an adder with 33 result bits is worth -33, and each of its 32-bit operands +32. They
use up its gain, so it stays before the register. An extension from 8 bits to 32 would move past it.
"""

from collections import defaultdict, deque
from collections.abc import Container, Iterator, Mapping
from itertools import pairwise

Gaps = Mapping[int, Mapping[int, int]]  # Node b is at least `gaps[a][b]` above node a. No cycles.


def cheapest(
    lowest: Mapping[int, int], weights: Mapping[int, int], gaps: Gaps, fixed: Container[int]
) -> dict[int, int]:
    """`lowest` is the least solution. Of the cheapest solutions, this gives the least."""
    flow = _Flow(lowest, weights, gaps, fixed)
    while eager := [node for node, weight in flow.left.items() if weight < 0]:
        rising: set[int] = set()
        for node in eager:
            while flow.left[node] < 0 and node not in rising:
                flow.send(node, rising)
        for node in rising:
            flow.values[node] += 1
    return flow.values


class _Flow:
    def __init__(
        self,
        lowest: Mapping[int, int],
        weights: Mapping[int, int],
        gaps: Gaps,
        fixed: Container[int],
    ) -> None:
        self.values, self.gaps, self.fixed = dict(lowest), gaps, fixed
        self.left = {node: 0 if node in fixed else weights.get(node, 0) for node in lowest}
        self.received: dict[int, dict[int, int]] = defaultdict(dict)

    def send(self, start: int, rising: set[int]) -> None:
        """Sends gain along one shortest path. If there is none, all that it reached will rise."""
        parents, queue = {start: start}, deque([start])
        while queue:
            tail = queue.popleft()
            for head in self._links(tail):
                if head not in parents and head not in rising:
                    parents[head] = tail
                    if head in self.fixed or self.left[head] > 0:
                        path = [head]
                        while path[-1] != start:
                            path.append(parents[path[-1]])
                        self._push(path[::-1])
                        return
                    queue.append(head)
        rising.update(parents)

    def _links(self, tail: int) -> Iterator[int]:
        values, level = self.values, self.values[tail]
        yield from (head for head, gap in self.gaps[tail].items() if values[head] == level + gap)
        yield from (head for head, amount in self.received[tail].items() if amount)

    def _push(self, path: list[int]) -> None:
        start, end, received = path[0], path[-1], self.received
        limits = [received[a][b] for a, b in pairwise(path) if b not in self.gaps[a]]
        amount = min((-self.left[start], *limits, *([] if end in self.fixed else [self.left[end]])))
        for tail, head in pairwise(path):
            if head in self.gaps[tail]:
                received[head][tail] = received[head].get(tail, 0) + amount
            else:
                received[tail][head] -= amount
        self.left[start] += amount
        if end not in self.fixed:
            self.left[end] -= amount

"""Searches a PE, from its outputs back, for settings under which it computes a graph.

Finding each part's ways, as if nothing else used the PE, rules most of it out. A bounded
backtracking search then picks ways that agree.
"""

from collections import Counter
from typing import Any

from npu_compile.kernel.formats import FORMATS
from npu_compile.pe.datapath import Argument, Datapath, Feed, Literal, Mapping
from npu_compile.pe.mapping.ways import KnownBits, ResultGoal, Setting, Way, Ways, output_key
from npu_compile.pe.unit_graph import REGISTER, STREAM, UnitGraph
from npu_compile.pe.units import KINDS

MOST_STEPS = 2_000
Settings = dict[object, Any]


def search(datapath: Datapath, graph: UnitGraph) -> Mapping | None:
    if not _has_room(datapath, graph):
        return None
    ways = Ways(datapath, graph)
    settings = _solve([ways.of(ResultGoal(result)) for result in range(len(graph.results))])
    if settings is None:
        return None
    feeds = tuple(_feed(settings.get(source)) for source in range(datapath.first_unit))
    ports = {settings.get(output_key(port)): port for port in range(len(datapath.outputs))}
    return Mapping(
        tuple(settings.get(choice, 0) for choice in datapath.choices),
        feeds[: len(datapath.streams)],
        feeds[len(datapath.streams) :],
        tuple(ports[result] for result in range(len(graph.results))),
    )


def _feed(setting: int | KnownBits | None) -> Feed:
    if isinstance(setting, KnownBits):
        return Literal(setting.bits)
    return None if setting is None else Argument(setting)


def _has_room(datapath: Datapath, graph: UnitGraph) -> bool:
    have = Counter(unit.kind for unit in datapath.units)
    have.update({STREAM: len(datapath.streams), REGISTER: datapath.first_unit})
    for form in FORMATS:
        have.update(dict.fromkeys((f"{form}_adder", f"{form}_multiplier"), have[f"{form}_fma"]))
    live = (node for node, used in zip(graph.nodes, graph.used_bits(), strict=True) if used)
    return Counter(KINDS.get(node.mode, node.mode) for node in live) <= have


def _solve(goals: list[list[Way]]) -> Settings | None:
    """Searches depth first, always on the goal with the fewest ways left. A goal lists its ways."""
    stack: list[tuple[Settings, list[list[Way]], frozenset[int]]] = [({}, goals, frozenset())]
    for _ in range(MOST_STEPS):
        if not stack:
            break
        settings, waiting, met = stack.pop()
        if not waiting:
            return settings
        left = ([way for way in goal if _allows(settings, way.setting)] for goal in waiting)
        goal, ways = min(zip(waiting, left, strict=True), key=lambda each: len(each[1]))
        met |= {id(goal)}
        for way in reversed(ways):
            remaining = [each for each in (*way.rest, *waiting) if id(each) not in met]
            stack.append((_applied(settings, way.setting), remaining, met))
    return None


def _allows(settings: Settings, setting: Setting) -> bool:
    key, value = setting
    old = settings.get(key, value)
    if isinstance(old, KnownBits) and isinstance(value, KnownBits):
        return not (old.bits ^ value.bits) & old.mask & value.mask
    return bool(old == value)


def _applied(settings: Settings, setting: Setting) -> Settings:
    key, value = setting
    if isinstance(old := settings.get(key), KnownBits) and isinstance(value, KnownBits):
        value = KnownBits(old.mask | value.mask, old.bits | value.bits)
    return settings | {key: value}

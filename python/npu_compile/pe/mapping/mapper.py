"""Settings that make an existing PE compute a kernel: looked up if possible, else searched for."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from npu_compile.kernel.bits import ones
from npu_compile.kernel.canonical import canonical, template
from npu_compile.kernel.channels import with_streamed_scale
from npu_compile.kernel.kernel import Constant, Kernel, Operation
from npu_compile.kernel.learned import with_wired_headroom
from npu_compile.kernel.queries import has_units
from npu_compile.pe.datapath import Argument, Datapath, Feed, Literal, Mapping
from npu_compile.pe.lower import ANY_TERMS, FEW_TERMS, POWERS_OF_TWO, lower
from npu_compile.pe.mapping.backtrack import search
from npu_compile.pe.unit_graph import UnitGraph


def map_kernel(datapath: Datapath, kernel: Kernel) -> Mapping | None:
    if kernel not in datapath.tried:
        datapath.tried[kernel] = _map(datapath, kernel) or _map_per_channel(datapath, kernel)
    return datapath.tried[kernel]


def _map_per_channel(datapath: Datapath, kernel: Kernel) -> Mapping | None:
    if not has_units(kernel) or (found := with_streamed_scale(kernel)) is None:
        return None
    if (mapping := _map(datapath, found[0])) is None:
        return None
    scale = {Argument(n): Literal(bits) for n, bits in enumerate(found[1], len(kernel.inputs))}
    streams = (scale.get(f, f) if isinstance(f, Argument) else f for f in mapping.streams)
    return replace(mapping, streams=tuple(streams))


def _map(datapath: Datapath, kernel: Kernel) -> Mapping | None:
    if not has_units(kernel) or len(kernel.results) > len(datapath.outputs):
        return None
    for form in dict.fromkeys((kernel, with_wired_headroom(kernel))):
        if found := _look_up(datapath, form):
            return found
    for graph in _graphs(datapath, kernel):
        if graph not in datapath.tried:
            datapath.tried[graph] = search(datapath, graph)
        if found := datapath.tried[graph]:
            return found
    return None


def _look_up(datapath: Datapath, kernel: Kernel) -> Mapping | None:
    for every_constant in (False, True):
        general, constants = template(kernel, every_constant)
        form = canonical(general, datapath.fixed_streams)
        if form.kernel in datapath.catalogue:
            known, mapping = datapath.catalogue[form.kernel]
            inputs = dict(zip(known.inputs, form.inputs, strict=True))
            results = dict(zip(known.results, form.results, strict=True))
            moved = carried_over(mapping, inputs, [results[k] for k in range(len(results))])
            return _with_constants(datapath, moved, len(kernel.inputs), constants)
    return None


def carried_over(
    mapping: Mapping, inputs: Sequence[int] | dict[int, int], results: Sequence[int]
) -> Mapping:
    """The mapping of a kernel whose inputs and results have these new numbers."""

    def moved(feeds: tuple[Feed, ...]) -> tuple[Feed, ...]:
        return tuple(Argument(inputs[f.number]) if isinstance(f, Argument) else f for f in feeds)

    ports = tuple(port for _, port in sorted(zip(results, mapping.results, strict=True)))
    return Mapping(mapping.switches, moved(mapping.streams), moved(mapping.registers), ports)


def _with_constants(
    datapath: Datapath, mapping: Mapping, inputs: int, constants: Sequence[int]
) -> Mapping:
    """Feeds a template's further inputs with the constants that they stand for."""
    registers = tuple(
        Literal(constants[feed.number - inputs] & ones(width))
        if isinstance(feed, Argument) and feed.number >= inputs
        else feed
        for feed, width in zip(mapping.registers, datapath.registers, strict=True)
    )
    return replace(mapping, registers=registers)


def _graphs(datapath: Datapath, kernel: Kernel) -> Iterator[UnitGraph]:
    """Lowerings to try: an operation on a constant may be wiring in this PE, or take a unit."""
    learned = {
        n for n, node in enumerate(kernel.nodes) if isinstance(node, Constant) and node.learned
    }
    trained = {
        number
        for number, node in enumerate(kernel.nodes)
        if isinstance(node, Operation) and not learned.isdisjoint(node.operands)
    }
    has_factors = any(operation.name == "arith.muli" for operation in kernel.operations)
    seen, kinds = set(), {unit.kind for unit in datapath.units}
    for most_terms, kept in (
        *([(POWERS_OF_TWO, trained)] if trained else []),
        (POWERS_OF_TWO, ()),
        *([(FEW_TERMS, ()), (ANY_TERMS, ())] if has_factors else []),
        (POWERS_OF_TWO, range(len(kernel.nodes))),
    ):
        if (graph := lower(kernel, most_terms, kept, kinds)) not in seen:
            seen.add(graph)
            yield graph

"""Writes a nest as one generic for each job, or for each part that the core must do."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from math import prod
from typing import cast

from torch_mlir import ir

from npu_compile.dialects import marks
from npu_compile.dialects.base import ancestors, source_location
from npu_compile.fusion.allowance import cut_at_large_units, needs, one_of_each
from npu_compile.kernel.kernel import Input, Kernel, Operation
from npu_compile.kernel.queries import describe, has_units
from npu_compile.nest.contraction import cut, fed_to_accumulators
from npu_compile.nest.lookups import with_tables_in_memory
from npu_compile.nest.nest import Nest, Operand, copy_nest, elementwise_nest
from npu_compile.nest.tables import Tensor
from npu_compile.nest.write import dense_temporary, with_index_tables, write_nest
from npu_compile.npu.bytewise import bytewise, inside_rescales
from npu_compile.npu.execution import constant_steps
from npu_compile.npu.pe_settings import Settings, forms_of, mapped, settings_of, vector_settings
from npu_compile.pe.datapath import Datapath
from npu_compile.pe.split import Origin, Piece, Split, split_kernel
from npu_compile.support.errors import CompileError, Location
from npu_compile.support.units import Unit
from npu_compile.target.description import VectorEngine

SEVERAL_JOBS = "its body takes several jobs"
LONG_BODY = 12  # With more operations, each further form would take seconds to search.


@dataclass(frozen=True)
class Assignment:
    """The unit that runs a nest, why it does, and how its PE is set."""

    unit: Unit
    reason: str
    settings: Settings | None = None


def write_assigned(
    nest: Nest[Tensor], assignment: Assignment, name: str, fused: Sequence[str] = ()
) -> list[ir.Value]:
    op, places = write_nest(with_tables_in_memory(nest) if assignment.unit == Unit.CORE else nest)
    marks.put(op, marks.NAME, name)
    marks.assign(op, assignment.unit, assignment.reason)
    repeats = prod(len(constant_steps(loop) or [0]) for loop in ancestors(op))
    marks.put(op, marks.WORK, nest.size * repeats)
    marks.add_fused(op, fused)
    if assignment.settings:
        marks.put(
            op, marks.SETTINGS, assignment.settings.renumbered(places.__getitem__).attribute()
        )
    return list(op.results)


def write_pieces(
    nest: Nest[Tensor], engine: VectorEngine | None, name: str, fused: Sequence[str], strict: bool
) -> list[ir.Value]:
    """Writes a nest whose body no engine runs as one job."""
    streamed = with_index_tables(nest)
    split = _split(engine, streamed.kernel)
    on_core = [piece for piece in split.pieces if piece.on_core]
    if strict and on_core:
        raise _refusal(on_core[0], name)
    if len(on_core) == len(split.pieces) or (on_core and nest.reduced):
        return write_assigned(nest, Assignment(Unit.CORE, _missing(on_core[0])), name, fused)
    if nest.reduced:
        return _write_reduction(streamed, engine, name, strict)
    return _write_elementwise(streamed, split, engine, name)


def has_a_stranded_rescale(engine: VectorEngine | None, kernel: Kernel) -> bool:
    """Whether it rescales to more than a byte, and needs the core unless it does so bytewise."""
    if bytewise(kernel) is None or vector_settings(engine, kernel):
        return False
    return _uses_the_core(_fewest_jobs(engine, kernel))


def _uses_the_core(split: Split) -> bool:
    return any(piece.on_core for piece in split.pieces)


def _split(engine: VectorEngine | None, kernel: Kernel) -> Split:
    split = _fewest_jobs(engine, kernel)
    return (split_in_bytes(engine, kernel) or split) if _uses_the_core(split) else split


def split_in_bytes(engine: VectorEngine | None, kernel: Kernel) -> Split | None:
    if engine is None or (found := bytewise(kernel)) is None:
        return None
    forms = forms_of(found, engine.datapath)
    splits = (split_kernel(engine.datapath, form, inner=inside_rescales(form)) for form in forms)
    return next((split for split in splits if not _uses_the_core(split)), None)


def _fewest_jobs(engine: VectorEngine | None, kernel: Kernel) -> Split:
    datapath = engine.datapath if engine else Datapath.empty()
    splits = []
    if cut := cut_at_large_units(kernel):  # The PE may have been made for just these pieces.
        pieces = tuple(replace(p, mapping=mapped(datapath, p.kernel)) for p in cut.pieces)
        if all(piece.mapping for piece in pieces):
            splits.append(replace(cut, pieces=pieces))
    allowance = needs(each.kernel for each in datapath.kernels)
    if splits and allowance == one_of_each(allowance):  # No job could hold more.
        return splits[0]
    searched = []
    for form in forms_of(kernel, datapath):
        searched.append(split_kernel(datapath, form))
        if len(form.operations) > LONG_BODY and not _uses_the_core(searched[-1]):
            break
    return min(
        [*searched, *splits],
        key=lambda s: (sum(piece.on_core for piece in s.pieces), len(s.pieces)),
    )


def _write_elementwise(
    nest: Nest[Tensor], split: Split, engine: VectorEngine | None, name: str
) -> list[ir.Value]:
    """Writes a generic for each piece. The values between pieces go through temporaries."""
    pieces, origins = split.pieces, split.results
    made = {Origin(None, n): operand for n, operand in enumerate(nest.inputs)}
    results: dict[int, ir.Value] = {}
    for number, piece in enumerate(pieces):
        # Only the last piece may write a destination: on memrefs, it can be an input too.
        last = number == len(pieces) - 1
        own = [Origin(number, n) for n in range(len(piece.kernel.results))]
        direct = {origins.index(o): n for n, o in enumerate(own) if last and o in origins}
        outputs = [_temporary(nest, piece.kernel.nodes[n].type) for n in piece.kernel.results]
        for result, n in direct.items():
            outputs[n] = nest.outputs[result]
        inputs = [made[origin] for origin in piece.sources]
        part = elementwise_nest(nest.bounds, inputs, outputs, piece.kernel)
        if engine and piece.mapping:
            settings = settings_of(engine, piece.mapping, piece.kernel)
            assignment = Assignment(Unit.VECTOR, SEVERAL_JOBS, settings)
        else:
            assignment = Assignment(Unit.CORE, _missing(piece))
        values = write_assigned(part, assignment, f"{name}/{number + 1}")
        values = values or [output.source for output in outputs]
        made |= {o: replace(out, source=v) for o, out, v in zip(own, outputs, values, strict=True)}
        results |= {result: values[n] for result, n in direct.items()}
    for result, origin in enumerate(origins):
        if result not in results:
            element = Input(nest.kernel.nodes[nest.kernel.results[result]].type)
            op, _ = write_nest(copy_nest(nest.bounds, element, made[origin], nest.outputs[result]))
            results[result] = op.result if len(op.results) else op.operands[-1]
    values = [results[result] for result in range(len(origins))]
    return [value for value in values if isinstance(value.type, ir.RankedTensorType)]


def _write_reduction(
    nest: Nest[Tensor], engine: VectorEngine | None, name: str, strict: bool
) -> list[ir.Value]:
    computed, tail = _terms_and_tail(nest)
    if not computed or vector_settings(engine, tail) is None:
        reason = "the part of its body that updates the accumulators does not fit one job"
        if strict:
            remedy = "add this operation to --ops and make the NPU again, or leave out --strict"
            raise CompileError(f"'{name}' cannot run on this NPU: {reason}", _here(), remedy)
        return write_assigned(nest, Assignment(Unit.CORE, reason), name)
    rest = with_terms_stored(nest, engine, name)
    settings = vector_settings(engine, rest.kernel)
    return write_assigned(rest, Assignment(Unit.VECTOR, SEVERAL_JOBS, settings), name)


def _terms_and_tail(nest: Nest[Tensor]) -> tuple[list[int], Kernel]:
    """Returns the nodes that feed the accumulators, and the body with those as further inputs."""
    computed = [number for number in fed_to_accumulators(nest) if number >= len(nest.inputs)]
    return computed, cut(nest.kernel, [*range(len(nest.inputs)), *computed], nest.kernel.results)


def with_terms_stored(nest: Nest[Tensor], engine: VectorEngine | None, name: str) -> Nest[Tensor]:
    """Writes jobs for what a reduction's accumulators are fed, and returns what reduces that."""
    kernel, (computed, tail) = nest.kernel, _terms_and_tail(nest)
    outputs = tuple(_temporary(nest, kernel.nodes[number].type) for number in computed)
    terms = cut(kernel, range(len(nest.inputs)), computed)
    head = elementwise_nest(nest.bounds, nest.inputs, outputs, terms).simplified()
    values = _write_elementwise(head, _split(engine, head.kernel), engine, name)
    if values:
        outputs = tuple(replace(o, source=v) for o, v in zip(outputs, values, strict=True))
    return replace(nest, inputs=(*nest.inputs, *outputs), kernel=tail).simplified()


def _temporary(nest: Nest[Tensor], element: str) -> Operand[Tensor]:
    """Makes room for one element for each iteration, laid out like the largest operand."""
    model = max((*nest.outputs, *nest.inputs), key=lambda o: o.access.elements(nest.bounds)).access
    return dense_temporary(model, nest.bounds, element, nest.outputs[0].source)


def _missing(piece: Piece) -> str:
    missing = cast(Operation, piece.missing)
    if missing.name == "tensor.extract":
        return "the lanes' table cannot hold what its tensor.extract looks up, or does not pay"
    what = describe(missing, piece.kernel)
    return f"this NPU has no unit for {what}" if has_units(piece.kernel) else f"no PE can do {what}"


def _here() -> Location | None:
    return source_location(ir.Location.current)


def _refusal(piece: Piece, name: str) -> CompileError:
    remedy = "leave out --strict to run it on the core"
    if piece.missing and has_units(piece.kernel):
        what = describe(piece.missing, piece.kernel)
        remedy = f"add a linalg operation with {what} to --ops and make the NPU again, or {remedy}"
    location = (piece.missing.location if piece.missing else None) or _here()
    return CompileError(f"'{name}' would run on the core: {_missing(piece)}", location, remedy)

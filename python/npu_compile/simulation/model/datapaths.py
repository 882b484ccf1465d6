"""One cycle of an engine's array as C++, for one setting of its switches."""

from npu_compile.dialects.elements import storage_bits
from npu_compile.simulation.model.sizes import accumulator_bits
from npu_compile.simulation.model.units import pe_body
from npu_compile.target.description import MatrixEngine, VectorEngine

_VECTOR = """#include "units.h"
extern "C" void datapath(uint64_t *__restrict results, const uint64_t *const *streams,
                         const uint64_t *scalars, const uint8_t *table) {{
#pragma clang loop unroll(disable) interleave(disable)
for (int lane = 0; lane < {lanes}; lane++) {{
{body}
{stores}
}}
}}
"""

_MATRIX = """#include "units.h"
using A = uint{a_bits}_t;
using B = uint{b_bits}_t;
using Sum = uint{sum_bits}_t;
constexpr int M = {shape[0]}, N = {shape[1]}, K = {shape[2]}, Taps = {taps};
constexpr bool Reorders = {reorders:d}, Chained = {chained:d};
INLINE Sum combine(A a, B b, const uint64_t *scalars) {{
{combine}
return {combined};
}}
INLINE Sum reduce(Sum a, Sum b, const uint64_t *scalars) {{
{reduce}
return {reduced};
}}
#include "block.h"
"""


def source_of(engine: VectorEngine | MatrixEngine, switches: int) -> str:
    return _vector(engine, switches) if engine.kind == "vector" else _matrix(engine, switches)


def _vector(engine: VectorEngine, switches: int) -> str:
    streams = [f"streams[{k}][lane]" for k in range(len(engine.readers))]
    body, outputs = pe_body(engine.datapath, switches, streams)
    stores = (f"results[{k * engine.lanes} + lane] = {value};" for k, value in enumerate(outputs))
    return _VECTOR.format(lanes=engine.lanes, body=body, stores="\n".join(stores))


def _matrix(engine: MatrixEngine, switches: int) -> str:
    combine, (combined,) = pe_body(engine.combine, switches, "ab")
    rest, scalars = switches >> engine.combine.switch_bits, len(engine.combine.registers)
    reduce, (reduced,) = pe_body(engine.reduce, rest, "ab", scalars)
    return _MATRIX.format(
        a_bits=storage_bits(engine.combine.streams[0]),
        b_bits=storage_bits(engine.combine.streams[1]),
        sum_bits=storage_bits(accumulator_bits(engine)),
        shape=engine.shape,
        taps=engine.window.taps if engine.window else 0,
        reorders=engine.reorders,
        chained=engine.dataflow[-1][2] != 0,
        combine=combine,
        combined=combined,
        reduce=reduce,
        reduced=reduced,
    )

"""All cases, by name. A name begins with the operator that it is about."""

from tflite_sweep import functions, graphs, layers, moves
from tflite_sweep.parts import Maker

FAMILIES = [
    layers.convolutions,
    layers.transposed_convolutions,
    layers.dense_layers,
    layers.matrix_products,
    layers.pools,
    layers.resizes,
    layers.recurrent_layers,
    functions.arithmetic,
    functions.other_binaries,
    functions.unaries,
    functions.conversions,
    functions.softmaxes,
    functions.reductions,
    moves.moves,
    moves.strided_slices,
    moves.lookups,
    graphs.control_flow,
    graphs.idioms,
]


def all_cases(seed=0):
    pairs = [pair for family in FAMILIES for pair in family(Maker(seed))]
    assert len(dict(pairs)) == len(pairs), "two cases have one name"
    return dict(pairs)

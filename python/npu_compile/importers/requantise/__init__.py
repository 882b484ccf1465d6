"""Takes the floats out of a quantised network, so that it ends in the same bodies as TFLite's.

It starts from what `integers.py` leaves: contractions on integers, and other layers between
DequantizeLinear and QuantizeLinear. A layer that no rule covers stays in floats.

Each rule starts at a QuantizeLinear and looks back. `moves.py` takes it past clamps and moves, and
`contractions.py`, `arithmetic.py` and `rows.py` replace what they find there. For a softmax or a
norm, `rows.py` gets its operand from `sums.py`, and an attention's masks from `masks.py`.
"""

from npu_compile.importers import integers
from npu_compile.importers.network import Network
from npu_compile.importers.requantise import arithmetic, contractions, edges, moves, rows
from npu_compile.importers.requantise.signs import make_signed
from npu_compile.importers.rewrite import rewrite


def in_integers(network: Network) -> None:
    weights = [
        layer
        for layer in network.layers
        if layer.meaning == "DequantizeLinear" and layer.outputs[0] in network.constants
    ]
    network.layers = network.needed()  # Layers that are not needed must not count as readers.
    make_signed(network)
    network.layers[:0] = weights
    shared = integers.cancel_round_trip, integers.requantise_in_contraction
    rewrite(network, [*shared, *contractions.RULES, *moves.RULES, *arithmetic.RULES, *rows.RULES])
    rewrite(network, edges.RULES)  # Until now, rules had to see which layers dequantise.

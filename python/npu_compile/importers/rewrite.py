"""Applies rules to the layers of a network, first to last."""

from collections import Counter
from collections.abc import Callable, Sequence

from npu_compile.importers.network import Layer, Network


class Rewriter:
    """What a rule sees of the layers before the one that it is asked to replace."""

    def __init__(self, network: Network) -> None:
        self.network = network
        self.constants, self.kinds, self.new = network.constants, network.kinds, network.new
        self.makers: dict[str, Layer] = {}
        self._readers = Counter([*network.outputs, *(n for x in network.layers for n in x.inputs)])

    @staticmethod
    def of_all(network: Network) -> "Rewriter":
        """One that has seen every layer."""
        graph = Rewriter(network)
        graph.makers = {name: layer for layer in network.layers for name in layer.outputs}
        return graph

    def maker(self, name: str, *meanings: str) -> Layer | None:
        layer = self.makers.get(name)
        return layer if name and layer and layer.meaning in meanings else None

    def sole_maker(self, name: str, *meanings: str) -> Layer | None:
        """The layer that makes a tensor which has only one reader."""
        return None if self.is_shared(name) else self.maker(name, *meanings)

    def is_shared(self, name: str) -> bool:
        return self._readers[name] > 1

    def has_one_result(self, layer: Layer) -> bool:
        return not any(name and self._readers[name] for name in layer.outputs[1:])


Rule = Callable[[Rewriter, Layer], Sequence[Layer] | None]


def rewrite(network: Network, rules: Sequence[Rule]) -> None:
    rewriter, waiting = Rewriter(network), network.layers[::-1]
    network.layers = []
    while waiting:
        layer = waiting.pop()
        if parts := next(filter(None, (rule(rewriter, layer) for rule in rules)), None):
            waiting += reversed(parts)
        else:
            network.layers.append(layer)
            rewriter.makers |= dict.fromkeys(layer.outputs, layer)

"""Makes an NPU for a Hugging Face language model, and lets it continue a prompt.

    python examples/generate.py HuggingFaceTB/SmolLM2-135M-Instruct "The capital of France is" \
        --tokens 16 --weights int4

The text goes to stdout, and each token's cycles to stderr. This needs the extra `transformers`.
"""

import argparse
import gc
import inspect
import logging
import sys
from collections.abc import Iterator
from typing import Any

import numpy as np

import npu_compile

try:
    import torch
    import transformers
except ImportError as missing:
    sys.exit(f"error: {missing}; in the project's folder, run pip install '.[transformers]'")

LONGEST_BLOCK = 32  # So many tokens of the prompt share one pass over the weights.
BUS_BYTES = 32
# With 4-bit weights the bus brings 64 of them a cycle, and the array keeps up with it.
NPU: dict[str, Any] = {"matrix": "1x64x1", "lanes": 16}
SETTINGS = {"memory.bus_bits": 8 * BUS_BYTES, "memory.mib": 1024, "scratchpad.kib": 512}


class FixedCache(transformers.Cache):
    """Writes each layer's keys and values into buffers, at the positions of the new tokens.

    The keys have a column for each position, so that the array scores many positions a cycle.
    """

    def __init__(self, buffers: list[torch.Tensor], positions: torch.Tensor) -> None:
        super().__init__(layers=[])
        self.buffers, self.positions = buffers, positions

    def update(
        self, keys: torch.Tensor, values: torch.Tensor, layer: int, *_: Any, **__: Any
    ) -> Any:
        all_keys, all_values = self.buffers[2 * layer : 2 * layer + 2]
        all_keys.index_copy_(3, self.positions, keys.mT)
        return all_keys.mT, all_values.index_copy_(2, self.positions, values)


class Decoder(torch.nn.Module):
    """Takes some tokens and their positions, and gives the token that follows the last.

    The module writes its buffers, so the NPU keeps them from one call to the next.
    """

    def __init__(self, model: Any, context: int) -> None:
        super().__init__()
        self.model, self.context = model, context
        # transformers has renamed this argument.
        renamed = "cache" in inspect.signature(model.forward).parameters
        self.keyword = "cache" if renamed else "past_key_values"
        probe = transformers.DynamicCache()
        model(torch.zeros(1, 1, dtype=torch.long), use_cache=True, **{self.keyword: probe})
        for number, layer in enumerate(probe.layers):
            (_, heads, _, width), values = layer.keys.shape, layer.values.shape[3]
            self.register_buffer(f"keys{number}", torch.zeros(1, heads, width, context))
            self.register_buffer(f"values{number}", torch.zeros(1, heads, context, values))

    def forward(self, tokens: torch.Tensor, positions: torch.Tensor) -> torch.Tensor:
        seen = torch.arange(self.context) <= positions[:, None]
        result = self.model(
            tokens[None],
            position_ids=positions[None],
            attention_mask=seen[None, None],
            logits_to_keep=1,
            use_cache=True,
            **{self.keyword: FixedCache(list(self.buffers(recurse=False)), positions)},
        )
        return result.logits[0].argmax(-1)


def blocks_of(length: int) -> list[range]:
    """Equal blocks of the prompt's positions. The last may repeat a few, so that none is padded."""
    size = -(-length // -(-length // LONGEST_BLOCK))
    starts = (min(start, length - size) for start in range(0, length, size))
    return [range(start, start + size) for start in starts]


def compiled(model: Any, prompt: int, options: argparse.Namespace) -> npu_compile.Model:
    """The entry `prefill` takes a block of the prompt, and `decode` one token."""
    sizes = {"prefill": len(blocks_of(prompt)[0]), "decode": 1}
    return npu_compile.compile(
        Decoder(model, prompt + options.tokens).eval(),
        options.output,
        entry=list(sizes),
        inputs={name: (torch.arange(n), torch.arange(n)) for name, n in sizes.items()},
        weights=None if options.weights == "f32" else options.weights,
        simulator=options.simulator,
        settings=SETTINGS,
        **NPU,
    )


def continuation(npu: npu_compile.Model, prompt: list[int]) -> Iterator[tuple[int, int]]:
    """Gives token after token, each with its cycles. The first has those of the whole prompt."""
    tokens = list(prompt)
    entry, blocks = "prefill", blocks_of(len(tokens))
    while True:
        runs = [
            npu.run(np.array(tokens)[at], np.array(at), entry=entry, report=False) for at in blocks
        ]
        tokens.append(runs[-1].outputs[0].item())
        yield tokens[-1], sum(run.cycles for run in runs)
        entry, blocks = "decode", [range(len(tokens) - 1, len(tokens))]


def load(name: str) -> tuple[Any, Any]:
    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    try:
        model = transformers.AutoModelForCausalLM.from_pretrained(
            name, dtype=torch.float32, attn_implementation="sdpa"
        )
        return model.eval(), transformers.AutoTokenizer.from_pretrained(name)
    except (OSError, ValueError) as error:
        sys.exit(f"error: cannot load '{name}': {str(error).splitlines()[0]}")


def check_length(config: Any, prompt: int, tokens: int) -> None:
    """A sliding window would need a mask of its own."""
    limits = (getattr(config, key, None) for key in ("max_position_embeddings", "sliding_window"))
    most = min(filter(None, limits), default=sys.maxsize)
    if not prompt:
        sys.exit("error: the prompt has no tokens")
    if prompt + tokens > most:
        sys.exit(f"error: the prompt and the answer have {prompt + tokens} tokens, but {most} fit")


def read_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("model", help="a name on Hugging Face, or a folder")
    parser.add_argument("prompt")
    parser.add_argument("--tokens", type=int, default=16, metavar="N", help="write at most N")
    parser.add_argument("--weights", choices=("f32", "int8", "int4"), default="int8")
    parser.add_argument("--simulator", choices=("rtl", "model"), default="model")
    parser.add_argument("-o", "--output", metavar="DIR", help="keep the NPU and its firmware here")
    options = parser.parse_args()
    if options.tokens < 1:
        parser.error("--tokens must be at least 1")
    return options


@torch.no_grad()
def main() -> None:
    options = read_options()
    model, tokenizer = load(options.model)
    prompt = tokenizer(options.prompt).input_ids
    check_length(model.config, len(prompt), options.tokens)
    ends = np.ravel(model.generation_config.eos_token_id).tolist()
    npu = compiled(model, len(prompt), options)
    source = "RTL" if options.simulator == "rtl" else "modelled"
    written: list[int] = []
    for token, cycles in continuation(npu, prompt):
        which = f"token {len(written) + 1}" + ("" if written else f", with {len(prompt)} of prompt")
        what = f"id {token} {tokenizer.decode(token)!r}"
        print(f"{which}: {cycles:,} cycles ({source}), {what}", file=sys.stderr)
        written.append(token)
        if token in ends or len(written) == options.tokens:
            break
    print(tokenizer.decode(prompt + written, skip_special_tokens=True))


if __name__ == "__main__":
    logging.basicConfig(format="warning: %(message)s")
    for chatty in ("torch", "torchao"):
        logging.getLogger(chatty).setLevel(logging.ERROR)
    gc.set_threshold(50_000, 100)  # Searching for cycles would take a tenth of the compile.
    try:
        main()
    except npu_compile.CompileError as error:
        sys.exit(str(error))

"""The parts of the section `text` that load a framework or the compiler. Each prints JSON."""

import json
import sys
from typing import Any


def judge(name: str, text: str, continuations: str) -> dict[str, Any]:
    """What the float model makes of the prompt, and of each step of the NPU's continuations."""
    import torch
    import transformers

    torch.set_grad_enabled(False)
    model: Any = transformers.AutoModelForCausalLM.from_pretrained(name, dtype=torch.float32)
    prompt = transformers.AutoTokenizer.from_pretrained(name)(text).input_ids
    written = json.loads(continuations)
    most = max(map(len, written))
    greedy = model.generate(torch.tensor([prompt]), max_new_tokens=most, do_sample=False)
    logits = (model(torch.tensor([prompt + each[:-1]])).logits[0] for each in written)
    linear = (each for each in model.modules() if type(each).__name__ in ("Linear", "Conv1D"))
    return {
        "prompt": prompt,
        "greedy": greedy[0, len(prompt) :].tolist(),
        "choices": [each[len(prompt) - 1 :].argmax(-1).tolist() for each in logits],
        "matrices": [x.weight.shape[:: -1 if hasattr(x, "in_features") else 1] for x in linear],
    }


def on_rtl(folder: str, prompt: str) -> tuple[int, int]:
    """The second token and its cycles. The prompt, of one block, runs on the fast model."""
    import npu_compile

    npu, tokens = npu_compile.load(folder, simulator="model"), json.loads(prompt)
    first = npu(tokens, list(range(len(tokens))), entry="prefill")
    run = npu.run(first, [len(tokens)], entry="decode", simulator="rtl", report=False)
    return run.outputs[0].item(), run.cycles


if __name__ == "__main__":
    print(json.dumps(globals()[sys.argv[1]](*sys.argv[2:])))

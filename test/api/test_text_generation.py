"""examples/generate.py, on a tiny Llama with random weights."""

import runpy
import sys

import pytest

from helpers.flow import EXAMPLES

torch = pytest.importorskip("torch")
transformers = pytest.importorskip("transformers")
tokenizers = pytest.importorskip("tokenizers")


@pytest.fixture(scope="module")
def example():
    return runpy.run_path(str(EXAMPLES / "generate.py"))


def test_it_writes_what_greedy_search_writes(example, tmp_path, monkeypatch, capsys):
    torch.manual_seed(0)
    sizes = {"hidden_size": 16, "intermediate_size": 16, "vocab_size": 40, "num_hidden_layers": 1}
    heads = {"num_attention_heads": 2, "num_key_value_heads": 1}
    config = transformers.LlamaConfig(**sizes, **heads, initializer_range=1.0, eos_token_id=None)
    model = transformers.LlamaForCausalLM(config).eval()
    words = tokenizers.Tokenizer(tokenizers.models.WordLevel({f"w{n}": n for n in range(40)}, "w0"))
    words.pre_tokenizer = tokenizers.pre_tokenizers.Whitespace()
    model.save_pretrained(tmp_path)
    transformers.PreTrainedTokenizerFast(tokenizer_object=words).save_pretrained(tmp_path)
    wanted = model.generate(torch.tensor([[3, 9, 4]]), max_new_tokens=5, do_sample=False)[0]
    assert len(set(wanted.tolist())) > 5

    arguments = [str(tmp_path), "w3 w9 w4", "--tokens", "5", "--weights", "f32"]
    monkeypatch.setattr(sys, "argv", ["generate.py", *arguments])
    monkeypatch.setitem(example["NPU"], "matrix", "1x4x1")
    monkeypatch.setitem(example["NPU"], "lanes", 2)
    monkeypatch.setitem(example["SETTINGS"], "memory.mib", 1)
    example["main"]()
    printed = capsys.readouterr()
    assert printed.out.split() == [f"w{n}" for n in wanted]
    assert printed.err.count("cycles (modelled)") == 5


@pytest.mark.parametrize("length", [1, 32, 33, 100])
def test_equal_blocks_cover_a_prompt(example, length):
    blocks = example["blocks_of"](length)
    assert {position for block in blocks for position in block} == set(range(length))
    assert len({len(block) for block in blocks}) == 1
    assert blocks[-1].stop == length

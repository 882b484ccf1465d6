"""Fetches all-MiniLM-L6-v2 into a folder, with calibration data and the float model's results."""

import shutil
import sys
from pathlib import Path

import numpy as np
import torch
from huggingface_hub import hf_hub_download
from transformers import AutoModel, AutoTokenizer

from benchmarks.encoders import INPUTS, TOKENS

NAME, AS_ONNX = "sentence-transformers/all-MiniLM-L6-v2", "Xenova/all-MiniLM-L6-v2"
CALIBRATION = (
    "A man is playing a guitar on the street corner.",
    "The central bank raised interest rates for the third time this year.",
    "Preheat the oven, then whisk the eggs with sugar until they are pale.",
    "Why does my laptop lose its wireless connection after it sleeps?",
    "The glacier has retreated by two kilometres since it was first measured.",
    "She scored in the last minute, and the whole stadium rose to its feet.",
    "Patients who took the drug reported fewer headaches than the others.",
    "The treaty ended thirty years of war between the two kingdoms.",
)
UNSEEN = (
    "Our train was late, so we missed the last ferry to the island.",
    "A compiler turns source code into instructions for a processor.",
    "The novel follows three sisters who inherit a failing vineyard.",
    "Bees find flowers by their colour and scent, and tell each other by dancing.",
    "Please return the signed form to the office before Friday.",
    "The court ruled that the contract had never been valid.",
    "Light from the nearest star takes four years to reach us.",
    "This jacket is warm and light, but its zip broke within a week.",
)


class States(torch.nn.Module):  # type: ignore[misc]
    """It has the inputs and the one result of the ONNX file."""

    def __init__(self) -> None:
        super().__init__()
        self.bert = AutoModel.from_pretrained(NAME)

    def forward(
        self, input_ids: torch.Tensor, attention_mask: torch.Tensor, token_type_ids: torch.Tensor
    ) -> torch.Tensor:
        states: torch.Tensor = self.bert(input_ids, attention_mask, token_type_ids)[0]
        return states


def write(folder: Path) -> None:
    tokenizer, model = AutoTokenizer.from_pretrained(NAME), States().eval()

    def encoded(texts: list[str]) -> list[torch.Tensor]:
        found = tokenizer(texts, padding="max_length", max_length=TOKENS, truncation=True)
        return [torch.tensor(found[name]) for name in INPUTS]

    passages = [" ".join((CALIBRATION * 2)[n : 2 * n + 1]) for n in range(len(CALIBRATION))]
    for name, values in zip(INPUTS, encoded(passages), strict=True):
        np.save(folder / f"{name}.npy", values.numpy())
    for number, text in enumerate((UNSEEN[0], " ".join(UNSEEN[1:4]), " ".join(UNSEEN * 2))):
        (case := folder / f"case{number}").mkdir()
        inputs = encoded([text])
        for name, values in zip((*INPUTS, "states"), (*inputs, model(*inputs)), strict=True):
            np.save(case / f"{name}.npy", values.detach().numpy())
    torch.export.save(torch.export.export(model, tuple(inputs)), folder / "model.pt2")
    shutil.copy(hf_hub_download(AS_ONNX, "onnx/model.onnx"), folder / "model.onnx")


if __name__ == "__main__":
    write(Path(sys.argv[1]))

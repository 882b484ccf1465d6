"""Turns a float image classifier of the Hugging Face hub into files that the commands take.

model.pt2
samples.npy        every second photograph, for calibration
case-N/image.npy   one of the others
case-N/float.npy   the float model's logits for it
"""

import sys
from pathlib import Path

import numpy as np
import torch
from PIL import Image
from transformers import AutoImageProcessor, AutoModelForImageClassification


def write(name: str, photos: Path, folder: Path) -> None:
    files = sorted(f for f in photos.iterdir() if f.suffix.lower() in Image.registered_extensions())
    if len(files) < 2:
        raise SystemExit(f"'{photos}' must hold two or more photographs")
    try:
        # Otherwise the result has a class of its own, which a .pt2 file cannot describe.
        model = AutoModelForImageClassification.from_pretrained(name, return_dict=False).eval()
        prepare = AutoImageProcessor.from_pretrained(name)
    except (ImportError, OSError, ValueError) as failure:
        raise SystemExit(f"cannot load '{name}' as an image classifier: {failure}") from None
    images = [
        prepare(Image.open(f).convert("RGB"), return_tensors="pt").pixel_values for f in files
    ]
    torch.export.save(torch.export.export(model, (images[0],)), folder / "model.pt2")
    np.save(folder / "samples.npy", torch.stack(images[::2]).numpy())
    for number, image in enumerate(images[1::2]):
        (case := folder / f"case-{number}").mkdir()
        np.save(case / "image.npy", image.numpy())
        np.save(case / "float.npy", model(image)[0].detach().numpy())


if __name__ == "__main__":
    write(sys.argv[1], *map(Path, sys.argv[2:]))

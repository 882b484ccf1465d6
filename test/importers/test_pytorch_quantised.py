"""PyTorch models in int8: those that we have torchao quantise, and those that come quantised."""

import subprocess
import sys

import numpy as np
import pytest

from helpers.importing import Imported
from npu_compile import CompileError

_WHY = "scripts/in-env --extra torch true installs PyTorch"
torch = pytest.importorskip("torch", reason=_WHY)
ao = pytest.importorskip("torchao.quantization", reason=_WHY)
pt2e = pytest.importorskip("torchao.quantization.pt2e.quantize_pt2e")
x86 = pytest.importorskip("torchao.quantization.pt2e.quantizer.x86_inductor_quantizer")
nn = torch.nn
pytestmark = pytest.mark.usefixtures("mlir")


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)
    with torch.no_grad():
        yield


class Residual(nn.Module):
    def __init__(self):
        super().__init__()
        self.stem = nn.Sequential(nn.Conv2d(3, 8, 3, bias=False), nn.BatchNorm2d(8), nn.ReLU(True))
        self.pool, self.conv, self.act = nn.MaxPool2d(2), nn.Conv2d(8, 8, 1), nn.SiLU()
        self.mean, self.fc = nn.AdaptiveAvgPool2d(1), nn.Linear(8, 5)
        self.stem[1].running_var.uniform_(0.2, 2)

    def forward(self, image):
        x = self.pool(self.stem(image))
        x = (x + self.act(self.conv(x))).relu()
        return self.fc(self.mean(x).flatten(1))


def exported(folder, module, *inputs):
    torch.export.save(torch.export.export(module, inputs), folder / "model.pt2")
    return folder / "model.pt2"


def error(model, module, inputs):
    got, want = np.array([model(x.numpy())[0] for x in inputs]), [module(x).numpy() for x in inputs]
    return np.linalg.norm(got - want) / np.linalg.norm(want)


def test_a_float_module_becomes_int8(tmp_path):
    module, images = Residual().eval(), torch.randn(24, 1, 3, 8, 8)
    model = Imported(exported(tmp_path, module, images[0]), calibration=[images.numpy()])
    assert model.contractions == ["i8 i8 i32"] * 3
    assert not model.float_arithmetic
    assert list(model.errors) == ["stem.0", "conv", "act", "add", "mean", "fc"]
    assert {"stem.0", "conv", "fc"} <= model.layers
    assert 'loc("image"' in model.module.operation.get_asm(
        enable_debug_info=True, large_elements_limit=1
    )
    found = error(model, module, images)
    assert found < 0.03
    assert model.errors["fc"] == pytest.approx(found, rel=0.2)


def by_pt2e(module, x, **options):
    config = x86.get_default_x86_inductor_quantization_config(**options)
    quantiser = x86.X86InductorQuantizer().set_global(config)
    prepared = pt2e.prepare_pt2e(torch.export.export(module.eval(), (x,)).module(), quantiser)
    prepared(x)
    return pt2e.convert_pt2e(prepared)


@pytest.mark.parametrize(
    ("options", "types"),
    [({"reduce_range": True}, "i8 i8 i32"), ({"is_dynamic": True}, "i16 i8 i32")],
)
def test_what_pt2e_quantised(tmp_path, options, types):
    x = torch.randn(4, 16)
    module = by_pt2e(nn.Sequential(nn.Linear(16, 8), nn.ReLU(), nn.Linear(8, 4)), x, **options)
    path = exported(tmp_path, module, x)
    model = Imported(path)
    assert model.contractions == [types] * 2
    assert not model.sums_unsigned
    assert error(model, module, [x, 3 * x]) < 0.005
    with pytest.raises(CompileError, match="quantised already"):
        Imported(path, calibration=[x.numpy()[None]])


def test_torchao_s_tensors_in_a_process_that_has_not_imported_it(tmp_path):
    module, x = nn.Sequential(nn.Linear(16, 8)), torch.randn(2, 16)
    ao.quantize_(module, ao.Int8DynamicActivationInt8WeightConfig())
    path = exported(tmp_path, module, x)
    model = Imported(path)
    assert model.contractions == ["i8 i8 i32"]
    assert error(model, module, [x]) < 1e-5
    load = "import sys; from npu_compile.importers.pytorch.program import load\n"
    load += "load(open(sys.argv[1], 'rb').read(), 'model')"
    subprocess.run([sys.executable, "-c", load, path], check=True)


class Encoder(nn.Module):
    def __init__(self):
        super().__init__()
        self.words, self.qkv, self.out = nn.Embedding(30, 16), nn.Linear(16, 48), nn.Linear(16, 16)
        self.first, self.last = nn.LayerNorm(16), nn.LayerNorm(16, elementwise_affine=False)

    def forward(self, tokens):
        x = self.first(self.words(tokens))
        heads = (each.view(1, 12, 2, 8).transpose(1, 2) for each in self.qkv(x).split(16, -1))
        shown = (tokens > 3)[:, None, None].expand(1, 1, 12, 12)
        mixed = nn.functional.scaled_dot_product_attention(*heads, shown)
        mixed = mixed.transpose(1, 2).reshape(12, 16)
        return self.last(x + torch.addmm(self.out.bias, mixed, self.out.weight))


def test_an_encoder_becomes_int8_from_end_to_end(tmp_path):
    module, tokens = Encoder().eval(), torch.randint(30, (3, 1, 12))
    model = Imported(exported(tmp_path, module, tokens[0]), calibration=[tokens.numpy()])
    assert not model.float_arithmetic and model.contractions == ["i8 i8 i32"] * 4
    assert error(model, module, tokens) < 0.03

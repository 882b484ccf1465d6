"""Exported PyTorch programs, and modules in the Python API."""

import numpy as np
import pytest

import npu_compile
from helpers.importing import Imported
from npu_compile import CompileError

torch = pytest.importorskip("torch", reason="scripts/in-env --extra torch true installs PyTorch")
nn, functional = torch.nn, torch.nn.functional
pytestmark = pytest.mark.usefixtures("mlir")


class Function(nn.Module):
    def __init__(self, function):
        super().__init__()
        self.function = function

    def forward(self, x):
        return self.function(x)


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


def exported(folder, module, *inputs, **options):
    torch.export.save(torch.export.export(module, inputs, **options), folder / "model.pt2")
    return folder / "model.pt2"


def assert_agrees(model, module, *inputs):
    wanted = torch.utils._pytree.tree_leaves(module(*inputs))
    for got, want in zip(model(*(x.numpy() for x in inputs)), wanted, strict=True):
        np.testing.assert_allclose(got, want.detach().numpy(), rtol=1e-4, atol=1e-5, strict=True)


def test_arithmetic_on_a_position_does_not_wrap_in_its_tensor_s_type(tmp_path):
    class Window(nn.Module):
        def forward(self, x, at):
            start = 4 * at.item()
            return x[start : start + 4] + 1

    inputs = torch.arange(512.0), torch.tensor(100, dtype=torch.uint8)
    assert_agrees(Imported(exported(tmp_path, Window(), *inputs)), Window(), *inputs)


def test_a_cnn_with_a_dynamic_batch(tmp_path):
    layers = {
        "conv": nn.Conv2d(3, 8, 3, 2, 1),
        "bn": nn.BatchNorm2d(8),
        "relu": nn.ReLU6(True),
        "depthwise": nn.Conv2d(8, 8, 3, groups=8),
        "pool": nn.MaxPool2d(2, ceil_mode=True),
        "mean": nn.AdaptiveAvgPool2d(1),
        "flat": nn.Flatten(),
        "drop": nn.Dropout(),
        "fc": nn.Linear(8, 4),
        "bn2": nn.BatchNorm1d(4),
    }
    module = nn.Sequential()
    for name, layer in layers.items():
        module.add_module(name, layer)
    x = torch.randn(3, 3, 10, 10)
    module(x + 1)  # moves the running statistics
    batch = [{0: torch.export.Dim("batch", max=8)}]
    path = exported(tmp_path, module.eval(), x[:2], dynamic_shapes=batch)
    model = Imported(path, {"input": x.shape})
    assert_agrees(model, module, x)
    assert model.layers == {"conv", "relu", "depthwise", "pool", "mean", "fc"}
    with pytest.raises(CompileError, match="to 8, not for 9"):
        Imported(path, {0: (9, 3, 10, 10)})


def test_an_encoder_layer_with_a_row_that_is_all_masked(tmp_path):
    layer = nn.TransformerEncoderLayer(16, 2, 32, activation="gelu", batch_first=True).eval()
    x, mask = torch.randn(1, 4, 16), torch.ones(4, 4, dtype=torch.bool).triu()
    model = Imported(exported(tmp_path, layer, x, mask))
    assert_agrees(model, layer, x, mask)
    assert {"linear1", "norm2", "self_attn/linear", "gelu"} <= model.layers
    assert "f64" not in str(model.module)
    assert not {"linalg.index", "cf.assert", "tensor.extract"} & model.operations.keys()


def test_promotions_and_operators_that_torch_mlir_lowers(tmp_path):
    def function(x):
        whole = (x * 5).int()
        resized = functional.interpolate(x, (3, 7), mode="bilinear")
        resized = functional.normalize(resized)
        return whole / 2, whole > 0.5, (x > 0).sum(), x.var(-1), resized, x.sin(), *x.max(1)

    x = torch.randn(1, 2, 4, 4)
    model = Imported(exported(tmp_path, Function(function), x))
    assert_agrees(model, function, x)
    assert not {"math.powf", "tensor.extract"} & model.operations.keys()


def test_uneven_pools_rankings_scatters_and_grids(tmp_path, caplog):
    def function(x):
        top, places = x.topk(2, sorted=False)[0].sum(-1), x.topk(3, 2, largest=False)[1]
        written = x.clone()
        written[:, :, torch.tensor([4, 0])] = x[0, 0, :2] + 1
        grid = x[:, :, :, :2]
        return (
            *(functional.adaptive_avg_pool2d(x, (3, 4)), functional.adaptive_avg_pool1d(x[0], 9)),
            *(functional.adaptive_max_pool2d(x, (2, 3)), top, places, *x.sort(descending=True)),
            *(x.scatter(2, places, 1.5), x.scatter_add(2, places, x), written),
            functional.grid_sample(x, grid, "nearest", "reflection", align_corners=False),
            functional.grid_sample(x, grid, "bicubic", "border", align_corners=True),
            functional.gelu(x, approximate="tanh"),
        )

    x = torch.randn(1, 2, 5, 7)
    assert_agrees(Imported(exported(tmp_path, Function(function), x)), function, x)
    assert "WARNING" not in caplog.text


@pytest.mark.parametrize(
    ("module", "message"),
    [
        (nn.Dropout(), r"dropout .* random\n.*eval\(\)"),
        (nn.BatchNorm1d(2), r"changes its state.*\n.*eval\(\)"),
        (Function(torch.nonzero), "aten.nonzero .* depends on the data"),
        (Function(torch.lgamma), "aten.lgamma in the layer 'lgamma'"),
        (Function(lambda x: x if x.sum() > 0 else -x), "torch.export cannot export"),
    ],
)
def test_refusals(module, message):
    with pytest.raises(CompileError, match=message):
        npu_compile.compile(module, inputs=torch.randn(2, 2), target="cpu")


def test_a_file_from_torch_save(tmp_path):
    torch.save(nn.ReLU(), tmp_path / "model.pt2")
    with pytest.raises(CompileError, match=r"damaged.*\n.*torch\.export\.save"):
        Imported(tmp_path / "model.pt2")


def test_a_module_in_the_api():
    module, x = nn.Sequential(nn.Linear(4, 3), nn.ReLU()), torch.randn(2, 4, requires_grad=True)
    model = npu_compile.compile(module, inputs={"input": x}, target="cpu")
    np.testing.assert_allclose(model(x), module(x).detach(), atol=1e-6)
    assert {op["location"] for op in model.report["ops"]} == {"Sequential(0)", "Sequential(1)"}
    with pytest.raises(CompileError, match="takes float32, but the input is float64"):
        model(x.double())
    with pytest.raises(CompileError, match="needs example inputs"):
        npu_compile.compile(module)


def test_a_module_may_return_a_named_tuple():
    module, x = Function(lambda x: x.topk(3)), torch.randn(2, 9)
    model = npu_compile.compile(module, inputs=(x,), target="cpu", simulator="model")
    assert_agrees(model, module, x)

"""The CPU kernels against torch's own convolution in float64."""

import random

import pytest
import torch
from plain_unet import wrapped
from torch.nn import functional

from litepde.models import cpu
from litepde.models.convolution import Convolution
from litepde.models.cpu import convolution

pytestmark = pytest.mark.skipif(not cpu.suits(torch.zeros(1)), reason="this CPU runs the plain definitions")


@pytest.fixture(autouse=True)
def kernels_at_any_size(monkeypatch):
    monkeypatch.setattr(convolution, "MINIMUM_WORK", 1)
    torch.manual_seed(0)


def reference(layer, *parts, residual=None):
    x = torch.cat(parts, 1).double()
    x = functional.gelu(x) if layer.activate else x
    padding = [0 if wraps else layer.kernel // 2 for wraps in layer.periodic]
    x = wrapped(x, layer.periodic) if layer.kernel == 3 else x
    bias = None if layer.bias is None else layer.bias.double()
    y = functional.conv2d(x, layer.weight.double(), bias, padding=padding)
    return y if residual is None else y + residual


def assert_near(found, expected):
    assert found.shape == expected.shape
    assert (found - expected).abs().max() <= 2e-5 * expected.abs().max()


def assert_matches(layer, parts, residual=None):
    inputs = [tensor.requires_grad_() for tensor in [*parts, residual] if tensor is not None]
    inputs += [weight for weight in layer.parameters() if weight.requires_grad]
    found, expected = layer(*parts, residual=residual), reference(layer, *parts, residual=residual)
    assert convolution.fits(parts, layer.weight, layer.bias, residual)
    assert_near(found, expected)
    gradient = torch.randn(found.shape)
    for pair in zip(*[torch.autograd.grad(y, inputs, gradient) for y in (found, expected)], strict=True):
        assert_near(*pair)


def run_workers_in_turn(monkeypatch, workers):
    """Divide the work as a machine with that many cores would, and have OpenMP grant a single thread."""
    from litepde.models.cpu.threads import run

    monkeypatch.setattr(torch, "get_num_threads", lambda: workers)
    monkeypatch.setattr("litepde.models.cpu.threads.run", lambda loop, threads, arguments: run(loop, 1, arguments))


@pytest.mark.parametrize("seed", range(60))
def test_random_layers_match_torch_however_the_work_is_divided(seed, monkeypatch):
    pick = random.Random(seed).choice
    run_workers_in_turn(monkeypatch, pick([1, 1, 2, 3, 8, 64]))
    batch, grid = pick([1, 2, 3]), [pick([1, 2, 3, 4, 5, 8, 11, 18, 25]) for _ in range(2)]
    widths, out_channels = pick([[16], [48], [80], [16, 32], [64, 16]]), pick([5, 16, 48, 80])
    periodic, kernel = (pick([False, True]), pick([False, True])), pick([1, 3, 3, 3])
    activate, bias = kernel == 3 and pick([False, True, True]), pick([False, True])
    layer = Convolution(sum(widths), out_channels, periodic, kernel=kernel, activate=activate, bias=bias)
    residual = pick([None, torch.randn(batch, out_channels, *grid)])
    assert_matches(layer, [torch.randn(batch, width, *grid) for width in widths], residual)


@pytest.mark.parametrize("tiles", [*range(1, 22), 95, 96, 97, 195])
def test_any_number_of_tiles(tiles, monkeypatch):
    run_workers_in_turn(monkeypatch, 1)
    assert_matches(Convolution(16, 16, (True, True), activate=True), [torch.randn(1, 16, 3, 4 * tiles)])


def test_a_layer_too_large_for_a_gradient_per_worker(monkeypatch):
    run_workers_in_turn(monkeypatch, 3)
    assert_matches(Convolution(256, 256, (False, False), activate=True), [torch.randn(1, 256, 6, 5)])


def test_what_scratch_memory_held_before_never_shows(monkeypatch):
    monkeypatch.setattr("litepde.models.cpu.convolution.winograd.empty", lambda *shape: torch.full(shape, torch.nan))
    assert_matches(Convolution(80, 32, (False, True), activate=True), [torch.randn(1, 80, 9, 10)])


@pytest.mark.parametrize("scale", [1e-6, 1e-2, 10, 1e12])
def test_gelu_holds_at_any_scale(scale):
    assert_matches(Convolution(16, 16, (False, False), activate=True, bias=False), [scale * torch.randn(1, 16, 8, 8)])


@pytest.mark.parametrize("value", [torch.nan, torch.inf])
def test_a_blow_up_is_not_hidden(value):
    x = torch.randn(2, 16, 8, 8)
    x[0, 3, 4, 4] = value
    y = Convolution(16, 16, (False, False), activate=True)(x)
    assert not y[0, :, 3:6, 3:6].isfinite().any()
    assert y[1].isfinite().all()


def test_strided_tensors_frozen_weights_and_outputs_changed_in_place():
    layer = Convolution(16, 16, (False, False)).to(memory_format=torch.channels_last)
    x = torch.randn(2, 32, 9, 12)[:, ::2, :, 1::2]
    assert_matches(layer, [x], torch.randn(1, 1, 9, 6).expand(2, 16, 9, 6))
    layer.requires_grad_(False)
    assert_near(*[torch.autograd.grad(y.mul_(2).sum(), x)[0] for y in (layer(x), reference(layer, x))])


@pytest.mark.parametrize(
    ("shapes", "residual"),
    [([(1, 16, 8, 8)], None), ([(1, 16, 8, 8), (1, 16, 4, 8)], None), ([(1, 32, 8, 8)], (1, 16, 4, 8))],
)
def test_wrong_shapes_never_reach_the_kernels(shapes, residual):
    with pytest.raises(RuntimeError, match="size"):
        Convolution(32, 16, (False, False))(*map(torch.ones, shapes), residual=residual and torch.ones(residual))


def second_derivative(function, x):
    (slope,) = torch.autograd.grad(function(x).square().sum(), x, create_graph=True)
    return torch.autograd.grad(slope.square().sum(), x)[0]


def forward_derivative(function, x):
    with torch.autograd.forward_ad.dual_level():
        return torch.autograd.forward_ad.unpack_dual(function(torch.autograd.forward_ad.make_dual(x, x)))[1]


def batched_derivative(function, x):
    return torch.autograd.functional.jacobian(lambda x: function(x).sum((0, 2, 3)), x, vectorize=True)


def mapped(function, x):
    return torch.vmap(function)(torch.stack([x, -x]))


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
@pytest.mark.parametrize("transform", [second_derivative, forward_derivative, batched_derivative, mapped])
def test_torch_s_transforms_still_work(transform):
    layer, x = Convolution(16, 16, (True, False), activate=True), torch.randn(1, 16, 5, 6, requires_grad=True)
    assert_near(transform(layer, x), transform(lambda x: reference(layer, x), x))

"""The spatial Fourier network: its size, its values and the ways in which people run it."""

import copy

import pytest
import torch
from fno_reference import assert_matches_reference, distance, reference
from safetensors.torch import load, save

from litepde.errors import DataError, OptionError
from litepde.models import LiteFNO
from litepde.models.fourier import Axis, analyse, bases_for
from litepde.models.precision import has_fast_bf16
from litepde.models.spectral import DenseWeights, FactoredWeights

GRIDS = [(16, 16), (15, 16), (16, 17), (15, 17), (7, 9, 11)]


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


def small(modes=(6, 4), **options):
    return LiteFNO(2, 3, modes=modes, **{"width": 8, "rank": 3, "layers": 2, **options})


def waves(grid, wavenumbers):
    """Return a sum of plane waves on the unit square, as (1, 1, *grid)."""
    position = torch.stack(torch.meshgrid(*(torch.arange(size) / size for size in grid), indexing="ij"), dim=-1)
    angles = 2 * torch.pi * position @ torch.tensor(wavenumbers, dtype=torch.float32).T
    return torch.cos(angles + torch.arange(len(wavenumbers))).sum(-1)[None, None]


@pytest.mark.parametrize(
    ("width", "rank", "modes", "spatial", "published", "time_modes"),
    [
        (64, 32, (32, 16), 176_968, 186_824, 3),
        (128, 32, (32, 16), 492_680, 502_152, None),
        (128, 32, (32, 48), 509_064, 534_920, None),
        (128, 48, (48, 8), 576_904, 584_840, None),
        (128, 48, (48, 24), 589_192, 609_416, None),
        (160, 48, (48, 24), 824_872, 845_160, None),
    ],
)
def test_parameter_counts_are_the_papers(width, rank, modes, spatial, published, time_modes):
    def count(network):
        return sum(parameter.numel() for parameter in network.parameters())

    network = LiteFNO(8, 8, modes=modes, width=width, rank=rank)
    assert count(network) == spatial
    assert count(network.transduce(3, method="published", time_modes=time_modes)) == published
    assert count(network.transduce(3)) == spatial + 2 * rank * 3 * 8 + 2 * width


@pytest.mark.parametrize("rank", [3, None])
@pytest.mark.parametrize(
    ("modes", "grid", "options"),
    [
        ((5,), (16,), {}),
        ((12,), (15,), {}),
        ((12,), (16,), {}),
        ((6, 4), (12, 12), {}),
        ((5, 4), (9, 14), {}),
        ((6, 3), (10, 7), {}),
        ((32, 16), (8, 6), {}),
        ((32, 16), (7, 1), {}),
        ((4, 5, 3), (7, 9, 4), {}),
        ((8, 9), (12, 16), {"padding": (0.0, 0.25), "coordinates": (False, True)}),
        ((16, 9), (12, 16), {"padding": 0.5, "trained_grid": (6, 8)}),
    ],
)
def test_outputs_and_gradients_match_the_fft_version(modes, grid, options, rank):
    network = small(modes, rank=rank, **options)
    assert_matches_reference(network, torch.randn(2, 2, *grid), **options)


def test_outputs_match_neuraloperator_on_even_grids():
    peer_module = pytest.importorskip("neuralop.models")
    peer = peer_module.FNO((6, 6), 2, 3, 8, n_layers=3, factorization="cp", rank=3)
    network, blocks = small(layers=3), peer.fno_blocks

    def pairs(values):
        return torch.stack([values.real, values.imag], dim=-2)

    weights = {"spectral.scale": torch.stack([pairs(conv.weight.weights) for conv in blocks.convs])}
    for index, name in enumerate(["inputs", "outputs", "axes.0", "axes.1"]):
        weights[f"spectral.{name}"] = torch.stack([pairs(conv.weight.factors[index]) for conv in blocks.convs])
    linears = dict(zip(["stem", "lift", "project", "head"], [*peer.lifting.fcs, *peer.projection.fcs], strict=True))
    for index in range(3):
        linears[f"layers.{index}.narrow"], linears[f"layers.{index}.widen"] = blocks.channel_mlp[index].fcs
        weights[f"layers.{index}.skip.weight"] = blocks.fno_skips[index].conv.weight[..., 0]
        weights[f"layers.{index}.skip.bias"] = blocks.convs[index].bias.flatten()
        weights[f"layers.{index}.gate"] = blocks.channel_mlp_skips[index].weight.flatten()
    for name, linear in linears.items():
        weights |= {f"{name}.weight": linear.weight[..., 0], f"{name}.bias": linear.bias}
    network.load_state_dict(weights)

    for grid in [(12, 16), (4, 4)]:
        values = torch.randn(2, 2, *grid)
        varying, expected = (output - output.mean((0, 2, 3), True) for output in (network(values), peer(values)))
        assert distance(network(values), peer(values)) < 1e-5
        assert distance(varying, expected) < 1e-4


@pytest.mark.parametrize("dense", [False, True])
@pytest.mark.parametrize("grid", GRIDS)
def test_unit_spectral_weights_reproduce_a_band_limited_signal(grid, dense):
    axes = (*[Axis(7)] * (len(grid) - 1), Axis(4, half=True))
    modes = [axis.modes for axis in axes]
    weights = DenseWeights(modes, width=1, layers=1) if dense else FactoredWeights(modes, width=1, rank=1, layers=1)
    for parameter in weights.parameters():
        parameter.data[:] = torch.tensor([[1.0], [0.0]])
    inside = waves(grid, [k[: len(grid)] for k in [(0, 0, 0), (3, -2, 1), (-1, 3, -3), (2, 0, 0)]]).view(-1, 1)
    outside = waves(grid, [(1, 4, 2)[: len(grid)]]).view(-1, 1)
    (convolve,) = weights.convolutions(bases_for(axes, grid, inside))
    torch.testing.assert_close(convolve(inside + outside, None), inside, atol=1e-5, rtol=0)


@pytest.mark.parametrize("size", [32, 64, 37])
def test_the_padded_share_is_the_same_on_every_grid(size):
    ones = torch.ones(size, 1, dtype=torch.float64)
    mean = analyse(ones, bases_for((Axis(1, half=True, padding=0.3),), (size,), ones))[0, 0] ** 2 / size
    assert mean.item() == pytest.approx(1 / 1.3)


def test_smooth_inputs_give_matching_outputs_on_finer_grids():
    network = small(padding=(0.0, 0.3), coordinates=(False, True))
    coarse, fine, finest = (
        network(waves((size, size), [(1, 0), (-1, 1)]).repeat(1, 2, 1, 1))[..., :: size // 32, :: size // 32]
        for size in (32, 64, 128)
    )
    assert distance(coarse, fine) < 0.02
    assert distance(fine, finest) < 0.6 * distance(coarse, fine)


def test_untrained_modes_have_no_effect_on_finer_grids():
    network, values = small((16, 9), trained_grid=(8, 8)), torch.randn(1, 2, 24, 24)
    before = network(values)
    rows, columns = (factor.data for factor in network.spectral.axes)
    rows[:, :4] = rows[:, 12:] = columns[:, 5:] = 100
    assert torch.equal(network(values), before)


def test_shifts_commute_along_the_periodic_axis_only():
    network, values = small(padding=(0.0, 0.25), coordinates=False), torch.randn(2, 2, 15, 12)
    assert distance(network(values.roll(4, 2)), network(values).roll(4, 2)) < 1e-5
    assert distance(network(values.roll(4, 3)), network(values).roll(4, 3)) > 1e-3


@pytest.mark.parametrize("rank", [3, None])
def test_every_parameter_matters_and_a_tiny_set_is_overfitted(rank):
    network, values = small(width=16, rank=rank), waves((8, 8), [(1, 2)]) * torch.randn(2, 2, 1, 1)
    targets = values.roll(1, 2).sum(1, keepdim=True).expand(-1, 3, -1, -1)
    optimizer = torch.optim.Adam(network.parameters(), lr=1e-2)
    for step in range(120):
        optimizer.zero_grad()
        distance(network(values), targets).square().backward()
        if step == 0:
            assert [name for name, parameter in network.named_parameters() if not parameter.grad.any()] == []
        optimizer.step()
    assert distance(network(values), targets) < 0.05
    for parameter in network.spectral.parameters():
        parameter.data.zero_()
    assert distance(network(values), targets) > 0.3


@pytest.mark.parametrize("rank", [8, None])
@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float16])
def test_autocast_stays_within_two_percent(dtype, rank):
    network, values = small(width=32, rank=rank, layers=8, padding=0.125), torch.randn(2, 2, 15, 17)
    results = []
    for enabled in (True, False):
        with torch.autocast("cpu", dtype, enabled=enabled):
            output = network(values)
        assert output.dtype == (dtype if enabled else torch.float32)
        gradients = torch.autograd.grad(output.float().square().mean(), list(network.parameters()))
        results.append((output.float(), torch.cat([gradient.flatten() for gradient in gradients])))
    for reduced, full in zip(*results, strict=True):
        assert distance(reduced, full) < 0.02


def test_nothing_is_remembered_from_inference():
    network, values = small(), torch.randn(1, 2, 13, 19)
    with torch.inference_mode():
        network(values)
    for parameter in network.parameters():
        parameter.data.mul_(1.1)
    with torch.no_grad():
        assert distance(network(values), reference(copy.deepcopy(network).double(), values.double())) < 1e-5
    assert_matches_reference(network, values)


def test_memory_layout_and_batch_size_change_nothing():
    network, values = small(width=32, layers=1), torch.randn(20, 64, 60, 2).permute(0, 3, 2, 1)
    with torch.no_grad():
        singly = torch.cat([network(sample.contiguous()) for sample in values.split(1)])
        assert distance(network(values), singly) < 1e-6


@pytest.mark.parametrize("rank", [3, None])
def test_weights_load_into_a_meta_network_with_other_boundaries(rank):
    trained = small(rank=rank)
    options = {"padding": 0.25, "coordinates": False, "trained_grid": (4, 4)}
    with torch.device("meta"):
        network = small(rank=rank, **options)
        assert network(torch.empty(5, 2, 8, 12)).shape == (5, 3, 8, 12)
    network.load_state_dict(load(save(trained.state_dict())), assign=True)
    assert not any(parameter.is_complex() for parameter in network.parameters())
    assert_matches_reference(network, torch.randn(1, 2, 8, 12), **options)


@pytest.mark.slow
@pytest.mark.parametrize(("rank", "shapes"), [(3, [(2, 2, 9, 12), (3, 2, 11, 8)]), (None, [(2, 2, 9, 12)])])
def test_full_graph_compilation_matches_eager(rank, shapes):
    network = small(rank=rank, padding=(0.0, 0.25), trained_grid=(9, 12))
    compiled = torch.compile(network, fullgraph=True)
    for shape in shapes:
        values = torch.randn(shape, requires_grad=True)
        outputs = [call(values) for call in (compiled, network)]
        gradients = [torch.autograd.grad(output.square().sum(), [values, *network.parameters()]) for output in outputs]
        torch.testing.assert_close(*outputs, atol=1e-5, rtol=1e-4)
        assert max(distance(*pair) for pair in zip(*gradients, strict=True)) < 1e-4


@pytest.mark.slow
@pytest.mark.parametrize("rank", [3, None])
def test_the_exported_graph_is_real_and_takes_any_batch(rank):
    network = small(rank=rank)
    program = torch.export.export(network, (torch.randn(2, 2, 9, 7),), dynamic_shapes=[{0: torch.export.Dim("batch")}])
    values = torch.randn(5, 2, 9, 7)
    assert distance(program.module()(values), network(values)) < 1e-5
    assert "complex" not in str(program.graph)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"modes": 16}, r"modes needs .* such as \(16,\)"),
        ({"modes": (4, 4, 4, 4)}, "1 to 3 grid axes"),
        ({"modes": (4, 0)}, "modes must be a whole number"),
        ({"rank": 0.5}, "rank must be a whole number"),
        ({"width": 1}, "width must be a whole number of at least 2"),
        ({"padding": -0.1}, "padding is a share"),
        ({"padding": (0.1,)}, "padding needs one entry for each of the 2 axes"),
        ({"trained_grid": (8, 8, 8)}, "trained_grid needs one entry"),
    ],
)
def test_bad_settings_are_named(options, message):
    with pytest.raises(OptionError, match=message):
        small(**options)


@pytest.mark.parametrize("shape", [(2, 8, 8), (1, 8, 8, 2), (1, 2, 8, 8, 8), (0, 2, 8, 8)])
def test_a_wrong_shape_is_shown_beside_the_right_one(shape):
    with pytest.raises(DataError, match=rf"\(batch, 2 channels, x, y\), but got the shape \({shape[0]}, "):
        small()(torch.zeros(shape))


@pytest.mark.parametrize(("capability", "expected"), [("avx512_f", False), ("avx512_bf16", True), ("amx_bf16", True)])
def test_only_hardware_bf16_counts_as_fast(monkeypatch, capability, expected):
    monkeypatch.setattr(torch.cpu, "get_capabilities", lambda: {"avx2": True, capability: True})
    assert has_fast_bf16(torch.device("cpu")) == (expected and torch.backends.mkldnn.is_available())
    assert not has_fast_bf16(torch.device("meta"))


def test_axis_factors_start_as_compact_kernels_of_unit_mean_square():
    torch.manual_seed(0)
    two_sided, one_sided = (
        torch.complex(*factor.detach().unbind(2))
        for factor in FactoredWeights((32, 16), width=4, rank=8, layers=2).axes
    )
    for factor in (two_sided, one_sided):
        torch.testing.assert_close(factor.abs().square().mean(1), torch.ones(2, 8))
    energy = torch.fft.ifft(torch.fft.ifftshift(two_sided, dim=1), dim=1).abs().square()
    assert energy[:, 9:-8].sum() < 1e-6 * energy.sum()
    assert energy[:, 1].sum() > 0.05 * energy.sum()

import copy
import functools

import pytest
import torch
from plain_unet import PlainUNet, plain_copy

from litepde.errors import DataError, OptionError
from litepde.models.spus import SPUS, Block


@functools.cache
def seeded_weights(dimensions, batch_norm):
    torch.manual_seed(0)
    return SPUS(3, size="9m", out_fields=2, dimensions=dimensions, batch_norm=batch_norm).state_dict()


def small(periodic=(False, False), *, batch_norm=False):
    """Return a 9M network. Drawing weights takes longer than most of these tests, so they are copied."""
    with torch.device("meta"):
        network = SPUS(3, size="9m", out_fields=2, dimensions=len(periodic), periodic=periodic, batch_norm=batch_norm)
    network.load_state_dict(copy.deepcopy(seeded_weights(len(periodic), batch_norm)), assign=True)
    return network


def noise(batch, *grid):
    return torch.randn(batch, 3, *grid, generator=torch.Generator().manual_seed(1))


def distance(found, expected):
    return ((found - expected).norm() / expected.norm()).item()


def output_and_gradients(network, x):
    x = x.clone().requires_grad_()
    y = network(x)
    target = torch.linspace(-1, 1, y.numel()).view(y.shape)
    return [y, *torch.autograd.grad((y - target).square().sum(), [x, *network.parameters()])]


def assert_same_training(network, other, x, tolerance):
    for found, expected in zip(output_and_gradients(network, x), output_and_gradients(other, x), strict=True):
        assert found.shape == expected.shape
        assert (found - expected).norm() <= tolerance * expected.norm()


@pytest.mark.parametrize(("size", "count"), [("9m", 9_019_093), ("36m", 36_062_117), ("76m", 76_067_525)])
def test_sizes_have_the_published_counts_and_the_plain_layout(size, count):
    with torch.device("meta"):
        network, plain = SPUS(size=size, periodic=(True, False)), PlainUNet(size=size)
        network(torch.empty(10, 5, 128, 128)).sum().backward()
    assert sum(weight.numel() for weight in network.parameters()) == count
    assert [w.shape for w in network.state_dict().values()] == [w.shape for w in plain.parameters()]


@pytest.mark.parametrize(
    ("grid", "periodic"),
    [
        ((32,), (False,)),
        ((21,), (True,)),
        ((1,), (True,)),
        ((16, 16), (False, False)),
        ((15, 18), (True, False)),
        ((43, 38), (False, True)),
        ((2, 1), (True, True)),
        ((5, 8, 3), (False, True, True)),
    ],
)
def test_outputs_and_gradients_equal_the_plain_network(grid, periodic):
    network = small(periodic)
    assert_same_training(network, plain_copy(network, size="9m"), noise(2, *grid), 1e-4)


def test_batch_norm_equals_the_plain_network_in_training_and_after():
    network, x = small(batch_norm=True).double(), noise(3, 17, 12).double()
    plain = plain_copy(network, size="9m", batch_norm=True)
    assert_same_training(network, plain, x, 1e-8)
    assert distance(network.eval()(x), plain.eval()(x)) < 1e-10


def test_batch_norm_trains_on_one_sample_of_a_tiny_grid():
    gradients = output_and_gradients(small((False,), batch_norm=True), noise(1, 6))
    assert all(gradient.isfinite().all() for gradient in gradients)


def test_weights_start_as_those_of_stock_convolutions():
    torch.manual_seed(0)
    plain = PlainUNet(3, size="9m", out_fields=2, periodic=(False,))
    assert all(map(torch.allclose, small((False,)).parameters(), plain.parameters()))


@pytest.mark.parametrize("batch_norm", [False, True])
def test_every_parameter_gets_a_gradient(batch_norm):
    gradients = output_and_gradients(small(batch_norm=batch_norm).double(), noise(2, 16, 12).double())
    assert min(gradient.abs().max() for gradient in gradients) > 1e-9


def test_shifts_commute_along_the_periodic_axis_alone():
    network, x = small((True, False)), noise(1, 24, 16)
    y = network(x)
    assert distance(network(x.roll(8, 2)), y.roll(8, 2)) < 1e-5
    assert distance(network(x.roll(8, 3)), y.roll(8, 3)) > 1e-2


@pytest.mark.parametrize("periodic", [False, True])
@pytest.mark.parametrize(("source", "end"), [(0, -1), (-1, 0)])
def test_the_ends_of_an_odd_axis_are_neighbours_only_if_it_wraps(periodic, source, end):
    x = noise(1, 1001).requires_grad_()
    small((periodic,))(x)[..., end].sum().backward()
    assert bool(x.grad[..., source].abs().max() > 1e-3) == periodic
    assert not x.grad[..., 500].any()


def test_inference_follows_every_change_of_the_weights():
    network, x = small(), noise(1, 48, 40)
    optimiser = torch.optim.Adam(network.parameters(), lr=1e-3, fused=True)

    def train():
        network(x).square().mean().backward()
        optimiser.step()

    def halve():
        for weight in network.parameters():
            weight.data.mul_(0.5)

    for change in (lambda: None, train, halve, lambda: network.load_state_dict(seeded_weights(2, False))):
        change()
        with torch.inference_mode():
            assert distance(network(x), plain_copy(network, size="9m")(x)) < 1e-5


def test_a_zeroed_head_gives_zero():
    network = small((False,))
    torch.nn.init.zeros_(network.head.weight)
    torch.nn.init.zeros_(network.head.bias)
    assert not network(noise(1, 9)).any()


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float16])
def test_autocast_stays_within_two_percent(dtype):
    network, x = small((True, False)), noise(1, 9, 7)
    y, *gradients = output_and_gradients(network, x)
    network.forward = torch.autocast("cpu", dtype)(network.forward)
    found, *found_gradients = output_and_gradients(network, x)
    assert found.dtype == dtype
    assert distance(found, y) < 0.02
    assert distance(*[torch.cat([g.flatten() for g in each]) for each in (found_gradients, gradients)]) < 0.02


@pytest.mark.slow
def test_export_handles_any_batch_on_an_odd_grid():
    network, x = small((True, False)), noise(3, 31, 17)
    program = torch.export.export(network, (x[:2],), dynamic_shapes=({0: torch.export.Dim("batch")},))
    assert distance(program.module()(x), network(x)) < 1e-5


@pytest.mark.slow
def test_full_graph_compilation_matches_eager():
    network = small((True, False))
    # Generating C++ for the whole network takes minutes, so that is left to the next test.
    compiled = torch.compile(network, fullgraph=True, backend="aot_eager")
    assert_same_training(compiled, network, noise(2, 31, 17), 1e-4)


@pytest.mark.slow
def test_a_block_compiles_to_machine_code():
    torch.manual_seed(0)
    block = Block(32, 16, (True, False), batch_norm=False)
    assert_same_training(torch.compile(block, fullgraph=True), block, torch.randn(2, 32, 31, 17), 1e-4)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"size": "36M"}, "Did you mean '36m'"),
        ({"dimensions": 4}, "1, 2 or 3"),
        ({"out_fields": 0}, "1 or more"),
        ({"periodic": (True,)}, "2 grid axes"),
        ({"periodic": "xy"}, "2 grid axes"),
        ({"periodic": (0, 1)}, "True, False"),
    ],
)
def test_bad_options_are_explained(options, message):
    with pytest.raises(OptionError, match=message):
        SPUS(**options)


@pytest.mark.parametrize("shape", [(3, 8), (1, 4, 8), (1, 3, 8, 8), (1, 3, 0)])
def test_a_wrong_shape_is_explained(shape):
    with pytest.raises(DataError, match=r"takes \(batch, 3, \*grid\) with 1 "):
        small((False,))(torch.zeros(shape))

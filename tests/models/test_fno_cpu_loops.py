"""The compiled CPU loops, at sizes that fill their blocks and tiles and at sizes that do not."""

import copy

import pytest
import torch
from fno_reference import assert_matches_reference, distance, reference
from torch.nn.functional import gelu
from torch.utils.checkpoint import checkpoint

from litepde.models import LiteFNO, cpu
from litepde.models.pointwise import pointwise

pytestmark = pytest.mark.skipif(not cpu.suits(torch.zeros(1)), reason="this CPU runs the plain definitions")


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


@pytest.fixture(params=[1, 3])
def threads(request):
    before = torch.get_num_threads()
    torch.set_num_threads(request.param)
    yield
    torch.set_num_threads(before)


@pytest.mark.usefixtures("threads")
@pytest.mark.parametrize(
    ("width", "rank", "modes", "grid"),
    [(32, 16, (8, 5), (33, 20)), (37, 5, (7, 6), (19, 23)), (136, 17, (3,), (301,)), (2, 1, (4, 3, 3), (20, 21, 22))],
)
def test_any_size_and_thread_count_matches_the_fft_version(width, rank, modes, grid):
    network = LiteFNO(2, 3, modes=modes, width=width, rank=rank, layers=2)
    assert_matches_reference(network, torch.randn(2, 2, *grid))


@pytest.mark.usefixtures("threads")
def test_gradients_repeat_bit_for_bit():
    network, values = LiteFNO(2, 2, modes=(8, 5), width=32, layers=2), torch.randn(3, 2, 24, 24)
    first, second = (torch.autograd.grad(network(values).sum(), list(network.parameters())) for _ in range(2))
    assert all(torch.equal(*pair) for pair in zip(first, second, strict=True))


def test_gelu_and_its_slope_are_accurate_everywhere():
    extremes = torch.tensor([-1e30, -1e4, 0, 1e-30, 1e4, 1e30])
    values = torch.cat([torch.linspace(-12, 12, 50_001), extremes])[:, None].requires_grad_()
    result = pointwise(values, [torch.ones(1, 1)] * 2, [torch.zeros(1)] * 2)
    exact = gelu(values.double())
    torch.testing.assert_close(result.double(), exact, atol=1e-6, rtol=0)
    slopes = (torch.autograd.grad(output.sum(), values) for output in (result, exact))
    torch.testing.assert_close(*slopes, atol=1e-6, rtol=0)


@pytest.mark.parametrize("bad", [torch.nan, torch.inf])
def test_a_value_that_is_not_finite_spoils_its_own_sample_only(bad):
    values = torch.randn(2, 2, 9, 9)
    values[0, 0, 4, 4] = bad
    output = LiteFNO(2, 2, modes=(4, 3), width=8, layers=2)(values)
    assert not output[0].isfinite().any()
    assert output[1].isfinite().all()


def penalty_gradient(call, values):
    (gradient,) = torch.autograd.grad(call(values).square().sum(), values, create_graph=True)
    return torch.autograd.grad(gradient.square().sum(), values)[0]


def forward_mode(call, values):
    with torch.autograd.forward_ad.dual_level():
        dual = torch.autograd.forward_ad.make_dual(values, values.detach().flip(-1))
        return torch.autograd.forward_ad.unpack_dual(call(dual)).tangent


def recomputed_gradient(call, values):
    return torch.autograd.grad(checkpoint(call, values, use_reentrant=False).square().sum(), values)[0]


@pytest.mark.parametrize(
    "derive",
    [
        penalty_gradient,
        forward_mode,
        recomputed_gradient,
        lambda call, values: torch.func.jacrev(call)(values),
        lambda call, values: torch.autograd.functional.jacobian(call, values, vectorize=True),
    ],
)
def test_every_way_of_differentiating_works(derive):
    network = LiteFNO(1, 1, modes=(4, 3), width=8, rank=3, layers=2)
    exact, values = copy.deepcopy(network).double(), torch.randn(1, 1, 5, 6)
    expected = derive(lambda values: reference(exact, values), values.double().requires_grad_())
    assert distance(derive(network, values.requires_grad_()), expected) < 1e-4


def test_frozen_layers_leave_the_others_gradients_unchanged():
    network, values = LiteFNO(2, 2, modes=(4, 3), width=8, layers=2), torch.randn(1, 2, 6, 6)
    (expected,) = torch.autograd.grad(network(values).sum(), network.layers[0].gate)
    network.requires_grad_(False).layers[0].gate.requires_grad_()
    assert torch.equal(torch.autograd.grad(network(values).sum(), network.layers[0].gate)[0], expected)


def test_a_swapped_layer_works_or_raises_but_is_never_read_out_of_bounds():
    network, values = LiteFNO(2, 2, modes=(4, 3), width=8, layers=1), torch.randn(1, 2, 6, 6)
    network.head = torch.nn.Linear(16, 5, bias=False)
    assert network(values).shape == (1, 5, 6, 6)
    network.head = torch.nn.Linear(99, 5)
    with pytest.raises(RuntimeError, match="shapes cannot be multiplied"):
        network(values)

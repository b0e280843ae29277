"""The hybrid network against a reference made of convolutions and FFTs, and its loops against its definition."""

import pytest
import torch
from torch.nn import functional

from litepde.models import Hybrid
from litepde.models.hybrid import Weights

CASES = {
    "line": ((40,), {"patch": (4,), "periodic": (True,), "harmonics": (2,)}),
    "closed line, local": ((13,), {"patch": (3,), "rank": 0}),
    "channel": ((36, 25), {"patch": (4, 2), "periodic": (True, False), "harmonics": (0, 3), "uniform": (2,)}),
    "one patch": ((3, 3), {"width": 16, "depth": 1}),
    "box": ((7, 9, 12), {"patch": (2, 3, 2), "periodic": (False, True, True), "rank": 32, "modes": 2}),
}


def network_for(grid, options, **more):
    torch.manual_seed(0)
    network = Hybrid(3, 2, grid, **{"width": 48, "hidden": 32, "depth": 3} | options | more)
    with torch.no_grad():
        network.head.normal_(std=0.1)
        for weight in (network.stem, network.expand, network.shrink):
            weight *= 3
    return network


def weights_of(network):
    return Weights(*(getattr(network, name) for name in Weights._fields))


def close(ours, theirs, share=2e-5):
    return not theirs.numel() or (ours - theirs).abs().max() <= share * theirs.abs().max()


def test_a_periodic_plane_matches_convolutions_and_ffts():
    network = network_for((24, 16), {"periodic": (True, True), "modes": 2})
    x, weights = torch.randn(2, 3, 24, 16), weights_of(network)

    def convolved(values, matrix, padding, stride=1):
        return functional.conv2d(functional.pad(values, padding, "circular"), matrix, stride=stride)

    def mixed(values, matrix):
        return torch.einsum("bixy,io->boxy", values, matrix)

    state = convolved(x, weights.stem[:108].T.reshape(48, 3, 6, 6), [1] * 4, 4) + weights.stem[108, :, None, None]
    for block in range(3):
        bounded = state / (1 + state.square().mean(1, keepdim=True)).sqrt()
        spectral = mixed(bounded, weights.down[block])
        for axis in (0, 1):
            factors = torch.complex(*weights.factors[block, axis].unbind(1)) * torch.tensor([[2], [1]])
            lines = torch.fft.rfft(spectral.movedim(2 + axis, -1))[..., :2] * factors.T[:, None]
            spectral = torch.fft.irfft(lines, spectral.shape[2 + axis]).movedim(-1, 2 + axis)
        kernel = weights.expand[block, :192].view(2, 2, 48, 64).permute(3, 2, 0, 1)
        total = convolved(bounded, kernel, [block % 2, 1 - block % 2] * 2) + weights.expand[block, -1, :, None, None]
        first, second = (total + mixed(spectral, weights.expand[block, 192:-1])).chunk(2, 1)
        state = state + mixed(first * second, weights.shrink[block])
    shifts = [(1, 0), (0, 1), (0, 0), (0, -1), (-1, 0)]
    values = mixed(torch.cat([state.roll(shift, (2, 3)) for shift in shifts], 1), weights.head[:-1])
    assert close(network(x), functional.pixel_shuffle(values + weights.head[-1, :, None, None], 4))


@pytest.mark.parametrize("threads", [1, 3])
@pytest.mark.parametrize(("grid", "options"), CASES.values(), ids=CASES)
def test_the_loops_give_the_definitions_values_and_gradients(grid, options, threads, monkeypatch):
    monkeypatch.setattr(torch, "get_num_threads", lambda: threads)
    network = network_for(grid, options)
    x = torch.randn(5, 3, *grid, requires_grad=True)
    inputs, gradient = [x, *(w for w in network.parameters() if w.requires_grad)], torch.randn(5, 2, *grid)
    ours, theirs = network(x), network.plain(x, weights_of(network))
    assert close(ours, theirs)
    with torch.no_grad():
        assert torch.equal(network(x), ours)
    wanted = torch.autograd.grad(theirs, inputs, gradient)
    for _ in range(2):
        assert all(map(close, torch.autograd.grad(ours, inputs, gradient, retain_graph=True), wanted))


def test_second_derivatives_match_the_definitions():
    network = network_for(*CASES["channel"])
    x = torch.randn(2, 3, 36, 25, requires_grad=True)

    def curvature(y):
        (slope,) = torch.autograd.grad(y.square().sum(), x, create_graph=True)
        return torch.autograd.grad(slope.square().sum(), network.expand)[0]

    assert close(curvature(network(x)), curvature(network.plain(x, weights_of(network))), 1e-4)


def test_only_periodic_axes_wrap():
    network, x = network_for((36, 24), {"periodic": (True, False)}), torch.randn(1, 3, 36, 24)
    assert close(network(x.roll(8, 2)), network(x).roll(8, 2))
    assert not close(network(x.roll(8, 3)), network(x).roll(8, 3), 0.01)


def test_only_the_spectral_branch_reaches_far():
    x = torch.randn(1, 3, 128)
    other = x.clone()
    other[..., 0] += 1
    local, spectral = (network_for((128,), {}, rank=rank) for rank in (0, 16))
    assert torch.equal(local(x)[..., 64:], local(other)[..., 64:])
    assert not torch.equal(spectral(x)[..., 64:], spectral(other)[..., 64:])


def test_reduced_precision_stays_close():
    network, x = network_for(*CASES["channel"]), torch.randn(2, 3, 36, 25)
    with torch.autocast("cpu", torch.bfloat16):
        reduced = network(x)
    reduced.sum().backward()
    assert 0 < (reduced - network(x)).norm() < 0.02 * reduced.norm()


def test_another_grid_is_refused():
    with pytest.raises(ValueError, match=r"takes \(batch, 3, 40\), not \(1, 3, 44\)"):
        network_for(*CASES["line"])(torch.zeros(1, 3, 44))

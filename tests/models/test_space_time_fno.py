"""The space-time Fourier network, and the transduction that starts it from a spatial one."""

import pytest
import torch
from fno_reference import assert_matches_reference, distance

from litepde.errors import DataError, OptionError
from litepde.models import LiteFNO, SpaceTimeFNO

SMALL = {"width": 8, "layers": 2}


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


def each_frame(network, frames):
    return network(frames.flatten(0, 1)).unflatten(0, frames.shape[:2])


@pytest.mark.parametrize("rank", [3, None])
@pytest.mark.parametrize("window", [2, 3, 4, 5])
@pytest.mark.parametrize(
    ("modes", "grid", "options"),
    [
        ((6,), (15,), {}),
        ((6, 4), (9, 11), {}),
        ((16, 9), (8, 6), {"padding": (0.0, 0.3), "coordinates": (False, True), "trained_grid": (6, 6)}),
        ((4, 3, 3), (5, 7, 5), {"padding": 0.125}),
    ],
)
def test_exact_transduction_equals_the_spatial_network_on_each_frame(modes, grid, options, window, rank):
    spatial, frames = LiteFNO(2, 3, modes=modes, rank=rank, **SMALL, **options), torch.randn(2, window, 2, *grid)
    torch.testing.assert_close(spatial.transduce(window)(frames), each_frame(spatial, frames), atol=1e-5, rtol=0)


def test_published_transduction_is_exact_only_where_the_other_factors_are_real():
    spatial, frames = LiteFNO(2, 3, modes=(6,), rank=3, **SMALL), torch.randn(2, 3, 2, 15)
    assert distance(spatial.transduce(method="published")(frames), each_frame(spatial, frames)) > 0.01
    for factor in (spatial.spectral.scale, spatial.spectral.inputs, spatial.spectral.outputs):
        factor.data[..., 1, :] = 0
    spatial.spectral.axes[0].data[:, 0, 1] = 0
    assert distance(spatial.transduce(method="published")(frames), each_frame(spatial, frames)) < 1e-5


@pytest.mark.parametrize("rank", [3, None])
@pytest.mark.parametrize("layout", ["exact", "published"])
@pytest.mark.parametrize(
    ("window", "frames", "modes", "grid"),
    [(3, 3, (5, 3), (7, 8)), (4, 4, (6,), (8,)), (3, 6, (4,), (9,)), (2, 6, (4,), (9,)), (2, 2, (3, 4, 2), (4, 5, 3))],
)
def test_outputs_and_gradients_match_the_fft_version_at_any_frame_rate(window, frames, modes, grid, layout, rank):
    network = SpaceTimeFNO(2, 3, window=window, layout=layout, modes=modes, rank=rank, **SMALL)
    assert_matches_reference(network, torch.randn(2, frames, 2, *grid), window=window, layout=layout)


@pytest.mark.parametrize("rank", [3, None])
@pytest.mark.parametrize("method", ["exact", "published"])
def test_a_transduced_network_is_a_trainable_copy_like_one_built_afresh(method, rank):
    settings = {"modes": (6, 4), "rank": rank, **SMALL}
    spatial, frames = LiteFNO(2, 3, **settings).double(), torch.randn(2, 3, 2, 8, 9).double()
    network = spatial.transduce(method=method)
    fresh = SpaceTimeFNO(2, 3, layout=method, **settings).double()
    fresh.load_state_dict(network.state_dict())
    assert torch.equal(fresh(frames), network(frames))

    network(frames).square().sum().backward()
    assert all(parameter.grad.any() and parameter.is_contiguous() for parameter in network.parameters())
    storages = [parameter.untyped_storage().data_ptr() for parameter in [*spatial.parameters(), *network.parameters()]]
    assert len(set(storages)) == len(storages)


def test_after_transduction_it_learns_what_one_frame_cannot_show():
    network, frames = LiteFNO(1, 1, modes=(5,), width=16, rank=4, layers=2).transduce(), torch.randn(64, 3, 1, 1)
    frames = frames.expand(-1, -1, -1, 4)
    optimizer = torch.optim.Adam(network.parameters(), lr=2e-2)
    for _ in range(150):
        optimizer.zero_grad()
        error = distance(network(frames), frames.roll(1, 1))
        error.square().backward()
        optimizer.step()
    assert error < 0.15


def test_the_dense_baseline_has_the_published_size():
    with torch.device("meta"):
        network = SpaceTimeFNO(8, 8, layout="published", time_modes=3, width=128, rank=None)
    assert round(sum(parameter.numel() for parameter in network.parameters()) / 1e6, 1) == 805.6


def test_mistakes_are_named():
    spatial = LiteFNO(2, 2, modes=(4,), **SMALL)
    with pytest.raises(OptionError, match="Did you mean 'published'"):
        spatial.transduce(method="publish")
    with pytest.raises(OptionError, match="window must be a whole number"):
        spatial.transduce(0)
    with pytest.raises(OptionError, match="one time mode per frame"):
        spatial.transduce(3, time_modes=2)
    with pytest.raises(DataError, match=r"windows of 3 frames.*got 4"):
        spatial.transduce()(torch.zeros(1, 4, 2, 8))
    with pytest.raises(DataError, match=r"\(batch, time, 2 channels, x\)"):
        spatial.transduce()(torch.zeros(1, 2, 8))

"""Constraints hold whatever the network says, and take their values from the given state."""

import numpy as np
import pytest
import torch
from toys import hybrid_plan, labelled, quick_fit, waves

import litepde


def wild(data, constraints, dimensions=1, **reading):
    """A model whose network makes large, random changes."""
    model = quick_fit(data, 1, plan=hybrid_plan(dimensions, constraints=constraints), **reading)
    with torch.no_grad():
        model.stepper.network.head.normal_(generator=torch.Generator().manual_seed(0))
    return model


pytestmark = pytest.mark.filterwarnings("ignore::litepde.RangeWarning")
WALLS = [{"field": "a", "axis": 1, "side": side} for side in ("first", "last")]


@pytest.mark.parametrize("masked", [False, True])
def test_all_three_hold_together_on_an_uneven_grid(masked):
    u = np.exp(waves(6, grid=(12, 10), fields=2).astype(np.float64))
    if masked:
        u[..., 3:5, 4:6] = np.nan
    y = np.linspace(0.2, 1, 10) ** 2
    data = labelled(u, "ab").assign_coords(y=y)
    model = wild(data, {"conserved": ["a"], "positive": ["a"], "fixed": WALLS}, 2, periodic="x")
    start = 3 * u[:, :1]
    a, b = np.moveaxis(model.rollout(start, 4), 2, 0)

    def mass(values):
        return np.nansum(values * np.gradient(y), (-2, -1))

    np.testing.assert_allclose(mass(a), mass(start[:, :, 0]).repeat(4, 1), rtol=1e-6)
    assert np.array_equal(a[..., [0, -1]], start[:, :, 0][..., [0, -1]].repeat(4, 1))
    assert np.nanmin(a) > 0 and np.nanmin(b) < 0
    assert np.nanstd(a[:, 0] - start[:, 0, 0]) > 0.1
    assert np.array_equal(np.isnan(a[:, 0]), np.isnan(start[:, 0, 0]))


@pytest.mark.parametrize("size", [16, 11, 40])
def test_the_mean_is_that_of_the_given_state_on_any_grid(size):
    model, start = wild(labelled(waves()), {"conserved": ["u"]}), waves(3, 1, (size,)) + 5
    np.testing.assert_allclose(model.rollout(start, 3).mean(-1), 5, rtol=1e-5)


def test_a_negative_start_is_not_forced_up():
    model = wild(labelled(np.exp(waves())), {"positive": ["u"]})
    start = waves(3, 1)
    with torch.no_grad():
        model.stepper.network.head.zero_()
    assert np.array_equal(model.rollout(start, 1), start)


@pytest.mark.parametrize(
    ("constraints", "message"),
    [({"conserved": ["v"]}, "names 'v', which is no field"), ({"fixed": [WALLS[0] | {"field": "u"}]}, "no such edge")],
)
def test_constraints_that_do_not_fit_the_data_are_refused(constraints, message):
    with pytest.raises(litepde.LitePDEError, match=message):
        wild(labelled(waves()), constraints)


def test_gradients_stay_finite_with_a_mask_a_constant_field_history_and_constraints():
    u = np.exp(waves(fields=2))
    u[:, :, 1], u[..., 4:6] = 3, np.nan
    plan = hybrid_plan(history=2, constraints={"conserved": ["a"], "positive": ["a"]})
    model, start = quick_fit(labelled(u, "ab"), plan=plan), torch.tensor(u[:2, :2], requires_grad=True)
    model.rollout(start, 2).nansum().backward()
    assert start.grad[~start.isnan()].isfinite().all()


def test_an_edge_is_fixed_only_on_grids_whose_last_cell_lies_on_it():
    def heat(size):
        x = np.linspace(0, 1, size)
        u = np.linspace(1, 2, 6)[:, None, None] * np.exp(-0.2 * np.arange(4))[:, None] * np.sin(np.pi * x)
        return labelled(u[:, :, None]).assign_coords(x=x)

    plan = hybrid_plan(constraints={"fixed": [{"field": "u", "axis": 0, "side": "first"}]})
    model = quick_fit(heat(16), plan=plan, periodic="none")
    nodes, cells = (litepde.open_dataset(heat(32), periodic="none", coarsen=factor) for factor in (1, 4))
    assert not model.stepper.at(nodes.schema.axes).keeper.free.all()
    assert model.stepper.at(cells.schema.axes).keeper.free.all()

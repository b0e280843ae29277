"""Masks, static fields, parameters, forcing and boundaries, as a fitted model meets them."""

import numpy as np
import pytest
import torch
from toys import labelled, quick_fit, same_weights, small_plan, waves

import litepde
from litepde import LitePDEError


@pytest.fixture(scope="module")
def driven():
    random, u = np.random.default_rng(1), waves()
    given = {
        "static": {"depth": random.normal(size=(12, 16))},
        "parameters": {"Re": random.uniform(1, 2, 12)},
        "forcing": {"wind": random.normal(size=(12, 8, 16)), "inlet": random.normal(size=(12, 8))},
    }
    return quick_fit(u, **given), u, given


@pytest.mark.parametrize(
    ("role", "name"), [("static", "depth"), ("parameters", "Re"), ("forcing", "wind"), ("forcing", "inlet")]
)
def test_each_declared_input_changes_the_output_and_is_required(driven, role, name):
    model, u, given = driven
    changed = given | {role: given[role] | {name: given[role][name] + 1}}
    assert np.abs(model.rollout(u[:, :1], 3, **given) - model.rollout(u[:, :1], 3, **changed)).max() > 1e-5
    lacking = given | {role: {key: values for key, values in given[role].items() if key != name}}
    with pytest.raises(LitePDEError, match=name):
        model.rollout(u[:, :1], 3, **lacking)


def test_static_fields_stay_fixed_and_forcing_advances_through_a_rollout(driven):
    model, u, given = driven
    whole, state = model.rollout(u[:, :3], 5, **given), u[:, 2:3]
    for step in range(5):
        forcing = {name: values[:, 2 + step :] for name, values in given["forcing"].items()}
        state = model.rollout(state, 1, **given | {"forcing": forcing})
        assert np.array_equal(state[:, 0], whole[:, step])
    assert model.evaluate(u, **given).fields == (model.schema.fields[0].name,)


def test_forcing_that_ends_early_is_an_error(driven):
    model, u, given = driven
    assert model.rollout(u[:, :1], 7, **given).shape == (12, 7, 1, 16)
    with pytest.raises(LitePDEError, match="ends early"):
        model.rollout(u[:, :1], 8, **given)


def test_gradients_reach_the_start_and_the_parameters(driven):
    model, u, given = driven
    start, reynolds = torch.tensor(u[:, :1], dtype=torch.float64), torch.tensor(given["parameters"]["Re"])

    def total(start, reynolds):
        return model.rollout(start, 3, **given | {"parameters": {"Re": reynolds}}).square().sum()

    gradients = torch.autograd.grad(total(start.requires_grad_(), reynolds.requires_grad_()), (start, reynolds))
    with torch.no_grad():
        by_start = (total(start * 1.01, reynolds) - total(start * 0.99, reynolds)) / 0.02
        by_reynolds = (total(start, reynolds + 0.02) - total(start, reynolds - 0.02)) / 0.04
    assert (gradients[0] * start).sum().item() == pytest.approx(by_start.item(), rel=1e-2)
    assert gradients[1].sum().item() == pytest.approx(by_reynolds.item(), rel=3e-2)


def test_a_known_diffusivity_beats_a_blind_model_at_an_unseen_value():
    diffusivity = np.tile([0.01, 0.04, 0.1, 0.16, 0.2], 8)
    u, unseen = waves(40, 4, diffusivity=diffusivity, speed=0), waves(6, 4, diffusivity=0.025, speed=0, seed=1)
    told = quick_fit(u, 250, parameters={"nu": diffusivity}).evaluate(unseen, parameters={"nu": 0.025})
    assert told.vrmse < quick_fit(u, 250).evaluate(unseen).vrmse / 3


def test_values_inside_an_obstacle_change_nothing():
    solid = np.zeros((12, 16))
    solid[np.arange(12), np.arange(12)] = solid[:, 14] = 1
    models, futures = [], []
    for filling in (np.nan, 0.0, 1e9):
        data = labelled(np.where(solid[:, None, None] > 0, filling, waves()), solid=(("trajectory", "x"), solid))
        models.append(quick_fit(data, mask="solid", periodic="x"))
        futures.append(models[-1].rollout(data["u"].values[:, :1, None], 4, static={"solid": solid}))
    for model, future in zip(models, futures, strict=True):
        assert model.members[0].statistics.scales == models[0].members[0].statistics.scales
        assert same_weights(model, models[0])
        assert model.scores.vrmse == models[0].scores.vrmse < np.inf
        assert np.array_equal(future, futures[0], equal_nan=True)
        assert np.array_equal(np.isnan(future[:, -1, 0]), solid > 0)


def test_a_fixed_mask_is_remembered_and_other_holes_are_refused():
    u = waves(fields=2)
    u[:, :, 0, 3:6] = np.nan
    model = quick_fit(u)
    future = model.rollout(u[:, :1], 3)
    assert np.array_equal(np.isnan(future), np.isnan(u[:, :3]))
    assert np.array_equal(model.rollout(np.nan_to_num(u[:, :1], nan=-999), 3), future, equal_nan=True)
    u[7, 0, 0, 9] = np.nan
    with pytest.raises(LitePDEError, match="trajectory 7"):
        model.rollout(u[:, :1], 3)


@pytest.mark.parametrize("name", ["fno-s", "spus-9m"])
def test_shifts_commute_with_the_model_along_the_periodic_axis_only(name):
    u = waves(40, 3, (16, 24))
    model = litepde.fit(u, model=name, steps=3, periodic="x", quiet=True)
    change = model.rollout(u[:2, :1], 1) - u[:2, :1]
    errors = []
    for axis in (3, 4):
        shifted = np.roll(u[:2, :1], 8, axis)
        errors.append(np.abs(model.rollout(shifted, 1) - shifted - np.roll(change, 8, axis)).max())
    assert errors[0] < 1e-6
    assert errors[1] > 10 * errors[0]


@pytest.mark.parametrize("name", ["auto", "fno-s"])
def test_a_fixed_source_on_a_periodic_axis_is_learned(name):
    source = 0.2 * np.arange(8).reshape(-1, 1, 1) * np.cos(3 * 2 * np.pi * np.arange(16) / 16)
    model = litepde.fit(waves(24, speed=0, diffusivity=0) + source, model=name, steps=100, periodic="x", quiet=True)
    assert model.plan.model.position or model.plan.model.network.harmonics == (3,)
    assert model.scores.skill > 0.8


def test_a_repeated_end_point_is_kept_in_the_output():
    u = waves()
    u = np.concatenate([u, u[..., :1]], -1)
    future = quick_fit(u).rollout(u[:, :1], 5)
    assert future.shape[-1] == 17
    assert np.array_equal(future[..., 0], future[..., -1])


def test_an_uneven_axis_gives_its_spacing_and_weights_the_scores():
    x = np.sin(np.linspace(-1.4, 1.4, 16))
    data = labelled(waves()).assign_coords(x=x)
    model = quick_fit(data)
    assert "spacing 0" in model.stepper.blueprint.own_slots().inputs
    u, weights = data["u"].values.astype(float), np.gradient(x)
    mse = np.average((u[:, 1:] - u[:, :1]) ** 2, -1, weights)
    variance = np.average((u[:, 1:] - np.average(u[:, 1:], -1, weights)[..., None]) ** 2, -1, weights)
    assert model.evaluate(data).mean("persistence") == pytest.approx(np.sqrt(mse / variance).mean())


def test_a_short_history_repeats_the_first_frame():
    u = waves()
    model = quick_fit(u, plan=small_plan(history=3))
    assert np.array_equal(model.rollout(u[:, :1], 4), model.rollout(u[:, [0, 0, 0]], 4))
    assert np.array_equal(model.rollout(u[:, :5], 4), model.rollout(u[:, 2:5], 4))
    assert not np.allclose(model.rollout(u[:, 2:5], 4), model.rollout(u[:, 4:5], 4), atol=1e-6)

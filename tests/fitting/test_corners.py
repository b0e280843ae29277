"""Combinations of options and data in which a wrong answer could pass unnoticed."""

import numpy as np
import pytest
import xarray as xr
from toys import labelled, quick_fit, small_plan, waves

import litepde
from litepde import LitePDEError, fitting
from litepde.training import loop, memory


def test_a_few_short_trajectories_are_scored_whole_and_a_long_series_from_many_starts():
    assert quick_fit(waves(4, 20)).scores.errors.shape == (1, 19, 1)
    model = quick_fit(waves(1, 80, diffusivity=0))
    assert model.scores.errors.shape == (6, 6, 1)
    assert model.evaluate(waves(1, 60, seed=1)).errors.shape == (54, 6, 1)
    assert model.evaluate(waves(10, 20, seed=1)).errors.shape == (10, 19, 1)
    assert quick_fit(waves(1, 80), test=waves(2, 20, seed=1)).scores.errors.shape == (2, 19, 1)


def test_a_pretrained_model_asks_when_it_cannot_tell_whose_data_it_has(tmp_path):
    sets = {"a": waves(), "b": 2 * waves(seed=1)}
    model = litepde.pretrain(sets, plan=small_plan(), steps=5, out=tmp_path, quiet=True)
    assert model.evaluate(sets["b"]).vrmse == litepde.load(tmp_path, dataset="b").evaluate(sets["b"]).vrmse
    with pytest.raises(LitePDEError, match=r"a, b\. Choose with --dataset"):
        model.rollout(waves(seed=2), 1)


def test_undated_frames_for_a_model_that_skipped_some_are_ambiguous():
    model = quick_fit(waves(), frames="::2")
    with pytest.raises(LitePDEError, match="--frames ::2"):
        model.evaluate(waves())
    assert model.evaluate(waves(), frames="::2").vrmse == model.evaluate(waves()[:, ::2], frames="::1").vrmse


def test_a_parameter_that_never_varied_takes_no_other_value():
    model = quick_fit(waves(), parameters={"Re": np.full(12, 100.0)})
    assert np.isfinite(model.rollout(waves(), 1, parameters={"Re": 100})).all()
    for call in (model.predict, model.evaluate):
        with pytest.raises(LitePDEError, match="100"):
            call(waves(), parameters={"Re": 500})


def test_a_transposed_array_is_not_taken_for_another_resolution():
    u = waves(grid=(16, 24))
    with pytest.raises(LitePDEError, match="swapped"):
        quick_fit(u, dimensions=2).rollout(u.swapaxes(3, 4), 1)


@pytest.mark.parametrize(
    "change",
    [{"model": "litefno"}, {"history": 3}, {"plan": small_plan(network={"width": 14})}, {"seed": 4}, {"coarsen": 2}],
)
def test_resume_refuses_any_other_model(change, tmp_path):
    quick_fit(waves(), out=tmp_path)
    with pytest.raises(LitePDEError, match=f"differs from it in --{next(iter(change))}"):
        quick_fit(waves(), out=tmp_path, resume=True, **change)


def test_what_would_stop_a_later_stage_is_refused_before_the_first_step(monkeypatch, tmp_path):
    monkeypatch.setattr(loop.Loop, "_step", pytest.fail)
    with pytest.raises(LitePDEError, match="takes 4 frames"):
        litepde.fit(waves(frames=3), recipe="litefno", out=tmp_path, quiet=True)
    monkeypatch.setattr(memory, "memory_of", lambda device: 300_000)
    with pytest.raises(LitePDEError, match="single window"):
        quick_fit(waves(frames=60), plan=small_plan(stages=[{}, {"unroll": 50}]), out=tmp_path)
    assert not any(tmp_path.iterdir())


def test_ctrl_c_during_the_final_scores_keeps_the_model(monkeypatch, tmp_path):
    def interrupt(*arguments, **options):
        raise KeyboardInterrupt

    monkeypatch.setattr(fitting, "score_member", interrupt)
    model = quick_fit(waves(), out=tmp_path)
    assert (model.interrupted, (tmp_path / "checkpoint.safetensors").exists()) == (True, True)
    model.save(tmp_path, overwrite=True)
    assert not (tmp_path / "checkpoint.safetensors").exists()


def test_labelled_starts_take_the_forcing_of_the_frames_to_come():
    u, speed = waves(), np.random.default_rng(0).normal(size=(12, 8))
    data = labelled(u, inlet=(("trajectory", "time"), speed))
    model = quick_fit(data, forcing="inlet")
    expected = model.rollout(u[:, :1], 5, forcing={"inlet": speed})[:, :, 0]
    start = data[["u"]].isel(time=[0])
    assert model.rollout(start, 5, forcing={"inlet": speed[:, :6]})["u"].values == pytest.approx(expected, abs=1e-6)
    assert model.predict(data, 5, start=0)["u"].values == pytest.approx(expected, abs=1e-6)


def test_a_declared_obstacle_may_move():
    solid = (np.arange(16) < 3).astype(float)
    model = quick_fit(labelled(waves(), solid=("x", solid)), mask="solid")
    future = model.rollout(waves(), 2, static={"solid": solid[::-1]})
    assert np.array_equal(np.isnan(future[0, -1, 0]), solid[::-1] > 0)


def test_a_mask_is_fixed_only_if_all_the_data_shares_it():
    u = waves()
    u[np.arange(12), :, :, np.arange(12)] = np.nan
    assert quick_fit(u, trajectories=1).scores.vrmse < np.inf
    model = quick_fit(u[[0] * 6] * np.arange(1, 7).reshape(-1, 1, 1, 1))
    with pytest.raises(LitePDEError, match="missing in all of training"):
        model.evaluate(u)


@pytest.mark.parametrize("coarsen", [None, 2])
def test_a_steady_target_keeps_its_own_mask(coarsen):
    x = waves(20, 1)[:, 0, 0]
    y = np.where((np.arange(16) > 2) & (np.arange(16) < 8), np.nan, x)
    model = quick_fit({"x": x, "y": y}, inputs="x", targets="y", coarsen=coarsen)
    assert model.scores.vrmse < np.inf
    assert np.array_equal(np.isnan(model.predict(x[:, None])[:, 0]), np.isnan(y))


def test_only_the_targets_that_share_an_inputs_mask_get_it():
    whole = waves(16, 1)[:, 0, 0]
    holed = np.where(np.eye(16) > 0, np.nan, whole)
    model = quick_fit({"a": holed, "y": 2 * holed, "w": whole}, inputs="a", targets="y,w")
    assert model.scores.vrmse < np.inf
    assert np.array_equal(np.isnan(model.predict(holed[:, None])), np.isnan(np.stack([holed, whole], 1)))


def test_a_steady_model_of_parameters_alone_predicts_from_a_table():
    p = np.linspace(1, 2, 20)
    data = xr.Dataset({"p": ("sample", p), "u": (("sample", "x"), p[:, None] * np.sin(np.arange(16)))})
    model = quick_fit(data, 60, inputs="p", targets="u", model="toys:stencil")
    assert model.predict(data[["p"]])["u"].values == pytest.approx(model.predict(data)["u"].values)


def test_steady_and_moving_data_pretrain_together_in_either_order():
    x = waves(20, 1)[:, 0, 0]
    sets = [litepde.open_dataset({"x": x, "y": 2 * x}, inputs="x", targets="y"), waves()]
    for order in (sets, sets[::-1]):
        model = litepde.pretrain(order, plan=small_plan(), steps=30, quiet=True)
        assert all(member.scores.skill > 0.2 for member in model.members)


def test_a_space_time_base_keeps_its_window():
    base = quick_fit(waves(), model="litefno")
    assert quick_fit(waves(), base=base, model="litefno").stepper.reads == 3
    with pytest.raises(LitePDEError, match="--history"):
        quick_fit(waves(), base=base, history=5)


def test_a_misspelt_keyword_is_named():
    model = quick_fit(waves())
    for call in (quick_fit, model.predict, model.evaluate):
        with pytest.raises(LitePDEError, match="Did you mean 'parameters'"):
            call(waves(), parameter={})

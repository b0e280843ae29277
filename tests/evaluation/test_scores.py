import json

import numpy as np
import pytest
import torch
import xarray as xr
from toys import labelled, waves

import litepde
from litepde.evaluation.metrics import Truth
from litepde.files import to_json


def well_metrics(predicted, true):
    ones = torch.ones(true.shape[3:], dtype=torch.float64)
    return Truth(true, ones, torch.zeros(true.shape[2])).well_metrics(predicted)


def plain_vrmse(predicted, true):
    space = tuple(range(3, true.ndim))
    return np.sqrt(np.nanmean((predicted - true) ** 2, space) / np.nanvar(true, space))


def test_the_wells_published_test_values():
    y = torch.arange(16.0).reshape(1, 1, 1, 4, 4)
    assert well_metrics(y + 1, y)["vrmse"].item() == pytest.approx(0.21004201)
    assert well_metrics(y + 1, y)["nrmse"].item() == pytest.approx(0.11359237)
    assert well_metrics(0 * y + 7.5, y)["vrmse"].item() == pytest.approx(0.96824583)
    assert well_metrics(0 * y + 1, 0 * y)["vrmse"].item() == pytest.approx(3162.2777)
    bins = [well_metrics(2 * y, y)[f"spectral_error_mse_per_bin_{i}"].item() for i in range(3)]
    assert bins == pytest.approx([73.25, 4.25, 0])


@pytest.mark.parametrize("grid", [(32,), (16, 24), (15, 9), (8, 10, 12)])
def test_the_well_metrics_equal_the_wells_own(grid):
    theirs = pytest.importorskip("the_well.benchmark.metrics")
    predicted, true = 1e-3 * torch.randn(2, 2, 3, 2, *grid, generator=torch.Generator().manual_seed(0)).double()
    meta = type("Meta", (), {"n_spatial_dims": len(grid), "spatial_resolution": grid})
    arrays = (predicted.movedim(2, -1), true.movedim(2, -1), meta)
    names = {"vrmse": "VRMSE", "mse": "MSE", "rmse": "RMSE", "nrmse": "NRMSE", "l_infinity": "LInfinity"}
    expected = {ours: getattr(theirs, name)()(*arrays) for ours, name in names.items()}
    expected |= theirs.binned_spectral_mse()(*arrays)
    ours = well_metrics(predicted, true)
    assert len(expected) == 11
    for name, values in expected.items():
        assert torch.allclose(ours[name], values.double(), rtol=1e-5, atol=0), name


def test_scores_keep_every_error_and_match_plain_arithmetic():
    u = waves(fields=2, grid=(12, 10)).astype(float)
    u[:, :, 1, 2:4, 5] = np.nan
    scores = litepde.evaluate(lambda frame: 0.9 * frame, u)
    predicted = u[:, :1] * 0.9 ** np.arange(1, 8).reshape(-1, 1, 1, 1)
    error, space = predicted - u[:, 1:], (3, 4)
    assert scores.errors == pytest.approx(plain_vrmse(predicted, u[:, 1:]))
    assert scores.mean("persistence") == pytest.approx(plain_vrmse(u[:, :1], u[:, 1:]).mean())
    assert scores.mean("data mean") == pytest.approx(plain_vrmse(u.mean((0, 1)), u[:, 1:]).mean())
    l1 = np.nansum(np.abs(error), space) / np.nansum(np.abs(u[:, 1:]), space)
    l2 = np.sqrt(np.nansum(error**2, space) / np.nansum(u[:, 1:] ** 2, space))
    assert (scores.mean("relative_l1"), scores.mean("relative_l2")) == pytest.approx((l1.mean(), l2.mean()))
    saved = json.loads(to_json(scores.to_dict()))
    assert "12 rollouts of 7 steps" in saved["reduction"]
    assert litepde.Scores.from_dict(saved).to_dict() == scores.to_dict()


def test_a_known_error_scores_the_same_whatever_the_history():
    u = waves(frames=14, speed=2 * np.pi / 16, diffusivity=0).astype(float)
    static = {"depth": np.random.default_rng(0).normal(size=(12, 16))}
    short = litepde.evaluate(lambda frame: np.roll(frame, 1, -1) + 0.01, u)
    long = litepde.evaluate(lambda frames: np.roll(frames[:, -1], 1, -1) + 0.01, u, history=10, static=static)
    expected = 0.01 * np.arange(1, 14)[:, None] / u[:, 1:].std(-1)
    assert short.errors == pytest.approx(expected, rel=1e-3)
    assert np.array_equal(long.errors, short.errors)


@pytest.mark.parametrize("factor", [1e-6, 1e6])
def test_units_change_no_relative_score_except_under_the_wells_protocol(factor):
    u = waves(fields=2).astype(float)
    scaled = u * np.array([[1], [factor]])
    plain, other = (litepde.evaluate(lambda frame: 0.9 * frame, data) for data in (u, scaled))
    for name in plain.metrics.keys() - {"mse"}:
        assert other.metrics[name] == pytest.approx(plain.metrics[name], rel=1e-5, abs=1e-9), name
    plain, other = (litepde.evaluate(lambda frame: 0.9 * frame, data, protocol="well") for data in (u, scaled))
    assert (other.vrmse < 0.6 * plain.vrmse) == (factor < 1)


def test_a_shifted_truth_has_a_large_error_but_the_right_spectrum():
    scores = litepde.evaluate(lambda frame: np.roll(frame, 5, -1), waves(frames=2, diffusivity=0))
    assert scores.vrmse > 0.8
    assert scores.mean("spectrum_error") < 1e-5


def test_an_error_shows_in_its_own_wavenumber_band():
    u = waves(frames=2, grid=(64,), speed=2 * np.pi / 64, diffusivity=0)
    ripple = 0.01 * np.cos(2 * np.pi * 25 * np.arange(64) / 64)
    scores = litepde.evaluate(lambda frame: np.roll(frame, 1, -1) + ripple, u)
    assert scores.mean("high_band_error") > 0.1
    assert scores.mean("low_band_error") < 1e-4 > scores.mean("middle_band_error")


def test_flat_frames_are_floored_and_counted():
    u = waves(frames=3).astype(float)
    u[:, 2] = 0
    scores = litepde.evaluate(lambda frame: 0 * frame + 1e-3, u)
    assert scores.floored_frames == 12
    assert scores.errors[:, 1] == pytest.approx(1e-3 / (1e-2 * u.std()))


def test_a_prediction_that_is_not_finite_scores_infinity_in_strict_json():
    scores = litepde.evaluate(lambda frame: frame * np.nan, waves())
    assert scores.vrmse == np.inf
    assert "not finite at step 1" in str(scores)
    assert json.loads(to_json(scores.to_dict()), parse_constant=pytest.fail)["vrmse"] == np.inf


def test_the_well_protocol_gives_four_frames_and_scores_its_windows():
    u = waves(3, 40, diffusivity=0.002).astype(float)
    scores = litepde.evaluate(lambda frame: frame, u, protocol="well")

    def vrmse(predicted, true):
        return np.sqrt(((predicted - true) ** 2).mean(-1) / (true.var(-1, ddof=1) + 1e-7)).mean()

    assert scores.windows == pytest.approx(
        {
            "one_step": vrmse(u[:, 3:-1], u[:, 4:]),
            "6:12": vrmse(u[:, 3:4], u[:, 9:16]),
            "13:30": vrmse(u[:, 3:4], u[:, 16:34]),
        }
    )
    assert "13:30" not in litepde.evaluate(lambda frame: frame, u[:, :20], protocol="well").windows


def test_the_spus_protocol_is_rollout_mse_from_the_first_frame():
    u = waves().astype(float)
    scores = litepde.evaluate(torch.nn.Identity(), u, protocol="spus")
    assert scores.to_dict()["mse"] == pytest.approx(((u[:, 1:] - u[:, :1]) ** 2).mean())


def test_a_horizon_scores_many_starts_and_lengths_may_differ():
    u = waves(2, 20).astype(float)
    scores = litepde.evaluate(lambda frame: frame, u[:1], horizon=3)
    expected = [plain_vrmse(u[:1, t : t + 1], u[:1, t + 1 : t + 4])[0] for t in range(17)]
    assert scores.errors == pytest.approx(np.array(expected))
    ragged = litepde.evaluate(lambda frame: frame, [labelled(u[:1]), labelled(u[1:, :9])])
    errors = plain_vrmse(u[:, :1], u[:, 1:])
    assert ragged.vrmse == pytest.approx(np.concatenate([errors[0], errors[1, :8]]).mean())


def test_dated_data_is_set_against_its_seasons():
    dates = xr.date_range("2001-01-01", periods=48, freq="MS")
    random = np.random.default_rng(0)
    values = np.tile(random.normal(size=(12, 9)), (4, 1)) + 0.01 * random.normal(size=(48, 9))
    data = xr.Dataset({"sst": (("time", "x"), values)}, {"time": dates})
    scores = litepde.evaluate(lambda frame: frame, data.isel(time=slice(29, None)), train=data.isel(time=slice(24)))
    assert scores.best_baseline == "seasonal climatology"
    assert scores.mean("seasonal climatology") < 0.02
    assert scores.verdict.startswith("No skill")

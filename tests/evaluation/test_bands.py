"""Error bands hold what they say on new data, and are refused where they would not."""

import json
from math import ceil

import numpy as np
import pytest
import torch
import xarray as xr
from toys import hybrid_plan, labelled, quick_fit, waves

import litepde
from litepde.cli import main
from litepde.data.matching import open_like
from litepde.errors import DataError, ModelError, OptionError, OutputError
from litepde.evaluation.bands import Ranking, calibrate
from litepde.stepping.team import Team


def held(truth, lower, upper):
    """The share of the cells that are not masked that lie inside, by step and field."""
    inside = np.where(np.isnan(truth), np.nan, (lower <= truth) & (truth <= upper))
    return np.nanmean(inside, (0, *range(3, truth.ndim)))


def two_fields(count, seed, frames=5, grid=(16,)):
    u = waves(count, frames, grid, fields=2, seed=seed)
    u[:, :, 1] = 1e5 + 500 * u[:, :, 1]
    return u


@pytest.fixture(scope="module")
def model():
    return quick_fit(labelled(two_fields(400, 0), ("u", "p")), steps=30)


@pytest.fixture(scope="module")
def new():
    return two_fields(400, 1)


@pytest.mark.parametrize(("count", "coverage"), [(9, 0.9), (19, 0.9), (30, 0.9), (50, 0.8), (200, 0.99), (7, 0.5)])
def test_cells_that_err_alike_give_the_textbook_order_statistic(count, coverage):
    errors = np.random.default_rng(count).exponential(size=count)
    rank = ceil(round(coverage * (count + 1), 9))
    assert Ranking(errors[:, None].repeat(12, 1)).widths(coverage) == np.sort(errors)[rank - 1]


@pytest.mark.parametrize("shared", [0, 0.5, 2, 20])
def test_expected_coverage_is_nominal_however_much_of_the_error_a_rollout_shares(shared):
    """The logarithm of an error is normal, so what a width covers is known exactly."""
    random, spread = np.random.default_rng(0), np.hypot(shared, 1)
    logs = (shared * random.normal(size=(1000, 14, 1)) + random.normal(size=(1000, 14, 32))) / spread
    widths = torch.tensor([Ranking(np.exp(draw)).widths(0.9) for draw in logs])
    assert 0.895 < torch.special.ndtr(widths.log()).mean() < 0.94


@pytest.mark.parametrize("coverage", [0.5, 0.9])
def test_bands_hold_their_share_of_new_data_for_each_field_and_step(model, new, coverage):
    future, lower, upper = model.rollout_bands(new[:, :1], 4, coverage=coverage)
    assert np.array_equal(future, model.rollout(new[:, :1], 4))
    assert held(new[:, 1:], lower, upper) == pytest.approx(
        np.full((4, 2), coverage), abs=0.05 if coverage > 0.5 else 0.1
    )


def test_held_out_coverage_is_reported_by_step(model, new):
    assert model.scores.coverage == pytest.approx(np.full((4, 2), 0.9), abs=0.03)
    longer = two_fields(60, 2, frames=7)
    counted = held(longer[:, 1:5], *model.rollout_bands(longer[:, :1], 4)[1:])
    scores = model.evaluate(longer)
    assert scores.coverage == pytest.approx(counted, abs=0.005)
    assert scores.to_dict()["coverage"]["by_step"]["u"] == pytest.approx(counted[:, 0], abs=0.005)
    assert model.evaluate(waves(30, 5, fields=2, speed=-1) * [[1], [500]] + [[0], [1e5]]).coverage.max() < 0.6


def test_a_masked_plane_with_a_parameter_is_covered():
    def made(count, seed):
        diffusivity = np.random.default_rng(seed).uniform(0.01, 0.1, count)
        u = waves(count, 4, (9, 8), diffusivity=diffusivity, seed=seed)
        u[..., 2:7, :5] = np.nan
        return u, {"diffusivity": diffusivity}

    (u, parameters), (new, new_parameters) = made(400, 0), made(300, 1)
    model = quick_fit(u, 10, 2, parameters=parameters)
    _, lower, upper = model.rollout_bands(new[:, :1], 3, parameters=new_parameters)
    assert np.array_equal(np.isnan(upper), np.isnan(new[:, 1:]))
    assert held(new[:, 1:], lower, upper) == pytest.approx(np.full((3, 1), 0.9), abs=0.05)


def test_a_steady_problem_is_covered():
    u, new = waves(600, 2), waves(400, 2, seed=1)
    model = quick_fit(u[:, 0], 20, targets={"u": u[:, 1, 0]})
    _, lower, upper = model.predict(new[:, 0], coverage=0.9)
    assert 0.85 < held(new[:, 1:], lower[:, None], upper[:, None]) < 0.95
    with pytest.raises(OptionError, match=r"coverage=0\.9"):
        model.rollout_bands(new[:, 0], 1)


def test_a_complex_field_has_a_band_for_each_part():
    u = waves(400, 3, fields=2)
    z = u[:, :, :1] + 30j * u[:, :, 1:]
    _, lower, upper = quick_fit(z[:200]).rollout_bands(z[200:, :1], 2, coverage=0.8)
    for part in (np.real, np.imag):
        assert held(part(z[200:, 1:]), part(lower), part(upper)) == pytest.approx(np.full((2, 1), 0.8), abs=0.1)


def test_every_kind_of_input_and_the_saved_model_give_the_same_bands(model, new, tmp_path):
    expected = np.stack(model.rollout_bands(new[:3, :1], 4))
    model.save(tmp_path / "model")
    loaded = litepde.load(tmp_path / "model")
    start = torch.tensor(new[:3, :1], requires_grad=True)
    tensors = torch.stack(loaded.rollout_bands(start, 4))
    assert np.array_equal(tensors.detach(), expected)
    assert torch.autograd.grad(tensors[2].sum(), start)[0].any()
    for part, values in zip(loaded.rollout_bands(labelled(new[:3, :1], ("u", "p")), 4), expected, strict=True):
        assert np.array_equal(part.p, values[:, :, 1])
    assert repr(loaded.bands) == repr(model.bands)
    (tmp_path / "model" / "bands.safetensors").write_bytes(b"cut short")
    with pytest.raises(ModelError, match="damaged"):
        litepde.load(tmp_path / "model")


def test_predict_writes_the_bands_beside_the_fields(model, new, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("litepde.stepping.rollout.STREAMED_VALUES", 100)
    model.save("model")
    labelled(new[:3, :1], ("u", "p")).to_netcdf("start.nc")
    main(["predict", "model", "start.nc", "--steps", "3", "--coverage", "0.8", "--out", "future.nc"])
    assert "80% of each field's cells" in capsys.readouterr().err
    future, lower, upper = model.rollout_bands(new[:3, :1], 3, coverage=0.8)
    written = xr.load_dataset("future.nc")
    assert np.array_equal(written.p_lower, lower[:, :, 1]) and np.array_equal(written.u_upper, upper[:, :, 0])
    assert written.band_coverage == 0.8
    assert np.array_equal(model.rollout("future.nc", 1), model.rollout(future, 1))
    with pytest.raises(OutputError, match="no room"):
        model.predict("start.nc", coverage=0.9, out="future.npy")


def test_what_was_not_calibrated_is_refused(model, new):
    with pytest.raises(DataError, match="up to step 4, and say nothing about step 5"):
        model.rollout_bands(new[:1, :1], 5)
    with pytest.raises(DataError, match=r"takes 99 held-out trajectories, and the data had 40.* 97% at most"):
        model.rollout_bands(new[:1, :1], 1, coverage=0.99)
    assert np.isfinite(model.rollout_bands(new[:1, :1], 1, coverage=0.97)).all()
    with pytest.raises(DataError, match="grid of 16, and errors differ on one of 32"):
        model.rollout_bands(two_fields(1, 0, 1, (32,)), 1)
    for coverage in (90, 1, 0, float("nan"), "0.9"):
        with pytest.raises(OptionError, match="coverage"):
            model.rollout_bands(new[:1, :1], 1, coverage=coverage)


def test_steps_that_too_few_trajectories_reach_are_refused():
    u = waves(42, 6)
    model = quick_fit(u[:12], test=[*u[12:17], *u[17:, :3]])
    assert (model.bands.reach(0.9), model.bands.reach(0.8)) == (2, 5)
    with pytest.raises(DataError, match=r"reach step 3, and the data had 5\. Ask for 2 steps at most"):
        model.rollout_bands(u[:1, :1], 3)


def test_a_long_series_counts_only_stretches_that_do_not_overlap():
    u = waves(1, 400, diffusivity=0)
    model = quick_fit(u[:, :200])
    with pytest.raises(DataError, match=r"9 held-out stretches, and the data had 1\."):
        model.rollout_bands(u[:, :1], 1)
    assert model.calibrate(u[:, 200:], horizon=10).counts.tolist() == [19] * 10


def test_a_model_that_blows_up_has_no_band_from_there():
    u = waves(32)
    model = quick_fit(u[:12])
    model.stepper.register_forward_hook(lambda module, given, new: new * 1e15)
    assert model.calibrate(u[12:]).reach() == 2
    with pytest.raises(DataError, match="no 90% band from step 3 on"):
        model.rollout_bands(u[:1, :1], 3)


def test_data_that_trained_the_model_or_chose_its_checkpoint_never_calibrates(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    u = waves(60)
    model = quick_fit(u[:20], valid=u[20:40], test=u[20:40], out="model")
    with pytest.raises(DataError, match="no error bands"):
        model.rollout_bands(u[:1, :1], 1)
    with pytest.raises(DataError, match="trained or validated on all"):
        model.calibrate(u[:40])
    np.save("all.npy", u)
    main(["calibrate", "model", "all.npy", "--out", "model", "--overwrite"])
    assert "Left out 40 of 60" in capsys.readouterr().err
    assert np.array_equal(litepde.load("model").bands.widths(), model.calibrate(u[40:]).widths())
    with pytest.raises(DataError, match="too little data"):
        model.calibrate(u[58:])
    assert model.bands.counts[0] == 20
    np.save("new.npy", u[40:])
    main(["evaluate", "model", "new.npy", "--json"])
    assert len(json.loads(capsys.readouterr().out)["coverage"]["by_step"][model.bands.fields[0]]) == 7


def test_several_processes_calibrate_as_one_does(model, new, monkeypatch):
    monkeypatch.setattr("litepde.evaluation.bands.MOST_CELLS", 5)
    data, shares = open_like(model.schema, new[:25]), []

    class InTurn(Team):
        """The last to take its turn has every share. The others get a stand-in of the right size."""

        def gather(self, value):
            shares.append(value)
            return shares if self.rank == self.size - 1 else [np.zeros((25, *value.shape[1:]))]

    *_, together = (calibrate(model.stepper, data, team=InTurn(rank, 3)) for rank in range(3))
    assert together.widths() == pytest.approx(calibrate(model.stepper, data).widths(), rel=1e-3)


def test_scores_and_bands_say_how_many_frames_were_given(tmp_path):
    series = waves(1, 400, diffusivity=0)
    quick_fit(series[:, :200], 30, plan=hybrid_plan(history=2), out=tmp_path)
    model, later = litepde.load(tmp_path), series[:, 200:]
    whole, cold = (model.evaluate(later, horizon=3, given=given) for given in (None, 1))
    assert (whole.given, cold.given, model.bands.given) == (2, 1, 2)
    first = model.rollout(later[:, :1], 1) - later[:, 1:2]
    assert cold.errors[0, 0, 0] == pytest.approx(np.sqrt(np.mean(first**2) / later[:, 1].var()), rel=1e-3)
    model.calibrate(later, horizon=3)
    with pytest.raises(DataError, match="from 2 given frames"):
        model.rollout_bands(later[:, :1], 3)
    assert model.calibrate(later, horizon=3, given=1).given == 1
    assert len(model.rollout_bands(later[:, :1], 3)) == 3


def test_a_report_on_test_data_that_chose_the_checkpoint_says_so(tmp_path):
    quick_fit(waves(), valid=waves(3, seed=1), test=waves(3, seed=1), out=tmp_path)
    page = (tmp_path / "report.html").read_text()
    assert "3 or more of 3 trajectories" in page and "neither trained" not in page


def test_training_data_never_calibrates_however_it_comes(monkeypatch):
    u = waves(40)
    with pytest.raises(DataError, match="on all of"):
        quick_fit(u, valid=waves(2, seed=1), test=waves(2, seed=2)).calibrate(u.astype(np.float64))
    monkeypatch.setattr("litepde.data.splits.SAMPLE_CHECKED", 1)
    with pytest.raises(DataError, match="too many to recognise"):
        quick_fit(u).calibrate(u)


def test_calibrating_in_place_keeps_an_edited_plan(tmp_path):
    quick_fit(waves(), out=tmp_path / "flow")
    np.save(tmp_path / "more.npy", waves(20, seed=1))
    (tmp_path / "flow" / "plan.toml").write_text("# mine")
    main(
        [
            "calibrate",
            str(tmp_path / "flow"),
            str(tmp_path / "more.npy"),
            "--out",
            str(tmp_path / "flow"),
            "--overwrite",
        ]
    )
    assert (tmp_path / "flow" / "plan.toml").read_text() == "# mine"
    assert litepde.load(tmp_path / "flow").bands.counts[0] == 20

"""A prediction outside the trained range warns, and an ordinary one does not."""

import numpy as np
import pytest
import torch
import xarray as xr
from toys import labelled, quick_fit, waves

from litepde import RangeWarning
from litepde.cli import main
from litepde.errors import DataError

pytestmark = pytest.mark.filterwarnings("error::litepde.RangeWarning")


def made(count, seed):
    random = np.random.default_rng(seed)
    diffusivity = random.uniform(0.01, 0.05, count)
    given = {
        "parameters": {"diffusivity": diffusivity, "Re": 10 ** random.uniform(1, 4, count)},
        "static": {"depth": random.uniform(10, 20, (count, 16))},
        "forcing": {"wind": random.uniform(-1, 1, (count, 8))},
    }
    return 300 + waves(count, diffusivity=diffusivity, seed=seed), given


@pytest.fixture(scope="module")
def model():
    u, given = made(40, 0)
    return quick_fit(u, 20, **given)


@pytest.fixture(params=[np.asarray, torch.tensor, lambda u: labelled(u)], ids=["array", "tensor", "xarray"])
def kind(request):
    return request.param


def test_new_data_like_the_old_is_quiet(model, kind):
    u, given = made(40, 1)
    model.rollout(kind(u[:, :1]), 7, **given)


@pytest.mark.parametrize(
    ("role", "name", "where", "value", "text"),
    [
        ("frames", "u", np.s_[2, 0, 0, 5], 27, "starting state, .* reaches 27 in trajectory 2"),
        ("parameters", "diffusivity", 1, 0.07, "parameter diffusivity is 0.07 in trajectory 1"),
        ("parameters", "Re", 0, 1, "parameter Re is 1 in trajectory 0"),
        ("static", "depth", np.s_[1, 3], 40, "input depth reaches 40 in trajectory 1"),
        ("forcing", "wind", np.s_[2, 5], -3, "forcing wind reaches -3 in trajectory 2"),
    ],
)
def test_each_input_out_of_range_is_named_once(model, kind, role, name, where, value, text):
    u, given = made(3, 1)
    (u if role == "frames" else given[role][name])[where] = value
    with pytest.warns(RangeWarning, match=text) as caught:
        model.rollout(kind(u[:, :1]), 7, **given)
    assert [warning.filename for warning in caught] == [__file__]


def test_values_that_the_rollout_never_reads_are_not_judged(model, kind):
    u, given = made(3, 1)
    u[:, 0] += 1000
    given["forcing"]["wind"][:, [0, 7]] = 50
    model.rollout(kind(u[:, :2]), 3, **given)


def test_a_growing_rollout_is_flagged_at_the_step_where_it_leaves(kind, monkeypatch):
    monkeypatch.setattr("litepde.stepping.rollout.STREAMED_VALUES", 64)
    u = waves(30).clip(-1, 1)
    model = quick_fit(u, 1)
    model.stepper.register_forward_hook(lambda module, given, new: 1.5 * given[0])
    start = u[:2, :1] * np.float32([0.1, 0.25]).reshape(2, 1, 1, 1)
    model.rollout(kind(start), 4)  # 0.25 × 1.5⁴ is 1.27, within a quarter of the range beyond its end.
    with pytest.warns(RangeWarning, match=r"At step 5 of the rollout, .* reaches -?1.898\d* in trajectory 1"):
        model.rollout(kind(start), 9)


@pytest.mark.parametrize(("trajectories", "allowed"), [(8, 2.0), (30, 1.5)])
def test_few_trajectories_mark_the_range_less_surely(trajectories, allowed):
    u = waves(trajectories).clip(-1, 1)
    model = quick_fit(u, 1)
    model.rollout(0.95 * allowed * u[:, :1], 1)
    with pytest.warns(RangeWarning, match="starting state"):
        model.rollout(1.05 * allowed * u[:, :1], 1)


def test_a_rollout_that_turns_to_nan_is_flagged():
    model = quick_fit(waves(), 1)
    model.stepper.register_forward_hook(lambda module, given, new: new * torch.nan)
    with pytest.warns(RangeWarning, match="step 1 .* nan"):
        model.rollout(waves()[:, :1], 2)


def test_a_steady_model_judges_its_inputs():
    u = waves(30, 2)
    model = quick_fit(u[:, 0], targets={"u": u[:, 1, 0]})
    model.predict(u[:, 0])
    with pytest.warns(RangeWarning, match="in sample 0"):
        model.predict(10 * u[:1, 0])


def test_the_command_line_warns_in_one_line_and_still_writes(tmp_path, monkeypatch, capsys, recwarn):
    monkeypatch.chdir(tmp_path)
    quick_fit(waves(), 1).save("model")
    np.save("start.npy", 10 * waves(1, 1))
    main(["predict", "model", "start.npy", "--out", "future.npy", "--quiet"])
    (line,) = capsys.readouterr().err.splitlines()
    assert line.startswith("litepde: warning: In the starting state") and np.load("future.npy").shape == (1, 1, 1, 16)


def test_what_an_obstacle_holds_is_not_judged():
    u, solid = waves(), np.arange(16) < 4
    model = quick_fit(labelled(u, solid=("x", solid)), mask="solid")
    u[..., solid] = 777
    assert np.isnan(model.rollout(u[:, :1], 2, static={"solid": solid})[..., solid]).all()


@pytest.mark.parametrize("fill", [-9999, 1e20])
def test_a_fill_value_in_a_bare_array_is_a_mask_as_it_was_in_training(tmp_path, fill):
    u = waves()
    for number, trajectory in enumerate(u):
        trajectory[..., number : number + 3] = np.nan
    labelled(u).to_netcdf(tmp_path / "runs.nc", encoding={"u": {"_FillValue": fill}})
    model = quick_fit(tmp_path / "runs.nc")
    stored = xr.load_dataset(tmp_path / "runs.nc", mask_and_scale=False).u.values[:, :, None]
    assert np.array_equal(model.rollout(stored[:, :2], 2), model.rollout(u[:, :2], 2), equal_nan=True)
    assert np.isfinite(stored).all()
    stored[0, 1, 0, 9] = fill
    with pytest.raises(DataError, match="trajectory 0"):
        model.rollout(stored[:, :2], 2)

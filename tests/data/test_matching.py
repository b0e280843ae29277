"""Data for a saved model."""

import numpy as np
import pytest
from made_data import labelled, names, waves

from litepde import open_dataset
from litepde.data.matching import axes_at, open_like
from litepde.data.schema import Schema
from litepde.errors import DataError, LitePDEError


def saved(data, **options):
    return Schema.model_validate_json(open_dataset(data, **options).schema.model_dump_json())


@pytest.fixture(scope="module")
def schema():
    return saved(labelled())


def test_names_order_direction_and_extras_do_not_matter(schema):
    other = labelled().transpose("y", "time", ...).sortby("x", ascending=False)
    other = other.assign(junk=other.u * np.nan)[["junk", "v", "u", "bed", "Re"]].rename(u="U", v="speed", x="X")
    other.U.attrs["units"] = "m s**-1"
    for data in (other, open_dataset(other.drop_vars("junk"))):
        data = open_like(schema, data, rename="speed=v")
        np.testing.assert_array_equal(data.to_numpy(), waves())
        np.testing.assert_array_equal(data.trajectories[0].static()[0], labelled().bed)
        assert data.schema.fields == schema.fields
        assert data.schema.axes[0].coordinates == schema.axes[0].coordinates


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda d: d.assign_coords(x=d.x * 2), "x runs from 0.125 to 3.875"),
        (lambda d: d.isel(y=slice(11)), "y runs from"),
        (lambda d: d.isel(x=slice(15)), "x runs from"),
        (lambda d: d.assign_coords(y=d.y + 1 / 12), "y runs from"),
        (lambda d: d.assign_coords(y=d.y + 0.015 * (-1) ** np.arange(12)), "evenly spaced"),
        (lambda d: d.assign_coords(time=d.time / 2), "step .* is 0.25, but the model needs 0.5.*--frames ::2"),
        (lambda d: d.assign_coords(time=d.time * 1.04), "is 0.52"),
        (lambda d: d.assign(u=d.u.assign_attrs(units="cm/s")), "u is in cm/s"),
        (lambda d: d.assign(u=d.u * 1j), "u is complex"),
        (lambda d: d.assign(gravity=1.62), "gravity = 1.62"),
        (lambda d: d.rename(v="w"), "lacks v.* has: u, w.*--rename NAME_IN_FILE=v"),
        (lambda d: d.drop_vars("bed"), "lacks bed"),
        (lambda d: d.drop_vars("Re"), "--set Re=VALUE"),
        (lambda d: d.isel(y=0), "has the axes x, y"),
    ],
)
def test_another_problem_is_refused_with_the_fix(schema, change, message):
    with pytest.raises(DataError, match=message):
        open_like(schema, change(labelled()))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"parameters": {"Rey": 1}}, "Did you mean 'Re'"),
        ({"parameters": {"gravity": 1}}, "gravity = 1"),
        ({"rename": "w=v"}, "'w', which .* lacks"),
        ({"rename": "v"}, "NAME_IN_FILE=NAME"),
        ({"periodic": "y"}, "--periodic x"),
        ({"inputs": "u", "targets": "v"}, "steps in time"),
    ],
)
def test_options_cannot_contradict_the_model(schema, options, message):
    with pytest.raises(LitePDEError, match=message):
        open_like(schema, labelled(), **options)


def test_another_resolution_keeps_its_own_coordinates(schema):
    finer = labelled(nx=40, ny=25).assign_coords(x=np.arange(40) / 20, y=np.linspace(0, 1, 25))
    x, y = open_like(schema, finer).schema.axes
    assert (x.coordinates, x.periodic, x.repeats_end, y.size) == (tuple(finer.x.values), True, False, 25)
    assert open_like(schema, finer.assign_coords(x=np.linspace(0, 2, 40))).schema.axes[0].repeats_end
    np.testing.assert_allclose(axes_at(schema, (32, 6))[0].coordinates, labelled(nx=32).x)
    with pytest.raises(DataError, match="unevenly"):
        axes_at(saved(labelled().assign_coords(y=np.arange(12) ** 2)), (16, 24))


def test_a_finer_time_step_is_asked_for_by_factor(schema):
    finer = labelled().assign_coords(time=np.arange(9) / 4)
    assert open_like(schema, finer, time_factor=2).schema.clock.step == 0.25
    assert open_like(schema, finer, frames="::2").lengths == (5, 5, 5)


def test_one_frame_with_or_without_its_axes_is_a_start(schema):
    frame = labelled().isel(trajectory=1, time=4)
    plain = {name: variable.values for name, variable in frame.variables.items()}
    for start in (frame, frame.expand_dims("time").assign(bed=frame.bed), open_dataset(labelled())[1], plain):
        data = open_like(schema, start, starts_only=True)
        at = 4 if data.lengths == (9,) else 0
        np.testing.assert_array_equal(data.trajectories[0].frames()[at], waves()[1, 4])
        assert data.trajectories[0].times()[at] == 2
        assert data.trajectories[0].parameters().tolist() == [200]
        assert data.schema.clock.step == 0.5


def test_supplied_values_override_and_forcing_may_outlast_the_frames():
    schema = saved(labelled().assign(inlet=("time", np.arange(9.0))), forcing="inlet")
    with pytest.raises(DataError, match="lacks inlet"):
        open_like(schema, labelled())
    data = open_like(schema, labelled(t=2), starts_only=True, parameters={"Re": 500}, forcing={"inlet": np.arange(6)})
    assert [trajectory.parameters().tolist() for trajectory in data] == [[500]] * 3
    last = data.trajectories[2]
    assert last.source.forcing(last.index, slice(1, 50, 1)).ravel().tolist() == [1, 2, 3, 4, 5]


def test_a_file_like_the_training_file_needs_no_options():
    def file(n):
        return {"solution": waves(n).transpose(4, 3, 2, 1, 0)}

    schema = saved(file(3), axes="y,x,field,time,trajectory", fields="rho,p")
    data = open_like(schema, file(5))
    assert names(data.schema.fields) == ["rho", "p"]
    np.testing.assert_array_equal(data.to_numpy(), waves(5).swapaxes(3, 4))


def test_bare_arrays_match_by_position():
    named, bare = saved(labelled()[["u", "v"]]), saved(waves())
    np.testing.assert_array_equal(open_like(named, waves(nx=32)).to_numpy(), waves(nx=32))
    np.testing.assert_array_equal(open_like(named, waves()[0, 0], starts_only=True).to_numpy(), waves()[:1, :1])
    np.testing.assert_array_equal(open_like(bare, labelled().rename(x="y", y="x")).to_numpy(), waves())
    for wrong, message in [
        (waves().swapaxes(3, 4), "swapped"),
        (waves(fields=3), "by position"),
        (waves()[0, 0, 0, 0], r"takes \(trajectory, time, field, x, y\).*\(12,\)"),
    ]:
        with pytest.raises(DataError, match=message):
            open_like(named, wrong)


def test_frames_and_starts_are_not_confused():
    with pytest.raises(DataError, match=r"(?s)--axes time,field,x,y"):
        open_like(saved(waves()), waves()[0], starts_only=True)
    schema = saved(waves()[0, :, 0, :, 0].T, axes="x,time")
    assert open_like(schema, waves(t=30)[0, :, 0, :, 0]).lengths == (30,)


def test_a_steady_model_needs_no_targets_to_predict():
    a, u = waves(20)[:, 0], waves(20)[:, 1, 0]
    schema = saved({"a": a, "u": u}, inputs="a", targets="u")
    for inputs in ({"a": a[:5]}, a[:5], {"a": a[:5], "u": u[:5]}):
        data = open_like(schema, inputs, starts_only=True)
        np.testing.assert_array_equal([trajectory.static() for trajectory in data], a[:5])
    np.testing.assert_array_equal(open_like(schema, {"k": a, "p": u}, inputs="k", targets="p").to_numpy()[:, 0, 0], u)
    with pytest.raises(DataError, match="lacks u"):
        open_like(schema, {"a": a})


def test_a_steady_model_of_parameters_alone_uses_its_own_grid():
    schema = saved({"nu": np.arange(20.0), "u": waves(20)[:, 0, 0]}, inputs="nu", targets="u")
    for data, options in [({"nu": np.array([3.0, 4])}, {}), (None, {"parameters": {"nu": [3, 4]}})]:
        data = open_like(schema, data, starts_only=True, **options)
        assert (data.schema.grid, [t.parameters()[0] for t in data]) == ((16, 12), [3, 4])

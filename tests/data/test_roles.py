"""Fields, static fields, parameters, forcing, masks and values that are not finite."""

import numpy as np
import pytest
from made_data import labelled, names, waves

from litepde import open_dataset
from litepde.data.describing import describe, examine
from litepde.errors import DataError, LitePDEError


def forced():
    return labelled().assign(inlet=("time", np.arange(9.0) ** 2), wind=lambda data: data.u * 2)


def test_nothing_is_forcing_unless_the_user_says_so():
    data = open_dataset(forced())
    assert (names(data.schema.fields), data.schema.forcing) == (["u", "v", "wind"], ())
    assert "inlet: varies in time" in describe(data)
    data = open_dataset(forced(), forcing="inlet,WIND")
    assert names(data.schema.fields) == ["u", "v"]
    forcing = data.trajectories[1].forcing(2, 5)
    np.testing.assert_array_equal(forcing[:, 0, 3, 4], [4, 9, 16])
    np.testing.assert_array_equal(forcing[:, 1], 2 * waves()[1, 2:5, 0])
    assert open_dataset(forced(), forcing="inlet").trajectories[0].forcing().shape == (9, 1, 1, 1)


def test_options_choose_and_order_variables():
    data = open_dataset(labelled(), fields=["v", "u"], static="none", parameters="gravity")
    np.testing.assert_array_equal(data.to_numpy(), waves()[:, :, ::-1])
    assert (data.schema.static, names(data.schema.parameters)) == ((), ["gravity"])
    np.testing.assert_array_equal(open_dataset(data, fields="u", frames="1::2").to_numpy(), waves()[:, 1::2, :1])
    assert names(open_dataset(waves(), fields="rho,p").schema.fields) == ["rho", "p"]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"fields": "wnd"}, "Did you mean 'wind'"),
        ({"static": "u"}, "varies in time"),
        ({"parameters": "bed"}, "on the grid"),
        ({"forcing": "bed"}, "no time axis"),
        ({"fields": "u", "forcing": "u"}, "both"),
        ({"fields": "u,u"}, "repeats"),
        ({"forcing": "u,v,wind"}, "no field left"),
        ({"mask": "rock"}, "lacks"),
        ({"periodic": "z"}, "not a grid axis"),
        ({"inputs": "bed"}, "both --inputs and --targets"),
        ({"frames": "5"}, "START:STOP"),
        ({"frames": "20:"}, "selects nothing"),
        ({"frames": "::-1"}, "1 or more"),
        ({"coarsen": 0}, "--coarsen"),
        ({"coarsen": 12}, "smaller --coarsen"),
        ({"parameters": {"nu": [1, 2]}}, r"shape \(2,\)"),
        ({"parameters": {"nu": "thick"}}, "must be numbers"),
        ({"static": {"u": np.zeros((16, 12))}}, "two roles"),
        ({"forcing": {"heat": np.zeros(5)}}, "ends before"),
    ],
)
def test_bad_options_name_the_cause(options, message):
    with pytest.raises(LitePDEError, match=message):
        open_dataset(forced(), **options)


def test_a_dataset_cannot_be_read_another_way():
    with pytest.raises(LitePDEError, match="axes= cannot change"):
        open_dataset(open_dataset(waves()), axes="time,x")


def test_values_can_be_supplied_beside_a_bare_array():
    bed, heat = np.arange(192.0).reshape(16, 12), np.arange(36.0).reshape(3, 12)
    data = open_dataset(
        waves(), static={"bed": bed}, parameters={"nu": [1, 2, 3]}, forcing={"heat": heat}, frames="1::2"
    )
    last = data.trajectories[2]
    np.testing.assert_array_equal(last.static()[0], bed)
    assert last.parameters().tolist() == [3]
    np.testing.assert_array_equal(last.forcing()[:, 0, 0, 0], heat[2, 1:9:2])


def test_a_scalar_is_a_parameter_if_it_differs_between_files():
    runs = [labelled().isel(trajectory=i).assign_attrs(seed=i, nx=16) for i in range(3)]
    data = open_dataset(runs)
    assert (names(data.schema.parameters), data.schema.constants) == (["Re"], {"gravity": 9.81})
    assert [trajectory.parameters()[0] for trajectory in data] == [100, 200, 300]


def test_a_copy_of_the_last_frame_never_becomes_an_input():
    data = open_dataset(labelled().assign(final=lambda data: data.v.isel(time=-1, drop=True)))
    assert names(data.schema.static) == ["bed"]


def test_steady_pairs_come_from_names_or_values():
    a, u = waves(20)[:, 0, 0], waves(20)[:, 1]
    for data in (
        open_dataset({"a": a, "u": u, "nu": np.arange(20.0)}, inputs="a,nu", targets="u"),
        open_dataset(None, inputs={"a": a, "nu": np.arange(20.0)}, targets={"u": u}),
        open_dataset(a, targets=u, parameters={"nu": np.arange(20.0)}),
    ):
        np.testing.assert_array_equal(data.to_numpy()[:, 0], u)
        np.testing.assert_array_equal(data.trajectories[7].static(), a[7:8])
        assert data.trajectories[7].parameters().tolist() == [7]


def test_complex_fields_are_two_channels_unless_the_imaginary_part_is_round_off():
    values = waves().astype(complex)
    values[:, 1:, 0] += 1e-3j
    values[:, :, 1] += 1e-7j
    data = open_dataset(values)
    assert names(data.schema.fields) == ["u_0.real", "u_0.imag", "u_1"]
    np.testing.assert_allclose(data.to_numpy(), values, atol=2e-7)


def test_masks_may_differ_by_field_and_trajectory():
    values = waves()
    values[0, :, 0, 2:5] = values[1, :, 1, :, 7] = np.nan
    data = open_dataset(values)
    np.testing.assert_array_equal(data.to_numpy(), values)
    np.testing.assert_array_equal(data.trajectories[1].frames(4, 5), values[1, 4:5])


@pytest.mark.parametrize("frame", [0, 4, 8])
@pytest.mark.parametrize("value", [np.nan, np.inf])
def test_a_stray_value_is_named_by_file_field_trajectory_and_frame(tmp_path, frame, value):
    broken = labelled()
    broken.v[:, :, 0, 0] = np.nan
    broken.v[2, frame, 5, 6] = value
    broken.to_netcdf(tmp_path / "run.nc", engine="scipy")
    data = open_dataset(tmp_path / "run.nc")
    for read in (lambda: examine(data), data.to_numpy, lambda: data.trajectories[2].frames(frame, frame + 1)):
        with pytest.raises(DataError, match=rf"run\.nc, trajectory 2, frame {frame}, v is {value} .*\(5, 6\)"):
            read()


def test_frames_that_are_left_out_do_not_count():
    values = waves()
    values[:, :, :, 3, 3] = values[:, 7:] = values[:, 0] = np.nan
    np.testing.assert_array_equal(open_dataset(values, frames="1:7").to_numpy(), values[:, 1:7])


@pytest.mark.parametrize(
    ("where", "value", "message"),
    [(np.s_[1], np.nan, "trajectory 1, frame 0"), (np.s_[:, :, :, 0, 0], np.inf, "is inf")],
)
def test_a_lost_run_or_lasting_infinity_is_no_mask(where, value, message):
    values = waves()
    values[where] = value
    with pytest.raises(DataError, match=message):
        open_dataset(values).to_numpy()


def test_values_inside_an_obstacle_change_nothing():
    rock = np.zeros((16, 12))
    rock[:3, 4:8] = 2
    clean = forced().assign(rock=(("x", "y"), rock))
    dirty = clean.copy(deep=True)
    dirty.u[:, 3, :3, 4:8], dirty.v[:, 5, 1, 5], dirty.wind[:, 0, 1, 5], dirty.bed[1, 5] = 1e30, np.nan, np.inf, 7
    for coarsen in (None, 2):
        first, second = (open_dataset(d, mask="rock", forcing="wind", coarsen=coarsen) for d in (clean, dirty))
        assert first.schema == second.schema
        for ours, theirs in zip(first, second, strict=True):
            for part in ("frames", "static", "forcing"):
                np.testing.assert_array_equal(getattr(ours, part)(), getattr(theirs, part)())
            inside = ours.static()[names(first.schema.static).index("rock")] != 0
            assert inside.any()
            assert (np.isnan(ours.frames()) == inside).all()
    assert dirty.u[0, 3, 0, 4] == np.float32(1e30)


def test_examining_notes_constant_and_masked_fields():
    values = waves()
    values[:, :, 0], values[:, :, 1, :4] = 5, np.nan
    text = describe(examine(open_dataset(values)))
    assert "u_0 is 5 everywhere" in text
    assert "25% of cells masked" in text

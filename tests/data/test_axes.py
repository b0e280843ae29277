"""Axes are read correctly, or not at all."""

import re
from itertools import permutations

import numpy as np
import pytest
import xarray as xr
from made_data import labelled, names, waves

from litepde import open_dataset
from litepde.errors import DataError, LitePDEError

ORDER = ("trajectory", "time", "field", "x", "y")
VECTORS = {"t": np.arange(9) / 4, "x": np.arange(16) / 8, "y": np.arange(12) / 3}


def in_stored_order(values, dims):
    return values if dims.index("x") < dims.index("y") else values.swapaxes(-1, -2)


def test_named_or_stated_axes_are_understood_in_any_order():
    spelt = dict(zip(ORDER, ("Member", "T", "channels", "X", "Y"), strict=True))
    for order in list(permutations(range(5)))[::5]:
        dims, values = [ORDER[axis] for axis in order], waves().transpose(order)
        for data in (
            open_dataset(values, axes=dims),
            open_dataset(xr.DataArray(values, dims=[spelt[d] for d in dims])),
        ):
            np.testing.assert_array_equal(data.to_numpy(), in_stored_order(waves(), dims))


def test_coordinate_vectors_decide_every_order():
    values = waves(10, fields=1)
    for order in permutations(range(4)):
        dims = [("trajectory", "time", "x", "y")[axis] for axis in order]
        data = open_dataset({"u": values[:, :, 0].transpose(order), **VECTORS})
        np.testing.assert_array_equal(data.to_numpy(), in_stored_order(values, dims))


def test_fields_last_with_coordinates():
    np.testing.assert_array_equal(open_dataset({"u": np.moveaxis(waves(), 2, -1), **VECTORS}).to_numpy(), waves())


def test_a_mesh_tells_x_from_y_on_a_square_grid():
    x, y = np.meshgrid(np.linspace(0, 2, 12), np.linspace(0, 1, 12))
    data = open_dataset({"u": waves(nx=12)[0, :, 0], "X": x, "Y": y, "t": VECTORS["t"]})
    assert [(axis.name, axis.coordinates[-1]) for axis in data.schema.axes] == [("Y", 1), ("X", 2)]
    assert data.schema.static == ()


def test_cell_edges_give_centres():
    data = open_dataset({"u": waves()[0, :, 0], "t": VECTORS["t"], "x": np.arange(17.0), "y": np.arange(13.0)})
    np.testing.assert_allclose(data.schema.axes[0].coordinates, np.arange(16) + 0.5)


@pytest.mark.parametrize("shape", [(2, 5, 1, 8), (1, 1, 7, 8, 9), (2, 3, 2, 8, 8, 8)])
def test_the_standard_order_is_assumed_where_it_fits(shape):
    assert open_dataset(np.zeros(shape)).to_numpy().shape == shape


@pytest.mark.parametrize(
    ("data", "lines"),
    [
        (np.zeros((80, 21, 64, 64), bool), {"trajectory,time,x,y", "time,x,y,z"}),
        (np.zeros((100, 64)), {"time,x", "x,time"}),
        (np.zeros((30, 32, 32)), {"trajectory,time,x", "time,x,y", "x,y,time"}),
        (np.zeros((5, 20, 32, 32, 2)), {"trajectory,time,x,y,field"}),
        (np.zeros((5, 20, 11, 32, 32)), {"trajectory,time,field,x,y"}),
        ({"u": np.zeros((16, 16)), "t": np.arange(16), "x": np.arange(16) / 2}, {"time,x", "x,time"}),
        ({"u": np.zeros((9, 16, 16)), **VECTORS, "y": np.arange(16)}, {"time,x,y", "time,y,x"}),
        (
            {"u": np.zeros((40, 3, 16, 12)), "x": VECTORS["x"], "y": VECTORS["y"]},
            {"trajectory,time,x,y", "time,field,x,y"},
        ),
        (xr.DataArray(np.zeros((9, 16, 12)), dims=("foo", "x", "y")), {"time,x,y", "trajectory,x,y"}),
    ],
)
def test_ambiguous_axes_show_each_line_and_each_line_works(data, lines):
    with pytest.raises(DataError) as error:
        open_dataset(data)
    shown = re.findall(r"--axes (\S+) ", str(error.value))
    assert lines <= set(shown)
    for line in shown:
        assert open_dataset(data, axes=line).schema.stored_axes == tuple(line.split(","))


def test_values_that_speak_against_a_guess_stop_it():
    rng = np.random.default_rng(0)
    runs = np.sin(np.arange(32) / 5 + np.arange(9)[:, None, None] / 3 + rng.uniform(0, 6, (20, 1)))
    with pytest.raises(DataError, match="--axes time,trajectory,x"):
        open_dataset({"u": runs, "t": VECTORS["t"]})
    with pytest.raises(DataError, match="--axes time,x,y"):
        open_dataset({"u": waves()[0, :, 0], "t": VECTORS["t"], "x": VECTORS["x"]})
    samples_last = np.moveaxis(waves(40, nx=32, ny=32)[:, 0, 0], 0, -1)
    with pytest.raises(DataError, match="--axes x,y,trajectory"):
        open_dataset({"a": samples_last, "u": samples_last}, inputs="a", targets="u")


def test_a_wrong_rank_shows_what_was_given_and_what_was_found():
    with pytest.raises(DataError, match=r"time,x,y names 3 axes.*\(3, 9, 2, 16, 12\).* has 5"):
        open_dataset(waves(), axes="time,x,y")


@pytest.mark.parametrize("axes", ["time,time,field,x,y", "time,a,b,c,d", "trajectory,time,field,x,x", 3])
def test_impossible_axes_are_refused(axes):
    with pytest.raises(LitePDEError, match="axes"):
        open_dataset(waves(), axes=axes)


def test_a_list_of_arrays_is_trajectories_of_any_length():
    runs = [waves(t=length)[0, :, 0] for length in (9, 14, 11)]
    for axes in (None, "time,x,y", "trajectory,time,x,y"):
        data = open_dataset(runs, axes=axes)
        assert data.lengths == (9, 14, 11)
        np.testing.assert_array_equal(data.trajectories[1].frames()[:, 0], runs[1])
    np.testing.assert_array_equal(open_dataset(list(waves())).to_numpy(), waves())
    np.testing.assert_array_equal(open_dataset([waves(), waves()]).to_numpy()[3:], waves())


def test_a_swept_dimension_is_trajectories_and_its_coordinate_a_parameter():
    swept = (
        labelled()[["u", "v", "Re"]].swap_dims(trajectory="Re").expand_dims(member=2).expand_dims(level=[500.0], axis=3)
    )
    data = open_dataset(swept)
    np.testing.assert_array_equal(data.to_numpy(), np.concatenate([waves()] * 2))
    assert names(data.schema.parameters) == ["Re"]
    assert [trajectory.parameters()[0] for trajectory in data] == [100, 200, 300] * 2


def test_labels_name_the_fields():
    stacked = labelled()[["v", "u"]].to_dataarray("variable")
    assert names(open_dataset(stacked).schema.fields) == ["v", "u"]
    np.testing.assert_array_equal(open_dataset(stacked, fields="u,v").to_numpy(), waves())


def test_files_with_other_orders_and_directions_join():
    turned = labelled().transpose("y", ...).sortby("x", ascending=False)[["v", "Re", "u", "bed"]]
    data = open_dataset([labelled(), turned])
    np.testing.assert_array_equal(data[3:].to_numpy(), waves())
    np.testing.assert_array_equal(data.trajectories[3].static(), data.trajectories[0].static())


@pytest.mark.parametrize(
    ("other", "message"),
    [
        (labelled(nx=20), r"grid of \(20, 12\)"),
        (labelled().assign_coords(x=np.arange(16.0)), "points of x differ"),
        (labelled().drop_vars("v"), "lacks v"),
        (labelled().assign_coords(time=np.arange(9.0)), r"time step is 0\.5"),
    ],
)
def test_files_of_different_problems_do_not_join(other, message):
    with pytest.raises(DataError, match=message):
        open_dataset([labelled(), other])


def test_uneven_cells_and_latitudes_are_weighted_by_size():
    latitude = np.linspace(82.5, -82.5, 12)
    data = open_dataset(labelled().assign_coords(x=np.linspace(1, 2, 16) ** 3, y=latitude).rename(y="Lat"))
    x, lat = data.schema.axes
    assert (x.even, x.periodic, lat.latitude) == (False, False, True)
    assert (data.schema.weights() * np.sin(np.radians(latitude)) ** 2).sum() == pytest.approx(1 / 3, abs=0.01)
    with pytest.raises(DataError, match=r"x coordinates.*out of order"):
        open_dataset(labelled().roll(x=3, roll_coords=True))


def test_a_temperature_called_t_is_not_time():
    data = open_dataset({"T": np.linspace(300, 390, 10), "u": waves(10)[:, :, 0], **VECTORS, "N": 16})
    assert (data.lengths, names(data.schema.parameters), data.schema.constants) == ((9,) * 10, ["T"], {})

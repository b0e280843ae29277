"""Published layouts, on files built to their descriptions."""

import h5py
import numpy as np
import pytest
from made_data import gym, names, waves
from scipy.io import savemat

from litepde import open_dataset
from litepde.data.matching import open_like
from litepde.data.splits import split
from litepde.errors import DataError

RANDOM = np.random.default_rng(0)
GAS = "density velocity_x velocity_y pressure"


def noise(*shape):
    return RANDOM.normal(size=shape).astype("f4")


def swirl(frames=3, size=16):
    """Return (1, time, component, x, y) of a flow without divergence."""
    x, y = np.meshgrid(*[2 * np.pi * np.arange(size) / size] * 2, indexing="ij")
    flow = np.stack([2 * np.sin(x) * np.cos(2 * y), -np.cos(x) * np.sin(2 * y)])
    return np.multiply.outer(np.arange(1, frames + 1), flow)[None].astype("f4")


@pytest.mark.parametrize(
    ("title", "variable", "fields", "step"),
    [
        *((f"CE-{kind}", "data", f"{GAS} energy", 0.05) for kind in ("RP", "CRP", "KH", "Gauss", "RPUI")),
        ("CE-RM", "solution", f"{GAS} tracer", 0.1),
        ("NS-PwC", "velocity", "velocity_x velocity_y tracer", 0.05),
        ("FNS-KF", "solution", "velocity_x velocity_y", 0.05),
    ],
)
def test_pdegym_names_its_channels(tmp_path, title, variable, fields, step):
    values = noise(2, 3, len(fields.split()), 8, 8)
    data = open_dataset(gym(tmp_path / f"{title}.nc", 2, **{variable: values}))
    schema = data.schema
    np.testing.assert_array_equal(data.to_numpy(), values)
    assert (names(schema.fields), schema.clock.step) == (fields.split(), step)
    assert [field.along for field in schema.fields if field.along] == [("x",), ("y",)]
    assert [(axis.periodic, axis.coordinates[0]) for axis in schema.axes] == [(True, 1 / 16)] * 2
    assert names(schema.static) == ["force"] * (title == "FNS-KF")
    if schema.static:
        assert data.trajectories[0].static()[0, 0, 1] == pytest.approx(0.1)


@pytest.mark.parametrize("title", ["NS-SL", "FNS-KF"])
@pytest.mark.parametrize("crossed", [False, True])
def test_pdegym_flows_are_turned_so_that_they_have_no_divergence(tmp_path, title, crossed):
    stored = {"velocity" if title == "NS-SL" else "solution": swirl().swapaxes(-1, -2) if crossed else swirl()}
    np.testing.assert_array_equal(open_dataset(gym(tmp_path / f"{title}.nc", 1, **stored)).to_numpy(), swirl())


def test_pdegym_chunks_join_as_text_and_keep_the_published_split(tmp_path):
    values = noise(1, 2, 5, 8, 8)
    for chunk in range(12):
        gym(tmp_path / "CE-RM" / f"solution_{chunk}.nc", 105, solution=values + chunk)
    (tmp_path / "CE-RM" / "assemble_data.py").touch()
    data = open_dataset(tmp_path / "CE-RM")
    assert [t.split for t in data] == ["train"] * 1030 + ["valid"] * 100 + ["test"] * 130
    parts = split(data)
    np.testing.assert_array_equal(parts.test[-1].to_numpy(), values + 9)
    np.testing.assert_array_equal(parts.train[3 * 105 - 1].to_numpy(), values + 10)
    assert len(open_like(data.schema, tmp_path / "CE-RM", split="test")) == 130
    assert {t.split for t in open_dataset(tmp_path / "CE-RM" / "solution_0.nc")} == {None}
    gym(tmp_path / "CE-RM" / "CE-RM.nc", 1260, solution=values)
    assert len(open_dataset(tmp_path / "CE-RM")) == 1260


def test_pdegym_chunks_are_known_without_their_folder(tmp_path):
    data = open_dataset(gym(tmp_path / "data_0.nc", 1, data=noise(1, 2, 5, 128, 128)))
    assert names(data.schema.fields)[-1] == "energy"


def test_wave_gauss_takes_its_speeds_from_one_file(tmp_path):
    folder, waves, speeds = tmp_path / "Wave-Gauss", noise(5, 16, 8, 8), noise(5, 8, 8)
    gym(folder / "solution_0.nc", 3, solution=waves[:3])
    gym(folder / "solution_1.nc", 2, solution=waves[3:])
    with pytest.raises(DataError, match=r"c_0\.nc"):
        open_dataset(folder)
    gym(folder / "c_0.nc", 5, c=speeds)
    for data in (open_dataset(folder), open_dataset(gym(tmp_path / "Wave-Gauss.nc", 5, solution=waves, c=speeds))):
        np.testing.assert_array_equal(data.to_numpy()[:, :, 0], waves)
        np.testing.assert_array_equal([trajectory.static()[0] for trajectory in data], speeds)
        assert names(data.schema.fields + data.schema.static) == ["displacement", "wave_speed"]
        assert not any(axis.periodic for axis in data.schema.axes)


def test_the_airfoil_is_steady_and_its_body_is_masked(tmp_path):
    values = noise(3, 2, 8, 8)
    body = values[:, 0] = values[:, 0] > 1
    data = open_dataset(path := gym(tmp_path / "SE-AF.nc", 3, solution=values))
    assert (data.schema.steady, data.schema.mask, names(data.schema.fields)) == (True, "mask", ["density"])
    for read in (data, open_like(data.schema, path)):
        np.testing.assert_array_equal(read.to_numpy()[:, 0, 0], np.where(body, np.nan, values[:, 1]))
        np.testing.assert_array_equal(read.trajectories[1].static()[0], body[1])


def hdf5(path, arrays, **attributes):
    with h5py.File(path, "w") as file:
        file.update(arrays)
        file.attrs.update(attributes)
    return path


def test_pdebench_drops_the_extra_time_and_keeps_its_parameter(tmp_path):
    values, scales = noise(2, 8, 8, 8), {"x-coordinate": np.arange(8) / 4 - 0.875, "t-coordinate": np.arange(9) / 100}
    for nu, tensor in zip((0.01, 0.1), values, strict=True):
        hdf5(tmp_path / f"1D_Burgers_Sols_Nu{nu}.hdf5", {"tensor": tensor, **scales}, Nu=nu)
    data = open_dataset(tmp_path)
    np.testing.assert_array_equal(data.to_numpy(), values.reshape(16, 8, 1, 8))
    assert (data.schema.clock.step, data.schema.axes[0].periodic) == (0.01, True)
    assert [trajectory.parameters()[0] for trajectory in data] == [0.01] * 8 + [0.1] * 8


@pytest.mark.parametrize(("grid", "leading"), [("x", (6, 6)), ("xy", (6, 6)), ("xyz", (2, 6)), ("xy", (6,))])
def test_pdebench_flows_keep_the_loaders_order(tmp_path, grid, leading):
    fields = {name: noise(*leading, *[6] * len(grid)) for name in ("density", "pressure", *(f"V{dim}" for dim in grid))}
    scales = {f"{dim}-coordinate": np.arange(6) / 6 for dim in grid} | {"t-coordinate": np.arange(7) / 20}
    data = open_dataset(hdf5(tmp_path / "CFD.hdf5", fields | scales, eta=0.1, zeta=0.2, M=1.0))
    assert names(data.schema.fields) == list(fields)
    assert [field.along for field in data.schema.fields[2:]] == [(dim,) for dim in grid]
    expected = np.stack(list(fields.values()), axis=len(leading))
    np.testing.assert_array_equal(data.to_numpy(), expected if len(leading) == 2 else expected[None])
    assert data.schema.constants == {"eta": 0.1, "zeta": 0.2, "M": 1}


def test_pdebench_darcy_is_steady(tmp_path):
    arrays = {"nu": noise(8, 8, 8), "tensor": noise(8, 1, 8, 8)} | {f"{d}-coordinate": np.arange(8) / 8 for d in "xy"}
    data = open_dataset(hdf5(tmp_path / "2D_DarcyFlow_beta1.0_Train.hdf5", arrays, beta=1.0))
    assert (data.schema.steady, data.schema.constants) == (True, {"beta": 1})
    np.testing.assert_array_equal(data.to_numpy()[:, 0], arrays["tensor"])
    np.testing.assert_array_equal(data.trajectories[3].static()[0], arrays["nu"][3])


@pytest.mark.parametrize(("name", "fields"), [("2D_diff-react_NA_NA.h5", ["u", "v"]), ("2D_rdb_NA_NA.h5", ["depth"])])
def test_pdebench_groups_are_trajectories(tmp_path, name, fields):
    values = noise(3, 8, 8, 8, len(fields))
    with h5py.File(tmp_path / name, "w") as file:
        for key, run in zip(("0001", "0002", "0010"), values, strict=True):
            file.create_dataset(f"{key}/data", data=run, compression="lzf")
            file[key].update({f"grid/{dim}": np.arange(8) / 20 for dim in "xyt"})
            file[key].attrs.update(seed=int(key), config="sim: {}")
    data = open_dataset(tmp_path / name)
    np.testing.assert_array_equal(data.to_numpy(), np.moveaxis(values, -1, 2))
    assert (names(data.schema.fields), data.schema.parameters, data.schema.clock.step) == (fields, (), 0.05)


@pytest.mark.parametrize("version", [5, 7.3])
def test_fno_navier_stokes_begins_with_a(tmp_path, version):
    whole, path = noise(8, 8, 8, 9), tmp_path / "NavierStokes_V1e-3_N8_T8.mat"
    arrays = {"a": whole[..., 0], "u": whole[..., 1:], "t": np.arange(1.0, 9)[None]}
    if version == 5:
        savemat(path, arrays)
    else:
        with h5py.File(path, "w", userblock_size=512) as file:
            file.update({name: array.T for name, array in arrays.items()})
        with path.open("r+b") as file:
            file.write(b"MATLAB 7.3 MAT-file")
    expected = np.moveaxis(whole, -1, 1)[:, :, None]
    for frames in (slice(None), slice(0, 1), slice(0, None, 3), slice(2, 7, 2)):
        np.testing.assert_array_equal(open_dataset(path, frames=frames).to_numpy(), expected[:, frames])
    assert open_dataset(path).trajectories[0].times().tolist() == list(range(9))


def test_fno_pairs(tmp_path):
    a, u = noise(2, 4, 16)
    savemat(tmp_path / "burgers_data_R10.mat", {"a": a, "a_smooth": a / 2, "a_x": a[:, 1:], "u": u})
    data = open_dataset(tmp_path / "burgers_data_R10.mat")
    assert (data.schema.steady, names(data.schema.static)) == (True, ["a"])
    np.testing.assert_array_equal(data.to_numpy()[:, 0, 0], u)
    (folder := tmp_path / "darcy").mkdir()
    for number, (coeff, sol) in enumerate(values := noise(2, 2, 3, 9, 9), start=1):
        savemat(folder / f"piececonst_r9_N3_smooth{number}.mat", {"coeff": coeff, "sol": sol, "Kcoeff": coeff + 1})
    data = open_dataset(folder)
    assert [trajectory.split for trajectory in data] == ["train"] * 3 + ["test"] * 3
    assert (names(data.schema.static), data.schema.axes[1].coordinates[-1]) == (["coeff"], 1)
    np.testing.assert_array_equal(data.to_numpy()[3:, 0, 0], values[1, 1])


def test_zhou_and_farimani(tmp_path):
    u, line = waves(n=8, t=8, nx=8, ny=8, fields=1)[:, :, 0], np.linspace(-1, 1, 8)
    for part in ("train", "valid"):
        arrays = {"u": u, "x": np.stack(np.meshgrid(line, line)), "t": np.arange(8) / 50}
        arrays |= {name: np.arange(8.0) * (name != "ay") for name in ("nu", "ax", "ay", "cx", "cy")}
        hdf5(tmp_path / f"2d_{part}.h5", {f"{part}/{name}": array for name, array in arrays.items()})
    data = open_dataset(tmp_path)
    schema = data.schema
    np.testing.assert_array_equal(data.to_numpy()[8:, :, 0], u)
    assert [trajectory.split for trajectory in data] == ["train"] * 8 + ["valid"] * 8
    assert [(axis.name, axis.periodic) for axis in schema.axes] == [("y", True), ("x", True)]
    assert (names(schema.parameters), schema.constants, schema.clock.step) == (
        ["nu", "ax", "cx", "cy"],
        {"ay": 0},
        0.02,
    )


def test_mesh_blocks_are_refused_by_name(tmp_path):
    path = hdf5(tmp_path / "blast.out1.00000.athdf", {"prim": noise(5, 8, 1, 16, 16)}, NumMeshBlocks=8)
    for given in (path, tmp_path):
        with pytest.raises(DataError, match=r"00000.athdf is Athena\+\+ output"):
            open_dataset(given)

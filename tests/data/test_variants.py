"""One dataset, saved with every mixture of people's habits, reads the same or is refused with the cause."""

import os
import re

import h5py
import numpy as np
import pytest
import scipy.io
import scipy.sparse
import torch
import xarray as xr
from made_data import NX, NY, N, T, labelled, waves

from litepde import open_dataset
from litepde.errors import DataError

CASES = int(os.environ.get("LITEPDE_VARIANTS", 100))
SPELLINGS = {
    "time": ["time", "t", "Time", "TIME"],
    "trajectory": ["trajectory", "sample", "Run", "member"],
    "x": ["x", "X"],
    "y": ["y", "Y"],
}
TYPES = ["f2", "f4", "f8", ">f4", ">f8", "i2", "i4", ">i4", "i8"]
NAMES = ["run", "résultats finaux", "a [1] b", "流れ", "it's.v2"]
VALUES = np.round(100 * waves())
"""Whole numbers below 2048, which every type holds exactly."""


def plain(data):
    return {name: variable.values for name, variable in data.variables.items()}


def as_npz(path, data, pick):
    order = pick(["C", "F"])
    with path.open("wb") as file:
        pick([np.savez, np.savez_compressed])(file, **{k: np.asarray(v, order=order) for k, v in plain(data).items()})


def as_hdf5(path, data, pick):
    prefix, labels = pick(["", "data/", "Output/Fields/"]), pick([False, "edges" not in data.dims])
    options = pick([{}, {"compression": "gzip", "shuffle": True}, {"compression": "lzf", "fletcher32": True}])
    with h5py.File(path, "w") as file:
        for name, variable in data.variables.items():
            dataset = file.create_dataset(prefix + name, data=variable.values, **options if variable.ndim else {})
            for dim, label in zip(dataset.dims, variable.dims if labels else (), strict=False):
                dim.label = label


def as_matlab(path, data, pick):
    arrays = pick([plain(data), {"sim": plain(data)}])
    scipy.io.savemat(path, arrays, appendmat=False, do_compression=pick([False, True]), oned_as=pick(["row", "column"]))


def as_matlab73(path, data, pick):
    with h5py.File(path, "w", userblock_size=512) as file:
        for name, array in plain(data).items():
            file[name] = np.atleast_2d(array).T
    with path.open("r+b") as file:
        file.write(b"MATLAB 7.3 MAT-file")


def as_torch(path, data, pick):
    torch.save({k: torch.tensor(v.astype(v.dtype.newbyteorder("="))) for k, v in plain(data).items()}, path)


def as_netcdf(path, data, pick):
    engine, fields = pick(["h5netcdf", "scipy"]), [name for name in data.data_vars if name.lower() in "uv"]
    encodings = [{}, {"dtype": "f4", "_FillValue": -9999.0}]
    encodings += [{"dtype": "i2", "scale_factor": 0.25, "add_offset": 100.0, "_FillValue": -32768}]
    encoding = pick(encodings) | (pick([{}, {"zlib": True}]) if engine == "h5netcdf" else {})
    data = data.assign({name: data[name].astype("f4") for name in fields})
    group = pick([None, "output"]) if engine == "h5netcdf" else None
    data.to_netcdf(path, engine=engine, group=group, encoding=dict.fromkeys(fields, encoding))


WRITERS = {".npz": as_npz, ".h5": as_hdf5, ".mat": as_matlab, ".73.mat": as_matlab73, ".pt": as_torch, ".nc": as_netcdf}


def varied(pick, random, suffix):
    data = labelled().drop_vars("bed")
    kind = pick([kind for kind in TYPES if kind != "f2" or "mat" not in suffix])
    data = data.assign({name: (data[name].dims, VALUES[:, :, i].astype(kind)) for i, name in enumerate("uv")})
    if pick([False, True]):
        data = data.isel({pick(["x", "y"]): slice(None, None, -1)})
    if suffix == ".nc" and pick([False, True]):
        data = data.assign_coords(time=np.datetime64("2020-02-27", "ns") + np.arange(T) * np.timedelta64(12, "h"))
    if suffix != ".nc" and pick([False, False, True]):
        x = data.x.values
        edges = np.append(x, 2 * x[-1] - x[-2]) - np.diff(x)[0] / 2
        data = data.drop_vars("x").rename(x="cells").assign(x=("edges", edges))
    if pick([False, True]):
        data = data.assign(seed=7, cpu_seconds=12.5, residual=("iteration", np.geomspace(1, 1e-6, 37)))
    order = random.permutation(list(data.u.dims)).tolist()
    data = data.transpose(*order, ...) if pick([False, True]) else data
    names = {old: pick(new) for old, new in SPELLINGS.items() if old in data.dims or old in data.variables}
    return data.rename(names | pick([{}, {"u": "U", "v": "V"}]))


def save(folder, data, suffix, pick):
    """Return the file or folder to open."""
    folder = folder / pick(NAMES)
    folder.mkdir()
    for stray in pick([[], ["notes.txt", ".DS_Store", "slurm-12.out", "plot.png", f"._run{suffix}"]]):
        (folder / stray).write_bytes(b"\x00\x05not data")
    runs = next(dim for dim in data.dims if dim in SPELLINGS["trajectory"])
    if pick([False, False, True]):
        writing = pick(range(2**16))
        for number in range(N):  # One program writes all files in the same way.
            WRITERS[suffix](folder / f"run_{9 + number}{suffix}", data.isel({runs: number}), picker(writing))
        return folder
    WRITERS[suffix](path := folder / f"{pick(NAMES)}{pick([suffix, suffix.upper()])}", data, pick)
    return pick([path, folder])


def picker(seed):
    random = np.random.default_rng(seed)
    return lambda options: options[random.integers(len(options))]


def in_clean_order(data):
    """Return the values by rising x and y, which are known by their lengths."""
    values = data.to_numpy()
    for number, axis in enumerate(data.schema.axes, 3):
        values = values.take(np.argsort(axis.coordinates), number)
    return values if data.schema.grid == (NX, NY) else values.swapaxes(3, 4)


@pytest.mark.parametrize("seed", range(CASES))
def test_any_mixture_of_habits_reads_like_the_clean_file(tmp_path, seed):
    pick = picker(seed)
    suffix = pick(list(WRITERS))
    written = varied(pick, np.random.default_rng(seed), suffix)
    path = save(tmp_path, written, suffix, pick)
    try:
        data = open_dataset(path)
    except DataError as error:  # Without names, three runs may be three components. The message must offer the truth.
        assert suffix != ".nc"
        (line,) = re.findall(rf"--axes (\S+) +{N} trajectories, {T} frames, grid", str(error))
        data = open_dataset(path, axes=line)
    schema = data.schema
    assert [field.name.lower() for field in schema.fields] == ["u", "v"]
    np.testing.assert_array_equal(in_clean_order(data), VALUES)
    assert [run.parameters().tolist() for run in data] == [[100], [200], [300]]
    assert (schema.clock.step, schema.static, schema.forcing) == (0.5, (), ())
    assert schema.constants == {"gravity": 9.81}
    axes = {axis.name.lower(): axis for axis in schema.axes}
    assert {name: axis.periodic for name, axis in axes.items()} == {"x": True, "y": False}
    np.testing.assert_allclose(sorted(axes["x"].coordinates), labelled().x)


def test_an_array_of_records_is_its_members(tmp_path):
    records = np.rec.fromarrays([waves()[:, :, 0], waves()[:, :, 1]], names="u,v")
    np.save(tmp_path / "records.npy", records)
    data = open_dataset(tmp_path / "records.npy", axes="trajectory,time,x,y")
    np.testing.assert_array_equal(data.to_numpy(), waves())


def test_the_cells_of_an_unstructured_mesh_are_not_taken_for_a_line():
    random = np.random.default_rng(0)
    places = {name: ("nCells", random.random(200)) for name in ("latCell", "lonCell")}
    with pytest.raises(DataError, match="unstructured"):
        open_dataset(xr.Dataset({"depth": (("Time", "nCells"), random.random((T, 200))), **places}))
    angles = np.linspace(0, 6, 200)
    track = {"latCell": ("nCells", np.sin(angles)), "lonCell": ("nCells", np.cos(angles))}
    line = xr.Dataset({"depth": (("Time", "nCells"), waves(1, nx=200)[0, :, 0, :, 0]), **track})
    assert open_dataset(line).schema.grid == (200,)


def test_a_number_for_each_component_does_not_make_them_runs():
    data = {"flow": waves(fields=3)[0], "t": np.arange(T), "x": np.arange(NX), "y": np.arange(NY)}
    assert len(open_dataset(data | {"flow_std": [1.0, 2.0, 3.0], "box_size": [4.0, 5.0, 6.0]}).schema.fields) == 3
    with pytest.raises(DataError, match="--axes time,trajectory,x,y"):
        open_dataset(data | {"Re": [100.0, 200.0, 300.0]})
    assert len(open_dataset({"u": waves(), "diffusivity": [2e-5, 1e-5]}).schema.fields) == 2


def test_a_large_sparse_matrix_in_a_workspace_is_not_counted_as_dense(tmp_path):
    scipy.io.savemat(tmp_path / "all.mat", {"u": waves(), "laplacian": scipy.sparse.eye(512**2, format="csc")})
    np.testing.assert_array_equal(open_dataset(tmp_path / "all.mat").to_numpy(), waves())

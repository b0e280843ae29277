"""One dataset, saved in many ways, gives the same numbers; a file that is no good is named."""

import gc
import pickle
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import h5py
import numpy as np
import psutil
import pytest
import scipy.io
import torch
from made_data import labelled, names, waves

from litepde import open_dataset
from litepde.data.formats import handles
from litepde.errors import DataError


def arrays():
    return {name: variable.values for name, variable in labelled().variables.items()}


def save_npz(path, save=np.savez, convert=np.asarray):
    with path.open("wb") as file:
        save(file, **{name: convert(array) for name, array in arrays().items()})


def save_hdf5(path, prefix="", **options):
    with h5py.File(path, "w") as file:
        for name, array in arrays().items():
            if array.ndim:
                file.create_dataset(prefix + name, data=array, **options)
            else:
                file.attrs[name] = array


def save_matlab73(path, values=None):
    with h5py.File(path, "w", userblock_size=512) as file:
        file.create_group("#refs#")["a"] = np.zeros((20, 20, 20, 20))
        for name, array in (values or arrays()).items():
            file[name] = np.atleast_2d(array).T
    with path.open("r+b") as file:
        file.write(b"MATLAB 7.3 MAT-file")


def save_packed(path):
    packing = {"dtype": "int16", "scale_factor": 2e-4, "add_offset": 2.0, "_FillValue": -32768}
    labelled().to_netcdf(path, engine="h5netcdf", encoding={"u": packing, "v": packing})


WRITERS = {
    "npz": save_npz,
    "compressed npz": lambda path: save_npz(path, np.savez_compressed),
    "big-endian npz": lambda path: save_npz(path, convert=lambda a: a.astype(">f8", order="F")),
    "hdf5": save_hdf5,
    "nested hdf5": lambda path: save_hdf5(path, "results/flow/", compression="gzip"),
    "big-endian hdf5": lambda path: save_hdf5(path, dtype=">f4"),
    "netcdf4": lambda path: labelled().to_netcdf(path, engine="h5netcdf"),
    "netcdf4 group": lambda path: labelled().to_netcdf(path, engine="h5netcdf", group="output"),
    "netcdf3": lambda path: labelled().to_netcdf(path, engine="scipy"),
    "netcdf turned": lambda path: labelled().transpose("x", "time", "y", ...).to_netcdf(path, engine="scipy"),
    "netcdf latest first": lambda path: labelled().sortby("time", False).to_netcdf(path, engine="h5netcdf"),
    "packed netcdf": save_packed,
    "matlab": lambda path: scipy.io.savemat(path, arrays(), appendmat=False, do_compression=True),
    "matlab struct": lambda path: scipy.io.savemat(path, {"sim": arrays()}, appendmat=False),
    "matlab 7.3": save_matlab73,
    "torch": lambda path: torch.save({name: torch.tensor(a) for name, a in arrays().items()}, path),
}


@pytest.mark.filterwarnings("error::RuntimeWarning:litepde", "error::RuntimeWarning:scipy")
@pytest.mark.parametrize("way", WRITERS)
def test_every_way_of_saving_gives_the_same_dataset(tmp_path, way):
    path = tmp_path / "résultats [2] final.dat"
    WRITERS[way](path)
    data, clean = open_dataset(path), labelled()
    np.testing.assert_allclose(data.to_numpy(), waves(), atol=2e-4 if "packed" in way else 0, rtol=0)
    np.testing.assert_array_equal(data.trajectories[1].cut(slice(1, None, 3)).frames(1), data.to_numpy().real[1, 4::3])
    np.testing.assert_allclose(data.trajectories[2].static(), clean.bed.values[None], rtol=1e-6)
    assert [trajectory.parameters().tolist() for trajectory in data] == [[100], [200], [300]]
    schema = data.schema
    assert (names(schema.fields), names(schema.static), names(schema.parameters)) == (["u", "v"], ["bed"], ["Re"])
    assert schema.constants == {"gravity": pytest.approx(9.81)}
    assert schema.clock.step == 0.5
    assert [(axis.name, axis.periodic) for axis in schema.axes] == [("x", True), ("y", False)]
    np.testing.assert_allclose(schema.axes[0].coordinates, clean.x)


@pytest.mark.parametrize("way", WRITERS)
@pytest.mark.parametrize("share", [0.02, 0.6])
def test_a_truncated_file_is_named(tmp_path, way, share):
    path = tmp_path / "cut.dat"
    WRITERS[way](path)
    path.write_bytes(path.read_bytes()[: int(share * path.stat().st_size)])
    with pytest.raises(DataError, match=r"cut\.dat"):
        open_dataset(path).to_numpy()


@pytest.mark.parametrize("dtype", ["float16", ">f4", "float64", "longdouble", "int16", "uint8", "int64", "bool"])
def test_any_real_type_is_read_without_losing_digits(tmp_path, dtype):
    values = (20 * (waves() + 3) * (waves() > 1)).astype(dtype)
    np.save(tmp_path / "u.npy", values)
    read = open_dataset(tmp_path / "u.npy").to_numpy()
    assert read.dtype == (np.float64 if dtype in ("float64", "longdouble", "int64") else np.float32)
    np.testing.assert_array_equal(read, values)


def test_large_npz_members_are_mapped_in_either_order(tmp_path):
    values = waves(8, 20)
    for order in "CF":
        np.savez(tmp_path / f"{order}.npz", flow=values.copy(order))
        np.testing.assert_array_equal(open_dataset(tmp_path / f"{order}.npz").to_numpy(), values)


def test_tensors_and_masked_arrays_are_read_and_left_alone():
    tensor = torch.tensor(waves(), dtype=torch.bfloat16, requires_grad=True)
    np.testing.assert_array_equal(open_dataset(tensor).to_numpy(), tensor.detach().float())
    values = waves()
    masked = np.ma.array(values, mask=np.broadcast_to(np.arange(12) == 5, values.shape))
    data = open_dataset(masked)
    np.testing.assert_array_equal(np.isnan(data.to_numpy()), masked.mask)
    np.testing.assert_array_equal(values, waves())


def test_complex_matlab_73(tmp_path):
    u = waves()[0, :, 0, :, 0] + 1j * waves()[0, :, 1, :, 0]
    stored = np.rec.fromarrays([u.real.T, u.imag.T], names="real,imag")
    save_matlab73(tmp_path / "c.mat", {"u": stored, "t": np.arange(9.0), "x": np.arange(16.0)})
    np.testing.assert_array_equal(open_dataset(tmp_path / "c.mat").to_numpy()[0, :, 0], u)


def test_numbered_groups_are_trajectories_not_fields(tmp_path):
    with h5py.File(tmp_path / "runs.h5", "w") as file:
        file["t"] = np.arange(9.0)
        for number, values in zip((2, 10, 11), waves(), strict=True):
            file[f"run_{number}/u"] = values
            file[f"run_{number}"].attrs.update(nu=number, seed=number, gravity=9.81)
    data = open_dataset(tmp_path / "runs.h5")
    np.testing.assert_array_equal(data.to_numpy(), waves())
    assert names(data.schema.parameters) == ["nu"]
    assert data.schema.constants == {"gravity": 9.81}


class Bomb:
    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return (open, (str(self.path), "w"))


@pytest.mark.parametrize("suffix", [".npy", ".npz", ".pt", ".pkl"])
def test_nothing_is_unpickled(tmp_path, suffix):
    bomb, path = Bomb(tmp_path / "ran"), tmp_path / f"bad{suffix}"
    {
        ".npy": lambda: np.save(path, np.array([bomb])),
        ".npz": lambda: np.savez(path, u=np.array([bomb])),
        ".pt": lambda: torch.save({"u": bomb}, path),
        ".pkl": lambda: path.write_bytes(pickle.dumps(bomb)),
    }[suffix]()
    with pytest.raises(DataError, match="run any code"):
        open_dataset(path)
    assert not bomb.path.exists()


@pytest.mark.parametrize(
    ("content", "message"),
    [(None, "does not exist"), (b"", "is empty"), (b"a,b\n1,2\n" * 40, "no format|cannot be read")],
)
@pytest.mark.parametrize("name", ["u.npy", "u.mat", "u.h5", "u.csv"])
def test_missing_empty_and_wrong_files(tmp_path, name, content, message):
    if content is not None:
        (tmp_path / name).write_bytes(content)
    with pytest.raises(DataError, match=f"{name}.*({message})"):
        open_dataset(tmp_path / name)


@pytest.mark.parametrize("data", [None, 3, [], {}, np.array(["a", "b"]), np.zeros((0, 9, 1, 16)), [[1, 2], [3]]])
def test_what_is_not_data_is_refused(data):
    with pytest.raises(DataError):
        open_dataset(data)


def test_open_files_are_bounded_and_shared_between_threads(tmp_path, monkeypatch, request):
    gc.disable()  # Or a collection that happened to run would hide a file that only a cycle keeps open.
    request.addfinalizer(gc.enable)
    monkeypatch.setattr(handles, "MOST_FILES", 4)
    paths = [tmp_path / f"{i}.h5" for i in range(20)]
    for i, path in enumerate(paths):
        with h5py.File(path, "w") as file:
            file["u"] = waves(1) + i
    data = open_dataset(paths)
    with ThreadPoolExecutor(4) as pool:
        read = list(pool.map(lambda trajectory: trajectory.frames(), data.trajectories * 3))
    np.testing.assert_array_equal(read, [waves(1)[0] + i for i in range(20)] * 3)
    assert sum(str(tmp_path) in file.path for file in psutil.Process().open_files()) <= 4
    del data
    h5py.File(paths[-1], "w").close()


def test_a_huge_file_is_inspected_without_reading_it_or_importing_much(tmp_path):
    with h5py.File(tmp_path / "huge.h5", "w") as file:
        file.create_dataset("u", (2000, 1000, 2, 256, 256), "f4", chunks=(1, 1, 2, 256, 256))
    script = (
        "import sys, litepde; from litepde.data.describing import examine;"
        "print(examine(litepde.open_dataset(sys.argv[1])));"
        "assert not {'torch', 'xarray', 'scipy', 'pandas'} & set(sys.modules)"
    )
    done = subprocess.run(
        [sys.executable, "-c", script, tmp_path / "huge.h5"], capture_output=True, text=True, timeout=60
    )
    assert done.returncode == 0, done.stderr
    assert "2000 trajectories of 1000 frames" in done.stdout

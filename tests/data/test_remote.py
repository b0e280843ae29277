import os
import subprocess
import sys
import traceback
from pathlib import Path
from urllib.parse import quote

import fsspec
import h5py
import numpy as np
import pytest
import scipy.io
import torch
from loopback import SECRET, USER, serving
from made_data import labelled, waves

import litepde
from litepde import open_dataset
from litepde.data.formats import is_data, is_remote, is_store, locate, read_path
from litepde.errors import DataError

pytest.importorskip("upath")
pytest.importorskip("aiohttp")

WRITERS = {
    "a.npy": lambda path: np.save(path, waves()),
    "a.npz": lambda path: np.savez(path, waves()),
    "packed.npz": lambda path: np.savez_compressed(path, waves()),
    "a.pt": lambda path: torch.save(torch.from_numpy(waves()), path),
    "a.mat": lambda path: scipy.io.savemat(path, {"u": waves()}),
    "classic.nc": lambda path: labelled().to_netcdf(path, engine="scipy"),
    "a.nc": lambda path: labelled().to_netcdf(path, engine="h5netcdf"),
}
PRIVATE = [f"http://{USER}:{quote(SECRET, safe='')}@{{}}/private/{{}}", f"http://{{}}/private/{{}}?token={SECRET}"]


@pytest.fixture
def server(tmp_path):
    with serving(tmp_path) as running:
        yield running


@pytest.fixture
def in_memory(tmp_path):
    """Return the function that copies the test's folder to fsspec's memory file system, and gives its address."""
    system, address = fsspec.filesystem("memory"), f"memory://{tmp_path.name}"

    def upload():
        system.put(str(tmp_path), address, recursive=True)
        return address

    yield upload
    system.store.clear()


def write_runs(folder):
    folder.mkdir()
    for run in range(3):
        labelled().isel(trajectory=run).to_netcdf(folder / f"run_{run}.nc", engine="h5netcdf")
    (folder / "notes.txt").write_text("Three runs.")


@pytest.mark.parametrize("name", WRITERS)
def test_every_format_reads_the_same_from_an_address(tmp_path, server, in_memory, name):
    WRITERS[name](tmp_path / name)
    for address in (f"http://{server.host}/{name}", f"{in_memory()}/{name}"):
        data = open_dataset(address)
        assert data.name == address
        np.testing.assert_array_equal(data.to_numpy(), waves())


def test_a_remote_folder_is_one_dataset(tmp_path, server, in_memory):
    write_runs(tmp_path / "runs")
    for root in (f"http://{server.host}", in_memory()):
        assert is_data(locate(f"{root}/runs/run_0.nc")) and not is_data(locate(f"{root}/runs/notes.txt"))
        for end in ("runs", "runs/"):
            np.testing.assert_array_equal(open_dataset(f"{root}/{end}").to_numpy(), waves())


@pytest.mark.filterwarnings("ignore:Consolidated metadata")
@pytest.mark.parametrize(("version", "form"), [(2, PRIVATE[0]), (3, PRIVATE[1]), (3, None)])
def test_a_remote_zarr_store_is_read(tmp_path, server, in_memory, version, form):
    pytest.importorskip("zarr")
    if form is None:
        pytest.importorskip("fsspec", minversion="2024.12")
    labelled().to_zarr(tmp_path / "a.zarr", zarr_format=version)
    address = form.format(server.host, "a.zarr") if form else f"{in_memory()}/a.zarr"
    assert is_store(locate(address))
    np.testing.assert_array_equal(open_dataset(address).to_numpy(), waves())


@pytest.mark.slow
def test_a_remote_series_of_meshes_is_read(tmp_path, server):
    mesh = pytest.importorskip("pyvista").ImageData(dimensions=(4, 3, 1))
    for time in range(2):
        mesh["p"] = np.full(12, time + 0.5)
        mesh.save(tmp_path / f"{time}.vti")
    entries = '<DataSet timestep="0" file="0.vti"/><DataSet timestep="1" file="1.vti"/>'
    (tmp_path / "a.pvd").write_text(f"<VTKFile><Collection>{entries}</Collection></VTKFile>")
    array = read_path(locate(PRIVATE[0].format(server.host, "a.pvd")))[0].arrays["p"]
    assert array.values().mean(axis=(1, 2)).tolist() == [0.5, 1.5]


@pytest.mark.parametrize("name", ["a.npy", "a.h5"])
def test_only_the_blocks_that_are_needed_are_fetched_and_each_once(tmp_path, server, name):
    values = np.arange(2**23, dtype="f4").reshape(32, 16, 1, 128, 128)
    if name == "a.npy":
        np.save(tmp_path / name, values)
    else:
        with h5py.File(tmp_path / name, "w") as file:
            file["u"] = values
    path = locate(f"http://{server.host}/{name}")
    assert is_data(path)
    array = read_path(path)[0].arrays["u"]
    np.testing.assert_array_equal(array.read((20, 3, 0, slice(None), slice(None))), values[20, 3, 0])
    assert (sent := server.sent) < values.nbytes / 4
    np.testing.assert_array_equal(array.read((20, 4, 0, slice(None), slice(None))), values[20, 4, 0])
    assert server.sent == sent


@pytest.mark.parametrize("form", PRIVATE)
def test_credentials_are_sent_but_never_shown(tmp_path, server, form):
    np.save(tmp_path / "a.npy", waves())
    (tmp_path / "short.npy").write_bytes((tmp_path / "a.npy").read_bytes()[:999])
    data = open_dataset(form.format(server.host, "a.npy"))
    assert data.name == f"http://{server.host}/private/a.npy"
    np.testing.assert_array_equal(data.to_numpy(), waves())
    shown = [repr(data)]
    for name, broken in {"absent.npy": False, "absent": False, "short.npy": False, "a.npy": True}.items():
        server.broken = broken
        with pytest.raises(DataError, match=name) as caught:
            open_dataset(form.format(server.host, name))
        shown += traceback.format_exception(caught.value)
    assert "sesame" not in "".join(shown)


@pytest.mark.slow
def test_a_model_does_not_save_credentials(tmp_path, server):
    np.save(tmp_path / "a.npy", waves())
    address = PRIVATE[1].format(server.host, "a.npy")
    litepde.fit(address, out=tmp_path / "model" / "fitted", steps=1, quiet=True)
    litepde.pretrain([address], out=tmp_path / "model" / "pretrained", steps=1, quiet=True)
    saved = b"".join(path.read_bytes() for path in (tmp_path / "model").rglob("*") if path.is_file())
    assert b"sesame" not in saved


def test_no_credentials_are_an_error_that_says_so(tmp_path, server):
    np.save(tmp_path / "a.npy", waves())
    with pytest.raises(DataError, match="your access"):
        open_dataset(f"http://{server.host}/private/a.npy")


def test_addresses_are_told_from_paths(tmp_path, monkeypatch):
    assert str(locate(Path("memory://runs/a.h5"))) == "memory://runs/a.h5"
    assert locate(tmp_path.as_uri()) == tmp_path
    assert not is_remote(locate("C:/runs/a.h5")) and not is_remote(locate("run:3.h5"))
    with pytest.raises(DataError, match="nonsense:// address"):
        locate("nonsense://runs/a.h5")
    monkeypatch.setitem(sys.modules, "upath", None)
    with pytest.raises(DataError, match=r"pip install '\.\[remote\]'"):
        locate("memory://runs/a.h5")


@pytest.mark.slow
def test_a_hub_dataset_is_read_from_a_stand_in_for_the_hub(tmp_path, server):
    pytest.importorskip("huggingface_hub")
    write_runs(tmp_path / "runs")
    np.save(tmp_path / "a.npy", waves())
    script = f"""
import sys
def only_loopback(event, arguments):
    if event == "socket.getaddrinfo" and arguments[0] != "127.0.0.1":
        raise SystemExit(f"Would have contacted {{arguments[0]}}.")
sys.addaudithook(only_loopback)
import litepde, numpy
for name in ("a.npy", "runs"):
    read = litepde.open_dataset(f"hf://datasets/lab/flows/{{name}}").to_numpy()
    numpy.testing.assert_array_equal(read, numpy.load({str(tmp_path / "a.npy")!r}))
"""
    environment = {k: v for k, v in os.environ.items() if not k.startswith("HF_") and "proxy" not in k.lower()}
    environment |= {"HF_ENDPOINT": f"http://{server.host}", "HF_HOME": str(tmp_path), "HF_HUB_DISABLE_TELEMETRY": "1"}
    subprocess.run([sys.executable, "-c", script], env=environment, check=True, timeout=100)

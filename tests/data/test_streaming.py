import pickle

import h5py
import numpy as np
import psutil
import pytest
import torch
from made_data import labelled, waves
from torch.utils.data import DataLoader

from litepde import open_dataset
from litepde.data.blocks import hold
from litepde.data.formats import handles, pytorch, raw, read_path
from litepde.data.windows import Windows
from litepde.errors import DataError


def write_hdf5(path, values):
    with h5py.File(path, "w") as file:
        file["u"] = values


def write_netcdf3(path, values):
    import xarray

    dims = ("trajectory", "time", "field", "x", "y")
    both = xarray.Dataset({"u": (dims, values), "seed": ("trajectory", np.arange(len(values), dtype="i4"))})
    both.to_netcdf(path, engine="scipy", unlimited_dims=["trajectory"])


WRITERS = {
    "npy": np.save,
    "npz": lambda path, values: np.savez(path, u=values),
    "pt": lambda path, values: torch.save(torch.from_numpy(values), path),
    "nc": write_netcdf3,
    "h5": write_hdf5,
}


def write_runs(folder, count, suffix, **sizes):
    paths = [folder / f"run_{run}.{suffix}" for run in range(count)]
    for run, path in enumerate(paths):
        WRITERS[suffix](path, waves(1, seed=run, **sizes))
    return paths


@pytest.mark.parametrize("mapped", [False, True])
@pytest.mark.parametrize("order", ["C", "F"])
def test_any_block_of_a_raw_array_is_what_numpy_gives(tmp_path, monkeypatch, order, mapped):
    monkeypatch.setattr(raw, "GAP_BYTES", 256)
    monkeypatch.setattr(raw, "BUFFER_BYTES", 2**15)
    monkeypatch.setattr(handles, "MOST_BYTES", 2**30 * mapped)
    random = np.random.default_rng(0)
    values = np.asarray(random.random((11, 13, 3, 24, 20)), ">f8", order)
    np.save(tmp_path / "a.npy", values)
    array = read_path(tmp_path / "a.npy")[0].arrays["u"]
    for _ in range(150):
        starts = random.integers(values.shape).tolist()
        kinds = [[at, slice(None), slice(at, at + 3), slice(at, None, 2), slice(at, at)] for at in starts]
        key = tuple(parts[random.choice(5, p=[0.3, 0.35, 0.17, 0.17, 0.01])] for parts in kinds)
        np.testing.assert_array_equal(array.read(key), values[key], strict=any(isinstance(k, slice) for k in key))


def test_a_file_that_shrinks_after_opening_is_named(tmp_path):
    np.save(path := tmp_path / "a.npy", waves(nx=64))
    data = open_dataset(path)
    with path.open("r+b") as file:
        file.truncate(path.stat().st_size // 2)
    with pytest.raises(DataError, match=r"a\.npy cannot be read"):
        data.to_numpy()


@pytest.mark.parametrize("suffix", ["npy", "npz", "pt", "nc"])
def test_reading_through_a_file_leaves_little_of_it_resident(tmp_path, monkeypatch, suffix):
    monkeypatch.setattr(pytorch, "MOST_MAPPED", 2**22)
    WRITERS[suffix](path := tmp_path / f"a.{suffix}", np.ones((32, 8, 1, 256, 256), "f4"))
    array, process = read_path(path)[0].arrays["u"], psutil.Process()
    before = process.memory_info().rss
    for run in range(32):
        assert array.read((run, *[slice(None)] * 4)).min() == 1
    assert process.memory_info().rss - before < path.stat().st_size / 3


@pytest.mark.parametrize("settings", [{"history": 3, "steps": 2, "pad_start": True}, {}])
def test_lazy_and_in_memory_windows_are_identical(tmp_path, settings):
    for run, length in enumerate((9, 6, 7)):
        one = labelled(t=length).isel(trajectory=run)
        one["u"][:, run, 2] = np.nan
        one["wind"] = one.time**2 + run
        one.astype("f8" if run == 1 else "f4").to_netcdf(tmp_path / f"run_{run}.nc", engine="scipy")
    data = open_dataset(sorted(tmp_path.iterdir()), forcing="wind")
    lazy, held = Windows(data, **settings), Windows(hold(data), **settings)
    assert (lazy.in_memory, held.in_memory) == (False, True)
    indices = np.arange(len(lazy))
    for known in (None, 1 + indices % lazy.history):
        frames, conditions = lazy.batch(indices, known)
        assert all(part.numel() for part in conditions)
        torch.testing.assert_close((frames, conditions), held.batch(indices, known), rtol=0, atol=0, equal_nan=True)


@pytest.mark.parametrize("suffix", WRITERS)
def test_windows_can_be_pickled_without_their_values(tmp_path, suffix):
    paths = write_runs(tmp_path, 2, suffix, t=40, nx=64)
    windows = Windows(open_dataset(paths))
    expected, pickled = windows[50], pickle.dumps(windows)
    assert len(pickled) < paths[0].stat().st_size / 4
    torch.testing.assert_close(pickle.loads(pickled)[50], expected, rtol=0, atol=0)


def with_usage(items):
    process = psutil.Process()
    files = sum("run_" in file.path for file in process.open_files())
    return torch.stack([item["target"] for item in items]).double().sum(), files, process.memory_info().rss


@pytest.mark.filterwarnings("ignore:This DataLoader will create", "ignore:.*fork")
@pytest.mark.slow
@pytest.mark.parametrize("suffix", ["npy", "h5"])
def test_memory_and_open_files_stay_bounded_over_three_epochs_with_two_workers(tmp_path, suffix):
    paths = write_runs(tmp_path, 200, suffix, t=4, nx=96, ny=96)
    data = open_dataset(paths)
    # This also leaves files open in the parent, whose positions the workers must not share.
    total = data.to_numpy()[:, 1:].sum(dtype=float)
    workers = {"num_workers": 2, "persistent_workers": True, "multiprocessing_context": "fork"}
    order = torch.Generator().manual_seed(0)
    loader = DataLoader(Windows(data), 30, shuffle=True, generator=order, collate_fn=with_usage, **workers)
    peaks = []
    for _ in range(3):
        sums, files, resident = zip(*loader, strict=True)
        assert sum(sums).item() == pytest.approx(total, rel=1e-12)
        assert 0 < max(files) <= handles.MOST_FILES
        peaks.append(max(resident))
    assert peaks[2] - peaks[0] < sum(path.stat().st_size for path in paths) / 4


@pytest.mark.slow
def test_spawned_workers_give_the_same_batches(tmp_path):
    windows = Windows(open_dataset(write_runs(tmp_path, 3, "h5")))
    spawned = DataLoader(windows, 8, num_workers=1, multiprocessing_context="spawn")
    torch.testing.assert_close(list(spawned), list(DataLoader(windows, 8)), rtol=0, atol=0)

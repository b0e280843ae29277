import json
import shutil
import subprocess
import sys
import tomllib
from pathlib import Path

import h5py
import numpy as np
import pytest
import torch
import xarray as xr
from safetensors.numpy import load_file
from toys import labelled, quick_fit, same_weights, waves

import litepde
from litepde import LitePDEError
from litepde.stepping import rollout
from litepde.surrogate.folder import FILES

U = 280 + 15 * waves(grid=(12, 10), fields=2)
DATA = labelled(U, ["heat", "salt"], step=0.5)


@pytest.fixture(scope="module")
def model():
    return quick_fit(DATA, 40, 2)


def test_copies_in_every_container_train_identically(tmp_path):
    u = waves(grid=(12, 10))
    np.savez(tmp_path / "u.npz", u=u)
    with h5py.File(tmp_path / "u.h5", "w") as file:
        file["u"] = u
    named = xr.DataArray(u, dims=("sample", "Time", "channel", "x", "y"), name="u")
    named.to_netcdf(tmp_path / "u.nc")
    expected = quick_fit(u, 3, 2)
    for copy in (torch.tensor(u), named, named.transpose("Time", "sample", ..., "channel"), *tmp_path.iterdir()):
        assert same_weights(quick_fit(copy, 3, 2), expected)


def test_one_call_equals_fifty_single_steps(model):
    future, state = model.rollout(U[:3, :1], steps=50), U[:3, :1]
    assert future.shape == (3, 50, 2, 12, 10)
    for step in range(50):
        state = model.rollout(state, 1)
        assert np.array_equal(state[:, 0], future[:, step])


def test_each_kind_of_input_gives_its_own_kind_of_output(model, monkeypatch):
    monkeypatch.setattr(rollout, "STREAMED_VALUES", 1)
    future = model.rollout(U[:, :2], 3)
    assert (type(future), future.dtype) == (np.ndarray, np.float32)
    assert torch.equal(model.rollout(torch.tensor(U[:, :2]), 3), torch.tensor(future))
    assert model.rollout(U[:, :2].astype(">f8"), 3) == pytest.approx(future, rel=1e-5)
    assert model.predict(U, 3, start=1) == pytest.approx(future)
    named = model.rollout(DATA.isel(time=slice(2))[["salt", "heat"]].transpose("y", "time", "x", "trajectory"), 3)
    assert named["time"].values.tolist() == [1.0, 1.5, 2.0]
    assert named["salt"].transpose("trajectory", "time", "x", "y").values == pytest.approx(future[:, :, 1])


def test_scores_are_those_of_the_physical_rollout_whichever_split_a_trajectory_was_in(model, capsys):
    future = model.rollout(U[:, :1], 7).astype(float)
    expected = np.sqrt(((future - U[:, 1:]) ** 2).mean((3, 4)) / U[:, 1:].astype(float).var((3, 4)))
    assert model.evaluate(DATA).errors == pytest.approx(expected, rel=1e-4)
    assert "at least 11 of these 12" in capsys.readouterr().err
    (tested,) = model.members[0].split["test"]
    assert model.scores.errors[0] == pytest.approx(expected[tested["trajectory"]], rel=1e-4)


def test_a_wrong_shape_shows_the_expected_and_received_axes(model):
    with pytest.raises(LitePDEError, match=r"\(trajectory, time, field, x, y\).*\(12, 2, 12, 10\)"):
        model.rollout(U[:, 0], 1)
    stray = U[:, :1].copy()
    stray[4, 0, 1, 2, 3] = np.nan
    with pytest.raises(LitePDEError, match="salt in trajectory 4"):
        model.rollout(stray, 1)


def test_another_extent_or_time_step_is_refused(model):
    with pytest.raises(LitePDEError, match="x"):
        model.rollout(DATA.assign_coords(x=2 * DATA["x"]), 1)
    with pytest.raises(LitePDEError, match="step"):
        model.evaluate(DATA.assign_coords(time=3 * DATA["time"]))


def test_complex_fields_are_complex_again_outside():
    u = waves(fields=2)
    u = u[:, :, :1] + 1j * u[:, :, 1:]
    model = quick_fit(u, 100)
    future = model.rollout(u[:, :1], 2)
    assert future.dtype == np.complex64
    assert np.abs(future - u[:, 1:3]).mean() < 0.3 * np.abs(u[:, :1] - u[:, 1:3]).mean()


def test_a_moved_folder_predicts_the_same_in_a_new_process_without_the_data(tmp_path):
    DATA.to_netcdf(tmp_path / "data.nc")
    expected = quick_fit(tmp_path / "data.nc", 5, 2, out=tmp_path / "model").rollout(U[:, :1], 4)
    (tmp_path / "data.nc").unlink()
    shutil.move(tmp_path / "model", tmp_path / "élan 2")
    np.save(tmp_path / "start.npy", U[:, :1])
    program = "import litepde, numpy as np; np.save('out', litepde.load('élan 2').rollout(np.load('start.npy'), 4))"
    subprocess.run([sys.executable, "-c", program], cwd=tmp_path, check=True)
    assert np.array_equal(np.load(tmp_path / "out.npy"), expected)
    assert not any(str(tmp_path).encode() in file.read_bytes() for file in (tmp_path / "élan 2").iterdir())


def test_a_folder_holds_only_tensors_and_plain_text(model, tmp_path):
    model.save(tmp_path)
    readers = {
        ".safetensors": load_file,
        ".json": lambda file: json.loads(file.read_text()),
        ".jsonl": lambda file: [json.loads(line) for line in file.read_text().splitlines()],
        ".html": Path.read_text,
        ".toml": lambda file: tomllib.loads(file.read_text()),
    }
    contents = {file.name: readers[file.suffix](file) for file in tmp_path.iterdir()}
    assert contents.keys() == set(FILES) and all(contents.values())
    assert litepde.load(tmp_path).scores.to_dict() == model.scores.to_dict()


def test_missing_statistics_name_the_field(model, tmp_path):
    model.save(tmp_path)
    metadata = json.loads((tmp_path / "model.json").read_text())
    del metadata["members"][0]["blueprint"]["scales"]["salt"]
    (tmp_path / "model.json").write_text(json.dumps(metadata))
    with pytest.raises(LitePDEError, match="no statistics for salt"):
        litepde.load(tmp_path)


@pytest.mark.parametrize("name", ["model.json", "weights.safetensors"])
def test_a_damaged_folder_is_refused(model, name, tmp_path):
    model.save(tmp_path)
    (tmp_path / name).write_bytes((tmp_path / name).read_bytes()[:-20])
    with pytest.raises(LitePDEError, match="damaged"):
        litepde.load(tmp_path)


def test_saving_replaces_nothing_unasked_and_a_full_disk_loses_nothing(model, tmp_path, monkeypatch):
    model.save(tmp_path / "model")
    other = quick_fit(waves())
    with pytest.raises(LitePDEError, match="--overwrite"):
        other.save(tmp_path / "model")
    with pytest.raises(LitePDEError, match="no model's"):
        other.save(tmp_path, overwrite=True)
    real = Path.write_bytes

    def fill_up(path, content):
        if "split" in path.name:
            raise OSError(28, "No space left on device")
        return real(path, content)

    monkeypatch.setattr(Path, "write_bytes", fill_up)
    with pytest.raises(LitePDEError, match="No space"):
        other.save(tmp_path / "model", overwrite=True)
    assert same_weights(litepde.load(tmp_path / "model"), model)
    assert len(list((tmp_path / "model").iterdir())) == len(FILES)


def test_a_folder_of_format_1_still_predicts_the_same():
    """Never remake this fixture: users hold folders like it."""
    folder = Path(__file__).parent / "format-1"
    model = litepde.load(folder / "model")
    u = waves(2, 1, (8, 9), fields=2)
    u[..., 0, 0] = np.nan
    future = model.rollout(u, 3, parameters={"Re": 150}, forcing={"inlet": np.arange(4.0)})
    assert future == pytest.approx(np.load(folder / "future.npy"), abs=1e-4, nan_ok=True)
    assert model.scores.vrmse > 0


def test_so_does_a_hybrid_model_with_its_constraints_and_bands():
    """Never remake this fixture either."""
    folder, u = Path(__file__).parent / "format-1-hybrid", np.exp(waves(12, 6, (9, 8), 2) / 3)
    results = litepde.load(folder / "model").rollout_bands(u[:2, :2], 3, parameters={"Re": 150})
    assert np.stack(results) == pytest.approx(np.load(folder / "future.npy"), abs=1e-4)

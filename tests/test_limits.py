"""Small files that claim to be huge, and model folders that reach outside themselves."""

import json
import os
import shutil
import struct
import subprocess
import sys
import zipfile

import h5py
import numpy as np
import pytest
import scipy.io
import torch
from toys import quick_fit, waves

import litepde
from litepde.stepping.building import ROUGHNESS, rough_weights

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="caps memory and makes pipes as Linux does")

CAPPED = """
import json, resource, sys
import psutil, litepde

call = getattr(litepde, sys.argv[1])
import h5py, scipy.io, torch
room = psutil.Process().memory_info().vms + 2**30
resource.setrlimit(resource.RLIMIT_AS, (room, room))
for path in sys.argv[2:]:
    try:
        print(json.dumps(f"accepted: {call(path)}"))
    except litepde.LitePDEError as error:
        print(json.dumps(str(error)))
"""


def refusals(call, paths):
    """Return each one's message, from a process that may allocate a gigabyte."""
    result = subprocess.run([sys.executable, "-c", CAPPED, call, *paths], capture_output=True, text=True, timeout=120)
    assert result.returncode == 0, result.stderr
    return dict(zip((path.name for path in paths), map(json.loads, result.stdout.splitlines()), strict=True))


def test_data_that_claims_too_much_is_refused_unread(tmp_path):
    claims = {
        "runs": {"u": {"trajectory": 10**9, "time": 4, "x": 8}},
        "members": {"u": {"member": 10**5, "run": 10**5, "time": 4, "x": 8}},
        "frames": {"u": {"time": 10**11, "x": 8}},
        "points": {"u": {"time": 4, "x": 10**9}},
        "grid": {"u": {"time": 4, "x": 10**4, "y": 10**4, "z": 10**4}},
        "fields": {"u": {"time": 4, "channel": 10**6, "x": 100, "y": 100}},
        "times": {"u": {"time": 4, "x": 8}, "lead": {"lead": 10**11}},
    }
    for name, arrays in claims.items():
        with h5py.File(tmp_path / f"{name}.h5", "w") as file:
            for key, sizes in arrays.items():
                dataset = file.create_dataset(key, tuple(sizes.values()), "f4", chunks=(1,) * len(sizes))
                for dim, label in zip(dataset.dims, sizes, strict=True):
                    dim.label = label
    with (
        zipfile.ZipFile(tmp_path / "packed.npz", "w", zipfile.ZIP_DEFLATED) as archive,
        archive.open("u.npy", "w") as u,
    ):
        np.lib.format.write_array_header_1_0(u, {"descr": "<f4", "fortran_order": False, "shape": (10**5, 99, 1, 9999)})
    torch.save(torch.zeros(1).expand(4, 4, 1, 10**5, 10**5), tmp_path / "expanded.pt")
    scipy.io.savemat(tmp_path / "old.mat", {"u": np.zeros((7, 9))})
    content = (tmp_path / "old.mat").read_bytes()
    (tmp_path / "old.mat").write_bytes(content.replace(struct.pack("<ii", 7, 9), struct.pack("<ii", 10**6, 10**6)))

    found = refusals("open_dataset", sorted(tmp_path.iterdir()))
    assert {name: text for name, text in found.items() if "the limit is" not in text} == {}


@pytest.fixture(scope="module")
def saved(tmp_path_factory):
    folder = tmp_path_factory.mktemp("saved") / "model"
    quick_fit(waves(grid=(12, 10)), 2, 2, out=folder)
    return folder


def test_a_model_that_claims_too_much_is_refused_unbuilt(saved, tmp_path):
    def network(**spec):
        return lambda member: member["blueprint"]["model"].update(network=spec)

    def grid(member):
        for axis in member["blueprint"]["data"]["axes"]:
            axis["coordinates"] = list(range(30_000))

    edits = {
        "hybrid": (network(family="hybrid", width=4096, hidden=4096, depth=256), "describes a network"),
        "patch": (network(family="hybrid", patch=[64, 64], width=4096, depth=1), "describes a network"),
        "fourier": (network(family="fourier", width=4096, dense=True), "describes a network"),
        "spus": (network(family="spus", size="76m", width=256), "describes a network"),
        "code": (network(family="custom", name="os:system"), "never allowed to name code"),
        "grid": (grid, "the grid in model.json"),
        "log": (lambda member: None, "no plain file of up to"),
    }
    for name, (edit, _) in edits.items():
        metadata = json.loads((shutil.copytree(saved, tmp_path / name) / "model.json").read_text())
        edit(metadata["members"][0])
        (tmp_path / name / "model.json").write_text(json.dumps(metadata))
    os.truncate(tmp_path / "log" / "log.jsonl", 2**32)

    found = refusals("load", [tmp_path / name for name in edits])
    assert {name: text for name, text in found.items() if edits[name][1] not in text} == {}


@pytest.mark.parametrize("grid", [(16,), (16, 16), (8, 8, 8)])
def test_no_true_model_is_taken_for_such_a_claim(grid):
    patches = [{"family": "hybrid", "patch": [side] * len(grid), "depth": 1, "width": 16} for side in (1, 8)]
    fourier = {"family": "fourier", "width": 4, "layers": 1, "modes": [4] * len(grid)}
    unets = [{"family": "spus", "size": size, "width": 1} for size in ("36m", "76m")]
    for network in (*patches, fourier, fourier | {"dense": True, "space_time": "published"}, *unets):
        plan = litepde.Plan(model={"network": network, "history": 2}, stages=[{"batch": 1}])
        stepper = quick_fit(waves(3, 3, grid=grid), 1, plan=plan).stepper
        weights = sum(weight.numel() for weight in stepper.parameters())
        assert weights / 8 < rough_weights(stepper.blueprint) < ROUGHNESS * weights


@pytest.mark.parametrize("name", ["model.json", "log.jsonl", "checkpoint.safetensors", "tensorboard"])
def test_a_link_out_of_a_model_folder_is_neither_read_nor_written(saved, tmp_path, name):
    folder, outside = shutil.copytree(saved, tmp_path / "model"), tmp_path / "private"
    outside.write_text('{"secret": 1}')
    (folder / name).unlink(missing_ok=True)
    (folder / name).symlink_to(outside)
    if "json" in name:  # Loading does not touch the others.
        with pytest.raises(litepde.LitePDEError, match="leads out"):
            litepde.load(folder)
    with pytest.raises(litepde.LitePDEError, match="leads out"):
        quick_fit(waves(), out=folder, resume=True)
    assert outside.read_text() == '{"secret": 1}'


def test_a_link_to_a_model_folder_opens_and_a_pipe_in_one_does_not_hang(saved, tmp_path):
    (tmp_path / "latest").symlink_to(saved)
    assert litepde.load(tmp_path / "latest").schema.grid == (12, 10)
    folder = shutil.copytree(saved, tmp_path / "model")
    (folder / "weights.safetensors").unlink()
    os.mkfifo(folder / "weights.safetensors")
    with pytest.raises(litepde.LitePDEError, match="no plain file"):
        litepde.load(folder)

"""Memory and speed when data is read as it is needed. Makes its own data, and deletes it.

python benchmarks/streaming.py memory --gigabytes 1 10
python benchmarks/streaming.py training
python benchmarks/streaming.py loader
"""

import argparse
import json
import os
import statistics
import subprocess
import sys
import time
from itertools import cycle, pairwise
from pathlib import Path
from tempfile import TemporaryDirectory

import h5py
import numpy as np
import torch
from scipy.io import netcdf_file
from timing import hardware, race

import litepde
from litepde.data.blocks import hold
from litepde.data.windows import Windows

FRAMES = 50
"""In each HDF5 file."""


def waves(run, count, side):
    """Yield frames (field, x, y) of three travelling waves."""
    x = np.linspace(0, 2 * np.pi, side, endpoint=False, dtype=np.float32)
    for step in range(count):
        phase = np.float32(run + 0.2 * step % (2 * np.pi))
        yield np.stack([np.outer(np.sin(k * x - phase), np.cos(x + k + run)) for k in (1, 2, 3)])


def write_npy(folder, frames, side):
    """Write one array of 40 trajectories, which grow longer with the size."""
    path, length = folder / "all.npy", frames // 40
    with path.open("wb") as file:
        header = {"descr": "<f4", "fortran_order": False, "shape": (40, length, 3, side, side)}
        np.lib.format.write_array_header_1_0(file, header)
        for run in range(40):
            file.writelines(frame.data for frame in waves(run, length, side))
    return [path]


def write_netcdf3(folder, frames, side):
    """Write one long trajectory. SciPy would hold it whole, so it writes one record and the rest are appended."""
    path, series = folder / "all.nc", waves(0, frames, side)
    with netcdf_file(path, "w", version=2) as file:
        for name, size in {"time": None, "x": side, "y": side}.items():
            file.createDimension(name, size)
        for name, field in zip("uvw", next(series), strict=True):
            file.createVariable(name, "f", ("time", "x", "y"))[0] = field
    with path.open("r+b") as file:
        file.seek(4)
        file.write(frames.to_bytes(4, "big"))
        file.seek(0, os.SEEK_END)
        file.writelines(frame.astype(">f4").data for frame in series)
    return [path]


def write_well(folder, frames, side, *, chunked=False):
    """Write a file for each trajectory, in The Well's layout, with a density and a velocity."""
    paths = [folder / f"run_{run:05}.hdf5" for run in range(frames // FRAMES)]
    for run, path in enumerate(paths):
        values = np.stack(list(waves(run, FRAMES, side)))[None]
        with h5py.File(path, "w") as file:
            file.attrs.update(dataset_name="waves", grid_type="cartesian", n_spatial_dims=2, n_trajectories=1)
            file.attrs["simulation_parameters"] = []
            file.create_group("dimensions").attrs["spatial_dims"] = ["x", "y"]
            for name, size in {"time": FRAMES, "x": side, "y": side}.items():
                file[f"dimensions/{name}"] = np.arange(size, dtype="f4") / size
                file[f"dimensions/{name}"].attrs.update(sample_varying=False, time_varying=name == "time")
            for name in "xy":
                edge = file.create_group(f"boundary_conditions/{name}_periodic")
                edge.attrs.update(associated_dims=[name], associated_fields=[], bc_type="PERIODIC")
                edge.attrs.update(sample_varying=False, time_varying=False)
                edge["mask"] = np.isin(np.arange(side), (0, side - 1))
            groups = {"scalars": [], "t0_fields": ["density"], "t1_fields": ["velocity"], "t2_fields": []}
            for group, names in groups.items():
                file.create_group(group).attrs["field_names"] = names
            fields = {"t0_fields/density": values[:, :, 0], "t1_fields/velocity": np.moveaxis(values[:, :, 1:], 2, -1)}
            for name, field in fields.items():
                dataset = file.create_dataset(name, data=field, chunks=(1, 1, *field.shape[2:]) if chunked else None)
                dataset.attrs.update(dim_varying=[True, True], sample_varying=True, time_varying=True)
    return paths


WRITERS = {
    "npy": write_npy,
    "netcdf3": write_netcdf3,
    "hdf5": write_well,
    "hdf5-chunked": lambda *arguments: write_well(*arguments, chunked=True),
}


def made(kind, folder, gigabytes, side):
    return WRITERS[kind](Path(folder), int(gigabytes * 1e9 / (12 * side**2)), side)


def peak_of(*arguments):
    """Run litepde, and return its peak resident memory and its duration, as text."""
    start = time.perf_counter()
    process = subprocess.Popen([sys.executable, "-m", "litepde", *map(str, arguments)], stdout=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    if status:
        sys.exit(f"litepde {arguments[0]} failed.")
    peak = usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024)
    return f"{arguments[0]} {peak / 1e9:.2f} GB ({time.perf_counter() - start:.0f} s)"


def memory(kind, gigabytes, options):
    with TemporaryDirectory(dir=options.scratch) as folder:
        paths, model = made(kind, folder, gigabytes, options.side), f"{folder}/model"
        part = [*paths[: max(1, len(paths) // 10)], "--frames", ":12"]
        fitting = ["--steps", 30, "--memory", 0, "--model", options.model, "--quiet"]
        print(f"{kind}, {gigabytes:g} GB in {len(paths)} file(s):", end=" ", flush=True)
        print(peak_of("fit", *paths, "--out", model, *fitting), end=", ", flush=True)
        print(peak_of("evaluate", model, *part), end=", ", flush=True)
        print(peak_of("predict", model, *part, "--steps", 10, "--out", f"{folder}/predicted.nc", "--quiet"))


def training(kind, gigabytes, options):
    """Compare the time of an optimiser step, from the training logs of fits that take turns. Validation is left out."""
    with TemporaryDirectory(dir=options.scratch) as folder:
        data = litepde.open_dataset(made(kind, folder, gigabytes, options.side))
        few = data.holding(trajectory.cut(slice(6)) for trajectory in data[:1])
        model, times = Path(folder, "model"), {0: [], "64GB": []}
        for _ in range(options.rounds):
            for limit, found in times.items():
                settings = {"model": options.model, "steps": options.steps, "memory": limit}
                litepde.fit(data, valid=few, test=few, out=model, overwrite=True, quiet=True, **settings)
                log = [json.loads(line) for line in (model / "log.jsonl").read_text().splitlines()]
                spans = [(a, b) for a, b in pairwise(log) if "validation" not in b]
                seconds, steps = (sum(b[key] - a[key] for a, b in spans) for key in ("seconds", "step"))
                found.append(seconds / steps)
    streamed, held = (statistics.median(found) for found in times.values())
    print(f"{kind}: {1e3 * streamed:.1f} ms a step streamed, {1e3 * held:.1f} ms in memory: {held / streamed:.0%}")


def loader(kind, gigabytes, options):
    """Compare shuffled batches of 16 windows of 4 + 1 frames, each loader in one process."""
    from the_well.data import WellDataset

    with TemporaryDirectory(dir=options.scratch) as folder:
        data = litepde.open_dataset(made(kind, folder, gigabytes, options.side))
        windows = {"streamed": Windows(data, history=4), "in memory": Windows(hold(data), history=4)}
        order = np.random.default_rng(0).permutation(len(windows["streamed"]))
        batches = order[: len(order) // 16 * 16].reshape(-1, 16)

        def ours(source):
            indices = cycle(batches)
            return lambda: source.batch(next(indices))

        def theirs(**settings):
            peer = WellDataset(path=folder, n_steps_input=4, n_steps_output=1, use_normalization=False, **settings)
            indices = cycle(batches.tolist())
            assert len(peer) == len(order)
            return lambda: torch.utils.data.default_collate([peer[index] for index in next(indices)])

        contenders = {name: ours(source) for name, source in windows.items()}
        contenders["the_well"] = theirs()
        contenders["the_well, fields only"] = theirs(return_grid=False, boundary_return_type=None)
        rates = {name: 16 / seconds for name, seconds in race(contenders, seconds=options.seconds).items()}
    ratio = rates["streamed"] / max(rate for name, rate in rates.items() if "well" in name)
    listed = ", ".join(f"{name} {rate:,.0f}" for name, rate in rates.items())
    print(f"{kind}, {len(data)} files, windows a second: {listed}. Streamed: {ratio:.1f}× the faster peer")


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("what", choices=["memory", "training", "loader"])
    parser.add_argument("--kinds", nargs="+", choices=WRITERS)
    parser.add_argument("--gigabytes", nargs="+", type=float, help="default: 1 and 10 for memory, else 0.4")
    parser.add_argument("--side", type=int, help="of the square grid; default: 128 for memory, else 64")
    parser.add_argument("--model", default="auto")
    parser.add_argument("--steps", type=int, default=60)
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--seconds", type=float, default=4)
    parser.add_argument("--scratch", help="the folder to make the data in")
    options = parser.parse_args()
    measure, kinds, sizes, side = {
        "memory": (memory, ["npy", "netcdf3", "hdf5-chunked"], [1, 10], 128),
        "training": (training, ["npy", "hdf5"], [0.4], 64),
        "loader": (loader, ["hdf5", "hdf5-chunked"], [0.4], 64),
    }[options.what]
    options.side = options.side or side
    print(hardware())
    for kind in options.kinds or kinds:
        for gigabytes in options.gigabytes or sizes:
            measure(kind, gigabytes, options)


if __name__ == "__main__":
    main()

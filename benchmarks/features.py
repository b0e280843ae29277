"""Time and peak memory of each command and its Python call, beside the bare work that it cannot do without.

    python benchmarks/features.py FOLDER [--only WORD ...] [--sizes small large]

Each case runs in a new process: the command first, and then the call, which so finds the libraries loaded. FOLDER keeps
the data, the models and every finished case.
"""

import argparse
import contextlib
import io
import json
import resource
import subprocess
import sys
import time
from functools import partial
from pathlib import Path

SIZES = {"small": 12, "large": 120}
"""Trajectories. Rollouts and training are longer in the same proportion."""
FRAMES, GRID = 13, "56x40"
FORMATS = ("h5", "nc", "npz", "npy", "mat", "pt", "zarr")
MODELS = {"hybrid": 15, "fno-s": 4, "litefno": 2, "spus-9m": 0.5}
"""Training steps for each trajectory."""
CASES = [
    "help",
    "simulate",
    *(f"inspect {kind}" for kind in FORMATS),
    *(f"{task} {model}" for task in ("fit", "evaluate", "predict") for model in MODELS),
    "pretrain hybrid",
    *(f"{task} {model}" for task in ("report", "export", "load") for model in ("hybrid", "spus-9m")),
    "load pretrained",
    "load pretrained:spus",
]
ONE_SIZE = ("help", "export", "load")


def write_data(folder, count):
    import numpy as np
    import scipy.io
    import torch

    import litepde

    folder.mkdir(parents=True, exist_ok=True)
    settings = {"trajectories": count, "frames": FRAMES, "grid": GRID, "seed": 77, "overwrite": True, "quiet": True}
    data = litepde.simulate("ce-crp", out=folder / "data.h5", **settings)
    labelled, values = data.to_xarray(), data.to_numpy()
    labelled.to_netcdf(folder / "data.nc")
    labelled.to_zarr(folder / "data.zarr", mode="w", consolidated=False)
    np.savez(folder / "data.npz", u=values)
    scipy.io.savemat(folder / "data.mat", {"u": values})
    torch.save(torch.from_numpy(values), folder / "data.pt")
    np.save(folder / "data.npy", values)


def read_whole(path):
    import h5py
    import numpy as np
    import scipy.io
    import torch
    import xarray

    def hdf5():
        with h5py.File(path) as file:
            file.visititems(lambda _, node: node[()].sum() * 0 or None if getattr(node, "ndim", 0) > 3 else None)

    return {
        ".h5": hdf5,
        ".nc": partial(xarray.load_dataset, path),
        ".zarr": partial(xarray.load_dataset, path, engine="zarr", consolidated=False),
        ".npz": lambda: np.load(path)["u"],
        ".npy": partial(np.load, path),
        ".mat": partial(scipy.io.loadmat, path),
        ".pt": partial(torch.load, path),
    }[path.suffix]


def timed(work):
    started = time.perf_counter()
    work()
    return time.perf_counter() - started


def pass_seconds(model, batch, *, training=False):
    """Time the bare network, on inputs of the shape that the model gives it."""
    import torch

    stepper = model.stepper
    shape = (*[stepper.reads] * stepper.blueprint.space_time, len(stepper.blueprint.network_slots().inputs))
    grid = [axis.size for axis in stepper.blueprint.working_axes(stepper.axes)]
    network, values = stepper.network.requires_grad_(training), torch.randn(batch, *shape, *grid)
    work = (lambda: network(values).sum().backward()) if training else partial(network, values)
    return min(timed(work) for _ in range(5))


def training_seconds(model):
    """A stage before a transduction had a network of one frame."""
    stages, steps = model.plan.stages, model.log[-1]["step"]
    last = max((number for number, stage in enumerate(stages) if stage.transduce), default=0)
    frames = [1 / model.stepper.reads if number < last else 1 for number in range(len(stages))]
    passes = sum(s.share * s.unroll * part for s, part in zip(stages, frames, strict=True)) / sum(
        s.share for s in stages
    )
    return steps * passes * pass_seconds(model, stages[0].batch, training=True)


def describe(case, folder, count):
    """Return the command, the call, and what gives the bare seconds from the call's result."""
    import litepde

    task, _, kind = case.partition(" ")
    data, saved, out = folder / "data.h5", folder / kind, folder / "out"
    match task:
        case "help":
            return ["--help"], None, None
        case "simulate":
            options = {"trajectories": count, "frames": FRAMES, "grid": GRID, "out": f"{out}.h5"}
            return ["simulate", "ce-crp", options], partial(call, "simulate", "ce-crp", **options), None
        case "inspect":
            path = data.with_suffix(f".{kind}")
            return ["inspect", path], lambda: str(litepde.open_dataset(path)), lambda _: timed(read_whole(path))
        case "fit" | "pretrain":
            paths = [data] if task == "fit" else [data, data.with_suffix(".nc")]
            options = {"model": kind, "steps": round(MODELS[kind] * count), "out": saved if task == "fit" else out}
            return [task, *paths, options], partial(call, task, paths, **options), training_seconds
        case "evaluate":

            def bare(_):
                return count * (FRAMES - 1) * min(pass_seconds(litepde.load(saved), n) / n for n in (1, 8))

            return ["evaluate", saved, data], lambda: litepde.load(saved).evaluate(data, quiet=True), bare
        case "predict":
            options, start = {"steps": 2 * count, "out": f"{out}.nc"}, folder.with_name("small") / "data.h5"

            def bare(_):
                batch = SIZES["small"]
                return options["steps"] * batch * min(pass_seconds(litepde.load(saved), n) / n for n in (1, batch))

            def predict():
                litepde.load(saved).predict(start, overwrite=True, quiet=True, **options)

            return ["predict", saved, start, options], predict, bare
        case "report":
            page = f"{out}.html"
            return ["report", saved, data, {"out": page}], lambda: litepde.load(saved).report(page, data, **QUIET), None
        case "export":
            file = f"{out}.onnx"
            return ["export", saved, {"out": file}], lambda: litepde.load(saved).export(file, **QUIET), None
        case "load":
            return None, lambda: litepde.load(kind if kind.startswith("pretrained") else saved), None


QUIET = {"overwrite": True, "quiet": True}


def call(name, *arguments, **options):
    import litepde

    return getattr(litepde, name)(*arguments, **options, **QUIET)


def measure(case, folder, count):
    """This runs in a process of its own."""
    started, figures = time.perf_counter(), {}
    command, work, bare = describe(case, folder, count)
    if command:
        from litepde.cli import main

        *words, last = command
        options = (
            [f"--{key}={value}" for key, value in last.items()] + ["--overwrite"] if type(last) is dict else [last]
        )
        with contextlib.redirect_stdout(io.StringIO()):
            main([str(word) for word in (*words, *options)])
    else:
        work()
    figures["command"] = time.perf_counter() - started
    figures["megabytes"] = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024
    if work:
        started, result = time.perf_counter(), work()
        figures["call"] = time.perf_counter() - started
        figures |= {"bare": bare(result)} if bare else {}
    return figures


def in_new_process(*arguments):
    result = subprocess.run([sys.executable, __file__, "--child", *map(str, arguments)], capture_output=True, text=True)
    if result.returncode:
        sys.exit(result.stderr)
    return json.loads(result.stdout.splitlines()[-1])


def main():
    from keeping import kept, table

    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--only", nargs="+", help="the cases with any of these words. Most need their model's fit")
    parser.add_argument("--sizes", nargs="+", choices=SIZES, default=list(SIZES))
    options = parser.parse_args()
    for size in dict.fromkeys(["small", *options.sizes]):
        if not (options.folder / size / "data.npy").exists():
            in_new_process("data", options.folder / size, SIZES[size])

    def cells(case, size):
        if size != "small" and case.startswith(ONE_SIZE):
            return [""] * 4
        folder = options.folder / size
        found = kept(folder / "results" / f"{case}.json", partial(in_new_process, case, folder, SIZES[size]))
        seconds = [f"{found[name]:.3g}" if name in found else "" for name in ("command", "call", "bare")]
        return [*seconds, f"{found['megabytes']:,.0f}"]

    cases = [case for case in CASES if not options.only or set(case.split()) & set(options.only)]
    header = [name for size in options.sizes for name in (f"{size.title()}: command", "call", "bare", "MB")]
    table(["", *header], [[case, *(cell for size in options.sizes for cell in cells(case, size))] for case in cases])


if __name__ == "__main__":
    if sys.argv[1:2] == ["--child"]:
        name, place, number = sys.argv[2:]
        arguments = Path(place), int(number)
        print(json.dumps(write_data(*arguments) if name == "data" else measure(name, *arguments)))
    else:
        main()

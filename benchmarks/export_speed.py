"""One step of the exported default model beside neuraloperator's FNO, at batch 1, on each problem of the suite.

    python benchmarks/export_speed.py FOLDER [PROBLEM ...]

FOLDER is the one that rollout_accuracy.py filled. Whatever it lacks is trained first, which takes minutes.
"""

import argparse
import json
import statistics
from collections import defaultdict
from functools import partial
from itertools import product

import numpy as np
import suite
import torch
from contest import SECONDS, Contest
from opponents import Opponent
from timing import hardware, keep_freed_memory, race

import litepde
from litepde.models.precision import has_fast_bf16
from litepde.stepping.export.checking import open_session

ROUNDS = 3


def export(folder):
    """Return a fitted model's ONNX file, which is kept beside its folder."""
    path = folder.parent / f"{folder.name}.onnx"
    if not path.exists() or path.stat().st_mtime < (folder / "weights.safetensors").stat().st_mtime:
        litepde.load(folder, device="cpu").export(path, overwrite=True, quiet=True)
    return path


def first_inputs(session, data):
    """Return the file's inputs for the first frame of each trajectory. A history repeats that frame."""
    ports, frames = json.loads(session.get_modelmeta().custom_metadata_map["inputs"]), data.to_numpy()[:, 0]
    times = ports["state"]["times"]
    inputs = {"state": np.stack([frames] * len(times), 1) if times else frames}
    for role in ports.keys() - {"state"}:
        names = [variable.label for variable in getattr(data.schema, role)]
        inputs[role] = np.stack([getattr(run, role)() for run in data])[:, list(map(names.index, ports[role]["names"]))]
    number = np.float64 if session.get_inputs()[0].type == "tensor(double)" else np.float32
    return {role: np.ascontiguousarray(values, number) for role, values in inputs.items()}


def their_step(network, channels, bf16):
    with torch.autocast("cpu", torch.bfloat16, enabled=bf16):
        network(channels)


def _seconds(work):
    return race({"alone": work}, seconds=0.4)["alone"]


def compare(contest, name, budget):
    """Return the seconds per step of their FNO and of our file, each at its best number of threads and precision."""
    data, settings = contest.data(name), contest.settings("fno", name)
    path = export(contest.ours(name, seconds=budget)["model"])
    # Training does not change what a step costs. Their normalisation is left out, and ours is inside the file.
    network = Opponent("fno", data.train, history=suite.PROBLEMS[name].history, **settings).network.eval()
    channels = torch.randn(1, network.in_channels, *data.train.schema.grid)
    cores, theirs, ours = torch.get_num_threads(), defaultdict(list), defaultdict(list)
    for _, threads in product(range(ROUNDS), sorted({1, cores})):
        torch.set_num_threads(threads)
        session = open_session(path)
        ours[threads].append(_seconds(partial(session.run, None, first_inputs(session, data.test[:1]))))
        del session  # Its idle threads would spin on the cores that torch needs.
        for bf16 in {False, has_fast_bf16(channels.device)}:
            with torch.inference_mode():
                theirs[threads, bf16].append(_seconds(partial(their_step, network, channels, bf16)))
    return settings, *(min(map(statistics.median, times.values())) for times in (theirs, ours))


def arguments(description):
    parser = argparse.ArgumentParser(description=description, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folder", metavar="FOLDER")
    parser.add_argument("problems", nargs="*", metavar="PROBLEM", help=f"default: all of {', '.join(suite.PROBLEMS)}")
    parser.add_argument("--budget", type=int, default=SECONDS, help="seconds that the default model was fitted for")
    options = parser.parse_args()
    if unknown := set(options.problems) - set(suite.PROBLEMS):
        parser.error(f"unknown problems {sorted(unknown)}; choose from {', '.join(suite.PROBLEMS)}")
    return Contest(options.folder), options.problems or list(suite.PROBLEMS), options.budget


def main():
    contest, problems, budget = arguments(__doc__)
    keep_freed_memory()
    print(f"{hardware()}\n")
    print("| Problem | Their width, modes | neuraloperator, ms | Exported, ms | Speed-up |")
    print("|---|---|--:|--:|--:|")
    ratios = []
    for name in problems:
        settings, theirs, ours = compare(contest, name, budget)
        ratios.append(theirs / ours)
        size = f"{settings['width']}, {settings['modes']}"
        print(f"| {name} | {size} | {theirs * 1e3:.2f} | {ours * 1e3:.3f} | {ratios[-1]:.1f}× |", flush=True)
    print(f"| Geometric mean | | | | {statistics.geometric_mean(ratios):.1f}× |")


if __name__ == "__main__":
    main()

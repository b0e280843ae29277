"""Fit and export a model of a non-square grid, roll it out in C++ and in Fortran, and compare both with Python.

make -C examples && python examples/compare.py
"""

import argparse
import subprocess
from pathlib import Path

import numpy as np

import litepde

STEPS = 10
# Each program's files have its own fastest axis: y in C++, and x in Fortran.
PROGRAMS = {"rollout-cpp": lambda u: u, "rollout-fortran": lambda u: u.swapaxes(-2, -1)}


def simulate(count, parameters, seed):
    options = {"grid": "45x32", "frames": STEPS + 1, "seed": seed, "quiet": True}
    return litepde.simulate("gray-scott", trajectories=count, parameters=parameters | {"length": 0.5}, **options)


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--build", type=Path, default=Path(__file__).parents[1] / "build" / "examples")
    parser.add_argument("--trajectories", type=int, default=32)
    parser.add_argument("--steps", type=int, default=500, help="of training")
    options = parser.parse_args()
    folder = options.build.resolve()
    if not all((folder / program).exists() for program in PROGRAMS):
        parser.error(f"the programs are not in {folder}. Build them with: make -C examples")

    data = simulate(options.trajectories, {"F": (0.02, 0.04), "k": (0.055, 0.063)}, seed=0)
    model = litepde.fit(data, steps=options.steps, history=1, quiet=True)  # The programs pass one frame.
    path = model.export(folder / "spots.onnx", overwrite=True)

    parameters = {"F": 0.03, "k": 0.06}  # In the order that `export` printed.
    start = simulate(1, parameters, seed=1).to_numpy()[:, :1]
    expected = model.rollout(start, steps=STEPS, parameters=parameters)[0]
    spread = expected.std(axis=(0, 2, 3), keepdims=True)

    for program, layout in PROGRAMS.items():
        layout(start).astype(np.float64).tofile(folder / "start.bin")
        arguments = [path, folder / "start.bin", STEPS, folder / "future.bin", *parameters.values()]
        subprocess.run([folder / program, *map(str, arguments)], check=True)
        found = layout(np.fromfile(folder / "future.bin").reshape(layout(expected).shape))
        gap = np.abs((found - expected) / spread).max()
        print(f"{program}: {STEPS} steps differ from Python's by {gap:.1e} of a field's spread.", flush=True)
        if not gap < 1e-4:
            raise SystemExit("That is too much.")


if __name__ == "__main__":
    main()

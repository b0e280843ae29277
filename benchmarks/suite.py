"""The problems of the rollout benchmark. Each is simulated once, and kept in a folder."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np

import litepde

TEST, LONG = 16, 4
"""Trajectories that are scored, and how many of those are also followed ten times as far."""


def from_exponax(make, out, trajectories, frames):
    import exponax
    import jax

    stepper, starts, substeps, warmup = make(exponax)
    step = exponax.repeat(stepper, substeps)

    def run(seed):
        start = exponax.repeat(step, warmup)(starts(stepper.num_points, key=jax.random.PRNGKey(seed)))
        return exponax.rollout(step, frames - 1, include_init=True)(start)

    run = jax.jit(run)
    np.savez(out, u=np.stack([run(seed) for seed in range(trajectories)]))


def _flames(exponax):
    stepper = exponax.stepper.KuramotoSivashinskyConservative(1, 60.0, 128, 0.1)
    return stepper, exponax.ic.RandomTruncatedFourierSeries(1, cutoff=5, max_one=True), 10, 100


def _turbulence(exponax):
    stepper = exponax.stepper.KolmogorovFlowVorticity(2, 2 * np.pi, 64, 0.005, diffusivity=0.01)
    return stepper, exponax.ic.RandomTruncatedFourierSeries(2, cutoff=5, max_one=True), 40, 75


def from_litepde(family, out, trajectories, frames, **options):
    litepde.simulate(family, out=out, trajectories=trajectories, frames=frames, quiet=True, **options)


class Data(NamedTuple):
    train: litepde.Dataset
    valid: litepde.Dataset
    test: litepde.Dataset
    long: litepde.Dataset


@dataclass(frozen=True)
class Problem:
    """Attributes:
    simulate: Writes so many trajectories of so many frames to a file.
    set_aside: It had no part in tuning the planner.
    sustained: The flow neither dies down nor grows, so its late spread can be compared.
    history: The frames that the opponents are given. Litepde finds that out itself.
    """

    about: str
    simulate: Callable[[Path, int, int], None]
    frames: int = 21
    train: int = 64
    valid: int = 8
    set_aside: bool = False
    sustained: bool = False
    history: int = 1


PROBLEMS = {
    "flames": Problem(
        "Kuramoto-Sivashinsky chaos, 128 cells (exponax)", partial(from_exponax, _flames), frames=51, sustained=True
    ),
    "turbulence": Problem("Kolmogorov flow, 64² (exponax)", partial(from_exponax, _turbulence), sustained=True),
    "patterns": Problem(
        "Gray-Scott, The Well's six regimes and time step, 64²",
        partial(from_litepde, "gray-scott", time_step=10),
        frames=31,
    ),
    "shocks": Problem(
        "Euler quadrants, open sides, ten values of γ, 64×48", partial(from_litepde, "euler-quadrants", grid="64x48")
    ),
    "waves": Problem(
        "Waves in a varying medium, displacement alone, 64²", partial(from_litepde, "wave-gauss"), frames=15, history=2
    ),
    "burgers-3d": Problem(
        "Burgers, varying viscosity and speed, 24³",
        partial(from_litepde, "burgers", grid="24x24x24", time_step=0.05),
        set_aside=True,
    ),
    "convection": Problem(
        "Rayleigh-Bénard between walls, varying Rayleigh number, 96×25",
        partial(from_litepde, "rayleigh-benard", grid="96x25"),
        frames=41,
        set_aside=True,
        sustained=True,
    ),
    "eight-runs": Problem(
        "Decaying eddies from eight trajectories, 54×45",
        partial(from_litepde, "ns-pwc", grid="54x45"),
        train=7,
        valid=1,
        set_aside=True,
    ),
}


def load(name, folder):
    """Return the problem's data. The long trajectories begin as the first test ones do."""
    problem = PROBLEMS[name]
    suffix = "npz" if problem.simulate.func is from_exponax else "h5"
    sizes = {
        name: (TEST + problem.valid + problem.train, problem.frames),
        f"{name}-long": (LONG, 10 * (problem.frames - 1) + 1),
    }
    opened = []
    for stem, size in sizes.items():
        if not (path := Path(folder, "data", f"{stem}.{suffix}")).exists():
            path.parent.mkdir(parents=True, exist_ok=True)
            problem.simulate(path, *size)
        opened.append(litepde.open_dataset(path))
    data, long = opened
    return Data(data[TEST + problem.valid :], data[TEST : TEST + problem.valid], data[:TEST], long)

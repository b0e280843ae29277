"""The exported default model's speed-up over the numerical solver at equal error, on one core.

    python benchmarks/solver_speedup.py FOLDER [PROBLEM ...]

The solver's grid is coarsened and its step lengthened until it is as wrong as the surrogate. FOLDER is the one that
rollout_accuracy.py filled. Two problems need exponax: pip install '.[solver-peers]'.
"""

import inspect
import math
import os
import statistics
from bisect import bisect_left
from dataclasses import replace
from functools import cache
from time import perf_counter

import numpy as np
import suite
import torch
from export_speed import arguments, export, first_inputs
from scipy.fft import next_fast_len
from scipy.interpolate import make_interp_spline
from threadpoolctl import threadpool_limits
from timing import hardware, keep_freed_memory

from litepde.evaluation.metrics import VARIANCE_FLOOR, Truth
from litepde.problems.grid import PERIODIC, SMALLEST, shape_text
from litepde.problems.job import plan_job
from litepde.problems.registry import find_family
from litepde.stepping.export.checking import open_session

RUNS = 8
"""Test trajectories on which both sides are scored and timed."""
STRETCHES = (40, 20, 13, 10, 8, 6, 5, 4, 3, 2.5, 2, 1.5, 1.25, 1)
"""Factors on the solver's own time step."""


def interpolate(values, known, wanted, periods):
    """Move the last axes from the points `known` to `wanted`: by Fourier series if periodic, or else by splines."""
    for axis, (old, new, period) in enumerate(zip(known, wanted, periods, strict=True), -len(known)):
        if len(old) == len(new):
            continue
        if period:
            top = (min(len(old), len(new)) - 1) // 2
            waves = 2j * np.pi / period * np.arange(-top, top + 1)
            matrix = (np.exp(np.outer(new, waves)) @ np.exp(-np.outer(waves, old))).real / len(old)
        else:
            matrix = make_interp_spline(old, np.eye(len(old)))(new)
        values = np.moveaxis(np.moveaxis(values, axis, -1) @ matrix.T.astype(values.dtype), -1, axis)
    return values


class OurSolver:
    """A family of `litepde simulate`. On every grid it draws the same initial states afresh."""

    def __init__(self, problem, truth):
        defaults = {"grid": None, "dimensions": None, "time_step": None, "parameters": {}, "refine": 1, "seed": 0}
        family, options = find_family(*problem.simulate.args), defaults | problem.simulate.keywords
        self.job = plan_job(family, trajectories=len(truth), frames=truth.shape[1], **options)
        self.shape, self.peak = self.job.solver_grid.shape, np.abs(truth).max()
        # The finite-volume solvers already step at their limit of stability.
        courant = family.parameters.get("courant")
        self.stretches = STRETCHES if courant and courant.most == math.inf else (1,)

    def solve(self, shape, stretch, count):
        """Return the frames on the data's grid, or None after a blow-up, and the seconds that stepping took."""
        job, family, grid = self.job, self.job.family, replace(self.job.solver_grid, shape=shape)
        runs = [job.run(index) for index in range(count)]
        if stretch != 1:
            runs = [replace(run, values={**run.values, "courant": stretch * run.values["courant"]}) for run in runs]
        size, seconds, futures = family.batch_size(grid), 0.0, []
        for first in range(0, count, size):
            states, frames = family.solve(grid, batch := runs[first : first + size], job.time_step), []
            next(states)
            for _ in range(job.frames - 1):
                started, state = perf_counter(), next(states)
                seconds += perf_counter() - started
                frames.append(family.observe(state, batch))
                if not np.abs(frames[-1]).max() < 10 * self.peak:
                    return None, math.inf
            futures.append(self._stored(np.stack(frames, 1), grid))
        return np.concatenate(futures), seconds

    def _stored(self, frames, grid):
        fine = self.job.solver_grid
        known, wanted = ([line.ravel() for line in each.points] for each in (grid, fine))
        periods = [length * (sides == PERIODIC) for length, sides in zip(grid.lengths, grid.boundaries, strict=True)]
        return np.stack([self.job.grid.average(interpolate(run, known, wanted, periods)) for run in frames])


class Exponax:
    """One of exponax's steppers, compiled, from the data's first frames."""

    stretches = STRETCHES

    def __init__(self, problem, truth):
        import exponax

        self.stepper, _, self.substeps, _ = problem.simulate.args[0](exponax)
        self.truth, self.shape, self.compiled = truth, truth.shape[3:], cache(self._compile)

    def _compile(self, points, substeps, shape):
        import exponax
        import jax

        old, kind = self.stepper, type(self.stepper)
        settings = {name: getattr(old, name) for name in inspect.signature(kind).parameters if hasattr(old, name)}
        stepper = kind(**settings | {"num_points": points, "dt": old.dt * self.substeps / substeps})
        # This one stays in Fourier space between frames, which saves two transforms a step.
        roll = exponax.rollout(exponax.RepeatedStepper(stepper, substeps), self.truth.shape[1] - 1)
        return jax.jit(jax.vmap(roll)).lower(jax.ShapeDtypeStruct(shape, np.float32)).compile()

    def solve(self, shape, stretch, count):
        length = self.stepper.domain_extent
        fine, coarse = ([length * np.arange(size) / size for size in each] for each in (self.shape, shape))
        start = interpolate(self.truth[:count, 0], fine, coarse, [length] * len(shape))
        roll = self.compiled(shape[0], math.ceil(self.substeps / stretch), start.shape)
        started, frames = perf_counter(), np.asarray(roll(start))
        seconds = perf_counter() - started
        return interpolate(frames, coarse, fine, [length] * len(shape)), seconds


def coarser(shape):
    """Return grids about a tenth apart and of lengths that an FFT likes, from the coarsest up to `shape`."""
    shares = [share for share in 0.9 ** np.arange(1, 40) if share * min(shape) >= SMALLEST]
    grids = {tuple(min(size, next_fast_len(round(share * size), real=True)) for size in shape) for share in shares}
    return sorted(grids | {shape})


def cheapest(solver, error_of, allowed):
    """Return the fastest grid and stretch whose error is no more than `allowed`, and that error."""
    trials = {}

    def passes(*setting):
        if setting not in trials:
            frames, seconds = solver.solve(*setting, RUNS)
            trials[setting] = math.inf if frames is None else error_of(frames), seconds
        return trials[setting][0] <= allowed

    grids = coarser(solver.shape)
    first = bisect_left(grids[:-1], True, key=lambda grid: passes(grid, 1))
    # A finer grid than the coarsest that passes leaves room for the error of a longer step.
    for grid in grids[first : first + 3]:
        longest = bisect_left(solver.stretches[:-1], True, key=lambda stretch, grid=grid: passes(grid, stretch))
        passes(grid, solver.stretches[longest])
    best = min((setting for setting in trials if passes(*setting)), key=lambda setting: trials[setting][1])
    return *best, trials[best][0]


def roll_out(session, inputs, steps, batch):
    """Return the surrogate's frames, and the seconds that they took."""
    futures, started = [], perf_counter()
    for first in range(0, RUNS, batch):
        some, states = {role: values[first : first + batch] for role, values in inputs.items()}, []
        for _ in range(steps):
            (some["state"],) = session.run(None, some)
            states.append(some["state"])
        futures.append(states)
    seconds = perf_counter() - started
    return np.concatenate([np.stack(states, 1) for states in futures]), seconds


def compare(contest, name, path):
    problem, data = suite.PROBLEMS[name], contest.data(name).test[:RUNS]
    frames, session = data.to_numpy(), open_session(path)
    steps, inputs = frames.shape[1] - 1, first_inputs(session, data)
    floor = VARIANCE_FLOOR * torch.tensor(frames).double().movedim(2, 0).flatten(1).var(1)

    def error_of(future):
        truth = Truth(torch.tensor(frames[: len(future), 1:]), torch.tensor(data.schema.weights()), floor)
        newest = future[:, :, -1] if future.ndim > frames.ndim else future
        return truth.vrmse(torch.tensor(newest)).mean().item()

    our_error = error_of(roll_out(session, inputs, steps, RUNS)[0])
    solver = (OurSolver if isinstance(problem.simulate.args[0], str) else Exponax)(problem, frames)
    grid, stretch, their_error = cheapest(solver, error_of, our_error)
    count = RUNS if math.prod(solver.shape) < 10**4 else 1
    again, original = solver.solve(solver.shape, 1, count)
    if not error_of(again) < our_error / 10:
        raise SystemExit(f"{name}: the solver does not reproduce the data ({error_of(again):.2g}). Simulate it again.")

    turns = [
        (solver.solve(grid, stretch, RUNS)[1], *(roll_out(session, inputs, steps, batch)[1] for batch in (1, RUNS)))
        for _ in range(3)
    ]
    theirs, *ours = np.median(turns, 0) / (RUNS * steps) * 1e3
    original *= 1e3 / (count * steps)
    print(
        f"| {name} | {our_error:.3g} | {min(ours):.3g} | {shape_text(solver.shape)} | {original:.3g} "
        f"| {shape_text(grid)}, step ×{stretch:g} | {their_error:.3g} | {theirs:.3g} | {theirs / min(ours):.2g}× |",
        flush=True,
    )
    return theirs / min(ours)


def main():
    contest, problems, budget = arguments(__doc__)
    paths = {name: export(contest.ours(name, seconds=budget)["model"]) for name in problems}
    keep_freed_memory()
    torch.set_num_threads(1)
    threadpool_limits(1)
    if hasattr(os, "sched_setaffinity"):  # JAX has no setting for its threads.
        os.sched_setaffinity(0, {min(os.sched_getaffinity(0))})
    print(f"{hardware()}\n")
    print(
        "| Problem | Surrogate's VRMSE | Its ms | Solver's grid | Its ms "
        "| Coarsened to | Its VRMSE | Its ms | Speed-up at equal error |"
    )
    print("|---|--:|--:|---|--:|---|--:|--:|--:|")
    with np.errstate(all="ignore"):
        ratios = [compare(contest, name, path) for name, path in paths.items()]
    print(f"| Geometric mean | | | | | | | | {statistics.geometric_mean(ratios):.2g}× |")


if __name__ == "__main__":
    main()

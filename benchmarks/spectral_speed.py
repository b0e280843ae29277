"""Race the spectral solver against exponax, from the same initial states and at equal or smaller error.

    python benchmarks/spectral_speed.py [CASE ...]

Both sides keep the same Fourier modes and work in single precision on every core. Errors are measured
against exponax in double precision with far shorter steps, so ours also show that the two codes agree.
For each order of its method, exponax takes the fewest steps that meet the tolerance, and it then runs in
the cheapest order and the fastest of several batch layouts. Our step is the longest that is no less accurate.
Our time is a whole call to `simulate`. Neither compilation nor drawing the initial states is timed.
"""

import argparse
import os
from bisect import bisect
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache, partial
from importlib.metadata import version

CORES = os.cpu_count() or 1
# One JAX device per core lets exponax use them all, which a plain vmap does not.
os.environ["XLA_FLAGS"] = f"--xla_force_host_platform_device_count={CORES}"

import exponax  # noqa: E402
import jax  # noqa: E402
import numpy as np  # noqa: E402
from timing import fastest, hardware, race  # noqa: E402

from litepde import LitePDEError, simulate  # noqa: E402
from litepde.problems.registry import find_family  # noqa: E402

STEPS = (2, 3, 4, 5, 6, 7, 8, 9, 10, 12, 14, 16, 18, 20, 23, 26, 30, 34, 39, 45, 52, 60, 70, 80, 100)
"""Steps per frame that exponax may take."""


def vorticity(velocity):
    """Return the vorticity with exponax's sign, which is clockwise."""
    size = velocity.shape[-1]
    k = 2j * np.pi * np.fft.fftfreq(size, 1 / size)
    u, v = np.moveaxis(np.fft.fft2(velocity.astype(float)), -3, 0)
    return np.fft.ifft2(k * u - k[:, None] * v).real[..., None, :, :]


def keeping(modes, size):
    """Return exponax's option for keeping wavenumbers up to `modes`."""
    return {"dealiasing_fraction": (modes + 1.5) / (size // 2)}


@dataclass(frozen=True)
class Case:
    family: str
    trajectories: int
    grid: tuple[int, ...]
    time_step: float
    parameters: dict
    stepper: Callable
    """exponax's stepper, given `dt` and `order`."""
    to_state: Callable = np.asarray
    reference_steps: int = 50
    frames: int = 11


steppers = exponax.stepper
CASES = {
    "navier-stokes": Case(
        "ns-pwc",
        64,
        (64, 64),
        0.1,
        {"viscosity": 5e-4, "spectral_viscosity": 0},
        partial(steppers.NavierStokesVorticity, 2, 1.0, 64, diffusivity=5e-4, **keeping(21, 64)),
        vorticity,
    ),
    "gray-scott": Case(
        "gray-scott",
        32,
        (64, 64),
        50,
        {"regime": "spots"},
        partial(steppers.reaction.GrayScott, 2, 1.0, 64, feed_rate=0.03, kill_rate=0.062, **keeping(31, 64)),
        reference_steps=150,
        frames=6,
    ),
    "burgers": Case(
        "burgers",
        16,
        (128, 128),
        0.2,
        {"viscosity": 0.012, "c_x": 1, "c_y": 1},
        partial(
            steppers.Burgers,
            *(2, 2.0, 128),
            diffusivity=0.012,
            single_channel=True,
            conservative=True,
            **keeping(42, 128),
        ),
    ),
    "kuramoto-sivashinsky": Case(
        "kuramoto-sivashinsky",
        1024,
        (256,),
        5,
        {"length": 128, "warmup": 0},
        partial(steppers.KuramotoSivashinskyConservative, 1, 128.0, 256, **keeping(85, 256)),
        reference_steps=200,
        frames=6,
    ),
}


def ours(case, trajectories, courant):
    return simulate(
        case.family,
        trajectories=trajectories,
        grid=case.grid,
        frames=case.frames,
        time_step=case.time_step,
        parameters={**case.parameters, "courant": courant},
        quiet=True,
    )


def theirs(case, order, steps, batch):
    """Return a compiled function from initial states to all later frames."""
    stepper = exponax.RepeatedStepper(case.stepper(dt=case.time_step / steps, order=order), steps)
    rollout = exponax.rollout(stepper, case.frames - 1)
    spread = jax.pmap(lambda starts: jax.lax.map(rollout, starts, batch_size=batch))
    return lambda starts: np.asarray(spread(starts.reshape(CORES, -1, *starts.shape[1:])))


def error(frames, reference):
    """Return the mean over trajectories of the error's norm relative to the solution's spread."""
    difference = (frames.reshape(reference.shape) - reference).reshape(len(reference), -1)
    anomaly = reference - reference.mean(axis=tuple(range(3, reference.ndim)), keepdims=True)
    ratios = np.linalg.norm(difference, axis=1) / np.linalg.norm(anomaly.reshape(len(reference), -1), axis=1)
    return float(np.nan_to_num(ratios.mean(), nan=np.inf))


def remember_starts(family):
    """Make a family draw each trajectory's initial state only once."""
    draw, drawn = family.start, {}

    def start(basis, run):
        if run.index not in drawn:
            drawn[run.index] = draw(basis, run)
        return drawn[run.index]

    family.start = start


def tune(case, starts, tolerance):
    """Return exponax's order, steps and error, then our Courant factor and error, and our default error."""
    batch = max(1, len(starts) // CORES // 16)
    with jax.enable_x64():
        reference = theirs(case, 4, case.reference_steps, batch)(starts.astype(float))
    reference = reference.reshape(len(starts), *reference.shape[2:])

    @cache
    def their_error(order, steps):
        return error(theirs(case, order, steps, batch)(starts), reference)

    @cache
    def our_error(courant):
        try:
            return error(case.to_state(ours(case, len(starts), courant).to_numpy()[:, 1:]), reference)
        except LitePDEError:
            return np.inf

    def first(candidates, good):
        return candidates[index] if (index := bisect(candidates, False, key=good)) < len(candidates) else None

    # A step of order n costs n evaluations. A lower order is searched only where it would be cheaper.
    order, steps = 4, first(STEPS, lambda count: their_error(4, count) <= tolerance)
    for lower in (3, 2):
        cheaper = [count for count in STEPS if count * lower < order * steps]
        if cheaper and their_error(lower, cheaper[-1]) <= tolerance:
            order, steps = lower, first(cheaper, lambda count, n=lower: their_error(n, count) <= tolerance)
    target = their_error(order, steps)
    courant = first(4 * 0.95 ** np.arange(40), lambda courant: our_error(courant) <= target)
    return order, steps, target, courant, our_error(courant), our_error(1)


def initial_states(case):
    remember_starts(find_family(case.family))
    data = ours(case, case.trajectories // CORES * CORES, 1)
    return case.to_state(np.stack([each.frames(0, 1)[0] for each in data])).astype(np.float32)


def compare(case, starts, tuned):
    order, steps, their_error, courant, our_error, default_error = tuned
    batches = {max(1, len(starts) // CORES // parts) for parts in (1, 4, 16)}
    layouts = {batch: partial(theirs(case, order, steps, batch), starts) for batch in batches}
    batch = fastest(layouts)
    times = race({"ours": lambda: ours(case, len(starts), courant), "theirs": layouts[batch]}, seconds=3)
    return (
        f"{len(starts)} x {case.frames} at {'x'.join(map(str, case.grid))} | {default_error:.1e} "
        f"| order {order}, {steps} steps, batch {batch} | {their_error:.1e} | {times['theirs']:.2f} s "
        f"| {courant:.2f} | {our_error:.1e} | {times['ours']:.2f} s | {times['theirs'] / times['ours']:.2f}"
    )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("cases", nargs="*", metavar="CASE", help=", ".join(CASES))
    parser.add_argument("--tolerance", type=float, default=1e-3)
    arguments = parser.parse_args()
    print(f"{hardware()}, exponax {version('exponax')}, jax {jax.__version__}")
    print("case | size | our default error | exponax | error | time | our courant | error | time | ratio")
    for name in arguments.cases or CASES:
        case = CASES[name]
        starts = initial_states(case)
        print(f"{name} | {compare(case, starts, tune(case, starts, arguments.tolerance))}", flush=True)

"""Race the Euler solver against pyro-hydro, from the same initial states and at equal or smaller error.

    python benchmarks/euler_speed.py

pyro uses one core, so both sides solve one trajectory on one core. pyro runs at 64² under several settings.
It is credited with the smallest error of any of them and, separately, the shortest time. We run on the
coarsest grid that is no less accurate. Errors are mean absolute errors of the density. Compilation is not
timed. Last comes the time and memory that `simulate` takes to write CE-RP files.
"""

import contextlib
import io
import subprocess
import sys
import tempfile
import time
from dataclasses import replace
from functools import partial
from importlib.metadata import version
from itertools import islice
from pathlib import Path

import numpy as np
from pyro import Pyro
from timing import hardware, race

from litepde.problems.families.compressible import conserved
from litepde.problems.grid import Grid
from litepde.problems.registry import find_family
from litepde.problems.solvers import euler

SIZE = 64
LEAN = {"compressible.use_flattening": 0, "compressible.cvisc": 0.0}
PYRO_SETTINGS = {
    "default": {},
    "no added dissipation": LEAN,
    "the same, Courant 0.95": {**LEAN, "driver.cfl": 0.95},
    "the same, two-shock solver": {**LEAN, "driver.cfl": 0.95, "compressible.riemann": "CGF"},
}
VARIABLES = ("density", "x-momentum", "y-momentum", "energy")


def vortex(grid):
    x, y = grid.points
    bell = np.exp((1 - x**2 - y**2) / 2) * 5 / (2 * np.pi)
    temperature = 1 - bell**2 / 7
    return temperature**2.5, 1 - y * bell, 1 + x * bell, temperature**3.5


def drawn(name):
    family = find_family(name)
    return partial(family.start, run=family.draw(family.settings({}, 2), 0, 0))


def cell_averages(gas, grid):
    samples = grid.refined(max(1, 1024 // grid.shape[0]))
    return grid.average(conserved(gas(samples), samples, 1.4))


def ours(start, grid, duration):
    return next(islice(euler.evolve(start, grid, gamma=1.4, time_step=duration), 1, None))[0]


def theirs(start, grid, duration, settings):
    def initialise(data, _):
        for name, values in zip(VARIABLES, start, strict=True):
            data.get_var(name).v()[:] = values

    (low, high), _ = grid.limits
    options = {"driver.tmax": duration, "driver.init_tstep_factor": 1.0, **settings}
    for axis, size in zip("xy", grid.shape, strict=True):
        options |= {f"mesh.n{axis}": size, f"mesh.{axis}min": low, f"mesh.{axis}max": high}
        options |= {f"mesh.{axis}{side}boundary": "periodic" for side in "lr"}
    # pyro prints notes, and writes its settings into the working directory.
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder), contextlib.redirect_stdout(io.StringIO()):
        pyro = Pyro("compressible")
        pyro.add_problem("given", initialise)
        pyro.initialize_problem("given", inputs_dict=options)
    began = time.perf_counter()
    while not pyro.sim.finished():
        pyro.single_step()
    return np.array(pyro.get_var("density").v()), time.perf_counter() - began


def compare(gas, grid, duration, *, returns=False):
    """Print one row. The reference is the start if the flow `returns` to it, and else our run at 384²."""
    finest = replace(grid, shape=(384, 384))
    start = cell_averages(gas, grid)
    fine = None if returns else ours(cell_averages(gas, finest), finest, duration)

    def error(density):
        on = replace(grid, shape=density.shape)
        reference = cell_averages(gas, on)[0] if fine is None else on.average(fine)
        return np.abs(density - reference).mean()

    theirs(start, grid, duration / 100, {"compressible.riemann": "CGF"})
    theirs(start, grid, duration / 100, {})
    results = [theirs(start, grid, duration, settings) for settings in PYRO_SETTINGS.values()]
    best = min((density for density, _ in results), key=error)
    their_time = min(seconds for _, seconds in results)
    difference = np.abs(ours(start, grid, duration) - best).mean()
    for size in (64, 96, 128, 192):
        on = replace(grid, shape=(size, size))
        work = partial(ours, cell_averages(gas, on), on, duration)
        if (our_error := error(work())) <= error(best):
            break
    our_time = race({"ours": work}, seconds=0.5)["ours"]
    return (
        f"{difference:.1e} | {error(best):.2e} | {their_time:.2f} s | {size} | {our_error:.2e} "
        f"| {our_time:.3f} s | {their_time / our_time:.0f}"
    )


def write_files():
    """Time whole commands, start-up included, and report each one's peak memory."""
    script = (
        "import sys; from litepde import simulate; "
        "simulate('ce-rp', trajectories=int(sys.argv[1]), out=sys.argv[2], quiet=True); "
        "print([line.split()[1] for line in open('/proc/self/status') if 'VmHWM' in line][0])"
    )
    for count in (16, 128):
        with tempfile.TemporaryDirectory() as folder:
            command, began = [sys.executable, "-c", script, str(count), Path(folder, "out.h5")], time.perf_counter()
            peak = int(subprocess.check_output(command)) / 1024
            print(f"{count} CE-RP trajectories: {time.perf_counter() - began:.1f} s, peak memory {peak:.0f} MB")


if __name__ == "__main__":
    print(f"{hardware()}, pyro-hydro {version('pyro-hydro')}")
    print("case | difference at 64² | pyro error | time | our grid | error | time | ratio")
    square = Grid.cube((SIZE, SIZE), 0, 1)
    print("vortex |", compare(vortex, Grid.cube((SIZE, SIZE), -5, 5), 10, returns=True), flush=True)
    for name in ("ce-rp", "ce-crp"):
        print(name, "|", compare(drawn(name), square, 0.2), flush=True)
    write_files()

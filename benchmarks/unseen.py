"""Problems that had no part in pretraining, nor in the pilots that chose how to pretrain and fine-tune."""

import contextlib
import io
import tempfile
from functools import partial
from pathlib import Path

import numpy as np
import suite
import xarray
from scipy.ndimage import gaussian_filter

import litepde

TEST, VALID, TRAIN = 16, 2, 32


def _separation(exponax):
    stepper = exponax.stepper.reaction.CahnHilliard(2, 2.0, 64, 0.002)
    return stepper, exponax.ic.RandomTruncatedFourierSeries(2, cutoff=5, max_one=True), 25, 1


def _water(random, frames, size=48, interval=0.05):
    """Return one run of pyro's shallow water, from a smooth random surface at rest in a periodic basin."""
    from pyro import Pyro

    surface = gaussian_filter(random.standard_normal((size, size)), size / 14, mode="wrap")

    def initialise(data, _):
        data.get_var("height")[:] = 1
        data.get_var("height").v()[:] = np.exp(0.3 * surface / surface.std())

    options = {"driver.init_tstep_factor": 1.0, "mesh.nx": size, "mesh.ny": size}
    options |= {f"mesh.{axis}{side}boundary": "periodic" for axis in "xy" for side in "lr"}
    # pyro prints notes, and writes its settings into the working directory.
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder), contextlib.redirect_stdout(io.StringIO()):
        pyro = Pyro("swe")
        pyro.add_problem("given", initialise)
        pyro.initialize_problem("given", inputs_dict=options)
    run = []
    for frame in range(frames):
        pyro.sim.tmax = frame * interval
        while not pyro.sim.finished():
            pyro.single_step()
        run.append([np.array(pyro.get_var(name).v()) for name in ("height", "x-momentum", "y-momentum")])
    return run


def _from_pyro(out, trajectories, frames):
    runs = np.array([_water(np.random.default_rng(seed), frames) for seed in range(trajectories)], np.float32)
    names, axes = ("height", "momentum_x", "momentum_y"), ("trajectory", "time", "x", "y")
    xarray.Dataset({name: (axes, runs[:, :, number]) for number, name in enumerate(names)}).to_netcdf(out)


PROBLEMS = {
    "kolmogorov": ("npz", suite.PROBLEMS["turbulence"].simulate, 21),
    "cahn-hilliard": ("npz", partial(suite.from_exponax, _separation), 21),
    "shallow-water": ("nc", _from_pyro, 21),
    "ce-rm": ("h5", partial(suite.from_litepde, "ce-rm"), 21),
    "wave-gauss": ("h5", partial(suite.from_litepde, "wave-gauss"), 15),
    "rayleigh-benard": ("h5", suite.PROBLEMS["convection"].simulate, 41),
}
"""The kind of file, what writes it, and the frames in a trajectory."""


def load(name, folder):
    """Return the training, validation and test data."""
    suffix, simulate, frames = PROBLEMS[name]
    if not (path := Path(folder, "unseen", f"{name}.{suffix}").resolve()).exists():
        path.parent.mkdir(parents=True, exist_ok=True)
        simulate(path, TEST + VALID + TRAIN, frames)
    data = litepde.open_dataset(path)
    return data[TEST + VALID :], data[TEST : TEST + VALID], data[:TEST]

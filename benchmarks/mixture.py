"""The datasets that the shipped models learn from. Each is simulated once, and kept in a folder."""

from dataclasses import replace
from pathlib import Path

import numpy as np

import litepde

HELD_OUT = 3
"""Trajectories for validation, and as many for the scores."""

PAPER = {
    "ce-rp": ("ce-rp", {}),
    "ce-crp": ("ce-crp", {}),
    "ce-kh": ("ce-kh", {}),
    "ce-gauss": ("ce-gauss", {}),
}
OTHER_STEPS = {
    "ce-rp-fast": ("ce-rp", {"grid": 48, "time_step": 0.1, "parameters": {"speed": 0.5}}),
    "ce-crp-slow": ("ce-crp", {"grid": 48, "time_step": 0.025}),
}
OTHER_PHYSICS = {
    "eddies": ("ns-pwc", {}),
    "eddies-fast": ("ns-pwc", {"grid": 48, "time_step": 0.2, "parameters": {"viscosity": 5e-4}}),
    "vorticity": ("ns-pwc", {"time_step": 0.1, "parameters": {"viscosity": 2e-4, "warmup": 0.5}}),
    "vorticity-fast": ("ns-pwc", {"grid": 48, "time_step": 0.25, "parameters": {"viscosity": 5e-4, "warmup": 0.5}}),
    "sound": ("acoustic-scattering", {"grid": 48}),
    "burgers": ("burgers", {"grid": 48, "time_step": 0.06, "parameters": {"viscosity": (0.015, 0.03)}}),
    "flames": ("kuramoto-sivashinsky", {"grid": "48x48", "time_step": 1.0}),
    "shocks-walls": ("euler-quadrants", {"grid": 48, "parameters": {"boundary": "wall", "pieces": 3}}),
}
PILOTS_TARGETS = {
    "shocks-open": ("euler-quadrants", {"grid": 48}),
    "patterns": ("gray-scott", {"time_step": 10, "frames": 41, "trajectories": 128}),
    "patterns-fast": ("gray-scott", {"grid": 48, "parameters": {"start": "fourier", "length": 0.75}}),
}
"""The pilots were fine-tuned on these families, so only the final run learns them."""
OTHER_REGIMES = {
    "ce-crp-gentle": ("ce-crp", {"time_step": 0.03, "parameters": {"modes": 2, "speed": 0.2, "gamma": (1.2, 2.0)}}),
    "ce-crp-fine": ("ce-crp", {"time_step": 0.015, "parameters": {"modes": 5}}),
    "ce-gauss-fast": ("ce-gauss", {"grid": 48, "time_step": 0.12}),
    "shocks-periodic": (
        "euler-quadrants",
        {"grid": 48, "time_step": 0.06, "parameters": {"boundary": "periodic", "pieces": 4, "speed": 0.4}},
    ),
    "eddies-viscous": ("ns-pwc", {"time_step": 0.1, "parameters": {"vorticity": 20, "viscosity": (5e-4, 4e-3)}}),
    "vorticity-slow": ("ns-pwc", {"time_step": 0.03, "parameters": {"viscosity": 3e-4, "warmup": 0.5}}),
    "vorticity-smooth": ("ns-pwc", {"time_step": 0.3, "parameters": {"viscosity": 6e-4, "warmup": 1}}),
    "sound-slow": ("acoustic-scattering", {"time_step": 0.025}),
    "sound-fast": ("acoustic-scattering", {"grid": 48, "time_step": 0.1}),
    "burgers-viscous": ("burgers", {"time_step": 0.03, "parameters": {"viscosity": (0.02, 0.06)}}),
    "flames-slow": ("kuramoto-sivashinsky", {"grid": "48x48", "time_step": 0.25, "parameters": {"warmup": 20}}),
    "patterns-large": ("gray-scott", {"grid": 48, "time_step": 20, "parameters": {"length": 0.5, "warmup": 200}}),
    "patterns-slow": ("gray-scott", {"time_step": 5, "parameters": {"start": "fourier"}}),
}
MIXTURE = PAPER | OTHER_STEPS | OTHER_PHYSICS | PILOTS_TARGETS | OTHER_REGIMES

SLOTS = {"momentum_x": "velocity_x", "momentum_y": "velocity_y", "A": "u", "B": "v", "vorticity": "u"}
"""Fields of one name share a channel of the network."""


def _vorticity(data):
    velocity = np.fft.rfft2(data.to_numpy())
    size = data.schema.grid[0]
    along_x, along_y = np.fft.fftfreq(size, 1 / size)[:, None], np.fft.rfftfreq(size, 1 / size)
    curl = np.fft.irfft2(2j * np.pi * (along_x * velocity[:, :, 1:] - along_y * velocity[:, :, :1]))
    return litepde.open_dataset(curl.astype(np.float32), fields="vorticity", periodic="x,y")


def simulated(name, folder):
    family, options = MIXTURE[name]
    if not (path := Path(folder, "data", f"{name}.h5")).exists():
        path.parent.mkdir(parents=True, exist_ok=True)
        seed = 1000 + list(MIXTURE).index(name)
        settings = {"trajectories": 256, "frames": 21, "seed": seed, "threads": 2} | options
        litepde.simulate(family, out=path, quiet=True, **settings)
    return path


def load(name, folder, slots=SLOTS):
    data = litepde.open_dataset(simulated(name, folder))
    data = _vorticity(data) if name.startswith("vorticity") else data
    fields = tuple(field.model_copy(update={"name": slots.get(field.name, field.name)}) for field in data.schema.fields)
    parts = ["test"] * HELD_OUT + ["valid"] * HELD_OUT + ["train"] * len(data)
    runs = [replace(run, split=part) for run, part in zip(data, parts, strict=False)]
    return litepde.Dataset(data.schema.model_copy(update={"fields": fields}), runs)

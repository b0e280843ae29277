"""Small problems with exact solutions, and a network that trains in no time."""

import numpy as np
import torch
import xarray as xr

import litepde


def waves(count=12, frames=8, grid=(16,), fields=1, *, diffusivity=0.02, speed=0.3, step=1.0, seed=0):
    """Exact advection and diffusion of a few waves on a periodic box of side 2π.

    The same seed gives the same continuous solution on every grid. Returns (trajectory, time, field, *grid).
    """
    random = np.random.default_rng(seed)
    points = np.stack(np.meshgrid(*(2 * np.pi * np.arange(size) / size for size in grid), indexing="ij"), -1)
    times = step * np.arange(frames).reshape(-1, *[1] * len(grid))
    diffusivities = np.broadcast_to(diffusivity, count)
    u = np.zeros((count, frames, fields, *grid))
    for trajectory, field, _ in np.ndindex(count, fields, 4):
        k = random.choice([-2, -1, 1, 2], len(grid))
        amplitude, phase = random.normal(), random.uniform(0, 2 * np.pi)
        decay = np.exp(-diffusivities[trajectory] * (k @ k) * times)
        u[trajectory, :, field] += amplitude * decay * np.sin(points @ k - speed * k[0] * times + phase)
    return u.astype(np.float32)


def labelled(u, names=("u",), step=1.0, **others):
    """The same as an xarray Dataset, with coordinates."""
    axes = "xyz"[: u.ndim - 3]
    coords = {axis: 2 * np.pi * np.arange(size) / size for axis, size in zip(axes, u.shape[3:], strict=True)}
    variables = {name: (("trajectory", "time", *axes), u[:, :, i]) for i, name in enumerate(names)}
    return xr.Dataset(variables | others, coords | {"time": step * np.arange(u.shape[1])})


def small_plan(dimensions=1, *, network=None, stages=None, **model):
    network = {"family": "fourier", "width": 12, "rank": 8, "layers": 2, "modes": [6] * dimensions} | (network or {})
    stages = stages or [{"batch": 16, "learning_rate": 0.02, "warmup": 0.05, "clip": 1.0, "cold_starts": "first"}]
    return litepde.Plan.model_validate({"model": {"network": network, **model}, "stages": stages})


def hybrid_plan(dimensions=1, *, stages=None, **model):
    network = {"family": "hybrid", "patch": [2] * dimensions, "width": 16, "hidden": 16, "depth": 2}
    stages = stages or [{"optimiser": "soap", "learning_rate": 0.01, "error_noise": 0.5, "cold_starts": "first"}]
    return litepde.Plan.model_validate({"model": {"network": network, **model}, "stages": stages})


def quick_fit(data, steps=5, dimensions=1, plan=None, **options):
    return litepde.fit(data, steps=steps, plan=plan or small_plan(dimensions), quiet=True, **options)


def stencil(in_channels, out_channels, dimensions):
    """A user's own architecture."""
    convolution = (torch.nn.Conv1d, torch.nn.Conv2d, torch.nn.Conv3d)[dimensions - 1]
    return torch.nn.Sequential(
        convolution(in_channels, 12, 5, padding=2, padding_mode="circular"),
        torch.nn.Dropout(0.01),
        torch.nn.GELU(),
        convolution(12, out_channels, 1),
    )


def same_weights(one, other):
    ours, theirs = one.stepper.state_dict(), other.stepper.state_dict()
    return ours.keys() == theirs.keys() and all(torch.equal(ours[name], theirs[name]) for name in ours)


def learned_alike(one, other, u):
    """Adam magnifies rounding where a gradient is near zero, so allow a hundredth of what was learned."""
    ours, theirs = one.rollout(u[:, :1], 1), other.rollout(u[:, :1], 1)
    return np.linalg.norm(ours - theirs) < 0.01 * np.linalg.norm(ours - u[:, :1])

"""Small data with known contents, for the tests of reading."""

import h5netcdf
import numpy as np
import xarray as xr

N, T, NX, NY = 3, 9, 16, 12


def waves(n=N, t=T, nx=NX, ny=NY, fields=2, seed=0):
    """Return (trajectory, time, field, x, y): periodic along x, and not along y."""
    phase = np.random.default_rng(seed).uniform(0, 6, (n, 1, fields, 1, 1))
    time = np.arange(t)[:, None, None, None] * 0.3
    x, y = (np.arange(nx)[:, None] + 0.5) / nx, (np.arange(ny) + 0.5) / ny
    return (np.sin(2 * np.pi * x - time + phase) * (1 + y) + 3 * y).astype(np.float32)


def labelled(n=N, t=T, nx=NX, ny=NY):
    """Return the waves as the fields u and v, with a static field, a parameter and a constant."""
    values, dims = waves(n, t, nx, ny), ("trajectory", "time", "x", "y")
    return xr.Dataset(
        {
            "u": (dims, values[:, :, 0], {"units": "m/s"}),
            "v": (dims, values[:, :, 1]),
            "bed": (("x", "y"), np.add.outer(np.arange(nx) / nx, np.arange(ny) ** 2 / ny)),
            "Re": ("trajectory", 100.0 * np.arange(1, n + 1)),
            "gravity": 9.81,
        },
        {"time": 0.5 * np.arange(t), "x": (np.arange(nx) + 0.5) / nx * 2, "y": (np.arange(ny) + 0.5) / ny},
    )


def names(variables):
    return [variable.label for variable in variables]


def gym(path, count, **variables):
    """Write a file in PDEgym's layout with these as its last samples. The others take no room, and read as zeros."""
    path.parent.mkdir(exist_ok=True)
    with h5netcdf.File(path, "w") as file:
        for name, values in variables.items():
            inner = {5: ("time", "channel"), 4: ("channel" if values.shape[1] == 2 else "time",), 3: ()}[values.ndim]
            dims = ("sample", *inner, "x", "y")
            for dim, size in zip(dims, (count, *values.shape[1:]), strict=True):
                if dim not in file.dimensions:
                    file.dimensions[dim] = size
            file.create_variable(name, dims, "f4", chunks=(1, *values.shape[1:]))[-len(values) :] = values
    return path

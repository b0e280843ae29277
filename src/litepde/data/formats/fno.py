"""The `.mat` files of the first FNO paper, known by their variables."""

import re
from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from litepde.data.stored import Contents, Key, Stored

_SOURCE = "the FNO paper"


def read(name: str, arrays: Mapping[str, Stored]) -> Contents | None:
    """Return the contents if this is one of those files."""
    shapes = {key: array.shape for key, array in arrays.items()}
    if len(shapes.get("coeff", ())) == 3 and shapes.get("sol") == shapes["coeff"]:
        return _darcy(name, arrays)
    if "a" not in shapes or "u" not in shapes:
        return None
    if len(shapes["a"]) == 3 and shapes["u"][:-1] == shapes["a"] and set(shapes) == {"a", "u", "t"}:
        return _navier_stokes(name, arrays)
    if len(shapes["a"]) == 2 and shapes["a"] == shapes["u"] and all(key[:2] in ("a", "u", "a_") for key in shapes):
        return _pairs(name, arrays, ("a", "u"), ("x",))
    return None


def _pairs(name: str, arrays: Mapping[str, Stored], pair: tuple[str, str], grid: tuple[str, ...]) -> Contents:
    named = {
        key: replace(a, dims=("sample", *grid)) if a.shape == arrays[pair[0]].shape else a for key, a in arrays.items()
    }
    note = f"Read as the FNO paper's pairs, from {pair[0]} to {pair[1]}. If that is wrong, pass --inputs and --targets."
    return Contents(name, named, pairs=(pair[:1], pair[1:]), notes=(note,), source=_SOURCE, whole=True)


def _darcy(name: str, arrays: Mapping[str, Stored]) -> Contents:
    contents = _pairs(name, arrays, ("coeff", "sol"), ("x", "y"))
    if not (match := re.search(r"piececonst_r\d+_N\d+_smooth([12])\.mat$", name)):
        return contents
    sizes = zip("xy", arrays["sol"].shape[1:], strict=True)
    points = {dim: Stored.of(np.linspace(0, 1, size), dims=(dim,)) for dim, size in sizes}
    return replace(
        contents,
        arrays={**points, **contents.arrays},
        boundaries=dict.fromkeys("xy", ("wall", "wall")),
        split="train" if match[1] == "1" else "test",
    )


def _navier_stokes(name: str, arrays: Mapping[str, Stored]) -> Contents | None:
    """The vorticity `u` begins one step after `a`, which is the frame at time 0."""
    start, later, times = arrays["a"], arrays["u"], arrays["t"].values().ravel()
    if not 1 < len(times) == later.shape[-1] or not np.isclose(times[1], 2 * times[0], rtol=0.01):
        return None

    def read(key: Key) -> np.ndarray:
        if not isinstance(key[3], slice):
            return later.read((*key[:3], key[3] - 1)) if key[3] else start.read(key[:3])
        frames = range(len(times) + 1)[key[3]]
        rest = frames[1:] if 0 in frames else frames
        blocks = [np.asarray(start.read(key[:3]))[..., None]] if 0 in frames else []
        blocks += [later.read((*key[:3], slice(rest[0] - 1, rest[-1], rest.step)))] if rest else []
        return np.concatenate(blocks, axis=-1)

    dtype, dims = np.result_type(start.dtype, later.dtype), ("sample", "x", "y", "time")
    named = {
        "u": Stored((*start.shape, len(times) + 1), dtype, read, dims),
        "time": Stored.of(np.concatenate([np.zeros(1, times.dtype), times]), dims=("time",)),
    }
    note = "Read as the FNO paper's Navier-Stokes data, with a as the frame at time 0."
    return Contents(name, named, notes=(note,), source=_SOURCE, whole=True)

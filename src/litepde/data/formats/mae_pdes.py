"""Zhou and Farimani's 2D files: a group named for the split, with `u`, a mesh `x`, `t` and coefficients."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from litepde.data.stored import Contents, Part, Stored

_PARTS: tuple[Part, ...] = ("train", "valid", "test")
_COEFFICIENTS = ("nu", "ax", "ay", "cx", "cy")


def _parts(file: Any) -> list[Part]:
    def shape(part: str, key: str) -> tuple[int, ...]:
        return getattr(file.get(f"{part}/{key}"), "shape", None) or ()

    return [p for p in _PARTS if len(shape(p, "u")) == 4 and shape(p, "x") == (2, *shape(p, "u")[2:]) and shape(p, "t")]


def recognises(file: Any, name: str) -> bool:
    return bool(_parts(file))


def read(name: str, file: Any, stored: Mapping[str, Stored]) -> list[Contents]:
    return [_contents(name, part, stored) for part in _parts(file)]


def _contents(name: str, part: Part, stored: Mapping[str, Stored]) -> Contents:
    mesh = stored[f"{part}/x"].values()
    # The mesh's first component is x, whichever axis it runs along.
    crossed = np.ptp(mesh[0, 0]) > np.ptp(mesh[0, :, 0])
    grid = ("y", "x") if crossed else ("x", "y")
    lines = (mesh[1, :, 0], mesh[0, 0]) if crossed else (mesh[0, :, 0], mesh[1, 0])
    arrays = {dim: Stored.of(line, dims=(dim,)) for dim, line in zip(grid, lines, strict=True)}
    arrays["time"] = Stored.of(stored[f"{part}/t"].values().ravel(), dims=("time",))
    arrays["u"] = replace(stored[f"{part}/u"], dims=("sample", "time", *grid))
    for key in _COEFFICIENTS:
        if coefficient := stored.get(f"{part}/{key}"):
            arrays[key] = Stored.of(coefficient.values().ravel(), dims=("sample",))
    boundaries: Any = dict.fromkeys(grid, ("periodic", "periodic"))
    return Contents(f"{name}, {part}", arrays, boundaries=boundaries, split=part, whole=True)

"""PDEgym's NetCDF files. They hold bare numbers, so names, domain, time step and split come from its paper."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from litepde.data.schema import Boundary
from litepde.data.stored import Contents, Part, Stored
from litepde.errors import DataError


@dataclass(frozen=True)
class _Set:
    variable: str
    channels: tuple[str, ...]
    """Our simulators' names. `velocity` takes two channels."""
    split: tuple[int, int, int]
    step: float | None = 0.05
    box: tuple[float, float] = (0, 1)
    boundary: Boundary = "periodic"

    @property
    def width(self) -> int:
        return len(self.channels) + ("velocity" in self.channels)


_GAS = _Set("data", ("density", "velocity", "pressure", "energy"), (9640, 120, 240))
_SETS = {
    **dict.fromkeys(("CE-RP", "CE-CRP", "CE-KH", "CE-Gauss", "CE-RPUI"), _GAS),
    "CE-RM": _Set("solution", ("density", "velocity", "pressure", "tracer"), (1030, 100, 130), step=0.1),
    "NS-PwC": _Set("velocity", ("velocity", "tracer"), (19640, 120, 240)),
    "NS-SL": _Set("velocity", ("velocity",), (39640, 120, 240)),
    "FNS-KF": _Set("solution", ("velocity",), (19640, 120, 240)),
    # The paper gives two spacings for these frames.
    "Wave-Gauss": _Set("solution", ("displacement",), (10212, 60, 240), step=None, boundary="open"),
    "SE-AF": _Set("solution", ("mask", "density"), (10509, 120, 240), step=None, box=(-0.75, 1.75), boundary="open"),
}
_SOURCE = "PDEgym"
_CHUNK = re.compile(r"(?:^|.*[/\\])(data|solution|velocity|c)_\d+\.nc")


def _frame_shape(title: str) -> tuple[int | None, ...]:
    """Return the lengths of the axes between the samples and the grid."""
    return {"Wave-Gauss": (None,), "SE-AF": (2,)}.get(title, (None, _SETS[title].width))


def _title(name: str, file: Any) -> str | None:
    """Return the dataset that the file or its folder is named after, or that its exact shape shows."""

    def fits(title: str) -> bool:
        shape = getattr(file.get(_SETS[title].variable), "shape", None)
        if title == "Wave-Gauss" and shape is None and _CHUNK.fullmatch(name):
            return len(getattr(file.get("c"), "shape", ())) == 3
        inner = _frame_shape(title)
        if shape is None or len(shape) != len(inner) + 3:
            return False
        return all(wanted in (None, size) for wanted, size in zip(inner, shape[1:-2], strict=True))

    if not name.endswith(".nc") or not (fitting := [title for title in _SETS if fits(title)]):
        return None
    # A file with coordinates says for itself what it is.
    if any(key in file and "netCDF dimension" not in str(file[key].attrs.get("NAME")) for key in ("x", "time")):
        return None
    for part in reversed(re.split(r"[/\\]", name)[-4:]):
        for title in _SETS:
            if re.search(rf"(?i)(?<![a-z]){title.replace('-', '[-_]')}(?![a-z])", part) and title in fitting:
                return title
    title = fitting[0]
    shape = file.get(_SETS[title].variable, file.get("c")).shape
    sized = sum(_SETS[title].split) == shape[0]
    # Other Navier-Stokes sets look like NS-SL, and other forced flows like FNS-KF, but for their size.
    sure = sized or (_CHUNK.fullmatch(name) and title not in ("NS-SL", "FNS-KF", "SE-AF"))
    return title if sure and shape[-2:] == (128, 128) and "sample" in file else None


def recognises(file: Any, name: str) -> bool:
    return _title(name, file) is not None


def read(name: str, file: Any, stored: Mapping[str, Stored]) -> list[Contents]:
    title = _title(name, file) or ""
    known, arrays = _SETS[title], {}
    notes = [f"Read as PDEgym's {'compressible Euler layout' if known is _GAS else title}."]
    grid = ("x", "y")
    if (main := stored.get(known.variable)) is not None:
        if "velocity" in known.channels and "density" not in known.channels and _swapped(main, title):
            main = replace(
                main,
                shape=(*main.shape[:3], *main.shape[:2:-1]),
                read=lambda key, main=main: _read_swapped(main, key),
            )
            notes.append("Its last two axes are stored as y, x, and are swapped to match the velocity's components.")
        arrays = _channels(main, title)
    if title == "Wave-Gauss" and "c" in stored:
        arrays["wave_speed"] = replace(stored["c"], dims=("sample", *grid))
    low, high = known.box
    points = [low + (np.arange(size) + 0.5) * (high - low) / size for size in (main or stored["c"]).shape[-2:]]
    arrays |= {dim: Stored.of(own, dims=(dim,)) for dim, own in zip(grid, points, strict=True)}
    if main and known.step:
        arrays["time"] = Stored.of(known.step * np.arange(main.shape[1]), dims=("time",))
    if title == "FNS-KF":
        arrays["force"] = Stored.of((0.1 * np.sin(2 * np.pi * np.add.outer(*points))).astype("f4"), dims=grid)
        notes.append("The static field force, 0.1 sin 2π(x + y), is not stored and comes from the paper.")
    steady = {"pairs": (("mask",), ("density",)), "mask": "mask"} if title == "SE-AF" else {}
    boundaries = dict.fromkeys(grid, (known.boundary, known.boundary))
    details: dict[str, Any] = {"boundaries": boundaries, "source": f"{_SOURCE} {title}", "whole": True, **steady}
    return [Contents(name, arrays, notes=tuple(notes), **details)]


def _read_swapped(main: Stored, key: tuple[int | slice, ...]) -> np.ndarray:
    block = np.asarray(main.read((*key[:3], key[4], key[3])))
    return block.swapaxes(-1, -2) if all(isinstance(part, slice) for part in key[3:]) else block


def _swapped(main: Stored, title: str) -> bool:
    """Tell whether the flow is free of divergence only with its first component along the last axis."""
    at = 0 if not main.shape[0] else slice(1)
    u, v = np.asarray(main.read((at, main.shape[1] // 2, slice(2), slice(None), slice(None))), float)[0]
    straight, crossed = (np.abs(np.gradient(u, axis=a) + np.gradient(v, axis=1 - a)).mean() for a in (0, 1))
    # Where the values do not tell, do as the dataset's own loader does.
    return bool(crossed < straight if 2 * min(straight, crossed) < max(straight, crossed) else title == "NS-SL")


def _channels(main: Stored, title: str) -> dict[str, Stored]:
    leading = ("sample",) if title == "SE-AF" else ("sample", "time")
    if title == "Wave-Gauss":
        return {"displacement": replace(main, dims=(*leading, "x", "y"))}
    main, arrays, at = replace(main, dims=(*leading, "component", "x", "y")), {}, 0
    for name in _SETS[title].channels:
        vector = name == "velocity"
        part = main.part(len(leading), slice(at, at + 2) if vector else at)
        arrays[name], at = replace(part, components=("x", "y") * vector), at + 1 + vector
    return arrays


def joined(files: Sequence[Contents]) -> list[Contents]:
    """Put download chunks in the order of PDEgym's assembler, and mark each dataset's own split."""
    groups: dict[object, list[Contents]] = {}
    for position, contents in enumerate(files):
        ours = (contents.source or "").startswith(_SOURCE)
        chunk = _CHUNK.fullmatch(contents.name) if ours else None
        key = (contents.source, contents.name[: chunk.start(1)]) if chunk else position
        groups.setdefault(key, []).append(contents)
    found = []
    for key, group in groups.items():
        if isinstance(key, tuple) and any(other.name == f"{key[1]}{key[0].split()[1]}.nc" for other in files):
            # The file that was assembled from these chunks lies beside them.
            continue
        found += _one_dataset(group) if (group[0].source or "").startswith(_SOURCE) else group
    return found


def _one_dataset(group: list[Contents]) -> list[Contents]:
    title = (group[0].source or "").split()[1]
    known = _SETS[title]
    # The assembler sorts names as text, and the published test set is the end of what it writes.
    chunks = sorted((c for c in group if known.channels[0] in c.arrays), key=lambda contents: contents.name)
    if not chunks:
        raise DataError(f"{group[0].name} holds only the wave speed of Wave-Gauss. Give the folder with its solutions.")
    counts = [contents.arrays[known.channels[0]].shape[0] for contents in chunks]
    edges = np.cumsum([0, *counts]).tolist()
    speed = next((c.arrays["wave_speed"] for c in group if "wave_speed" in c.arrays), None)
    if title == "Wave-Gauss" and (speed is None or speed.shape[0] != edges[-1]):
        has = f"{speed.shape[0]} wave speeds" if speed else "no wave speed"
        raise DataError(
            f"Wave-Gauss has {edges[-1]} trajectories here ({chunks[0].name}) and {has}. Give the folder with "
            "c_0.nc and every solution_*.nc, or the assembled file."
        )
    names: tuple[Part, ...] = ("train", "valid", "test")
    parts = [part for part, count in zip(names, known.split, strict=True) for _ in range(count)]
    found = []
    for contents, start, stop in zip(chunks, edges, edges[1:], strict=False):
        if speed:
            contents = replace(contents, arrays={**contents.arrays, "wave_speed": speed.part(0, slice(start, stop))})
        if edges[-1] == len(parts):
            found.append(replace(contents, split=tuple(parts[start:stop])))
        else:
            note = f"These are {edges[-1]} of its {len(parts)} samples, so its own split does not apply."
            found.append(contents.noting(note))
    return found

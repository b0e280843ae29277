"""Containers with no rules of their own: dictionaries, structs and groups, nested in any way."""

import re
import sys
from collections import Counter
from collections.abc import Mapping
from dataclasses import replace
from numbers import Real
from typing import Any

import numpy as np

from litepde.data.formats.cf import decoded
from litepde.data.naming import PARTS
from litepde.data.numbering import counted_by, natural
from litepde.data.readings import MOST_FIELDS
from litepde.data.stored import BARE, Contents, Stored, short_names, text
from litepde.errors import DataError


def as_array(value: Any) -> np.ndarray:
    """Return a NumPy view of an array, a tensor or nested numbers. Masked entries become NaN."""
    torch = sys.modules.get("torch")
    if torch and isinstance(value, torch.Tensor):
        wide = value.dtype not in (torch.bfloat16, torch.complex32)
        return (value if wide else value.to(torch.promote_types(value.dtype, torch.float32))).numpy(force=True)
    if isinstance(value, np.ma.MaskedArray):
        return np.ma.filled(value.astype(np.result_type(value.dtype, np.float32)), np.nan)
    try:
        return np.asarray(value)
    except ValueError as error:
        raise DataError(f"Expected an array, but its rows differ in length ({error}).") from error


def flatten(value: Any, path: str = "") -> dict[str, np.ndarray]:
    """Return the arrays in nested mappings and lists, by paths such as `run/0/u`."""
    if isinstance(value, list | tuple) and not all(np.isscalar(item) for item in value):
        value = dict(enumerate(value))
    if not isinstance(value, Mapping):
        return {} if value is None else {path: as_array(value)}
    inner = (flatten(item, f"{path}/{key}" if path else str(key)) for key, item in value.items())
    return {name: array for arrays in inner for name, array in arrays.items()}


def gather(name: str, arrays: Mapping[str, Stored], **details: Any) -> list[Contents]:
    """Return the contents of a container: one, or one for each run, frame or part of a split in it."""
    return _divide(name, ", ", arrays, {}, details)


def _divide(
    name: str, separator: str, arrays: Mapping[str, Stored], shared: dict[str, Stored], details: dict[str, Any]
) -> list[Contents]:
    members: dict[str, dict[str, Stored]] = {}
    rest = dict(shared)
    stems = Counter(path.rstrip("0123456789.") for path in arrays)
    stems.update(match[1] for path in arrays if (match := re.fullmatch(r"(.*\D0)\d{2,}", path)))
    for path, array in arrays.items():
        if found := _member_of(path, stems):
            member = members.setdefault(found[0], {})
            member[found[1]] = array
            if not path.endswith(f"/{found[1]}") and isinstance(time := array.attributes.get("time"), Real):
                member["time"] = Stored.of(np.asarray(time), dims=())
        else:
            rest[path] = array

    def is_filled(key: str) -> bool:
        # Vectors in numbered members may be the rows of one array, unless the names say that they are frames.
        least = 1 if counted_by(key.rstrip("0123456789._-= ")) == "frames" or rest else 2
        return any(len(array.shape) >= least and array.size >= 4 for array in members[key].values())

    if len(members) < 2 or not all(map(is_filled, members)):
        return [_contents(name, shared | dict(arrays), details)]
    return [
        contents
        for key in sorted(members, key=natural)
        for contents in _divide(
            f"{name}{separator}{key}",
            "/",
            members[key],
            rest,
            details | ({"split": PARTS[key]} if key in PARTS else {}),
        )
    ]


def _member_of(path: str, stems: Mapping[str, int]) -> tuple[str, str] | None:
    """Split `runs/case_12/u` into the member that it belongs to, and its name there. `u/12` and `u_0012` give `u`."""
    parts = path.split("/")
    if len(parts) > 1 and parts[0] in PARTS:
        return parts[0], "/".join(parts[1:])
    for at, part in enumerate(parts):
        if not (match := re.fullmatch(r"(\D*?)[\W_]*(\d+(?:\.\d+)?)", part)):
            continue
        counts = not match[1] or counted_by(match[1])
        if counts and at < len(parts) - 1:
            return "/".join(parts[: at + 1]), "/".join(parts[at + 1 :])
        # A few arrays such as u1 and u2, or t0 and t1, are variables.
        series = stems.get(path.rstrip("0123456789."), 0) > MOST_FIELDS or re.fullmatch(r"\d{3,}", match[2])
        if at == len(parts) - 1 and counts and (series or match[1] != "t"):
            return part, "/".join(parts[:at]) or BARE
        # Zeros in front tell a series from levels, such as u850 and u500.
        if at == len(parts) - 1 and stems.get(f"{path.rstrip('0123456789.')}0", 0):
            return match[2], "/".join([*parts[:at], match[1]])
    return None


def _contents(name: str, arrays: Mapping[str, Stored], details: dict[str, Any]) -> Contents:
    """Shorten names, and apply the texts `axes`, `NAME_units` and `NAME_calendar` that stand beside arrays."""
    named = {short: arrays[path] for path, short in short_names(arrays).items()}
    axes = None
    for key, array in list(named.items()):
        if array.dtype.kind not in "SU" or array.size != 1:
            continue
        owner, _, attribute = key.rpartition("_")
        if key == "axes":
            axes = tuple(part.strip() for part in text(named.pop(key).values().item()).split(","))
        elif attribute in ("units", "calendar") and owner in named:
            stated = {attribute: text(named.pop(key).values().item())}
            named[owner] = replace(named[owner], attributes={**named[owner].attributes, **stated})
    return Contents(name, decoded(named), axes=axes, **details)

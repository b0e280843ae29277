"""Containers with no rules of their own: dictionaries, structs and groups, nested in any way."""

import re
import sys
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from litepde.data.formats.cf import decoded
from litepde.data.naming import role_of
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
    """Return the contents of a container: one, or one for each numbered run in it."""
    runs: dict[str, dict[str, Stored]] = {}
    shared = {}
    for path, array in arrays.items():
        if match := _run_of(path):
            runs.setdefault(match[1], {})[match[3] or match[1].rpartition("/")[0] or BARE] = array
        else:
            shared[path] = array
    if len(runs) < 2 or not all(any(len(a.shape) > 1 for a in run.values()) for run in runs.values()):
        return [_contents(name, arrays, details)]
    order = sorted(runs, key=lambda run: [int(number) for number in re.findall(r"\d+", run)])
    return [_contents(f"{name}, {run}", shared | runs[run], details) for run in order]


def _run_of(path: str) -> re.Match[str] | None:
    """Split `runs/case_12/u` after the part that numbers a run."""
    match = re.fullmatch(r"((?:[^/]*/)*?([^/\d]*)\d+)(?:/(.*))?", path)
    stem = match[2].strip("_- ") if match else ""
    if stem and role_of(stem) == "time" and match and match[3]:
        raise DataError(
            f"{match[1]} looks like one of a series of groups that hold a frame each, which litepde does "
            "not join. Stack the frames into one array with a time axis."
        )
    return match if not stem or role_of(stem) == "trajectory" else None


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

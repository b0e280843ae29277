"""Containers with no rules of their own: dictionaries, structs and groups, nested in any way."""

import re
import sys
from collections import Counter
from collections.abc import Mapping
from dataclasses import replace
from numbers import Real
from operator import itemgetter
from typing import Any

import numpy as np

from litepde.data.formats.cf import decoded
from litepde.data.naming import PARTS, role_of
from litepde.data.numbering import counted_by, natural, numbers_in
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
    return _divide(name, ", ", _in_parts(_without_records(arrays)), {}, details)


def _without_records(arrays: Mapping[str, Stored]) -> dict[str, Stored]:
    """Return each member of a structured array as an array of its own, as if the whole were a group."""
    plain = {}
    for path, array in arrays.items():
        members = array.dtype.names or ()
        if not members or any(array.dtype[member].shape for member in members):
            plain[path] = array
            continue
        for member in members:
            plain[f"{path}/{member}"] = array.then(itemgetter(member), array.dtype[member])
    return plain


def _in_parts(arrays: dict[str, Stored]) -> dict[str, Stored]:
    """Turn names such as `train`, `u_train` and `test_u` into the paths `train/u` and `test/u`."""
    moved = {}
    for path in arrays:
        words = path.split("_")
        at = next((at for at in (-1, 0) if words[at].casefold() in PARTS), None)
        if at is not None and "/" not in path:
            moved[path] = f"{words.pop(at).casefold()}/{'_'.join(words) or BARE}"
    parts = {PARTS[path.partition("/")[0]] for path in moved.values()}
    # Beside the whole data, `train_index` and `test_index` are no parts of it.
    if "train" not in parts or len(parts) < 2 or max(arrays, key=lambda path: arrays[path].size) not in moved:
        return arrays
    return {moved.get(path, path): array for path, array in arrays.items()}


def _divide(
    name: str, separator: str, arrays: Mapping[str, Stored], shared: dict[str, Stored], details: dict[str, Any]
) -> list[Contents]:
    members: dict[str, dict[str, Stored]] = {}
    rest = dict(shared)
    stems = Counter(path.rstrip("0123456789.") for path in arrays)
    stems.update(match[1] for path in arrays if (match := re.fullmatch(r"(.*\D0)\d{2,}", path)))
    sweeps = _sweeps(arrays)
    for path, array in arrays.items():
        if found := _member_of(path, stems, sweeps):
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


def _sweeps(arrays: Mapping[str, Stored]) -> set[str]:
    """Return groups such as `Re100` and `Re200`: named alike but for numbers, and holding the same variables."""
    largest = max((array.size for array in arrays.values()), default=0)
    alike: dict[tuple[str, str], set[str]] = {}
    for path, array in arrays.items():
        group, _, leaf = path.rpartition("/")
        while group and array.size * 8 >= largest:
            above, _, own = group.rpartition("/")
            numbers = numbers_in(own)
            if numbers and all(role_of(number.label) not in ("field", "grid") for number in numbers):
                form = "*".join(text for text, _ in natural(own))
                alike.setdefault((f"{above}/{form}", leaf), set()).add(group)
            group, leaf = above, f"{own}/{leaf}"
    return {group for groups in alike.values() if len(groups) > 1 for group in groups}


def _member_of(path: str, stems: Mapping[str, int], sweeps: set[str]) -> tuple[str, str] | None:
    """Split `runs/case_12/u` into the member that it belongs to, and its name there. `u/12` and `u_0012` give `u`."""
    parts = path.split("/")
    if len(parts) > 1 and parts[0] in PARTS:
        return parts[0], "/".join(parts[1:])
    for at, part in enumerate(parts):
        if (group := "/".join(parts[: at + 1])) in sweeps:
            return group, "/".join(parts[at + 1 :])
        if not (match := re.fullmatch(r"(\D*?)[\W_]*(\d+(?:\.\d+)?)", part)):
            continue
        counts = not match[1] or counted_by(match[1])
        if counts and at < len(parts) - 1:
            return "/".join(parts[: at + 1]), "/".join(parts[at + 1 :])
        # A few arrays such as u1 and u2, or t0 and t1, are variables.
        series = stems.get(path.rstrip("0123456789."), 0) > MOST_FIELDS or re.fullmatch(r"\d{3,}", match[2])
        if at == len(parts) - 1 and counts and (series or match[1] != "t"):
            return part, "/".join(parts[:at]) or BARE
        # numpy.savez numbers what it is given without names, and nobody has so many nameless variables.
        if match[1] == "arr" and series and len(parts) == 1:
            return part, BARE
        # Zeros in front tell a series from levels, such as u850 and u500.
        if at == len(parts) - 1 and stems.get(f"{path.rstrip('0123456789.')}0", 0):
            return match[2], "/".join([*parts[:at], match[1]])
    return None


def _contents(name: str, arrays: Mapping[str, Stored], details: dict[str, Any]) -> Contents:
    """Shorten names, and apply the texts `axes`, `NAME_units` and `NAME_calendar` that stand beside arrays."""
    named = {short: arrays[path] for path, short in short_names(arrays).items()}
    axes = None
    for key, array in list(named.items()):
        if array.dtype.kind in "SU" and role_of(key) == "time":
            named[key] = _as_dates(array)
        if array.dtype.kind not in "SU" or array.size != 1:
            continue
        owner, _, attribute = key.rpartition("_")
        if key == "axes":
            axes = tuple(part.strip() for part in text(named.pop(key).values().item()).split(","))
        elif attribute in ("units", "calendar") and owner in named:
            stated = {attribute: text(named.pop(key).values().item())}
            named[owner] = replace(named[owner], attributes={**named[owner].attributes, **stated})
    return Contents(name, decoded(named), axes=axes, **details)


def _as_dates(array: Stored) -> Stored:
    """Return texts such as `2021-01-31 06:00` as dates, and any others as they are."""
    texts = [text(value).strip().removesuffix("Z") for value in array.values().ravel().tolist()]
    if not texts or not all(re.fullmatch(r"\d{4}-\d\d(-\d\d([T ][\d:.]+)?)?", value) for value in texts):
        return array
    try:
        dates = np.array(texts, "datetime64[us]").reshape(array.shape)
    except ValueError:
        return array
    return replace(array, dtype=dates.dtype, read=dates.__getitem__)

"""The options that say what data is, checked and put in one form."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, get_args

import numpy as np

from litepde.data.numbering import Counted
from litepde.data.schema import Axis
from litepde.errors import OptionError, choices

Names = str | Sequence[str]
Given = Names | Mapping[str, Any]
"""Names of variables in the data, or a mapping from names to their values."""


@dataclass(frozen=True)
class Choice:
    """The variables to read for each role. A role that is None is filled by inference."""

    fields: tuple[str, ...] | None = None
    static: tuple[str, ...] | None = None
    parameters: tuple[str, ...] | None = None
    forcing: tuple[str, ...] | None = None
    inputs: tuple[str, ...] | None = None
    """Given for a steady problem, whose targets are the `fields`."""
    mask: str | None = None
    supplied: Mapping[str, Mapping[str, Any]] = field(default_factory=dict)
    """Values that come with the call and not from the data, by role and then by name."""
    optional: frozenset[str] = frozenset()
    """Names that a model wants and the user did not type. If the data lacks one, the caller says so."""
    files: Counted | None = None
    frame_axes: int | None = None
    """How many axes a single frame has, if it is laid out like a model's training data."""
    table: Any = None
    grid: tuple[int, ...] | tuple[Axis, ...] | None = None

    @property
    def steady(self) -> bool:
        return self.inputs is not None

    def is_supplied(self, name: str) -> bool:
        return any(name in values for values in self.supplied.values())


def parse_names(option: str, given: Names | None, *, repeats: bool = False) -> tuple[str, ...] | None:
    """Return the names in "a,b" or in a sequence. "none" is no names, and None stays None."""
    if given is None:
        return None
    parts = [given] if isinstance(given, str) else given
    if not isinstance(parts, Sequence) or not all(isinstance(part, str) for part in parts):
        raise OptionError(f"{option} takes names, such as 'a,b', but got a {type(given).__name__} of values.")
    names = tuple(name.strip() for part in parts for name in part.split(",") if name.strip())
    if not repeats and len(set(names)) < len(names):
        raise OptionError(f"--{option} {','.join(names)} repeats a name. Give each once.")
    return () if [name.casefold() for name in names] == ["none"] else names


def parse_choice(
    *,
    fields: Names | None,
    static: Given | None,
    parameters: Given | None,
    forcing: Given | None,
    mask: Any,
    files: str | None,
    table: Any,
    grid: str | Sequence[int] | None,
) -> Choice:
    names: dict[str, Any] = {"fields": parse_names("fields", fields)}
    supplied: dict[str, dict[str, Any]] = {}
    for role, given in {"static": static, "parameters": parameters, "forcing": forcing}.items():
        if isinstance(given, Mapping):
            supplied[role] = {str(name): values for name, values in given.items()}
        else:
            names[role] = parse_names(role, given)
    if mask is not None and not isinstance(mask, str):
        supplied.setdefault("static", {})["mask"], mask = mask, "mask"
    if names["fields"] == ():
        raise OptionError("--fields names nothing. Name at least one field, or leave the option out.")
    if files is not None and files not in (kinds := get_args(Counted)):
        raise OptionError(f"--files says what each file holds, but got {files!r}. {choices(str(files), kinds)}")
    if table is not None and not isinstance(table, str) and not hasattr(table, "suffix"):
        raise OptionError("table= is the path of a CSV file. For values that you hold, pass parameters={'Re': values}.")
    names |= {"files": files, "table": table, "grid": _parse_grid(grid)}
    return Choice(**names, mask=mask, supplied={role: values for role, values in supplied.items() if values})


def _parse_grid(grid: str | Sequence[int] | None) -> tuple[int, ...] | None:
    if grid is None:
        return None
    sizes = [str(size).strip() for size in (re.split("[xX×,]", grid) if isinstance(grid, str) else np.ravel(grid))]
    if not 1 <= len(sizes) <= 3 or not all(size.isdecimal() and int(size) > 1 for size in sizes):
        raise OptionError(f"--grid is the number of cells along each of 1 to 3 axes, such as 64x48, but got {grid!r}.")
    return tuple(map(int, sizes))


def parse_frames(frames: str | slice | None) -> slice:
    """Return the slice that "10:60:2" stands for."""
    if frames is None:
        return slice(None)
    parts: list[Any] = [frames.start, frames.stop, frames.step] if isinstance(frames, slice) else []
    if isinstance(frames, str):
        texts = [part.strip() for part in frames.split(":")]
        parts = [int(part) if part.removeprefix("-").isdecimal() else part or None for part in texts]
    if len(parts) not in (2, 3) or not all(isinstance(part, int | np.integer | None) for part in parts):
        raise OptionError(f"--frames is START:STOP or START:STOP:STEP, such as 10:60:2, but got {frames!r}.")
    chosen = slice(*(None if part is None else int(part) for part in parts))
    if chosen.step is not None and chosen.step < 1:
        raise OptionError(f"The step of --frames must be 1 or more, but got {chosen.step}.")
    return chosen


def parse_renames(rename: Names | Mapping[str, str] | None) -> dict[str, str]:
    """Return the mapping that "NAME_IN_FILE=NAME,..." stands for."""
    if isinstance(rename, Mapping):
        return dict(rename)
    pairs = [pair.partition("=") for pair in parse_names("rename", rename) or ()]
    if not all(old and new for old, _, new in pairs):
        raise OptionError(f"--rename is NAME_IN_FILE=NAME, but got {rename!r}.")
    return {old.strip(): new.strip() for old, _, new in pairs}


def identifier(name: str) -> str:
    """Return the name as every format accepts it."""
    return re.sub(r"\W", "_", name)


def find(name: str, known: Sequence[str]) -> str | None:
    """Return the known name that is `name`, or else the only one that differs from it in case or punctuation."""
    if name in known:
        return name
    close = {other for other in known if identifier(other).casefold() == identifier(name).casefold()}
    return close.pop() if len(close) == 1 else None

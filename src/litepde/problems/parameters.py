"""A family's parameters, and the values, ranges and choices that users give them."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from math import inf, isfinite
from typing import Any

import numpy as np

from litepde.errors import OptionError, choices

Values = Mapping[str, Any]
"""One number or word for each parameter."""


@dataclass(frozen=True)
class Setting:
    """What a parameter is set to: values to choose among (perhaps just one), or the two ends of a range."""

    values: tuple[Any, ...]
    is_range: bool = False

    def __str__(self) -> str:
        words = (value if isinstance(value, str) else f"{value:.12g}" for value in self.values)
        return (":" if self.is_range else ",").join(words)


@dataclass(frozen=True)
class Parameter:
    """One thing that `--set` can change."""

    default: str | float | None
    """Written as a user would write it. None leaves the value to `Family.complete`."""
    meaning: str
    least: float = 0
    most: float = inf
    above: bool = False
    """The value must exceed `least`, not just reach it."""
    whole: bool = False
    words: tuple[str, ...] = ()
    """The accepted values, for a parameter that is not a number."""
    logarithmic: bool = False
    """A range is drawn evenly in the logarithm."""
    stored: bool = False
    """It enters the equations, so files hold it as a scalar. The others shape the start or the numerics."""
    shared: bool = False
    """It must be the same for every trajectory of a file."""
    axes: int = 1
    """It exists only on grids with at least this many axes."""
    by_dimension: Mapping[int, str | float] = field(default_factory=dict)
    """Other defaults, for grids with these numbers of axes."""

    def parse(self, name: str, given: Any) -> Setting:
        """Read a value, a range ("1:2" or a tuple of two) or choices ("1,2,3" or a list)."""
        if isinstance(given, str):
            is_range = ":" in given
            parts = [part.strip() for part in given.split(":" if is_range else ",")]
        else:
            parts = np.ravel(np.array(given, dtype=object)).tolist()
            is_range = isinstance(given, tuple) and len(parts) == 2 and not self.words
        values: tuple[Any, ...] = tuple(self._value(name, part) for part in parts)
        if not values or (is_range and (self.words or len(values) != 2 or values[0] > values[1])):
            forms = "one word, or choices as A,B" if self.words else "a number, LOW:HIGH or choices as A,B,C"
            raise OptionError(f"{name}={given} cannot be read. Give {forms}.")
        if self.shared and len(set(values)) > 1:
            raise OptionError(f"{name} is the same for all trajectories of a file. Give it one value.")
        return Setting(values, is_range)

    def _value(self, name: str, given: Any) -> Any:
        if self.words:
            if given not in self.words:
                raise OptionError(f"{name} cannot be {given!r}. {choices(str(given), self.words)}")
            return given
        try:
            number = float(given)
        except (TypeError, ValueError):
            number = np.nan
        fits = (number > self.least if self.above else number >= self.least) and number <= self.most
        if not (isfinite(number) and fits and (number.is_integer() or not self.whole)):
            bounds = [f"{'above' if self.above else 'at least'} {self.least:g}"] * isfinite(self.least)
            bounds += [f"at most {self.most:g}"] * isfinite(self.most)
            kind = "a whole number" if self.whole else "a finite number"
            raise OptionError(f"{name} cannot be {given!r}. Give {', '.join([kind, *bounds])}.")
        return int(number) if self.whole else number

    def draw(self, setting: Setting, random: np.random.Generator) -> Any:
        if not setting.is_range:
            return setting.values[random.integers(len(setting.values))]
        low, high = setting.values
        if self.whole:
            return int(random.integers(low, high, endpoint=True))
        return low * (high / low) ** random.random() if self.logarithmic else random.uniform(low, high)


def assignments(*sources: Values | Iterable[str] | str | None) -> dict[str, Any]:
    """Merge mappings and "name=value" texts, refusing a name that is given twice."""
    merged: dict[str, Any] = {}
    for source in filter(None, sources):
        texts = [source] if isinstance(source, str) else source
        for name, value in source.items() if isinstance(source, Mapping) else map(_split, texts):
            if name in merged:
                raise OptionError(f"{name} is set twice. To draw from several values, write {name}=A,B.")
            merged[name] = value
    return merged


def _split(text: str) -> tuple[str, str]:
    name, equals, value = str(text).partition("=")
    if not equals:
        raise OptionError(f"--set {text} has no value. Write it as --set NAME=VALUE.")
    return name.strip(), value

"""What the numbers in the names of files, folders and groups tell: their order, and what they count."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np

from litepde.data.naming import role_of

Counted = Literal["trajectories", "frames", "spans"]
"""What each of several files holds."""

_NUMBER = re.compile(
    r"(?P<date>(?:19|20)\d\d(?:-[01]\d|([-_])[01]\d\2[0-3]\d(?:[T_ -]\d\d(?:[:_-]?\d\d){0,2})?)(?![\d.]\d|\d|[-_]\d))"
    r"|(?:(?<=[_=/])-)?\d+(?:\.\d+)?(?:[eE][-+]?\d{1,2}(?!\w))?"
)
_COMPACT_DATE = re.compile(r"(19|20)\d\d(0[1-9]|1[0-2])([0-3]\d(\d\d){0,3})?")
_WORDS: dict[Counted, set[str]] = {
    "frames": {"t", "time", "step", "timestep", "frame", "snap", "snapshot", "it", "iter", "iteration", "cycle"},
    "spans": {"part", "segment", "seg", "restart", "span", "year", "month", "day"},
}


@dataclass(frozen=True)
class Number:
    """A number in a name."""

    label: str
    """The word before it."""
    text: str
    value: float
    dated: bool

    @property
    def counts(self) -> Counted | None:
        return counted_by(self.label)


def counted_by(word: str) -> Counted | None:
    """Return what a number after this word counts."""
    # A capital T is more often a temperature or a duration.
    word = "" if word == "T" else word.casefold()
    if word and role_of(word) == "trajectory":
        return "trajectories"
    return next((counted for counted, words in _WORDS.items() if word in words), None)


@dataclass(frozen=True)
class Numbered:
    """One name among several."""

    pattern: str
    """The name, with a star for each number that differs among names of its form."""
    numbers: tuple[Number, ...]
    """Those numbers."""
    counter: int | None
    """Which of them may count through time."""

    @property
    def count(self) -> Number | None:
        return None if self.counter is None else self.numbers[self.counter]

    @property
    def series(self) -> str:
        """The name with a star for its counter alone, which the pieces of one trajectory share."""
        return self.showing([number for at, number in enumerate(self.numbers) if at != self.counter])

    @property
    def run(self) -> str:
        """The name with a star for each number that is not said to count trajectories."""
        return self.showing([number for number in self.numbers if number.counts == "trajectories"])

    def showing(self, shown: Sequence[Number]) -> str:
        first, *rest = self.pattern.rsplit("*", len(self.numbers))
        texts = (number.text if any(number is other for other in shown) else "*" for number in self.numbers)
        return first + "".join(text + after for text, after in zip(texts, rest, strict=True))


def _split(name: str) -> tuple[tuple[str, ...], list[Number]]:
    """Return the texts around a name's numbers, and the numbers."""
    texts, numbers, end = [], [], 0
    for match in _NUMBER.finditer(name):
        texts.append(name[end : match.start()])
        label = re.search(r"([A-Z]?[a-z]+|[A-Z]+)[\W_]*$", texts[-1][-24:])
        value = float(re.sub(r"\D", "", match[0]) if match["date"] else match[0])
        dated = bool(match["date"] or _COMPACT_DATE.fullmatch(match[0]))
        numbers.append(Number(label[1] if label else "", match[0], value, dated))
        end = match.end()
    return (*texts, name[end:]), numbers


def numbers_in(name: str) -> list[Number]:
    return _split(name)[1]


def natural(name: str) -> list[tuple[str, float]]:
    """Return a key by which `2` sorts before `10`, and `0.25` before `0.5`."""
    texts, numbers = _split(name)
    return list(zip(texts, [*(number.value for number in numbers), -float("inf")], strict=True))


def numbered(names: Sequence[str]) -> list[Numbered]:
    """Compare each name with those that differ from it only in their numbers."""
    parsed = [_split(name) for name in names]
    seen: dict[tuple[str, ...], list[set[str]]] = {}
    for texts, numbers in parsed:
        for values, number in zip(seen.setdefault(texts, [set() for _ in numbers]), numbers, strict=True):
            values.add(number.text)
    found = []
    for texts, numbers in parsed:
        varies = [len(values) > 1 for values in seen[texts]]
        shown = ("*" if varying else number.text for number, varying in zip(numbers, varies, strict=True))
        pattern = texts[0] + "".join(number + text for number, text in zip(shown, texts[1:], strict=True))
        own = tuple(number for number, varying in zip(numbers, varies, strict=True) if varying)
        free = [at for at, number in enumerate(own) if number.counts != "trajectories"]
        counter = max(free, key=lambda at: (own[at].counts == "frames", bool(own[at].counts), at), default=None)
        found.append(Numbered(pattern, own, counter))
    return found


def counted_times(frames: Sequence[Numbered]) -> np.ndarray | None:
    """Return the numbers in the names of frames if they are times, or show a gap, which must not pass unseen."""
    counts = [count for name in frames if (count := name.count)]
    if len(counts) < max(2, len(frames)) or all(count.dated for count in counts):
        return None
    values = np.array([count.value for count in counts])
    steps = np.diff(values)
    fractional = any("." in count.text for count in counts) and counts[0].label.casefold() in ("", "t", "time")
    return values if fractional or not np.allclose(steps, steps[0], rtol=1e-3) else None


def swept_in(names: Sequence[str]) -> str | None:
    """Return the word before a number that differs among runs and does not count them, as `Re` in `Re100.h5`."""
    values: dict[str, set[float]] = {}
    for name in numbered(names):
        for number in name.numbers:
            if number.label and not number.counts and not number.dated:
                values.setdefault(number.label, set()).add(number.value)
    return next((label for label, seen in values.items() if set(np.diff(sorted(seen))) - {1}), None)


def abridged(names: Sequence[str]) -> str:
    """Return the first few names, and how many more there are."""
    return ", ".join(names[:3]) + (f" and {len(names) - 3} more" if len(names) > 3 else "")

"""The errors that users can mend. Each message names the cause and the fix."""

from collections.abc import Callable, Iterable
from difflib import get_close_matches
from inspect import signature


class LitePDEError(ValueError):
    """A mistake in what was asked or given. The command line prints it and exits with status 2."""


class DataError(LitePDEError):
    """Data that cannot be read, is ambiguous, or does not suit the model."""


class OptionError(LitePDEError):
    """An option or plan setting that is unknown, out of range or in conflict with another."""


class ModelError(LitePDEError):
    """A model that cannot be loaded, built or trained as asked."""


class OutputError(LitePDEError):
    """An output that exists already or cannot be written."""


class RangeWarning(UserWarning):
    """A start, a parameter or a prediction lies outside the values that the model was trained on."""


def choices(given: str, known: Iterable[str]) -> str:
    """Return the sentence that follows an unknown name: the nearest known one, then all of them."""
    known = list(known)
    near = "".join(f"Did you mean {name!r}? " for name in get_close_matches(given, known, n=1))
    return f"{near}Choose from: {', '.join(known) or '(none)'}."


def check_keywords(keywords: Iterable[str], taker: Callable[..., object], others: Iterable[str] = ()) -> None:
    """Refuse keywords that are to be passed on to `taker`, and that it does not take."""
    taken = [
        name for name, parameter in signature(taker).parameters.items() if parameter.kind is parameter.KEYWORD_ONLY
    ]
    if unknown := [name for name in keywords if name not in taken]:
        raise OptionError(f"There is no option {unknown[0]!r}. {choices(unknown[0], [*others, *taken])}")

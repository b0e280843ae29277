"""The most that data may claim to hold. A small file can claim anything, so sizes are checked before any is read."""

from collections.abc import Sequence
from math import prod

from litepde.errors import DataError

LONGEST_AXIS = 10**7
"""Trajectories in a file, frames in a trajectory, or points along an axis."""
FRAME_VALUES = 2**30
"""In one frame of a variable, or in anything else that is read at once."""
UNPACKED_BYTES = 2**36


def _check(count: int, limit: int, what: str, advice: str) -> None:
    if count > limit:
        raise DataError(f"There are {count:,} {what}, and the limit is {limit:,}. If that is true, {advice}.")


def check_axes(name: str, lengths: Sequence[int]) -> None:
    _check(max(lengths, default=0), LONGEST_AXIS, f"entries along one axis of {name}", "split or thin the data")


def check_values(name: str, shape: Sequence[int]) -> None:
    _check(prod(shape), FRAME_VALUES, f"values in {name}", "save a coarser copy")


def check_unpacked(name: str, size: int) -> None:
    _check(size, UNPACKED_BYTES, f"bytes to unpack in {name}", "save it uncompressed, or as HDF5")

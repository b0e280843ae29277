"""The CF conventions for attributes. xarray does the decoding, and is imported only if there is some."""

import warnings
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from litepde.data.stored import Stored, text

_PACKING = ("scale_factor", "add_offset", "_FillValue", "missing_value", "_Unsigned")
_REFERENCES = {
    "coordinates": "an auxiliary coordinate",
    "bounds": "cell bounds",
    "climatology": "cell bounds",
    "grid_mapping": "a grid mapping",
    "cell_measures": "cell sizes",
}


def plain_attributes(attributes: Mapping[Any, Any]) -> dict[str, Any]:
    """Return attributes with texts as `str`, and single numbers as scalars."""
    single = {
        str(name): value.ravel()[0] if isinstance(value, np.ndarray) and value.size == 1 else value
        for name, value in attributes.items()
    }
    return {name: text(value) if isinstance(value, bytes) else value for name, value in single.items()}


def scalars(attributes: Mapping[Any, Any]) -> dict[str, Stored]:
    """Return a file's or group's attributes as arrays: its numbers, and its statement of the axes."""
    attributes = plain_attributes(attributes)
    # Files that follow a convention keep their physics in variables, and catalogue data in attributes.
    auxiliary = "an attribute" if "Conventions" in attributes else None
    return {
        name: Stored.of(np.asarray(value), dims=(), auxiliary=auxiliary)
        for name, value in attributes.items()
        if (isinstance(value, int | float | np.integer | np.floating) and not name.startswith("_"))
        or (name == "axes" and isinstance(value, str))
    }


def decoded(arrays: Mapping[str, Stored]) -> dict[str, Stored]:
    """Unpack values, turn fill values into NaN and times into dates, and mark what describes others."""
    auxiliary = {
        name: kind
        for attribute, kind in _REFERENCES.items()
        for array in arrays.values()
        for name in str(array.attributes.get(attribute, "")).split()
    }
    return {
        name: replace(_decode(array), auxiliary=auxiliary.get(name, array.auxiliary)) for name, array in arrays.items()
    }


def _decode(array: Stored) -> Stored:
    if not array.numeric:
        return array
    packing = {
        name: value for name in _PACKING if (value := array.attributes.get(name)) is not None and np.any(value == value)
    }
    if packing:
        dtype = _through_xarray(np.zeros(1, array.dtype), packing).dtype
        array = array.then(lambda block: _through_xarray(block, packing), dtype)
    if " since " in (array.units or "") and len(array.shape) <= 2:
        dating = {name: array.attributes[name] for name in ("units", "calendar") if name in array.attributes}
        try:
            dates = _through_xarray(array.values(), dating)
        except (ValueError, OverflowError):
            # Such as "months since": no dates, but still a time axis with a step and units.
            return array
        return replace(array, dtype=dates.dtype, read=dates.__getitem__)
    return array


def _through_xarray(block: np.ndarray, attributes: dict[str, Any]) -> np.ndarray:
    import xarray
    from xarray.conventions import decode_cf_variable

    variable = xarray.Variable(["value"], block.ravel(), attributes)
    if "units" not in attributes:
        return decode_cf_variable("", variable, decode_times=False).values.reshape(block.shape)
    with warnings.catch_warnings(action="ignore", category=xarray.SerializationWarning):
        return decode_cf_variable("", variable).values.reshape(block.shape)

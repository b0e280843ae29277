"""Pictures as plain data: small enough to keep in a model's folder, and drawn later without the data."""

import base64
import zlib
from typing import Annotated, Any

import numpy as np
from jaxtyping import Float, UInt8
from pydantic import PlainSerializer, PlainValidator

from litepde.data.schema import Record

SHADES = 254
MASKED, NOT_FINITE = SHADES, SHADES + 1
"""A picture has one byte a pixel: a shade of its colour scale, or one of these two."""
BLACK, BLUE, RED, ORANGE, GREEN, PURPLE, GREY = (
    "#1b1f24",
    "#0b6bcb",
    "#c2331b",
    "#d98200",
    "#1a8a5a",
    "#8d54c4",
    "#7a828c",
)


def _packed(values: np.ndarray) -> dict[str, Any]:
    values = values if values.dtype == np.uint8 else values.astype("<f8")
    content = base64.b64encode(zlib.compress(values.tobytes(), 3)).decode()
    return {"type": values.dtype.str, "shape": values.shape, "zlib": content}


def _unpacked(saved: Any) -> np.ndarray:
    if isinstance(saved, np.ndarray):
        return saved
    try:
        return np.frombuffer(zlib.decompress(base64.b64decode(saved["zlib"])), saved["type"]).reshape(saved["shape"])
    except (zlib.error, LookupError, TypeError) as error:
        raise ValueError(f"not an array: {error}") from error


Array = Annotated[np.ndarray, PlainValidator(_unpacked), PlainSerializer(_packed)]


class Span(Record):
    """A labelled interval: a side of a panel, or a colour scale."""

    label: str
    low: float
    high: float
    log: bool = False
    whole: bool = False
    """Only whole numbers make sense along it."""

    @property
    def signed(self) -> bool:
        return self.low == -self.high

    def widened(self, share: float = 0.05) -> "Span":
        margin = share * (self.high - self.low)
        return self.model_copy(update={"low": self.low - margin, "high": self.high + margin})

    def shades(self, values: Float[np.ndarray, "*shape"]) -> UInt8[np.ndarray, "*shape"]:
        """Return each value's colour. NaN is a masked cell, and infinity one where the prediction broke down."""
        share = (values.clip(self.low, self.high) - self.low) / (self.high - self.low)
        shades = np.nan_to_num((share * SHADES).clip(0, SHADES - 1), nan=MASKED)
        return np.where(np.isinf(values), NOT_FINITE, shades).astype(np.uint8)


def span_of(label: str, values: np.ndarray, *, centre: bool = True) -> Span:
    """Return the scale for these values. With `centre`, clearly signed ones get one that is symmetric about zero."""
    finite = values[np.isfinite(values)]
    low, high = (float(finite.min()), float(finite.max())) if finite.size else (0.0, 0.0)
    # A positive field that dips a little below zero, as spectral solvers leave it, is not a signed one.
    if centre and min(-low, high) > 0.05 * (high - low):
        low, high = -max(-low, high), max(-low, high)
    margin = 0 if high > low else 0.01 * abs(high) or 1
    return Span(label=label, low=low - margin, high=high + margin)


def palette(signed: bool) -> UInt8[np.ndarray, "256 3"]:
    """Return the red, green and blue of each byte of a picture."""
    from matplotlib import colormaps

    shades = colormaps["RdBu_r" if signed else "viridis"]((np.arange(SHADES) + 0.5) / SHADES, bytes=True)
    return np.vstack([shades[:, :3], [170, 170, 170], [255, 0, 255]]).astype(np.uint8)


class Curve(Record):
    name: str = ""
    """For the legend, which leaves out a curve without one."""
    x: Array
    y: Array
    """(frame, point), or (point,) if it stands still."""
    colour: str = BLUE
    dashed: bool = False
    lower: Array | None = None
    """Fill from here up to `y`, instead of drawing a line."""


class Panel(Record):
    """One pair of axes, with a picture or with curves."""

    title: str = ""
    across: Span
    up: Span
    aspect: float = 0.6
    """Height over width."""
    colours: Span | None = None
    shades: Array | None = None
    """(frame, row, column), the top row first. A picture of one frame stands still."""
    cursor: Array | None = None
    """The height of a line across the picture, in each frame."""
    curves: tuple[Curve, ...] = ()
    """The first lies on top."""


class Row(Record):
    title: str = ""
    captions: tuple[str, ...] = ("",)
    """One for each frame, or one for all."""
    panels: tuple[Panel, ...]


class Sheet(Record):
    """Rows of panels that move through their frames together."""

    name: str = ""
    rows: tuple[Row, ...]
    stops: tuple[str, ...]
    """What to call each frame."""
    first: int = 0
    """The frame to show at first."""

"""A prediction as an animated GIF."""

import warnings
from collections.abc import Iterable, Sequence
from math import ceil
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib import rc_context
from matplotlib.axes import Axes
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.cm import ScalarMappable
from matplotlib.colors import ListedColormap, Normalize
from matplotlib.figure import Figure
from PIL import Image

from litepde import display
from litepde.data.blocks import spread_over
from litepde.data.dataset import Dataset
from litepde.data.writing import Chunk
from litepde.files import atomic
from litepde.report.charts import MOST_FIELDS
from litepde.report.filming import Film, scale_of, step_names
from litepde.report.planes import marked, planes, quantities
from litepde.report.sheets import SHADES, Panel, palette

MOST_FRAMES = 200
MOST_SAMPLES = 24


def shown(data: Dataset, *, quiet: bool = False) -> Dataset:
    """Return the part of the data that an animation shows, and say so if that is not all of it."""
    count, what = (MOST_SAMPLES, f"{MOST_SAMPLES} samples") if data.schema.steady else (1, "trajectory")
    if len(data) > count:
        display.say(f"Note: the animation shows the first {what} of {len(data)}.", quiet=quiet)
    return data[:count]


def write_animation(path: Path, data: Dataset, chunks: Iterable[Chunk], *, steps: int) -> None:
    """Animate the predicted steps of the first trajectory, or a steady problem's samples, on fixed scales."""
    schema = data.schema
    numbers = spread_over(len(data) if schema.steady else steps, MOST_FRAMES)
    film = Film(planes(schema.axes, 1024 if len(schema.axes) == 1 else 256))
    for first, done, values in chunks:
        frames = values[:, 0] if schema.steady else () if first else values[0]
        for number, frame in enumerate(frames, first + done):
            if number in numbers:
                film.add(number, frame)
    panels = []
    for quantity in quantities(schema.fields)[:MOST_FIELDS]:
        # What is missing from the first frame on is masked. What goes missing later has broken down.
        parts = [marked(v, np.isnan(v if schema.steady else v[:1])) for v in film.of(quantity, numbers)]
        scale = scale_of(quantity.label, parts)
        for view, part in zip(film.views, parts, strict=True):
            draw = view.profiles if len(view.axes) == 1 else view.picture
            panels.append(draw(", ".join(filter(None, (quantity.name, view.name))), part, scale))
    captions = [f"sample {n}" for n in numbers] if schema.steady else step_names([n + 1 for n in numbers], schema)
    literal: Any = {"text.parse_math": False, "text.usetex": False, "axes.formatter.use_mathtext": False}
    with rc_context(literal), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing from")
        first, *others = _draw(panels, captions)
    pause = 700 if schema.steady else int(np.clip(4000 / len(numbers), 50, 400))
    with atomic(path) as partial:
        first.save(partial, "GIF", save_all=True, append_images=others, duration=pause, loop=0)


def _set_up(axes: Axes, panel: Panel) -> Any:
    """Draw what stands still, and return the artist that moves."""
    across, up = (panel.across.low, panel.across.high), (panel.up.low, panel.up.high)
    if panel.colours is None:
        (artist,) = axes.plot([], [], color=panel.curves[0].colour, animated=True)
    else:
        artist = axes.imshow([[0]], extent=(*across, *up), aspect="auto", interpolation="nearest", animated=True)
        colours = ListedColormap(palette(panel.colours.signed)[:SHADES] / 255)
        scale = ScalarMappable(Normalize(panel.colours.low, panel.colours.high), colours)
        axes.figure.colorbar(
            scale,
            cax=axes.inset_axes((1.03, 0, 0.04 * min(1, 2 * panel.aspect), 1)),
            label=display.plain(panel.colours.label),
        )
        axes.set_box_aspect(panel.aspect)
    texts = {"title": panel.title, "xlabel": panel.across.label, "ylabel": panel.up.label}
    axes.set(xlim=across, ylim=up, **{key: display.plain(text) for key, text in texts.items()})
    return artist


def _draw(panels: Sequence[Panel], captions: Sequence[str]) -> list[Image.Image]:
    """Draw the axes once, and for each frame only what moves."""
    aspect = max(panel.aspect for panel in panels)
    width, columns = (9, 1 + (len(panels) > 3)) if aspect < 0.5 else (5, 2 if len(panels) == 4 else min(3, len(panels)))
    rows, height = ceil(len(panels) / columns), min(4.6, 1.1 + (width - 1.8) * aspect)
    figure = Figure(figsize=(width * columns, rows * height + 0.4), dpi=90, layout="constrained")
    canvas = FigureCanvasAgg(figure)
    artists = [_set_up(figure.add_subplot(rows, columns, i), panel) for i, panel in enumerate(panels, 1)]
    caption = figure.suptitle(display.plain(captions[-1]), animated=True)
    canvas.draw()
    background, images = canvas.copy_from_bbox(figure.bbox), []
    for frame, text in enumerate(captions):
        canvas.restore_region(background)
        caption.set_text(display.plain(text))
        for artist, panel in zip(artists, panels, strict=True):
            if panel.colours and panel.shades is not None:
                artist.set_data(palette(panel.colours.signed)[panel.shades[frame]])
            else:
                artist.set_data(panel.curves[0].x, panel.curves[0].y[frame])
        for artist in (*artists, *(spine for axes in figure.axes for spine in axes.spines.values()), caption):
            figure.draw_artist(artist)
        picture = Image.fromarray(np.asarray(canvas.buffer_rgba())).convert("RGB")
        images.append(picture.quantize(method=Image.Quantize.MAXCOVERAGE, dither=Image.Dither.NONE))
    return images

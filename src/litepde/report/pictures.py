"""Truth beside prediction."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
from jaxtyping import Float
from matplotlib.figure import Figure

from litepde.files import atomic


def draw_comparison(
    path: Path,
    truth: Float[np.ndarray, "time x y"],
    predicted: Float[np.ndarray, "time x y"],
    *,
    columns: Sequence[str],
    field: str,
    title: str,
) -> None:
    """Draw frames of a 2D field in three rows: the truth and the prediction on one scale, and the error."""
    figure = Figure(figsize=(1.9 * len(columns) + 1.2, 6.2), layout="constrained")
    panels = figure.subplots(3, len(columns), squeeze=False)
    error = predicted - truth
    values = ("viridis", np.nanmin(truth), np.nanmax(truth))
    errors = ("RdBu_r", -np.nanmax(np.abs(error)), np.nanmax(np.abs(error)))
    rows = {"Simulation": (truth, values), "Surrogate": (predicted, values), "Error": (error, errors)}
    for row, (name, (frames, (colours, low, high))) in zip(panels, rows.items(), strict=True):
        for panel, frame in zip(row, frames, strict=True):
            panel.imshow(frame.T, cmap=colours, vmin=low, vmax=high, origin="lower")
            panel.set(xticks=[], yticks=[])
        row[0].set_ylabel(name)
    for panel, column in zip(panels[0], columns, strict=True):
        panel.set_title(column, fontsize="medium", parse_math=False)
    for shown in (panels[:2], panels[2:]):
        bar = figure.colorbar(shown[0, 0].images[0], ax=shown, aspect=12 * len(shown), pad=0.015)
        bar.set_label(field, parse_math=False)
    figure.suptitle(title, parse_math=False)
    with atomic(path) as partial:
        figure.savefig(partial, format="png", dpi=90)

"""Draw the pictures of simulators.md: the first trajectory of each family, at its default settings.

python docs/draw_simulators.py [FAMILY ...]
"""

import io
import sys
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure
from PIL import Image

import litepde
from litepde.problems.families.gray_scott import REGIMES
from litepde.problems.registry import FAMILIES

FOLDER = Path(__file__).parent / "images"
SHOWN = {
    **dict.fromkeys(("ce-gauss", "ns-pwc", "ns-sl", "fns-kf"), "vorticity"),
    "euler-quadrants": "density",
}
SIGNED = ("vorticity", "displacement", "pressure", "u")
Panel = tuple[str, np.ndarray, str]
"""A title, the values, and a colour map."""


def simulate(name: str, trajectories: int = 1, **options: object) -> litepde.Dataset:
    return litepde.simulate(name, trajectories=trajectories, quiet=True, **options)


def history(name: str) -> list[Panel]:
    """Return frames from the start to the end, after the medium if there is one."""
    data = simulate(name)
    (trajectory,), names = data, [field.name for field in data.schema.fields]
    frames, shown = trajectory.frames(), SHOWN.get(name, names[0])
    if shown == "vorticity":
        values = np.gradient(frames[:, -1], axis=1) - np.gradient(frames[:, -2], axis=2)
    else:
        values = frames[:, names.index(shown)]
    panels = [(field.name, trajectory.static()[0], "gray") for field in data.schema.static[:1]]
    shares = (0, 0.15, 0.4, 1) if panels or name == "rayleigh-benard" else (0, 0.1, 0.25, 0.5, 1)
    for index in (round(share * (len(frames) - 1)) for share in shares):
        title = f"{shown}, t = {trajectory.times()[index]:.3g}"
        panels.append((title, values[index], "RdBu_r" if shown in SIGNED else "viridis"))
    return panels


def panels_of(name: str) -> list[Panel]:
    if name == "gray-scott":
        starts = {regime: "fourier" if regime == "bubbles" else "gaussians" for regime in REGIMES}
        runs = {regime: simulate(name, set={"regime": regime, "start": starts[regime]}) for regime in REGIMES}
        return [(f"{regime}: B", data.to_numpy()[0, -1, 1], "viridis") for regime, data in runs.items()]
    if name == "se-af":
        samples = simulate(name, 4).trajectories
        densities = [(f"density, sample {each.index}", each.frames()[0, 0], "viridis") for each in samples]
        return [("mask, sample 0", samples[0].static()[0], "gray"), *densities]
    if name == "kuramoto-sivashinsky":
        line, plane = simulate(name, frames=128).to_numpy(), simulate(name, dimensions=2).to_numpy()
        later = [(f"2D, t = {index / 2:g}", plane[0, index, 0], "RdBu_r") for index in (0, 4, 12, 50)]
        return [("1D, time upwards", line[0, :, 0].T, "RdBu_r"), *later]
    return history(name)


def draw(name: str) -> None:
    panels = panels_of(name)
    wide = name == "rayleigh-benard"
    figure = Figure(figsize=(9, 2.85 if wide else 9 / len(panels) + 0.4), dpi=90, layout="constrained")
    boxes = figure.subplots(*((2, 2) if wide else (1, len(panels))))
    for box, (title, values, colours) in zip(boxes.flat, panels, strict=True):
        # Each panel has its own scale, which a few extreme cells may not set.
        low, high = np.percentile(values, (0.2, 99.8))
        if colours == "RdBu_r":
            low, high = -max(-low, high), max(-low, high)
        box.imshow(values.T, origin="lower", cmap=colours, vmin=low, vmax=high, interpolation="nearest")
        box.set_title(title, size=10)
        box.set(xticks=[], yticks=[])
    figure.savefig(drawn := io.BytesIO(), format="png")
    Image.open(drawn).convert("RGB").quantize(255).save(FOLDER / f"{name}.png", optimize=True)


if __name__ == "__main__":
    FOLDER.mkdir(exist_ok=True)
    for family in sys.argv[1:] or FAMILIES:
        draw(family)

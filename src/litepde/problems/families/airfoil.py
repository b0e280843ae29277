"""Steady transonic flow round a perturbed airfoil. After PDEgym's SE-AF."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import repeat
from typing import ClassVar

import numpy as np
from jaxtyping import Complex, Float
from scipy import interpolate, ndimage

from litepde.problems.family import Family, Frame, Run
from litepde.problems.grid import OPEN, Grid
from litepde.problems.parameters import Parameter, Values

GAMMA = 1.4
SHAPE = ((-0.132, -0.122, -0.215, -0.135, -0.075, 0.049), (0.126, 0.145, 0.154, 0.211, 0.181, 0.208))
"""Kulfan's coefficients for the lower and upper surface: within 0.0005 chords of the RAE 2822."""
FOCUS = 0.004
"""A point on the chord, half the nose's radius inside it."""


def surfaces(chord: Float[np.ndarray, " point"], run: Run) -> Float[np.ndarray, "2 point"]:
    """Return the heights of the lower and the upper surface at fractions of the chord."""
    base = interpolate.BPoly(np.transpose(SHAPE)[:, None], [0, 1])(chord).T * np.sqrt(chord) * (1 - chord)
    i = np.arange(1, 11)
    sizes = run.values["bumps"] * 0.002 * (run.random().random((2, 10)) - 0.5) * [i + 1, 11 - i]
    return base + sizes @ np.sin(np.pi * chord ** (np.log(2) / np.log(14 / i))[:, None]) ** 3


@dataclass(frozen=True)
class Mesh:
    """Rings round an airfoil. Joukowski's map turns it into nearly a circle, where they are plain copies."""

    circle: Complex[np.ndarray, " around"]
    """The mapped surface, clockwise from the trailing edge."""
    levels: Float[np.ndarray, " outward"]
    """The logarithm of each ring's size."""

    @classmethod
    def around(cls, run: Run, cells: int) -> "Mesh":
        chord = (1 + np.cos(np.linspace(0, np.pi, cells // 2 + 1)[1:])) / 2
        lower, upper = chord + 1j * surfaces(chord, run)
        outline = np.concatenate([lower, upper[-2::-1]])
        ratio = (outline - 1) / (outline - FOCUS)
        angle = np.unwrap(np.angle(ratio))
        root = np.sqrt(np.abs(ratio)) * np.exp(0.5j * (angle - angle[len(lower) - 1]))
        # Rings start closer than the cells are wide, and end 50 chords away.
        outward = np.linspace(0, 1, cells // 4 + 1)
        return cls(np.append(1, (1 + root) / (1 - root)), np.log(200) * outward * (0.15 + 0.85 * outward**2))

    @property
    def nodes(self) -> Complex[np.ndarray, "around outward"]:
        mapped = np.outer(self.circle, np.exp(self.levels))
        return (1 + FOCUS) / 2 + (1 - FOCUS) / 4 * (mapped + 1 / mapped)

    def sample(self, cells: Float[np.ndarray, "around outward"], points: np.ndarray) -> np.ndarray:
        """Interpolate from the cells to points x + iy outside the airfoil."""
        root = np.sqrt((points - 1) / (points - FOCUS))
        mapped = np.stack([(1 + root) / (1 - root), (1 - root) / (1 + root)])
        turns = np.append(-np.angle(self.circle) % (2 * np.pi), 2 * np.pi)
        radii = np.abs(np.append(self.circle, 1))
        turn = -np.angle(mapped) % (2 * np.pi)
        level = np.log(np.abs(mapped) / np.interp(turn, turns, radii))
        # Each point has two images, and one of them is inside the circle.
        around = np.interp(np.where(level[0] > level[1], *turn), turns, np.arange(len(turns)))
        outward = np.interp(level.max(axis=0), self.levels, np.arange(len(self.levels)))
        wrapped = np.pad(cells, ((1, 1), (0, 0)), mode="wrap")
        return ndimage.map_coordinates(wrapped, [around + 0.5, outward - 0.5], order=1, mode="nearest")


def steady_flow(run: Run) -> tuple[Mesh, Float[np.ndarray, "around outward 4"]]:
    """Return the mesh, and the density, velocity and pressure in its cells."""
    from litepde.problems.solvers.body_fitted import settle

    velocity = run.values["mach"] * np.sqrt(GAMMA) * np.exp(1j * np.radians(run.values["incidence"]))
    far = (1.0, float(velocity.real), float(velocity.imag), 1.0)
    # Coarse meshes cheaply settle the circulation, which is the slowest part to converge.
    finest = 128 * run.values["mesh"]
    mesh, flow = Mesh.around(run, 32), np.broadcast_to(far, (1, 1, 4))
    for cells in (32, 64, 128, finest)[: 3 + (finest > 128)]:
        mesh, factors = Mesh.around(run, cells), (cells // flow.shape[0], cells // 4 // flow.shape[1])
        flow = settle(flow.repeat(factors[0], axis=0).repeat(factors[1], axis=1), mesh.nodes, far, GAMMA)
    return mesh, flow


class Airfoil(Family):
    """Steady transonic flow round a bumpy airfoil, as pairs of its mask and the density.

    A supersonic pocket on the upper side ends in a shock. The flow is solved on a mesh that follows the
    surface, and interpolated to the box [-0.75, 1.75]. The density is 1 far away and inside the body.
    """

    name = "se-af"
    scalars = ("density",)
    static = ("mask",)
    steady = True
    grids = ((128, 128),)
    parameters: ClassVar = {
        "mach": Parameter(0.729, "Mach number of the free stream", least=0.3, most=0.85, stored=True),
        "incidence": Parameter(2.31, "Angle of attack, in degrees", least=-4, most=4, stored=True),
        "bumps": Parameter(1, "Scales the ten random bumps on each surface", most=1),
        "mesh": Parameter(1, "Refines the mesh of 128x32 cells", least=1, most=4, whole=True),
    }

    def domain(self, shape: tuple[int, ...], values: Values) -> Grid:
        return Grid.cube(shape, -0.75, 1.75, OPEN)

    def coarsest_spacing(self, values: Values) -> float:
        # Wider cells could miss the body altogether.
        return 0.08

    def static_fields(self, grid: Grid, run: Run) -> Float[np.ndarray, "1 x y"]:
        x, y = grid.points
        lower, upper = surfaces(x.ravel().clip(0, 1), run)[..., None]
        return ((x > 0) & (x < 1) & (lower < y) & (y < upper))[None].astype(float)

    def solve(self, grid: Grid, runs: Sequence[Run], time_step: float) -> Iterator[Frame]:
        (run,), (x, y) = runs, grid.points
        mesh, flow = steady_flow(run)
        return repeat(np.where(self.static_fields(grid, run), 1, mesh.sample(flow[..., 0], x + 1j * y))[None])

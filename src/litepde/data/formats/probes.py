"""Sampling a PyVista mesh on a grid. Where each grid point lies is worked out once for a mesh."""

from collections import OrderedDict
from collections.abc import Mapping, Sequence
from functools import cached_property, reduce
from hashlib import blake2b
from typing import Any

import numpy as np
import pyvista
from scipy import sparse

from litepde.data.schema import Axis
from litepde.errors import DataError

AXES = "xyz"
Points = Mapping[str, np.ndarray]
"""The grid's coordinates by axis. The mesh is flat along any axis that is left out."""

MOST_PROBES = 16
_probes: OrderedDict[bytes, "Probe"] = OrderedDict()


def lines_of(mesh: Any) -> list[np.ndarray] | None:
    """Return the nodes along x, y and z, if the mesh is a grid itself."""
    if isinstance(mesh, pyvista.ImageData) and np.array_equal(mesh.direction_matrix, np.eye(3)):
        spans = np.reshape(mesh.extent, (3, 2))
        lines = [o + s * np.arange(a, b + 1) for o, s, (a, b) in zip(mesh.origin, mesh.spacing, spans, strict=True)]
    elif isinstance(mesh, pyvista.RectilinearGrid):
        lines = [np.asarray(line, float) for line in (mesh.x, mesh.y, mesh.z)]
    else:
        return None
    return lines if all((np.diff(line) > 0).all() for line in lines) else None


def _extents(mesh: Any) -> dict[str, np.ndarray]:
    """Return the ends of each axis along which the mesh has more than one cell."""
    bounds = np.reshape(mesh.bounds, (3, 2))
    widths = np.diff(bounds).ravel()
    if lines := lines_of(mesh):
        thick = [len(line) > 2 for line in lines]
    else:
        thick = (np.ptp(mesh.cell_centers().points, axis=0) > 1e-3 * widths) & (widths > 1e-9 * widths.max())
    return {axis: ends for axis, ends, kept in zip(AXES, bounds, thick, strict=True) if kept}


def choose_points(name: str, mesh: Any, grid: Sequence[Any] | None, *, in_cells: bool) -> Points:
    """Return where to sample: a model's points, the centres of `grid` equal cells, or the mesh's own grid."""
    extents, lines = _extents(mesh), lines_of(mesh)
    if not extents:
        raise DataError(f"{name} has only one cell, so there is no field to learn. Give a finer mesh.")
    modelled = bool(grid) and isinstance(grid[0], Axis)
    located = modelled and all(axis.located for axis in grid or ())
    if lines and (not grid or (modelled and not located)):
        own = {axis: lines[AXES.index(axis)] for axis in extents}
        return {axis: (line[1:] + line[:-1]) / 2 if in_cells else line for axis, line in own.items()}
    if not grid or len(grid) != len(extents):
        covers = ", ".join(f"{axis} from {low:.6g} to {high:.6g}" for axis, (low, high) in extents.items())
        fix = f"Say how many cells to sample it on along each axis, as in --grid {_suggestion(mesh, extents)}."
        if modelled:
            fix = f"The model works in {len(grid or ())}D, so give it such data."
        raise DataError(f"{name} is a {len(extents)}D mesh of {mesh.n_cells} cells, with {covers}. {fix}")
    if located:
        return _model_points(name, extents, grid)
    sizes = [axis.size for axis in grid] if modelled else grid
    return {
        axis: low + (np.arange(size) + 0.5) * (high - low) / size
        for (axis, (low, high)), size in zip(extents.items(), sizes, strict=True)
    }


def _suggestion(mesh: Any, extents: Mapping[str, np.ndarray]) -> str:
    """Return a grid of square cells, about as many as the mesh has."""
    widths = np.diff(list(extents.values())).ravel()
    cell = (widths.prod() / min(mesh.n_cells, 2**18)) ** (1 / len(widths))
    return ",".join(str(8 * max(1, round(width / cell / 8))) for width in widths)


def _model_points(name: str, extents: Mapping[str, np.ndarray], axes: Sequence[Axis]) -> Points:
    names = [axis.name for axis in axes]
    names = names if set(names) == set(extents) else list(extents)
    for own, axis in zip(names, axes, strict=True):
        (low, high), points = extents[own], sorted(axis.coordinates)
        # Otherwise a smaller domain would pass for a solid, and a larger one be cropped.
        if np.abs([points[0] - low, points[-1] - high]).max() > 1.01 * axis.spacing().max():
            raise DataError(
                f"{name} has {own} from {low:.6g} to {high:.6g}, but the model's points run from {points[0]:.6g} to "
                f"{points[-1]:.6g}. Give data on the model's domain, or fit a model on this one."
            )
    return {own: np.array(axis.coordinates) for own, axis in zip(names, axes, strict=True)}


class Probe:
    """Matrices from a mesh's cell or point values to a grid. Grid points in no cell have empty rows."""

    def __init__(self, mesh: Any, points: Points) -> None:
        self._mesh, self._lines = mesh.copy(deep=False), lines_of(mesh)
        self._mesh.clear_data()
        self._along = [points.get(axis, np.array([middle])) for axis, middle in zip(AXES, mesh.center, strict=True)]
        kept = [AXES.index(axis) for axis in points]
        self._order = [*kept, *(axis for axis in range(3) if axis not in kept), 3]
        self._shape = tuple(map(len, points.values()))

    def sample(self, values: np.ndarray, *, in_cells: bool) -> np.ndarray:
        """Return (*grid, component), with NaN outside the mesh."""
        matrix = self._from_cells if in_cells else self._from_points
        sampled = (matrix @ values.reshape(len(values), -1)).astype(np.result_type(values, np.float32))
        sampled[np.diff(matrix.indptr) == 0] = np.nan
        return sampled.reshape(*map(len, self._along), -1).transpose(self._order).reshape(*self._shape, -1)

    def _places(self) -> np.ndarray:
        return np.stack(np.meshgrid(*self._along, indexing="ij"), axis=-1).reshape(-1, 3)

    @cached_property
    def _from_cells(self) -> Any:
        """Each grid point takes the value of the cell that it is in."""
        if self._lines:
            return _separable(self._lines, self._along, in_cells=True)
        numbered = self._mesh.copy(deep=False)
        numbered.cell_data["cell"] = np.arange(numbered.n_cells)
        size = numbered.length
        found: Any = pyvista.PolyData(self._places()).sample(numbered, tolerance=1e-6 * size, locator="static_cell")
        rows = np.flatnonzero(found["vtkValidPointMask"])
        return sparse.csr_array((np.ones(len(rows)), (rows, found["cell"][rows])), (found.n_points, numbered.n_cells))

    @cached_property
    def _from_points(self) -> Any:
        """Each grid point is interpolated within its cell, by the cell's own shape functions."""
        if self._lines:
            return _separable(self._lines, self._along, in_cells=False)
        from vtkmodules.vtkCommonCore import reference

        inside, places = self._from_cells.tocoo(), self._places().tolist()
        rows, columns, weights = [], [], []
        unused = [0.0] * 3, reference(0), [0.0] * 3, reference(0.0)
        for row, number in zip(inside.row.tolist(), inside.col.tolist(), strict=True):
            cell = self._mesh.GetCell(number)
            shares = [0.0] * cell.GetNumberOfPoints()
            cell.EvaluatePosition(places[row], *unused, shares)
            rows += [row] * len(shares)
            columns += map(cell.GetPointId, range(len(shares)))
            weights += shares
        return sparse.csr_array((weights, (rows, columns)), (len(places), self._mesh.n_points))


def _separable(lines: Sequence[np.ndarray], along: Sequence[np.ndarray], *, in_cells: bool) -> Any:
    factors = [_along_line(line, points, in_cells=in_cells) for line, points in zip(lines, along, strict=True)]
    matrix: Any = reduce(lambda first, second: sparse.kron(first, second, format="csr"), factors)
    # A zero weight would still spread a neighbour's NaN.
    matrix.eliminate_zeros()
    # VTK numbers values with x running fastest.
    numbers = np.arange(matrix.shape[1]).reshape([factor.shape[1] for factor in factors], order="F").ravel()
    return sparse.csr_array((matrix.data, numbers[matrix.indices], matrix.indptr), matrix.shape)


def _along_line(line: np.ndarray, points: np.ndarray, *, in_cells: bool) -> Any:
    if len(line) == 1:
        return sparse.csr_array(np.ones((1, 1)))
    slack = 1e-6 * (line[-1] - line[0])
    rows = np.flatnonzero((points >= line[0] - slack) & (points <= line[-1] + slack))
    place = np.interp(points[rows], line, np.arange(len(line))).round(9)
    cell = np.minimum(place.astype(int), len(line) - 2)
    if in_cells:
        return sparse.csr_array((np.ones(len(rows)), (rows, cell)), (len(points), len(line) - 1))
    weights = np.concatenate([1 - (place - cell), place - cell])
    return sparse.csr_array((weights, (np.tile(rows, 2), np.concatenate([cell, cell + 1]))), (len(points), len(line)))


def probe_for(mesh: Any, points: Points) -> Probe:
    """Return the probe, which all frames and files with this mesh share."""
    geometry = lines_of(mesh) or [mesh.points, mesh.cell_connectivity, mesh.celltypes]
    hashed = blake2b(repr(([part.shape for part in geometry], [(a, len(p)) for a, p in points.items()])).encode())
    for part in (*geometry, *points.values()):
        hashed.update(np.ascontiguousarray(part).data)
    key = hashed.digest()
    probe = _probes[key] = _probes.pop(key, None) or Probe(mesh, points)
    if len(_probes) > MOST_PROBES:
        _probes.popitem(last=False)
    return probe

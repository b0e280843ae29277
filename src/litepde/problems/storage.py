"""Where frames go as they are made: arrays in memory, or an HDF5 file in The Well's layout."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import h5py
import numpy as np
from jaxtyping import Float

from litepde.data.dataset import Dataset, Trajectory
from litepde.data.schema import Axis, Schema, labels
from litepde.problems.family import Family, Frame


@dataclass(frozen=True)
class Contents:
    """All that is known of a simulated dataset before it is solved."""

    family: Family
    schema: Schema
    times: Float[np.ndarray, " time"]
    parameters: Float[np.ndarray, "trajectory parameter"]

    @property
    def shape(self) -> tuple[int, ...]:
        return (len(self.parameters), len(self.times), len(self.schema.fields), *self.schema.grid)

    @property
    def static_shape(self) -> tuple[int, ...]:
        return (len(self.parameters), len(self.schema.static), *self.schema.grid)


class MemoryStore:
    """Holds frames in arrays, and is the `Source` of the dataset made from them."""

    def __init__(self, contents: Contents) -> None:
        self.contents, self.name = contents, f"simulated {contents.family.name}"
        self._frames = np.empty(contents.shape, np.float32)
        self._static = np.empty(contents.static_shape, np.float32)

    def write_static(self, rows: slice, static: Frame) -> None:
        self._static[rows] = static

    def write_frame(self, rows: slice, time: int, frame: Frame) -> None:
        self._frames[rows, time] = frame

    def dataset(self) -> Dataset:
        count, frames = self.contents.shape[:2]
        return Dataset(self.contents.schema, tuple(Trajectory(self, k, range(frames)) for k in range(count)))

    def frames(self, index: int, time: slice) -> Float[np.ndarray, "time field *grid"]:
        return self._frames[index, time]

    def forcing(self, index: int, time: slice) -> Float[np.ndarray, "time 0 *#grid"]:
        return np.empty((len(self.contents.times[time]), 0, *(1,) * len(self.contents.schema.axes)), np.float32)

    def static(self, index: int) -> Float[np.ndarray, "static *grid"]:
        return self._static[index]

    def parameters(self, index: int) -> Float[np.ndarray, " parameter"]:
        return self.contents.parameters[index]

    def times(self, index: int) -> np.ndarray | None:
        return None if self.contents.schema.steady else self.contents.times


class WellStore:
    """Lays out an open HDF5 file as The Well does, and fills it frame by frame.

    A steady problem has one time, its inputs as static fields, and the root attribute `steady`.
    """

    def __init__(self, file: h5py.File, contents: Contents, *, provenance: str) -> None:
        family, schema = contents.family, contents.schema
        count, frames = contents.shape[:2]
        drawn = dict(zip(labels(schema.parameters), contents.parameters.T, strict=True))
        _label(
            file,
            dataset_name=family.name,
            grid_type="cartesian",
            n_spatial_dims=len(schema.axes),
            n_trajectories=count,
            simulation_parameters=list(schema.constants),
            litepde_simulation=provenance,
            **schema.constants,
            **({"steady": True} if schema.steady else {}),
        )
        dimensions = _label(file.create_group("dimensions"), spatial_dims=[axis.name for axis in schema.axes])
        _array(dimensions, "time", data=contents.times)
        boundaries = file.create_group("boundary_conditions")
        for axis in schema.axes:
            _array(dimensions, axis.name, data=axis.coordinates)
            _write_boundaries(boundaries, axis)

        scalars = _label(file.create_group("scalars"), field_names=[*drawn, *schema.constants])
        for name, value in {**drawn, **schema.constants}.items():
            _array(scalars, name, sample=name in drawn, data=value)

        by_rank = (family.scalars + family.static, family.vectors, ())
        groups = [
            _label(file.create_group(f"t{rank}_fields"), field_names=list(names)) for rank, names in enumerate(by_rank)
        ]

        def field(rank: int, name: str, *, time: bool) -> h5py.Dataset:
            shape = (count, *(frames,) * time, *schema.grid, *(len(schema.axes),) * rank)
            array = _array(groups[rank], name, sample=True, time=time, shape=shape, dtype=np.float32)
            return _label(array, dim_varying=np.ones(len(schema.axes), bool))

        self._scalars = [field(0, name, time=True) for name in family.scalars]
        self._vectors = [field(1, name, time=True) for name in family.vectors]
        self._static = [field(0, name, time=False) for name in family.static]

    def write_static(self, rows: slice, static: Frame) -> None:
        for channel, array in enumerate(self._static):
            array[rows] = static[:, channel]

    def write_frame(self, rows: slice, time: int, frame: Frame) -> None:
        for channel, array in enumerate(self._scalars):
            array[rows, time] = frame[:, channel]
        components = frame.ndim - 2
        for number, array in enumerate(self._vectors):
            first = len(self._scalars) + number * components
            array[rows, time] = np.moveaxis(frame[:, first : first + components], 1, -1)


def _label(node: Any, **attributes: Any) -> Any:
    """Set a node's attributes, and return it. Lists are lists of names, even when empty."""
    for name, value in attributes.items():
        node.attrs[name] = np.array(value, h5py.string_dtype()) if isinstance(value, list) else value
    return node


def _array(group: h5py.Group, name: str, *, sample: bool = False, time: bool = False, **layout: Any) -> Any:
    return _label(group.create_dataset(name, **layout), sample_varying=sample, time_varying=time)


def _write_boundaries(parent: h5py.Group, axis: Axis) -> None:
    low, high = axis.boundaries
    ends: Mapping[str, tuple[str, list[int]]] = (
        {"": (low, [0, -1])} if low == high else {"0": (low, [0]), "L": (high, [-1])}
    )
    for end, (kind, points) in ends.items():
        group = _label(
            parent.create_group(f"{axis.name}{end}_{kind}"),
            bc_type=kind.upper(),
            associated_dims=[axis.name],
            associated_fields=[],
            sample_varying=False,
            time_varying=False,
        )
        mask = np.zeros(axis.size, bool)
        mask[points] = True
        group.create_dataset("mask", data=mask)

"""Writing predictions to files that `open_dataset` and xarray read back."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import chain
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from jaxtyping import Float

from litepde.data.channels import outer, to_outer
from litepde.data.dataset import Dataset
from litepde.data.options import identifier
from litepde.errors import OutputError, choices
from litepde.files import atomic

if TYPE_CHECKING:
    from litepde.data.labelling import Frame

Chunk = tuple[int, int, Float[np.ndarray, "trajectory time field *grid"]]
"""The first trajectory and the first step of a block of predictions, and its real channels."""


def to_xarray(data: Dataset, values: np.ndarray, *, last_given: Sequence[int], like: Any = None) -> Any:
    """Label predictions. See `labelling.to_xarray`, which this imports only when needed, with xarray."""
    from litepde.data import labelling

    return labelling.to_xarray(data, values, last_given=last_given, like=like)


def check_format(path: Path, *others: str) -> None:
    """Refuse a path whose suffix is no format that predictions are written in, nor one of `others`."""
    if (suffix := Path(path).suffix.lower()) not in (known := (*_WRITERS, *others)):
        raise OutputError(f"The name {path} does not say a format to write. {choices(suffix, known)}")


def with_bounds(data: Dataset, coverage: float) -> Dataset:
    """Describe a prediction whose fields are followed by all their lower bounds, and then by the upper ones."""
    schema = data.schema
    bounds = [v.model_copy(update={"name": f"{v.name}_{side}"}) for side in ("lower", "upper") for v in schema.fields]
    own = {identifier(variable.name) for variable in (*schema.fields, *schema.static, *schema.parameters)}
    if taken := [bound.name for bound in bounds if identifier(bound.name) in own]:
        raise OutputError(f"The data has a variable {taken[0]}, the name that a band would take. Call rollout_bands.")
    constants = schema.constants | {"band_coverage": float(coverage)}
    return replace(data, schema=schema.model_copy(update={"fields": (*schema.fields, *bounds), "constants": constants}))


def write_prediction(
    path: Path, data: Dataset, chunks: Iterable[Chunk], *, steps: int, last_given: Sequence[int]
) -> None:
    """Write the `steps` frames that follow frame `last_given[i]` of each trajectory i.

    NetCDF, HDF5 and `.npy` are written as the chunks come, so they may be larger than memory. `.npy` holds the
    bare array in the standard order. The others hold each field by name, with coordinates, times, static
    fields and parameters.
    """
    from litepde.data.labelling import Frame, future_times

    path, steps = Path(path), 1 if data.schema.steady else steps
    check_format(path)
    frame = Frame(data, future_times(data, last_given, steps))
    with atomic(path) as partial:
        _WRITERS[path.suffix.lower()](partial, frame, iter(chunks), steps)


def _region(chunk: Chunk) -> tuple[slice, slice]:
    trajectory, step, values = chunk
    return slice(trajectory, trajectory + len(values)), slice(step, step + values.shape[1])


def _write_npy(path: Path, frame: "Frame", chunks: Iterator[Chunk], steps: int) -> None:
    schema, first = frame.data.schema, next(chunks)
    shape = (len(frame.data), *(() if schema.steady else (steps,)), len(outer(schema.fields)), *schema.grid)
    dtype = to_outer(first[2][:1, :1], schema.fields, axis=2).dtype
    with path.open("wb") as file:
        # Not a memory map, which would crash the process if the disk filled up.
        np.lib.format.write_array_header_2_0(file, {"descr": dtype.str, "fortran_order": False, "shape": shape})
        start = file.tell()
        for trajectory, step, values in chain([first], chunks):
            for offset, series in enumerate(to_outer(values, schema.fields, axis=2).astype(dtype, copy=False)):
                file.seek(start + ((trajectory + offset) * steps + step) * series[0].nbytes)
                file.write(series.tobytes())


def _write_netcdf(path: Path, frame: "Frame", chunks: Iterator[Chunk], steps: int) -> None:
    import h5netcdf

    from litepde.data.labelling import attributes_of, by_name

    schema, skeleton = frame.data.schema, frame.skeleton()
    skeleton.rename_vars({name: identifier(str(name)) for name in skeleton.data_vars}).to_netcdf(
        path, engine="h5netcdf"
    )
    sizes = dict.fromkeys(frame.outer, len(frame.data)) | dict.fromkeys(frame.time, steps)
    sizes |= dict(zip(frame.grid, schema.grid, strict=True))
    with h5netcdf.File(path, "a") as file:
        for dim in sizes.keys() - set(file.dimensions):
            file.dimensions[dim] = sizes[dim]
        variables: dict[str, Any] = {}

        def put(name: str, region: tuple[slice, ...], values: np.ndarray) -> None:
            timed = len(region) == 2
            if name not in variables:
                dims = (*frame.outer, *(frame.time if timed else ()), *frame.grid)
                variables[name] = file.create_variable(identifier(name), dims, values.dtype)
                variables[name].attrs.update(attributes_of((*schema.fields, *schema.static), name))
            key = (*region[: len(frame.outer)], *region[1 : 1 + len(frame.time)], ...)
            variables[name][key] = frame.trimmed(values, timed=timed)

        for chunk in chunks:
            for name, values in by_name(chunk[2], schema.fields, axis=2).items():
                put(name, _region(chunk), values)
        for index, trajectory in enumerate(frame.data if schema.static else ()):
            for name, values in by_name(trajectory.static()[None], schema.static, axis=1).items():
                put(name, (slice(index, index + 1),), values)


def _named_arrays(frame: "Frame", chunks: Iterator[Chunk], steps: int) -> dict[str, Any]:
    """Gather everything in memory. Texts beside the arrays say what attributes would in NetCDF."""
    from xarray.coders import CFDatetimeCoder, CFTimedeltaCoder

    first = next(chunks)
    values = np.empty((len(frame.data), steps, *first[2].shape[2:]), first[2].dtype)
    for chunk in chain([first], chunks):
        values[_region(chunk)] = chunk[2]
    arrays: dict[str, Any] = {"axes": ",".join((*frame.outer, *frame.time, *frame.grid))}
    for key, variable in frame.labelled(values).variables.items():
        variable = CFTimedeltaCoder().encode(CFDatetimeCoder().encode(variable.to_base_variable()))
        name = identifier(str(key))
        arrays[name] = variable.values
        arrays |= {f"{name}_{key}": text for key, text in variable.attrs.items() if key in ("units", "calendar")}
    return arrays


def _write_npz(path: Path, frame: "Frame", chunks: Iterator[Chunk], steps: int) -> None:
    with path.open("wb") as file:
        np.savez(file, **_named_arrays(frame, chunks, steps))


def _write_matlab(path: Path, frame: "Frame", chunks: Iterator[Chunk], steps: int) -> None:
    from scipy.io import savemat

    if len(frame.data) * steps * np.prod(frame.data.schema.grid, dtype=float) * 8 >= 2**31:
        raise OutputError("The prediction is too large for a .mat file. Write .nc or .h5, which MATLAB reads too.")
    savemat(path, _named_arrays(frame, chunks, steps), appendmat=False)


def _write_pytorch(path: Path, frame: "Frame", chunks: Iterator[Chunk], steps: int) -> None:
    import torch

    arrays = _named_arrays(frame, chunks, steps)
    with path.open("wb") as file:
        torch.save({name: a if isinstance(a, str) else torch.from_numpy(a.copy()) for name, a in arrays.items()}, file)


_WRITERS: dict[str, Callable[[Path, "Frame", Iterator[Chunk], int], None]] = {
    ".nc": _write_netcdf,
    ".h5": _write_netcdf,
    ".hdf5": _write_netcdf,
    ".npy": _write_npy,
    ".npz": _write_npz,
    ".mat": _write_matlab,
    ".pt": _write_pytorch,
}

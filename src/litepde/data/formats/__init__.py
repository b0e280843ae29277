"""One file per format. Each turns a path into lazy named arrays, and decides nothing about their meaning.

To add a format, write `read(path) -> list[Contents]` in a new module and add its signature below.
"""

import zipfile
from collections.abc import Sequence
from dataclasses import replace
from importlib import import_module
from pathlib import Path

from litepde.data.formats.extras import require
from litepde.data.formats.places import is_place, is_remote, local_copy, locate, open_binary, open_hdf5
from litepde.data.schema import Axis
from litepde.data.stored import Contents
from litepde.errors import DataError, LitePDEError

__all__ = [
    "Grid",
    "cause",
    "is_data",
    "is_place",
    "is_remote",
    "is_store",
    "locate",
    "open_hdf5",
    "read_path",
    "unreadable",
]

Grid = Sequence[int] | Sequence[Axis]
"""Where to sample a mesh: so many cells along each axis, or the points of a saved model's axes."""

_SIGNATURES = {
    b"\x93NUMPY": "npy",
    b"\x89HDF": "hdf5",
    b"CDF": "netcdf3",
    b"MATLAB": "matlab",
    b"\x80\x02\x8a\x0a": "pytorch",
}
_BY_SUFFIX = {".mat": "matlab", ".h5": "hdf5", ".hdf5": "hdf5"}
"""For files with no signature at the start: MATLAB's version 4, and HDF5 behind a user block."""
_MESHES = (".vtk", ".vti", ".vtu", ".vtr", ".vts", ".vtm", ".pvti", ".pvtu", ".pvtr", ".pvd", ".series", ".foam")
_SUFFIXES = {".npy", ".npz", ".pt", ".pth", ".nc", ".nc4", ".cdf", ".hdf", *_BY_SUFFIX, *_MESHES}
_STORES = {"zarr.json": "zarr", ".zgroup": "zarr", ".zarray": "zarr", "system/controlDict": "meshes"}
"""The files that mark a folder as one dataset."""
_FETCHED_WHOLE = ("netcdf3", "pytorch", "matlab")
"""Formats whose libraries need a file on this machine."""
_KNOWN = ".npy, .npz, .pt, MATLAB, HDF5, NetCDF, Zarr, VTK and OpenFOAM data"


def _store_of(path: Path) -> str | None:
    if path.suffix.lower() in _SUFFIXES and is_remote(path):
        return None
    return next((module for marker, module in _STORES.items() if (path / marker).exists()), None)


def is_store(path: Path) -> bool:
    """Return whether this is a folder that `read_path` takes whole: a Zarr store or an OpenFOAM case."""
    return _store_of(path) is not None


def is_data(path: Path) -> bool:
    """Return whether this is a store, or a file whose suffix or first bytes are those of a known format."""
    if path.name.startswith("."):
        return False
    # A web server is asked whether something is a folder by fetching it, which would be all of a file.
    if path.suffix.lower() in _SUFFIXES:
        return is_remote(path) or not path.is_dir() or is_store(path)
    if is_store(path):
        return True
    try:
        with open_binary(path) as file:
            return file.read(8).startswith(tuple(_SIGNATURES))
    except OSError:
        return False


def _format_of(path: Path) -> str:
    if module := _store_of(path):
        return module
    if not is_remote(path) and path.is_dir():
        raise DataError(f"{path} is a folder. Give the files in it, as in {path / '*.h5'}.")
    with open_binary(path) as file:
        head = file.read(8)
    if path.suffix.lower() in _MESHES:
        return "meshes"
    if not head:
        raise DataError(f"{path} is empty. Write or copy it again.")
    if head.startswith(b"PK"):
        with open_binary(path) as file, zipfile.ZipFile(file) as archive:
            return "pytorch" if any(name.endswith("data.pkl") for name in archive.namelist()) else "npz"
    for signature, module in _SIGNATURES.items():
        if head.startswith(signature):
            return module
    if head.startswith(b"\x80"):
        raise DataError(
            f"{path} is a Python pickle, which could run any code if it were loaded. If you trust it, "
            "load it yourself and save its arrays with numpy.savez."
        )
    if head == b"version ":
        raise DataError(f"{path} is a Git LFS pointer, not the data itself. Fetch that with `git lfs pull`.")
    if module := _BY_SUFFIX.get(path.suffix.lower()):
        return module
    raise DataError(f"{path} is in no format that litepde knows. It reads {_KNOWN}.")


def read_path(path: Path, grid: Grid | None = None) -> list[Contents]:
    """Open a file or store by what it holds, whatever it is called. Only meshes take notice of `grid`."""
    try:
        name = _format_of(path)
        if name == "meshes":
            require("pyvista", "mesh", path)
        module = import_module(f"{__name__}.{name}")
        if name == "meshes":
            return module.read(path, grid)
        if is_remote(path) and name in _FETCHED_WHOLE:
            copy = local_copy(path)
            return [replace(part, name=part.name.replace(str(copy), str(path))) for part in module.read(copy)]
        return module.read(path)
    except LitePDEError:
        raise
    except (FileNotFoundError, NotADirectoryError) as error:
        if is_remote(path):
            raise DataError(f"{path} cannot be reached. Check the address, the connection and your access.") from None
        raise DataError(f"{path} does not exist. Check the path.") from error
    except PermissionError as error:
        raise DataError(f"{path} may not be read. Check its permissions.") from error
    # Each library has its own errors for a damaged file, from KeyError to zlib.error.
    except Exception as error:
        raise unreadable(str(path), error) from cause(str(path), error)


def cause(name: str, error: Exception) -> Exception | None:
    """Return the error to show in a traceback: none for an address, since it may quote credentials."""
    return None if "://" in name else error


def unreadable(name: str, error: Exception) -> DataError:
    """Return the error for a file that its library gave up on."""
    if not cause(name, error):
        return DataError(
            f"{name} cannot be read ({type(error).__name__}). Check the connection and your access, that the file "
            "is whole, and that the server can send parts of files. Or download it."
        )
    return DataError(
        f"{name} cannot be read: it is truncated, damaged, still being written or not what its name says "
        f"({str(error) or type(error).__name__}). Write or copy it again. litepde reads {_KNOWN}."
    )

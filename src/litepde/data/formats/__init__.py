"""One file per format. Each turns a path into lazy named arrays, and decides nothing about their meaning.

To add a format, write `read(path) -> list[Contents]` in a new module and add its signature below.
"""

import zipfile
from importlib import import_module
from pathlib import Path

from litepde.data.stored import Contents
from litepde.errors import DataError, LitePDEError

_SIGNATURES = {
    b"\x93NUMPY": "npy",
    b"\x89HDF": "hdf5",
    b"CDF": "netcdf3",
    b"MATLAB": "matlab",
    b"\x80\x02\x8a\x0a": "pytorch",
}
_BY_SUFFIX = {".mat": "matlab", ".h5": "hdf5", ".hdf5": "hdf5"}
"""For files with no signature at the start: MATLAB's version 4, and HDF5 behind a user block."""
_KNOWN = ".npy, .npz, .pt, MATLAB, HDF5 and NetCDF files"


def _format_of(path: Path) -> str:
    with path.open("rb") as file:
        head = file.read(8)
    if not head:
        raise DataError(f"{path} is empty. Write or copy it again.")
    if head.startswith(b"PK"):
        with zipfile.ZipFile(path) as archive:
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


def read_path(path: Path) -> list[Contents]:
    """Open a file by what it holds, whatever it is called."""
    try:
        if path.is_dir():
            raise DataError(f"{path} is a folder. Give the files in it, as in {path / '*.h5'}.")
        return import_module(f"{__name__}.{_format_of(path)}").read(path)
    except LitePDEError:
        raise
    except (FileNotFoundError, NotADirectoryError) as error:
        raise DataError(f"{path} does not exist. Check the path.") from error
    except PermissionError as error:
        raise DataError(f"{path} may not be read. Check its permissions.") from error
    # Each library has its own errors for a damaged file, from KeyError to zlib.error.
    except Exception as error:
        raise unreadable(str(path), error) from error


def unreadable(name: str, error: Exception) -> DataError:
    """Return the error for a file that its library gave up on."""
    return DataError(
        f"{name} cannot be read: it is truncated, damaged, still being written or not what its name says "
        f"({str(error) or type(error).__name__}). Write or copy it again. litepde reads {_KNOWN}."
    )

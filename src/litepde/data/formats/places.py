"""Where data is: on this machine, or at an fsspec address such as `hf://` or `https://`.

A remote place is a `UPath`. It has the methods of a `Path`, and is typed as one, but is no `os.PathLike`.
"""

import os
import re
import sys
from base64 import b64encode
from functools import cache
from hashlib import sha256
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import IO, Any
from urllib.parse import parse_qsl, unquote, urlsplit

import h5py

from litepde.data.formats.extras import missing, require
from litepde.errors import DataError

BLOCK_BYTES = 2**20
BLOCKS_KEPT = 8
"""A remote file is fetched in blocks, and each open one keeps those it used last."""

# `Path` turns the two slashes of an address into one. A single letter is a Windows drive.
_ADDRESS = re.compile(r"((?:\w+::)*[a-z][a-z0-9+]+):(?://|/(?!/))(.*)", re.IGNORECASE | re.DOTALL)


def is_remote(path: object) -> bool:
    upath = sys.modules.get("upath")
    return upath is not None and isinstance(path, upath.UPath) and not isinstance(path, os.PathLike)


def is_place(value: object) -> bool:
    """Return whether this is something for `locate`, as opposed to data in memory."""
    return isinstance(value, str | os.PathLike) or is_remote(value)


def locate(place: Any) -> Path:
    """Return the path for a text or path. Printed, it shows none of the credentials in an address."""
    if is_remote(place):
        return locate(str(place)) if place.protocol.startswith("http") and not place.storage_options else place
    text = os.fspath(place)
    if not (match := _ADDRESS.fullmatch(text)) or os.path.lexists(text):
        return Path(text).expanduser()
    protocol, rest = match[1].lower(), match[2]
    if protocol == "file":
        return Path("/", unquote(rest))
    if "::" in protocol or re.search(r"::\w+:/", rest):
        raise DataError("Chained addresses, with ::, are not read. Give the address of the data itself.")
    upath = require("upath", "remote", f"{protocol}:// addresses")
    try:
        address, options = _without_credentials(protocol, rest)
        path = upath.UPath(address, **options)
        _ = path.fs
    except ImportError as error:
        if protocol in ("http", "https", "hf"):
            raise missing("remote", f"{protocol}:// addresses") from error
        raise DataError(f"Reading {protocol}:// addresses needs another package. {error}") from error
    # Each file system has its own errors, and they may quote the address.
    except Exception as error:
        raise DataError(
            f"The {protocol}:// address cannot be opened ({type(error).__name__}). Check the protocol, the host "
            "and the credentials."
        ) from None
    return path


def _without_credentials(protocol: str, rest: str) -> tuple[str, dict[str, Any]]:
    """Move the user, password and query of an address into options for its file system."""
    address = f"{protocol}://{rest}"
    url = urlsplit(address)
    options: dict[str, Any] = {}
    if protocol in ("http", "https"):
        if url.username is not None:
            secret = b64encode(unquote(f"{url.username}:{url.password or ''}").encode()).decode()
            options["headers"] = {"Authorization": f"Basic {secret}"}
        if url.query:
            options["params"] = tuple(parse_qsl(url.query, keep_blank_values=True))
        url = url._replace(query="", fragment="")
    elif url.password is None:
        return address, options
    else:
        names = ("key", "secret") if protocol in ("s3", "s3a") else ("username", "password")
        options = dict(zip(names, map(unquote, (url.username or "", url.password)), strict=True))
        options = {"token": options["password"]} if protocol == "hf" else options
    return url._replace(netloc=url.netloc.rpartition("@")[2]).geturl(), options


def open_binary(path: Path) -> IO[bytes]:
    """Open a file for reading here and there."""
    if not is_remote(path):
        return path.open("rb")
    caching = {"cache_type": "blockcache", "cache_options": {"maxblocks": BLOCKS_KEPT}}
    system, name = _file_system(path)
    return system.open(name, "rb", block_size=BLOCK_BYTES, **caching)


def _file_system(path: Any) -> tuple[Any, str]:
    """Return the file system for this process, whose connections a worker cannot share, and the name in it."""
    import fsspec

    return fsspec.filesystem(path.protocol, **path.storage_options), path.path


def local_copy(path: Path, *, folder: bool = False) -> Path:
    """Return the file or folder on this machine. A remote one is fetched once, and kept until the process ends."""
    if not is_remote(path):
        return path
    system, name = _file_system(path)
    copy = Path(_copies().name, sha256(f"{path} {system.ukey(name)}".encode()).hexdigest()[:16], path.name)
    if not copy.exists():
        part = copy.with_name(f"{os.getpid()}.part")
        part.parent.mkdir(exist_ok=True)
        _fetch(path, part, folder=folder)
        part.rename(copy)
    return copy


def _fetch(path: Path, to: Path, *, folder: bool) -> None:
    if folder:
        # fsspec's own recursive copy takes a web server's folders for files.
        to.mkdir(exist_ok=True)
        for entry in path.iterdir():
            _fetch(entry, to / entry.name, folder=entry.is_dir())
    else:
        system, name = _file_system(path)
        system.get_file(name, str(to))


@cache
def _copies() -> TemporaryDirectory[str]:
    return TemporaryDirectory(prefix="litepde-")


def open_hdf5(path: Path) -> h5py.File:
    # Windows are read at random, so the cache that HDF5 gives each dataset of each open file would only cost memory.
    return h5py.File(open_binary(path) if is_remote(path) else path, "r", rdcc_nbytes=0)

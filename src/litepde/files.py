"""Writing files so that a crash or a full disk never leaves one half written."""

import json
import os
import re
from collections.abc import Generator
from contextlib import contextmanager
from pathlib import Path

from litepde.errors import OutputError


def check_output(path: str | os.PathLike[str], *, overwrite: bool) -> Path:
    """Return the path of a file about to be written, refusing to replace one unasked."""
    path = Path(path).expanduser()
    if path.is_dir():
        raise OutputError(f"{path} is a folder. Give the name of a file to write.")
    if path.exists() and not overwrite:
        raise OutputError(f"{path} exists already. Choose another name, or pass --overwrite to replace it.")
    return path


@contextmanager
def atomic(path: Path) -> Generator[Path]:
    """Yield a temporary path beside `path`, which takes its place only if the block succeeds."""
    partial = path.with_name(f".{path.name}.{os.getpid()}.partial")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        try:
            yield partial
            with partial.open("r+b") as file:
                os.fsync(file.fileno())
            partial.replace(path)
        finally:
            partial.unlink(missing_ok=True)
    except OSError as error:
        raise OutputError(
            f"Could not write {path}: {error.strerror or error}. Check the path, its permissions and the "
            "free space on the disk."
        ) from error


def to_json(value: object, *, indent: int | None = None) -> str:
    """Return strict JSON. Infinity has no name there, and is written 1e999, which parsers read as infinity."""
    text = json.dumps(value, indent=indent)
    return re.sub(r'("(?:[^"\\]|\\.)*")|Infinity', lambda match: match[1] or "1e999", text)

"""Optional packages, and the error that says how to install them."""

from importlib import import_module
from typing import Any

from litepde.errors import DataError


def missing(extra: str, name: object) -> DataError:
    return DataError(f"Reading {name} needs the {extra} extra. In litepde's checkout: pip install '.[{extra}]'.")


def require(module: str, extra: str, name: object) -> Any:
    """Import a module of an extra, which is needed to read `name`."""
    try:
        return import_module(module)
    except ImportError as error:
        raise missing(extra, name) from error

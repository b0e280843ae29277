"""Reading plans that are written down: the papers' recipes, and users' own files."""

import os
import tomllib
from pathlib import Path
from typing import Any

from litepde.errors import OptionError, choices
from litepde.plan import Plan, validated

RECIPES = Path(__file__).with_name("recipes")
LARGEST_PLAN = 2**20


def _recipe_path(name: object) -> Path:
    known = {path.stem: path for path in sorted(RECIPES.glob("*.toml"))}
    if not isinstance(name, str) or name.lower() not in known:
        raise OptionError(f"There is no recipe {name!r}. {choices(str(name), known)}")
    return known[name.lower()]


def _merged(under: dict[str, Any], over: dict[str, Any]) -> dict[str, Any]:
    """Lay one plan's tables over another's. A length, or a network of another family, replaces it whole."""
    merged = under | over
    for key, value in over.items():
        if key != "length" and isinstance(value, dict) and isinstance(old := under.get(key), dict):
            merged[key] = _merged(old, value) if value.get("family") in (None, old.get("family")) else value
    return merged


def _values(path: Path) -> dict[str, Any]:
    try:
        if path.stat().st_size > LARGEST_PLAN:
            raise OptionError(f"{path} is over 1 MB, so it is no plan. Give a plan.toml, as `fit` saves one.")
        values = tomllib.loads(path.read_text("utf-8-sig"))
    except OSError as error:
        raise OptionError(f"Cannot read the plan {path}: {error.strerror}. Give the path of a plan.toml.") from None
    except ValueError as error:
        raise OptionError(f"The plan {path} is not TOML in UTF-8: {error}. Mend that, and run again.") from None
    parent = values.pop("extends", None)
    return values if parent is None else _merged(_values(_recipe_path(parent)), values)


def read_plan(path: str | os.PathLike[str]) -> Plan:
    return validated(Plan, _values(Path(path).expanduser()), f"In the plan {path}")


def read_recipe(name: str) -> Plan:
    return read_plan(_recipe_path(name))

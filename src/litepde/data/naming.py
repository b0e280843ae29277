"""The usual spellings of axes, and of numbers that only describe a file."""

import re
from functools import lru_cache
from typing import Literal

from litepde.data.stored import Part

Role = Literal["trajectory", "time", "field", "grid"]

_SPELLINGS: dict[Role, str] = {
    "trajectory": "trajectory trajectories traj sample member ensemble ens ensemblemember run case batch "
    "realization realisation sim simulation number example instance experiment seed ic",
    "time": "time t tt step timestep frame snapshot date datetime validtime leadtime tspan teval tstar "
    "simtime oceantime timecounter iteration year month day hour",
    "field": "field channel chan variable var component comp feature species quantity",
    "grid": "x y z i j k r rho theta phi radius lat lon rlat rlon lev level plev depth height altitude "
    "width row col column space position easting northing pressurelevel xc yc zc",
}
_ROLES: dict[str, Role] = {word: role for role, words in _SPELLINGS.items() for word in words.split()}
PARTS: dict[str, Part] = {
    **dict.fromkeys(("train", "training"), "train"),
    **dict.fromkeys(("valid", "val", "validation"), "valid"),
    **dict.fromkeys(("test", "testing"), "test"),
}
"""The names of folders and groups that hold one part of a split."""
_SYNONYMS = {"latitude": "lat", "longitude": "lon", "long": "lon", "xx": "x", "yy": "y", "zz": "z"}
_DECORATION = re.compile(
    r"^(grid|coords?|num|n)[_\- ]|[_\- ]?(coordinates?|coords?|grid|vec|values|vals|edges|cent(er|re)s)$"
    r"|[_\- ](id|index|idx|dim|axis)$"
)
_BOOKKEEPING = re.compile(
    r"(n|d|n_|num_?)[xyz]|nt|(n|n_|num_?)(dims?|points|cells|modes|save\w*)|.*(seed|version|timestamp)"
    r"|\d+|ic|created|creation_?(time|date)|(job|run|sim|case)_?id|pid|n_?(procs?|threads|cpus?|cores)"
    r"|res|resolution|grid_?size|id|index|rank|t_?(end|max|final|start|0)"
    r"|(wall|cpu|run|elapsed)_?(time|clock|seconds|secs?|hours)|elapsed"
)
_PER_COMPONENT = re.compile(
    r".*(mean|std|var|rms|min|max|scale|norm|offset|weight|shape|size|origin|extent|length|spacing|delta|box|domain"
    r"|bounds|cent(er|re)|gravity|direction|axis|periodic|dims|lim|range|grid).*|[glnh]|d[xr]"
)
_OF_POINTS = re.compile(
    r"((mesh\w*?|grid|node|face|cell|cent(er|re))_?)?([cv]?(lat|lon)|latitude|longitude|x|y|z)_?(cell|vertex|edge|node|c)?"
)


@lru_cache(maxsize=1024)
def canonical(name: str) -> str:
    """Return one spelling for the many of an axis: `Latitude` gives `lat`, and `x-coordinate` gives `x`."""
    word = re.sub(r"[_\- ]", "", _DECORATION.sub("", name.rpartition("/")[2].casefold()))
    singular = word.removesuffix("s")
    for stem in (word, singular, word.removeprefix("n"), singular.removeprefix("n")):
        if (stem := _SYNONYMS.get(stem, stem)) in _ROLES:
            return stem
    return word or name.casefold()


def role_of(name: str) -> Role | None:
    """Return what an axis of this name is, if the name tells."""
    word = canonical(name)
    numbered = _ROLES.get(word.rstrip("0123456789"))
    # t0 and t1 are more often single instants than axes.
    return _ROLES.get(word) or (numbered if numbered != "time" else None)


def is_position(name: str) -> bool:
    """Tell whether a vector of this name holds coordinates. `depth` or `rho` may as well be a parameter."""
    return canonical(name) in {"x", "y", "z", "x1", "x2", "x3", "xc", "yc", "zc", "lat", "lon"}


def locates_points(name: str) -> bool:
    """Tell whether a vector of this name says where the points of a mesh are, as `lonCell` or `node_x` does."""
    return _OF_POINTS.fullmatch(name.casefold()) is not None


def may_be_swept(name: str) -> bool:
    """Tell whether a short vector of this name may have a value for each run, and not for each component or axis."""
    return not (_PER_COMPONENT.fullmatch(name.casefold()) or role_of(name) or is_bookkeeping(name))


def is_placeholder(name: str) -> bool:
    """Tell whether a library made this dimension name up."""
    return re.fullmatch(r"(phony_)?dim_?\d+|", name) is not None


def is_bookkeeping(name: str) -> bool:
    """Tell whether a scalar is about the file or the run, as a seed or a count is, and not the physics."""
    return _BOOKKEEPING.fullmatch(name.casefold()) is not None or (
        len(name) > 2 and role_of(name) in ("trajectory", "time", "field")
    )


def same_units(first: str | None, second: str | None) -> bool:
    """Tell whether two statements of units agree. Units that are not stated agree with any."""
    return first is None or second is None or _plain_units(first) == _plain_units(second)


_UNITS = {
    "K": "kelvin kelvins degk",
    "degC": "celsius degc degreec degreesc degreecelsius degreescelsius °c",
    "m": "meter meters metre metres",
    "s": "sec secs second seconds",
    "h": "hr hour hours",
    "d": "day days",
    "deg": "degree degrees degreenorth degreesnorth degreen degreesn degreeeast degreeseast degreee degreese",
    "1": "- none dimensionless nondimensional",
}


def _plain_units(units: str) -> str:
    units = re.sub(r"/\s*([A-Za-z]+)(\d?)", lambda m: f"{m[1]}-{m[2] or 1}", re.sub(r"\*\*|\^", "", units))
    units = re.sub(r"[\s_.*]", "", units)
    return next((plain for plain, words in _UNITS.items() if units.casefold() in words.split()), units)

"""Every family by name, and the text that describes them."""

from inspect import getdoc

from litepde.display import table
from litepde.errors import OptionError, choices
from litepde.problems.families import (
    airfoil,
    burgers,
    gray_scott,
    instabilities,
    kuramoto_sivashinsky,
    navier_stokes,
    rayleigh_benard,
    riemann,
    waves,
)
from litepde.problems.family import Family
from litepde.problems.grid import shape_text
from litepde.problems.parameters import Parameter

FAMILIES: dict[str, Family] = {
    family.name: family()
    for family in (
        riemann.Quadrants,
        riemann.CurvedPatches,
        riemann.UncertainInterfaces,
        instabilities.KelvinHelmholtz,
        instabilities.GaussianVortices,
        instabilities.RichtmyerMeshkov,
        riemann.MultiQuadrants,
        airfoil.Airfoil,
        navier_stokes.PiecewiseConstant,
        navier_stokes.ShearLayers,
        navier_stokes.KolmogorovFlow,
        gray_scott.GrayScott,
        burgers.Burgers,
        kuramoto_sivashinsky.KuramotoSivashinsky,
        waves.GaussianWaves,
        waves.AcousticScattering,
        rayleigh_benard.RayleighBenard,
    )
}


def find_family(name: str) -> Family:
    """Return a family by its name, which may be in capitals as the papers write it."""
    key = str(name).lower().replace("_", "-")
    if key not in FAMILIES:
        raise OptionError(f"There is no family of problems called {name!r}. {choices(key, FAMILIES)}")
    return FAMILIES[key]


def describe_family(family: Family) -> str:
    """Return a family's physics, fields, defaults and parameters."""
    summary, *details = (getdoc(family) or "").splitlines()
    static = f"; static: {', '.join(family.static)}" if family.static else ""
    timing = "steady" if family.steady else f"{family.frames} frames {family.time_step:g} apart"
    rows = [
        (f"--set {name}={_default(name, parameter)}", _meaning(parameter))
        for name, parameter in family.parameters.items()
    ]
    lines = [
        *filter(None, details),
        f"Fields: {', '.join(family.scalars + family.vectors)}{static}",
        f"Default: grid {' or '.join(map(shape_text, family.grids))}, {timing}",
        *table(rows).splitlines(),
    ]
    return "\n    ".join([f"{family.name}: {summary}", *lines])


def _default(name: str, parameter: Parameter) -> str:
    return "..." if parameter.default is None else str(parameter.parse(name, parameter.default))


def _meaning(parameter: Parameter) -> str:
    notes = [f"{default} in {axes}D" for axes, default in parameter.by_dimension.items()]
    if parameter.words and parameter.default != ",".join(parameter.words):
        notes.append(" or ".join(parameter.words))
    return f"{parameter.meaning} ({', '.join(notes)})" if notes else parameter.meaning

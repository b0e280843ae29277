"""The `simulate` command."""

from pathlib import Path
from typing import Annotated

from cyclopts import Parameter

from litepde import display
from litepde.errors import OptionError


def simulate(
    family: str | None = None,
    *,
    out: Path | None = None,
    trajectories: int = 64,
    grid: str | None = None,
    dimensions: int | None = None,
    frames: int | None = None,
    time_step: float | None = None,
    set: Annotated[tuple[str, ...], Parameter(negative=(), show_default=False)] = (),
    refine: int = 1,
    seed: int = 0,
    threads: int | None = None,
    list: Annotated[bool, Parameter(negative=())] = False,
    overwrite: Annotated[bool, Parameter(negative=())] = False,
    quiet: Annotated[bool, Parameter(negative=())] = False,
) -> None:
    """Simulate a family of problems, and write its trajectories to an HDF5 file in The Well's layout.

    Args:
        family: Which problem, such as gray-scott, ce-rp or ns-pwc. --list shows them all.
        out: The file to write. Defaults to FAMILY.h5.
        trajectories: How many to make.
        grid: Cells along every axis (64) or along each (64x48, 32x32x32).
        dimensions: 1, 2 or 3, for the families that allow a choice.
        frames: Frames per trajectory, the initial state included.
        time_step: Time between frames. The solver chooses its own, shorter steps.
        set: A parameter, as NAME=VALUE, or drawn per trajectory as NAME=LOW:HIGH or NAME=A,B,C. Repeatable.
        refine: Solve on a grid this many times finer, and average down.
        seed: Picks the initial states and the drawn parameters.
        threads: Defaults to OMP_NUM_THREADS if that is set, and otherwise to every core.
        list: Describe every family, or the one named, with its defaults and parameters.
        overwrite: Replace the file if it exists.
        quiet: Show no progress.
    """
    from litepde.problems import registry, simulation

    if list:
        families = [registry.find_family(family)] if family else registry.FAMILIES.values()
        display.show("\n\n".join(map(registry.describe_family, families)))
        return
    if family is None:
        raise OptionError(f"Name a family to simulate: {', '.join(registry.FAMILIES)}. --list describes them.")
    simulation.simulate(
        family,
        out=out or f"{registry.find_family(family).name}.h5",
        trajectories=trajectories,
        grid=grid,
        dimensions=dimensions,
        frames=frames,
        time_step=time_step,
        set=set,
        refine=refine,
        seed=seed,
        threads=threads,
        overwrite=overwrite,
        quiet=quiet,
    )

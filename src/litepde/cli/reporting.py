"""The `report` command."""

from pathlib import Path
from typing import Annotated

from cyclopts import Parameter

import litepde
from litepde import display
from litepde.cli.options import Loading, Reading, keywords


def report(
    folder: Annotated[str, Parameter(name="MODEL")],
    data: Annotated[list[str] | None, Parameter(name="DATA")] = None,
    /,
    *,
    out: str | None = None,
    tolerance: float = 0.1,
    horizon: int | None = None,
    given: int | None = None,
    rename: str | None = None,
    date: str | None = None,
    overwrite: bool = False,
    quiet: bool = False,
    loading: Loading | None = None,
    reading: Reading | None = None,
) -> None:
    """Write one self-contained HTML page on how far a model can be trusted.

    Args:
        folder: The model's folder.
        data: True data to score and show. Default: the held-out data, as the model's folder remembers it.
        out: The page to write. Default: report.html in the model's folder, or with DATA, MODEL-report.html here.
        tolerance: The error (VRMSE) that the verdict counts as acceptable.
        horizon: With DATA: score this many steps from each of many starts.
        given: With DATA: true frames at the start of each rollout.
        rename: NAME_IN_FILE=NAME, for variables that the model knows by another name.
        date: That of the first frame, for undated data and a model that is told the time of year or of day.
        overwrite: Replace the page if it exists. Without DATA and --out, the folder's own page is always replaced.
        quiet: Print nothing but errors.
    """
    from litepde.surrogate.folder import PAGE, SHIPPED

    model, home = litepde.load(folder, **keywords(loading)), Path(folder).expanduser()
    if out is None and not data and folder not in SHIPPED:
        out, overwrite = str(home / PAGE), True
    path = model.report(
        out or f"{home.resolve().name}-report.html",
        data[0] if data and len(data) == 1 else data or None,
        tolerance=tolerance,
        horizon=horizon,
        given=given,
        rename=rename,
        date=date,
        title=home.resolve().name,
        overwrite=overwrite,
        quiet=quiet,
        **keywords(reading),
    )
    display.say(f"Wrote {path}.", quiet=quiet)

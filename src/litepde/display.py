"""The only code that prints.

Results go to standard output; progress, notes and errors go to standard error. Text is never read as
markup, and control characters are escaped, since names come from users' files.
"""

import re
import sys
from collections.abc import Callable, Generator, Sequence
from contextlib import contextmanager

_CONTROL = re.compile(r"[\x00-\x09\x0b-\x1f\x7f-\x9f]")


def _plain(text: object) -> str:
    return _CONTROL.sub(lambda match: repr(match.group())[1:-1], str(text))


def show(result: object) -> None:
    """Print a command's result."""
    print(_plain(result), flush=True)  # noqa: T201


def say(message: object, *, quiet: bool = False) -> None:
    """Print a note on what is happening."""
    if not quiet:
        print(_plain(message), file=sys.stderr, flush=True)  # noqa: T201


def table(rows: Sequence[Sequence[str]], *, numbers: bool = False) -> str:
    """Lay rows out in columns. With `numbers`, every column but the first is aligned right."""
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return "\n".join(
        "  ".join(
            cell.rjust(width) if numbers and column else cell.ljust(width)
            for column, (cell, width) in enumerate(zip(row, widths, strict=True))
        ).rstrip()
        for row in rows
    )


@contextmanager
def progress(title: str, *, quiet: bool = False) -> Generator[Callable[[float, str], None]]:
    """Show a bar with the time left, and yield `update(fraction_done, status)`.

    Where standard error is not a terminal, such as a cluster's log, a line is printed for each tenth.
    """
    if quiet:
        yield lambda done, status: None
        return
    from rich import progress as bars
    from rich.console import Console

    console = Console(stderr=True)
    live = console.is_terminal or console.is_jupyter
    columns = (
        bars.TextColumn("{task.description}", markup=False),
        bars.BarColumn(bar_width=24),
        bars.TaskProgressColumn(),
        bars.TimeRemainingColumn(elapsed_when_finished=True),
        bars.TextColumn("{task.fields[status]}", markup=False),
    )
    with bars.Progress(*columns, console=console, refresh_per_second=2, disable=not live) as bar:
        task, tenths = bar.add_task(_plain(title), total=1.0, status=""), 0

        def update(done: float, status: str) -> None:
            nonlocal tenths
            bar.update(task, completed=done, status=_plain(status))
            if not live and int(done * 10) > tenths:
                tenths = int(done * 10)
                left = bar.tasks[0].time_remaining
                say(f"{title} {done:4.0%}  {f'{left:.0f} s left  ' if left else ''}{status}")

        yield update

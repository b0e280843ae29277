"""The only code that prints.

Results go to standard output; progress, notes and errors go to standard error. Text is never read as
markup, and control characters are escaped, since names come from users' files.
"""

import html
import re
import sys
from collections.abc import Callable, Generator, Sequence
from contextlib import contextmanager

_CONTROL = re.compile(r"[\x00-\x09\x0b-\x1f\x7f-\x9f]")


def plain(text: object) -> str:
    """Return the text with its control characters spelled out."""
    return _CONTROL.sub(lambda match: repr(match.group())[1:-1], str(text))


def show(result: object) -> None:
    """Print a command's result."""
    print(plain(result), flush=True)  # noqa: T201


def say(message: object, *, quiet: bool = False) -> None:
    """Print a note on what is happening."""
    if not quiet:
        print(plain(message), file=sys.stderr, flush=True)  # noqa: T201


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


def notebook(heading: str, rows: Sequence[Sequence[str]], notes: Sequence[str] = (), *, numbers: bool = False) -> str:
    """Return HTML for a notebook: a heading, a table and notes. With `numbers`, the first row names the columns."""

    def element(tag: str, text: str, side: str = "left") -> str:
        return f'<{tag} style="text-align: {side}">{html.escape(plain(text))}</{tag}>'

    def cell(row: int, column: int, text: str) -> str:
        tag = "th" if not column or (numbers and not row) else "td"
        return element(tag, text, "right" if numbers and column else "left")

    lines = [f"<tr>{''.join(cell(i, j, text) for j, text in enumerate(row))}</tr>" for i, row in enumerate(rows)]
    parts = [element("p", heading), "<table>", *lines, "</table>", *(element("p", note) for note in notes)]
    # These classes keep MathJax from typesetting names with dollar signs.
    return f'<div class="tex2jax_ignore mathjax_ignore">{"".join(parts)}</div>'


def counted(count: int, noun: str, plural: str | None = None) -> str:
    return f"{count:,} {noun if count == 1 else plural or f'{noun}s'}"


def percent(share: float) -> str:
    if share < 1e4:
        return f"{100 * share:.3g}%" if share < 9.99 else f"{100 * share:,.0f}%"
    return "over a million percent" if share < float("inf") else "not finite"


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
        task, tenths = bar.add_task(plain(title), total=1.0, status=""), 0

        def update(done: float, status: str) -> None:
            nonlocal tenths
            bar.update(task, completed=done, status=plain(status))
            if not live and int(done * 10) > tenths:
                tenths = int(done * 10)
                left = bar.tasks[0].time_remaining
                say(f"{title} {done:4.0%}  {f'{left:.0f} s left  ' if left else ''}{status}")

        yield update

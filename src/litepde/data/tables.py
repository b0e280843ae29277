"""Parameters from a CSV file with a row for each run."""

import csv
import re
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from litepde.data.formats import locate, open_binary
from litepde.data.naming import role_of
from litepde.data.numbering import Numbered, abridged, numbered, numbers_in
from litepde.data.stored import Contents
from litepde.errors import DataError

Columns = dict[str, list[str]]
_NAMING = re.compile(r"(?i)(file|folder|dir|directory|path|group|name|id|index|no|#|unnamed: 0)([ _]?(name|path|id))?")
_EXPECTED = "It needs a header, then a row for each run, with a column that names the run's file or folder."


def with_table(files: list[Contents], named: Any, found: Sequence[Path]) -> list[Contents]:
    """Give each file its row of the table that the user `named`, or else of those `found` beside the data."""
    if isinstance(named, str) and named.casefold() == "none":
        return files
    for path in found if named is None else [locate(named)]:
        # Logs and probes are CSV files too, so one that was only found must show that it lists the runs.
        expected = named is not None or bool(re.search(r"(?i)param|runs|cases", path.name))
        try:
            columns = _read(path)
        except DataError:
            if expected:
                raise
            columns = {}
        key, rows = _rows(files, columns)
        if key is None and columns and expected and len(files) == 1:
            rows = [list(range(len(next(iter(columns.values())))))]
        elif key is None and expected:
            raise DataError(
                f"No column of {path} ({', '.join(columns)}) names the runs, such as {files[0].name}. {_EXPECTED} "
                "Pass --table none to do without it."
            )
        if key or expected:
            files = _given(files, path, columns, key, rows)
        else:
            note = f"Ignored {path.name}: none of its columns names the runs."
            files = [files[0].noting(note), *files[1:]]
    return files


def _read(path: Path) -> Columns:
    try:
        with open_binary(path) as file:
            lines = file.read().decode("utf-8-sig").splitlines()
        lines = [line for line in lines if line.strip() and not re.match(r"#\s+\w+ \w+|sep=.$", line)]
        # Where spreadsheets write a decimal comma, they put semicolons between cells.
        delimiter = next((mark for mark in "\t;" if 2 * sum(mark in line for line in lines) > len(lines)), ",")
        cells = [
            [cell.strip() for cell in row] for row in csv.reader(lines, delimiter=delimiter, skipinitialspace=True)
        ]
    except FileNotFoundError as error:
        raise DataError(f"{path} does not exist. Check the path.") from error
    except (OSError, UnicodeError, csv.Error) as error:
        raise DataError(f"{path} cannot be read as a table ({error}). Save it as CSV in UTF-8.") from error
    cells = [row for row in cells if any(row)]
    # A title above the header fills one cell, the first. pandas leaves that one empty, above its index.
    first = next((at for at, row in enumerate(cells) if any(row[1:])), 0)
    header, *rows = cells[first if len(cells) > 2 * first else 0 :] or [[]]
    if long := [row for row in rows if any(row[len(header) :])]:
        raise DataError(
            f"{path} has {len(header)} heading(s), but more cells in the row {delimiter.join(long[0])!r}. Write "
            "numbers as in 1500 or 0.25, and give each column a heading."
        )
    rows = [row + [""] * len(header) for row in rows]
    columns = [(name or "index", [row[at] for row in rows]) for at, name in enumerate(header)]
    columns = [(name, values) for name, values in columns if any(values)]
    if not columns or len(dict(columns)) < len(columns):
        raise DataError(f"{path} has {'a heading twice' if columns else 'no rows'}. {_EXPECTED}")
    return dict(columns)


def _number(cell: str) -> float | None:
    try:
        return float(cell.replace("−", "-"))
    except ValueError:
        return {"true": 1.0, "false": 0.0}.get(cell.casefold())


def _spellings(name: str) -> set[str]:
    """Return the texts by which a table may name a file: any end of its path, or of a folder above it."""
    parts = re.split(r"[/\\]|, ", name.casefold())
    found = {"/".join(parts[start:stop]) for stop in range(1, len(parts) + 1) for start in range(stop)}
    found |= {re.sub(r"\.[a-z]\w*$", "", text) for text in found}
    return (
        found
        | {re.sub(r"[\W_]*([a-z]*[_=-]?)?\*.*", "", text) for text in found}
        | {re.sub(r"[\W_]*\*.*", "", text) for text in found}
    )


def _is_label(heading: str) -> bool:
    return bool(_NAMING.fullmatch(heading)) or (
        role_of(re.sub(r"(?i)[ _]?(name|no|number)$", "", heading) or heading) == "trajectory"
    )


def _rows(files: list[Contents], columns: Columns) -> tuple[str | None, list[list[int]]]:
    """Return the column that names most of the files, and the rows that it gives to each."""
    names = numbered([contents.name for contents in files])
    spellings = [_spellings(contents.name) for contents in files]
    best: tuple[tuple[int, bool], str | None, list[list[int]]] = ((0, True), None, [])
    for heading, cells in columns.items():
        numeric = all(_number(cell) is not None for cell in cells if cell)
        places: dict[object, list[int]] = {}
        for row, cell in enumerate(cells):
            text = cell.casefold().replace("\\", "/").removeprefix("./").rstrip("/")
            places.setdefault(_number(cell) if numeric else text, []).append(row)
        keys = [_identities(name, heading) for name in names] if numeric else spellings
        # The longest spelling is the most exact.
        hits = [max(places.keys() & own - {""}, key=lambda key: len(str(key)), default=None) for own in keys]
        rows = [[] if hit is None else places[hit] for hit in hits]
        if (score := (len(set(hits) - {None}), not numeric)) > best[0]:
            best = (score, heading, rows)
    return best[1:]


def _identities(name: Numbered, heading: str) -> set[Any]:
    """Return the number by which a column of numbers may name a file, as `Re` does `Re100.h5`."""
    numbers = name.numbers or numbers_in(name.pattern)[::-1]
    own = [number for number in numbers if number.label.casefold() == heading.casefold()]
    if not own and _is_label(heading):
        own = [number for number in numbers if number.counts == "trajectories"] or name.numbers[:1]
    return {number.value for number in own[:1]}


def _given(
    files: list[Contents], path: Path, columns: Columns, key: str | None, rows: list[list[int]]
) -> list[Contents]:
    if lacking := [contents.name for contents, own in zip(files, rows, strict=True) if not own]:
        raise DataError(
            f"The column {key} of {path} has no row for {abridged(lacking)}. Add one, or pass --table none."
        )
    used = sorted({row for own in rows for row in own})
    values, texts = {}, []
    for heading, cells in columns.items():
        numbers = [_number(cell) for cell in cells]
        wrong = [row for row in used if numbers[row] is None or not np.isfinite(numbers[row] or 0)]
        if _is_label(heading) or (wrong and heading == key):
            continue
        if not wrong:
            values[heading] = np.array(numbers, float)
        elif any(re.fullmatch(r"[-+−(]?[\d\s.,']*\d([eEdD][-+]?\d+)?[\s%)]*", cells[row]) for row in used):
            row = wrong[0]
            raise DataError(
                f"In {path}, {heading} is {cells[row]!r} for {columns[key][row] if key else f'row {row + 1}'}, "
                "which is not a plain number. Write each as in 1500 or 0.25, with no units or separators."
            )
        else:
            texts.append(heading)
    notes = [
        f"Took {', '.join(values) or 'nothing'} from {path.name}{'' if key else ', whose rows are taken in order'}."
    ]
    notes += [f"Left out {', '.join(texts)} of {path.name}: not numbers."] if texts else []
    given = [
        replace(contents, rows={**contents.rows, **{name: column[own] for name, column in values.items()}})
        for contents, own in zip(files, rows, strict=True)
    ]
    return [given[0].noting(*notes), *given[1:]]

"""Finding the data files in a folder, at any depth."""

from dataclasses import dataclass, field
from pathlib import Path

from litepde.data.formats import is_data, is_remote, is_store
from litepde.data.naming import PARTS
from litepde.data.numbering import abridged, natural
from litepde.data.stored import Part
from litepde.errors import DataError

TABLES = (".csv", ".tsv")
_INDEXES = (".pvd", ".series")


@dataclass
class Listing:
    """What a folder holds."""

    files: dict[Path, Part | None] = field(default_factory=dict)
    """Data, each with the part of the split that its folder names."""
    tables: list[Path] = field(default_factory=list)
    strays: list[str] = field(default_factory=list)

    def note(self, path: Path, name: str) -> None:
        """Record a file that is not data. Only a table at the top can describe the runs."""
        if path.suffix.lower() in TABLES and name == path.name:
            self.tables.append(path)
        else:
            self.strays.append(name)


def is_folder(path: Path) -> bool:
    """Tell whether this is a folder of data files, as opposed to a file or a store."""
    # A web server is asked about a folder by fetching it, which would be all of a file.
    return not (is_remote(path) and path.suffix) and path.is_dir() and not is_store(path)


def list_folder(root: Path) -> Listing:
    listing = Listing()
    try:
        _walk(root, "", None, listing, set())
    except OSError as error:
        raise DataError(f"A folder in {root} cannot be listed ({error}). Check its permissions.") from error
    if not listing.files:
        held = f"only {abridged([*listing.strays, *(t.name for t in listing.tables)])}"
        raise DataError(
            f"{root} holds {held if listing.strays or listing.tables else 'no files'}, and no data in a format that "
            "litepde reads, such as .npy, .npz, .mat, .h5 or .nc. Check the path."
        )
    return listing


def _walk(folder: Path, prefix: str, part: Part | None, listing: Listing, seen: set[Path]) -> None:
    if (real := folder if is_remote(folder) else folder.resolve()) in seen:
        return
    seen.add(real)
    entries = [entry for entry in folder.iterdir() if not entry.name.startswith((".", "__"))]
    entries.sort(key=lambda entry: natural(entry.name))
    names = {entry.name for entry in entries}
    if prefix and "plan.toml" in names:
        # A model that was saved among its data.
        listing.strays.append(prefix)
        return
    if indexes := [entry for entry in entries if entry.suffix.lower() in _INDEXES]:
        # A VTK index names the files beside and below it, which would otherwise count twice.
        entries = [*indexes, *(entry for entry in entries if entry.suffix.lower() in TABLES)]
    for entry in entries:
        if is_folder(entry):
            # Dedalus keeps what each process wrote in a folder named like the file that joins them.
            if not (f"{entry.name}.h5" in names and (entry / f"{entry.name}_p0.h5").exists()):
                _walk(entry, f"{prefix}{entry.name}/", PARTS.get(entry.name.casefold()) or part, listing, seen)
        elif is_data(entry):
            listing.files[entry] = part
        else:
            listing.note(entry, prefix + entry.name)

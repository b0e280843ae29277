"""The frames of a VTK file, a VTK series or an OpenFOAM case, each loaded as one PyVista mesh."""

import json
import re
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple
from urllib.parse import unquote
from xml.etree import ElementTree

import numpy as np
import pyvista

from litepde.data.formats import is_store
from litepde.data.formats.handles import Handle
from litepde.data.formats.places import local_copy
from litepde.data.formats.probes import lines_of
from litepde.errors import DataError

_ARRAY_HEADER = re.compile(
    rb"\n(?:(?:SCALARS|VECTORS|NORMALS|TENSORS) (\S+).*(?:\s+LOOKUP_TABLE.*)?|(\S+) \d+ \d+ [a-z]\w+)"
)


class Frame(NamedTuple):
    name: str
    time: float | None
    load: Callable[[], Any]


def frames_of(path: Path) -> list[Frame]:
    """Return the frames, earliest first."""
    suffix = path.suffix.lower()
    if suffix == ".foam" or is_store(path):
        return _case(path.parent if suffix == ".foam" else path)
    if suffix not in (".pvd", ".series"):
        return [Frame(str(path), None, partial(_load_files, [path.absolute()]))]
    if suffix == ".series":
        listed = [(entry["time"], entry["name"], "") for entry in json.loads(path.read_bytes())["files"]]
    else:
        entries = ElementTree.fromstring(path.read_bytes()).iter("DataSet")
        listed = [(e.get("timestep", 0), e.attrib["file"], (e.get("group"), e.get("part"))) for e in entries]
    # A part that is listed again for the same time, as after a restart, replaces the earlier one.
    parts: dict[float, dict[Any, Path]] = defaultdict(dict)
    for time, file, part in listed:
        parts[float(time)][part] = path.parent / file
    return [
        Frame(
            " and ".join(map(str, files.values())), time, partial(_load_files, [f.absolute() for f in files.values()])
        )
        for time, files in sorted(parts.items())
    ]


@contextmanager
def _strictly() -> Iterator[None]:
    """Raise what VTK would only print, before carrying on with part of the values."""
    with pyvista.vtk_verbosity("off"), pyvista.VtkErrorCatcher(send_to_logging=False) as caught:
        yield
    if events := caught.events:
        raise OSError(events[0].alert)


def _load_files(paths: Sequence[Path]) -> Any:
    for path in paths:
        if not path.exists():
            raise DataError(f"{path} does not exist. Restore it, or take it out of the series.")
    with _strictly():
        return _one_mesh([_read_file(local_copy(path)) for path in paths])


def _read_file(path: Path) -> Any:
    mesh: Any = pyvista.get_reader(path).read()
    # When a text file ends within an array, VTK says nothing and leaves the rest uninitialised.
    if path.suffix.lower() == ".vtk" and b"\nASCII" in (text := path.read_bytes())[:400].upper():
        for header in list(_ARRAY_HEADER.finditer(text))[-1:]:
            name = unquote(header[1] or header[2])
            sizes = [data[name].size for data in (mesh.point_data, mesh.cell_data) if name in data]
            if len(text[header.end() :].split()) < min(sizes, default=0):
                raise EOFError(f"it ends within {name}")
    return mesh


def _one_mesh(parts: Sequence[Any]) -> Any:
    """Join the parts, leaving out boundary patches, which have fewer dimensions than the rest."""
    meshes = [mesh for mesh in pyvista.MultiBlock(list(parts)).recursive_iterator(skip_none=True) if mesh.n_cells]
    if not meshes:
        raise OSError("it has no cells")
    dimensions = [mesh.GetCell(mesh.n_cells - 1).GetCellDimension() for mesh in meshes]
    meshes = [mesh for mesh, own in zip(meshes, dimensions, strict=True) if own == max(dimensions)]
    if len(meshes) > 1:
        return pyvista.MultiBlock(meshes).combine()
    return meshes[0] if lines_of(meshes[0]) else meshes[0].cast_to_unstructured_grid()


def _case(path: Path) -> list[Frame]:
    folder = local_copy(path, folder=True).absolute()
    layouts = ["reconstructed"] if any(folder.glob("constant/polyMesh/points*")) else []
    layouts += ["decomposed"] if (folder / "processor0").is_dir() else []
    if not layouts:
        raise DataError(f"{path} is an OpenFOAM case with no mesh of one region. Run it, or convert it with foamToVTK.")
    # A case that was run in parallel may have been reconstructed in part, or not at all.
    times = {layout: _case_reader(folder, layout).time_values for layout in layouts}
    layout = max(times, key=lambda layout: len(times[layout]))
    size = sum(file.stat().st_size for file in folder.glob("constant/polyMesh/*"))
    handle = Handle(lambda: {"reader": _case_reader(folder, layout)}, resident=8 * size)

    def load(time: float) -> Any:
        reader = handle.arrays()["reader"]
        with _strictly():
            reader.set_active_time_value(time)
            return _one_mesh([reader.read()["internalMesh"]])

    return [Frame(f"{path} at time {time:g}", time, partial(load, time)) for time in times[layout]]


def _case_reader(folder: Path, layout: str) -> Any:
    with pyvista.vtk_verbosity("off"), pyvista.VtkErrorCatcher(send_to_logging=False):
        reader = pyvista.POpenFOAMReader(str(folder / "system" / "controlDict"))
        reader.case_type = layout
        reader.cell_to_point_creation = False
        reader.disable_all_patch_arrays()
        reader.enable_patch_array("internalMesh")
    return reader


def stored_time(mesh: Any) -> float | None:
    """Return the time that a single file states, in the way of ParaView or of VisIt."""
    values = (np.ravel(mesh.field_data[name]) for name in ("TimeValue", "TIME", "time") if name in mesh.field_data)
    return next((float(value[0]) for value in values if value.size == 1), None)

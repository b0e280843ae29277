import json
import re
import shutil
import sys
from importlib.util import find_spec

import foam_case
import numpy as np
import pytest
from loopback import serving
from made_data import names

from litepde import open_dataset
from litepde.data.formats import is_store, read_path
from litepde.data.schema import Axis
from litepde.errors import DataError

pyvista = pytest.importorskip("pyvista")
TIMES = 0.5 * np.arange(4)


def linear(points, time=0.0):
    x, y, z = np.moveaxis(np.asarray(points, float), -1, 0)
    return 1 + 2 * x - 3 * y + 5 * z + time


def places(*lines):
    """Return (*grid, 3), with zero for the coordinates that are not given."""
    grids = np.meshgrid(*lines, indexing="ij")
    return np.stack([*grids, *[0 * grids[0]] * (3 - len(lines))], axis=-1)


def centres(length, count):
    return (np.arange(count) + 0.5) * length / count


def box(cells=(16, 8, 0)):
    return pyvista.ImageData(dimensions=np.add(cells, 1), spacing=(0.125,) * 3)


def holed(time=0.0):
    """Return distorted triangles on 2 × 1, less a square, with a linear field and a vector on their points."""
    mesh = box().cast_to_unstructured_grid()
    mesh = mesh.extract_cells(np.abs(mesh.cell_centers().points[:, :2] - 0.5).max(axis=1) > 0.25).triangulate()
    x, y, _ = mesh.points.T.copy()
    mesh.points[:, 0] += 0.04 * ((x > 1) & (x < 2)) * np.sin(9 * y)
    mesh.point_data["p"] = linear(mesh.points, time)
    mesh.point_data["U"] = mesh.points * (1, -2, 0) * (1 + time)
    return mesh


def write_series(folder, suffix, make=holed):
    files = {f"frame_{i}.vtu": time for i, time in enumerate(TIMES.tolist())}
    for name, time in files.items():
        make(time).save(folder / name)
    path, listed = folder / f"run{suffix}", list(files.items())[::-1]
    if suffix == ".pvd":
        entries = "".join(f'<DataSet timestep="{time}" file="{name}"/>' for name, time in listed)
        path.write_text(f'<VTKFile type="Collection"><Collection>{entries}</Collection></VTKFile>')
    else:
        path.write_text(json.dumps({"files": [{"name": name, "time": time} for name, time in listed]}))
    return path


def values(path, name, grid=None):
    return read_path(path, grid)[0].arrays[name].values()


@pytest.mark.parametrize("suffix", [".pvd", ".vtu.series"])
def test_a_series_is_sampled_exactly_for_linear_fields_with_the_solid_masked(tmp_path, suffix):
    data = open_dataset(write_series(tmp_path, suffix), grid=(24, 12))
    assert names(data.schema.fields) == ["p", "U_x", "U_y"]
    assert [variable.along for variable in data.schema.fields] == [(), ("x",), ("y",)]
    assert data.schema.clock.step == 0.5
    at = places(centres(2, 24), centres(1, 12))
    expected = np.array([[linear(at, t), at[..., 0] * (1 + t), -2 * at[..., 1] * (1 + t)] for t in TIMES])
    expected[..., np.abs(at[..., :2] - 0.5).max(axis=-1) < 0.25] = np.nan
    np.testing.assert_allclose(data.to_numpy()[0], expected, atol=1e-5)


@pytest.mark.parametrize("cells", [(16, 8, 0), (16, 8, 1), (16, 8, 4), (16, 0, 0)])
@pytest.mark.parametrize("suffix", [".vti", ".vtr", ".vts", ".vtu", ".vtk"])
def test_cell_values_come_back_unchanged_on_the_meshs_own_cells(tmp_path, suffix, cells):
    casts = {".vtr": "rectilinear", ".vts": "structured", ".vtu": "unstructured"}
    mesh = getattr(box(cells), f"cast_to_{casts[suffix]}_grid")() if suffix in casts else box(cells)
    mesh.cell_data["rho"] = rho = np.random.default_rng(0).random(mesh.n_cells)
    mesh.field_data["TimeValue"] = [2.5]
    mesh.save(path := tmp_path / f"a{suffix}")
    grid = tuple(count for count in cells if count > 1)
    arrays = read_path(path, grid if suffix in (".vts", ".vtu") else None)[0].arrays
    np.testing.assert_array_equal(arrays["rho"].values(), rho.reshape(grid, order="F")[None])
    np.testing.assert_allclose(arrays["x"].values(), centres(2, 16))
    assert arrays["time"].values().tolist() == [2.5]


@pytest.mark.parametrize("kind", ["image", "tetrahedra"])
def test_point_values_are_interpolated_in_three_dimensions(tmp_path, kind):
    mesh = box((8, 4, 6)) if kind == "image" else box((8, 4, 6)).to_tetrahedra()
    mesh.point_data["p"] = linear(mesh.points)
    mesh.save(tmp_path / "a.vtk")
    expected = linear(places(centres(1, 7), centres(0.5, 5), centres(0.75, 3)))
    np.testing.assert_allclose(values(tmp_path / "a.vtk", "p", (7, 5, 3))[0], expected, atol=1e-5)


def test_image_points_are_kept_as_they_are_with_blanked_ones_masked(tmp_path):
    mesh = box((16, 0, 8))
    mesh.point_data["U"] = mesh.points + np.array([0, 7, 0])
    mesh.point_data["vtkValidPointMask"] = (np.arange(mesh.n_points) != 20).astype(np.int8)
    mesh.save(tmp_path / "a.vti")
    arrays = read_path(tmp_path / "a.vti")[0].arrays
    expected = places(np.arange(17) / 8, np.arange(9) / 8)[..., :2]
    expected[3, 1] = np.nan
    np.testing.assert_array_equal(arrays["U"].values()[0], expected)
    assert arrays["U"].components == ("x", "z")
    assert np.nanmin(arrays["U_y"].values()) == 7


def test_a_models_points_are_used_exactly_and_another_domain_is_refused(tmp_path):
    holed().save(path := tmp_path / "a.vtu")
    x, y = np.linspace(0, 2, 8), np.linspace(1, 0, 4)
    axes = [Axis(name="y", coordinates=tuple(y)), Axis(name="x", coordinates=tuple(x))]
    expected = linear(places(x, y))
    expected[1:3, 1:3] = np.nan
    np.testing.assert_allclose(values(path, "p", axes)[0], expected.T, atol=1e-5)
    with pytest.raises(DataError, match="x from 0 to 2, but the model's points run from 0 to 4"):
        read_path(path, [axes[0], Axis(name="x", coordinates=tuple(2 * x))])


def test_frames_are_read_when_needed_and_a_fixed_mesh_is_searched_once(tmp_path, monkeypatch):
    searches, search = [], pyvista.PolyData.sample
    monkeypatch.setattr(pyvista.PolyData, "sample", lambda *a, **k: searches.append(1) or search(*a, **k))
    array = read_path(write_series(tmp_path, ".pvd"), (22, 11))[0].arrays["p"]
    (tmp_path / "frame_2.vtu").unlink()
    assert array.read((1, 0, 0)) - array.read((0, 0, 0)) == pytest.approx(0.5)
    assert len(searches) == 1
    with pytest.raises(DataError, match=r"frame_2\.vtu does not exist"):
        array.values()


def test_each_frame_of_a_changing_mesh_is_sampled_on_its_own_cells(tmp_path):
    def refined(time):
        mesh = pyvista.Plane(center=(1, 0.5, 0), i_size=2, i_resolution=3 + int(2 * time))
        mesh = mesh.cast_to_unstructured_grid()
        mesh.clear_data()
        mesh.point_data["p"] = linear(mesh.points, time)
        return mesh

    expected = [linear(places(centres(2, 9), centres(1, 5)), time) for time in TIMES]
    np.testing.assert_allclose(values(write_series(tmp_path, ".pvd", refined), "p", (9, 5)), expected, atol=1e-5)


@pytest.mark.parametrize("grid", [None, (8, 8, 8)])
def test_a_mesh_without_a_fitting_grid_is_refused_with_a_suggestion(tmp_path, grid):
    holed().save(tmp_path / "a.vtu")
    with pytest.raises(DataError, match=r"2D mesh .* x from 0 to 2, y from 0 to 1.*--grid 24,8"):
        read_path(tmp_path / "a.vtu", grid)


@pytest.mark.parametrize(("suffix", "binary"), [(".vtu", True), (".vtk", True), (".vtk", False)])
def test_a_truncated_file_is_named_and_nothing_is_printed(tmp_path, capfd, suffix, binary):
    holed().save(path := tmp_path / f"a{suffix}", binary=binary)
    path.write_bytes(path.read_bytes()[:-700])
    with pytest.raises(DataError, match=f"a{suffix} cannot be read"):
        read_path(path, (8, 8))
    assert capfd.readouterr() == ("", "")


def test_a_missing_extra_is_named(tmp_path, monkeypatch):
    holed().save(tmp_path / "a.vtu")
    monkeypatch.setitem(sys.modules, "pyvista", None)
    with pytest.raises(DataError, match=r"pip install '\.\[mesh\]'"):
        read_path(tmp_path / "a.vtu", (8, 8))


def internal_field(path):
    """Read a field from OpenFOAM's own text."""
    body = re.search(r"internalField\s+nonuniform List<\w+>\s*(\d+)\s*(.*?);", path.read_text(), re.DOTALL)
    return np.array(re.sub(r"[()]", " ", body[2]).split(), float).reshape(int(body[1]), -1)


@pytest.mark.slow
@pytest.mark.skipif(not shutil.which("icoFoam"), reason="OpenFOAM is not installed")
def test_a_real_openfoam_run_gives_the_solvers_own_numbers(tmp_path):
    case = foam_case.run_case(tmp_path / "case")
    foam_case.run_tool(case, "foamToVTK")
    foam_case.run_tool(case, "postProcess", "-func", "writeCellCentres", "-latestTime")
    assert is_store(case)
    data = open_dataset(case, grid=(32, 16), fields="U,p")
    assert names(data.schema.fields) == ["U_x", "U_y", "p"]
    assert (data.lengths, data.schema.clock.step) == ((21,), pytest.approx(0.1))
    assert any("Cx, Cy, Cz: not in every frame" in note for note in data.notes)
    frames = data.to_numpy()[0]
    i, j = (internal_field(case / "2/C")[:, :2] // foam_case.CELL).astype(int).T
    for frame, time in {3: "0.3", 20: "2"}.items():
        expected = np.full((3, 32, 16), np.nan)
        expected[:2, i, j] = internal_field(case / time / "U")[:, :2].T
        expected[2, i, j] = internal_field(case / time / "p")[:, 0]
        assert np.isnan(expected[:, 8:12, 6:10]).all()
        np.testing.assert_allclose(frames[frame], expected, rtol=1e-6, atol=1e-9)

    if find_spec("upath") and find_spec("aiohttp"):
        with serving(tmp_path) as server:
            fetched = open_dataset(f"http://{server.host}/case", grid=(32, 16), fields="U,p")
            np.testing.assert_array_equal(fetched.to_numpy()[0], frames)
    converted = open_dataset(next(case.glob("VTK/*.series")), grid=(32, 16), fields="U,p")
    np.testing.assert_allclose(converted.to_numpy()[0], frames, atol=1e-6)
    foam_case.run_tool(case, "decomposePar", "-time", "0:")
    for folder in case.glob("[12]*"):
        shutil.rmtree(folder)
    np.testing.assert_allclose(open_dataset(case, grid=(32, 16), fields="U,p").to_numpy()[0], frames, atol=1e-6)

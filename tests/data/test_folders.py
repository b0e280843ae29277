"""Folders, lists of files and HDF5 groups, whose right reading is the array that they were cut from."""

import h5py
import numpy as np
import pytest
from made_data import labelled, names, waves

from litepde import open_dataset
from litepde.data.matching import open_like
from litepde.data.numbering import natural
from litepde.errors import DataError, OptionError

U = waves(n=3, t=12, ny=10)
X, Y = np.arange(16) / 8, np.arange(10) / 4


def save(path, array=None, **arrays):
    path.parent.mkdir(parents=True, exist_ok=True)
    np.savez(path, **arrays) if arrays else np.save(path, array)


def same(data, expected):
    np.testing.assert_array_equal(data.to_numpy(), expected)


def noted(data, words):
    return any(words in note for note in data.notes)


def span(path, run, start, stop, **extra):
    u = U[run, start:stop]
    save(path, u=u[:, 0], v=u[:, 1], t=0.5 * np.arange(start, stop), x=X, y=Y, **extra)


def test_names_sort_by_their_numbers():
    ordered = ["t_-1.npy", "t_1e-3.npy", "t_0.25.npy", "t_0.5.npy", "t_2.npy", "t_10.npy"]
    assert sorted(set(ordered), key=natural) == ordered


def test_a_file_for_each_trajectory_among_strays(tmp_path):
    for run, number in enumerate((1, 2, 10)):
        span(tmp_path / f"run{number}.npz", run, 0, 12, Re=number)
    (tmp_path / "notes.txt").write_text("hello")
    (tmp_path / "._run1.npz").write_text("left by macOS")
    save(tmp_path / "statistics.npz", mean=np.zeros(2))
    data = open_dataset(tmp_path)
    same(data, U)
    assert [trajectory.parameters()[0] for trajectory in data] == [1, 2, 10]
    assert noted(data, "Ignored notes.txt")
    assert noted(data, "statistics.npz")
    listed = [path for path in sorted(tmp_path.iterdir()) if not path.name.startswith(".")]
    same(open_dataset(listed), U[[0, 2, 1]])


@pytest.mark.parametrize(
    "name",
    [
        "run{run}/frame_{frame}.npy",
        "case_{run}_step{frame:04}.npy",
        "step{frame}_seed{run}.npy",
        "Re{run}00/t={time}.npy",
        "run_{run}/step_{frame}/state.npy",
        "{letter}/snap{frame}.npy",
    ],
)
def test_bare_frames_are_grouped_and_ordered_by_name(tmp_path, name):
    for run, frame in np.ndindex(3, 12):
        save(tmp_path / name.format(run=run + 1, frame=frame, time=frame / 4, letter="abc"[run]), U[run, frame])
    data = open_dataset(tmp_path)
    same(data, U)
    assert data.schema.clock.step == (0.25 if "time" in name else None)
    same(open_dataset(tmp_path, frames="1::5"), U[:, 1::5])
    same(open_like(data.schema, tmp_path), U)


def test_unlabelled_frames_ask_for_the_option(tmp_path):
    for frame in range(12):
        save(tmp_path / f"{frame}.npy", U[0, frame])
    with pytest.raises(DataError, match="--files frames"):
        open_dataset(tmp_path)
    same(data := open_dataset(tmp_path, files="frames"), U[:1])
    same(open_like(data.schema, tmp_path), U[:1])
    same(open_dataset(tmp_path, axes="field,x,y"), U[:1])
    same(open_dataset(list(U[0]), files="frames"), U[:1])
    with pytest.raises(OptionError, match="spans"):
        open_dataset(tmp_path, files="span")


def frame(path, at, run=0):
    u = U[run, at]
    save(path, u=u[0], v=u[1], time=at / 2, x=X, y=Y, bed=np.add.outer(X, Y), nu=0.1, energy=at**2, step=7 * at)


def test_stored_times_order_frames_and_what_stays_is_static(tmp_path):
    for at in range(12):
        frame(tmp_path / f"out_{(5 * at) % 12}.npz", at)
    data = open_dataset(tmp_path)
    same(data, U[:1])
    schema = data.schema
    assert (names(schema.static), schema.parameters, schema.constants) == (["bed"], (), {"nu": 0.1})
    assert schema.clock.step == 0.5
    forced = open_dataset(tmp_path, forcing="energy")
    np.testing.assert_allclose(forced.trajectories[0].forcing().ravel(), np.arange(12) ** 2)
    same(open_like(forced.schema, tmp_path), U[:1])


@pytest.mark.parametrize("second", ["out_{number}.npz", "restart_{number}.npz", "again/out_{number}.npz"])
def test_frames_repeated_by_a_restart_count_once(tmp_path, second):
    for number, at in enumerate([*range(8), *range(5, 12)]):
        frame(tmp_path / ("out_{number}.npz" if number < 8 else second).format(number=number), at)
    data = open_dataset(tmp_path)
    same(data, U[:1])
    assert noted(data, "3 frame(s)")


def test_two_runs_numbered_as_one_series_are_refused(tmp_path):
    for run, at in np.ndindex(2, 6):
        frame(tmp_path / f"out_{6 * run + at}.npz", at, run)
    with pytest.raises(DataError, match=r"out_0.npz and .*out_6.npz are both at time 0.0 but differ"):
        open_dataset(tmp_path)


@pytest.mark.parametrize("time_axis", [False, True])
def test_a_missing_frame_is_not_passed_over(tmp_path, time_axis):
    for at in (0, 1, 2, 3, 5, 6):
        stored = {"u": U[0, at, :1], "axes": "time,x,y"} if time_axis else {"u": U[0, at, 0]}
        save(tmp_path / f"frame_{at}.npz", **stored)
    with pytest.raises(DataError, match=r"uneven.*time 3.*time 5.*--frames 0:4"):
        open_dataset(tmp_path)


@pytest.mark.parametrize("dropped", [False, True])
@pytest.mark.parametrize("style", ["%Y%m%d", "%Y-%m-%d"])
def test_a_netcdf_file_for_each_day(tmp_path, dropped, style):
    whole = labelled(n=1, t=6).isel(trajectory=0)
    whole["time"] = np.datetime64("2020-12-29", "ns") + np.arange(6) * np.timedelta64(1, "D")
    for at in range(6):
        day = whole.time[at].dt.strftime(style).item()
        whole.isel(time=at if dropped else [at]).to_netcdf(tmp_path / f"sea_{day}.nc", engine="h5netcdf")
    data = open_dataset(tmp_path)
    same(data, waves(n=1, t=6))
    assert (names(data.schema.static), data.schema.clock.step) == (["bed"], 1)
    np.testing.assert_array_equal(data.trajectories[0].times(), whole.time)


def test_spans_join_by_time_in_each_run(tmp_path):
    for run in range(3):
        for name, start, stop in (("b", 0, 6), ("c", 4, 9), ("a", 9, 12)):
            span(tmp_path / f"run{run}" / f"{name}.npz", run, start, stop, Re=run)
    data = open_dataset(tmp_path)
    same(data, U)
    same(open_dataset(tmp_path, frames="1::4"), U[:, 1::4])
    same(open_like(data.schema, sorted((tmp_path / "run1").iterdir())), U[1:2])
    assert [trajectory.parameters()[0] for trajectory in data] == [0, 1, 2]
    assert open_dataset(tmp_path, files="trajectories").lengths == (3, 6, 5) * 3


def test_an_ensemble_in_spans(tmp_path):
    for start in (0, 6):
        labelled(t=12, ny=10).isel(time=slice(start, start + 6)).to_netcdf(tmp_path / f"{start}.nc", engine="h5netcdf")
    same(open_dataset(tmp_path), U)


def test_runs_that_overlap_in_time_or_leave_a_gap_stay_apart(tmp_path):
    span(tmp_path / "out1.npz", 0, 0, 5)
    span(tmp_path / "out2.npz", 1, 2, 7)
    span(tmp_path / "out3.npz", 1, 9, 12)
    data = open_dataset(tmp_path)
    assert data.lengths == (5, 5, 3)
    assert noted(data, "gap in time")


def test_spans_that_differ_in_a_parameter_need_a_word(tmp_path):
    span(tmp_path / "out1.npz", 0, 0, 6, Re=1.0)
    span(tmp_path / "out2.npz", 0, 6, 12, Re=2.0)
    with pytest.raises(DataError, match=r"another Re.*--files spans"):
        open_dataset(tmp_path)
    same(open_dataset(tmp_path, files="spans"), U[:1])


def test_files_without_times_that_seem_to_follow_on_are_ambiguous(tmp_path):
    for number in range(2):
        save(tmp_path / "a" / f"data_{number}.npy", U[:1, 6 * number : 6 * number + 6])
        save(tmp_path / "b" / f"part_{number}.npy", U[:1, 5 * number : 6 * number + 6])
        save(tmp_path / "c" / f"data_{number}.npy", U[number : number + 1])
    with pytest.raises(DataError, match=r"--files spans.*--files trajectories"):
        open_dataset(tmp_path / "a")
    same(open_dataset(tmp_path / "a", files="spans"), U[:1])
    assert open_dataset(tmp_path / "a", files="trajectories").lengths == (6, 6)
    same(open_dataset(tmp_path / "b"), U[:1])
    same(open_dataset(tmp_path / "c"), U[:2])


def test_a_file_for_each_variable(tmp_path):
    for run in range(3):
        for at, name in enumerate("uv"):
            save(tmp_path / "runs" / f"run{run}" / f"{name}.npy", U[run, :, at])
        save(tmp_path / "runs" / f"run{run}" / "t.npy", np.arange(12) / 10)
    save(tmp_path / "runs" / "x.npy", X)
    save(tmp_path / "runs" / "bed.npy", np.add.outer(X, Y))
    data = open_dataset(tmp_path / "runs", axes="time,x,y", static="bed")
    same(data, U)
    assert (names(data.schema.fields), data.schema.clock.step) == (["u", "v"], 0.1)
    assert data.schema.axes[0].coordinates == tuple(X)
    np.testing.assert_array_equal(data.trajectories[2].static()[0], np.add.outer(X, Y))


@pytest.mark.parametrize("separator", "_/")
def test_a_file_for_each_variable_and_frame(tmp_path, separator):
    for at, field in np.ndindex(12, 2):
        save(tmp_path / f"{'uv'[field]}{separator}step{at}.npy", U[0, at, field])
    same(open_dataset(tmp_path), U[:1])


def test_each_run_has_its_own_grid_file(tmp_path):
    for run in range(2):
        save(tmp_path / f"run{run}" / "grid.npz", x=X, y=Y, bed=U[run, 0, 1], Re=run)
        for at in range(4):
            save(tmp_path / f"run{run}" / f"out{at}.npz", u=U[run, at, 0])
    data = open_dataset(tmp_path, static="bed")
    same(data, U[:2, :4, :1])
    np.testing.assert_array_equal([trajectory.static()[0] for trajectory in data], U[:2, 0, 1])
    assert [trajectory.parameters()[0] for trajectory in data] == [0, 1]


def test_files_numbered_as_runs_need_no_trajectory_axis(tmp_path):
    for run in range(3):
        save(tmp_path / f"traj_{run}.npy", U[run])
    same(open_dataset(str(tmp_path / "traj_*.npy")), U)


def test_a_steady_sample_in_each_file_is_not_taken_for_many_lines(tmp_path):
    for run in range(3):
        save(tmp_path / f"{run}.npz", a=U[run, 0, 0], u=U[run, 0, 1])
    with pytest.raises(DataError, match="--axes x,y"):
        open_dataset(tmp_path, inputs="a", targets="u")
    same(open_dataset(tmp_path, inputs="a", targets="u", axes="x,y"), U[:, :1, 1:])


def test_a_netcdf_file_for_each_variable(tmp_path):
    for name in "uv":
        labelled(t=12, ny=10)[[name]].to_netcdf(tmp_path / f"{name}_model.nc", engine="h5netcdf")
    same(open_dataset(tmp_path), U)


@pytest.mark.parametrize("path", ["run_{run}/step_{at}/{name}", "{run}/{name}/{at}", "sim{run}/{name}_{at:04}"])
def test_hdf5_groups_for_runs_and_frames(tmp_path, path):
    with h5py.File(tmp_path / "all.h5", "w") as file:
        file["x"], file["y"] = X, Y
        for run, at, field in np.ndindex(3, 12, 2):
            node = file.create_dataset(path.format(run=run, at=at, name="uv"[field]), data=U[run, at, field])
            (node.parent if "step" in path else node).attrs["time"] = at / 8
            file[node.name.split("/")[1]].attrs["Re"] = 10.0 * run
    data = open_dataset(tmp_path / "all.h5")
    same(data, U)
    assert ([t.parameters().tolist() for t in data], data.schema.clock.step) == ([[0], [10], [20]], 0.125)


def test_folders_named_for_a_split(tmp_path):
    for run, part in enumerate(("test", "train", "val")):
        span(tmp_path / part / "a.npz", run, 0, 12)
    assert [trajectory.split for trajectory in open_dataset(tmp_path)] == ["test", "train", "valid"]
    for data in (open_dataset(tmp_path / "test"), open_dataset(tmp_path, split="test")):
        same(data, U[:1])
        assert data.trajectories[0].split is None
    with pytest.raises(DataError, match="no split of its own"):
        open_dataset(U, split="test")


@pytest.mark.parametrize("damage", [lambda data: data[:200], lambda data: b"", lambda data: bytes(len(data))])
def test_a_corrupt_file_among_many_is_named(tmp_path, damage):
    for at in range(12):
        frame(tmp_path / f"out_{at}.npz", at)
    (bad := tmp_path / "out_7.npz").write_bytes(damage(bad.read_bytes()))
    with pytest.raises(DataError, match=r"out_7\.npz"):
        open_dataset(tmp_path)


def test_a_frame_of_another_shape_is_named(tmp_path):
    for at in range(4):
        save(tmp_path / f"frame_{at}.npy", U[0, at, :, : 16 - (at == 2)])
    with pytest.raises(DataError, match=r"frame_2.npy has an array of shape \(2, 15, 10\)"):
        open_dataset(tmp_path)


def test_an_empty_folder_and_a_model_among_the_data(tmp_path):
    with pytest.raises(DataError, match="holds no files"):
        open_dataset(tmp_path)
    span(tmp_path / "a.npz", 0, 0, 12)
    span(tmp_path / "model" / "sample.npz", 1, 0, 12)
    (tmp_path / "model" / "plan.toml").touch()
    (tmp_path / "loop").symlink_to(tmp_path)
    same(open_dataset(tmp_path), U[:1])


@pytest.mark.slow
def test_frames_are_read_only_when_asked_for(tmp_path, monkeypatch):
    for at in range(250):
        with h5py.File(tmp_path / f"frame_{at}.h5", "w") as file:
            file["u"] = U[0, at % 12, 0]
    read, original = set(), h5py.Dataset.__getitem__
    monkeypatch.setattr(h5py.Dataset, "__getitem__", lambda *a: read.add(a[0].file.filename) or original(*a))
    assert open_dataset(tmp_path).lengths == (250,)
    assert 0 < len(read) < 150


def test_a_bare_arrays_fields_take_any_names():
    u = waves(fields=3)
    for given in ("u,flat,frozen", "u_1,u,b"):
        data = open_dataset(u, fields=given)
        assert names(data.schema.fields) == given.split(",")
        same(data, u)
    same(open_dataset(u, fields="u_2,u_0,u_1"), u[:, :, [2, 0, 1]])
    assert names(open_dataset({"u": u}, fields="u,v,w").schema.fields) == ["u", "v", "w"]


def test_a_remote_folder_with_its_table(tmp_path):
    upath = pytest.importorskip("upath")
    for run in range(3):
        span(tmp_path / f"run{run}" / "out.npz", run, 0, 12)
    (tmp_path / "sweep.csv").write_text("run,Re\n0,5\n1,6\n2,7\n")
    remote = upath.UPath(f"memory://{tmp_path.name}")
    for path in tmp_path.rglob("*.*"):
        (remote / path.relative_to(tmp_path).as_posix()).write_bytes(path.read_bytes())
    data = open_dataset(str(remote))
    same(data, U)
    assert [trajectory.parameters()[0] for trajectory in data] == [5, 6, 7]


def test_frames_that_are_numbered_as_runs_are_starts_until_the_user_says(tmp_path):
    u = waves()[0]
    for at in range(4):
        with h5py.File(tmp_path / f"case_{4 * at}.h5", "w") as file:
            file["u"], file["time"] = u[at : at + 1, 0], [0.5 * at]
            for dim, name in zip(file["u"].dims, ("time", "x", "y"), strict=False):
                dim.label = name
    assert open_dataset(tmp_path).lengths == (1, 1, 1, 1)
    assert np.array_equal(open_dataset(tmp_path, files="frames").to_numpy(), u[None, :4, :1])

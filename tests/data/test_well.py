"""The Well's layout, against the_well's own writer and loader where it is installed."""

import h5py
import numpy as np
import pytest
from made_data import names

from litepde import open_dataset, simulate
from litepde.data.splits import split
from litepde.errors import DataError

N, T, X, Y = 2, 5, 8, 6
SHAPES = {
    "pressure": (N, T, X, Y),
    "density": (N, T, X, Y),
    "speed": (N, 1, Y),
    "velocity": (N, T, X, Y, 2),
    "D": (N, T, X, Y, 2, 2),
}
GROUPS = {"t0_fields": ["pressure", "speed", "density"], "t1_fields": ["velocity"], "t2_fields": ["D"]}


def write(path, *, gamma=1.4, frames=T, absent_axis=False, flat_tensor=False):
    rng, values = np.random.default_rng(0), {}
    with h5py.File(path, "w") as file:
        file.attrs.update(dataset_name="made", grid_type="cartesian", n_spatial_dims=2, n_trajectories=N)
        file.attrs.update(simulation_parameters=["gamma"], gamma=gamma)

        def put(name, array, sample=False, time=False):
            file[name] = array
            file[name].attrs.update(sample_varying=sample, time_varying=time)

        put("dimensions/time", np.arange(N)[:, None] + np.arange(frames, dtype="f4") / 4, sample=True)
        put("dimensions/x", np.linspace(0, 1, X, dtype="f4"))
        put("dimensions/y", np.linspace(0, 2, Y, dtype="f4"))
        file["dimensions"].attrs["spatial_dims"] = ["x", "y"]
        put("scalars/gamma", [gamma] if absent_axis else gamma)
        file["scalars"].attrs["field_names"] = ["gamma"]
        for group, fields in GROUPS.items():
            for name in fields:
                stored = rng.normal(size=SHAPES[name]).astype("f4")
                stored = values[name] = stored if name == "speed" else stored[:, :frames]
                if name == "speed" and absent_axis:
                    stored = stored[:, 0]
                if name == "D" and flat_tensor:
                    stored = stored.reshape(N, frames, X, Y, 4)
                put(f"{group}/{name}", stored, sample=True, time=name != "speed")
                file[f"{group}/{name}"].attrs["dim_varying"] = [name != "speed", True]
            file[group].attrs["field_names"] = fields
        for name, kind, mask in [("x", "PERIODIC", np.arange(X) % (X - 1) == 0), ("y", "wall", np.arange(Y) == 0)]:
            file[f"boundary_conditions/{name}/mask"] = mask
            file[f"boundary_conditions/{name}"].attrs.update(bc_type=kind, associated_dims=[name])
    return values


@pytest.mark.parametrize("quirks", [{}, {"absent_axis": True, "flat_tensor": True}])
def test_channels_boundaries_and_broadcasting(tmp_path, quirks):
    values = write(tmp_path / "a.hdf5", **quirks)
    data = open_dataset(tmp_path / "a.hdf5")
    schema = data.schema
    assert " ".join(names(schema.fields)) == "pressure density velocity_x velocity_y D_xx D_xy D_yx D_yy"
    assert (schema.fields[3].along, schema.fields[5].along) == (("y",), ("x", "y"))
    np.testing.assert_array_equal(data.to_numpy()[:, :, 5], values["D"][..., 0, 1])
    np.testing.assert_array_equal(data.trajectories[1].static()[0], np.broadcast_to(values["speed"][1], (X, Y)))
    assert [axis.boundaries for axis in schema.axes] == [("periodic", "periodic"), ("wall", "open")]
    assert (schema.clock.step, data.trajectories[1].times()[0], schema.constants) == (0.25, 1, {"gamma": 1.4})
    chosen = open_dataset(tmp_path / "a.hdf5", fields="velocity,D_yx")
    np.testing.assert_array_equal(chosen.to_numpy(), data.to_numpy()[:, :, [2, 3, 6]])


def test_files_differ_in_parameters_and_length(tmp_path):
    write(tmp_path / "a.hdf5")
    write(tmp_path / "b.hdf5", gamma=1.3, frames=3)
    data = open_dataset(sorted(tmp_path.iterdir()))
    assert data.lengths == (5, 5, 3, 3)
    assert [trajectory.parameters()[0] for trajectory in data] == [1.4, 1.4, 1.3, 1.3]


def test_flags_that_contradict_the_shape_are_named(tmp_path):
    write(tmp_path / "a.hdf5")
    with h5py.File(tmp_path / "a.hdf5", "a") as file:
        file["t0_fields/density"].attrs["time_varying"] = False
    with pytest.raises(DataError, match=r"density in .* has shape"):
        open_dataset(tmp_path / "a.hdf5")


@pytest.mark.slow
@pytest.mark.parametrize("writer", ["ours", "theirs"])
def test_the_wells_loader_gives_the_same_numbers(tmp_path, writer):
    loader = pytest.importorskip("the_well.data").WellDataset
    theirs = pytest.importorskip("the_well.utils.dummy_data").write_dummy_data
    (write if writer == "ours" else theirs)(str(tmp_path / "a.hdf5"))
    data = open_dataset(tmp_path / "a.hdf5")
    peer = loader(path=str(tmp_path), n_steps_input=1, n_steps_output=data.lengths[0] - 1, use_normalization=False)
    assert names(data.schema.fields) == [name for group in peer.metadata.field_names.values() for name in group]
    for index, trajectory in enumerate(data):
        sample = peer[index]
        frames = np.concatenate([sample["input_fields"], sample["output_fields"]])
        np.testing.assert_array_equal(trajectory.frames(), np.moveaxis(frames, -1, 1))
        np.testing.assert_array_equal(trajectory.static(), np.moveaxis(sample["constant_fields"].numpy(), -1, 0))
        np.testing.assert_allclose(list(data.schema.constants.values()), sample["constant_scalars"])
    codes = [[["wall", "open", "periodic"].index(side) for side in axis.boundaries] for axis in data.schema.axes]
    assert codes == sample["boundary_conditions"].tolist()


def tree(root, writer=write):
    """Write a dataset as The Well ships it. Each file has its own gamma."""
    for part, numbers in {"train": (2, 10), "valid": (3,), "test": (4,)}.items():
        (root / "data" / part).mkdir(parents=True)
        for number in numbers:
            writer(root / "data" / part / f"made_chunk_{number}.hdf5", gamma=number)
    (root / "stats.yaml").write_text("mean: {}")
    return root


def test_the_directory_tree_gives_the_split_and_the_file_order(tmp_path):
    root = tree(tmp_path / "made")
    for path in (root, root / "data"):
        parts = split(open_dataset(path))
        found = [[t.parameters()[0] for t in part] for part in (parts.train, parts.valid, parts.test)]
        assert found == [[10, 10, 2, 2], [3, 3], [4, 4]]
    assert [t.split for t in open_dataset(root / "data" / "test")] == [None, None]


@pytest.mark.slow
@pytest.mark.parametrize("writer", ["theirs", "rayleigh-benard", "acoustic-scattering"])
def test_the_wells_loader_reads_a_tree_as_we_do(tmp_path, writer):
    loader = pytest.importorskip("the_well.data").WellDataset
    theirs = pytest.importorskip("the_well.utils.dummy_data").write_dummy_data

    def made(path, gamma):
        if writer == "theirs":
            theirs(str(path))
        else:
            simulate(writer, out=path, trajectories=2, grid=16, frames=3, seed=gamma, quiet=True)

    root = tree(tmp_path / "made", made)
    for part in ("train", "valid", "test"):
        data = open_dataset(root, split=part)
        steps = {"n_steps_input": 1, "n_steps_output": data.lengths[0] - 1}
        peer = loader(path=str(root / "data" / part), use_normalization=False, **steps)
        assert len(peer) == len(data)
        for index, trajectory in enumerate(data):
            frames = np.concatenate([peer[index]["input_fields"], peer[index]["output_fields"]])
            np.testing.assert_array_equal(trajectory.frames(), np.moveaxis(frames, -1, 1))

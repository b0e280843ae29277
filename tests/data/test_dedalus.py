"""Dedalus's snapshot sets: built by hand, and from a real run if DEDALUS_PYTHON names a Python that has it."""

import os
import subprocess

import h5py
import numpy as np
import pytest
from made_data import names

from litepde import open_dataset
from litepde.errors import DataError

RUN = """
import numpy as np, dedalus.public as d3
coordinates = d3.CartesianCoordinates("x", "z")
space = d3.Distributor(coordinates, dtype=np.float64)
bases = d3.RealFourier(coordinates["x"], 16, (0, 4)), d3.ChebyshevT(coordinates["z"], 12, (0, 1))
x, z = space.local_grids(*bases)
dx = lambda field: d3.Differentiate(field, coordinates["x"])
for mode, steps in (("overwrite", 100), ("append", 70)):
    b, u = space.Field(name="b", bases=bases), space.VectorField(coordinates, name="u", bases=bases)
    problem = d3.IVP([b, u], namespace={"b": b, "u": u, "dx": dx})
    problem.add_equation("dt(b) + dx(b) = 0")
    problem.add_equation("dt(u) + u = 0")
    solver = problem.build_solver(d3.RK443)
    b["g"], u["g"][0], u["g"][1] = np.sin(np.pi * x / 2) * z, np.cos(np.pi * x / 2), z**2
    if mode == "append":
        solver.load_state("snapshots/snapshots_s9.h5", 0)
    handler = solver.evaluator.add_file_handler("snapshots", iter=5, max_writes=2, mode=mode, parallel="virtual")
    handler.add_tasks(solver.state)
    handler.add_task(d3.Integrate(b * b), name="energy")
    handler.add_task(b, layout="c", name="modes")
    for _ in range(steps):
        solver.step(0.01)
"""


def exact(t, x, z):
    """Return (time, field, x, z) of b, which is carried along x, and of the vector u, which decays."""
    t, x, z = np.meshgrid(t, x, z, indexing="ij")
    return np.stack([np.sin(np.pi * (x - t) / 2) * z, np.cos(np.pi * x / 2) * np.exp(-t), z**2 * np.exp(-t)], axis=1)


def check(folder, frames):
    data = open_dataset(folder)
    x, z = data.schema.axes
    assert (data.lengths, data.schema.clock.step) == ((frames,), pytest.approx(0.05))
    assert (names(data.schema.fields), data.schema.fields[2].along) == (["b", "u_x", "u_z"], ("z",))
    assert (x.periodic, z.periodic, z.even, data.schema.parameters) == (True, False, False, ())
    np.testing.assert_allclose(
        data.to_numpy()[0], exact(np.arange(frames) / 20, x.coordinates, z.coordinates), atol=1e-5
    )


def write(path, times):
    points = {"x": np.arange(16) / 4, "z": (1 - np.cos(np.pi * (np.arange(12) + 0.5) / 12)) / 2}
    values = exact(times, *points.values())
    with h5py.File(path, "w") as file:
        file.attrs.update(handler_name="snapshots", set_number=int(path.stem.rpartition("s")[2]), writes=len(times))
        scales = {dim: file.create_dataset(f"scales/{dim}_hash_0", data=own) for dim, own in points.items()}
        scales["t"] = file.create_dataset("scales/sim_time", data=times)
        file["scales/timestep"] = np.full(len(times), 0.01)
        for name, array in {"b": values[:, 0], "u": values[:, 1:], "modes": values[:, 0]}.items():
            task = file.create_dataset(f"tasks/{name}", data=array)
            task.attrs["grid_space"] = [name != "modes"] * 2
            for axis, label in {0: "t", array.ndim - 2: "x", array.ndim - 1: "z"}.items():
                task.dims[axis].label = label
                task.dims[axis].attach_scale(scales[label])


def test_sets_join_into_one_run(tmp_path):
    for number, (start, stop) in {
        1: (0, 4),
        2: (4, 8),
        3: (8, 10),
        9: (4, 8),
        10: (7, 11),
        11: (11, 12),
        12: (12, 12),
    }.items():
        write(tmp_path / f"snapshots_s{number}.h5", np.arange(start, stop) / 20)
    check(tmp_path, 12)


def test_one_process_share_is_refused(tmp_path):
    write(path := tmp_path / "snapshots_s1.h5", np.arange(3) / 20)
    with h5py.File(path, "a") as file:
        file["tasks/b"].attrs["global_shape"] = (16, 24)
    with pytest.raises(DataError, match="one process's share of b"):
        open_dataset(path)


@pytest.mark.slow
@pytest.mark.skipif("DEDALUS_PYTHON" not in os.environ, reason="DEDALUS_PYTHON is not set")
def test_a_real_restarted_run_matches_the_exact_solution(tmp_path):
    subprocess.run([os.environ["DEDALUS_PYTHON"], "-c", RUN], cwd=tmp_path, check=True)
    check(tmp_path / "snapshots", 30)

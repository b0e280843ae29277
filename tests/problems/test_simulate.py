"""`simulate` as users meet it: files, reproducibility, parameters and mistakes."""

import json
import subprocess
import sys
import tracemalloc
from pathlib import Path

import h5py
import numpy as np
import pytest

from litepde import open_dataset, simulate
from litepde.errors import OptionError, OutputError
from litepde.problems.registry import FAMILIES
from litepde.problems.solvers.exponential import PeriodicFamily

QUICK = {
    "se-af": {"grid": "40x32", "frames": None, "trajectories": 2, "set": "mach=0.5:0.6"},
    "rayleigh-benard": {"grid": "16x18", "set": {"length": 1, "Rayleigh": "3e3:6e3"}},
    "gray-scott": {"time_step": 10, "set": {"length": 0.25}},
    "burgers": {"set": {"viscosity": "0.05:0.1"}},
    "kuramoto-sivashinsky": {"grid": (64,), "set": {"length": 22, "warmup": 1, "viscosity": "1:1.5"}},
}


def small(name, **options):
    defaults = {"trajectories": 3, "grid": "20x16", "frames": 3, "quiet": True, **QUICK.get(name, {})}
    return simulate(name, **{**defaults, **options})


@pytest.mark.parametrize("name", FAMILIES)
def test_a_file_reads_back_as_the_dataset_made_in_memory(name, tmp_path):
    held, written = small(name), small(name, out=tmp_path / "data.h5", threads=2)
    assert written.schema.model_dump(exclude={"stored_axes"}) == held.schema.model_dump(exclude={"stored_axes"})
    assert written.schema.steady == (name == "se-af")
    for ours, theirs in zip(held, written, strict=True):
        for part in ("frames", "static", "parameters", "times", "forcing"):
            np.testing.assert_array_equal(getattr(ours, part)(), getattr(theirs, part)())
    assert [path.name for path in tmp_path.iterdir()] == ["data.h5"]


@pytest.mark.parametrize("name", [name for name in FAMILIES if name != "se-af"])
def test_a_trajectory_depends_on_its_seed_and_number_alone(name, monkeypatch):
    together = small(name, trajectories=5, threads=1).to_numpy()
    np.testing.assert_array_equal(small(name, trajectories=3, threads=2).to_numpy(), together[:3])
    monkeypatch.setattr(PeriodicFamily, "batch_size", lambda self, grid: 1)
    np.testing.assert_array_equal(small(name, trajectories=5, threads=3).to_numpy(), together)
    assert not np.array_equal(together[0], together[1])
    assert not np.array_equal(together[:, 0], together[:, -1])
    assert not np.array_equal(small(name, trajectories=1, seed=1).to_numpy()[0], together[0])


@pytest.mark.parametrize("name", ["gray-scott", "burgers", "kuramoto-sivashinsky"])
@pytest.mark.parametrize("grid", [(36,), (18, 16), (16, 17, 18)])
def test_spectral_families_run_alike_in_every_dimension_and_batch(name, grid, tmp_path):
    options = {"grid": grid, "frames": 2, "refine": 2 if len(grid) < 3 else 1}
    options |= {"set": {"length": 8, "warmup": 0}} if name == "kuramoto-sivashinsky" else {}
    data = small(name, out=tmp_path / "data.h5", threads=1, **options)
    assert data.schema.grid == grid
    np.testing.assert_array_equal(data.to_numpy(), small(name, threads=3, **options).to_numpy())


@pytest.mark.parametrize("name", ["ce-crp", "ns-pwc", "ns-sl", "acoustic-scattering", "wave-gauss"])
def test_refining_averages_the_same_problem_down(name):
    coarse, refined, fine = (
        small(name, grid=grid, refine=refine, trajectories=1, frames=2).to_numpy()[0, :, 0]
        for grid, refine in ((64, 1), (64, 2), (128, 1))
    )
    np.testing.assert_allclose(refined, fine.reshape(2, 64, 2, 64, 2).mean(axis=(2, 4)), atol=1e-6)
    assert 0 < np.std(coarse - refined) < 0.3 * np.std(refined)


def test_a_grid_too_coarse_for_the_physics_is_solved_on_a_finer_one(capsys):
    coarse = simulate("gray-scott", trajectories=1, grid=16, frames=2).to_numpy()
    assert "at 16x16, averaged down from 64x64" in capsys.readouterr().err
    fine = simulate("gray-scott", trajectories=1, grid=64, frames=2, quiet=True).to_numpy()
    np.testing.assert_allclose(coarse, fine.reshape(1, 2, 2, 16, 4, 16, 4).mean(axis=(4, 6)), atol=1e-6)


@pytest.mark.parametrize("name", ["euler-quadrants", "acoustic-scattering", "rayleigh-benard", "burgers"])
@pytest.mark.slow
def test_the_wells_own_loader_reads_our_files(name, tmp_path):
    loader = pytest.importorskip("the_well.data")
    data = small(name, out=tmp_path / "data.hdf5", frames=2)
    well = loader.WellDataset(path=str(tmp_path), n_steps_input=1, n_steps_output=1, use_normalization=False)
    assert len(well) == len(data)
    assert well.metadata.field_names[0] + well.metadata.field_names[1] == [f.name for f in data.schema.fields]
    sample, trajectory = well[2], data.trajectories[2]
    np.testing.assert_array_equal(sample["output_fields"][0], np.moveaxis(trajectory.frames()[1], 0, -1))
    codes = [[("wall", "open", "periodic").index(side) for side in axis.boundaries] for axis in data.schema.axes]
    assert sample["boundary_conditions"].tolist() == codes
    if data.schema.static:
        np.testing.assert_array_equal(sample["constant_fields"], np.moveaxis(trajectory.static(), 0, -1))
    else:
        np.testing.assert_allclose(sample["constant_scalars"][:1], trajectory.parameters()[:1])


@pytest.mark.parametrize("given", [(1.2, 1.6), "1.2:1.6", " 1.2 : 1.6 "])
def test_a_range_is_drawn_per_trajectory_and_leaves_the_start_alone(given):
    data = small("ce-rp", trajectories=20, frames=1, parameters={"gamma": given})
    gammas = [trajectory.parameters()[0] for trajectory in data]
    assert len(set(gammas)) == 20
    assert 1.2 <= min(gammas) < 1.3 < 1.5 < max(gammas) <= 1.6
    fixed = small("ce-rp", trajectories=20, frames=1)
    np.testing.assert_array_equal(data.to_numpy()[:, :, 0], fixed.to_numpy()[:, :, 0])
    assert (fixed.schema.parameters, fixed.schema.constants) == ((), {"gamma": 1.4})


@pytest.mark.parametrize("given", [[1.2, 1.6], "1.2,1.6", np.array([1.2, 1.6]), (1.2, 1.6, 1.6)])
def test_choices_are_drawn_per_trajectory(given):
    data = small("ce-rp", trajectories=12, frames=1, set={"gamma": given})
    assert {trajectory.parameters()[0] for trajectory in data} == {1.2, 1.6}


def test_a_regime_sets_f_and_k_unless_they_are_given(tmp_path):
    data = small("gray-scott", set=["regime=spots", "F=0.025"], frames=1, seed=7, out=tmp_path / "data.h5")
    assert data.schema.constants == {"F": 0.025, "k": 0.062}
    with h5py.File(tmp_path / "data.h5") as file:
        made = json.loads(file.attrs["litepde_simulation"])
    assert (made["seed"], made["set"]["regime"]) == (7, "spots")


@pytest.mark.parametrize(
    ("name", "options", "message"),
    [
        ("grey-scott", {}, "Did you mean 'gray-scott'"),
        ("gray-scott", {"set": "f=0.03"}, "no parameter 'f'.*F, k"),
        ("gray-scott", {"set": "F"}, "NAME=VALUE"),
        ("gray-scott", {"set": "F=abc"}, "finite number, at least 0, at most 1"),
        ("gray-scott", {"set": "F=nan"}, "finite number"),
        ("gray-scott", {"set": "F=0.05:0.01"}, "LOW:HIGH"),
        ("gray-scott", {"set": {"F": []}}, "LOW:HIGH"),
        ("gray-scott", {"set": "F=0.03", "parameters": {"F": 0.02}}, "set twice"),
        ("gray-scott", {"set": "regime=spot"}, "Did you mean 'spots'"),
        ("gray-scott", {"set": "length=1:2"}, "same for all"),
        ("burgers", {"set": "c_z=1"}, "no parameter 'c_z' in 2D"),
        ("burgers", {"set": "viscosity=1e-4"}, r"pass --refine \d+"),
        ("rayleigh-benard", {"set": "Rayleigh=1e10"}, "to be resolved"),
        ("ce-rp", {"set": "gamma=1"}, "above 1"),
        ("ce-kh", {"set": "modes=2.5"}, "whole number"),
        ("ce-rp", {"grid": "64x"}, "not a grid"),
        ("ce-rp", {"grid": 4}, "at least 8"),
        ("ce-rp", {"grid": "16x16x16"}, "runs in 2D, not 3D"),
        ("ce-rp", {"grid": "16x16", "dimensions": 1}, "disagree"),
        ("ce-rp", {"grid": 10**6}, "free memory"),
        ("ce-rp", {"trajectories": 10**12}, "GB"),
        ("ce-rp", {"trajectories": 0}, "--trajectories"),
        ("ce-rp", {"frames": 2.5}, "--frames"),
        ("ce-rp", {"time_step": -1}, "--time-step"),
        ("ce-rp", {"refine": 0}, "--refine"),
        ("ce-rp", {"seed": -1}, "--seed"),
        ("ce-rp", {"threads": 0}, "--threads"),
        ("se-af", {"frames": 5}, "steady"),
    ],
)
def test_a_mistake_is_named_with_its_fix(name, options, message):
    with pytest.raises(OptionError, match=message):
        small(name, **options)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("gray-scott", {"set": {"courant": 30}, "time_step": 50}),
        ("ns-pwc", {"set": {"courant": 20, "vorticity": 200}, "frames": 30}),
        ("rayleigh-benard", {"set": {"courant": 30, "length": 1}, "frames": 100}),
    ],
)
def test_an_unstable_run_stops_and_leaves_the_old_file_alone(name, options, tmp_path):
    out = tmp_path / "data.h5"
    out.write_text("earlier work")
    with pytest.raises(OptionError, match=r"Trajectory \d of .* went unstable before frame \d+.*courant"):
        small(name, out=out, overwrite=True, threads=2, **options)
    assert list(tmp_path.iterdir()) == [out]
    assert out.read_text() == "earlier work"


def test_a_file_is_replaced_only_when_asked(tmp_path):
    out = tmp_path / "new folder" / "data.h5"
    first = small("ns-pwc", out=out).to_numpy()
    with pytest.raises(OutputError, match="--overwrite"):
        small("ns-pwc", out=out, seed=1)
    np.testing.assert_array_equal(open_dataset(out).to_numpy(), first)
    assert not np.array_equal(small("ns-pwc", out=out, seed=1, overwrite=True).to_numpy(), first)


@pytest.mark.slow
def test_memory_does_not_grow_with_the_size_of_the_file(tmp_path):
    def peak(count):
        small("ce-rp", trajectories=1, frames=2)
        tracemalloc.start()
        small("ce-rp", trajectories=count, grid=128, frames=25, time_step=1e-4, threads=1, out=tmp_path / f"{count}.h5")
        _, most = tracemalloc.get_traced_memory()
        tracemalloc.stop()
        return most

    assert peak(16) < 1.2 * peak(4) + 1e6


def command(*arguments, cwd):
    script = "import sys; from litepde.cli import main; sys.exit(main())"
    return subprocess.run(
        [sys.executable, "-c", script, "simulate", *arguments], capture_output=True, text=True, cwd=cwd
    )


def test_the_command_writes_a_file_and_shows_progress(tmp_path):
    options = ["--grid", "16x12", "--frames", "2", "--trajectories", "3", "--set", "viscosity=0.01,0.02"]
    result = command("NS-PwC", *options, "--set", "vorticity=1:2", cwd=tmp_path)
    assert (result.returncode, result.stdout) == (0, "")
    assert "100%" in result.stderr
    expected = small("ns-pwc", grid=(16, 12), frames=2, set={"viscosity": [0.01, 0.02], "vorticity": (1, 2)})
    np.testing.assert_array_equal(open_dataset(tmp_path / "ns-pwc.h5").to_numpy(), expected.to_numpy())


def test_the_list_and_the_manual_cover_every_family(tmp_path):
    listing = command("--list", cwd=tmp_path).stdout
    docs = Path(__file__).parents[2] / "docs"
    manual = (docs / "simulators.md").read_text(encoding="utf-8")
    for name, family in FAMILIES.items():
        assert f"{name}: " in listing
        assert all(f"--set {parameter}=" in listing for parameter in family.parameters)
        assert f"(images/{name}.png)" in manual
        assert (docs / "images" / f"{name}.png").exists()


@pytest.mark.slow
def test_spectral_families_import_neither_numba_nor_torch():
    script = (
        "import sys, litepde; litepde.simulate('ns-pwc', trajectories=1, grid=8, frames=2); "
        "assert not {'numba', 'torch'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", script], check=True, capture_output=True)


def test_a_name_that_promises_another_format_is_refused(tmp_path):
    with pytest.raises(OptionError, match=r"Name it shocks\.h5"):
        simulate("ce-rp", trajectories=1, frames=2, grid=8, out=tmp_path / "shocks.npz")
    assert not list(tmp_path.iterdir())

import json
import subprocess
import sys

import numpy as np
import pytest
import xarray as xr
from toys import labelled, waves

import litepde
from litepde.cli import main


@pytest.fixture
def run(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)

    def call(line, file=None):
        try:
            main([str(file) if word == "FILE" else word for word in line.split()])
            status = 0
        except SystemExit as error:
            status = error.code
        return status, *capsys.readouterr()

    return call


@pytest.mark.parametrize(
    ("name", "options", "shape"),
    [
        ("burgers_train_16.pt", "", (800, 2, 1, 16)),
        ("darcy_train_16.pt", "--inputs x --targets y", (1000, 1, 16, 16)),
        ("darcy_test_16.pt", "--inputs x --targets y", (50, 1, 16, 16)),
        ("darcy_test_32.pt", "--inputs x --targets y", (50, 1, 32, 32)),
        ("burgers_shock.mat", "", (1, 2, 1, 256)),
        ("NLS.mat", "", (1, 2, 1, 256)),
        ("kuramoto_sivishinky.mat", "", (1, 2, 1, 1024)),
        ("A1B_north_america.nc", "", (1, 2, 1, 37, 49)),
        ("ostia_monthly.nc", "", (1, 2, 1, 18, 432)),
    ],
)
def test_each_public_file_is_fitted_scored_and_predicted(run, samples, name, options, shape):
    file, steps = samples / name, "" if options else "--steps 2"
    status, out, _ = run(f"fit FILE --out model --budget 1s {options}", file)
    assert (status, "Held-out scores" in out) == (0, True)
    status, out, _ = run("evaluate model FILE --json", file)
    assert (status, 0 < json.loads(out)["vrmse"] < np.inf) == (0, True)
    assert run(f"predict model FILE --out future.nc {steps}", file)[0] == 0
    assert run(f"predict model FILE --out future.npy {steps}", file)[0] == 0
    future = np.load("future.npy")
    assert future.shape == shape
    assert np.iscomplexobj(future) == (name == "NLS.mat")
    assert np.isnan(future).mean() == pytest.approx(0.26 if "ostia" in name else 0, abs=0.01)


def test_predict_starts_where_it_is_told_with_the_parameters_that_are_set(run):
    u = waves()
    labelled(u, Re=("trajectory", np.linspace(100, 900, 12))).to_netcdf("runs.nc")
    assert run("fit runs.nc --out flow --steps 5 --quiet") == (0, "", "")
    assert run("predict flow runs.nc --steps 3 --start 2 --set Re=500 --out future.nc")[0] == 0
    with xr.open_dataset("future.nc") as future:
        expected = litepde.load("flow").rollout(u[:, :3], 3, parameters={"Re": 500})
        assert future["u"].values == pytest.approx(expected[:, :, 0], abs=1e-6)
        assert future["time"].values.tolist() == [3, 4, 5]
    assert run("predict flow runs.nc --out future.nc")[0] == 2
    assert "Ra" in run("predict flow runs.nc --set Ra=1 --out other.nc")[2]


def test_pretraining_fine_tuning_and_an_own_network_from_the_command_line(run, tmp_path):
    for seed, name in enumerate("abc"):
        np.save(name, waves(seed=seed))
    (tmp_path / "own_network.py").write_text("import torch\ndef make(a, b):\n    return torch.nn.Conv1d(a, b, 1)\n")
    assert run("pretrain a.npy b.npy --out base --model own_network:make --steps 4")[0] == 0
    assert "Pass its factory" in run("fit c.npy --from base --out tuned --steps 4")[2]
    status, _, err = run("fit c.npy --from base --out tuned --steps 4 --model own_network:make")
    assert (status, "Kept from the base model" in err) == (0, True)
    status, out, _ = run("evaluate tuned a.npy b.npy --model own_network:make --protocol spus --json")
    assert np.shape(json.loads(out)["errors"]) == (24, 7, 1)


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("fit nowhere.nc --out new", "nowhere.nc"),
        ("fit cut.npy --out new", "cut.npy"),
        ("fit text.h5 --out new", "text.h5"),
        ("fit stray.npy --out new", "frame 5"),
        ("fit unclear.npy --out new", "--axes"),
        ("fit single.npy --out new", "only one frame"),
        ("fit good.npy --out new --bugdet 1s", "--bugdet"),
        ("fit good.npy --out new --budget soon", "90s"),
        ("fit good.npy --out new --budget 0", "greater than 0"),
        ("fit good.npy --out new --budget 1s --steps 3", "only one"),
        ("fit good.npy --out new --steps 0", "--steps"),
        ("fit good.npy --out new --model fno", "fno-s"),
        ("fit good.npy --out new --model absent:thing", "cannot be imported"),
        ("fit good.npy --out new --recipe spus", "spus-finetune"),
        ("fit good.npy --out new --plan typo.toml", "unknown key seeed"),
        ("fit good.npy --out new --device abacus", "--device"),
        ("fit good.npy --out new --from nowhere", "not a model"),
        ("fit good.npy --out new --history 30 --recipe spus-pretrain --model fno-s", "window takes 31 frames"),
        ("fit good.npy --out old", "--overwrite"),
        ("fit stray.npy --out old --overwrite", "frame 5"),
        ("fit good.npy --out good.npy --overwrite", "is a file"),
        ("fit good.npy --out good.npy/model", "Could not write"),
        ("fit good.npy", "--out"),
        ("evaluate new good.npy", "not a model"),
        ("predict old good.npy --out x.nc", "damaged"),
    ],
)
def test_a_mistake_gets_a_message_and_status_two_and_changes_nothing(run, tmp_path, line, message):
    u = waves()
    arrays = {"good": u, "stray": u.copy(), "single": u[:, :1], "unclear": u[:, :, 0]}
    arrays["stray"][2, 5, 0, 3] = np.nan
    for name, values in arrays.items():
        np.save(name, values)
    (tmp_path / "cut.npy").write_bytes((tmp_path / "good.npy").read_bytes()[:900])
    (tmp_path / "text.h5").write_text("not data")
    (tmp_path / "typo.toml").write_text('extends = "litefno"\nseeed = 1')
    (tmp_path / "old").mkdir()
    (tmp_path / "old" / "model.json").write_text("{}")

    def state():
        return {path: path.is_file() and path.read_bytes() for path in tmp_path.rglob("*")}

    before = state()
    status, out, err = run(line)
    assert (status, out) == (2, "")
    assert message in err
    assert state() == before


def test_names_from_a_file_are_printed_as_text(run):
    np.savez("odd.npz", **{"[bold]\x1b[2J": waves()})
    status, out, err = run("fit odd.npz --out model --steps 2")
    assert status == 0
    assert "[bold]\\x1b[2J" in err
    assert "\x1b" not in out + err


def test_help_and_inspect_do_not_import_torch(tmp_path):
    np.save(tmp_path / "u.npy", waves())
    program = (
        "import sys; from litepde.cli import main; main(['fit', '--help']); main(['inspect', 'u.npy']); "
        "sys.exit('torch' in sys.modules)"
    )
    result = subprocess.run([sys.executable, "-c", program], cwd=tmp_path, capture_output=True, text=True, check=True)
    assert "--budget" in result.stdout
    assert "12 trajectories" in result.stdout

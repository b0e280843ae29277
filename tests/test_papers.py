"""The commands that test the papers' claims: their rules of judging, and their route for the published data."""

import re
import subprocess
import sys
from importlib import import_module
from pathlib import Path

import numpy as np
import pytest
from made_data import gym, waves

import litepde

BENCHMARKS = Path(__file__).parents[1] / "benchmarks"


@pytest.fixture
def script(monkeypatch):
    monkeypatch.syspath_prepend(BENCHMARKS)
    return import_module


@pytest.mark.parametrize(
    ("ours", "theirs", "baseline", "sign", "seeds"),
    [
        ([1, 9, 9], [2, 0, 0], 9, 1, 1),
        ([2, 0, 0], [1, 9, 9], 9, -1, 1),
        ([1, 0.9, 1.05], [1.1, 1.2, 1.1], 9, 1, 3),
        ([1, 0.9, 1.15], [1.1, 1.2, 1.1], 9, 0, 3),
        ([1], [np.nan], 9, 1, 1),
        ([1], [2], 0.5, 0, 1),
    ],
)
def test_only_a_clear_difference_with_some_skill_counts(script, tmp_path, ours, theirs, baseline, sign, seeds):
    claims = script("claims")
    pair = [
        claims.Trial(tmp_path / name, lambda seed, own=own: {"mse": own[seed], "mse, baseline": baseline}, 3)
        for name, own in (("ours", ours), ("theirs", theirs))
    ]
    assert claims.contest(*pair, "mse").sign == sign
    assert len(list(tmp_path.glob("*/*.json"))) == 2 * seeds


def test_the_papers_scale_changes_nothing_in_the_recipes(script):
    spus, fno = script("paper_spus"), script("litefno_trials")
    assert spus.plan_for(spus.SCALES["paper"], "spus-finetune", "36m") == litepde.read_recipe("spus-finetune")
    for problem in fno.PROBLEMS:
        recipe = fno.recipe_of(problem)
        first, second = (fno.plan_for(fno.SCALES["paper"], problem, method) for method in (None, "exact"))
        assert (first.model, first.stages + second.stages) == (recipe.model, recipe.stages)
        assert (first.length.epochs, second.length.epochs) == (500, 100)


def run(paper, folder):
    """Return the rows of the page's tables by their first cells, after checking that a second run trains nothing."""
    command = [sys.executable, BENCHMARKS / f"paper_{paper}.py", folder, "--data", folder / "data"]
    pages = []
    for _ in range(2):
        result = subprocess.run([*command, "--scale", "smoke", "--seeds", "1"], capture_output=True, text=True)
        assert result.returncode == 0, result.stderr
        pages.append((folder / f"{paper}.md").read_text())
    assert pages[0] == pages[1]
    assert len(result.stdout.splitlines()) == 1
    for picture in re.findall(r"!\[.*\]\((.*)\)", pages[0]):
        assert (folder / picture).read_bytes().startswith(b"\x89PNG")
    rows = [line.strip("| ").split(" | ") for line in pages[0].splitlines() if line.startswith("|")]
    return {first: others for first, *others in reversed(rows)}


@pytest.mark.slow
def test_spus_runs_on_all_of_pdegyms_datasets(tmp_path):
    def values(fields, seed):
        return waves(6, 4, 8, 8, fields, seed)

    gases = ("CE-RP", "CE-CRP", "CE-KH", "CE-Gauss", "CE-RPUI")
    files = {name: {"data": values(5, seed)} for seed, name in enumerate(gases)} | {
        "CE-RM": {"solution": values(5, 5)},
        "NS-PwC": {"velocity": values(3, 6)},
        "NS-SL": {"velocity": values(2, 7)},
        "FNS-KF": {"solution": values(2, 8)},
        "Wave-Gauss": {"solution": values(1, 9)[:, :, 0], "c": values(1, 10)[:, 0, 0]},
        "SE-AF": {"solution": np.stack([values(1, 11)[:, 0, 0] > 3.5, values(1, 11)[:, 1, 0]], 1)},
    }
    for name, variables in files.items():
        gym(tmp_path / "data" / f"{name}.nc", 6, **variables)
    rows = run("spus", tmp_path)
    assert set(files) - set(gases[:4]) < set(rows)

    tuned = litepde.load(tmp_path / "spus-smoke-published" / "models" / "CE-RM" / "pretrained-36m-2-0")
    truth = files["CE-RM"]["solution"][-1:]
    assert float(rows["CE-RM"][0]) == pytest.approx(
        np.square(tuned.rollout(truth[:, :1], 3) - truth[:, 1:]).mean(), 0.01
    )


@pytest.mark.slow
def test_litefno_runs_on_all_of_the_wells_datasets(script, tmp_path):
    problems = script("litefno_trials").PROBLEMS
    for name, problem in problems.items():
        settings = {"grid": 16, "frames": 19 if name == "VI" else 41, "time_step": 0.01, "quiet": True}
        for seed, (part, count) in enumerate({"train": 2, "valid": 1, "test": 1}.items()):
            out = tmp_path / "data" / problem.folder / "data" / part / f"{problem.folder}.hdf5"
            litepde.simulate("ns-pwc", out=out, trajectories=count, seed=seed, **settings)
    rows = run("litefno", tmp_path)
    assert {f"{name}: 6:12" for name in problems} < set(rows)
    assert "VI: 13:30" not in rows

    model = litepde.load(tmp_path / "litefno-smoke-published" / "models" / "GS" / "2x60x1" / "FNO-S-0")
    scores = model.evaluate(tmp_path / "data" / problems["GS"].folder / "data" / "test", protocol="well")
    assert float(rows["GS: 13:30"][0]) == pytest.approx(scores.windows["13:30"], 0.01)

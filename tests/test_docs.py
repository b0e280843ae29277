"""The manual's commands run, on tiny data and for two steps, and its links lead somewhere."""

import re
import shlex
import shutil
from pathlib import Path

import pytest

import litepde
from litepde.cli import app, main

ROOT = Path(__file__).parents[1]
PAGES = {
    path.relative_to(ROOT).as_posix(): path.read_text("utf-8")
    for path in (ROOT / "README.md", *ROOT.glob("docs/**/*.md"))
}
COMMANDS = {page: found for page, text in sorted(PAGES.items()) if (found := re.findall(r"(?m)^\$ litepde (.*)", text))}
ELSEWHERE = "docs/meshes-and-remote.md"
"""Its commands need OpenFOAM cases and servers, which tests/data sets up."""


def words_of(command):
    """Options in brackets are optional."""
    return shlex.split(re.sub(r"\[--.*", "", command), comments=True)


@pytest.mark.parametrize("page", PAGES)
def test_links_lead_to_files_and_headings(page):
    for target, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", PAGES[page]):
        path = (ROOT / page).parent / target if target else ROOT / page
        assert path.exists(), target
        if anchor:
            headings = re.findall(r"(?m)^#+ (.*)", path.read_text("utf-8"))
            assert anchor in [re.sub(r"[^\w -]", "", text.lower()).replace(" ", "-") for text in headings]


def test_the_reference_has_every_command_and_public_name():
    names = {name for name in dir(litepde) if not name.startswith("_")}
    assert {name for name in names if f"`litepde.{name}" not in PAGES["docs/reference.md"]} == set()
    assert {name for name in app if name[0] != "-" and f"`litepde {name}" not in PAGES["docs/reference.md"]} == set()


def test_commands_that_need_more_than_files_are_well_formed():
    for command in COMMANDS[ELSEWHERE]:
        assert app.parse_args(words := words_of(command), exit_on_error=False)[0].__name__ == words[0]


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    folder = tmp_path_factory.mktemp("manual")
    names = ["runs", "other_runs", "more_runs", "runs/a", "ns-pwc", "ce-rp", "ce-crp", "ce-kh", "ce-gauss"]
    names += [f"gray_scott/data/{part}/a" for part in ("train", "valid", "test")]
    for seed, name in enumerate(names):
        family, count, frames = name if name.startswith("ce-") else "ns-pwc", 12, 3 if "-" in name else 25
        litepde.simulate(
            family, out=folder / f"{name}.h5", trajectories=count, frames=frames, grid=16, seed=seed, quiet=True
        )
    for name in ("start", "ocean"):
        litepde.open_dataset(folder / "other_runs.h5")[0].to_xarray().to_netcdf(folder / f"{name}.nc")
    litepde.fit(folder / "runs.h5", test=folder / "runs/a.h5", out=folder / "flow", steps=2, quiet=True)
    shutil.copy(folder / "flow" / "plan.toml", folder / "my-plan.toml")
    (network,) = re.findall(r"(?s)def small_cnn.*?\n\n", PAGES["docs/own-networks.md"])
    (folder / "my_module.py").write_text(f"import torch\n\n{network}")
    return folder


def shortened(words):
    if words[0] == "simulate":
        return [*words, "--frames", "2", *["--trajectories", "1"] * ("--trajectories" not in words)]
    if words[0] not in ("fit", "pretrain"):
        return words
    line = re.sub(r" --budget \S+", "", shlex.join(words))
    return [*shlex.split(line), "--steps", "2", "--overwrite", *["--model", "spus-9m"] * ("--recipe spus" in line)]


@pytest.mark.slow
@pytest.mark.parametrize("page", [page for page in COMMANDS if page != ELSEWHERE])
def test_a_pages_commands_run_in_order(page, files, tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(files, tmp_path / "work"))
    for command in COMMANDS[page]:
        words = shortened(words_of(command))
        for rival in re.findall(r"--compare (\w+)", shlex.join(words)):
            shutil.copytree("flow", rival)
        main(words)
        assert "--out" not in words or Path(words[words.index("--out") + 1]).exists()

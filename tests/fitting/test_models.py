"""Every model through the one loop, the recipes, and other resolutions."""

import copy

import numpy as np
import pytest
import torch
from toys import labelled, quick_fit, small_plan, stencil, waves

import litepde
from litepde import LitePDEError
from litepde.plan import Stage, Transduction
from litepde.planning.documents import RECIPES, read_plan, read_recipe
from litepde.stepping.building import transduce
from litepde.training.optimiser import learning_rate

LARGE = [pytest.param(name, marks=pytest.mark.slow) for name in ("spus-36m", "spus-76m")]


@pytest.mark.parametrize("name", ["fno-s", "litefno", "fno-st", "fno-st-full", "spus-9m", *LARGE, stencil])
def test_every_model_overfits_a_tiny_set_and_every_parameter_gets_a_gradient(name, tmp_path):
    u = waves(1, 3)
    model = litepde.fit(u, valid=u, test=u, model=name, steps=600 if callable(name) else 120, out=tmp_path, quiet=True)
    assert model.scores.vrmse < 0.15 * model.scores.mean("persistence")
    loaded = litepde.load(tmp_path, model=name if callable(name) else None)
    assert np.array_equal(loaded.rollout(u, 3), model.rollout(u, 3))
    model.stepper.requires_grad_()
    model.rollout(torch.tensor(u), 1).square().sum().backward()
    assert [name for name, weight in model.stepper.named_parameters() if not weight.grad.any()] == []


@pytest.mark.parametrize("grid", [(9, 14), (8, 9, 10)])
@pytest.mark.parametrize("name", ["auto", "litefno"])
def test_odd_grids_in_two_and_three_dimensions_learn(name, grid):
    model = litepde.fit(waves(6, 3, grid, 2), model=name, steps=12, quiet=True)
    assert model.scores.mean() < model.scores.mean("persistence")


def test_the_spectral_weights_matter():
    model = quick_fit(waves(), 30)
    before = model.rollout(waves(), 1)
    for weight in model.stepper.network.spectral.parameters():
        weight.zero_()
    assert np.abs(model.rollout(waves(), 1) - before).max() > 0.05


def test_a_transduced_stepper_starts_as_the_spatial_one():
    u, wind = waves(), np.random.default_rng(0).normal(size=(12, 8))
    model = quick_fit(u, 20, forcing={"wind": wind})
    before = model.rollout(u[:, :2], 5, forcing={"wind": wind})
    model.members[0].stepper = transduce(model.stepper, Transduction(window=3))
    assert model.stepper.reads == 3
    assert model.rollout(u[:, :2], 5, forcing={"wind": wind}) == pytest.approx(before, abs=1e-5)


@pytest.mark.parametrize("name", ["auto", stencil])
def test_a_model_keeps_its_error_on_other_grids(name):
    model = quick_fit(labelled(waves(24)), 200, model=name)
    errors = [model.evaluate(labelled(waves(4, grid=(size,), seed=1))) for size in (16, 32, 45, 12)]
    assert errors[0].skill > 0.7
    assert [scores.vrmse for scores in errors[1:]] == pytest.approx([errors[0].vrmse] * 3, rel=0.3)
    fine = model.rollout(waves(4, grid=(32,))[:, :1], 5)
    assert fine[..., ::2] == pytest.approx(model.rollout(waves(4)[:, :1], 5), abs=0.05)


def test_reduced_training_data_is_scored_at_full_size():
    data = labelled(waves(20, 9, (32,)))
    model = quick_fit(data, coarsen=2, trajectories=3, train_frames=4)
    assert model.schema.grid == (16,)
    assert [(entry["frames"]) for entry in model.members[0].split["train"]] == [[0, 4, 1]] * 3
    tested = [entry["trajectory"] for entry in model.members[0].split["test"]]
    assert model.scores.errors.shape == (2, 8, 1)
    assert model.scores.vrmse == model.evaluate(data.isel(trajectory=tested)).vrmse


def test_super_resolution_in_time_is_asked_for_and_set_against_interpolation():
    fine = labelled(waves(16, 21, step=0.5), step=0.5)
    spatial = quick_fit(fine, 20, frames="::2")
    for weight in spatial.stepper.network.spectral.parameters():
        weight.zero_()
    model = copy.deepcopy(spatial)
    model.members[0].stepper = transduce(model.stepper, Transduction(window=3))
    u = fine["u"].values[:, :, None]
    # Without spectral weights each frame is stepped by itself, so the result is two interleaved rollouts.
    future = model.rollout(u[:, :6], 5, time_factor=2)
    assert future[:, ::2] == pytest.approx(spatial.rollout(u[:, 4:5], 3), abs=1e-5)
    assert future[:, 1::2] == pytest.approx(spatial.rollout(u[:, 5:6], 2), abs=1e-5)
    scores = model.evaluate(fine, time_factor=2, quiet=True)
    coarse = np.concatenate([u[:, 5:6], spatial.rollout(u[:, 5:6], 8)], 1)
    between = np.stack([(coarse[:, :-1] + coarse[:, 1:]) / 2, coarse[:, 1:]], 2).reshape(16, 16, 1, 16)[:, :15]
    expected = np.sqrt(((between - u[:, 6:]) ** 2).mean(-1) / u[:, 6:].var(-1)).mean()
    assert scores.mean("interpolated rollout") == pytest.approx(expected, rel=1e-3)
    with pytest.raises(LitePDEError, match="step"):
        model.evaluate(fine)
    with pytest.raises(LitePDEError, match="6 true frames"):
        model.rollout(u[:, :2], 5, time_factor=2)
    with pytest.raises(LitePDEError, match="space-time"):
        spatial.evaluate(fine, time_factor=2, quiet=True)


@pytest.mark.parametrize(
    ("row", "weights"),
    {
        "emq-o": 492_680,
        "emq-p": 589_192,
        "as-sd": 176_968,
        "am": 824_872,
        "gs": 176_968,
        "rb": 576_904,
        "trl-2d": 509_064,
        "vi": 824_872,
    }.items(),
)
def test_the_recipes_give_the_papers_sizes(row, weights):
    settings = read_recipe(f"litefno-{row}").model.network.model_dump(include={"width", "rank", "layers", "modes"})
    assert sum(weight.numel() for weight in litepde.models.LiteFNO(8, 8, **settings).parameters()) == weights


@pytest.mark.parametrize("name", [path.stem for path in RECIPES.glob("*.toml")])
def test_a_recipe_adds_nothing_to_its_paper(name):
    plan = read_recipe(name)
    assert (plan.model.predict, plan.model.conditioning, plan.model.position) == ("state", False, False)
    assert {(s.unroll, s.noise, s.clip, s.warmup, s.cold_starts) for s in plan.stages} == {(1, 0, None, 0, "none")}


def test_the_papers_schedules():
    spatial, space_time = read_recipe("litefno").stages
    rates = [learning_rate(spatial, epoch / 500) for epoch in (0, 99, 100, 299, 300, 499)]
    assert rates == [1e-3, 1e-3, 5e-4, 2.5e-4, 1.25e-4, 6.25e-5]
    assert [learning_rate(space_time, epoch / 100) for epoch in (19, 20)] == [1e-3, 5e-4]
    assert learning_rate(read_recipe("spus-finetune").stages[0], 0.75) == pytest.approx(2.5e-5)
    assert learning_rate(Stage(), 0.5) == pytest.approx(5e-4)


@pytest.mark.parametrize(
    ("name", "reads", "stages"), [("auto", 3, 2), ("fno-s", 1, 1), ("fno-st", 3, 1), (stencil, 1, 1)]
)
def test_a_recipe_runs_with_each_baseline_on_other_data_and_asks_for_no_parameters(name, reads, stages):
    u = waves(6, 45, (128,))
    model = litepde.fit(u, parameters={"Re": np.arange(6.0)}, recipe="litefno-emq-o", model=name, steps=6, quiet=True)
    assert (model.stepper.reads, len(model.plan.stages), model.schema.grid) == (reads, stages, (64,))
    assert model.members[0].split["train"][0]["frames"] == [0, 40, 1]
    assert np.isfinite(model.rollout(u[:1, :1], 2)).all()


def test_a_sample_of_trajectories_is_random_and_seeded():
    plan = small_plan().model_copy(update={"data": read_recipe("litefno-rb").data})
    runs = [quick_fit(waves(60, 2), plan=plan, trajectories=8, seed=seed) for seed in (0, 0, 1)]
    first, again, other = ([entry["trajectory"] for entry in model.members[0].split["train"]] for model in runs)
    assert first == again != other
    assert len(first) == 8
    assert max(first) > 20


def test_a_saved_plan_repeats_the_run(tmp_path):
    model = litepde.fit(waves(), model="litefno", steps=20, seed=3, out=tmp_path, quiet=True)
    again = litepde.fit(waves(), plan=tmp_path / "plan.toml", quiet=True)
    assert again.plan == model.plan
    assert again.scores.to_dict() == model.scores.to_dict()


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("width = 12", "widht = 12", "unknown key model.network.widht"),
        ("width = 12", "width = -3", "model.network.width"),
        ("batch = 16", 'batch = "big"', "stages.0.batch"),
        ("batch = 16", "batch = ", "line"),
        ("[length]", "[length]\nsteps = 1\nepochs = 1", "only one"),
        ("learning_rate = 0.02", "learning_rate = nan", "learning_rate"),
    ],
)
def test_a_faulty_plan_is_refused_by_name(old, new, message, tmp_path):
    text = small_plan().to_toml()
    assert old in text
    (tmp_path / "plan.toml").write_text(text.replace(old, new))
    with pytest.raises(LitePDEError, match=message):
        read_plan(tmp_path / "plan.toml")


def test_a_plan_saved_by_a_windows_editor_reads_the_same(tmp_path):
    (tmp_path / "plan.toml").write_text(small_plan().to_toml(), "utf-8-sig", newline="\r\n")
    assert read_plan(tmp_path / "plan.toml") == small_plan()

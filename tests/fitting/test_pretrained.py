"""Fine-tuning from a model of several datasets, and from those that litepde ships."""

import numpy as np
import pytest
import torch
from safetensors.torch import load_file
from toys import hybrid_plan, labelled, waves

import litepde
from litepde import LitePDEError
from litepde.plan import Stage
from litepde.stepping.building import without_adapters
from litepde.stepping.team import Team
from litepde.surrogate.folder import SHIPPED, WEIGHTS
from litepde.training.batches import Batches

NAMES = ["pretrained", "pretrained:spus"]


def frozen(data, base, **options):
    """Fine-tune as `auto` would, but at a rate too small to move a weight."""
    plan = litepde.fit(data, base=base, steps=1, quiet=True).plan.model_dump()
    plan["stages"] = [{"learning_rate": 1e-20, "batch": 1}]
    return litepde.fit(data, base=base, plan=litepde.Plan(**plan), **options)


@pytest.fixture(scope="module")
def mixed():
    sets = {
        "drift": labelled(waves(20, fields=2), ["u", "v"]),
        "fading": labelled(waves(20, speed=0, diffusivity=0.1), ["heat"]),
    }
    return litepde.pretrain(sets, plan=hybrid_plan(), steps=200, quiet=True)


@pytest.mark.parametrize("network", [{"family": "hybrid", "width": 16}, {"family": "spus", "size": "9m"}])
def test_a_network_that_absorbs_its_adapters_predicts_as_it_did_between_them(network):
    u = waves(4, 3, (16, 16), fields=3)
    sets = [labelled(u[:, :, :2], ["a", "b"]), labelled(u, ["c", "a", "d"], Re=("trajectory", [1.0, 2, 3, 4]))]
    plan = litepde.Plan(model={"network": network}, stages=[{"learning_rate": 1e-3, "batch": 8}])
    stepper = litepde.pretrain(sets, plan=plan, steps=2, periodic="x,y", device="cpu", quiet=True).members[1].stepper
    for weight in (*stepper.before.parameters(), *stepper.after.parameters()):
        weight.copy_(torch.randn_like(weight))
    given = torch.tensor(u[:, :1]), torch.empty(4, 0, 16, 16), torch.rand(4, 1), torch.empty(4, 2, 0, 1, 1)
    merged = without_adapters(stepper, stepper.blueprint.model)
    assert merged.before is None
    torch.testing.assert_close(merged(*given), stepper(*given), rtol=1e-4, atol=1e-4)


@pytest.mark.parametrize(("physics", "alike"), [({}, "drift"), ({"speed": 0, "diffusivity": 0.1}, "fading")])
def test_the_most_alike_dataset_is_found_whatever_the_names_and_units(mixed, physics, alike, capsys):
    model = frozen(labelled(300 + 40 * waves(seed=4, **physics), ["ink"]), mixed)
    assert f"start from those of {alike}" in capsys.readouterr().err
    assert model.scores.by_step()[0].mean() < 0.4 * model.scores.by_step("persistence")[0].mean()


def test_a_saved_plan_keeps_its_second_frame_when_it_is_rerun(mixed):
    first = litepde.fit(waves(), base=mixed, history=2, steps=1, quiet=True)
    assert litepde.fit(waves(), base=mixed, plan=first.plan, quiet=True).plan == first.plan.model_copy(
        update={"reasons": ()}
    )


def test_data_like_none_of_the_datasets_starts_from_persistence(mixed):
    walk = waves()[:, :1] + 0.1 * np.random.default_rng(0).standard_normal((12, 8, 1, 16)).cumsum(1)
    scores = frozen(walk, mixed, quiet=True).scores
    assert scores.vrmse == pytest.approx(scores.mean("persistence"), rel=1e-5)


def test_unmixed_batches_come_from_one_dataset_each_and_show_every_window_once(mixed):
    datasets = [litepde.open_dataset(waves(5, fields=2)), litepde.open_dataset(waves(9))]
    steppers = [member.stepper for member in mixed.members]
    batches = Batches(datasets, steppers, Stage(batch=4, mixed=False), [0], Team())
    parts = [batches[step].parts for step in range(batches.per_epoch)]
    assert {len(each) for each in parts} == {1}
    assert {part.dataset for (part,) in parts[:4]} == {0, 1}
    for number, data in enumerate(datasets):
        seen = torch.cat([part.frames[:, 0, 0, 0] for (part,) in parts if part.dataset == number])
        assert sorted(seen.tolist()) == sorted(data.to_numpy()[:, :-1, 0, 0].flatten().tolist())


def test_the_shipped_weights_are_float16_and_within_25_megabytes():
    folders = set(SHIPPED.values())
    assert sum(path.stat().st_size for folder in folders for path in folder.iterdir()) < 25e6
    for folder in folders:
        tensors = load_file(folder / WEIGHTS)
        assert {values.dtype for name, values in tensors.items() if name.startswith("weights")} == {torch.float16}


@pytest.mark.parametrize("name", NAMES)
def test_a_shipped_model_predicts_new_runs_of_a_flow_that_it_learned_before_any_training(name):
    data = litepde.simulate("ns-pwc", trajectories=4, frames=4, time_step=0.1, quiet=True)
    assert frozen(data, name, quiet=True).scores.skill > 0.6


@pytest.mark.parametrize("name", NAMES)
@pytest.mark.parametrize(
    ("grid", "fields", "periodic"), [((37, 22), 1, "x"), ((6, 5), 13, "none"), ((18, 18), 2, "x,y")]
)
def test_a_shipped_model_takes_any_fields_on_any_plane(name, grid, fields, periodic, tmp_path):
    u = waves(6, 4, grid, fields)
    model = litepde.fit(u, base=name, periodic=periodic, axes="trajectory,time,field,x,y", steps=12, out=tmp_path)
    assert model.scores.vrmse < model.scores.mean("persistence")
    assert np.array_equal(litepde.load(tmp_path).rollout(u[:, :1], 2), model.rollout(u[:, :1], 2))


def test_a_steady_problem_starts_from_the_shipped_model():
    x = waves(40, 1, (16, 16))[:, 0, 0]
    pairs = {"x": x, "y": 10 + np.roll(x, 2, -1)}
    assert litepde.fit(pairs, inputs="x", targets="y", base="pretrained", steps=60, quiet=True).scores.skill > 0.5


def test_the_name_never_means_a_folder_and_other_dimensions_are_refused(mixed, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    mixed.save("pretrained")
    assert litepde.fit(waves(), base="./pretrained", steps=1, quiet=True).scores.vrmse < np.inf
    with pytest.raises(LitePDEError, match="the base model is 2D"):
        litepde.fit(waves(), base="pretrained", steps=1, quiet=True)

import numpy as np
import pytest
import torch
from toys import labelled, quick_fit, same_weights, small_plan, stencil, waves

import litepde
from litepde import LitePDEError

GAS = ("density", "u", "v", "pressure", "energy")


@pytest.fixture(scope="module")
def gas():
    u = waves(fields=5)
    return quick_fit(labelled(u, GAS), 60, plan=small_plan(predict="state")), u


def untouched(data, base, **options):
    """Fine-tune at a rate too small to move a weight."""
    plan = small_plan(stages=[{"learning_rate": 1e-20}])
    return litepde.fit(data, base=base, plan=plan, steps=1, **options)


@pytest.mark.parametrize("count", [1, 2, 7])
def test_five_fields_adapt_to_others_with_outputs_of_order_one(gas, count, capsys):
    u, names = 300 + 40 * waves(fields=count), [f"species{i}" for i in range(count)]
    future = untouched(labelled(u, names), gas[0]).rollout(u[:, :1], 1)
    spreads = ((future - 300) / u.std()).std((0, 1, 3))
    assert ((spreads > 0.1) & (spreads < 3)).all()
    printed = capsys.readouterr().err
    assert "Kept from the base model" in printed
    assert "species0 (in place of density)" in printed
    assert ("species6 (new)" in printed) == (count == 7)


def test_fields_of_the_same_name_pass_straight_through(gas):
    base, u = gas
    order = [3, 0, 4, 2, 1]
    more = np.concatenate([waves(seed=5), u[:, :, order]], 2)
    tuned = untouched(labelled(more, ["tracer", *(GAS[i] for i in order)]), base, quiet=True)
    expected = base.rollout(u[:, :1], 3)
    assert tuned.rollout(more[:, :1], 3)[:, :, 1:] == pytest.approx(expected[:, :, order], abs=1e-5)
    again = untouched(labelled(u, GAS), tuned, quiet=True)
    assert again.rollout(u[:, :1], 3) == pytest.approx(expected, abs=1e-5)


def test_fine_tuning_gains_from_the_base_and_leaves_it_as_it_was(tmp_path):
    base = quick_fit(waves(40), 200, out=tmp_path)
    few = {"data": waves(3, speed=0.33, seed=1), "valid": waves(2, speed=0.33, seed=2), "steps": 20, "quiet": True}
    few["test"] = waves(6, speed=0.33, seed=3)
    assert litepde.fit(base=base, **few).scores.vrmse < litepde.fit(**few).scores.vrmse / 2
    assert same_weights(base, litepde.load(tmp_path))
    assert litepde.fit(base=tmp_path, model="litefno", **few).stepper.reads == 3
    with pytest.raises(LitePDEError, match="--from fixes the network"):
        litepde.fit(base=base, model="spus-9m", **few)
    with pytest.raises(LitePDEError, match="the base model is 1D"):
        litepde.fit(waves(grid=(8, 8)), base=base, quiet=True)


def test_a_steady_problem_starts_from_a_time_stepping_network(gas):
    x = waves(60, 1)[:, 0, 0]
    pairs = {"x": x, "y": 10 + np.roll(x, 2, -1)}
    model = litepde.fit(pairs, inputs="x", targets="y", base=gas[0], steps=150, quiet=True)
    assert model.predict(x[:, None])[:, 0] == pytest.approx(pairs["y"], abs=0.25 * float(x.max()))
    assert model.scores.skill > 0.8


def test_pretraining_shares_one_network_and_normalises_each_dataset_by_itself(tmp_path):
    sets = {
        "small": labelled(1e-3 * waves(20, fields=2), ["u", "v"]),
        "large": labelled(500 + 20 * waves(20, grid=(24,), fields=2, seed=1), ["u", "v"]),
        "other": labelled(waves(20, seed=2), ["heat"]),
    }
    model = litepde.pretrain(sets, plan=small_plan(), steps=250, out=tmp_path, quiet=True)
    loaded = litepde.load(tmp_path)
    for held in (model, loaded):
        first, *others = (member.stepper.network for member in held.members)
        assert all(a is b for other in others for a, b in zip(first.parameters(), other.parameters(), strict=True))
    for member, (name, data) in zip(model.members, sets.items(), strict=True):
        assert member.scores.skill > 0.6
        chosen = litepde.load(tmp_path, dataset=name).evaluate(data, quiet=True)
        assert loaded.evaluate(data, quiet=True).vrmse == chosen.vrmse == model.evaluate(data, quiet=True).vrmse
    tuned = untouched(labelled(7 * waves(seed=3), ["v"]), tmp_path, quiet=True)
    assert tuned.scores.skill > 0.4


def test_a_folder_never_names_the_code_to_run(tmp_path):
    model = litepde.fit(waves(), model="toys:stencil", steps=3, out=tmp_path, quiet=True)
    for call in (lambda: litepde.load(tmp_path), lambda: litepde.fit(waves(), plan=tmp_path / "plan.toml")):
        with pytest.raises(LitePDEError, match="Pass its factory"):
            call()
    assert same_weights(litepde.load(tmp_path, model="toys:stencil"), model)
    with pytest.raises(LitePDEError, match="do not fit"):
        litepde.load(tmp_path, model=lambda given, wanted: torch.nn.Conv1d(given, wanted, 1))
    assert litepde.fit(waves(fields=2), base=tmp_path, model=stencil, steps=2, quiet=True).scores.vrmse < np.inf
    with pytest.raises(LitePDEError, match="It must return"):
        litepde.fit(waves(), model=lambda given, wanted: torch.nn.Conv1d(given, wanted, 3), steps=1, quiet=True)


def test_a_peers_network_with_complex_weights_trains_and_reloads(tmp_path):
    peer = pytest.importorskip("neuralop.models")

    def factory(in_channels, out_channels):
        return peer.FNO((8,), in_channels, out_channels, 12, n_layers=2)

    model = quick_fit(waves(), 100, model=factory, out=tmp_path)
    assert model.scores.skill > 0.3
    assert np.array_equal(litepde.load(tmp_path, model=factory).rollout(waves(), 2), model.rollout(waves(), 2))

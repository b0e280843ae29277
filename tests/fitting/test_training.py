import signal
import subprocess
import sys
import time

import numpy as np
import pytest
import torch
from toys import hybrid_plan, labelled, learned_alike, quick_fit, same_weights, small_plan, stencil, waves

import litepde
from litepde import LitePDEError
from litepde.data.windows import Windows
from litepde.plan import Stage
from litepde.training import clock, memory
from litepde.training.objective import Objective
from litepde.training.optimiser import AdamW
from litepde.training.soap import Soap

STAGES = [
    {"batch": 16, "learning_rate": 0.01, "noise": 0.05, "clip": 1.0, "cold_starts": "anywhere"},
    {"batch": 16, "learning_rate": 0.003, "transduce": {"window": 2}, "schedule": "halving"},
    {"batch": 8, "unroll": 3, "schedule": "linear"},
]


@pytest.fixture
def ctrl_c(monkeypatch):
    """Makes the process get SIGINT during the optimiser steps with the given numbers. Returns the rates."""

    def arrange(*numbers, optimiser=AdamW, sent=signal.SIGINT):
        real, rates = optimiser.step, []

        def step(self, done):
            real(self, done)
            rates.append(self.rate)
            if len(rates) in numbers:
                signal.raise_signal(sent)

        monkeypatch.setattr(optimiser, "step", step)
        return rates

    return arrange


@pytest.mark.parametrize("own", [False, True])
def test_interrupted_runs_end_bit_for_bit_like_an_uninterrupted_one(own, tmp_path, ctrl_c):
    options = {"epochs": 6, "steps": None, "plan": small_plan(stages=STAGES)} | ({"model": stencil} if own else {})
    rates = ctrl_c()
    whole = quick_fit(waves(), **options)
    rates = list(rates)
    resumed_rates = ctrl_c(3, 10, 14, len(rates) - 2)
    for _ in range(4):
        model = quick_fit(waves(), out=tmp_path, resume=True, **options)
        assert model.interrupted
        loaded = litepde.load(tmp_path, model=options.get("model"))
        assert np.array_equal(loaded.rollout(waves(), 2), model.rollout(waves(), 2))
    model = quick_fit(waves(), out=tmp_path, resume=True, **options)
    assert not model.interrupted
    assert resumed_rates == rates
    assert same_weights(model, whole)
    assert model.scores.to_dict() == whole.scores.to_dict()
    assert not (tmp_path / "checkpoint.safetensors").exists()


def test_so_does_the_default_model_with_its_noise_damping_and_reflections(tmp_path, ctrl_c, monkeypatch):
    monkeypatch.setattr("litepde.training.damping.SETTLING", 2)
    monkeypatch.setattr("litepde.training.damping.ESCAPED", 0)
    first = {"optimiser": "soap", "error_noise": 0.5, "damping": 0.3, "shifts": [0], "symmetries": [{"axes": [0]}]}
    plan = hybrid_plan(stages=[first, first | {"unroll": 2, "favour_start": True}], constraints={"conserved": ["u"]})
    whole = quick_fit(labelled(waves()), 60, plan=plan)
    ctrl_c(3, 23, 41, optimiser=Soap)
    runs = [quick_fit(labelled(waves()), 60, plan=plan, out=tmp_path, resume=True) for _ in range(4)]
    assert [run.interrupted for run in runs] == [True, True, True, False]
    assert same_weights(runs[-1], whole)


def test_a_series_that_cannot_be_predicted_is_no_worse_than_persistence():
    walk = np.random.default_rng(0).normal(size=(1, 120, 1, 16)).cumsum(1)
    assert litepde.fit(walk, steps=150, quiet=True).scores.skill > -0.02


def test_a_run_killed_outright_resumes_bit_for_bit(tmp_path):
    np.save(tmp_path / "u.npy", waves())
    (tmp_path / "plan.toml").write_text(small_plan(stages=STAGES).to_toml())
    out, options = tmp_path / "model", {"steps": 600, "plan": tmp_path / "plan.toml"}
    arguments = ["fit", "u.npy", "--out", "model", "--plan", "plan.toml", "--steps", "600"]
    with subprocess.Popen([sys.executable, "-m", "litepde", *arguments], cwd=tmp_path) as process:
        while process.poll() is None and not ((out / "log.jsonl").exists() and (out / "log.jsonl").stat().st_size):
            time.sleep(0.01)
        process.kill()
    assert process.returncode == -signal.SIGKILL
    with pytest.raises(LitePDEError, match="--resume"):
        litepde.load(out)
    assert same_weights(quick_fit(tmp_path / "u.npy", out=out, resume=True, **options), quick_fit(waves(), **options))


def test_resume_refuses_changed_data_and_a_changed_length(tmp_path, ctrl_c):
    ctrl_c(2)
    u = waves()
    quick_fit(u, out=tmp_path)
    with pytest.raises(LitePDEError, match="5 steps then, 9 steps now"):
        quick_fit(u, 9, out=tmp_path, resume=True)
    u[3, 4, 0, 5] += 1e-3
    with pytest.raises(LitePDEError, match="has changed"):
        quick_fit(u, out=tmp_path, resume=True)


def test_a_budget_is_spent_once_across_an_interruption(tmp_path, ctrl_c, monkeypatch):
    rates = ctrl_c(40)
    monkeypatch.setattr(clock, "perf_counter", lambda: 0.1 * len(rates))
    for _ in range(2):
        quick_fit(waves(), None, budget="10s", out=tmp_path, resume=True, plan=small_plan(stages=STAGES))
    assert 90 <= len(rates) <= 101


def test_an_epoch_is_one_optimiser_step_for_each_batch_and_sees_each_window_once(ctrl_c, monkeypatch):
    rates, seen, real = ctrl_c(), [], Windows.batch
    monkeypatch.setattr(Windows, "batch", lambda self, at, known=None: seen.append(at) or real(self, at, known))
    quick_fit(waves(), None, epochs=2)
    assert len(rates) == 2 * 5  # Ten trajectories of seven windows, 16 at a time.
    for epoch in (seen[1:6], seen[6:11]):
        assert sorted(np.concatenate(epoch)) == list(range(70))
    assert not np.array_equal(seen[1], seen[6])


def test_a_seed_decides_the_run_and_the_callers_generator_is_left_alone():
    before = torch.get_rng_state()
    first, again, other = (quick_fit(waves(), seed=seed) for seed in (1, 1, 2))
    assert same_weights(first, again)
    assert not same_weights(first, other)
    assert torch.equal(torch.get_rng_state(), before)


def test_streamed_and_accumulated_training_take_the_same_steps(monkeypatch):
    whole = quick_fit(waves())
    assert same_weights(quick_fit(waves(), memory=0), whole)
    monkeypatch.setattr(memory, "CPU_ACTIVATIONS", 1)
    assert learned_alike(quick_fit(waves()), whole, waves())


def test_the_unrolled_gradient_is_that_of_a_plain_loop():
    stepper = quick_fit(waves()).stepper.requires_grad_()
    frames, conditions = Windows(litepde.open_dataset(waves()), steps=4).batch(np.arange(6))
    ours = Objective(stepper, Stage(unroll=4, loss="mse"))(frames, conditions).mean()
    state, plain = frames[:, :1], 0
    for step in range(1, 5):
        state = stepper(state, *conditions)
        plain += ((state[:, 0] - frames[:, step]) / stepper.fields.spread).square().mean() / 4
    weights = list(stepper.parameters())
    for one, other in zip(torch.autograd.grad(ours, weights), torch.autograd.grad(plain, weights), strict=True):
        assert torch.allclose(one, other, atol=1e-6)


def test_the_weights_with_the_best_validation_rollout_are_kept():
    stages = [{"learning_rate": 0.02}, {"learning_rate": 30.0, "schedule": "constant", "share": 0.2}]
    valid = waves(3, seed=1)
    model = quick_fit(waves(), 60, plan=small_plan(stages=stages), valid=valid)
    errors = [entry["validation"] for entry in model.log if "validation" in entry]
    assert errors[-1] > 2 * min(errors)
    assert model.evaluate(valid).vrmse == pytest.approx(min(errors))


def test_a_gradient_that_is_not_finite_changes_no_weight():
    weight = torch.nn.Parameter(torch.ones(3))
    optimiser = AdamW([weight], Stage(clip=1.0, weight_decay=0.1))
    weight.grad = torch.tensor([1, torch.nan, 1])
    optimiser.step(0)
    assert weight.tolist() == [1, 1, 1]


@pytest.mark.parametrize("kind", [torch.float32, torch.complex64])
def test_the_optimiser_is_adamw_with_clipping(kind):
    ours, plain = (torch.nn.Parameter(torch.ones(3, dtype=kind)) for _ in range(2))
    optimiser = AdamW([ours], Stage(clip=1.0, weight_decay=0.1, schedule="constant", learning_rate=0.1))
    reference = torch.optim.AdamW([plain], 0.1, weight_decay=0.1)
    for size in (30, 0.1, -4):
        ours.grad, plain.grad = (size * torch.tensor([1, 2, -1], dtype=kind) for _ in range(2))
        optimiser.step(0)
        torch.nn.utils.clip_grad_norm_([plain], 1)
        reference.step()
    assert torch.allclose(ours, plain, atol=1e-5)


def test_a_model_too_large_for_memory_is_refused_with_the_estimate(tmp_path):
    plan = small_plan(2, network={"dense": True, "width": 4096, "modes": [64, 64]})
    with pytest.raises(LitePDEError, match=r"needs about [\d.]+ GB"):
        quick_fit(waves(grid=(16, 16)), plan=plan, out=tmp_path / "model")
    assert not (tmp_path / "model").exists()


@pytest.mark.parametrize(("cold_starts", "given"), [("none", 3), ("first", 1)])
def test_validation_starts_rollouts_as_training_does(cold_starts, given):
    u = waves()
    plan = small_plan(1).model_dump()
    plan |= {"stages": [plan["stages"][0] | {"cold_starts": cold_starts}], "validation": {"count": 1}}
    model = quick_fit(u[2:], plan=litepde.Plan(**plan), history=3, valid=u[:2])
    assert model.log[-1]["validation"] == pytest.approx(model.evaluate(u[:2], given=given).vrmse, rel=1e-4)


def test_sigterm_in_the_last_step_ends_the_program_with_the_model_finished(tmp_path, ctrl_c):
    ctrl_c(5, sent=signal.SIGTERM)
    with pytest.raises(SystemExit, match="143"):
        quick_fit(waves(), 5, out=tmp_path)
    assert litepde.load(tmp_path).scores is not None

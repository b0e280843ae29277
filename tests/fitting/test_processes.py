"""Several processes, launched as `torchrun` launches them, on the loopback interface."""

import json
import os
import signal
import socket
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pytest
import torch
from torch.utils._python_dispatch import TorchDispatchMode
from toys import learned_alike, quick_fit, same_weights, small_plan, waves

import litepde
from litepde import LitePDEError
from litepde.surrogate.folder import FILES
from litepde.training import loop

# 189 windows: with a batch of 47, the last one of an epoch leaves a process with nothing.
U = waves(33)
STAGES = [{"batch": 47, "learning_rate": 0.003, "clip": 1.0}, {"batch": 9, "unroll": 2, "transduce": {"window": 2}}]


@pytest.fixture
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    np.save("u.npy", U)
    Path("plan.toml").write_text(small_plan(stages=STAGES).to_toml())
    return tmp_path


def launch(line, size=2):
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        shared = {"MASTER_ADDR": "127.0.0.1", "MASTER_PORT": str(probe.getsockname()[1]), "WORLD_SIZE": str(size)}
    shared |= {"GLOO_SOCKET_IFNAME": "lo"} if sys.platform == "linux" else {}
    return [
        subprocess.Popen(
            [sys.executable, "-m", "litepde", *line.split()],
            env=os.environ | shared | {"RANK": str(rank), "LOCAL_RANK": str(rank)},
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
        )
        for rank in range(size)
    ]


def ended(processes):
    try:
        return [(process.communicate(timeout=240)[0], process.returncode) for process in processes]
    finally:
        for process in processes:
            process.kill()


def wait_for_training(processes):
    log = Path("model/log.jsonl")
    while all(process.poll() is None for process in processes) and not (log.exists() and log.stat().st_size):
        time.sleep(0.01)


def test_two_processes_take_the_same_steps_and_give_the_same_scores_as_one(folder):
    (first, first_status), second = ended(launch("fit u.npy --out model --plan plan.toml --steps 24"))
    assert (first_status, second) == (0, ("", 0)), first
    assert first.count("Held-out scores") == 1
    together, alone = litepde.load("model"), quick_fit(U, 24, plan="plan.toml")
    assert learned_alike(together, alone, U)
    assert together.scores.errors.shape[0] == 3
    assert together.scores.errors == pytest.approx(alone.scores.errors, rel=1e-2)
    assert [entry.get("loss", 0) for entry in together.log] == pytest.approx(
        [e.get("loss", 0) for e in alone.log], rel=1e-2
    )


@pytest.mark.slow
def test_torchrun_pretrains_under_a_budget_and_writes_one_model(folder):
    np.save("v.npy", waves(fields=2))
    torchrun = [sys.executable, "-m", "torch.distributed.run", "--nproc-per-node", "2", "--standalone"]
    arguments = ["--local-addr", "127.0.0.1", "-m", "litepde", "pretrain", "u.npy", "v.npy", "--out", "model"]
    subprocess.run([*torchrun, *arguments, "--budget", "8s"], check=True, timeout=240)
    assert [member.name for member in litepde.load("model").members] == ["u.npy", "v.npy"]
    assert len(list(Path("model").iterdir())) == len(FILES)


@pytest.mark.slow
def test_when_one_process_is_killed_the_other_fails_and_one_alone_carries_on(folder):
    processes = launch("fit u.npy --out model --plan plan.toml --steps 500")
    wait_for_training(processes)
    processes[1].kill()
    (output, status), _ = ended(processes)
    assert (status, "--resume" in output, "Traceback" in output) == (2, True, False), output
    resumed = quick_fit("u.npy", 500, plan="plan.toml", out="model", resume=True)
    # Rounding can change which checkpoint wins, and the test score with it, so the last one is compared.
    last, whole = resumed.log[-1], quick_fit(U, 500, plan="plan.toml").log[-1]
    assert (last["step"], last["validation"]) == (500, pytest.approx(whole["validation"], rel=0.3))


@pytest.mark.slow
def test_sigterm_saves_and_stops_and_more_processes_carry_on(folder):
    line = "fit u.npy --out model --plan plan.toml --steps 500 --resume"
    for size in (1, 2):
        Path("model/log.jsonl").unlink(missing_ok=True)
        processes = launch(line, size)
        wait_for_training(processes)
        processes[-1].terminate()
        assert [status for _, status in ended(processes)] == [128 + signal.SIGTERM] * size
        assert litepde.load("model").scores is None
    assert [status for _, status in ended(launch(line, 3))] == [0] * 3
    assert json.loads(Path("model/log.jsonl").read_text().splitlines()[-1])["step"] == 500


def test_a_full_disk_leaves_the_previous_checkpoint_whole(folder, monkeypatch):
    real, saves = Path.write_bytes, []

    def fill_up(path, content):
        saves.extend([path] * ("checkpoint" in path.name))
        if len(saves) == 4:
            real(path, content[:100])
            raise OSError(28, "No space left on device")
        return real(path, content)

    with monkeypatch.context() as patch:
        patch.setattr(Path, "write_bytes", fill_up)
        patch.setattr(loop.Loop, "next_checkpoint", property(lambda self: 0, lambda self, value: None), raising=False)
        with pytest.raises(LitePDEError, match="No space"):
            quick_fit(U, 8, out="model")
    assert sorted(path.name for path in Path("model").iterdir()) == ["checkpoint.safetensors", "log.jsonl"]
    assert same_weights(quick_fit(U, 8, out="model", resume=True), quick_fit(U, 8))


@pytest.mark.slow
def test_two_processes_plan_and_train_one_default_model(folder):
    (first, first_status), second = ended(launch("fit u.npy --out model --budget 30s"))
    assert (first_status, second) == (0, ("", 0)), first
    model = litepde.load("model")
    assert any("Trials" in reason for reason in model.plan.reasons)
    assert model.scores.vrmse < 0.05


def test_a_step_never_reads_a_value_back_to_the_host(monkeypatch):
    """On a GPU, each of these would make the host wait for the device."""
    used, real = set(), loop.Loop._step

    class Watch(TorchDispatchMode):
        def __torch_dispatch__(self, operation, types, args=(), kwargs=None):
            used.add(operation.overloadpacket.__name__)
            return operation(*args, **(kwargs or {}))

    def step(*arguments):
        with Watch():
            real(*arguments)

    monkeypatch.setattr(loop.Loop, "_step", step)
    monkeypatch.setattr(torch.Tensor, "is_cpu", False)  # Take the paths that a GPU takes.
    u = waves()
    u[..., 3] = np.nan
    quick_fit(u, plan=small_plan(stages=STAGES), parameters={"Ra": np.logspace(3, 8, 12)})
    assert "_fused_adamw_" in used
    assert not used & {"_local_scalar_dense", "nonzero", "masked_select", "equal", "is_nonzero", "item"}


def test_bf16_training_leaves_a_float32_model_as_good_as_the_other():
    mixed = quick_fit(U, 60, plan=small_plan().model_copy(update={"precision": "bfloat16"}))
    plain = quick_fit(U, 60)
    assert {weight.dtype for weight in mixed.stepper.parameters()} == {torch.float32}
    assert not same_weights(mixed, plain)
    assert mixed.scores.vrmse == pytest.approx(plain.scores.vrmse, rel=0.3)


def test_tensorboard_shows_the_log(tmp_path):
    reading = pytest.importorskip("tensorboard.backend.event_processing.event_accumulator")
    model = quick_fit(U, 30, out=tmp_path, tensorboard=True)
    events = reading.EventAccumulator(str(tmp_path / "tensorboard")).Reload().Scalars("loss")
    assert [event.value for event in events] == pytest.approx([entry["loss"] for entry in model.log if "loss" in entry])

import pytest
import torch
from toys import waves

import litepde

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="there is no CUDA device")


@pytest.fixture(autouse=True)
def without_tf32(monkeypatch):
    monkeypatch.setattr(torch.backends.cudnn, "allow_tf32", False)


def losses(model):
    return [entry["loss"] for entry in model.log if "loss" in entry]


def planned(data, model, **changes):
    plan = litepde.fit(data, model=model, steps=40, device="cpu", quiet=True).plan.model_dump()
    return litepde.Plan(**plan | {"stages": [stage | {"batch": 4} | changes for stage in plan["stages"]]})


@pytest.mark.parametrize("model", ["hybrid", "fno-s", "litefno", "spus-9m"])
def test_training_follows_the_cpu(model):
    data = waves(grid=(16, 16), fields=2)
    # Each device draws other noise, and SOAP's first eigenvectors turn on round-off.
    plan = planned(data, model, error_noise=0.0, optimiser="adamw", learning_rate=3e-4)
    on_cpu, on_gpu = (litepde.fit(data, plan=plan, device=device, quiet=True) for device in ("cpu", "cuda"))
    assert losses(on_gpu) == pytest.approx(losses(on_cpu), rel=0.02)
    assert on_gpu.scores.vrmse == pytest.approx(on_cpu.scores.vrmse, rel=0.02)

"""What the loops of both networks share: threads, the cache on disk, and the fallback to plain torch."""

import copy
import os
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
import torch
from fno_reference import distance

import litepde
from litepde.models import SPUS, LiteFNO, cpu

needs_loops = pytest.mark.skipif(not cpu.suits(torch.zeros(1)), reason="this CPU runs the plain definitions")

# Prints GELU(1) by the loops, and whether they came from disk.
PROBE = """
import torch
from litepde.models import cpu
from litepde.models.cpu.compiling import machine_code
from litepde.models.pointwise import pointwise
with torch.no_grad():
    print(round(pointwise(torch.ones(1, 1), [torch.ones(1, 1)] * 2, [torch.zeros(1)] * 2).item(), 3))
print(machine_code(cpu.loops("fourier.pointwise")._forward).cache_hits)
"""


def outcome(network, values):
    values = values.clone().requires_grad_()
    result = network(values)
    gradients = torch.autograd.grad(result.square().sum(), [values, *network.parameters()])
    return result.detach(), gradients[0], torch.cat([gradient.flatten() for gradient in gradients[1:]])


@pytest.fixture(scope="module", params=["fourier", "spus"])
def case(request):
    """Return a network, an input, and the outcome in float64, which no loop takes."""
    torch.manual_seed(0)
    network = LiteFNO(5, 5, modes=(16, 8), width=40, layers=2) if request.param == "fourier" else SPUS(size="9m")
    values = torch.randn(2, 5, 37, 30)
    return network, values, outcome(copy.deepcopy(network).double(), values.double())


@pytest.fixture
def set_threads():
    before = torch.get_num_threads()
    yield torch.set_num_threads
    torch.set_num_threads(before)


def assert_agree(found, expected):
    assert max(distance(*pair) for pair in zip(found, expected, strict=True)) < 1e-5


@pytest.mark.parametrize("threads", [1, 2, 3, 8])
def test_any_number_of_threads(case, threads, set_threads):
    network, values, expected = case
    set_threads(threads)
    assert_agree(outcome(network, values), expected)
    assert torch.get_num_threads() == threads


def test_python_threads_can_share_a_network(case, set_threads):
    network, values, _ = case
    set_threads(2)
    inputs = [values + shift for shift in range(4)]
    with ThreadPoolExecutor(2) as pool:
        together = list(pool.map(lambda values: outcome(network, values), inputs))
    for values, found in zip(inputs, together, strict=True):
        assert_agree(found, outcome(network, values))


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("sys.platform", "darwin"),
        ("sys.platform", "win32"),
        ("torch.backends.cpu.get_cpu_capability", lambda: "SVE256"),
        ("ctypes.CDLL", lambda path: object()),
        ("os.environ", {"NUMBA_DISABLE_JIT": "1"}),
    ],
    ids=["macOS", "Windows", "Arm", "no GNU OpenMP", "turned off"],
)
def test_other_machines_get_plain_torch(case, name, value, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(name, value)
        supported = cpu._is_supported.__wrapped__()
    monkeypatch.setattr(cpu, "_is_supported", lambda: supported)
    monkeypatch.setattr(cpu, "loops", lambda kind: pytest.fail(f"{kind} was loaded"))
    network, values, expected = case
    assert_agree(outcome(network, values), expected)


@pytest.fixture
def installation(tmp_path):
    ignored = shutil.ignore_patterns("__pycache__")
    return shutil.copytree(Path(litepde.__file__).parent, tmp_path / "litepde", ignore=ignored)


def probe(installation, **variables):
    environment = os.environ | {"PYTHONPATH": str(installation.parent), "NUMBA_CACHE_DIR": ""} | variables
    return subprocess.check_output([sys.executable, "-c", PROBE], env=environment, text=True).split()


@needs_loops
@pytest.mark.slow
def test_machine_code_is_kept_until_any_source_changes(installation):
    assert probe(installation) == ["0.841", "0"]
    assert probe(installation) == ["0.841", "1"]
    gelu = installation / "models/cpu/gelu.py"
    gelu.write_bytes(gelu.read_bytes().replace(b"- size * tail", b"+ size * tail"))
    assert probe(installation) == ["1.159", "0"]


@needs_loops
@pytest.mark.slow
def test_loops_run_where_nothing_can_be_written(installation):
    # A file in the folder's place stops even a superuser, whom permissions would not.
    blocked = installation / "models/cpu/fourier/__pycache__"
    blocked.touch()
    assert probe(installation, HOME=str(blocked), XDG_CACHE_HOME=str(blocked)) == ["0.841", "0"]


@needs_loops
def test_machine_code_is_not_shared_between_register_widths(monkeypatch):
    from litepde.models.cpu import compiling

    def loop(arguments):
        pass

    names = set()
    for wide in (False, True):
        monkeypatch.setattr(compiling, "HAS_WIDE_REGISTERS", wide)
        compiling.machine_code.__wrapped__(loop)
        names.add(loop.__qualname__)
    assert len(names) == 2

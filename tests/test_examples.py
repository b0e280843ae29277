"""The programs in examples/, run as the documentation says."""

import re
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import onnx
import pytest

ROOT = Path(__file__).parents[1]
pytestmark = pytest.mark.slow


def run(*command, status=0):
    result = subprocess.run(list(map(str, command)), cwd=ROOT, capture_output=True, text=True)
    assert result.returncode == status, result.stdout + result.stderr
    return result.stdout + result.stderr


@pytest.mark.skipif(
    not (shutil.which("g++") and shutil.which("gfortran") and (ROOT / "build" / "onnxruntime").is_dir()),
    reason="needs g++, gfortran and `make build/onnxruntime`",
)
def test_the_compiled_programs_reproduce_pythons_numbers_and_notice_a_wrong_file(tmp_path):
    strict = "-Wall -Wextra -Werror"
    run("make", "-C", "examples", f"BUILD={tmp_path}", f"CXXFLAGS={strict}", f"FFLAGS={strict} -fcheck=all")
    output = run(sys.executable, "examples/compare.py", "--build", tmp_path, "--trajectories", 8, "--steps", 30)
    gaps = dict(re.findall(r"(\S+): 10 steps differ from Python's by (\S+)", output))
    assert [program for program, gap in gaps.items() if float(gap) < 1e-4] == ["rollout-cpp", "rollout-fortran"]
    assert output.count("The reference pair is reproduced.") == output.count('fields: ["A", "B"]') == 2

    # The last files are the Fortran program's. The model moves the state, so the agreement means something.
    start, future = (np.fromfile(tmp_path / name).reshape(-1, 2 * 45 * 32) for name in ("start.bin", "future.bin"))
    assert (future[-1] - start).std() > 0.05 * start.std()

    graph = onnx.load(tmp_path / "spots.onnx")
    (entry,) = (entry for entry in graph.metadata_props if entry.key == "reference.next_state")
    *values, last = entry.value.split()
    entry.value = " ".join([*values, str(float(last) + 1e-3)])
    onnx.save(graph, tmp_path / "altered.onnx")
    for program in gaps:
        rest = (tmp_path / "start.bin", 1, tmp_path / "none.bin")
        assert "not reproduced" in run(tmp_path / program, tmp_path / "altered.onnx", *rest, 0.03, 0.06, status=2)
        assert "2 numbers for parameters" in run(tmp_path / program, tmp_path / "spots.onnx", *rest, status=2)
    assert not (tmp_path / "none.bin").exists()


def test_gradient_descent_recovers_the_solvers_parameters_and_initial_state():
    output = run(sys.executable, "examples/inverse.py", "--steps", 300)
    found = {name: float(value) for name, value in re.findall(r"(\w+): found ([\d.]+)", output)}
    assert found == pytest.approx({"viscosity": 0.032, "c_x": 1.25}, rel=0.1)
    error, first_guess = map(float, re.findall(r"([\d.]+)%", output))
    assert error < first_guess / 4

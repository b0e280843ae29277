import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
NO_NETWORK = """
import sys

def refuse(event, arguments):
    if event in ("socket.connect", "socket.getaddrinfo"):
        raise SystemExit(f"litepde tried to use the network: {arguments}")

sys.addaudithook(refuse)
"""


@pytest.mark.slow
def test_the_wheel_runs_the_demo_and_the_readme_offline_in_a_clean_environment(tmp_path):
    def run(*command, **options):
        result = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, **options)
        assert result.returncode == 0, result.stdout + result.stderr
        return result.stdout

    run(sys.executable, "-m", "pip", "wheel", "--no-deps", ROOT)
    run(sys.executable, "-m", "venv", "clean")
    scripts = tmp_path / "clean" / "bin"
    run(scripts / "pip", "install", "--no-compile", "-c", ROOT / "constraints.txt", *tmp_path.glob("*.whl"))

    (tmp_path / "guard").mkdir()
    (tmp_path / "guard" / "sitecustomize.py").write_text(NO_NETWORK)
    offline = os.environ | {"PYTHONPATH": str(tmp_path / "guard")}
    assert "Held-out scores" in run(scripts / "litepde", "demo", "--budget", "5s", env=offline)
    assert (tmp_path / "litepde-demo" / "comparison.png").read_bytes().startswith(b"\x89PNG")
    (example,) = re.findall(r"```python\n(.*?)```", (ROOT / "README.md").read_text(), re.DOTALL)
    assert "persistence" in run(scripts / "python", "-c", re.sub('budget="[^"]*"', 'budget="3s"', example), env=offline)
    for number, base in enumerate(("pretrained", "pretrained:spus")):
        arguments = ["litepde-demo/gray-scott.h5", "--out", f"tuned-{number}", "--from", base, "--steps", "2"]
        assert "Held-out scores" in run(scripts / "litepde", "fit", *arguments, "--frames", ":3", env=offline)
    arguments = ["litepde-demo/gray-scott.h5", "--out", "paper", "--recipe", "litefno-gs", "--steps", "2"]
    assert "Held-out scores" in run(scripts / "litepde", "fit", *arguments, env=offline)

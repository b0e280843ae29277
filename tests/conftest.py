import os
from pathlib import Path

import pytest

# Tests run in one process per core, and subprocesses inherit this.
os.environ.setdefault("OMP_NUM_THREADS", "1")


@pytest.fixture(scope="session")
def samples():
    """The folder of public sample files beside the checkout. Tests that use it skip without it."""
    folder = Path(__file__).parents[2] / "shared" / "data"
    if not folder.is_dir():
        pytest.skip("the public sample files are not beside this checkout")
    return folder

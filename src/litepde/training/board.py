"""Training curves in TensorBoard."""

from collections.abc import Sequence
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from litepde.errors import OptionError


def check_installed() -> None:
    if not find_spec("tensorboard"):
        raise OptionError("--tensorboard needs TensorBoard. In litepde's checkout: pip install '.[tensorboard]'.")


class Board:
    """Copies the log to `folder`. TensorBoard hides whatever an earlier run wrote there."""

    def __init__(self, folder: Path) -> None:
        from torch.utils.tensorboard import SummaryWriter

        self.writer, self.written = SummaryWriter(str(folder), purge_step=0), 0

    def update(self, log: Sequence[dict[str, Any]]) -> None:
        for entry in log[self.written :]:
            for name in entry.keys() & {"loss", "validation", "learning_rate"}:
                self.writer.add_scalar(name, entry[name], entry["step"])
        self.written = len(log)
        self.writer.flush()

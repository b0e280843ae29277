"""Choosing a device, and knowing how much it holds."""

from pathlib import Path

import psutil
import torch

from litepde.errors import OptionError


def choose_device(name: str | torch.device | None, *, wide: bool = False) -> torch.device:
    """Return the device asked for, or the best present. `wide` says that float64 is needed."""
    if name in (None, "auto"):
        if torch.cuda.is_available():
            return torch.device("cuda", torch.cuda.current_device())
        return torch.device("mps" if torch.backends.mps.is_available() and not wide else "cpu")
    try:
        device = torch.device(name)
        torch.zeros(1, dtype=torch.float64 if wide else torch.float32, device=device).item()
    except (RuntimeError, AssertionError, TypeError, ImportError) as error:
        cause = str(error).splitlines()[0].split(". ")[0]
        raise OptionError(f"--device {name} cannot be used: {cause}. Leave it out, or pass --device cpu.") from None
    return device


def memory_of(device: torch.device) -> int:
    """Return the bytes that a run on this device may use."""
    if device.type == "cuda":
        return torch.cuda.get_device_properties(device).total_memory
    limit = Path("/sys/fs/cgroup/memory.max")  # A container's share of the machine.
    share = limit.read_text().strip() if limit.is_file() else "max"
    return min(psutil.virtual_memory().total, int(share) if share.isdigit() else 2**63)

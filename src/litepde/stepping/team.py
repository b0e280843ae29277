"""The processes that `torchrun` started for one run. A lone process is a team of one."""

import atexit
import os
import re
from collections.abc import Generator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cache
from typing import Any

import torch
from torch import distributed

from litepde.errors import ModelError


@dataclass(frozen=True)
class Team:
    """Exchanges go through gloo on the CPU, so they never make the host wait for a GPU."""

    rank: int = 0
    size: int = 1
    group: Any = None

    @property
    def leads(self) -> bool:
        return self.rank == 0

    def portion(self, count: int) -> slice:
        """Return this process's share of so many items. It is empty if there are too few."""
        return slice(count * self.rank // self.size, count * (self.rank + 1) // self.size)

    def gather[T](self, value: T) -> list[T]:
        """Return every process's value, by rank."""
        values = [value] * self.size
        if self.size > 1:
            distributed.all_gather_object(values, value, self.group)
        return values

    def largest(self, *numbers: float) -> list[float]:
        """Return the largest of each number over the processes. Far quicker than `gather`."""
        if self.size == 1:
            return list(numbers)
        values = torch.tensor(numbers, dtype=torch.float64)
        distributed.all_reduce(values, distributed.ReduceOp.MAX, self.group)
        return values.tolist()


ALONE = Team()


@cache
def join() -> Team:
    """Return the team that this process was launched in, connecting to it on the first call."""
    if int(os.environ.get("WORLD_SIZE", 1)) == 1 or "MASTER_ADDR" not in os.environ:
        return ALONE
    if torch.cuda.is_available():
        torch.cuda.set_device(int(os.environ.get("LOCAL_RANK", 0)) % torch.cuda.device_count())
    if not distributed.is_initialized():
        nccl = torch.cuda.is_available() and distributed.is_nccl_available()
        distributed.init_process_group("cpu:gloo,cuda:nccl" if nccl else "gloo")
        atexit.register(distributed.destroy_process_group)
    return Team(distributed.get_rank(), distributed.get_world_size(), distributed.new_group(backend="gloo"))


@contextmanager
def watching(team: Team) -> Generator[None]:
    """Turn a lost connection, which torch reports as a plain RuntimeError, into advice."""
    try:
        yield
    except RuntimeError as error:
        if team.size == 1 or not re.search("gloo|nccl|connection (closed|reset)", str(error), re.IGNORECASE):
            raise
        raise ModelError(
            f"Process {team.rank} lost touch with another ({str(error).splitlines()[0][-200:]}). The last "
            "checkpoint is whole: run the same command with --resume."
        ) from error

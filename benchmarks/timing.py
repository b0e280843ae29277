"""Side-by-side timing and peak memory, shared by the benchmarks."""

import ctypes
import os
import platform
import statistics
import time
from collections.abc import Callable, Mapping
from itertools import accumulate
from pathlib import Path

import torch
from torch.profiler import ProfilerActivity, profile

Work = Callable[[], object]


def race[Name](contenders: Mapping[Name, Work], *, seconds: float = 5.0, rounds: int = 3) -> dict[Name, float]:
    """Return each contender's median seconds per call.

    After one untimed call each, the contenders take turns, so that a machine whose speed drifts treats
    them alike. A turn repeats a short call for a tenth of a second: each then runs on warm caches, as it
    would in a loop of its own. The race lasts at least `seconds`, and at least `rounds` turns each.
    """
    for work in contenders.values():
        _time(work)
    samples: dict[Name, list[float]] = {name: [] for name in contenders}
    end = time.perf_counter() + seconds
    while rounds > 0 or time.perf_counter() < end:
        rounds -= 1
        for name, work in contenders.items():
            turn = [_time(work)]
            while sum(turn) < 0.1:
                turn.append(_time(work))
            samples[name].append(statistics.median(turn))
    return {name: statistics.median(times) for name, times in samples.items()}


def fastest[Name](settings: Mapping[Name, Work], *, seconds: float = 0.0, rounds: int = 1) -> Name:
    """Return the name of the setting that wins a short race."""
    times = race(settings, seconds=seconds, rounds=rounds)
    return min(times, key=times.__getitem__)


def peak_memory(work: Work) -> int:
    """Return the most bytes of tensors that one call holds at once, beyond those that existed before it.

    This counts what torch allocates, scratch space included, and so does not depend on how much freed
    memory the C library happens to keep.
    """
    if torch.cuda.is_initialized():
        torch.cuda.reset_peak_memory_stats()
        before = torch.cuda.memory_allocated()
        work()
        return torch.cuda.max_memory_allocated() - before
    with profile(activities=[ProfilerActivity.CPU], profile_memory=True) as profiler:
        work()
    events = [event for event in profiler.profiler.kineto_results.events() if event.name() == "[memory]"]
    events.sort(key=lambda event: event.start_ns())
    return max(accumulate((event.nbytes() for event in events), initial=0))


def keep_freed_memory():
    """Stop glibc from returning freed memory to the system, which costs either side page faults by chance."""
    if platform.libc_ver()[0] == "glibc":
        trim_threshold, mmap_max = -1, -4
        ctypes.CDLL(None).mallopt(trim_threshold, 2**31 - 1)
        ctypes.CDLL(None).mallopt(mmap_max, 0)


def hardware() -> str:
    """Return one line that says what the figures were measured on."""
    details = Path("/proc/cpuinfo")
    lines = details.read_text().splitlines() if details.exists() else []
    names = [line.partition(":")[2].strip() for line in lines if line.startswith("model name")]
    processor = names[0] if names else platform.processor()
    return (
        f"{processor}, {torch.backends.cpu.get_cpu_capability()}, "
        f"{torch.get_num_threads()} threads on {os.cpu_count()} cores, torch {torch.__version__}"
    )


def _time(work: Work) -> float:
    start = time.perf_counter()
    work()
    if torch.cuda.is_initialized():
        torch.cuda.synchronize()
    return time.perf_counter() - start

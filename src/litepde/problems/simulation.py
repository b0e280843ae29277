"""`simulate`: make trajectories of a family of problems, in memory or in a file."""

import os
import shutil
from collections.abc import Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from math import ceil
from threading import Event, Lock

import h5py
import numpy as np
import psutil
from threadpoolctl import ThreadpoolController

from litepde import display, files
from litepde.data.dataset import Dataset
from litepde.data.opening import open_dataset
from litepde.errors import OptionError, OutputError
from litepde.problems.grid import shape_text
from litepde.problems.job import Job, plan_job, whole_number
from litepde.problems.parameters import Setting, Values, assignments
from litepde.problems.registry import find_family
from litepde.problems.storage import MemoryStore, WellStore

BYTES_PER_CELL = 600
"""A generous bound on a solver's working memory."""

_THREAD_POOLS = ThreadpoolController()

_OTHER_FORMATS = (".npy", ".npz", ".pt", ".pth", ".mat", ".nc", ".zarr", ".csv")


def simulate(
    family: str,
    *,
    out: str | os.PathLike[str] | None = None,
    trajectories: int = 64,
    grid: int | str | Sequence[int] | None = None,
    dimensions: int | None = None,
    frames: int | None = None,
    time_step: float | None = None,
    parameters: Values | None = None,
    set: Values | Iterable[str] | None = None,
    refine: int = 1,
    seed: int = 0,
    threads: int | None = None,
    overwrite: bool = False,
    quiet: bool = False,
) -> Dataset:
    """Simulate random trajectories of one family of problems.

    Trajectory k depends on the seed and the physics, never on `trajectories` or `threads`. Options
    left as None take the family's defaults, which `litepde simulate --list` shows.

    Args:
        family: A name such as "gray-scott" or "ce-rp".
        out: An HDF5 file to write in The Well's layout, frame by frame. Without it the data stays in memory.
        trajectories: How many to make.
        grid: Cells along every axis (64), or along each ("64x48", or (256,) for a line).
        dimensions: 1, 2 or 3, for the families that allow a choice, when `grid` does not say.
        frames: Frames per trajectory, the initial state included.
        time_step: Time between frames. The solver chooses its own, shorter steps.
        parameters: For each name a value, a range (a tuple of two, or "1:2") or choices (a list, or
            "1,2,3"). Ranges and choices are drawn once per trajectory.
        set: The same as `parameters`, and also takes the command line's "name=value" texts.
        refine: Solve on a grid this many times finer, and average down. A grid too coarse for the
            physics is refined further.
        seed: Picks the initial states and the drawn parameters.
        threads: Defaults to OMP_NUM_THREADS if that is set, and otherwise to every core.
        overwrite: Replace `out` if it exists.
        quiet: Show no progress.

    Raises:
        OptionError: An option is wrong, or a trajectory went unstable. No file is left behind.
    """
    job = plan_job(
        find_family(family),
        trajectories=trajectories,
        grid=grid,
        dimensions=dimensions,
        frames=frames,
        time_step=time_step,
        parameters=assignments(parameters, set),
        refine=refine,
        seed=seed,
    )
    threads = _threads(job, threads)
    if out is None:
        if job.bytes > psutil.virtual_memory().available:
            raise OptionError(
                f"{job} take {job.bytes / 1e9:.3g} GB, more than the free memory. Pass out= to write them to a file."
            )
        store = MemoryStore(job.contents())
        _fill(store, job, threads, quiet=quiet)
        return store.dataset()

    path = files.check_output(out, overwrite=overwrite)
    if path.suffix.lower() in _OTHER_FORMATS:
        raise OptionError(
            f"Simulations are written as HDF5, which {path.name} would hide. Name it {path.stem}.h5. For another "
            "format, convert it with litepde.open_dataset(...).to_numpy() or .to_xarray()."
        )
    with files.atomic(path) as partial:
        if job.bytes > (free := shutil.disk_usage(path.parent).free):
            raise OutputError(
                f"{job} take {job.bytes / 1e9:.3g} GB, but {path.parent} has {free / 1e9:.3g} GB free. "
                "Ask for less, or write to another disk."
            )
        with h5py.File(partial, "w") as file:
            _fill(WellStore(file, job.contents(), provenance=job.provenance()), job, threads, quiet=quiet)
    display.say(f"Wrote {path} ({job.bytes / 1e6:,.1f} MB).", quiet=quiet)
    return open_dataset(path)


def _threads(job: Job, asked: int | None) -> int:
    """Return how many trajectories to solve at once: as many as the cores and the memory allow."""
    if asked is None:
        limit = os.environ.get("OMP_NUM_THREADS", "")
        cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
        asked = (int(limit) if limit.isdecimal() else cores) or 1
    fitting = psutil.virtual_memory().available // (BYTES_PER_CELL * job.solver_grid.cells)
    if not fitting:
        raise OptionError(
            f"Solving on a grid of {shape_text(job.solver_grid.shape)} needs more than the free memory. "
            "Choose a smaller --grid or --refine."
        )
    return min(whole_number("threads", asked), fitting)


def _fill(store: MemoryStore | WellStore, job: Job, threads: int, *, quiet: bool) -> None:
    """Solve batches of trajectories side by side, and store each frame as soon as it is made."""
    family, stop, lock, done = job.family, Event(), Lock(), 0
    size = min(family.batch_size(job.solver_grid), ceil(job.trajectories / threads))

    def solve(first: int) -> None:
        nonlocal done
        if stop.is_set():
            return
        rows = slice(first, min(first + size, job.trajectories))
        runs = [job.run(index) for index in range(rows.start, rows.stop)]
        static = np.stack([family.static_fields(job.solver_grid, run) for run in runs])
        store.write_static(rows, job.grid.average(static).astype(np.float32))
        states = family.solve(job.solver_grid, runs, job.time_step)
        for time, state in zip(range(job.frames), states, strict=False):
            frame = family.observe(job.grid.average(state), runs).astype(np.float32, copy=False)
            if not (finite := np.isfinite(frame).reshape(len(runs), -1).all(axis=1)).all():
                raise _unstable(job, first + int(finite.argmin()), time)
            with lock:
                store.write_frame(rows, time, frame)
                done += len(runs)
                update(done / (job.trajectories * job.frames), "")
            if stop.is_set():
                return

    def guarded(first: int) -> None:
        try:
            # Overflow is reported as an unstable trajectory, not as a stream of warnings.
            with np.errstate(all="ignore"):
                solve(first)
        except BaseException:
            stop.set()
            raise

    # Once it has freed a block this large, glibc keeps smaller ones for reuse instead of handing each back to
    # the system. The spectral solvers otherwise lose up to a third of their time to page faults.
    np.empty(30 * 2**20, np.uint8)
    display.say(f"Simulating {job}.", quiet=quiet)
    # A threaded BLAS would compete with the pool, and its rounding depends on its number of threads.
    with (
        _THREAD_POOLS.limit(limits=1, user_api="blas"),
        display.progress(family.name, quiet=quiet) as update,
        ThreadPoolExecutor(threads) as pool,
    ):
        try:
            list(pool.map(guarded, range(0, job.trajectories, size)))
        finally:
            stop.set()


def _unstable(job: Job, index: int, time: int) -> OptionError:
    values = job.run(index).values
    settings = ", ".join(f"{name}={Setting((value,))}" for name, value in values.items())
    what = "found no steady state" if job.family.steady else f"went unstable before frame {time}"
    smaller = f"a smaller step (--set courant={values['courant'] / 2:g}), " if "courant" in values else ""
    return OptionError(
        f"Trajectory {index} of {job.family.name} {what}, with {settings}. Nothing was saved. Try "
        f"{smaller}milder parameters or a finer grid."
    )

"""The time that counts against a budget."""

from collections.abc import Generator
from contextlib import contextmanager
from time import perf_counter

from numba.core import event

from litepde import display

NOTICEABLE = 1.0


class Clock(event.Listener):
    """Seconds since the call began, less those in which Numba compiled or loaded the networks' CPU loops.

    That is start-up. It is long only the first time on a machine, and would then leave a short run no training.
    """

    def __init__(self, *, quiet: bool) -> None:
        self.origin, self._quiet = perf_counter(), quiet
        self._depth, self._since = 0, 0.0

    @property
    def seconds(self) -> float:
        return perf_counter() - self.origin

    def on_start(self, event: object) -> None:
        self._since = self._since if self._depth else perf_counter()
        self._depth += 1

    def on_end(self, event: object) -> None:
        self._depth -= 1
        if not self._depth:
            self.origin += perf_counter() - self._since
        if not self._quiet and perf_counter() - self._since > NOTICEABLE:
            display.say("Compiling loops for this CPU. That happens once, and is not taken from the budget.")
            self._quiet = True


@contextmanager
def running_clock(*, quiet: bool) -> Generator[Clock]:
    with event.install_listener("numba:compiler_lock", clock := Clock(quiet=quiet)):
        yield clock

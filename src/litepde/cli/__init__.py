"""The command line: arguments alone. Each command imports its work when it runs, so help is instant."""

import os
import sys
import warnings
from collections.abc import Generator, Sequence
from contextlib import contextmanager
from typing import Any

from cyclopts import App, CycloptsError, Parameter

import litepde
from litepde import display
from litepde.cli import commands, exporting, reporting, simulating
from litepde.errors import LitePDEError, RangeWarning

app = App(
    name="litepde",
    help="Fit small, fast neural surrogates to simulation data.",
    version=litepde.__version__,
    default_parameter=Parameter(negative=()),
    result_action="return_value",
)
for order, command in enumerate(
    (
        commands.demo,
        commands.inspect,
        commands.fit,
        commands.evaluate,
        commands.predict,
        reporting.report,
        commands.calibrate,
        exporting.export,
        simulating.simulate,
        commands.pretrain,
    )
):
    app.command(command, sort_key=order)


@contextmanager
def _plain_warnings() -> Generator[None]:
    """Show litepde's own warnings as a sentence, without a line of source."""
    with warnings.catch_warnings():
        usual = warnings.showwarning

        def show(message: Warning | str, category: type[Warning], *place: Any, **more: Any) -> None:
            if issubclass(category, RangeWarning):
                display.say(f"litepde: warning: {message}")
            else:
                usual(message, category, *place, **more)

        warnings.showwarning = show
        yield


def main(arguments: Sequence[str] | None = None) -> None:
    """Run a command. A mistake of the user's ends with a message and status 2."""
    try:
        with _plain_warnings():
            app(arguments, exit_on_error=False, print_error=False)
    except CycloptsError as error:
        display.say(f"litepde: {error} See `litepde COMMAND --help`.")
        sys.exit(2)
    except LitePDEError as error:
        display.say(f"litepde: {error}")
        sys.exit(2)
    except KeyboardInterrupt:
        sys.exit(130)
    except BrokenPipeError:  # As after `| head`.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        sys.exit(141)

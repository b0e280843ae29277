"""The command line: arguments alone. Each command imports its work when it runs, so help is instant."""

import os
import sys
from collections.abc import Sequence

from cyclopts import App, CycloptsError, Parameter

import litepde
from litepde import display
from litepde.cli import commands, simulating
from litepde.errors import LitePDEError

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
        simulating.simulate,
        commands.pretrain,
    )
):
    app.command(command, sort_key=order)


def main(arguments: Sequence[str] | None = None) -> None:
    """Run a command. A mistake of the user's ends with a message and status 2."""
    try:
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

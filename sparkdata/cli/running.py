"""What all commands share: one message for an error, and the exit codes."""

import logging
import signal
import sys
import warnings
from collections.abc import Sequence
from typing import Any, NoReturn

import click

from sparkdata.cli.wording import in_flags
from sparkdata.errors import SparkDataError, SparkDataWarning, UsageError

FAILED, WRONG_USE, INTERRUPTED = 1, 2, 130


def run(command: click.Command, arguments: Sequence[str] | None = None) -> NoReturn:
    _show_messages(command)
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # so that it tidies up as well
    try:
        sys.exit(command.main(arguments, standalone_mode=False))
    except click.ClickException as error:
        error.show()
        sys.exit(error.exit_code)
    except Exception as error:
        if isinstance(error, click.Abort) or _follows_interrupt(error):
            click.echo("Interrupted.", err=True)
            sys.exit(INTERRUPTED)
        if not isinstance(error, SparkDataError):
            raise
        click.echo(f"Error: {in_flags(str(error), command)}", err=True)
        sys.exit(WRONG_USE if isinstance(error, UsageError) else FAILED)


def _follows_interrupt(error: BaseException | None) -> bool:
    """`timeout` and schedulers signal the JVM too, and then tidying up in it fails."""
    while error and not isinstance(error, KeyboardInterrupt):
        error = error.__context__
    return error is not None


def _show_messages(command: click.Command) -> None:
    logging.getLogger().addHandler(logging.NullHandler())  # py4j logs a traceback for Ctrl-C
    logger = logging.getLogger("sparkdata")
    logger.addHandler(logging.StreamHandler())
    logger.setLevel(logging.INFO)
    logger.propagate = False

    def show(message: Warning | str, category: type[Warning], *_: Any, **__: Any) -> None:
        if issubclass(category, SparkDataWarning):
            click.echo(f"Warning: {in_flags(str(message), command)}", err=True)

    warnings.showwarning = show

"""What all commands share: one message for an error, and the exit codes."""

import logging
import signal
import sys
import warnings
from collections.abc import Sequence
from typing import Any, NoReturn

import click

from sparkdata.cli.wording import in_flags, without_stray_secrets
from sparkdata.errors import (
    SparkDataError,
    SparkDataWarning,
    UsageError,
    follows_interrupt,
    message_of,
    naming_extras,
)
from sparkdata.messages import Message

FAILED, WRONG_USE, INTERRUPTED = 1, 2, 130


def run(command: click.Command, arguments: Sequence[str] | None = None) -> NoReturn:
    words = sys.argv[1:] if arguments is None else arguments
    _show_messages(command)
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # so that it tidies up as well
    try:
        with naming_extras("This command"):
            sys.exit(command.main(arguments, standalone_mode=False))
    except click.ClickException as error:
        vars(error)["message"] = Message(without_stray_secrets(error.message, words))
        error.show()
        sys.exit(error.exit_code)
    except Exception as error:
        # `timeout` and schedulers signal the JVM too, and then tidying up in it fails.
        if isinstance(error, click.Abort) or follows_interrupt(error):
            click.echo("Interrupted.", err=True)
            sys.exit(INTERRUPTED)
        if not isinstance(error, SparkDataError):
            raise
        settings = [word for word in words if "://" not in word]  # a Location hides its own secrets
        text = without_stray_secrets(in_flags(message_of(error), command), settings)
        click.echo(f"Error: {text}", err=True)
        sys.exit(WRONG_USE if isinstance(error, UsageError) else FAILED)


def _show_messages(command: click.Command) -> None:
    logging.getLogger().addHandler(logging.NullHandler())  # py4j logs a traceback for Ctrl-C
    logger = logging.getLogger("sparkdata")
    logger.addHandler(logging.StreamHandler())
    logger.setLevel(logging.INFO)
    logger.propagate = False

    def show(message: Warning | str, *_: Any, **__: Any) -> None:
        if isinstance(message, SparkDataWarning):
            click.echo(f"Warning: {in_flags(message_of(message), command)}", err=True)

    warnings.showwarning = show

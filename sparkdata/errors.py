"""Every error and warning that sparkdata raises on purpose.

Each takes the parts of one message, and survives the trip from an executor or a worker.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from sparkdata.messages import Message, Option

_EXTRAS = {"pyspark": "spark", "py4j": "spark", "pyopencl": "opencl"}
_EXTRAS |= dict.fromkeys(("transformers", "tokenizers", "jinja2"), "text")
_EXTRAS |= dict.fromkeys(("soundfile", "soxr"), "audio")


class SparkDataError(Exception):
    """The base of all of sparkdata's errors."""

    def __init__(self, *parts: Any) -> None:
        super().__init__(*_worded(self, parts))


class UsageError(SparkDataError, ValueError):
    """An argument or a setting is wrong."""


class DataError(SparkDataError, ValueError):
    """The input holds something that cannot be used as asked: a bad value, row or shape."""


class FormatError(SparkDataError, ValueError):
    """A stored file is damaged, is of another kind, or needs a newer sparkdata."""


class StorageError(SparkDataError, OSError):
    """The file system failed, or does not hold what it should."""


class NotFoundError(StorageError, FileNotFoundError):
    """A file, an export or a version of one is not there."""


class ExistsError(StorageError, FileExistsError):
    """The output is already taken."""


class CommitUnknownError(StorageError):
    """The store stopped answering during a commit, which may or may not have landed."""


class SetupError(SparkDataError, RuntimeError):
    """This machine or cluster lacks something: a package, Java, a driver, free slots."""


class WorkerError(SparkDataError, RuntimeError):
    """A Spark job or a worker process failed."""


class SparkDataWarning(UserWarning):
    """Something works, but probably not as intended."""

    def __init__(self, *parts: Any) -> None:
        super().__init__(*_worded(self, parts))


def message_of(error: BaseException) -> Message:
    """For quoting an error in another, with its options."""
    return getattr(error, "_message", None) or Message(str(error))


def missing_extra(extra: str, purpose: str) -> SetupError:
    return SetupError(
        f'{purpose} needs the "{extra}" extra. '
        f'In a checkout of sparkdata, run: pip install ".[{extra}]"'
    )


@contextmanager
def naming_extras(purpose: str) -> Iterator[None]:
    """A missing package of an extra gives its install command."""
    try:
        yield
    except ImportError as error:
        if extra := _EXTRAS.get((error.name or "").partition(".")[0]):
            raise missing_extra(extra, purpose) from error
        raise


def unavailable(name: str, reason: str) -> type:
    """A stand-in that fails only when it is called, so that help(sd) and `import *` work."""

    def refuse(*_: Any, **__: Any) -> None:
        raise SetupError(reason)

    return type(name, (), {"__new__": refuse, "__doc__": reason})


def _worded(error: Exception, parts: tuple[Any, ...]) -> tuple[Any, ...]:
    """Its `args`: the plain text of a message, or anything else as it was given."""
    if not parts or not all(isinstance(part, str | Option) for part in parts):
        return parts
    message = vars(error)["_message"] = Message(*parts)
    return (str(message),)


def follows_interrupt(error: BaseException | None) -> bool:
    """Whether it is Ctrl-C, or was raised while that was being handled."""
    while error and not isinstance(error, KeyboardInterrupt):
        error = error.__context__
    return error is not None

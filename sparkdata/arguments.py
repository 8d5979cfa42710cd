"""Checks of the arguments that users pass, so that every entry point words its refusals alike."""

import difflib
import operator
import re
from collections.abc import Collection, Iterable
from typing import Any, TypeVar

import numpy as np

from sparkdata.errors import UsageError

T = TypeVar("T")

_SIZE = re.compile(r"\s*(\d+(?:\.\d+)?)\s*(?:([KMGT])I?)?B?\s*", re.IGNORECASE)


def whole_number(name: str, value: Any, minimum: int | None = 1) -> int:
    try:
        number = None if isinstance(value, bool) else operator.index(value)
    except TypeError:
        number = None
    if number is None or (minimum is not None and number < minimum):
        bound = "" if minimum is None else f" of at least {minimum}"
        raise UsageError(f"{name} must be a whole number{bound}, not {value!r}.")
    return number


def flag(name: str, value: Any, for_numbers: str = "") -> bool:
    """0 and 1 will do, unless a number may mean something else here, as `for_numbers` then says."""
    if not isinstance(value, (bool if for_numbers else int, np.bool_)) or value not in (0, 1):
        raise UsageError(f"{name} must be True or False, not {value!r:.80}. {for_numbers}".rstrip())
    return bool(value)


def optional_flag(name: str, value: Any, for_numbers: str = "") -> bool | None:
    return None if value is None else flag(name, value, for_numbers)


def byte_size(name: str, value: int | str) -> int:
    """Bytes, from a number or from text such as "64MB". Units are powers of 1024, as in Spark."""
    if not isinstance(value, str):
        return whole_number(name, value)
    match = _SIZE.fullmatch(value)
    size = int(float(match[1]) * 1024 ** " KMGT".index((match[2] or " ").upper())) if match else 0
    if size < 1:
        raise UsageError(f'{name} must be a size such as "64MB", not {value!r}.')
    return size


def one_of(name: str, value: T, choices: Collection[T]) -> T:
    if value not in list(choices):
        raise UsageError(f"{name} must be one of {', '.join(map(repr, choices))}, not {value!r}.")
    return value


def did_you_mean(word: str, known: Iterable[str]) -> str:
    """A sentence to append to an error, with its leading space; empty if nothing is close."""
    by_lower_case = {name.lower(): name for name in known}
    close = difflib.get_close_matches(word.lower(), by_lower_case, n=1)
    return f' Did you mean "{by_lower_case[close[0]]}"?' if close else ""

"""What users are told: text that is safe on a terminal, with the options that it names as data."""

import json
import re
from collections.abc import Callable, Sequence
from string import Formatter
from typing import Any, NamedTuple, Self

# C0 and C1 controls, line separators, and the marks that reverse the direction of text.
_CONTROLS = re.compile(r"[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069]")
COLUMN_SPEC = "column_spec"


class Option(NamedTuple):
    """An argument that a message names. Each front end spells it in its own way."""

    name: str
    value: Any = ...  # none in particular
    python: str = ""  # how Python spells it, where that is not name=value

    def __str__(self) -> str:
        if self.python or self.value is ...:
            return self.python or f"{self.name}="
        is_text = isinstance(self.value, str | list)
        shown = json.dumps(self.value, ensure_ascii=False) if is_text else repr(self.value)
        return f"{self.name}={shown}"


class Message(str):
    """Its text in Python's terms. Build one from another: an f-string would forget the options."""

    parts: tuple[str | Option, ...]

    def __new__(cls, *parts: str | Option) -> Self:
        message = super().__new__(cls, _lines("".join(map(str, parts))))
        message.parts = tuple(each for part in parts for each in getattr(part, "parts", [part]))
        return message

    def spelled(self, spell: Callable[[Option], str]) -> str:
        return _lines("".join(spell(p) if isinstance(p, Option) else str(p) for p in self.parts))


def phrase(template: str, *parts: str | Option) -> Message:
    """Each {} takes the next part, and {label} is Option("label"). Never give it an f-string."""
    given, pieces = iter(parts), list[str | Option]()
    for text, name, _, _ in Formatter().parse(template):
        pieces += [text] if name is None else [text, Option(name) if name else next(given)]
    return Message(*pieces)


def printable(name: object) -> str:
    """A name from the data, with each control character written as its escape."""
    return _CONTROLS.sub(lambda found: ascii(found[0])[1:-1], str(name))


def quoted(name: object) -> str:
    return f'"{printable(name)}"'


def first_few(values: Sequence[Any], most: int, show: Callable[[Any], str] = quoted) -> str:
    return ", ".join(map(show, values[:most])) + ", ..." * (len(values) > most)


def named(argument: str) -> Option:
    """An argument as the subject of a sentence, where Python gives it no equals sign."""
    return Option(argument, python=argument)


def column_spec(python: str) -> Option:
    """A remedy that only a spec such as sd.Array can give, and no flag."""
    return Option(COLUMN_SPEC, python=python)


def _lines(text: str) -> str:
    return "\n".join(map(printable, text.split("\n")))

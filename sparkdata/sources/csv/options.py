"""The options of the CSV reader, and which of them to advise for a value that is refused."""

import re
from collections.abc import Callable, Collection, Iterable, Sequence
from dataclasses import dataclass
from typing import Any

from sparkdata.arguments import flag, one_of, optional_flag, whole_number
from sparkdata.errors import UsageError
from sparkdata.messages import Option, phrase, quoted
from sparkdata.sources.text.cells import IF_LISTS, NULL_VALUES
from sparkdata.sources.text.charsets import checked_encoding

# A real tab is hard to type in a shell, and pandas spells runs of blanks as a pattern.
_SPELLED = {"\\t": "\t", "tab": "\t", r"\s+": " "}
_QUOTE = re.compile(r"[^\r\n\0\x80-\U0010ffff]?")
_DELIMITER = re.compile(r"[^\r\n\0\x80-\U0010ffff]|[\t -/:-@[-`{-~]{2,}")

IF_PROSE = phrase(
    " If each line is one text, pass {}.",
    Option("reader", ("line", {}), "reader=LineRecordReader()"),
)

_WITH_BLANKS = re.compile(r"[-+]?[\d.]+([ \t]+[-+]?[\d.]+)+")
_WITH_BOTH_MARKS = re.compile(r"[-+]?\d+(\.\d{3})+,\d+")
_WORD = re.compile(r"(?i)(?![-+]?(nan|inf|infinity)$)\D{1,30}|#\w+/0!")


@dataclass
class CsvOptions:
    """None means: detect it."""

    skip_lines: int = 0
    delimiter: str | None = None
    quote: str = '"'
    header: bool | None = None
    encoding: str | None = None
    decimal: str | None = None
    thousands: str | None = None
    null_values: Sequence[str] | None = None
    backslash_escapes: bool | None = None
    trim: bool = True
    day_first: bool | None = None
    column_names: Sequence[str] | None = None
    multiline: bool = False
    # DL4J's rule: a backslash escapes, so that two are one, unless the first rows show otherwise.
    presume_escapes: bool = False

    def __post_init__(self) -> None:
        self.skip_lines = whole_number("skip_lines", self.skip_lines, 0)
        self.encoding = checked_encoding(self.encoding)
        if self.delimiter is not None:
            self.delimiter = _checked_delimiter(self.delimiter)
        self.quote = "" if self.quote is None else self.quote
        if not isinstance(self.quote, str) or not _QUOTE.fullmatch(self.quote):
            raise UsageError(f"quote must be one ASCII character, not {self.quote!r}.")
        if self.quote and self.quote in (self.delimiter or ""):
            raise UsageError(f"delimiter and quote must differ, but both hold {self.quote!r}.")
        self.trim = flag("trim", self.trim)
        self.multiline = flag("multiline", self.multiline)
        self.header = optional_flag(
            "header", self.header, phrase("For lines above it, pass {skip_lines}.")
        )
        self.backslash_escapes = optional_flag("backslash_escapes", self.backslash_escapes)
        self.day_first = optional_flag("day_first", self.day_first)
        one_of("decimal", self.decimal, (".", ",", None))
        one_of("thousands", self.thousands, (".", ",", None))
        if self.thousands and self.thousands == self.decimal:
            raise UsageError(f"decimal and thousands must differ, but both are {self.decimal!r}.")
        if self.null_values is not None:
            self.null_values = _texts("null_values", self.null_values, '["-", "-999"]')
        if self.column_names is not None:
            names = self.column_names = _texts("column_names", self.column_names, '["x", "y"]')
            if not all(names) or not 0 < len(names) == len(set(names)):
                raise UsageError(f"column_names must be distinct and not empty, unlike {names}.")

    @property
    def nulls(self) -> list[str]:
        return list(NULL_VALUES if self.null_values is None else ["", *self.null_values])


def advice_on(value: Any, is_number: bool, null_words: Callable[[], Collection[str]]) -> str:
    """`null_words` gives the texts that were read as null in the value's column."""
    is_null = not is_number and (value is None or value in NULL_VALUES)
    if is_null and (word := value or next(filter(None, null_words()), None)):
        return _give(f"If {quoted(word)} is a value here", Option("null_values", []))
    if not (is_number and isinstance(value, str)):
        return ""
    if value.startswith("["):
        return IF_LISTS.lstrip()
    if _WITH_BLANKS.fullmatch(value):
        return _give("If blanks separate the columns", Option("delimiter", " "))
    if _WITH_BOTH_MARKS.fullmatch(value):
        return _give("For decimal commas", Option("thousands", "."))
    if _WORD.fullmatch(value) and value.isprintable():
        return _give("If it stands for a missing value", Option("null_values", [value]))
    return ""


def _give(condition: str, option: Option) -> str:
    return phrase("{}, give the CSV reader {}.", condition, option)


def _checked_delimiter(value: Any) -> str:
    if not isinstance(value, str) or not _DELIMITER.fullmatch(value := _SPELLED.get(value, value)):
        raise UsageError(
            f'delimiter must be one ASCII character, or several signs such as "::", not {value!r}.'
        )
    return value


def _texts(name: str, values: Any, example: str) -> list[str]:
    is_many = isinstance(values, Iterable) and not isinstance(values, str)
    listed = list(values) if is_many else [values]
    if not all(isinstance(each, str) for each in listed):
        raise UsageError(f"{name} must be a list of text, such as {example}, not {values!r}.")
    return listed

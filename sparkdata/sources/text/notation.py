"""How text writes its numbers and dates: one rule for CSV and JSON, and for all files of a source.

What a file shows holds for that file. What it leaves open follows the other files, and the export
that it is appended to or made like, as long as these agree.
"""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import pyarrow as pa
import pyarrow.compute as pc

from sparkdata.messages import Message, Option, phrase
from sparkdata.sources.table import Facts
from sparkdata.sources.text import dates, numbers
from sparkdata.sources.text.cells import has_any_byte, without_padding, without_values

_FACTS = {"decimal": "text_decimal", "thousands": "text_thousands", "day_first": "text_day_first"}
_NULLS_AMONG_NUMBERS = ["None", "none", "na", "Null"]


class Doubt(NamedTuple):
    """A value that could be read in two ways."""

    row: int
    reason: str
    options: Message  # that would settle it


@dataclass(frozen=True)
class Notation:
    """None: nothing has shown it yet."""

    decimal: str | None = None
    thousands: str | None = None
    day_first: bool | None = None  # in 01/02/2024
    two_way_marks: str = ""  # those seen in such values as 1.234, 1,234 and 01/02/2024
    is_disputed: bool = False  # the source's files differ in their decimal mark
    doubts_points: bool = False  # 1.234 is as likely to be thousands as a fraction

    @classmethod
    def from_facts(cls, facts: Facts) -> "Notation":
        return cls(**{field: facts[key] for field, key in _FACTS.items() if key in facts})

    @property
    def facts(self) -> Facts:
        return {
            key: it for field, key in _FACTS.items() if (it := getattr(self, field)) is not None
        }

    @classmethod
    def agreed(cls, notations: Sequence["Notation"]) -> "Notation":
        """What some show, and none contradicts."""
        marks = {each.decimal for each in notations} - {None}
        orders = {each.day_first for each in notations} - {None}
        is_disputed = len(marks) > 1 or any(each.is_disputed for each in notations)
        witnesses = [] if is_disputed else notations
        return cls(
            next((each.decimal for each in witnesses if each.decimal), None),
            next((each.thousands for each in witnesses if each.thousands), None),
            orders.pop() if len(orders) == 1 else None,
            "".join(sorted({mark for each in notations for mark in each.two_way_marks})),
            is_disputed,
        )

    def with_evidence(self, cells: Iterable[str], prefers_commas: bool = False) -> "Notation":
        """What is known stays. The rest comes from the cells that read only one way."""
        text = "\n".join(cells)
        decimal, thousands, two_way = numbers.marks_in(
            text, self.decimal, self.thousands, prefers_commas
        )
        day_first, has_dates = dates.order_in(text)
        day_first = day_first if self.day_first is None else self.day_first
        return Notation(decimal, thousands, day_first, two_way + "/" * has_dates)

    def completed_by(self, others: "Notation", prefers_commas: bool = False) -> "Notation":
        is_open = self.decimal is None and others.decimal is None
        found = replace(self, doubts_points=is_open and (prefers_commas or others.is_disputed))
        if self.day_first is None:
            found = replace(found, day_first=others.day_first)
        if others.decimal == ".":
            found = replace(found, two_way_marks=self.two_way_marks.replace(".", ""))
        # A point elsewhere is too common to prove that 1,234 means thousands here.
        if self.decimal in (None, others.decimal) and (others.decimal == "," or others.thousands):
            thousands = self.thousands or others.thousands
            found = replace(found, decimal=others.decimal, thousands=thousands)
        return found

    @property
    def open_marks(self) -> set[str]:
        """The marks of the values that still read two ways."""
        settled = {self.decimal, self.thousands, "/" if self.day_first is not None else None}
        return {mark for mark in self.two_way_marks if mark not in settled}

    def describe(self) -> Iterator[str]:
        if self.decimal == ",":
            yield "decimal commas"
        if self.thousands:
            yield f'"{self.thousands}" between thousands'
        if self.day_first is not None:
            yield f"{'day' if self.day_first else 'month'} first in dates"

    def read(
        self, texts: pa.Array, nulls: Sequence[str], has_usual_nulls: bool = True
    ) -> tuple[pa.Array, list[Doubt]]:
        """Numbers and dates as the encoder takes them. Other text, and any in doubt, stays."""
        texts = without_values(without_padding(texts), nulls)
        if has_usual_nulls and has_any_byte(texts, b"Nn"):
            texts = without_values(texts, _NULLS_AMONG_NUMBERS)
        odd_dates = None
        if has_any_byte(texts, b"/.- "):
            texts, odd_dates = dates.with_iso_dates(texts, self.day_first)
        has_points = "." in self.two_way_marks
        plain, odd_numbers = numbers.standardized(texts, self.decimal, self.thousands, has_points)
        odd_points = numbers.two_way_points(texts) if self.doubts_points else None
        doubts = [
            doubt(row, texts[row].as_py())
            for is_odd, doubt in (
                (odd_dates, _date_doubt),
                (odd_numbers, self._number_doubt),
                (odd_points, self._number_doubt),
            )
            for row in ([] if is_odd is None else pc.indices_nonzero(is_odd).to_pylist())
        ]
        return plain, doubts

    def _number_doubt(self, row: int, value: str) -> Doubt:
        mark = "," if "," in value else "."
        if self.decimal != "," and not numbers.reads_two_ways(value):
            reason = f'expected a decimal point, found "{value}".'
            return Doubt(row, reason, Message(Option("decimal", mark)))
        options = phrase("{} or {}", Option("decimal", mark), Option("thousands", mark))
        return Doubt(row, f'"{value}" could be a fraction or thousands.', options)


def _date_doubt(row: int, value: str) -> Doubt:
    options = phrase("{} or {}", Option("day_first", True), Option("day_first", False))
    return Doubt(row, f'cannot tell the day from the month in "{value}".', options)

"""Boxes and their classes, as the source has them. `annotations.py` fits them to their image."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa

from sparkdata.encoding.buffers import is_list, plain_type
from sparkdata.encoding.cells.cell import Cell
from sparkdata.encoding.cells.lists import encode_fixed
from sparkdata.encoding.cells.numbers import Numbers
from sparkdata.encoding.cells.parsing import has_numbers
from sparkdata.encoding.cells.problems import Problems, report
from sparkdata.messages import column_spec, phrase
from sparkdata.model.arrays import NdArray
from sparkdata.transforms.boxes import has_area

CHECK_FORMAT = phrase("Check {}.", column_spec("format="))
_PIXELS = "Multiply fractions by the image's width and height."


@dataclass(frozen=True)
class BoxClasses(Cell):
    kind: str = "box_classes"

    step_name = "box"
    array_kind = "box_classes"

    def accepts(self, kind: pa.DataType) -> bool:
        return bool(pa.types.is_integer(kind) or pa.types.is_floating(kind))

    def expectation(self, kind: pa.DataType) -> str:
        return "the classes of boxes must be a list with a number for each box."

    def encode(self, array: pa.Array, dtype: np.dtype[Any], problems: Problems) -> Any:
        return Numbers().encode(array, dtype, problems)


@dataclass(frozen=True)
class Corners(Cell):
    format: str
    drawn_on: str
    kind: str = "boxes"

    alone_as, step_name = "a list of boxes", "box"
    array_kind = "boxes"

    @property
    def lasting_steps(self) -> list[str]:
        steps = {'format="xyxy"': self.format, 'drawn_on="upright"': self.drawn_on}
        return [f"in the form of {step}" for step, own in steps.items() if own not in step]

    def accepts(self, kind: pa.DataType) -> bool:
        return is_list(kind) and has_numbers(plain_type(kind.value_type))

    def expectation(self, kind: pa.DataType) -> str:
        return "boxes must be a list that holds a list of four numbers for each object."

    def encode(self, array: pa.Array, dtype: np.dtype[Any], problems: Problems) -> NdArray:
        """[boxes, 4]: x1, y1, x2, y2."""
        if pa.types.is_null(array.type):
            array = array.cast(pa.list_(pa.float64()))
        expected, unread = f"four numbers in the format {self.format}", Problems()
        boxes = encode_fixed(array, (4,), Numbers(), np.dtype(np.float64), unread, True)
        for problem in unread:
            report(problems, problem.positions, array, expected)
        assert isinstance(boxes, np.ndarray)
        with np.errstate(all="ignore"):
            first, second = boxes[:, :2], boxes[:, 2:]
            first = first - second / 2 if self.format == "cxcywh" else first
            second = second if self.format == "xyxy" else first + second
            corners = np.hstack([first, second]).astype(dtype)
            empty = np.flatnonzero(~has_area(corners))
        report(
            problems, empty, array, f"{expected}, with a width and a height above 0", CHECK_FORMAT
        )
        is_fraction = (corners.max(1) <= 1) & (corners != np.rint(corners)).any(1)
        report(problems, np.flatnonzero(is_fraction), array, "a box in pixels", _PIXELS)
        return np.where(np.isfinite(corners), corners, 0)

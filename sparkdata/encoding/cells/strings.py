"""Text and bytes, kept as they are."""

from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
import pyarrow as pa

from sparkdata.encoding.buffers import is_bytes, is_null, is_text, take
from sparkdata.encoding.cells.canonical import UUID, canonical_texts
from sparkdata.encoding.cells.cell import MAX_EXAMPLE_BYTES, Cell
from sparkdata.encoding.cells.parsing import has_numbers
from sparkdata.encoding.cells.problems import Problem, Problems, report
from sparkdata.messages import column_spec, phrase
from sparkdata.model.arrays import NdArray
from sparkdata.model.kinds.blobs import Blobs

_NULL = "A null is stored as {}. To tell the two apart, replace the nulls first."
_NOT_TEXT = phrase("To keep any bytes, use {}.", column_spec("sd.Bytes"))


@dataclass(frozen=True)
class Strings(Cell):
    kind: Literal["text", "bytes"]

    alone_as = "text or bytes"
    use = "text"

    @property
    def array_kind(self) -> Literal["text", "bytes"]:
        return self.kind

    def accepts(self, kind: pa.DataType) -> bool:
        return is_bytes(kind) or (has_numbers(kind) if self.kind == "text" else is_text(kind))

    def expectation(self, kind: pa.DataType) -> str:
        expected = "a single value" if self.kind == "text" else "binary or text"
        return f"{self.kind} must be {expected}. Convert it in Spark."

    def encode(self, array: pa.Array, dtype: np.dtype[Any], problems: Problems) -> Blobs:
        """A view of the array's own memory, if it holds text or bytes."""
        kind, as_text = array.type, self.kind == "text"
        is_number = has_numbers(kind) and not (is_text(kind) or pa.types.is_null(kind))
        if pa.types.is_decimal(kind):
            array = array.cast(pa.string())
        elif is_number or (as_text and kind == UUID):
            array = canonical_texts(array)
        data = array.cast(pa.large_binary())
        if data.null_count:
            nulls = is_null(data)
            data = take(data, np.arange(len(data)), nulls)  # a null may cover bytes
            told = _NULL.format("empty text" if as_text else "no bytes")
            problems.append(Problem(np.flatnonzero(nulls), lambda _: told, False))
        if as_text:  # Spark and Parquet do not check their strings
            report(problems, _not_utf8(data), data, "UTF-8 text", _NOT_TEXT)
        if not len(data):
            return Blobs(np.zeros(0, np.uint8), np.zeros(1, np.int64), as_text)
        _, ends, values = data.buffers()
        offsets = np.frombuffer(ends, np.int64, len(data) + 1, 8 * data.offset)
        report_too_long(problems, np.diff(offsets))
        return Blobs(np.frombuffer(values or b"", np.uint8), offsets, as_text)


def report_too_long(problems: Problems, lengths: NdArray) -> None:
    if len(rows := np.flatnonzero(lengths > MAX_EXAMPLE_BYTES)):
        expected = f"expected at most {MAX_EXAMPLE_BYTES:,} bytes in one example"
        problems.append(Problem(rows, lambda i: f"{expected}, found {lengths[rows[i]]:,}."))


def _not_utf8(data: pa.Array) -> NdArray:
    """By halving, because Arrow says only whether there is one."""
    try:
        data.cast(pa.large_string())
        return np.zeros(0, np.int64)
    except pa.ArrowInvalid:
        if not (half := len(data) // 2):
            return np.zeros(1, np.int64)
        return np.concatenate([_not_utf8(data[:half]), half + _not_utf8(data[half:])])

"""Columns of text: their padding, and the words that stand for null."""

from collections.abc import Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

NULL_VALUES = ("", "NA", "N/A", "n/a", "#N/A", "<NA>", "?", "NULL", "null", "\\N")
IF_LISTS = (
    " For lists that are written as text, parse them with Spark's from_json and export that "
    "DataFrame, or save the table as Parquet."
)
_PADDING = " \t\0\u00a0"


def has_any_byte(texts: pa.Array, wanted_bytes: bytes) -> bool:
    """Searches the whole buffer at once, so that most columns can skip a slower step."""
    data = bytes(texts.buffers()[2] or b"")
    return any(byte in data for byte in wanted_bytes)


def without_padding(texts: pa.Array) -> pa.Array:
    return pc.utf8_trim(texts, _PADDING) if has_any_byte(texts, b" \t\0\xa0") else texts


def without_values(texts: pa.Array, nulls: Sequence[str]) -> pa.Array:
    """With no pa.array or pa.scalar, which import pandas: a third of a small export's time."""
    words = [word.encode() for word in nulls]
    offsets = pa.py_buffer(np.cumsum([0, *map(len, words)], dtype=np.int32))
    listed = pa.StringArray.from_buffers(len(words), offsets, pa.py_buffer(b"".join(words)))
    is_null = pc.is_in(texts, listed)
    return pc.if_else(is_null, pa.nulls(1, pa.string())[0], texts) if is_null.true_count else texts

"""Sound files, which are checked and then kept as they are."""

from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
import pyarrow as pa

from sparkdata.encoding.buffers import is_bytes, is_text
from sparkdata.encoding.cells.cell import Cell
from sparkdata.encoding.cells.problems import Problems, report_failures
from sparkdata.encoding.cells.strings import Strings
from sparkdata.errors import DataError
from sparkdata.model.kinds.blobs import Blobs
from sparkdata.model.schema import SoundFacts
from sparkdata.sources.sounds.decoding import check_sound


@dataclass(frozen=True)
class Sounds(Cell):
    sample_rate: int
    channels: int
    kind: Literal["audio"] = "audio"

    alone_as = "a sound"
    array_kind = "audio"

    @property
    def facts(self) -> SoundFacts:
        return SoundFacts(self.sample_rate, self.channels)

    def accepts(self, kind: pa.DataType) -> bool:
        return is_bytes(kind)

    def expectation(self, kind: pa.DataType) -> str:
        hint = " If these are paths, read them into a binary column, or export their folder."
        return f"a sound must be the bytes of its file.{hint * is_text(kind)}"

    def encode(self, array: pa.Array, dtype: np.dtype[Any], problems: Problems) -> Blobs:
        failures = {}
        for row, value in enumerate(array):
            try:
                check_sound(value.as_py(), self.facts)
            except DataError as error:
                failures[row] = str(error)
        report_failures(problems, failures)
        files = array.cast(pa.large_binary()).fill_null(b"")
        return Strings("bytes").encode(files, dtype, problems)

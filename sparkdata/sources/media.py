"""Images and sounds: each file is a row. Tasks read its bytes, and the encoder decodes them."""

import random
from abc import abstractmethod
from collections.abc import Iterator, Sequence
from typing import Any

import pyarrow as pa

from sparkdata.model.bad_row import BadRow
from sparkdata.sources.chunk import Chunk, Wanted
from sparkdata.sources.files import InputFile, Part
from sparkdata.sources.pieces import in_groups
from sparkdata.sources.table import FileTable
from sparkdata.storage.concurrency import map_requests

_MAX_FILE_SIZE = 1 << 30
_CHUNK_SIZE = 8 << 20


class MediaTable(FileTable):
    """The first column holds each file's bytes."""

    cost_per_byte = 8.0
    file_kind: str  # for messages
    has_classes: bool
    decoded_size = 0  # of a row, if it is stored decoded

    @abstractmethod
    def other_columns(self, files: Sequence[InputFile]) -> list[Any]: ...

    def shuffle(self, seed: int) -> None:
        """A file is a row, so this leaves nothing for Spark to shuffle."""
        self.files = random.Random(seed).sample(self.files, len(self.files))

    def parse(self, piece: Sequence[Part], wanted: Wanted) -> Iterator[Chunk]:
        files = (part.file for part in piece)
        for group in in_groups(files, lambda file: max(file.size, self.decoded_size), _CHUNK_SIZE):
            yield self._chunk(group, wanted)

    def _chunk(self, files: list[InputFile], wanted: Wanted) -> Chunk:
        limit = f"{_MAX_FILE_SIZE >> 30} GB"
        reason = f"expected {self.file_kind} of at most {limit}, found a larger one."
        too_large = [BadRow(reason, str(file)) for file in files if file.size > _MAX_FILE_SIZE]
        kept = [file for file in files if file.size <= _MAX_FILE_SIZE]
        contents: list[Any] = [None] * len(kept)
        if self.info.schema.names[0] in wanted:
            is_local = files[0].location.is_local  # where threads cost more than they save
            contents = list(map(_content, kept)) if is_local else map_requests(_content, kept)
        table = pa.table([contents, *self.other_columns(kept)], schema=self.info.schema)
        return Chunk(table, lambda row: str(kept[row]), too_large)


def _content(file: InputFile) -> bytes:
    if not file.has_compressed_name:
        return file.location.read()  # one request, where open() may take three
    with file.open() as opened:
        return opened.read(_MAX_FILE_SIZE)

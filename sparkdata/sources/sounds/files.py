"""A file for each sound."""

from collections.abc import Sequence
from typing import Any

import pyarrow as pa

from sparkdata.sources.files import InputFile
from sparkdata.sources.media import MediaTable
from sparkdata.sources.table import TableInfo

# With some that cannot be decoded, so that they are reported rather than passed over.
_EXTENSIONS = "aac aif aiff amr au flac m4a mp3 oga ogg opus sph wav wave webm wma"
SOUND_EXTENSIONS = frozenset(_EXTENSIONS.split())
_SCHEMA = pa.schema({"audio": pa.large_binary(), "label": pa.string(), "path": pa.string()})


class SoundTable(MediaTable):
    """A row is a file's bytes, its folder's name, and its path below the folder that was given."""

    file_kind = "a sound file"

    def __init__(self, files: Sequence[InputFile], has_classes: bool) -> None:
        self.has_classes = has_classes
        self.files = [file for file in files if file.extension in SOUND_EXTENSIONS]
        line = f"{len(self.files):,} sound files, among {len(files):,} files"
        self.info = TableInfo(_SCHEMA, [line])

    def other_columns(self, files: Sequence[InputFile]) -> list[Any]:
        labels = [file.location.parent.name for file in files]
        return [labels, ["/".join([*file.folders, file.location.name]) for file in files]]

"""Files that come with no reader, as the table that their content calls for."""

import os
import re
from collections.abc import Collection, Sequence
from dataclasses import replace
from typing import cast

from sparkdata.errors import DataError
from sparkdata.messages import printable
from sparkdata.sources.columnar.delta import open_delta, open_found_files
from sparkdata.sources.columnar.delta_log import read_log
from sparkdata.sources.columnar.ipc import ArrowTable, hugging_face_extras, is_arrow
from sparkdata.sources.columnar.parquet import ParquetTable
from sparkdata.sources.csv.options import CsvOptions
from sparkdata.sources.csv.table import CsvTable
from sparkdata.sources.files import InputFile
from sparkdata.sources.folders.logs import TableFolderError
from sparkdata.sources.folders.partitions import with_partition_columns
from sparkdata.sources.inputs import Inputs, files_of
from sparkdata.sources.json.table import JsonTable
from sparkdata.sources.prose import open_prose
from sparkdata.sources.sounds.files import SOUND_EXTENSIONS, SoundTable
from sparkdata.sources.table import FileTable
from sparkdata.sources.text.reading import first_text
from sparkdata.storage.location import Location, StorageOptions, Uri

_KINDS = {
    **dict.fromkeys(["csv", "tsv", "tab", "psv"], "CSV"),
    **dict.fromkeys(["jsonl", "ndjson", "json"], "JSON"),
    **dict.fromkeys(["parquet", "parq", "pq"], "Parquet"),
    **dict.fromkeys(["arrow", "arrows", "feather", "ipc"], "Arrow"),
}
_README = re.compile(r"(readme|licen[cs]e|notice)(\.(txt|rst|md))?|.*\.(pdf|crc)", re.IGNORECASE)
_JSON = re.compile(rb'\s*(\[\s*)?\{\s*["}]')
_JSON_LINE = re.compile(rb'\A\s*[\[{]|\n\{"\w')


def without_documents(
    files: list[InputFile], is_prose: bool = False
) -> tuple[list[InputFile], list[str]]:
    """Leaves out a README and its like, and gives a line that says so. Markdown may be prose."""
    documents = {file for file in files if _README.fullmatch(file.location.name)}
    documents |= {file for file in files if file.extension == "md" and not is_prose}
    documents |= hugging_face_extras(files)
    if not documents or len(documents) == len(files):
        return files, []
    names = sorted({file.location.name for file in documents})
    note = f"Passed over: {', '.join(names[:5])}{', ...' if len(names) > 5 else ''}"
    return [file for file in files if file not in documents], [printable(note)]


def open_paths(
    source: Inputs, storage_options: StorageOptions = None, named: Collection[str] = ()
) -> FileTable:
    """Lists the files and looks into a few. A Delta table is read at its newest version.

    `named` holds the column names that the user gave: a row that holds them is a header.
    """
    try:
        files, notes = without_documents(files_of(source, storage_options))
    except TableFolderError as error:
        if error.delta_root is None:
            raise
        found = error
    else:
        table = with_partition_columns(_by_content(files, named))
        table.info = replace(table.info, description=[*table.info.description, *notes])
        return table
    is_path = isinstance(source, str | os.PathLike)
    if is_path and found.delta_root == (root := Location.parse(cast(Uri, source), storage_options)):
        return open_delta(*read_log(root, None))
    return open_found_files(found)


def _by_content(files: Sequence[InputFile], named: Collection[str]) -> FileTable:
    """Extensions only choose the files to look into, so that a mixture is noticed."""
    extensions = {file.extension for file in files}
    may_hold_sounds = {"Parquet", "Arrow"} & set(map(_KINDS.get, extensions))
    if "audio" in named and extensions & SOUND_EXTENSIONS and not may_hold_sounds:
        return SoundTable(files, "label" in named)
    filled = [file for file in files if file.size] or files
    examples = {_KINDS.get(file.extension): file for file in reversed(filled)}
    examples.pop(None, None)
    kinds = {_kind_of(file): file for file in dict.fromkeys([*examples.values(), filled[0]])}
    if len(kinds) > 1:
        found = " and ".join(f"{kind} ({file})" for kind, file in kinds.items())
        raise DataError(
            f'Expected files of one kind, found {found}. Choose with a glob such as "*.csv".'
        )
    if "Arrow" in kinds:
        return ArrowTable(files)
    if "Parquet" in kinds:
        return ParquetTable(files)
    if "JSON" in kinds:
        return JsonTable(files, named)
    return (None if examples else open_prose(files, named)) or CsvTable(files, CsvOptions(), named)


def _kind_of(file: InputFile) -> str:
    """The name counts where the content is damaged or empty, so that the error fits."""
    claimed = _KINDS.get(file.extension)
    with file.open() as opened:
        start = opened.read(4096)
    if is_arrow(start[:8]):
        return "Arrow"
    is_text = b"\n" in start and not re.search(rb"[\0-\x08]", start)
    if re.match(rb"PAR1[\x00-\x1f]", start) or (claimed == "Parquet" and not is_text):
        return "Parquet"
    if not (text := first_text(file)):
        return "JSON" if claimed == "JSON" else "CSV"
    is_json = _JSON.match(text) or (claimed == "JSON" and _JSON_LINE.search(text))
    return "JSON" if is_json else "CSV"

"""Files as a source. The tasks read them, so on Spark their rows never enter the JVM."""

import copy
from collections.abc import Iterator, Sequence
from functools import partial
from itertools import islice

from sparkdata.encoding.buffers import matches, text_array
from sparkdata.encoding.cells.categories import Categories
from sparkdata.encoding.cells.classes import Classes, refuse_twins
from sparkdata.encoding.cells.numbers import Numbers
from sparkdata.encoding.encoding import Encoding
from sparkdata.encoding.options import EncodingOptions
from sparkdata.encoding.text.tokens import tokenized
from sparkdata.errors import DataError
from sparkdata.exporting.runner import NoRowsError, Partitions, Source, TaskRunner
from sparkdata.exporting.threads import Threads
from sparkdata.messages import quoted
from sparkdata.sources.chunk import Chunk, Wanted
from sparkdata.sources.files import Part
from sparkdata.sources.images.files import ImageTable
from sparkdata.sources.media import MediaTable
from sparkdata.sources.table import FileTable

_UTC = {"UTC", "GMT", "UCT", "UNIVERSAL", "ZULU", "Z", "+00:00"}
_TOKENIZING = 4.0  # less than it costs, or shards would be small
_PADDED = r"-?0\d+|-?\d+\.\d*0"  # as no typed number is spelled


class FileSource(Source):
    table: FileTable

    def __init__(
        self, runner: TaskRunner, table: FileTable, options: EncodingOptions, like: Encoding | None
    ) -> None:
        if takes_all_columns(options, like):
            table.take_all_columns()
        if like:
            table.infer_types(partial(_is_typed, like))
        if options.tokenizes or (like and any(map(tokenized, like.outputs))):
            table.cost_per_byte += _TOKENIZING
        self.runner, self.table, self.schema = runner, table, table.info.schema
        self._pieces: Sequence[Sequence[Part]] | None = None

    def check_classes(self) -> None:
        """For an export that takes its classes from the reader."""
        if isinstance(images := self.table, ImageTable):
            images.check_classes()
            if images.finds_classes:
                refuse_twins("label", images.info.classes or ())

    def shuffle_files(self, shuffle: bool | None, seed: int) -> bool:
        """Whether that shuffled the rows, as it does if each is a file. None: only with classes."""
        if not isinstance(table := self.table, MediaTable):
            return False
        if is_wanted := table.has_classes if shuffle is None else shuffle:
            table.shuffle(seed)
        return is_wanted

    def partitions(self, wanted: Wanted) -> Partitions[Iterator[Chunk]]:
        return self._read(wanted, None)

    def first_rows(self, wanted: Wanted) -> Partitions[Iterator[Chunk]]:
        return self._read(wanted, 1)

    def first_chunk(self, wanted: Wanted) -> Chunk | None:
        return self.table.first_chunk(wanted)

    def refuse_local_times(self, encoding: Encoding) -> None:
        numbers = {column.name for column in encoding.columns if isinstance(column.cell, Numbers)}
        for name in numbers.intersection(self.table.info.local_times):
            if (zone := self.runner.time_zone).upper().removeprefix("ETC/") not in _UTC:
                raise DataError(
                    f"The folders {quoted(name + '=...')} hold times with no zone. Spark writes "
                    f"and reads them in its session's, which is {zone}, but by path they count as "
                    "UTC. Export the DataFrame that spark.read gives for this path."
                )

    def _read(self, wanted: Wanted, most: int | None) -> Partitions[Iterator[Chunk]]:
        """At most so many pieces, and so many chunks of each."""
        runner, table, reading = self.runner, self.table, self.runner.reading_files
        if self._pieces is None:
            with reading():
                self._pieces = table.pieces(
                    runner.cores, lambda task, items: runner.each(items).run(task) if items else []
                )
        if not self._pieces:
            raise NoRowsError("There are no rows to export: the source is empty.")
        # A user's reader may keep state, so each task gets a copy, as it does on Spark.
        is_shared = isinstance(runner, Threads)

        def read(piece: Sequence[Part]) -> Iterator[Chunk]:
            with reading():
                own = copy.deepcopy(table) if is_shared else table
                yield from islice(own.read(piece, wanted), most)

        return runner.each(self._pieces[:most]).through(read)


def takes_all_columns(options: EncodingOptions, like: Encoding | None) -> bool:
    """Whether a column that only later files have would be dropped unasked."""
    if like and options.features is None:  # with no label named, these may be rows to score
        has_label = options.label is not None or not like.with_role("labels")
        return like.takes_all_columns and has_label
    return options.features is None or ... in options.keys


def _is_typed(encoding: Encoding, name: str) -> bool:
    """Whether its categories or classes are numbers, as Spark makes of a folder's name."""
    for cell in (column.cell for column in encoding.columns if column.name == name):
        if isinstance(cell, Categories) and not cell.as_written:
            return not (cell.vocabulary and matches(cell.vocabulary.texts, _PADDED).any())
        if isinstance(cell, Classes) and not cell.as_written:
            return not matches(text_array(map(str, cell.values or ())), _PADDED).any()
    return False

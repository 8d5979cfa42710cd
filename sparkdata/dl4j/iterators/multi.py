"""DL4J's RecordReaderMultiDataSetIterator."""

from collections.abc import Generator, Mapping, Sequence
from typing import Any, TypeAlias, cast

import numpy as np

from sparkdata.arguments import did_you_mean, whole_number
from sparkdata.dl4j.iterators.alignment import ReaderArrays, batches_in_step, checked_mode
from sparkdata.dl4j.iterators.base import DataSetIterator
from sparkdata.dl4j.iterators.encoded_table import EncodedTable, column_range, table_of
from sparkdata.dl4j.readers.base import RecordReader
from sparkdata.encoding.options import EncodingOptions
from sparkdata.errors import UsageError
from sparkdata.model.containers import MultiDataSet, assemble
from sparkdata.model.slots import FEATURES, LABELS, Role, Slot
from sparkdata.sources.table import FileTable

Choice: TypeAlias = str | Sequence[Any] | Mapping[str, Any]
Choices: TypeAlias = Mapping[str, Choice] | Sequence[Choice]

_CLASS_KEYS = {"num_classes", "classes"}


class RecordReaderMultiDataSetIterator(DataSetIterator[MultiDataSet]):
    """Named readers, of records or of sequences, that advance in step.

    `inputs` and `outputs` are dicts by array name, or lists. Each array is a whole reader
    (`"csv"`), a range of its columns with both ends included (`("csv", 0, 3)`), or one column made
    one-hot (`{"reader": "csv", "one_hot": 4, "num_classes": 3}`). With `random_offset_seed`, short
    sequences lie at random places within the batch's steps, anew in each pass.
    """

    def __init__(
        self,
        batch_size: int,
        readers: Mapping[str, RecordReader],
        inputs: Choices,
        outputs: Choices = (),
        *,
        alignment_mode: str = "align_start",
        random_offset_seed: int | None = None,
        preprocessor: Any = None,
    ) -> None:
        self._batch_size = whole_number("batch_size", batch_size)
        self._mode = checked_mode(alignment_mode)
        self._offsets = None
        if random_offset_seed is not None:
            seed = whole_number("random_offset_seed", random_offset_seed, 0)
            self._offsets = np.random.default_rng(seed)
        if not isinstance(readers, Mapping):
            raise UsageError(f"readers must be a dict from names to readers, not {readers!r:.80}.")
        if not inputs:
            raise UsageError("inputs must name at least one array.")
        tables = {name: table_of(reader) for name, reader in readers.items()}
        choices = _by_slot("inputs", "features", inputs) | _by_slot("outputs", "labels", outputs)
        self._readers = [_reader_arrays(slot, choice, tables) for slot, choice in choices.items()]
        channel_orders = {
            target: each.encoded.channel_orders[source]
            for each in self._readers
            for source, target in each.slots.items()
        }
        super().__init__(preprocessor, channel_orders=channel_orders)

    def _batches(self) -> Generator[MultiDataSet, None, None]:
        for arrays in batches_in_step(self._readers, self._batch_size, self._mode, self._offsets):
            yield cast(MultiDataSet, assemble(arrays, "MultiDataSet"))


def _by_slot(argument: str, role: Role, choices: Choices) -> dict[Slot, Choice]:
    if not isinstance(choices, Mapping | list | tuple):
        raise UsageError(f"{argument} must be a list or a dict of arrays, not {choices!r:.80}.")
    named = choices.items() if isinstance(choices, Mapping) else enumerate(choices)
    return {Slot(role, str(name)): choice for name, choice in named}


def _reader_arrays(slot: Slot, choice: Choice, tables: Mapping[str, FileTable]) -> ReaderArrays:
    match choice:
        case str(name):
            encoded, source = EncodedTable.of(_table(name, tables), EncodingOptions()), FEATURES
        case (str(name), first, last):
            table = _table(name, tables)
            options = EncodingOptions(column_range(table, first, last))
            encoded, source = EncodedTable.of(table, options), FEATURES
        case {"reader": str(name), "one_hot": column, **rest} if set(rest) <= _CLASS_KEYS:
            table = _table(name, tables)
            (label,) = column_range(table, column, column)
            count, classes = rest.get("num_classes"), rest.get("classes")
            encoded, source = EncodedTable.of_labels(table, label, count, classes), LABELS
        case _:
            raise UsageError(
                f'Expected {slot} to be like "csv", ("csv", 0, 3) or '
                f'{{"reader": "csv", "one_hot": 4, "num_classes": 3}}, found {choice!r:.80}.'
            )
    return ReaderArrays(f'the reader "{name}"', encoded, {source: slot})


def _table(name: str, tables: Mapping[str, FileTable]) -> FileTable:
    if name not in tables:
        raise UsageError(
            f'There is no reader "{name}"; there are {", ".join(map(repr, tables))}.'
            + did_you_mean(name, tables)
        )
    return tables[name]

"""An export as users see it."""

from dataclasses import replace
from functools import cached_property
from typing import TYPE_CHECKING, Any

from sparkdata import upward
from sparkdata.arguments import whole_number
from sparkdata.errors import NotFoundError, UsageError, naming_extras
from sparkdata.exports.class_labels import ClassLabel, class_label
from sparkdata.exports.examples import Examples
from sparkdata.exports.log.commit import Shard
from sparkdata.exports.log.layout import Layout
from sparkdata.exports.log.log import Log
from sparkdata.exports.log.partitions import partition_names
from sparkdata.exports.log.snapshot import Selection, Snapshot
from sparkdata.exports.read.foreign import read_foreign
from sparkdata.exports.read.shards import datasets_of
from sparkdata.exports.summary import as_html, counted
from sparkdata.exports.views import (
    checked_selection,
    select,
    select_alike,
    select_where,
    select_windows,
    stored_encoding,
    whole_of,
)
from sparkdata.messages import Option, printable
from sparkdata.model.containers import AnyDataSet
from sparkdata.model.kinds.sliding import FUTURE, PAST
from sparkdata.model.schema import Schema, by_slot, row_shapes
from sparkdata.progress import progress
from sparkdata.storage.location import Location, StorageOptions, Uri

if TYPE_CHECKING:
    from collections.abc import Iterable, Iterator, Sequence

    from sparkdata.encoding.encoding import Encoding
    from sparkdata.exports.encoder import TableEncoder


class Export:
    """One version of an export, or a view of part of one. Later commits do not change it."""

    def __init__(self, snapshot: Snapshot) -> None:
        self._snapshot = snapshot
        self._location = snapshot.root  # or the one file in it that was opened
        self._is_pinned = True

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_is_pinned": True}  # all who are sent it get the same version

    @property
    def uri(self) -> str:
        return str(self._location)

    @property
    def version(self) -> int:
        return self._snapshot.version

    @property
    def num_examples(self) -> int:
        return self._snapshot.num_examples

    @property
    def num_rejected(self) -> int:
        return sum(file.num_rows for file in self._snapshot.rejected)

    @property
    def shards(self) -> tuple[Shard, ...]:
        return self._snapshot.shards

    @property
    def partitions(self) -> dict[str | None, int]:
        """The rows of each, in the order in which they are stored. None has those given no name."""
        rows = self._snapshot.partition_rows
        return {name: len(own) for name, own in rows.items() if own or name is not None}

    @property
    def schema(self) -> Schema:
        return self._snapshot.schema

    @property
    def classes(self) -> list[Any] | None:
        """The label values in the order of their indices; None if labels are not classes."""
        if self._encoding:
            classes = self._encoding.classes
            return None if classes is None else list(classes)
        counts = whole_of(self._snapshot).head.class_counts
        return None if counts is None or not self._class_label else list(range(counts.num_classes))

    @property
    def class_counts(self) -> dict[Any, int] | None:
        """A view that takes only some rows of a partition reads its labels to count them."""
        classes = self.classes
        if classes is None or (counts := self._class_counts) is None:
            return None
        return dict(zip(classes, counts, strict=True))

    @property
    def vocabularies(self) -> dict[str, list[str | None]]:
        """By name, or else by column: the texts of ids 2, 3, ... None is one that was deleted."""
        found = self._encoding.vocabularies if self._encoding else {}
        return {name: vocabulary.texts.to_pylist() for name, vocabulary in found.items()}

    @property
    def examples(self) -> Examples:
        """A map-style dataset: `len`, `[i]` and `[[i, j]]`. An example is a dict, unpadded."""
        return self._examples

    def select(
        self,
        arrays: "Iterable[str] | str | None" = None,
        partitions: "Iterable[str | None] | str | None" = None,
        start: int = 0,
        stop: int | None = None,
        where: Any = None,
    ) -> "Export":
        """A view that works wherever an Export does, and reads only its own bytes.

        `where` is a pyarrow.compute expression over the columns of to_dataframe(). `start` and
        `stop` cut the rows that it keeps of the chosen partitions, as a slice would. Arrays and
        rows keep the order in which they are stored.
        """
        snapshot = self._snapshot
        selection = checked_selection(snapshot, arrays, partitions, start, stop)
        if where is not None:
            snapshot = select(snapshot, Selection(None, selection.partitions))
            snapshot = select_where(snapshot, where, self._stored_encoding)
        return self._view(select(snapshot, selection))

    def windows(self, array: str, past: int, future: int = 0, stride: int = 1) -> "Export":
        """A view with an example for each window of a sequence, which is cut as it loads.

        "past" (features) and the steps after it, "future" (labels), take the array's place. The
        row's other arrays are repeated. No window crosses two rows, so a short row has none.
        """
        return self._view(select_windows(self._snapshot, array, past, future, stride))

    def _view(self, snapshot: Snapshot) -> "Export":
        view = Export(snapshot)
        view._location, view._is_pinned = self._location, self._is_pinned
        return view

    def __iter__(self) -> "Iterator[AnyDataSet]":
        """Each shard, padded; a compact one in pieces if need be. To train, use a DataLoader."""
        return datasets_of(self._snapshot)

    def __repr__(self) -> str:
        return (
            f"Export({self.uri!r}, version={self.version}, {counted(self.num_examples, 'example')} "
            f"in {counted(len(self.shards), 'shard')}, {self.schema!r})"
        )

    def _repr_html_(self) -> str:
        return as_html(self)

    def encode(self, table: Any) -> AnyDataSet:
        """Encodes a pyarrow or pandas table as this export's rows were. Labels are optional."""
        return self.encoder._encode(table)

    @property
    def encoder(self) -> "TableEncoder":
        """`encoder(table)` is `encode(table)`. It can be pickled, and needs no folder."""
        from sparkdata.exports.encoder import TableEncoder

        return TableEncoder(encoding_of(self, "encode()"), row_shapes(self.schema))

    def delete(self, where: Any) -> "Export":
        """Deletes the newest version's rows that match, as one commit; returns the version after.

        `where` is a pyarrow.compute expression over the columns that to_dataframe() gives. Readers
        of earlier versions can go on until gc, which removes the files that had the rows.
        """
        from sparkdata.exports.upkeep.deletion import delete_rows

        return Export(delete_rows(self._whole("delete()"), where).snapshot)

    def delete_partitions(self, names: "Iterable[str | None] | str") -> "Export":
        """Deletes them from the newest version, as one commit, and returns the version after it.

        Readers of earlier versions, such as this one, can go on until gc.
        """
        from sparkdata.exports.upkeep.deletion import delete_partitions

        snapshot = self._whole("delete_partitions()")
        return Export(delete_partitions(snapshot, partition_names("names", names)))

    def to_dataframe(self, spark: Any) -> Any:
        """A Spark DataFrame with a column for each array, unpadded, in the rows' stored order.

        Class labels and categories are their values again. Numbers are as they were stored.
        """
        with naming_extras("to_dataframe()"):
            return upward.frames.to_dataframe(self, spark)

    def verify(self) -> None:
        """Reads everything, and raises an error that names each damaged or missing file."""
        from sparkdata.exports.upkeep.verify import verify

        stored = self._snapshot.sliding.source if self._snapshot.sliding else self._snapshot
        with progress("Verifying", sum(shard.size for shard in stored.shards)) as bar:
            verify(stored, bar.advance)

    def _whole(self, method: str) -> Snapshot:
        if self._snapshot.view:
            raise UsageError(
                f"{method} changes the whole export, so a view refuses it. "
                "Call it on sd.open_export(view.uri)."
            )
        return self._snapshot

    @property
    def _layout(self) -> Layout:
        return self._snapshot.head.layout

    @cached_property
    def _examples(self) -> Examples:
        return Examples(self._snapshot)

    @property
    def _class_label(self) -> ClassLabel | None:
        return class_label(self.schema, self._encoding)

    @cached_property
    def _class_counts(self) -> "Sequence[int] | None":
        """The log counts one label, by partition."""
        snapshot, label = self._snapshot, self._class_label
        counts = snapshot.head.class_counts
        if self._stored_encoding and (counted := self._stored_encoding.class_label):
            counts = counts if label and label.slot == counted.slot else None
        if counts is not None or label is None or (self.num_examples and not snapshot.view):
            return counts.dense() if counts else None
        return label.count_all(snapshot, len(self.classes or ()))

    @cached_property
    def _encoding(self) -> "Encoding | None":
        """Of the arrays that are selected."""
        encoding = self._stored_encoding
        if encoding and (sliding := self._snapshot.sliding):
            series = next(each for each in encoding.outputs if each.slot == sliding.slot)
            past, future = (replace(series, role=role, name=name) for role, name in (PAST, FUTURE))
            others = encoding.without([PAST, FUTURE, sliding.slot]).outputs
            outputs = future, *others, past  # the first that has classes is taken for the label
            slots = by_slot(self.schema)
            return replace(encoding, outputs=tuple(o for o in outputs if o.slot in slots))
        skipped = by_slot(self._snapshot.stored_schema).keys() - by_slot(self.schema).keys()
        if encoding is None or not skipped:
            return encoding
        return replace(encoding.without(skipped), takes_all_columns=False)

    @cached_property
    def _stored_encoding(self) -> "Encoding | None":
        return stored_encoding(self._snapshot)


def open_export(
    uri: Uri, version: int | None = None, storage_options: StorageOptions = None
) -> Export:
    """Opens an export, or a folder that DL4J wrote, without Spark. Default: the newest version."""
    location = Location.parse(uri, storage_options)
    export = Export(open_snapshot(location, version))
    export._location, export._is_pinned = location, version is not None
    return export


def open_snapshot(root: Location, version: int | None = None) -> Snapshot:
    log = Log(root)
    latest = log.latest()
    if latest is None and not log.folder.meta.stat():
        latest = read_foreign(root)
    if latest is None:
        raise NotFoundError(f"There is no export at {root} yet: no job has committed to it.")
    return latest if version is None else log.rewind(latest, whole_number("version", version, 0))


def at_version(snapshot: Snapshot, version: int) -> Snapshot:
    """Another version of its export, and of a view the same selection."""
    if version == snapshot.version:
        return snapshot
    log, newest = Log(snapshot.root), open_snapshot(snapshot.root)
    other = log.rewind(newest, version)
    # After a delete, gc removes the older encodings. The newest has the same columns and ids.
    if other.head.encoding and not log.folder.encoding(other.head.encoding).stat():
        other = replace(other, head=replace(other.head, encoding=newest.head.encoding))
    return select_alike(other, snapshot)


def as_export(source: Export | Uri, storage_options: StorageOptions = None) -> Export:
    return source if isinstance(source, Export) else open_export(source, None, storage_options)


def is_pinned(export: Export) -> bool:
    """False if this process took whatever was newest, as another may have at another time."""
    return export._is_pinned


def snapshot_of(export: Export) -> Snapshot:
    return export._snapshot


def encoding_of(export: Export, purpose: str | Option) -> "Encoding":
    if export._snapshot.sliding:
        raise UsageError(
            purpose, " is about whole rows. Use the export that the windows came from."
        )
    if export._encoding is None:
        raise UsageError(
            purpose,
            " needs an export that was made from columns, "
            f"but {printable(export.uri)} was made from DataSets.",
        )
    if not export._encoding.outputs:
        raise UsageError(purpose, " needs an array that was made from columns. Select one more.")
    return export._encoding


def encoding_if_any(export: Export) -> "Encoding | None":
    return export._encoding
